"""Statistics of landmarks.

A point is the complex number `row + 1j * column` throughout this package, so that turning and
scaling a shape is one multiplication.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import ConvexHull

from srr_core import Array


def as_points(pairs: Array) -> Array:
    """Turn (row, column) pairs along the last axis into points."""
    return np.asarray(pairs[..., 0] + 1j * pairs[..., 1])


def as_pairs(points: Array) -> Array:
    """Turn points into (row, column) pairs along a new last axis."""
    return np.stack([points.real, points.imag], -1)


def as_real(points: Array) -> Array:
    """Lay out the last axis as all rows, then all columns."""
    return np.concatenate([points.real, points.imag], -1)


def as_complex(values: Array) -> Array:
    """Undo `as_real`."""
    rows, cols = np.split(values, 2, -1)
    return np.asarray(rows + 1j * cols)


def pose(points: Array, reference: Array) -> tuple[Array, Array]:
    """Return the `turn` and `shift` for which `turn * reference + shift` is nearest `points`."""
    centred = reference - reference.mean()
    turn = (points @ centred.conj())[..., None] / np.vdot(centred, centred).real
    return turn, points.mean(-1, keepdims=True) - turn * reference.mean()


def aligned(points: Array, reference: Array) -> Array:
    """Return `points` with their pose against `reference` undone."""
    turn, shift = pose(points, reference)
    return np.asarray((points - shift) / turn)


def procrustes_mean(shapes: Array) -> Array:
    """Return the mean of shapes in any pose: centred, of norm 1, and turned as they mostly are."""
    centred = shapes - shapes.mean(1, keepdims=True)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True)
    mean = np.linalg.svd(centred, full_matrices=False)[2][0]
    return np.asarray(mean * np.exp(1j * np.angle(pose(centred, mean)[0].sum())))


def extent(points: Array) -> float:
    """Return the size of a shape: the root of its convex hull's area."""
    return float(np.sqrt(ConvexHull(as_pairs(points)).volume))


def depth(places: Array, points: Array) -> Array:
    """Return how far each place lies inside the hull of `points`; negative outside."""
    sides = ConvexHull(as_pairs(points)).equations.astype(np.float32)
    return np.asarray(-(as_pairs(places).astype(np.float32) @ sides[:, :2].T + sides[:, 2]).max(-1))


def mirror_partners(mean: Array) -> Array | None:
    """Return each landmark's opposite, or None if left and right are not alike."""
    centred = mean - mean.mean()
    mirrored = centred.conj()
    for _ in range(3):
        partners = linear_sum_assignment(np.abs(centred[:, None] - mirrored) ** 2)[1]
        mirrored = mirrored / pose(mirrored[partners], centred)[0]
    close = np.abs(centred - mirrored[partners]).mean() < 0.015 * extent(mean)
    return partners if close and (partners[partners] == np.arange(len(mean))).all() else None


def spread_out(points: Array, count: int, gap: float = 0) -> Array:
    """Pick up to `count` indices, each as far as can be from those before and more than `gap`."""
    picked = [int(np.abs(points - points.mean()).argmax())]
    distance = np.abs(points - points[picked[0]])
    while len(picked) < count and distance.max() > gap:
        picked.append(int(distance.argmax()))
        distance = np.minimum(distance, np.abs(points - points[picked[-1]]))
    return np.sort(picked)


def nearness(first: Array, second: Array, width: float) -> Array:
    """Return a Gaussian of the distance between each point of `first` and each of `second`."""
    return np.asarray(np.exp(-0.5 * (np.abs(first[:, None] - second) / width) ** 2))


def principal(samples: Array, count: int) -> tuple[Array, Array]:
    """Return up to `count` orthonormal axes of centred rows, as columns, and the spread on each."""
    variances, mixes = np.linalg.eigh((samples @ samples.T).astype(float))
    count = max(min(count, int((variances > 1e-6 * variances[-1]).sum())), 1)
    norms = np.sqrt(np.maximum(variances[::-1][:count], 1e-12))
    axes = samples.T @ (mixes[:, ::-1][:, :count] / norms).astype(samples.dtype)
    return axes, norms / np.sqrt(len(samples))


def shape_modes(shapes: Array, mean: Array, count: int) -> tuple[Array, Array]:
    """Return the axes on which aligned shapes vary, as columns of points, and their spreads.

    A hundred examples do not span a stranger. So the sample covariance is mixed with a copy in
    which distant landmarks are independent, and with smooth bending of any kind.
    """
    size, deviations = extent(mean), as_real(shapes - mean)
    covariance = deviations.T @ deviations / len(shapes)
    covariance *= 0.5 + 0.5 * np.tile(nearness(mean, mean, 0.25 * size), (2, 2))
    covariance += np.kron(np.eye(2), (0.012 * size) ** 2 * nearness(mean, mean, 0.5 * size))
    covariance += np.kron(np.eye(2), (0.002 * size) ** 2 * nearness(mean, mean, 0.08 * size))
    rigid = np.linalg.qr(as_real(np.array([mean, 1j * mean, 1 + 0 * mean, 1j + 0 * mean])).T)[0]
    free = np.eye(len(rigid)) - rigid @ rigid.T
    variances, axes = np.linalg.eigh(free @ covariance @ free)
    count = min(count, int((variances > 1e-9 * variances[-1]).sum()))
    return as_complex(axes.T[::-1][:count]).T, np.sqrt(variances[::-1][:count])


def is_shape(points: Array) -> bool:
    """Return whether points are finite and enclose an area."""
    if len(points) < 3 or not np.isfinite(points).all():
        return False
    long, short = np.linalg.svd(as_pairs(points - points.mean()), compute_uv=False)
    return bool(short > 0.02 * long)

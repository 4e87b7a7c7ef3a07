"""Fitting on the coarse image by learned linear updates: Procedure 1, with one matrix per step."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, ndimage

from srr_core import Array
from srr_plugins.priors.face.appearance import MARGIN, SIZE, Appearance
from srr_plugins.priors.face.mesh import Mesh, lattice, sample
from srr_plugins.priors.face.shapes import aligned, as_complex, as_real, pose, spread_out
from srr_plugins.priors.face.view import View

STEP = 5
"""Texels of the fine frame to one of the coarse frame."""

MAX_PIXELS = 30
"""The extent to which views are binned for fitting."""

_LANDMARKS = 36
_RIDGE = 0.2


class CoarseFrame:
    """The frame of the coarse model, whose few landmarks each stand for a region of fine ones."""

    def __init__(self, model: Appearance) -> None:
        seeds = model.mean[spread_out(model.mean, _LANDMARKS, 1)]
        self.regions = (
            np.abs(model.mean - seeds[:, None]).argmin(0) == np.arange(len(seeds))[:, None]
        )
        self.mean = self.coarsen(model.mean)
        self.places = STEP * lattice(model.depth[::STEP, ::STEP].shape)
        depths = model.depth[::STEP, ::STEP]
        self.inside, self._modelled = depths > 0, depths > -MARGIN
        self.inner_carrier = model.mesh.carrier(self.places[self.inside])
        """Turns fine landmarks into the places of the texels inside the outline."""
        self._carrier = Mesh(self.mean, model.depth.shape).carrier(self.places.ravel())
        self._blurs = [
            ndimage.gaussian_filter1d(np.eye(side, dtype=np.float32), 2.5, 0)
            for side in depths.shape
        ]

    def coarsen(self, points: Array) -> Array:
        """Return the middle of each region, which is what the fit aims at."""
        return np.asarray(points @ self.regions.T / self.regions.sum(1))

    def warp(self, view: View, points: Array) -> Array:
        """Return the shape-free texture `G_L` for each row of `points`."""
        places = view.pixels(points.astype(np.complex64) @ self._carrier.T)
        return sample(view.values, places).reshape(*points.shape[:-1], *self.places.shape)

    def features(self, textures: Array, points: Array) -> Array:
        """Describe textures, whatever their exposure and lighting, and the shapes that gave them.

        The strength of edges is there because an outline may be lighter or darker than its ground.
        """
        blur_y, blur_x = self._blurs
        detail = textures - blur_y @ textures @ blur_x.T
        energy = blur_y @ detail**2 @ blur_x.T
        floor = 0.3 * np.mean(detail[:, self.inside] ** 2, 1)[:, None, None]
        detail /= np.sqrt(energy + floor + 1e-20)
        edges = [
            np.sqrt(
                np.abs(np.diff(detail, axis=axis, append=0)[:, self._modelled]) + 0.1,
                dtype=np.float32,
            )
            * 2
            for axis in (1, 2)
        ]
        bends = as_real(aligned(points, self.mean) - self.mean)
        return np.concatenate(
            [detail[:, self._modelled], *edges, bends, np.full((len(bends), 1), 30)],
            1,
            dtype=np.float32,
        )

    def moved(self, points: Array, changes: Array) -> Array:
        """Apply changes that are given in the frame."""
        return np.asarray(points + pose(points, self.mean)[0] * as_complex(changes))


def scattered(
    frame: CoarseFrame, points: Array, count: int, spread: float, random: np.random.Generator
) -> Array:
    """Return `count` mean shapes around each row's pose. A `spread` of 1 is a detector's error."""
    turn, _ = pose(points, frame.mean)
    size, roll, y, x = random.normal(0, spread, (4, *points.shape[:-1], count, 1))
    shapes = np.exp(0.12 * size + 0.17j * roll) * (frame.mean - frame.mean.mean())
    shapes += 0.07 * SIZE * (y + 1j * x)
    return np.asarray(points.mean(-1)[..., None, None] + turn[..., None] * shapes)


def descend(frame: CoarseFrame, updates: Array, view: View, starts: Array) -> Array:
    """Return where each row of `starts` ends up."""
    points = starts
    for update in updates:
        points = frame.moved(points, frame.features(frame.warp(view, points), points) @ update)
    return points


def learn_update(
    frame: CoarseFrame, views: Sequence[View], points: Array, truths: Array, folds: Array
) -> tuple[Array, Array]:
    """Learn one step, from `points[view, start]` towards `truths[view]`.

    Returns the matrix, and the points after the step. Each fold is moved by a matrix that has not
    seen it, so the next step learns from the errors that unseen examples will have.
    """
    textures = np.concatenate(
        [frame.warp(view, starts) for view, starts in zip(views, points, strict=True)]
    )
    flat, folds = points.reshape(len(textures), -1), np.repeat(folds, points.shape[1])
    features = np.concatenate(
        [frame.features(textures[i : i + 256], flat[i : i + 256]) for i in range(0, len(flat), 256)]
    )
    misses = np.repeat(truths, points.shape[1], 0) - flat
    wanted = as_real(misses / pose(flat, frame.mean)[0]).astype(np.float32)
    # Starts that diverged get less weight, or they would dominate the regression.
    sizes = np.linalg.norm(wanted, axis=1, keepdims=True)
    weights = np.minimum(1.5 * np.median(sizes) / (sizes + 1e-6), 1) ** 0.75
    parts = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    grams, moments = [], []
    for part in parts:
        rows = features[part] * weights[part]
        grams.append(rows.T @ rows)
        moments.append(rows.T @ (wanted[part] * weights[part]))
    gram = sum(grams) + _RIDGE * len(flat) * np.eye(features.shape[1], dtype=np.float32)
    moment, changes = np.sum(moments, 0), np.empty_like(wanted)
    for part, own_gram, own_moment in zip(parts, grams, moments, strict=True):
        changes[part] = features[part] @ _solve(gram - own_gram, moment - own_moment)
    return _solve(gram, moment), frame.moved(flat, changes).reshape(points.shape)


def _solve(gram: Array, moment: Array) -> Array:
    return np.asarray(linalg.cho_solve(linalg.cho_factor(gram, check_finite=False), moment))

"""Estimates each part of a model. Errors are always measured on examples that were left out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from srr_core import Array
from srr_plugins.priors.face.appearance import SIZE, Appearance, emphasis, framed
from srr_plugins.priors.face.augmentation import Specimen
from srr_plugins.priors.face.cascade import CoarseFrame
from srr_plugins.priors.face.detection import detect
from srr_plugins.priors.face.mesh import Mesh, lattice, sample
from srr_plugins.priors.face.operator import WarpedOperator
from srr_plugins.priors.face.shapes import (
    aligned,
    as_real,
    depth,
    pose,
    principal,
    procrustes_mean,
    shape_modes,
)
from srr_plugins.priors.face.subspaces import Reconstruction, Subspaces, coarse_texture
from srr_plugins.priors.face.view import View

_MODES, _COMPONENTS, _COARSE_COMPONENTS, _JOINT_COMPONENTS = 100, 126, 60, 20
_SHARE = 0.66  # the most components for each example: with all of them, a basis is its examples


def learn_appearance(
    specimens: Sequence[Specimen], folds: Array, symmetric: bool
) -> tuple[Appearance, Array, Array]:
    """Return the fine model, the shape-free textures, and each as the other folds span it."""
    shapes = np.array([specimen.points for specimen in specimens])
    mean, frame = framed(procrustes_mean(shapes))
    bends = aligned(shapes, mean) - mean
    axes, spreads = shape_modes(bends + mean, mean, _MODES)
    turns, shifts = pose(shapes, mean)
    smooth = turns * (mean + (bends @ axes.conj()).real @ axes.T) + shifts
    carrier = Mesh(mean, frame).carrier(lattice(frame).ravel())
    depths = depth(lattice(frame), mean).ravel()
    textures = np.array(
        [
            sample(specimen.image, carrier @ points)
            for specimen, points in zip(specimens, smooth.astype(np.complex64), strict=True)
        ]
    )
    textures -= textures[:, depths > 0].mean(1, keepdims=True)
    textures /= np.maximum(textures[:, depths > 0].std(1, keepdims=True), 1e-6)
    texture, weights = textures.mean(0), emphasis(depths)

    def basis_of(rows: Array) -> tuple[Array, Array]:
        """Return the basis, and the matrix that gives a deviation's coefficients."""
        deviations = rows - rows.mean(0)
        axes, spreads = principal(deviations * weights, min(_COMPONENTS, int(_SHARE * len(rows))))
        dual = axes * weights[:, None] / spreads.astype(np.float32)
        return deviations.T @ (deviations @ dual) / len(rows), dual

    spanned = np.empty_like(textures)
    for fold in np.unique(folds):
        basis, dual = basis_of(textures[folds != fold])
        middle = textures[folds != fold].mean(0)
        spanned[folds == fold] = middle + (textures[folds == fold] - middle) @ dual @ basis.T
    missed = (textures - spanned).reshape(-1, *frame)
    missed -= ndimage.gaussian_filter(missed, (0, 5, 5))
    roughness = np.sqrt(ndimage.gaussian_filter(np.mean(missed**2, 0), 2) + 0.05**2)
    # The examples' background says nothing of a stranger's.
    roughness += 0.3 * ndimage.gaussian_filter((depths < 0).reshape(frame).astype(np.float32), 0.8)
    basis = (basis_of(textures)[0] * (weights > 0)[:, None]).reshape(*frame, -1)
    model = Appearance(mean, axes * spreads, texture.reshape(frame), basis, roughness, symmetric)
    return model, textures.reshape(-1, *frame), spanned.reshape(-1, *frame)


def learn_shape_relation(
    model: Appearance, frame: CoarseFrame, fitted: Array, truths: Array
) -> tuple[Array, Array, Array, Array]:
    """Return `H_X`, `N_L`, and the mean and covariance of the error, from fits and their truths."""
    turn, shift = pose(fitted, frame.mean)
    coarse, fine = (fitted - shift) / turn, (truths - shift) / turn
    decimation = frame.regions / frame.regions.sum(1, keepdims=True)
    for index, region in enumerate(frame.regions):
        # Offsets from the region's middle sum to 0, so the changed weights still sum to 1.
        middle = fine[:, region].mean(1)
        offsets = as_real((fine[:, region] - middle[:, None]).T)
        ridge = len(fine) * (0.02 * SIZE) ** 2 * np.eye(region.sum())
        miss = as_real(coarse[:, index] - middle)
        decimation[index, region] += np.linalg.solve(offsets @ offsets.T + ridge, offsets @ miss)
    bends = as_real(coarse - coarse.mean(0))
    variances, axes = np.linalg.eigh(bends.T @ bends)
    axes = axes[:, variances > 1e-3 * variances[-1]]
    shapes = np.array([model.shape(model.shape_coefficients(truth)) for truth in truths])
    return decimation, axes, *_moments(as_real(coarse - shapes @ decimation.T) @ axes)


def learn_subspaces(
    model: Appearance,
    frame: CoarseFrame,
    relation: tuple[Array, Array, Array, Array],
    coefficients: Array,
    cases: Sequence[tuple[View, Array, Array]],
) -> Subspaces:
    """Complete the coarse model.

    `coefficients` are the examples' own, shape then texture. Each case is a nearly clean view, its
    fitted coarse landmarks, and its texture as a basis without it spans it.
    """
    joint = principal(coefficients - coefficients.mean(0), _JOINT_COMPONENTS)
    nothing = np.empty(0)
    subspaces = Subspaces(*relation, nothing, nothing, nothing, *joint)
    textures, errors = [], []
    for view, coarse, spanned in cases:
        reconstruction = Reconstruction(model, frame, subspaces, view, coarse)
        operator = WarpedOperator(
            model, view, reconstruction.points(reconstruction.shape_evidence.alone())
        )
        observed, seen, _ = coarse_texture(operator, frame, np.dstack([spanned, model.texture]))
        textures.append(observed)
        errors.append(observed - seen[:, 0])
    axes = principal(np.array(textures) - np.mean(textures, 0), _COARSE_COMPONENTS)[0]
    bias, covariance = _moments(np.array(errors) @ axes)
    return replace(
        subspaces,
        texture_axes=axes.astype(np.float32),
        texture_bias=bias,
        texture_covariance=covariance,
    )


def learn_window(specimens: Sequence[Specimen]) -> Array:
    """Return the usual landmarks in the face detector's window, or none if these are no faces."""
    shrink, found = 3, []
    for specimen in specimens:
        small = ndimage.uniform_filter(specimen.image, shrink)[::shrink, ::shrink]
        for window in detect(small, (shrink, shrink))[:1]:
            points = (specimen.points - window.centre) / window.turn
            if window.votes >= 10 and abs(points.mean()) < 0.3:
                found.append(points)
    return np.mean(found, 0) if 2 * len(found) > len(specimens) else np.empty(0, complex)


def _moments(errors: Array) -> tuple[Array, Array]:
    """Return the mean, and the centred covariance shrunk towards its diagonal."""
    centred = errors - errors.mean(0)
    covariance = centred.T @ centred / len(errors)
    return errors.mean(0), 0.8 * covariance + np.diag(0.2 * covariance.diagonal() + 1e-6)

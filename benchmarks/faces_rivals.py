"""The thesis's variants and its two rivals, each from the same coarse fit. `faces.py` runs them."""

from collections.abc import Callable

import numpy as np

from srr_core import Array, Grid, enlarge
from srr_plugins.priors.face.appearance import SIZE, Appearance
from srr_plugins.priors.face.canvas import Canvas
from srr_plugins.priors.face.mesh import lattice, sample
from srr_plugins.priors.face.operator import WarpedOperator
from srr_plugins.priors.face.shapes import pose
from srr_plugins.priors.face.subspaces import Evidence, Reconstruction, coarse_texture

Estimate = tuple[Array, Array]
"""Landmarks, and texture coefficients."""

_MODEL_ERROR = 0.3  # of the contrast: what a global basis misses in a stranger's pixels
_STEPS = 6


def coupled(coarse: Reconstruction) -> Estimate:
    """Procedure 3."""
    shape, texture = coarse.coupled(2)
    return coarse.points(shape), texture


def uncorrected(coarse: Reconstruction) -> Estimate:
    """Procedure 3 with `H`, which blurs the texture as if it had never been warped."""
    model, frame = coarse.model, coarse.frame
    rigid = WarpedOperator(model, coarse.view, coarse.points(np.zeros(model.modes.shape[1])))
    seen = coarse_texture(rigid, frame, model.spanning)[1]

    def evidence(shape: Array) -> Evidence:
        operator = WarpedOperator(model, coarse.view, coarse.points(shape))
        observed, _, noise = coarse_texture(operator, frame, model.spanning)
        return coarse.project(observed - seen[:, -1], seen[:, :-1], noise)

    shape, texture = coarse.coupled(2, evidence)
    return coarse.points(shape), texture


def separate(coarse: Reconstruction) -> Estimate:
    """(5.21), then (5.29)."""
    shape = coarse.shape_evidence.alone()
    return coarse.points(shape), coarse.texture_evidence(shape).alone()


def texture_alone(coarse: Reconstruction) -> Estimate:
    """(5.29) on the mean shape, in the fitted pose."""
    shape = np.zeros(coarse.model.modes.shape[1])
    return coarse.points(shape), coarse.texture_evidence(shape).alone()


def hr_aam(coarse: Reconstruction) -> Estimate:
    """(5.38): fit the fine model to the enlarged observation."""
    model, view = coarse.model, coarse.view
    inside = (model.depth > 0) & (np.indices(model.depth.shape) % 2 == 0).all(0)
    carrier, layers = model.mesh.carrier(lattice(inside.shape)[inside]), model.spanning[inside]
    enlarged = enlarge(view.values, Grid.of(view.values.shape, 4))
    gradients = np.gradient(enlarged, *np.divide(view.pitch, 4))
    # Neighbouring texels repeat one pixel, and must not count as so many measurements.
    repeats = inside.sum() / len(WarpedOperator(model, view, separate(coarse)[0], 0).rows)

    def linearise(points: Array, texture: Array, motions: Array) -> tuple[Array, Array, Array]:
        places, moves = view.pixels(carrier @ points) * 4 + 1.5 + 1.5j, carrier @ motions
        dy, dx = (sample(gradient, places)[:, None] for gradient in gradients)
        slopes = -(dy * moves.real + dx * moves.imag) / gain(points)
        return sample(enlarged, places), layers, slopes

    def gain(points: Array) -> float:
        return float(sample(view.values, view.pixels(carrier @ points)).std())

    return _descend(coarse, linearise, repeats)


def resolution_aware(coarse: Reconstruction) -> Estimate:
    """(5.39): fit the degraded synthesis to the observation."""
    model, view = coarse.model, coarse.view

    def linearise(points: Array, texture: Array, motions: Array) -> tuple[Array, Array, Array]:
        operator = WarpedOperator(model, view, points, 0)
        slopes = operator.slopes(model.texture + model.basis @ texture.astype(np.float32), motions)
        return view.values[operator.used], operator.observe(model.spanning), slopes

    return _descend(coarse, linearise, 1)


def _descend(
    coarse: Reconstruction,
    linearise: Callable[[Array, Array, Array], tuple[Array, Array, Array]],
    repeats: float,
) -> Estimate:
    """Take Gauss-Newton steps on shape, pose, texture and exposure, under Gaussian priors."""
    model, shape = coarse.model, coarse.shape_evidence.alone()
    points, texture, count = coarse.points(shape), np.zeros(model.basis.shape[2]), len(shape)
    for _ in range(_STEPS):
        turn, shape = pose(points, model.mean)[0], model.shape_coefficients(points)
        arms = (points - points.mean()) / SIZE
        rigid = 5 * np.c_[arms, 1j * arms, turn + 0 * arms, 1j * turn + 0 * arms]
        motions = np.c_[turn * model.modes, rigid]
        values, seen, slopes = linearise(points, texture, motions)
        known = np.c_[seen @ np.r_[texture, 1], np.ones(len(values))]
        contrast, level = np.linalg.lstsq(known, values)[0]
        variance = repeats * (
            _MODEL_ERROR**2 + np.median(coarse.view.variance.clip(0, 9)) / contrast**2
        )
        design = np.c_[slopes, seen[:, :-1], known]
        information = design.T @ ((values - level) / contrast - known[:, 0]) / variance
        information -= np.r_[shape, np.zeros(4), texture, 0, 0]
        change = np.linalg.solve(
            design.T @ design / variance + np.eye(len(information)), information
        )
        points = points + motions @ change[: count + 4]
        texture = texture + change[count + 4 : -2]
    return points, texture


def synthesise(coarse: Reconstruction, estimate: Estimate, grid: Grid) -> Array:
    """Return an estimate's synthesis alone, with the exposure that fits the pixels best."""
    model, view = coarse.model, coarse.view
    texture = model.texture + model.basis @ estimate[1].astype(np.float32)
    operator = WarpedOperator(model, view, estimate[0], 0)
    gain, level = np.polyfit(
        operator.observe(texture[..., None])[:, 0], view.values[operator.used], 1
    )
    canvas = Canvas(grid)
    canvas.paint(view, gain * sample(texture, operator.places) + level, np.ones(view.canvas))
    return canvas.image


def coefficient_errors(model: Appearance, estimate: Estimate, truth: Estimate) -> list[float]:
    """Return the RMS errors of shape and texture coefficients on axes of equal length."""
    shape = model.modes @ (
        model.shape_coefficients(estimate[0]) - model.shape_coefficients(truth[0])
    )
    texture = (estimate[1] - truth[1]) ** 2 * model.lengths
    return [float(np.sqrt(np.mean(np.abs(shape) ** 2))), float(np.sqrt(texture.mean()))]


METHODS: dict[str, Callable[[Reconstruction], Estimate]] = {
    "Procedure 3: coupled, H_G": coupled,
    "Procedure 3 with H": uncorrected,
    "(5.21) and (5.29) apart": separate,
    "Texture alone (5.29)": texture_alone,
    "HR-AAM (5.38)": hr_aam,
    "Resolution-aware (5.39)": resolution_aware,
}

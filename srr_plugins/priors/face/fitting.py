"""From a rough guess to the shape and texture that explain the observed pixels best."""

from dataclasses import replace

import numpy as np

from srr_core import Array
from srr_plugins.priors.face.appearance import MARGIN, SIZE, Appearance
from srr_plugins.priors.face.cascade import MAX_PIXELS, descend, scattered
from srr_plugins.priors.face.fields import Fields
from srr_plugins.priors.face.model import Model
from srr_plugins.priors.face.operator import WarpedOperator
from srr_plugins.priors.face.shapes import extent, is_shape, pose
from srr_plugins.priors.face.subspaces import Reconstruction
from srr_plugins.priors.face.texture import Posterior, featureless
from srr_plugins.priors.face.view import View, ViewSource

_RESTARTS = 12
_MIN_PIXELS = 40
_TEMPER = 0.6  # the pixels' errors are less Gaussian than the posterior takes them to be
_ANCHOR = 0.6  # the weight of the coarse fit, which saw the same pixels
MAX_SIGNIFICANCE, MAX_ODDS = 5, 7
_POSE_STEP = 5  # texels: the standard deviation that damps each step of the pose

MAX_SUPPORT = MAX_SIGNIFICANCE + MAX_ODDS


class DivergedError(Exception):
    """The fit has left the measured pixels, or no longer has the object's shape."""


def fit_coarse(
    model: Model, plane: ViewSource, guess: Array, most_scatter: float
) -> tuple[Array, float]:
    """Fit the coarse landmarks from fine ones that are roughly right (Procedure 1).

    With them comes how far restarts end from each other, as a share of the object. On it, they
    agree; past `most_scatter` the fit has diverged.
    """
    frame, view = model.frame, plane.view(guess, MAX_PIXELS, 0.6)
    points, random = frame.coarsen(guess), np.random.default_rng(0)
    # The second round starts from the outcome of the first, which may halve the scatter.
    for spread, slack in ((0.7, 2.2), (0.5, 1)):
        starts = scattered(frame, points, _RESTARTS, spread, random)
        ends = descend(frame, model.updates, view, starts)
        apart = np.abs(ends[:, None] - ends).mean(2)
        typical = np.median(apart, 1)
        points = ends[np.argsort(apart[typical.argmin()])[: 2 * _RESTARTS // 3]].mean(0)
        scatter = float(typical.mean() / np.abs(pose(points, frame.mean)[0][0]) / SIZE)
        if not scatter <= slack * most_scatter:
            raise DivergedError
    if not is_shape(points) or not 0.5 < extent(points) / extent(frame.coarsen(guess)) < 2:
        raise DivergedError
    return points, scatter


def reconstructed(model: Model, plane: ViewSource, coarse: Array) -> Reconstruction:
    """Return what the thesis's subspaces make of coarse landmarks."""
    turn, shift = pose(coarse, model.frame.mean)
    rigid = turn * model.appearance.mean + shift
    view = plane.view(rigid, MAX_PIXELS)
    warped_operator(model.appearance, view, rigid)
    return Reconstruction(model.appearance, model.frame, model.subspaces, view, coarse)


def warped_operator(
    model: Appearance, view: View, points: Array, margin: float = MARGIN
) -> WarpedOperator:
    """Return the operator of a shape, provided that enough of it was measured."""
    operator = WarpedOperator(model, view, points, margin)
    seen = np.count_nonzero(operator.depths > 0)
    if seen < max(_MIN_PIXELS, 0.5 * extent(points) ** 2 / np.prod(view.pitch)):
        raise DivergedError
    return operator


def first_contrast(operator: WarpedOperator) -> float:
    """Guess the contrast from the spread of the pixels inside the outline."""
    values = operator.view.values[operator.used][operator.depths > 0]
    noise = np.median(operator.view.variance[operator.used])
    return float(0.6 * np.sqrt(max(values.var() - noise, 0.1 * noise)))


def refine(
    model: Appearance, view: View, points: Array, steps: int, anchor: Array | None = None
) -> Posterior:
    """Move the landmarks by Gauss-Newton steps on the pixels' probability, whatever the texture.

    Procedure 3 never compares its shape with the pixels, and that is where most of the gain lies.
    `anchor` is the precision of the shape coefficients of `points`, if they are an estimate.
    """
    fields, operator = Fields(view, points), warped_operator(model, view, points)
    posterior = Posterior(operator, fields, first_contrast(operator))
    if not steps:
        return Posterior(operator, fields, posterior.likelier_contrast())
    first = shape = model.shape_coefficients(points)
    count, middle = len(shape), model.mean.mean()
    turn, centre = pose(points, model.mean)[0], points.mean()
    held = np.zeros((count, count)) if anchor is None else _ANCHOR * anchor
    for step in range(steps):
        arms = (model.shape(shape) - middle) / SIZE
        rigid = _POSE_STEP * np.c_[arms, 1j * arms, 1 + 0 * arms, 1j + 0 * arms]
        slopes = posterior.operator.slopes(posterior.texture, turn * np.c_[model.modes, rigid])
        slopes = posterior.unexplained(posterior.whiten(slopes))
        curvature = _TEMPER * slopes.T @ slopes + np.eye(count + 4)
        curvature[:count, :count] += held
        gradient = _TEMPER * slopes.T @ posterior.misfit
        gradient[:count] -= shape + held @ (shape - first)
        change = np.linalg.solve(curvature, gradient)
        shape = shape + change[:count]
        centre += turn * _POSE_STEP * complex(*change[-2:])
        turn = turn * (1 + _POSE_STEP * complex(*change[-4:-2]) / SIZE)
        contrast = posterior.contrast if step % 2 else posterior.likelier_contrast()
        points = turn * (model.shape(shape) - middle) + centre
        posterior = Posterior(warped_operator(model, view, points), fields, contrast)
    return posterior


def support(model: Appearance, view: View, points: Array) -> float:
    """Score how clearly the pixels inside the outline show the object. Clutter seldom reaches 6.

    One part is how far the mean texture stands out. The other is the log odds against a texture
    with no object, which is capped, because any sharp edge in the right place can inflate it.
    """
    contrast = first_contrast(warped_operator(model, view, points, 0))
    # In very clean pixels, a smile or a sharp shadow would outweigh all the rest.
    view = replace(view, variance=np.maximum(view.variance, (0.4 * contrast) ** 2))
    operator, fields = WarpedOperator(model, view, points, 0), Fields(view, points)
    plain = featureless(
        operator, fields, featureless(operator, fields, 0.7 * contrast).likelier_contrast()
    )
    fit = Posterior(operator, fields, Posterior(operator, fields, contrast).likelier_contrast())
    odds = (fit.evidence() - plain.evidence()) / 10
    return min(fit.significance, MAX_SIGNIFICANCE) + min(odds, MAX_ODDS)

"""Turns a fit into an image, and says how far each part of it can be trusted."""

import itertools

import numpy as np
from scipy import ndimage

from srr_core import Array
from srr_plugins.priors.face.appearance import MARGIN
from srr_plugins.priors.face.fields import Fields
from srr_plugins.priors.face.mesh import sample
from srr_plugins.priors.face.operator import WarpedOperator
from srr_plugins.priors.face.shapes import extent
from srr_plugins.priors.face.texture import Posterior
from srr_plugins.priors.face.view import View, ViewSource

_RESOLVED = 50, 110  # extents in input pixels between which the model runs out of detail to add
_BLOCK, _OVERLAP = 32, 8


def usefulness(fit: Posterior, plane: ViewSource) -> float:
    """Return 1 for an object that the model resolves much better than the image does, down to 0."""
    pixels = extent(fit.operator.points) / max(plane.grid.scale)
    return float(np.interp(pixels, _RESOLVED, [1, 0]))


def synthesise(fit: Posterior, plane: ViewSource) -> tuple[View, Array, Array]:
    """Return a view with the synthesis and its share in the result, both on the view's canvas.

    A large object was fitted on binned pixels. Its texture is estimated again from all of them, in
    overlapping blocks, so that the cost grows with the area and not with its cube.
    """
    model, points = fit.operator.model, fit.operator.points
    if fit.operator.view.pitch == plane.grid.scale:
        return fit.operator.view, fit.render(), coverage(fit) * _confidence(fit)

    view = plane.view(points, _RESOLVED[1])
    sides = np.minimum(view.values.shape, _BLOCK)
    firsts = (
        np.linspace(0, spare, -(-spare // (_BLOCK - _OVERLAP)) + 1).astype(int)
        for spare in view.values.shape - sides
    )
    first = view.part(0, 0, sides)
    fields = Fields(first, points)
    feather = np.outer(*(_ramp(side, _OVERLAP * view.zoom) for side in first.canvas))
    image, share, total = np.zeros((3, *view.canvas))
    for top, left in itertools.product(*firsts):
        plane.observation.checkpoint()
        operator = WarpedOperator(model, view.part(top, left, sides), points)
        if (operator.depths > -MARGIN / 2).any():
            part = Posterior(operator, fields, fit.contrast, fit.gain)
            cells = np.s_[top * view.zoom :, left * view.zoom :]
            for sums, values in (
                (image, part.render()),
                (share, coverage(part) * _confidence(part)),
                (total, 1),
            ):
                sums[cells][: len(feather), : feather.shape[1]] += feather * values
    image = np.divide(image, total, out=np.full_like(image, fit.level), where=total > 0)
    return view, image, usefulness(fit, plane) * share / np.maximum(total, 1e-12)


def _ramp(count: int, width: int) -> Array:
    inward = np.minimum(np.arange(count), np.arange(count)[::-1]) + 0.5
    return np.asarray(np.minimum(inward / width, 1) ** 3)


def coverage(fit: Posterior) -> Array:
    """Return 1 on the object's cells, fading to 0 around it and where nothing was measured."""
    operator, view = fit.operator, fit.operator.view
    rise = np.interp(
        sample(operator.model.depth, operator.places), [-0.6 * MARGIN, 0.1 * MARGIN], [0, 1]
    )
    measured = sample(np.isfinite(view.variance), view.cells_in_pixels())
    return np.asarray(rise * rise * (3 - 2 * rise) * operator.covered * measured**2)


def _confidence(fit: Posterior) -> Array:
    """Return the share of a fit's synthesis in the result, for each cell.

    The rest is the base prior's, whose errors are others. The share falls for an object that is
    unlike the mean, and around pixels that the model did not expect, such as those of teeth.
    """
    operator = fit.operator
    held_out_error, count = (
        ndimage.gaussian_filter(operator.scatter(part), 1.3) + 0.02
        for part in (fit.held_out_error(), np.ones_like(fit.duals))
    )
    expected = np.sqrt(np.minimum(1.2 * count / held_out_error, 1))
    likeness = np.clip(0.3 + 0.42 * fit.gain, 0.35, 0.88)
    return np.asarray(likeness * sample(expected, operator.view.cells_in_pixels()))

"""Refines a rough warp into a reference that is aligned with one block of the observation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from srr_core import Array, DataTerm, Image, as_image
from srr_plugins.registration.agreement import agreement, unexplained
from srr_plugins.registration.flow import Target, propagate, pyramid_flow, refine_flow
from srr_plugins.registration.photometry import match_lighting, match_sharpness, match_tones
from srr_plugins.registration.warp import (
    discontinuities,
    inside,
    low_passed,
    moved,
    render,
    resized,
    zoom,
)
from srr_plugins.registration.windows import median, smooth

MIN_PIXELS = 64
"""Of the input, that a reference must cover."""

_MAX_OVERSAMPLING = 1.5  # reference pixels along an output pixel; more would only cost time
_SPARE = 0.2  # of a block's side: how far parallax may carry it in the reference
_SMOOTHNESS = 20
_EPSILONS = 0.1, 0.05, 0.03, 0.02  # graduated, so that a wrong start is no local minimum


@dataclass(frozen=True)
class Aligned:
    """A reference on the output pixels of a block, with maps on its input pixels."""

    image: Image
    flow: Array
    present: Array
    trust: Image
    misfit: Image
    """The local energy that it leaves unexplained, in noise variances."""
    evidence: Image
    """How much each pixel says of whether the two show the same scene."""


def align(
    reference: Image, coords: Array, data: DataTerm, checkpoint: Callable[[], object],
    sharpen: bool = True,
) -> Aligned | None:  # fmt: skip
    """Return the reference aligned with `data`, or None if it covers too few valid pixels.

    `sharpen` lets it be sharpened or softened to fit.
    """
    grid, forward = data.grid, data.operator.forward
    present = inside(coords, reference.shape)
    if np.count_nonzero(data.weight * present) < MIN_PIXELS:
        return None
    reference, coords = _cropped(reference, coords, present, grid.scale)
    target, margin = Target(data.observed, data.weight), zoom(coords, present) / 2

    def warped(flow: Array, exact: bool = False) -> Image:
        checkpoint()
        return render(reference, coords, flow, grid, exact)

    def covered(flow: Array) -> Array:
        return inside(moved(coords, flow), reference.shape, margin)

    flow = pyramid_flow(target, forward(warped(np.zeros_like(coords))), present)
    weight = data.weight * covered(flow)
    if np.count_nonzero(weight) < MIN_PIXELS:
        return None
    # Another tone curve puts blurred edges elsewhere, so the tones come before the fine flow.
    image = warped(flow)
    reference = match_tones(reference, image, data, weight)
    for step, epsilon in enumerate(_EPSILONS):
        if step == 1:
            flow = propagate(target, flow, lambda flow: forward(warped(flow)), 2)
        if step == 3:
            reference = match_tones(reference, image, data, weight)
        image = warped(flow, exact=epsilon == _EPSILONS[-1])
        dy, dx = np.gradient(image, 1 / grid.scale[0], 1 / grid.scale[1])
        model = forward(image), forward(as_image(dy)), forward(as_image(dx)), covered(flow)
        flow = refine_flow(target, flow, model, _SMOOTHNESS, epsilon)
    # Where the scene has changed, single pixels move to wherever the reference fits.
    flow = median(flow)

    present = covered(flow)
    weight = data.weight * present
    if np.count_nonzero(weight) < MIN_PIXELS:
        return None
    image = warped(flow, exact=True)
    image = match_sharpness(image, data, weight) if sharpen else image
    return _with_trust(match_lighting(image, data, weight), flow, present, data)


def _cropped(
    reference: Image, coords: Array, present: Array, scale: tuple[float, ...]
) -> tuple[Image, Array]:
    """Return the part of a reference around `coords`, no finer than the output, and those in it."""
    low = coords.min((1, 2), where=present, initial=np.inf)
    high = coords.max((1, 2), where=present, initial=0)
    spare = _SPARE * (high - low).max() + 8
    (top, left), (bottom, right) = np.clip([low - spare, high + spare], 0, None).astype(int)
    part, coords = reference[top:bottom, left:right], as_image(coords - [[[top]], [[left]]])
    # Reference pixels to an output pixel, along each axis: in a view from aside they differ.
    slopes = (np.gradient(axis, *scale) for axis in coords)
    oversampling = np.array([np.median(np.hypot(*slope)[present]) for slope in slopes])
    if oversampling.max() > _MAX_OVERSAMPLING:
        part, factors = resized(
            part, _MAX_OVERSAMPLING / np.maximum(oversampling, _MAX_OVERSAMPLING)
        )
        coords, oversampling = (coords + 0.5) * factors[:, None, None] - 0.5, oversampling * factors
    return low_passed(part, np.maximum(oversampling, 1)), as_image(coords)


def _with_trust(image: Image, flow: Array, present: Array, data: DataTerm) -> Aligned:
    # An occluding edge breaks the flow along a line. Overfitted flow is discontinuous everywhere.
    coherent = np.clip(3 - 5 * smooth(discontinuities(flow), 2.5), 0, 1)
    inner = np.clip(4 * smooth(present, 1) - 2.8, 0, 1)
    trust = agreement(image, data, present) * coherent * inner
    missed, whole = (smooth(energy, 1.5) for energy in unexplained(image, data, present))
    # Blank parts match anything, and one bright edge is soon matched by chance.
    return Aligned(image, flow, present, trust, missed.clip(0), (whole - 0.5).clip(0, 10))

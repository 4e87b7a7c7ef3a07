"""From a rough warp to a reference that lies on one block of the observation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from srr_core import Array, DataTerm, Image, as_image
from srr_plugins.sources.flow import Target, descend, propagate, search
from srr_plugins.sources.photometry import match_lighting, match_sharpness, match_tones
from srr_plugins.sources.trust import agreement, unexplained
from srr_plugins.sources.warp import inside, low_passed, moved, render, resized, tears, zoom
from srr_plugins.sources.windows import smooth

FEWEST_PIXELS = 64
"""Of the input, that a reference must cover."""

MAX_EXCESS = 1.5  # reference pixels along an output pixel; more would only cost time
_SPARE = 0.2  # of a block's side: how far parallax may carry it in the reference
_STIFFNESS = 20
_GIVES = 0.1, 0.05, 0.03, 0.02  # falling, so that a wrong start does not lock in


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
    reference: Image, places: Array, data: DataTerm, checkpoint: Callable[[], object]
) -> Aligned | None:
    """Return the reference laid on `data`, or None if it covers too few valid pixels."""
    grid, forward = data.grid, data.operator.forward
    present = inside(places, reference.shape)
    if np.count_nonzero(data.weight * present) < FEWEST_PIXELS:
        return None
    reference, places = _needed(reference, places, present, grid.scale)
    target, margin = Target(data.observed, data.weight), zoom(places, present) / 2

    def look(flow: Array, exact: bool = False) -> Image:
        checkpoint()
        return render(reference, places, flow, grid, exact)

    def covered(flow: Array) -> Array:
        return inside(moved(places, flow), reference.shape, margin)

    flow = search(target, forward(look(np.zeros_like(places))), present)
    weight = data.weight * covered(flow)
    if np.count_nonzero(weight) < FEWEST_PIXELS:
        return None
    # Another tone curve puts blurred edges elsewhere, so the tones come before the fine flow.
    image = look(flow)
    reference = match_tones(reference, image, data, weight)
    for step, give in enumerate(_GIVES):
        if step == 1:
            flow = propagate(target, flow, lambda flow: forward(look(flow)), 2)
        if step == 3:
            reference = match_tones(reference, image, data, weight)
        image = look(flow, exact=give == _GIVES[-1])
        down, across = np.gradient(image, 1 / grid.scale[0], 1 / grid.scale[1])
        view = forward(image), forward(as_image(down)), forward(as_image(across)), covered(flow)
        flow = descend(target, flow, view, _STIFFNESS, give)

    present = covered(flow)
    weight = data.weight * present
    if np.count_nonzero(weight) < FEWEST_PIXELS:
        return None
    image = match_lighting(match_sharpness(look(flow, exact=True), data, weight), data, weight)
    return _judged(image, flow, present, data)


def _needed(
    reference: Image, places: Array, present: Array, scale: tuple[float, float]
) -> tuple[Image, Array]:
    """Return the part of a reference around `places`, no finer than the output, and those in it."""
    low = places.min((1, 2), where=present, initial=np.inf)
    high = places.max((1, 2), where=present, initial=0)
    spare = _SPARE * (high - low).max() + 8
    (top, left), (bottom, right) = np.clip([low - spare, high + spare], 0, None).astype(int)
    part, places = reference[top:bottom, left:right], as_image(places - [[[top]], [[left]]])
    # Reference pixels to an output pixel, along each axis: in a view from aside they differ.
    slopes = (np.gradient(axis, *scale) for axis in places)
    excess = np.array([np.median(np.hypot(*slope)[present]) for slope in slopes])
    if excess.max() > MAX_EXCESS:
        part, factors = resized(part, MAX_EXCESS / np.maximum(excess, MAX_EXCESS))
        places, excess = (places + 0.5) * factors[:, None, None] - 0.5, excess * factors
    return low_passed(part, np.maximum(excess, 1)), as_image(places)


def _judged(image: Image, flow: Array, present: Array, data: DataTerm) -> Aligned:
    # A real edge tears the flow along a line. Scraps that were shuffled to fit tear it all over.
    sound = np.clip(3 - 5 * smooth(tears(flow), 2.5), 0, 1)
    inner = np.clip(4 * smooth(present, 1) - 2.8, 0, 1)
    trust = agreement(image, data, present) * sound * inner
    missed, whole = (smooth(energy, 1.5) for energy in unexplained(image, data, present))
    # Blank parts match anything, and one bright edge is soon matched by chance.
    return Aligned(image, flow, present, trust, missed.clip(0), (whole - 0.5).clip(0, 10))

"""From a rough warp to a reference that lies on the observation."""

from __future__ import annotations

import math

import numpy as np

from srr_core import Array, DataTerm, Image, as_image
from srr_plugins.sources.flow import Target, descend, propagate, search
from srr_plugins.sources.photometry import match_lighting, match_sharpness, match_tones
from srr_plugins.sources.warp import inside, moved, render, resized, tears, zoom
from srr_plugins.sources.windows import smooth

FEWEST_PIXELS = 64
"""Of the input, that a reference must cover."""

_MOST_EXCESS = 1.15  # reference pixels along an output pixel; more would alias
_STIFFNESS = 20
_GIVES = 0.1, 0.05, 0.03, 0.02  # falling, so that a wrong start does not lock in


def align(reference: Image, places: Array, data: DataTerm) -> tuple[Image, Array, Array] | None:
    """Return the reference on the output grid, or None if it covers too few valid pixels.

    With it come the input pixels that it covers, and how sound the warp is there, from 0 to 1.
    """
    grid, forward = data.grid, data.operator.forward
    present = inside(places, reference.shape)
    side = zoom(places, present)
    if (factor := _MOST_EXCESS * math.sqrt(grid.area) / side) < 1:
        reference, factors = resized(reference, factor)
        places, side = as_image((places + 0.5) * factors[:, None, None] - 0.5), side * factor
    target = Target(data.observed, data.weight)

    def draft(flow: Array) -> Image:
        return forward(render(reference, places, flow, grid, exact=False))

    def covered(flow: Array) -> Array:
        return inside(moved(places, flow), reference.shape, side / 2)

    flow = search(target, draft(np.zeros_like(places)), present)
    weight = data.weight * covered(flow)
    if np.count_nonzero(weight) < FEWEST_PIXELS:
        return None
    # Another tone curve puts blurred edges elsewhere, so the tones come before the fine flow.
    image = render(reference, places, flow, grid, exact=False)
    reference = match_tones(reference, image, data, weight)
    for step, give in enumerate(_GIVES):
        if step == 1:
            flow = propagate(target, flow, draft, 2)
        if step == 3:
            reference = match_tones(reference, image, data, weight)
        image = render(reference, places, flow, grid, exact=give == _GIVES[-1])
        down, across = np.gradient(image, 1 / grid.scale[0], 1 / grid.scale[1])
        view = forward(image), forward(as_image(down)), forward(as_image(across)), covered(flow)
        flow = descend(target, flow, view, _STIFFNESS, give)

    present = covered(flow)
    weight = data.weight * present
    if np.count_nonzero(weight) < FEWEST_PIXELS:
        return None
    image = match_sharpness(render(reference, places, flow, grid, exact=True), data, weight)
    # A real edge tears the flow along a line. Scraps that were shuffled to fit tear it all over.
    sound = np.clip(3 - 5 * smooth(tears(flow), 2.5), 0, 1) * np.clip(
        4 * smooth(present, 1) - 2.8, 0, 1
    )
    return match_lighting(image, data, weight), present, sound

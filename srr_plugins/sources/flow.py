"""Optical flow between the observation and the degraded reference, to a fraction of a pixel.

Both show the same blur and the same aliasing once they are aligned, so the flow is far more
exact than the input's pixels. It is in input pixels.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from srr_core import Array, Image, as_image
from srr_plugins.sources import membrane
from srr_plugins.sources.warp import inside, interpolate, resized, sampled
from srr_plugins.sources.windows import Window, smooth

type View = tuple[Image, Image, Image, Array]
"""The degraded reference at some flow, its slopes down and across, and where it has content."""

_COARSEST_SIDE = 16
_LIGHTING = 1.5  # input pixels: what varies more slowly is put down to the light
_OUTLIER = 3.5  # standard deviations of misfit at which a pixel counts for half
_TEAR = 0.3  # the step in the flow past which neighbours let go of each other
_CLEARLY = 0.9  # of a pixel's cost, that a neighbour's flow must beat
_NEIGHBOURS = (np.s_[..., :-1, :], np.s_[..., 1:, :]), (np.s_[..., :-1], np.s_[..., 1:])


@dataclass(frozen=True)
class Target:
    """An image to align with, and one over each pixel's noise variance."""

    image: Image
    weight: Image


def search(
    target: Target, moving: Image, present: Array, reaches: tuple[int, ...] = (3, 0)
) -> Array:
    """Return the flow that lays `moving` on `target`, from coarse to fine.

    Each of `reaches` is a step on this level, before which flow is propagated that far.
    """
    pixels = np.indices(moving.shape, np.float32)
    flow = np.zeros_like(pixels)
    if min(moving.shape) >= 2 * _COARSEST_SIDE:
        halved = Target(_halved(target.image, target.weight), 4 * _halved(target.weight))
        coarse = search(halved, _halved(moving, present), _halved(present) > 0.5, (6, 3, 0))
        flow = np.array([2 * interpolate(part, *pixels / 2) for part in coarse])
    slopes, doubled = np.array(np.gradient(moving)), resized(moving, 2)[0]
    present, last = as_image(present), as_image(doubled.shape)[:, None, None] - 1

    def glimpse(flow: Array) -> Image:
        # Nearly as sharp as `sampled`, at a fifth of the cost.
        return interpolate(doubled, *np.minimum(np.maximum(2 * (pixels + flow) + 0.5, 0), last))

    for reach in reaches:
        if reach:
            flow = propagate(target, flow, glimpse, reach)
        places = pixels + flow
        covered = inside(places, moving.shape, 0.5) & (interpolate(present, *places) > 0.9)
        down, across = (interpolate(slope, *places) for slope in slopes)
        flow = descend(target, flow, (sampled(moving, *places), down, across, covered), 3, 0.03)
    return flow


def propagate(target: Target, flow: Array, see: Callable[[Array], Image], reach: int) -> Array:
    """Let each pixel take the flow from `reach` pixels away, or none, if that fits clearly better.

    This moves the edges of things in front back to where they belong, which descent cannot.
    """
    window = Window(target.weight, _LIGHTING)
    seen, now = window.detail(target.image), window.detail(see(flow))
    gain, weight = _gain(target.weight, seen, now), _tolerant(target.weight, seen)

    def cost(detail: Image) -> Image:
        return smooth(np.sqrt(1 + weight * (seen - gain * detail) ** 2), 1.2)

    best, least = flow.copy(), _CLEARLY * cost(now)
    height, width = flow.shape[1:]
    padded = np.pad(flow, ((0, 0), (reach, reach), (reach, reach)), "edge")
    corners = (0, reach), (2 * reach, reach), (reach, 0), (reach, 2 * reach)
    others = [padded[:, top : top + height, left : left + width] for top, left in corners]
    for other in (*others, np.zeros_like(flow)):
        trial = cost(window.detail(see(other)))
        np.copyto(best, other, where=trial < least)
        least = np.minimum(least, trial)
    return best


def descend(target: Target, flow: Array, view: View, stiffness: float, give: float) -> Array:
    """Take a Gauss-Newton step on a robust misfit plus the flow's total variation.

    Steps in the flow that are smaller than `give` are charged as squares.
    """
    weight = target.weight * view[3]
    window = Window(weight, _LIGHTING)
    seen, image, down, across = map(window.detail, (target.image, *view[:3]))
    gain = _gain(weight, seen, image)
    miss, slopes = seen - gain * image, gain * np.array([down, across])
    weight = _tolerant(weight, seen)
    weight /= 1 + smooth(weight * miss**2, 0.7) / _OUTLIER**2

    tensor = weight * slopes[[0, 0, 1]] * slopes[[0, 1, 1]]
    tensor[::2] += 0.05  # Where nothing is to be seen, nothing moves.
    bonds, force = np.zeros_like(flow), weight * miss * slopes
    for axis, (first, second) in enumerate(_NEIGHBOURS):
        step = flow[second] - flow[first]
        # Measured from the neighbourhood's own slant, a tilted surface costs nothing.
        around = Window(1 / (0.05**2 + (step**2).sum(0)), 6)
        step -= np.array([around.mean(step[0]), around.mean(step[1])])
        bend = np.sqrt((step**2).sum(0) + give**2)
        bonds[axis][first] = bond = stiffness / bend / (1 + bend / _TEAR)
        force[first] += bond * step
        force[second] -= bond * step
    return as_image(flow + membrane.solve(tensor, bonds, force).clip(-1, 1))


def _tolerant(weight: Image, seen: Image) -> Image:
    """Return `weight`, allowing that two real pictures differ by 3% of the contrast."""
    return as_image(weight / (1 + 0.03**2 * weight * smooth(seen**2, 1.5)))


def _gain(weight: Image, seen: Image, image: Image) -> Image:
    """Return the local ratio of contrasts, which unlike a regression needs no alignment."""
    ours, theirs = smooth(weight * np.abs(seen), 5), smooth(weight * np.abs(image), 5)
    return as_image((ours + 0.1 * ours.mean()) / (theirs + 0.1 * theirs.mean() + 1e-9))


def _halved(image: Array, weight: Array | None = None) -> Image:
    mean = smooth(image, 1) if weight is None else Window(weight, 1).mean(image)
    return as_image(mean[::2, ::2])

"""Optical flow between the observation and the degraded reference, to a fraction of a pixel.

Both show the same blur and the same aliasing once they are aligned, so the flow is far more
exact than the input's pixels. It is in input pixels.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from srr_core import Array, Image, as_image
from srr_plugins.registration import multigrid
from srr_plugins.registration.warp import inside, interpolate, resized, sampled
from srr_plugins.registration.windows import Window, smooth

type Linearisation = tuple[Image, Image, Image, Array]
"""The degraded reference at some flow, its derivatives along y and x, and where it has content."""

_COARSEST_SIDE = 16
_LIGHTING = 1.5  # input pixels: slower variation counts as lighting
_OUTLIER = 3.5  # standard deviations of misfit at which a pixel counts for half
_DISCONTINUITY = 0.3  # the step in the flow past which the smoothness term saturates
_IMPROVEMENT = 0.9  # of a pixel's cost, that a neighbour's flow must beat
_NEIGHBOURS = (np.s_[..., :-1, :], np.s_[..., 1:, :]), (np.s_[..., :-1], np.s_[..., 1:])


@dataclass(frozen=True)
class Target:
    """An image to align with, and one over each pixel's noise variance."""

    image: Image
    weight: Image


def pyramid_flow(
    target: Target, moving: Image, present: Array, distances: tuple[int, ...] = (3, 0)
) -> Array:
    """Return the flow that lays `moving` on `target`, from coarse to fine.

    Each of `distances` is a step on this level, before which flow is propagated that far.
    """
    pixels = np.indices(moving.shape, np.float32)
    flow = np.zeros_like(pixels)
    if min(moving.shape) >= 2 * _COARSEST_SIDE:
        halved = Target(_halved(target.image, target.weight), 4 * _halved(target.weight))
        coarse = pyramid_flow(halved, _halved(moving, present), _halved(present) > 0.5, (6, 3, 0))
        flow = np.array([2 * interpolate(part, *pixels / 2) for part in coarse])
    slopes, doubled = np.array(np.gradient(moving)), resized(moving, 2)[0]
    present, last = as_image(present), as_image(doubled.shape)[:, None, None] - 1

    def warped(flow: Array) -> Image:
        # Nearly as sharp as `sampled`, at a fifth of the cost.
        return interpolate(doubled, *np.minimum(np.maximum(2 * (pixels + flow) + 0.5, 0), last))

    for distance in distances:
        if distance:
            flow = propagate(target, flow, warped, distance)
        coords = pixels + flow
        covered = inside(coords, moving.shape, 0.5) & (interpolate(present, *coords) > 0.9)
        dy, dx = (interpolate(slope, *coords) for slope in slopes)
        flow = refine_flow(target, flow, (sampled(moving, *coords), dy, dx, covered), 3, 0.03)
    return flow


def propagate(target: Target, flow: Array, warp: Callable[[Array], Image], distance: int) -> Array:
    """Give each pixel the flow from `distance` pixels away, or none, if that fits much better.

    This corrects the flow at occluding edges, where gradient steps are stuck in a local minimum.
    """
    window = Window(target.weight, _LIGHTING)
    observed, now = window.detail(target.image), window.detail(warp(flow))
    gain, weight = _gain(target.weight, observed, now), _with_model_error(target.weight, observed)

    def cost(detail: Image) -> Image:
        return smooth(np.sqrt(1 + weight * (observed - gain * detail) ** 2), 1.2)

    best, least = flow.copy(), _IMPROVEMENT * cost(now)
    height, width = flow.shape[1:]
    padded = np.pad(flow, ((0, 0), (distance, distance), (distance, distance)), "edge")
    corners = (0, distance), (2 * distance, distance), (distance, 0), (distance, 2 * distance)
    others = [padded[:, top : top + height, left : left + width] for top, left in corners]
    for other in (*others, np.zeros_like(flow)):
        trial = cost(window.detail(warp(other)))
        np.copyto(best, other, where=trial < least)
        least = np.minimum(least, trial)
    return best


def refine_flow(
    target: Target, flow: Array, model: Linearisation, smoothness: float, epsilon: float
) -> Array:
    """Take a Gauss-Newton step on a robust misfit plus the flow's total variation.

    Steps in the flow that are smaller than `epsilon` are penalised quadratically.
    """
    weight = target.weight * model[3]
    window = Window(weight, _LIGHTING)
    observed, image, dy, dx = map(window.detail, (target.image, *model[:3]))
    gain = _gain(weight, observed, image)
    residual, slopes = observed - gain * image, gain * np.array([dy, dx])
    weight = _with_model_error(weight, observed)
    weight /= 1 + smooth(weight * residual**2, 0.7) / _OUTLIER**2

    tensor = weight * slopes[[0, 0, 1]] * slopes[[0, 1, 1]]
    tensor[::2] += 0.05  # Damping keeps blank regions still.
    diffusivity, rhs = np.zeros_like(flow), weight * residual * slopes
    for axis, (first, second) in enumerate(_NEIGHBOURS):
        step = flow[second] - flow[first]
        # Measured from the neighbourhood's own slant, a tilted surface costs nothing.
        around = Window(1 / (0.05**2 + (step**2).sum(0)), 6)
        step -= np.array([around.mean(step[0]), around.mean(step[1])])
        size = np.sqrt((step**2).sum(0) + epsilon**2)
        diffusivity[axis][first] = edge = smoothness / size / (1 + size / _DISCONTINUITY)
        rhs[first] += edge * step
        rhs[second] -= edge * step
    return as_image(flow + multigrid.solve(tensor, diffusivity, rhs).clip(-1, 1))


def _with_model_error(weight: Image, observed: Image) -> Image:
    """Return `weight`, allowing that two real pictures differ by 3% of the contrast."""
    return as_image(weight / (1 + 0.03**2 * weight * smooth(observed**2, 1.5)))


def _gain(weight: Image, observed: Image, image: Image) -> Image:
    """Return the local ratio of contrasts, which unlike a regression needs no alignment."""
    wanted, found = (smooth(weight * np.abs(detail), 5) for detail in (observed, image))
    return as_image((wanted + 0.1 * wanted.mean()) / (found + 0.1 * found.mean() + 1e-9))


def _halved(image: Array, weight: Array | None = None) -> Image:
    mean = smooth(image, 1) if weight is None else Window(weight, 1).mean(image)
    return as_image(mean[::2, ::2])

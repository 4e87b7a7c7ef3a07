"""A bounded sample of an image, so that estimating costs the same however large it is."""

import math
from collections.abc import Sequence
from itertools import batched

import numpy as np

from srr_core.errors import SrrError
from srr_core.model.gaps import finite
from srr_core.model.pixels import Pixels
from srr_core.pipeline.axes import Index
from srr_core.pipeline.image import InputImage
from srr_core.recipe.recipe import Recipe

_SIDE, _PATCHES, MAX_FRAMES = 128, 16, 64
MAX_CHANNELS, MAX_DISPARITY = 6, 1.3
MAX_SHARED_PIXELS = 2**19
_GOLDEN = (math.sqrt(5) - 1) / 2


def evenly[T](items: Sequence[T], count: int) -> list[T]:
    """Return at most `count` items, evenly spaced from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(count, len(items)))
    return [items[k] for k in places.round().astype(int)]


def sample_of(
    planes: InputImage, indices: Sequence[Index], patches: int = _PATCHES
) -> list[Pixels]:
    """Return whole planes if they are small, and else patches spread over them all."""
    height, width = planes.shape
    budget = patches * _SIDE**2
    if height * width * min(len(indices), 2) <= budget:
        count = min(budget // (height * width), MAX_FRAMES)
        return planes.read_all((k, range(height), range(width)) for k in evenly(indices, count))
    found: list[Pixels] = []
    # A lattice first. If much of the image is blank or masked, finer ones look for more.
    for fineness in (1, 2, 4):
        rectangles = _lattice(planes.shape, indices, math.ceil(math.sqrt(patches)) * fineness)
        for some in batched(rectangles, patches, strict=False):
            latest = planes.read_all(some)
            found += filter(_varies, latest)
            if len(found) >= patches:
                return found[:patches]
        if len(found) >= patches / 2:
            break
    return found or latest[-1:]


def _lattice(
    shape: tuple[int, ...], indices: Sequence[Index], side: int
) -> list[tuple[Index, range, range]]:
    """Return `side` by `side` patches, in an order that scatters them over places and frames."""
    height, width = shape
    rows = min(height, max(_SIDE, _SIDE**2 // width))
    cols = min(width, _SIDE**2 // rows)
    # Multiples of 8 keep JPEG's blocks in step with the estimator's.
    tops, lefts = (
        [k * room // max(side - 1, 1) // 8 * 8 for k in range(side)]
        for room in (height - rows, width - cols)
    )
    rectangles = []
    for turn, cell in enumerate(np.argsort(np.arange(side**2) * _GOLDEN % 1)):
        top, left = tops[cell // side], lefts[cell % side]
        index = indices[int((turn * _GOLDEN + 0.5) % 1 * len(indices))]
        rectangles.append((index, range(top, top + rows), range(left, left + cols)))
    return rectangles


def _varies(pixels: Pixels) -> bool:
    return bool(np.fmax.reduce(pixels.bands, None) > np.fmin.reduce(pixels.bands, None))


def thinned(patches: list[Pixels]) -> list[Pixels]:
    """Return as many of the patches of several images as one estimate takes."""
    count = max(len(patches) * MAX_SHARED_PIXELS // sum(p.bands[0].size for p in patches), 4)
    return evenly(patches, count)


def channel_planes(image: InputImage, axis: int | None) -> list[list[Index]]:
    """Return the indices of each channel's planes, in `image.as_planes()`."""
    planes = image.as_planes()
    channels: list[list[Index]] = [[] for _ in range(1 if axis is None else planes.leading[axis])]
    for index in np.ndindex(planes.leading):
        channels[planes.axes.along(axis, index)].append(index)
    return channels


def channel_samples(
    image: InputImage, axis: int | None, patches: int = _PATCHES
) -> list[list[Pixels]]:
    """Return two-dimensional patches of each channel along `axis`."""
    return [sample_of(image.as_planes(), each, patches) for each in channel_planes(image, axis)]


def channel_axis_of(image: InputImage, given: int | str | None, recipe: Recipe) -> int | None:
    """Return the axis whose planes have estimates of their own.

    For "auto" it is the one that fits the recipe's channels, or else a short one along which the
    noise differs too much for frames of one series.
    """
    sizes = image.as_planes().leading
    axes = [a for a in range(len(sizes)) if a != image.axes.z and given in ("auto", a)]
    listed, estimated = recipe.channel_count(), len(recipe.estimates) / image.bands
    if channels := estimated or listed:
        axes = [axis for axis in axes if sizes[axis] == channels > 1]
        fits = (axes or channels == 1) and listed in (0, channels)
        if estimated and not fits:
            raise SrrError(
                f"the recipe's estimates are for {len(recipe.estimates)} channels, which do not "
                "fit this image; use the recipe without its estimates"
            )
        if not fits:
            raise SrrError(
                f"the noise or the degradation is given for {listed} channels, but the image has "
                "no such axis; for the bands of a colour image, give channel_axis=-1"
            )
    elif given == "auto":
        short = [axis for axis in axes if 1 < sizes[axis] <= MAX_CHANNELS]
        axes = [axis for axis in short if _disparity(image, axis) > MAX_DISPARITY]
    if len(axes) > 1:
        return max(axes, key=lambda axis: _disparity(image, axis))
    return axes[0] if axes else None


def _disparity(image: InputImage, axis: int) -> float:
    """Return the ratio of the largest pixel-to-pixel roughness along `axis` to the smallest."""
    levels = [roughness(sample) for sample in channel_samples(image, axis, 4)]
    return max(levels) / min(levels)


def roughness(sample: Sequence[Pixels]) -> float:
    """Return a quick measure of the noise, above 0: a robust mean of the second differences."""
    steps = np.abs(finite([np.diff(pixels.bands[0], 2) for pixels in sample]))
    return max(float(np.sqrt(steps).mean()) ** 2 if steps.size else 0.0, 1e-300)

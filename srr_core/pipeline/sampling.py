"""A bounded sample of an image, so that estimating costs the same however large it is."""

import math
from collections.abc import Sequence

import numpy as np

from srr_core.errors import SrrError
from srr_core.pipeline.planes import Index, Pixels, Planes

_SIDE, _PATCHES, MAX_FRAMES = 128, 16, 64
MAX_CHANNELS, MAX_DISPARITY = 6, 1.3
_GOLDEN = (math.sqrt(5) - 1) / 2


def sample(planes: Planes, indices: Sequence[Index], patches: int = _PATCHES) -> list[Pixels]:
    """Return whole planes if they are small, and else patches spread over them all."""
    height, width = planes.shape
    budget = patches * _SIDE**2
    if height * width * min(len(indices), 2) <= budget:
        count = min(len(indices), budget // (height * width), MAX_FRAMES)
        frames = np.linspace(0, len(indices) - 1, count).round().astype(int)
        return planes.read_all((indices[k], range(height), range(width)) for k in frames)
    found: list[Pixels] = []
    # A lattice first. If much of the image is blank or masked, finer ones look for more.
    for fineness in (1, 2, 4):
        rectangles = _lattice(planes.shape, indices, math.ceil(math.sqrt(patches)) * fineness)
        for first in range(0, len(rectangles), patches):
            latest = planes.read_all(rectangles[first : first + patches])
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
    down = min(height, max(_SIDE, _SIDE**2 // width))
    across = min(width, _SIDE**2 // down)
    tops, lefts = (
        [round(k * room / max(side - 1, 1)) for k in range(side)]
        for room in (height - down, width - across)
    )
    rectangles = []
    for turn, cell in enumerate(np.argsort(np.arange(side**2) * _GOLDEN % 1)):
        top, left = tops[cell // side], lefts[cell % side]
        index = indices[int((turn * _GOLDEN + 0.5) % 1 * len(indices))]
        rectangles.append((index, range(top, top + down), range(left, left + across)))
    return rectangles


def _varies(pixels: Pixels) -> bool:
    return bool(np.fmax.reduce(pixels.bands, None) > np.fmin.reduce(pixels.bands, None))


def frames(planes: Planes, axis: int | None) -> list[list[Index]]:
    """Return the planes of each channel."""
    indices = list(np.ndindex(planes.leading))
    if axis is None:
        return [indices]
    return [[index for index in indices if index[axis] == k] for k in range(planes.leading[axis])]


def channel_axis_of(planes: Planes, given: int | str | None, estimates: int) -> int | None:
    """Return the leading axis whose planes have estimates of their own.

    For "auto" it is the one that fits a recipe's `estimates`, or else a short one along which the
    grain differs too much for frames of one series.
    """
    axes = list(range(len(planes.leading))) if given == "auto" else []
    if isinstance(given, int):
        axes = [given + len(planes.image.shape) * (given < 0)]
        if not 0 <= axes[0] < len(planes.leading):
            raise SrrError(f"channel_axis must be one of the {len(planes.leading)} leading axes")
    if estimates == len(planes.to_components):
        return None
    if estimates:
        axes = [a for a in axes if planes.leading[a] * len(planes.to_components) == estimates]
        if not axes:
            raise SrrError(
                f"the recipe's estimates are for {estimates} channels, which do not fit this "
                "image; use the recipe without its estimates"
            )
    elif given == "auto":
        short = [axis for axis in axes if 1 < planes.leading[axis] <= MAX_CHANNELS]
        axes = [axis for axis in short if _disparity(planes, axis) > MAX_DISPARITY]
    if len(axes) > 1:
        return max(axes, key=lambda axis: _disparity(planes, axis))
    return axes[0] if axes else None


def _disparity(planes: Planes, axis: int) -> float:
    """Return the ratio of the coarsest grain along `axis` to the finest."""
    grains = []
    for indices in frames(planes, axis):
        steps = np.concatenate([np.diff(p.bands[0], 2).ravel() for p in sample(planes, indices, 4)])
        steps = np.abs(steps[np.isfinite(steps)])
        grains.append(float(np.sqrt(steps).mean()) ** 2 if steps.size else 0.0)
    return max(grains) / max(min(grains), 1e-300)

"""A bounded sample of an image's stored values, for what must be known before it is solved."""

import math
from collections.abc import Iterator

import numpy as np

from srr_core.io.image_file import ImageFile
from srr_core.model.arrays import Array

_SIDE = 512
_TRIED = 256  # windows


def windows(image: ImageFile, channel: int | None = None, wanted: int = 12) -> Iterator[Array]:
    """Yield rectangles from all over an image's planes, or one channel's. Flat ones are skipped."""
    rows, cols = image.plane_shape
    counts = list(image.pixels.shape[: image.axes.index("Y")])
    if channel is not None and image.channel_axis is not None:
        counts[image.channel_axis] = 1
    counts += [math.ceil(rows / _SIDE), math.ceil(cols / _SIDE)]
    total, found = math.prod(counts), 0
    for number in np.random.default_rng(0).choice(total, min(total, _TRIED), replace=False):
        *index, row, col = (int(k) for k in np.unravel_index(number, counts))
        if channel is not None and image.channel_axis is not None:
            index[image.channel_axis] = channel
        # The last window of a row or a column overlaps its neighbour, and so is no sliver.
        top, left = (max(min(k * _SIDE, n - _SIDE), 0) for k, n in ((row, rows), (col, cols)))
        window = np.asarray(image.pixels[*index, top : top + _SIDE, left : left + _SIDE])
        if (window != window[0, 0]).any():
            yield window
            if (found := found + 1) == wanted:
                return

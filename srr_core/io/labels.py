"""Masks and label images, whose values name objects and must never be blended."""

from dataclasses import replace

import numpy as np

from srr_core.errors import SrrError
from srr_core.io.image_file import ImageFile
from srr_core.io.lazy import Box, LazyPixels
from srr_core.io.units import micrometres
from srr_core.io.windows import windows
from srr_core.model.arrays import Array
from srr_core.model.grid import Grid

_COARSEST_SCAN = 254.0  # µm a pixel, or 100 dpi


def holds_labels(image: ImageFile) -> bool:
    """Return what the metadata says, and else whether nearly all of a sample is labels."""
    if image.labels is not None or not image.size > 0:  # A dask array's size may be NaN.
        return bool(image.labels)
    if isinstance(image.pixels, LazyPixels) and not image.pixels.part:
        image = replace(image, pixels=np.asarray(image.pixels))
    labelled = other = 0
    for window in windows(image):
        if image.color:  # Each colour is one number.
            if window.dtype != np.uint8:
                return False
            window = window.astype(np.int64) @ 256 ** np.arange(window.shape[-1])[::-1]
        # Measured intensities differ from pixel to pixel, which settles most images at once.
        if np.count_nonzero(window[:, 1:] == window[:, :-1]) < 0.45 * window[:, 1:].size:
            return False
        if window.dtype.kind == "f" and (window != np.rint(window)).any():
            return False
        area = int(np.count_nonzero(window != window.min()))
        if _are_labels(window) and not _is_page(image, window):
            labelled += area
        else:
            other += area
    return labelled > 4 * other


def _are_labels(window: Array) -> bool:
    """Return whether values form regions, rather than speckle or the contours of a slope."""
    from skimage.measure import label

    values, ranks, areas = np.unique(window, return_inverse=True, return_counts=True)
    count, pairs = len(values), _neighbours(ranks)
    if not pairs.size:
        return False
    lower, upper = pairs.min(axis=0), pairs.max(axis=0)
    inside = lower == upper
    # For each value but the background: the share of its pixels' neighbours that have it too.
    alike = 2 * np.bincount(lower[inside], minlength=count)
    solidity = (alike / np.bincount(pairs.ravel(), minlength=count))[1:]
    if count == 2:
        # Photons count in ones and fall singly, and a halftone changes at almost every pixel.
        chance = areas[1] / window.size
        clustered = solidity[0] - chance > 0.15 * (1 - chance)
        return bool(inside.mean() > 0.7 and (clustered or (values[0] == 0 and values[1] >= 255)))
    # On a slope, each value borders mostly on the one below it.
    borders = np.bincount(upper[~inside], minlength=count)[2:]
    steps = np.bincount(upper[upper == lower + 1], minlength=count)[2:]
    if np.mean(steps > 0.6 * borders) > 0.5:
        return bool(count <= 4 and solidity.min() > 0.8)
    regions = label(ranks).max() / (count - 1)  # for each value
    if np.median(solidity) > 0.45 and np.average(solidity, weights=areas[1:]) > 0.45:
        return bool(regions < 3 or np.median(solidity) > (0.6 if count <= 16 else 0.8))
    # Thin skeletons and points, each with a number of its own, on a background.
    numbered = values[0] == 0 and count > values[-1] / 2
    return bool(numbered and regions < 1.2 and np.mean(lower[~inside] == 0) > 0.9)


def _neighbours(ranks: Array) -> Array:
    """Return the two values of each pair of pixels that share a side or a corner."""
    pairs = [
        (ranks[:, 1:], ranks[:, :-1]),
        (ranks[1:], ranks[:-1]),
        (ranks[1:, 1:], ranks[:-1, :-1]),
        (ranks[1:, :-1], ranks[:-1, 1:]),
    ]
    return np.hstack([np.reshape(pair, (2, -1)) for pair in pairs])


def _is_page(image: ImageFile, window: Array) -> bool:
    """Return whether an image is black on white, and was scanned or is to be printed."""
    if ((window != window.min()) & (window != window.max())).any() or image.pixel_size:
        return False
    unit, density = micrometres(image.resolution_unit), image.resolution
    printed = image.native.get("fax") or (
        unit and density and unit / min(density) <= _COARSEST_SCAN
    )
    paper = window.min() if image.white_is_zero else window.max()
    return bool(printed and np.mean(window == paper) > 0.5)


def enlarged_labels(image: ImageFile, grid: Grid) -> ImageFile:
    """Return labels on the output grid, lazily, with each pixel's value from the nearest input.

    An indexed image gives its indices, with its palette.
    """
    if indices := image.native.get("indices"):
        image = replace(image, pixels=indices.pixels, axes=indices.axes, native=indices.native)
    source = image.pixels
    if isinstance(source, LazyPixels) and not source.part:
        source = np.asarray(source)
    nearest = [np.arange(side) for side in source.shape]
    y, z = image.axes.index("Y"), image.z_axis
    if z is None and grid.ndim == 3:
        raise SrrError(f"a volume needs an axis Z, and this image has the axes {image.axes}")
    for axis, place in enumerate((z or 0, y, y + 1)[-grid.ndim :]):
        centres = grid.centres(axis)
        nearest[place] = np.searchsorted((centres[1:] + centres[:-1]) / 2, grid.fine[axis], "right")

    def part(box: Box) -> Array:
        wanted = [picks[cut] for picks, cut in zip(nearest, box, strict=True)]
        values = np.asarray(source[tuple(slice(w[0], w[-1] + 1) for w in wanted)])
        for axis, picks in enumerate(wanted):
            values = values.take(picks - picks[0], axis)
        return values

    shape = tuple(map(len, nearest))
    pixels = LazyPixels(shape, source.dtype, lambda: part((slice(None),) * len(shape)), part)
    return replace(image.resampled(pixels, grid.scale, grid.offset), labels=True)

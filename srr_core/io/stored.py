"""Pixels that stay in their file, and are decoded a box at a time."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from srr_core.errors import SrrError
from srr_core.io.image_file import ImageFile
from srr_core.io.labels import looks_like_labels
from srr_core.io.lazy import LazyPixels
from srr_core.io.reading import load, luma, naming, open_images, with_saturation
from srr_core.model.arrays import Array

MAX_LOADED = 2**24  # bytes
_LOOKED_AT = 2**21


class StoredMap:
    """The one plane of a mask's or a noise map's file, indexed as any plane of an image is."""

    def __init__(self, path: Path) -> None:
        with naming(path):
            image = open_images(path)[0]
            self._leading = image.pixels.shape[: image.axes.index("Y")]
            if math.prod(self._leading) > 1:
                raise SrrError(f"it has the shape {image.pixels.shape}; give a single plane")
            self._name, self._pixels = str(path), load_lazily(image).pixels
        self._color, self.shape = image.color, image.plane_shape

    def __getitem__(self, where: tuple[Any, ...]) -> Array:
        with naming(self._name):
            values: Array = self._pixels[*[0] * len(self._leading), *where[-2:]]
        return luma(values) if self._color else values


def load_lazily(image: ImageFile) -> ImageFile:
    """Do as `load`, but leave a large image in its file if the format allows."""
    unread = image.pixels
    if unread.part is None or image.size * unread.dtype.itemsize <= MAX_LOADED:
        return load(image)
    return with_saturation(image, lambda: np.nanmax(_glimpse(image), initial=0))


def seems_labelled(image: ImageFile, name: str) -> bool:
    """Do as `looks_like_labels`, for loaded or stored pixels."""
    pixels = image.pixels
    if not isinstance(pixels, LazyPixels):
        return looks_like_labels(image, name)
    if pixels.dtype.kind == "f" or image.color:
        return False
    # Only flat objects are worth the pass over the whole file that counts their numbers.
    if not looks_like_labels(ImageFile(_glimpse(image).astype(pixels.dtype)), "labels"):
        return False
    rows = slice(0, None, 1 + image.size // _LOOKED_AT)
    thinned = pixels[*[slice(None)] * (pixels.ndim - 2), rows]
    return looks_like_labels(replace(image, pixels=thinned), name)


def _glimpse(image: ImageFile) -> Array:
    """Return patches from all over an image and its planes, one below the other."""
    rows, cols = image.plane_shape
    height, width = min(rows, 128), min(cols, 128)
    leading = image.pixels.shape[: image.axes.index("Y")]
    patches = []
    for number, (down, across) in enumerate(np.ndindex(4, 4)):
        index = np.unravel_index(number * math.prod(leading) // 16, leading)
        top, left = down * (rows - height) // 3, across * (cols - width) // 3
        patches.append(image.pixels[*index, top : top + height, left : left + width])
    return np.vstack(patches)

"""Reading an image file of any supported format."""

import contextlib
import math
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from srr_core.errors import SrrError
from srr_core.io import record
from srr_core.io.finding import is_zarr
from srr_core.io.formats import FileFormat, plugin_format
from srr_core.io.image_file import ImageFile
from srr_core.io.lazy import LazyPixels, decoding
from srr_core.io.windows import windows
from srr_core.model.arrays import Array
from srr_core.model.colour import FROM_RGB
from srr_core.runtime.memory import check_memory

MAX_PIXELS = 2**31
"""In one plane of a file that is decoded whole. Both limits are checked against the header."""

MAX_STORED_PIXELS = 2**40
"""In one plane of a file that can be read in parts."""

MAX_LOADED = 2**24
"""The bytes of the largest image that is loaded where it could be read in parts."""

_SIGNATURES = {
    "TIFF": rb"II|MM",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "JPEG": rb"\xff\xd8\xff",
    "WEBP": rb"RIFF....WEBP",
    "BMP": rb"BM",
    "GIF": rb"GIF8",
}
_LUMA = FROM_RGB[0].astype(np.float32)


def read_image(path: str | os.PathLike[str]) -> ImageFile:
    """Read an image file with its metadata.

    Pixels keep their type and values. Pictures are turned upright, palettes become colours, and
    alpha is straight. Of a file with several separate images, the first is read.
    """
    with naming(Path(path)):
        return load(open_images(Path(path))[0])


def read_grey(picture: Array | str | os.PathLike[str]) -> Array:
    """Return one grey plane as floats in its own units, from a file or an array.

    Colour becomes luma (BT.601), and alpha is ignored. A stack is refused.
    """
    if isinstance(picture, str | os.PathLike):
        image = read_image(picture)
        pixels, color, name = image.pixels, image.color, os.fspath(picture)
    else:
        pixels, name = np.asarray(picture), "the array"
        color = pixels.ndim == 3 and pixels.shape[-1] in (3, 4)
    grey = luma(pixels) if color else pixels
    if grey.ndim < 2 or grey.size != grey.shape[-2] * grey.shape[-1]:
        raise SrrError(f"{name} has the shape {pixels.shape}; give a single plane, grey or colour")
    return np.asarray(grey, np.result_type(grey, np.float32)).reshape(grey.shape[-2:])


def luma(pixels: Array) -> Array:
    """Return the brightness of pixels whose last axis is grey and alpha, RGB or RGBA."""
    return pixels[..., 0] if pixels.shape[-1] == 2 else pixels[..., :3] @ _LUMA


def open_images(path: str | os.PathLike[str]) -> list[ImageFile]:
    """Return each image in a file, with pixels that are decoded when they are indexed."""
    path = Path(path)
    with decoding():
        if found := plugin_format(path):
            images = _open_with(found, path)
        elif (kind := _kind(path)) == "zarr":
            from srr_core.io.zarr_reader import open_zarr

            images = open_zarr(path)
        elif kind == "TIFF":
            from srr_core.io.tiff_reader import open_tiff

            images = open_tiff(path)
        else:
            from srr_core.io.pictures import open_picture, open_png

            images = open_png(path) if kind == "PNG" else open_picture(path, kind)
    if not images:
        raise SrrError("it holds no image")
    for image in images:
        rows, cols = image.plane_shape
        most = MAX_STORED_PIXELS if image.pixels.part else MAX_PIXELS
        if not 0 < rows * cols <= most:
            raise SrrError(
                f"its header promises {cols} × {rows} pixels, and a plane may have from 1 to "
                f"{most:,}; crop it, or split it into tiles"
            )
    return images


def _open_with(found: FileFormat, path: Path) -> list[ImageFile]:
    with found.importing():
        return [replace(image, pixels=LazyPixels.of(image.pixels)) for image in found.read(path)]


def _kind(path: Path) -> str:
    """Return a built-in format's name. The content decides, whatever the suffix says."""
    if is_zarr(path):
        return "zarr"
    if path.exists() and not (path.is_file() or path.is_dir()):  # Reading a pipe would hang.
        raise SrrError("it is no ordinary file")
    with path.open("rb") as file:
        start = file.read(12)
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            return kind
    raise SrrError("its format is unknown; save it as TIFF or PNG" if start else "it is empty")


def record_of(path: Path) -> dict[str, str]:
    """Return the "recipe" and "stamp" that this program left in a file, even in a damaged one."""
    with contextlib.suppress(SrrError), decoding():
        if plugin_format(path):
            return record.texts(open_images(path)[0])
        if (kind := _kind(path)) == "zarr":
            from srr_core.io.zarr_reader import zarr_record

            return zarr_record(path)
        if kind == "TIFF":
            import tifffile

            from srr_core.io.tiff_reader import tiff_record

            with tifffile.TiffFile(path) as tiff:
                return tiff_record(tiff.pages.first)
        if kind == "PNG":
            from srr_core.io.pictures import png_record

            return png_record(path)
    return {}


def stamp_of(path: Path) -> str:
    """Return the stamp of an image that a run wrote, and nothing for any other path."""
    return record_of(path).get("stamp", "")


def load(image: ImageFile, *, lazily: bool = False) -> ImageFile:
    """Decode an image from `open_images`. `lazily`, a large one stays in its file if it can."""
    pixels = image.pixels
    if not isinstance(pixels, LazyPixels):
        return image
    if not (lazily and pixels.part and image.nbytes > MAX_LOADED):
        check_memory(2 * image.nbytes, "reading it")
        image = replace(image, pixels=np.asarray(pixels))
    top = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "ui" else None
    if stated := image.saturation:
        # A depth in the metadata may be older than the pixels, as after summing or converting.
        seen = [image.pixels] if image.pixels is not pixels else windows(image)
        if not any((window > stated).any() for window in seen) and stated <= (top or stated):
            return image
    return replace(image, saturation=top)


class StoredMap:
    """The one plane of a mask's or a noise map's file, indexed as any plane of an image is."""

    def __init__(self, path: Path) -> None:
        with naming(path):
            image = open_images(path)[0]
            self._leading = image.pixels.shape[: image.axes.index("Y")]
            if math.prod(self._leading) > 1:
                raise SrrError(f"it has the shape {image.pixels.shape}; give a single plane")
            self._name, self._pixels = str(path), load(image, lazily=True).pixels
        self._color, self.shape = image.color, image.plane_shape

    def __getitem__(self, where: tuple[Any, ...]) -> Array:
        with naming(self._name):
            values: Array = self._pixels[*[0] * len(self._leading), *where[-2:]]
        return luma(values) if self._color else values


@contextlib.contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Put a file's name in front of any error that concerns it."""
    try:
        yield
    except SrrError as error:
        raise SrrError(f"{path}: {error}") from error

"""Reading an image file of any supported format."""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from srr_core.errors import SrrError
from srr_core.io.finding import is_zarr
from srr_core.io.formats import FileFormat, plugin_format
from srr_core.io.image_file import ImageFile
from srr_core.io.lazy import LazyPixels, decoding
from srr_core.io.limits import MAX_PIXELS, MAX_STORED_PIXELS
from srr_core.model.arrays import Array
from srr_core.runtime.memory import check_memory

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def read_image(path: str | os.PathLike[str]) -> ImageFile:
    """Read a PNG, JPEG, TIFF or zarr with its metadata.

    Pixels keep their type and values. Pictures are turned upright, palettes become colours, and
    alpha is straight. Of a TIFF with several separate images, the first is read.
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


def open_images(path: Path) -> list[ImageFile]:
    """Return each image in a file with its pixels still unread. The content decides the format."""
    with decoding():
        start = b""
        if not is_zarr(path):
            with path.open("rb") as file:
                start = file.read(8)
        if found := plugin_format(path):
            opener = partial(_open_with, found)
        elif path.is_dir():
            from srr_core.io.zarr_reader import open_zarr as opener
        elif start[:2] in (b"II", b"MM"):
            from srr_core.io.tiff_reader import open_tiff as opener
        elif start == b"\x89PNG\r\n\x1a\n":
            from srr_core.io.pictures import open_png as opener
        elif start[:3] == b"\xff\xd8\xff":
            from srr_core.io.pictures import open_jpeg as opener
        else:
            raise SrrError("not a PNG, JPEG or TIFF; save it as one" if start else "it is empty")
        images = opener(path)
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


def stamp_of(path: Path) -> str:
    """Return the stamp of an image that a run wrote, and nothing for any other path."""
    try:
        return open_images(path)[0].stamp or ""
    except SrrError:
        return ""


def load(image: ImageFile) -> ImageFile:
    """Decode the pixels of an image from `open_images`."""
    if not isinstance(image.pixels, LazyPixels):
        return image
    check_memory(2 * image.size * image.pixels.dtype.itemsize, "reading it")
    pixels = np.asarray(image.pixels)
    return with_saturation(replace(image, pixels=pixels), pixels.max)


def with_saturation(image: ImageFile, brightest: Callable[[], float]) -> ImageFile:
    """Settle the value at which an image clips."""
    if image.pixels.dtype.kind not in "ui":
        return replace(image, saturation=None)
    # A depth in the metadata may be older than the pixels, as after summing or converting them.
    top, stated = np.iinfo(image.pixels.dtype).max, image.saturation
    return replace(image, saturation=stated if stated and brightest() <= stated <= top else top)


@contextlib.contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Put a file's name in front of any error that concerns it."""
    try:
        yield
    except SrrError as error:
        raise SrrError(f"{path}: {error}") from error

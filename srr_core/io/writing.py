"""Writing files whole or not at all."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from srr_core.arrays import Array
from srr_core.errors import SrrError
from srr_core.io.finding import is_zarr, named_zarr
from srr_core.io.image_file import ImageFile

TIFF_SUFFIXES = (".tif", ".tiff")
DTYPES = ("float32", "uint8", "uint16")
_BLOCK = 1 << 20
_CLIPPING_THAT_MATTERS = 1e-3


def write_image(
    path: str | os.PathLike[str], image: ImageFile | Array, *, overwrite: bool = False
) -> None:
    """Write a PNG or a TIFF, as the name says, with the pixels in the type that they have.

    A bare array is one grey plane, or a stack of them; say `ImageFile(array, "YXS")` for colour.
    """
    path = Path(path)
    if not isinstance(image, ImageFile):
        image = ImageFile(image, "Q" * (image.ndim - 2) + "YX")
    check_format(path, image)
    with replacing(path, overwrite=overwrite) as file:
        if path.suffix.lower() == ".png":
            from srr_core.io.pictures import write_png

            write_png(file, image)
        else:
            from srr_core.io.tiff_writer import write_tiff

            write_tiff(file, image, as_ome=path.stem.lower().endswith(".ome"))


def write_text(path: Path, text: str, *, overwrite: bool = False) -> None:
    """Write UTF-8 text, unless the file already holds just that."""
    content = text.encode()
    if not (path.is_file() and path.read_bytes() == content):
        with replacing(path, overwrite=overwrite) as file:
            file.write(content)


class Guard:
    """Knows the files that a command reads, by whatever name or link, and lets none be written."""

    def __init__(self, inputs: Iterable[Path]) -> None:
        paths = [path.resolve() for path in inputs if path.exists()]
        self._inputs = {self._identity(path) for path in paths}
        # A zarr is a folder, so one may lie inside another.
        self._zarrs = {path for path in paths if path.is_dir()}
        self._above = {folder for path in paths for folder in path.parents if named_zarr(folder)}

    def check(self, outputs: Iterable[Path]) -> None:
        """Refuse any output that is an input."""
        for path in outputs:
            if path.resolve() in self._above or self._zarrs.intersection(path.resolve().parents):
                raise SrrError(f"{path} holds an input or lies inside one; write elsewhere")
            if path.exists() and self._identity(path) in self._inputs:
                raise SrrError(f"{path} is an input, which is never overwritten; write elsewhere")

    @staticmethod
    def _identity(path: Path) -> object:
        status = path.stat()  # Some network drives give every file the number 0.
        return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


def check_format(path: Path, image: ImageFile) -> None:
    """Refuse a name whose format would lose part of `image`. Its pixels may be unread."""
    if path.suffix.lower() == ".png":
        from srr_core.io.pictures import check_png

        check_png(image)
    elif path.suffix.lower() not in TIFF_SUFFIXES:
        raise SrrError(f"cannot write {path.name}; end the name in .png or .tif")


def check_free(path: Path, overwrite: bool, why: str = "") -> None:
    """Refuse to replace a file unless that was asked for."""
    if path.is_dir() and not (named_zarr(path) and is_zarr(path)):
        raise SrrError(f"{path} is a folder; name a file")
    if not overwrite and path.exists():
        raise SrrError(f"{path} exists{why}; choose another name, or replace it with --overwrite")


def unfinished(path: Path) -> Path:
    """Return the folder in which a streamed result grows until it is whole."""
    return path.with_name(f"{path.name}.partial")


@contextlib.contextmanager
def replacing(path: Path, *, overwrite: bool) -> Iterator[BinaryIO]:
    """Open a hidden file that takes the name `path` only once it is complete."""
    check_free(path, overwrite)
    # The name is always the same, so that the next attempt clears what a killed one left.
    partial = path.with_name(f".{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.unlink(missing_ok=True)
        try:
            with partial.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            check_free(path, overwrite)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise SrrError(f"cannot write {path}: {error.strerror or error}") from error


def converted(
    image: ImageFile, dtype: np.dtype[Any], scale: Sequence[float] | None = None
) -> tuple[ImageFile, list[str]]:
    """Return `image` in the type that it is to be written in, and notices of what that loses.

    With the `scale` of a result, its pixels are first saturated in place.
    """
    bits = image.packed_bits(dtype)
    place = scale and ([range(side) for side in image.plane_shape], scale, image.color)
    pixels, clipped = stored_as(image.pixels, dtype, bits and 2**bits - 1, place)
    gaps = dtype.kind != "f" and bool(np.isnan(image.pixels.min()))
    return replace(image, pixels=pixels), losses(dtype, clipped, gaps)


def losses(dtype: np.dtype[Any], clipped: float, gaps: bool) -> list[str]:
    """Return notices of the share of values that `dtype` clipped, and of NaN that it lost."""
    notices = []
    if clipped >= _CLIPPING_THAT_MATTERS:
        notices.append(f"{clipped:.1%} of the values were clipped; --dtype float32 keeps them.")
    if dtype.kind != "f" and gaps:
        notices.append("Pixels with no data were written as 0; --dtype float32 keeps them NaN.")
    return notices


def stored_as(
    values: Array, dtype: np.dtype[Any], top: float | None, place: Any
) -> tuple[Array, float]:
    """Do as `cast`, but keep the light if `place` gives the last arguments of `saturate`."""
    pixels, clipped = cast(values, dtype, top)
    if clipped and place:
        from srr_core.io.clipping import saturate

        saturate(values, dtype, top, *place)
        pixels = cast(values, dtype, top)[0]
    return pixels, clipped


def cast(values: Array, dtype: np.dtype[Any], top: float | None = None) -> tuple[Array, float]:
    """Return `values` as `dtype`, and the share of them that were clipped.

    Integers are rounded and saturate, at `top` if it is given. NaN becomes 0.
    """
    if dtype.kind == "f" or values.dtype == dtype:
        return values.astype(dtype, copy=False), 0.0
    least, most = np.iinfo(dtype).min, top or np.iinfo(dtype).max
    # The largest 64-bit integers round up to a float that they cannot hold.
    most = np.nextafter(float(most), 0) if dtype.itemsize == 8 else most
    source, result, clipped = values.reshape(-1), np.empty(values.size, dtype), 0
    for start in range(0, values.size, _BLOCK):
        block = np.rint(source[start : start + _BLOCK], dtype="f8" if dtype.itemsize > 2 else "f4")
        block[np.isnan(block)] = 0
        clipped += int(np.count_nonzero(block < least) + np.count_nonzero(block > most))
        result[start : start + _BLOCK] = block.clip(least, most, out=block)
    return result.reshape(values.shape), clipped / values.size

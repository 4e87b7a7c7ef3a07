"""Writing files whole or not at all."""

import contextlib
import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from srr_core.errors import SrrError
from srr_core.io.finding import is_zarr, named_zarr
from srr_core.io.formats import TIFF_SUFFIXES, plugin_format
from srr_core.io.image_file import ImageFile
from srr_core.model.arrays import Array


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
        if (found := plugin_format(path)) and found.write:
            with found.importing():
                found.write(file, image)
        elif path.suffix.lower() == ".png":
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
    elif path.suffix.lower() not in TIFF_SUFFIXES and not getattr(
        plugin_format(path), "write", None
    ):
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

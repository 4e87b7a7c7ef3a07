"""Writing files whole or not at all, one writer at a time."""

import contextlib
import csv
import errno
import hashlib
import io
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from srr_core.errors import SrrError
from srr_core.io.finding import is_zarr, named_zarr
from srr_core.io.formats import TIFF_SUFFIXES, names_ome, writable_format
from srr_core.io.image_file import ImageFile
from srr_core.io.reading import record_of
from srr_core.runtime.memory import check_memory

MAX_UNTILED = 2**28  # bytes; a smaller TIFF keeps its source's dialect
_PATIENCE = 0.2  # seconds between calls of `waiting`
_FORMULA = re.compile(r"[=+@\t\r]|-(?![\d.]+\Z)")  # A negative number is none.


def write_image(
    path: str | os.PathLike[str],
    image: Any,
    *,
    overwrite: bool = False,
    progress: Callable[[], object] = lambda: None,
) -> None:
    """Write a PNG, a TIFF or an OME-Zarr, as the name says, with the pixels in their own type.

    A bare array is one grey plane, or a stack of them; say `ImageFile(array, "YXS")` for colour.
    Lazy pixels are computed a piece at a time. `progress` is called for each, and cancels by
    raising. Of a zarr, `overwrite` replaces only an image that this program wrote.
    """
    path = Path(path)
    if not isinstance(image, ImageFile):
        image = ImageFile.of(image, color=False)
    check_format(path, image)
    size, lazy = image.nbytes, not isinstance(image.pixels, np.ndarray)
    with locked(path, progress):
        check_free(path, overwrite)
        if named_zarr(path) or (
            lazy and size > MAX_UNTILED and path.suffix.lower() in TIFF_SUFFIXES
        ):
            from srr_core.io.staging import write_staged

            write_staged(path, image, overwrite, progress)
        else:
            check_memory(2 * size * lazy, f"writing {path.name}", "end the name in .tif or .zarr")
            write_whole(path, replace(image, pixels=np.asarray(image.pixels)), overwrite=overwrite)


def write_whole(path: Path, image: ImageFile, *, overwrite: bool) -> None:
    """Write an image that is in memory to a single file."""
    with replacing(path, overwrite=overwrite) as file:
        if (found := writable_format(path)) and found.write:
            with found.importing():
                found.write(file, image)
        elif path.suffix.lower() == ".png":
            from srr_core.io.pictures import write_png

            write_png(file, image)
        else:
            from srr_core.io.tiff_writer import write_tiff

            write_tiff(file, image, as_ome=names_ome(path))


def write_text(path: Path, text: str, *, overwrite: bool = False) -> None:
    """Write UTF-8 text, unless the file already holds just that."""
    content = text.encode(errors="backslashreplace")
    if not (path.is_file() and path.read_bytes() == content):
        with replacing(path, overwrite=overwrite) as file:
            file.write(content)


def as_csv(rows: Iterable[Iterable[Any]]) -> str:
    """Return a table in which a spreadsheet runs no text, such as a file's name, as a formula."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
        for row in rows
    )
    return text.getvalue()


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
    elif not (path.suffix.lower() in TIFF_SUFFIXES or named_zarr(path) or writable_format(path)):
        raise SrrError(f"cannot write {path.name}; end the name in .png or .tif")


def check_free(path: Path, overwrite: bool, why: str = "", *, only_ours: bool = False) -> None:
    """Refuse to replace a file unless that was asked for.

    A zarr, or with `only_ours` any file that is not empty, must also be this program's own.
    """
    if not path.exists() or (named_zarr(path) and path.is_dir() and not any(path.iterdir())):
        return
    if path.is_dir() and not (named_zarr(path) and is_zarr(path)):
        raise SrrError(f"{path} is a folder; name a file")
    if path.is_dir() or (only_ours and path.stat().st_size):
        found = record_of(path)
        if not (found.keys() & {"recipe", "stamp"} if only_ours else found):
            raise SrrError(
                f"{path} exists and is no result of srr; choose another name, or move it"
            )
    if not overwrite:
        raise SrrError(f"{path} exists{why}; choose another name, or replace it with --overwrite")


def unfinished(path: Path) -> Path:
    """Return the folder in which a streamed result grows until it is whole."""
    return path.with_name(f"{path.name}.partial")


@contextlib.contextmanager
def locked(path: Path, waiting: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Keep other threads and processes from writing `path`. `waiting` cancels by raising."""
    from filelock import FileLock, Timeout

    name = _hidden(path, "lock")
    lock = FileLock(name, is_singleton=True)
    with storing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        # The lock's file outlives only a run that was killed, which may have left a part too.
        orphaned = name.exists() and not lock.is_locked
        while True:
            with contextlib.suppress(Timeout):
                lock.acquire(_PATIENCE)
                break
            waiting()
    try:
        for part in path.parent.glob(_hidden(path, "*.partial").name) if orphaned else ():
            part.unlink()
        yield
    finally:
        if lock.lock_counter == 1:  # filelock notices that a file was unlinked, and tries again.
            with contextlib.suppress(OSError):
                name.unlink()
        lock.release()


@contextlib.contextmanager
def replacing(path: Path, *, overwrite: bool) -> Iterator[BinaryIO]:
    """Open a hidden file that takes the name `path` only once it is complete."""
    partial = _hidden(path, f"{secrets.token_hex(4)}.partial")
    with locked(path), storing(path):
        check_free(path, overwrite)
        try:
            with partial.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            check_free(path, overwrite)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextlib.contextmanager
def storing(path: Path) -> Iterator[None]:
    """Say plainly why `path` cannot be written."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise SrrError(
                f"the disk that holds {path} is full; make room and run the same command, "
                "which goes on from what was finished"
            ) from None
        raise SrrError(f"cannot write {path}: {error.strerror or error}") from error


def _hidden(path: Path, ending: str) -> Path:
    digest = hashlib.sha256(os.fsencode(path.name.casefold())).hexdigest()[:16]
    return path.with_name(f".{digest}.{ending}")

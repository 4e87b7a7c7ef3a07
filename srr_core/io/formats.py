"""File formats that plugins bring, through the hook `srr_formats`."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from srr_core.errors import SrrError
from srr_core.io.image_file import ImageFile

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".webp", ".bmp", ".gif")
INSTRUMENT_SUFFIXES = (".svs", ".ndpi", ".scn", ".qptiff", ".bif", ".stk")  # TIFF inside
BUILT_IN_SUFFIXES = (*PICTURE_SUFFIXES, *TIFF_SUFFIXES, *INSTRUMENT_SUFFIXES)


@dataclass(frozen=True)
class FileFormat:
    """A format that is read, and perhaps written, by a plugin."""

    name: str
    suffixes: tuple[str, ...]
    """The endings of the names that it claims, in lower case, such as (".fits", ".fits.gz")."""
    read: Callable[[Path], Sequence[ImageFile]]
    """Returns an image for each scene or position, decoding no pixels and leaving no file open.

    The pixels may be anything with a `shape` and a `dtype` that a tuple of slices turns into an
    array, such as a dask array. For a cluster they must survive cloudpickle.
    """
    write: Callable[[BinaryIO, ImageFile], None] | None = None
    """If given, a result keeps this format. Else it is an OME-TIFF."""
    install: str = ""
    """The command that users are told to run if `read` or `write` raises `ImportError`."""

    @contextlib.contextmanager
    def importing(self) -> Iterator[None]:
        """Turn a missing library into the advice to install it."""
        try:
            yield
        except ImportError as error:
            advice = f"; install it with: {self.install}" if self.install else ""
            raise SrrError(f"{self.name} needs {error.name or error}{advice}") from error


def plugin_format(path: Path) -> FileFormat | None:
    """Return the format that claims a name. Plugins are not even loaded for a built-in suffix."""
    name = path.name.lower()
    if name.endswith((*BUILT_IN_SUFFIXES, ".zarr")):
        return None
    from srr_core.plugins import registry

    return next((found for found in registry().formats if name.endswith(found.suffixes)), None)


def writable_format(path: Path) -> FileFormat | None:
    """Return the plugin's format that writes a name. No writer adds an ending such as ".gz"."""
    found = plugin_format(path)
    return found if found and found.write and path.suffix.lower() in found.suffixes else None


def names_ome(path: Path) -> bool:
    """Return whether a name such as cells.ome.tif asks for OME metadata."""
    return path.stem.lower().endswith(".ome")


def is_image_name(path: Path) -> bool:
    """Return whether a name has the suffix of a format that can be read."""
    return path.suffix.lower() in BUILT_IN_SUFFIXES or plugin_format(path) is not None


def split_name(path: Path) -> tuple[str, str]:
    """Return a file's stem and suffix, counting ".ome.tif" or ".fits.gz" as one suffix."""
    length = len(path.suffix) + len(".ome") * names_ome(path)
    if found := plugin_format(path):
        length = max(len(end) for end in found.suffixes if path.name.lower().endswith(end))
    return (path.name[:-length], path.name[-length:]) if length else (path.name, "")

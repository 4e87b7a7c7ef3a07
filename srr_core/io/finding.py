"""From the files, folders and patterns that users name to a list of files."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from srr_core.errors import SrrError
from srr_core.io.formats import is_image_name

type Places = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def find_images(places: Places) -> list[Path]:
    """Return the image files that one or more files, folders or patterns name, each once.

    A folder gives its images by name, without hidden files or
    subfolders. In a pattern, `**` matches subfolders. A place that gives nothing is an error.
    """
    found: dict[Path, Path] = {}
    for place in [places] if isinstance(places, str | os.PathLike) else places:
        for path in _images_at(Path(place).expanduser()):
            found.setdefault(path.resolve(), path)
    return list(found.values())


def is_pattern(place: Path) -> bool:
    """Return whether `place` holds wildcards, rather than naming a file such as `well[1].tif`."""
    return not place.exists() and any(char in str(place) for char in "*?[")


def named_zarr(path: Path) -> bool:
    """Return whether a name asks for a zarr."""
    return path.suffix.lower() == ".zarr"


def is_zarr(path: Path) -> bool:
    """Return whether `path` is the folder of a zarr array or group, which counts as one file."""
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def _images_at(place: Path) -> list[Path]:
    if is_zarr(place):
        return [place]
    if is_pattern(place):
        candidates = [Path(name) for name in glob.glob(str(place), recursive=True)]  # noqa: PTH207
    elif place.is_dir():
        candidates = list(place.iterdir())
    elif place.exists():
        return [place]
    else:
        raise SrrError(f"{place}: no such file or folder")
    zarrs = {path for path in candidates if is_zarr(path)}
    images = [
        path
        for path in candidates
        if (path in zarrs or (is_image_name(path) and not path.is_dir()))
        and not path.name.startswith(".")
        # A zarr's levels are no images of their own, nor are the arrays of an unfinished run.
        and not any(above in zarrs or above.match("*.partial/srr-*") for above in path.parents)
    ]
    if not images:
        raise SrrError(f"{place}: it holds no images; for subfolders, use 'FOLDER/**/*'")
    return sorted(images)

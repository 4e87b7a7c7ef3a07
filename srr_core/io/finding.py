"""From the files, folders and patterns that users name to a list of files."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from srr_core.errors import SrrError

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")

Places: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def find_images(places: Places) -> list[Path]:
    """Return the image files that one or more files, folders or patterns name, each once.

    A folder gives its PNG, JPEG and TIFF files by name, without hidden files or subfolders. In a
    pattern, `**` matches subfolders. A place that gives nothing is an error.
    """
    found: dict[Path, Path] = {}
    for place in [places] if isinstance(places, str | os.PathLike) else places:
        for path in _images_at(Path(place).expanduser()):
            found.setdefault(path.resolve(), path)
    return list(found.values())


def is_pattern(place: Path) -> bool:
    """Return whether `place` holds wildcards, rather than naming a file such as `well[1].tif`."""
    return not place.exists() and any(char in str(place) for char in "*?[")


def _images_at(place: Path) -> list[Path]:
    if is_pattern(place):
        candidates = [Path(name) for name in glob.glob(str(place), recursive=True)]  # noqa: PTH207
    elif place.is_dir():
        candidates = list(place.iterdir())
    elif place.exists():
        return [place]
    else:
        raise SrrError(f"{place}: no such file or folder")
    images = [
        path
        for path in candidates
        if path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and not path.is_dir()
    ]
    if not images:
        raise SrrError(f"{place}: no PNG, JPEG or TIFF files; for subfolders, use 'FOLDER/**/*'")
    return sorted(images)

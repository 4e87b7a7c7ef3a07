"""Pairs the examples of a lesson with their landmarks."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from srr_core import Array, Example, SrrError
from srr_plugins.landmarks import SUFFIXES, Specimens, read_landmarks, read_specimens
from srr_plugins.priors.face.shapes import as_points, extent, is_shape

_FEWEST, MAX_LANDMARKS, _SMALLEST = 8, 1000, 24


def annotate(examples: Sequence[Example]) -> Array:
    """Return a row of points for each example, or name the one that cannot be used."""
    if len(examples) < _FEWEST:
        raise SrrError(f"A model needs {_FEWEST} annotated images or more, not {len(examples)}.")
    beside, shapes = _Beside(), []
    for example in examples:
        pairs = (
            beside.find(example) if example.points is None else np.asarray(example.points, float)
        )
        if pairs.ndim != 2 or pairs.shape[1] != 2:
            raise SrrError(f"The landmarks of {example.name} must be rows of (row, column).")
        shapes.append(as_points(pairs))
    usual = Counter(map(len, shapes)).most_common(1)[0][0]
    if not 3 <= usual <= MAX_LANDMARKS:
        raise SrrError(f"A model needs 3 to {MAX_LANDMARKS} landmarks on an image, not {usual}.")
    for example, points in zip(examples, shapes, strict=True):
        if len(points) != usual:
            raise SrrError(
                f"{example.name} has {len(points)} landmarks where most have {usual}: "
                "complete them, or leave the image out."
            )
        _check(example, points)
    return np.array(shapes)


def _check(example: Example, points: Array) -> None:
    height, width = example.image.shape
    across = np.maximum(np.abs(points.real / height - 0.5), np.abs(points.imag / width - 0.5))
    if not is_shape(points) or extent(points) < _SMALLEST:
        fault = f"must be finite and span an area of {_SMALLEST} x {_SMALLEST} pixels or more"
    elif np.mean(across > 0.5) > 0.25 or across.max() > 1:
        fault = "lie outside it: they may be for another size of the image"
    elif not np.isfinite(example.image).all() or not np.ptp(example.image):
        raise SrrError(f"{example.name} is blank or has missing pixels: leave it out.")
    else:
        return
    raise SrrError(f"The landmarks of {example.name} {fault}.")


class _Beside:
    """Finds the landmark file of an image, reading each folder and shared file only once."""

    def __init__(self) -> None:
        self._files, self._shared = cache(self._list), cache(self._read_shared)

    def find(self, example: Example) -> Array:
        path, shape = example.path, example.image.shape
        if path is None:
            raise SrrError(
                f"{example.name} has no landmarks: give its file unshrunk, or its points."
            )
        files = self._files(path.parent)
        own = [*files.get(path.stem.casefold(), []), *files.get(path.name.casefold(), [])]
        found = [read_landmarks(file, shape, path.name) for file in own] or [
            shared.points(path.name, shape[0])
            for shared in self._shared(path.parent)
            if path.name in shared
        ]
        if not found:
            raise SrrError(
                f"{path.name} has no landmarks: put {path.stem} with one of the suffixes "
                f"{', '.join(SUFFIXES)} beside it, or name it in a .tps file there."
            )
        if any(a.shape != found[0].shape or np.abs(a - found[0]).max() > 1.5 for a in found):
            raise SrrError(f"{path.name} has landmarks in several files that differ: keep one.")
        return found[0]

    @staticmethod
    def _list(folder: Path) -> dict[str, list[Path]]:
        files: dict[str, list[Path]] = {}
        for file in sorted(folder.iterdir()):
            if file.suffix.lower() in SUFFIXES and not file.name.startswith("."):
                files.setdefault(file.stem.casefold(), []).append(file)
        return files

    def _read_shared(self, folder: Path) -> list[Specimens]:
        files = (file for group in self._files(folder).values() for file in group)
        return [read_specimens(file) for file in files if file.suffix.lower() == ".tps"]

"""What a run reports besides its pixels: the misfit, the priors' extras, and notices."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from srr_core.context import Extra
from srr_core.model.arrays import Array
from srr_core.model.estimate import Estimate
from srr_core.model.grid import Grid
from srr_core.pipeline.axes import Index
from srr_core.pipeline.tiles import TileSolver
from srr_core.recipe.recipe import Recipe
from srr_core.recipe.records import file_hash

type Statistics = tuple[float, float, float]
"""Of a part of the residual: its sum of squares, that sum over what is allowed, and its size."""

MAX_MISFIT = 1.3
_FAINT_MISFIT = 0.05  # of the contrast: what does not matter, however little noise there is


def residual_statistics(residual: Array, luma: Estimate) -> Statistics:
    """Sum up a part of one plane's residual."""
    known = np.isfinite(residual)
    square = float(np.square(residual).sum(where=known, dtype=float))
    allowed = max(MAX_MISFIT, _FAINT_MISFIT * luma.contrast / luma.unit)
    return square, square / allowed**2, int(known.sum())


def combined(parts: Iterable[Sequence[float]]) -> Statistics:
    """Return the statistics of several parts together, whatever their order."""
    square, excess, count = map(math.fsum, zip(*parts, strict=True))
    return square, excess, count


def misfit_of(parts: Iterable[Sequence[float]]) -> tuple[float, list[str]]:
    """Return the residual's root mean square, and a notice if that is too large."""
    square, excess, count = combined(parts)
    misfit = math.sqrt(square / max(count, 1))
    notice = (
        "The result does not explain the observation: what is left over is "
        f"{misfit:.1f} times the noise. The PSF may be wrong, or the noise too low."
    )
    return misfit, [notice] if excess > count else []


class Findings:
    """Collects what the prior's whole-image step says of each plane, for one region."""

    def __init__(self, notices: Sequence[str], region: Grid, leading: tuple[int, ...]) -> None:
        self._region, self._leading, self._calibration_notices = region, leading, notices
        self._extras: dict[Index, dict[str, Extra]] = {}
        self._notices: dict[Index, Sequence[str]] = {}
        self._files: set[Path] = set()

    def add(self, solver: TileSolver) -> None:
        """Take one plane's findings."""
        index = solver.index[: len(self._leading)]
        self._notices[index] = solver.prepared[0].notices
        self._extras[index] = _cropped(solver, self._region)
        self._files.update(solver.prepared[0].files)

    def recorded(self, recipe: Recipe) -> Recipe:
        """Return the recipe with the hash of each file that lent detail."""
        return replace(recipe, borrowed={f.name: file_hash(f) for f in sorted(self._files)})

    def extras(self) -> dict[str, Extra]:
        """Return the extras of all planes, joined by name."""
        return _stacked(self._extras, self._leading) if self._leading else self._extras[()]

    def notices(self, lacks_error_bars: bool, *more: str) -> list[str]:
        """Return the calibration's notices, the planes' and `more`, each once."""
        planes = [notice for index in sorted(self._notices) for notice in self._notices[index]]
        if lacks_error_bars:
            planes.append("This prior has no calibrated error bars, so the result has none.")
        return list(dict.fromkeys([*self._calibration_notices, *planes, *more]))


def _cropped(solver: TileSolver, region: Grid) -> dict[str, Extra]:
    """Return a plane's extras on the region's own grid, and in the user's units."""
    extras, luma = {}, solver.channel.estimates[0]
    for name, extra in solver.prepared[0].extras.items():
        data: Any = extra.data
        if extra.kind == "points":
            data = np.reshape(data, (-1, region.ndim)) - [span.start for span in region.owned]
        elif extra.kind != "table":
            data = data[solver.channel.grid.owned_slices(region)]
        if extra.kind == "intensity":
            data = np.multiply(data, luma.unit, dtype=solver.options.dtype)
            data += luma.level
        extras[name] = Extra(extra.kind, data)
    return extras


def _stacked(
    planes: Mapping[Index, Mapping[str, Extra]], leading: tuple[int, ...]
) -> dict[str, Extra]:
    names = {name: extra.kind for extras in planes.values() for name, extra in extras.items()}
    joined = {}
    for name, kind in names.items():
        found = {
            index: planes[index][name].data for index in sorted(planes) if name in planes[index]
        }
        data: Any
        if kind == "points":
            data = np.vstack([np.hstack([np.tile(i, (len(p), 1)), p]) for i, p in found.items()])
        elif kind == "table":
            data = {}
            for index, table in found.items():
                length = len(next(iter(table.values()), ()))
                axes = {f"axis {axis}": [place] * length for axis, place in enumerate(index)}
                for column, values in (axes | dict(table)).items():
                    data.setdefault(column, []).extend(values)
        else:
            data = np.zeros((*leading, *next(iter(found.values())).shape), np.float32)
            for index, values in found.items():
                data[index] = values
        joined[name] = Extra(kind, data)
    return joined

"""What a run returns, and what it reports on the way."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from srr_core.context import Extra
from srr_core.model.arrays import Array
from srr_core.model.grid import Grid
from srr_core.pipeline.planes import Index
from srr_core.pipeline.tiles import Plane
from srr_core.recipe.recipe import Recipe

type Tally = tuple[float, float, int]
"""Of a part of the residual: its sum of squares, that sum over what is allowed, and its size."""

NO_ERROR_BARS = "This prior has no calibrated error bars, so the result has none."
MAX_MISFIT = 1.3
_FAINT_MISFIT = 0.05  # of the contrast: what does not matter, however little noise there is


@dataclass(frozen=True)
class Step:
    """How far a run has come. `done` reaches `total` only at the end."""

    done: int
    total: int
    note: str = ""
    """Why it waits, if there is a reason."""


@dataclass(frozen=True)
class Result:
    """A super-resolved image and all that is known about it.

    In a lazy result, `image`, `residual`, `uncertainty` and `misfit` are dask arrays.
    """

    image: Any
    """Float32, in the input's own units, and not clipped."""
    residual: Any
    """`y - H x` in standard deviations of the noise, on the input grid. NaN where no data are."""
    uncertainty: Any
    """A standard deviation for each output pixel, if asked for and the prior has one."""
    recipe: Recipe
    scale: tuple[float, float]
    offset: tuple[float, float]
    """The position in `image` on which the first input pixel is centred."""
    misfit: Any
    """The root mean square of `residual`. Up to about 1, the result explains the observation."""
    extras: Mapping[str, Extra]
    """With leading axes, maps have them too, and points and tables get columns for them."""
    notices: Sequence[str]


def tally(plane: Plane, residual: Array) -> Tally:
    """Sum up a part of one plane's residual."""
    luma, known = plane.channel.estimates[0], np.isfinite(residual)
    square = float(np.square(residual).sum(where=known, dtype=float))
    allowed = max(MAX_MISFIT, _FAINT_MISFIT * luma.contrast / luma.unit)
    return square, square / allowed**2, int(known.sum())


def judged(tallies: Iterable[Tally]) -> tuple[float, list[str]]:
    """Return the misfit of a whole run, and a notice if it is too large."""
    square, excess, count = map(math.fsum, zip(*tallies, strict=True))
    misfit = math.sqrt(square / max(count, 1))
    notice = (
        "The result does not explain the observation: what is left over is "
        f"{misfit:.1f} times the noise. The PSF may be wrong, or the noise too low."
    )
    return misfit, [notice] if excess > count else []


def shown(plane: Plane, region: Grid) -> dict[str, Extra]:
    """Return a plane's extras on the region's own grid, and in the user's units."""
    extras, luma = {}, plane.channel.estimates[0]
    for name, extra in plane.prepared[0].extras.items():
        data: Any = extra.data
        if extra.kind == "points":
            data = np.reshape(data, (-1, 2)) - [span.start for span in region.owned]
        elif extra.kind != "table":
            data = data[plane.channel.grid.owned_slices(region)]
        if extra.kind == "intensity":
            data = np.multiply(data, luma.unit, dtype=np.float32)
            data += luma.level
        extras[name] = Extra(extra.kind, data)
    return extras


def gathered(
    planes: Mapping[Index, Mapping[str, Extra]], leading: tuple[int, ...]
) -> dict[str, Extra]:
    """Join the extras of all planes, by name."""
    if not leading:
        return dict(planes[()])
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

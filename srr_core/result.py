"""What a run returns, and what it reports on the way."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from srr_core.context import Extra
from srr_core.planes import Index
from srr_core.recipe import Recipe


@dataclass(frozen=True)
class Step:
    """How far a run has come. `done` reaches `total` only at the end."""

    done: int
    total: int
    note: str = ""
    """Why it waits, if there is a reason."""


@dataclass(frozen=True)
class Result:
    """A super-resolved image and all that is known about it."""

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
    misfit: float
    """The root mean square of `residual`. Up to about 1, the result explains the observation."""
    extras: Mapping[str, Extra]
    """With leading axes, maps have them too, and points and tables get columns for them."""
    notices: Sequence[str]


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

"""A job's result, cut into what becomes a layer each. All this runs off the main thread."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_srr.layers import lazy
from napari_srr.layers.display import displayable, measures, pyramid
from napari_srr.layers.geometry import Region
from napari_srr.layers.planner import LayerInput
from napari_srr.runner import Report
from srr_core import Array, Job, Result


@dataclass(frozen=True)
class LayerData:
    """One layer's worth of a result."""

    name: str
    kind: str
    """One of "image", "residual" and "uncertainty", or the kind of an extra."""
    data: Any
    top: float = 1.0
    """The largest value worth showing."""
    lazy: bool = False


@dataclass(frozen=True)
class LayerResult:
    """One input's result, with its parts in the order of their layers."""

    source: LayerInput
    region: Region | None
    """The plane that was solved, or None for all. Its parts keep their leading axes."""
    result: Result
    parts: list[LayerData]


def solve(
    source: LayerInput, job: Job, region: Region | None, residual: bool, report: Report
) -> LayerResult:
    """Run a job, or make its result lazy if it is huge."""
    if lazy.is_huge(source, job, region is not None):
        result, pyramids = lazy.lazy_result(source, job, residual)
        result, region = replace(result, notices=[*result.notices, lazy.NOTICE]), None
        # Error bars are a few times the noise, which has to do as a guess.
        top = 3 * max(estimate.unit for estimate in job.recipe.estimates)
        parts = [
            LayerData("" if kind == "image" else kind, kind, data, top, True)
            for kind, data in pyramids.items()
        ]
        arrays = []
    else:
        result = (
            job.region(region.index, region.rows, region.cols, report)
            if region
            else job.run(report)
        )
        parts, arrays = [], list(_arrays(source, result, residual))
    arrays += [(name, e.kind, e.data) for name, e in result.extras.items() if e.kind != "table"]
    lead = (None,) * len(region.index) if region else ()
    for name, kind, data in arrays:
        if kind != "points":
            top = _top(data) if kind in ("map", "uncertainty") else 1.0
            parts.append(
                LayerData(
                    name, kind, pyramid(data[lead], kind == "image" and source.color, report), top
                )
            )
        elif len(data):
            parts.append(LayerData(name, kind, np.hstack([np.zeros((len(data), len(lead))), data])))
    return LayerResult(source, region, result, parts)


def _arrays(source: LayerInput, result: Result, residual: bool) -> Iterator[tuple[str, str, Any]]:
    yield "", "image", displayable(result.image, source)
    for name, data in measures(result, residual, source.color):
        yield name, name, data


def _top(data: Array) -> float:
    values = data.reshape(-1)[:: data.size // 100_000 | 1]
    values = values[np.isfinite(values)]
    return float(np.quantile(values, 0.999) or values.max() or 1) if values.size else 1.0

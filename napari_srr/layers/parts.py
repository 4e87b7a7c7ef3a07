"""A job's result, cut into what becomes a layer each. All this runs off the main thread."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from napari_srr.layers import lazy
from napari_srr.layers.display import displayable, error_maps, pyramid
from napari_srr.layers.geometry import Region
from napari_srr.layers.inputs import HEADER, LayerInput, header_of
from napari_srr.runner import Report
from srr_core import Array, Job, Recipe, Result, super_resolve

LABELS = (
    "This is a label image or a mask, so it is enlarged without blending and keeps every number. "
    "To solve it as intensities, set Labels to no under More settings > Options."
)


@dataclass(frozen=True)
class LayerData:
    """One layer's worth of a result."""

    name: str
    kind: str
    """One of "image", "labels", "residual" and "uncertainty", or the kind of an extra."""
    data: Any
    origin: Array
    step: Array
    """With `origin`, where its pixels lie among the input's, along each of the input's axes."""
    top: float = 1.0
    """The largest value worth showing."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    lazy: bool = False


@dataclass(frozen=True)
class LayerResult:
    """One input's result, with its parts in the order of their layers."""

    source: LayerInput
    scale: tuple[float, ...]
    parts: list[LayerData]
    notices: Sequence[str]
    tables: Mapping[str, Any] = field(default_factory=dict)


def enlarge_labels(source: LayerInput, recipe: Recipe, report: Report) -> LayerResult:
    """Give each output pixel of a label image the number of the nearest input pixel."""
    source = replace(source, image=replace(source.image, labels=True))
    result = super_resolve(source.image, recipe=replace(recipe, fuse=None))
    part = next(layer_data(source, result, None))
    data = pyramid(part.data, report, color=source.image.color, labels=True)
    return LayerResult(source, result.scale, [replace(part, kind="labels", data=data)], [LABELS])


def solve_region(source: LayerInput, job: Job, region: Region, report: Report) -> Result:
    """Solve a region of one plane or, in a volume, of the output planes that this one covers."""
    fused = _fused_axis(source, job.recipe)
    index = tuple(k for axis, k in enumerate(region.index) if axis != fused)
    return job.region(index, region.rows, region.cols, report)


def _fused_axis(source: LayerInput, recipe: Recipe) -> int | None:
    """Return the input's axis that the result lacks, as all its frames become one."""
    return source.image.frame_axis() if recipe.fuse == "all" else None


def solve(
    source: LayerInput, job: Job, recipe: Recipe, region: Region | None, residual: bool,
    report: Report,
) -> LayerResult:  # fmt: skip
    """Run a job on a region or on all, or make its result lazy if it is huge."""
    if huge := lazy.is_huge(source, job, region is not None):
        result, region = job.lazy(lazy.CHUNK), None
        result = replace(result, notices=[*result.notices, lazy.NOTICE])
    else:
        result = solve_region(source, job, region, report) if region else job.run(report)
    parts = []
    for part in layer_data(source, result, region, residual):
        color = part.kind == "image" and source.image.color
        if huge and part.kind in ("image", "residual", "uncertainty"):
            # Error bars are a few times the noise, which has to do as a guess.
            top = 3 * max(estimate.unit for estimate in job.recipe.estimates)
            part = replace(
                part, data=lazy.pyramid(source, job, part.kind, part.data), top=top, lazy=True
            )
        elif part.kind != "points":
            top = _top(part.data) if part.kind in ("map", "uncertainty") else 1.0
            part = replace(part, data=pyramid(part.data, report, color=color), top=top)
        parts.append(part)
    tables = {name: extra.data for name, extra in result.extras.items() if extra.kind == "table"}
    # Only the result knows which files lent it detail.
    recipe = result.recipe if result.recipe.borrowed and recipe is job.recipe else recipe
    about = {**parts[0].metadata, **tables, "recipe": recipe, "notices": list(result.notices)}
    parts[0] = replace(parts[0], metadata=about)
    return LayerResult(source, result.scale, parts, result.notices, tables)


def layer_data(
    source: LayerInput, result: Result, region: Region | None, residual: bool = False
) -> Iterator[LayerData]:
    """Yield a result's image and then its other arrays, each with all the input's axes."""
    count = source.image.axes.index("X") + 1
    spatial = [source.image.z_axis or 0, count - 2, count - 1][-len(result.scale) :]
    corner, step = np.zeros(count), np.ones(count)
    if region:
        corner[:] = *region.index, region.rows.start, region.cols.start
    absent = tuple(k for k in range(count) if region and k not in spatial)
    if (frames := _fused_axis(source, result.recipe)) is not None:
        # One frame that lasts as long as the series, so that it shows wherever the slider is.
        step[frames] = source.image.pixels.shape[frames]
        corner[frames], absent = (step[frames] - 1) / 2, tuple({*absent, frames})
    origin, coarse = corner.copy(), step.copy()
    origin[spatial] -= np.divide(result.offset, result.scale)
    step[spatial] /= result.scale
    image = np.expand_dims(displayable(result.image, source.image, result.scale), absent)
    file = source.image.resampled(image, result.scale, result.offset)
    header = header_of(
        replace(file, saturation=None, native={} if absent or region else file.native)
    )
    yield LayerData("", "image", image, origin, step, metadata={HEADER: header})
    for name, data in error_maps(result, residual, source.image.color):
        where = (corner, coarse) if name == "residual" else (origin, step)
        yield LayerData(name, name, np.expand_dims(data, absent), *where)
    for name, extra in result.extras.items():
        if extra.kind in ("map", "intensity"):
            yield LayerData(name, extra.kind, np.expand_dims(extra.data, absent), origin, step)
        elif extra.kind == "points" and len(extra.data):
            points = np.zeros((len(extra.data), count))
            points[:, [k for k in range(count) if k not in absent]] = extra.data
            yield LayerData(name, "points", points, origin, step)


def _top(data: Array) -> float:
    values = data.reshape(-1)[:: data.size // 100_000 | 1]
    values = values[np.isfinite(values)]
    return float(np.quantile(values, 0.999) or values.max() or 1) if values.size else 1.0

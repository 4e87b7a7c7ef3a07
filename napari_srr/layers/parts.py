"""A job's result, cut into what becomes a layer each. All this runs off the main thread."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from napari_srr.layers import lazy
from napari_srr.layers.display import displayable, error_maps, pyramid
from napari_srr.layers.geometry import Region
from napari_srr.layers.inputs import HEADER, LayerInput, as_dask, frame_axis, header_of
from napari_srr.runner import Report
from srr_core import (
    Array,
    Grid,
    ImageFile,
    Job,
    Recipe,
    Result,
    SrrError,
    free_memory,
    is_lazy,
    registry,
)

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
    image = replace(source.image, native={})  # An indexed picture stays as the layer shows it.
    grid = label_grid(image, recipe)
    made = image.enlarged_labels(grid)
    huge = is_lazy(image.pixels) or made.size * made.pixels.dtype.itemsize > free_memory() / 3
    pixels = as_dask(made) if huge else np.asarray(made.pixels)
    count = image.axes.index("X") + 1
    origin, step = np.zeros(count), np.ones(count)
    z = image.axes.index("Z") if "Z" in image.axes else -3
    spatial = [z, -2, -1][-grid.ndim :]
    origin[spatial], step[spatial] = -np.divide(grid.offset, grid.scale), np.divide(1, grid.scale)
    data = pyramid(pixels, report, color=image.color, labels=True)
    part = LayerData("", "labels", data, origin, step, metadata={HEADER: header_of(made)})
    return LayerResult(source, grid.scale, [part], [LABELS])


def label_grid(image: ImageFile, recipe: Recipe) -> Grid:
    """Return the grid on which an intensity image like `image` would get its result."""
    scale = recipe.checked().scale
    if len(scale) == 3 and len(image.axes.removesuffix("S")) < 3:
        raise SrrError("a scale of three numbers needs a stack")
    depth = image.sizes.get("Z") or image.pixels.shape[image.axes.index("Y") - 1]
    align = registry().create("degradation", recipe.degradation).align
    return Grid.of((depth, *image.plane_shape)[-len(scale) :], scale, align)


def solve_region(source: LayerInput, job: Job, region: Region, report: Report) -> Result:
    """Solve a region of one plane or, in a volume, of the output planes that this one covers."""
    index = tuple(k for axis, k in enumerate(region.index) if axis != _fused_axis(source, job))
    return job.region(index, region.rows, region.cols, report)


def _fused_axis(source: LayerInput, job: Job) -> int | None:
    """Return the input's axis that the result lacks, as all its frames become one."""
    return frame_axis(source.image) if job.recipe.fuse == "all" else None


def solve(
    source: LayerInput, job: Job, region: Region | None, residual: bool, report: Report
) -> tuple[Result, list[LayerData]]:
    """Run a job on a region or on all, or make its result lazy if it is huge."""
    if huge := lazy.is_huge(source, job, region is not None):
        result, region = job.lazy(lazy.CHUNK), None
        result = replace(result, notices=[*result.notices, lazy.NOTICE])
    else:
        result = solve_region(source, job, region, report) if region else job.run(report)
    parts = []
    for part in layer_data(source, job, result, region, residual):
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
    return result, parts


def layer_data(
    source: LayerInput, job: Job, result: Result, region: Region | None, residual: bool = False
) -> Iterator[LayerData]:
    """Yield a result's image and then its other arrays, each with all the input's axes."""
    count = source.image.axes.index("X") + 1
    spatial = [axis for axis in (job.image.axes.z, count - 2, count - 1) if axis is not None]
    corner, step = np.zeros(count), np.ones(count)
    if region:
        corner[:] = *region.index, region.rows.start, region.cols.start
    absent = [k for k in range(count) if region and k not in spatial]
    if (frames := _fused_axis(source, job)) is not None:
        # One frame that lasts as long as the series, so that it shows wherever the slider is.
        step[frames] = source.image.pixels.shape[frames]
        corner[frames], absent = (step[frames] - 1) / 2, sorted({*absent, frames})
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

"""One image of a batch, a chunk at a time: for zarr, for what exceeds memory, and for clusters."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from dask.task_spec import Task

from srr_core.api import plan
from srr_core.batch.items import Item, Settings
from srr_core.batch.names import beside
from srr_core.batch.work import (
    LABELS,
    Effort,
    extra_files,
    facts_of,
    holds_labels,
    may_replace,
    write,
)
from srr_core.grid import Grid
from srr_core.io import ngff
from srr_core.io.finding import named_zarr
from srr_core.io.image_file import ImageFile
from srr_core.io.labels import nearest_pixels
from srr_core.io.limits import check_memory
from srr_core.io.pyramid import Pyramid
from srr_core.io.stored import load_lazily
from srr_core.io.tiff_tiles import write_tiled
from srr_core.io.writing import check_free, losses, replacing, write_image, write_text
from srr_core.job import Progress
from srr_core.large.chunks import Chunk, Layout
from srr_core.large.cluster import compute
from srr_core.large.graph import Graph
from srr_core.large.stage import Sink, Stage, storing, write_chunk
from srr_core.planes import Index, Planes
from srr_core.recipe import Recipe
from srr_core.result import Step, judged

_SIDES, _LEAST_CHUNKS = (2048, 1024, 512), 16
_MOST_UNTILED = 2**28  # bytes; a smaller TIFF keeps its source's dialect


@dataclass(frozen=True)
class _Output:
    """The result, or an image that goes beside it."""

    path: Path
    header: ImageFile
    """Its pixels have the right shape and type, but no values."""
    grid: Grid
    """How the input lies on it."""
    pyramid: Pyramid


def stream(
    item: Item, settings: Settings, recipe: Recipe, stamp: str, effort: Effort, progress: Progress
) -> tuple[list[Path], Recipe, list[str]]:
    """Write an image's result. Return its files, the recipe that ran, and the notices."""
    stage = Stage(item.output, f"{stamp} {effort.tile} {recipe.estimates}", effort.overwrite)
    if item.output.suffix.lower() == ".png":  # It cannot be written in parts.
        size = item.image.size * math.prod(recipe.scale) * settings.dtype_of(item.image).itemsize
        check_memory(3 * size, "its result as a PNG, rather than as a .tif,")
    image = load_lazily(item.image)
    labels = holds_labels(item, image, settings)
    planes = Planes(image.pixels, image.color)
    grid = Grid.of(planes.shape, recipe.scale, recipe.degradation.align)
    pixels = planes.count * math.prod(grid.fine_shape)
    side = next((n for n in _SIDES if pixels >= _LEAST_CHUNKS * n * n), _SIDES[-1])
    saved, notices, extras = stage.folder / "recipe.toml", list(image.notices), {}
    if labels:
        layout, recipe = Layout.of(planes, grid, (side, side)), recipe.without_estimates()
        parts, dtype = ["image"], planes.dtype
        notices += [LABELS] * (not settings.labels)
    else:
        if saved.exists():  # Another machine's estimates could differ in their last digits.
            recipe = replace(recipe, estimates=Recipe.from_toml(saved.read_text("utf-8")).estimates)
        job = plan(image.pixels, recipe=recipe, **facts_of(image, settings), tile=effort.tile)
        graph = Graph(job, side)
        layout, recipe, dtype = graph.layout, job.recipe, settings.dtype_of(image)
        dtype = np.dtype(np.float32) if dtype.kind == "b" else dtype
        parts = ["residual"] * settings.residual + ["uncertainty"] * graph.uncertain + ["image"]
        notices += graph.notices
        extras = graph.extras if settings.extras else {}
    shape = (*layout.leading, *grid.fine_shape, *layout.samples)
    made = image.resampled(np.broadcast_to(np.zeros((), dtype), shape), grid.scale)
    files = dict(extra_files(item.output, made, extras))
    made = replace(made, recipe=recipe.to_toml(), stamp=stamp)
    ending = "ome.zarr" if named_zarr(item.output) else "tif"
    paths = {part: beside(item.output, f"{part}.{ending}") for part in parts} | {
        "image": item.output
    }
    effort.guard.check([*paths.values(), *files])
    for path in paths.values():  # Now, and not after hours of work.
        check_free(path, may_replace(path, stamp, effort.overwrite))
    with storing(stage.home):
        stage.begin()
        write_text(saved, recipe.to_toml(), overwrite=True)
        outputs = {p: _output(p, paths[p], stage, image, made, layout, labels) for p in parts}
    bits = None if labels or named_zarr(item.output) else made.packed_bits(dtype)
    sink = Sink(
        stage.done,
        layout,
        {p: output.pyramid for p, output in outputs.items()},
        bits and 2**bits - 1,
    )
    tasks: Any
    if labels:
        tasks, name, client = _copying(sink, image, layout), "srr-labels", None
    else:
        (tasks, name), client = graph.layers("srr-write", sink, write_chunk), effort.client
    keys = [(name, *place) for place in np.ndindex(layout.counts)]
    notes = compute(tasks, keys, client, effort.workers, progress)
    heartbeat = partial(progress, Step(1, 1, f"finishing {item.output.name}"))
    write(files, stamp, effort.overwrite)
    with storing(stage.home):
        for part, output in outputs.items():
            for _ in output.pyramid.complete():
                heartbeat()
            overwrite = may_replace(output.path, stamp, effort.overwrite)
            if named_zarr(output.path):
                _describe(stage.folder / part, image, output)
                check_free(output.path, overwrite)
                stage.publish(part, output.path)
            else:
                _convert(output, overwrite, heartbeat)
        stage.clear()
    notices += [notice for note in notes for notice in note["notices"]]
    notices += judged(note["tally"] for note in notes)[1]
    clipped = sum(note["clipped"] for note in notes) / made.size
    notices += losses(dtype, clipped, any(note["gaps"] for note in notes))
    return [*files, *paths.values()], recipe, list(dict.fromkeys(notices))


def _output(
    part: str, path: Path, stage: Stage, image: ImageFile, made: ImageFile, layout: Layout,
    labels: bool,
) -> _Output:  # fmt: skip
    header, grid, sides = made, layout.grid, layout.sides
    if part == "residual":
        header, grid, sides = image, replace(grid, scale=(1.0, 1.0)), layout.coarse_sides
    shape = header.pixels.shape
    if part != "image":
        header = header.measurement(np.broadcast_to(np.float32(0), shape))
        header = replace(header, recipe=None, stamp=made.stamp)
    rows = len(layout.leading)
    order, names = [*range(rows), *range(rows + 2, len(shape)), rows, rows + 1], None
    if named_zarr(path):
        order, names = ngff.axis_order(image), ngff.axis_names(image)
    pyramid = Pyramid.at(
        stage.folder / part, shape, header.pixels.dtype, order, sides,
        names=names, zarr_format=ngff.zarr_format(image), labels=labels,
    )  # fmt: skip
    return _Output(path, header, grid, pyramid)


def _copying(sink: Sink, image: ImageFile, layout: Layout) -> dict[Any, Any]:
    """Return the tasks that give each output pixel the label of its nearest input pixel."""
    nearest = [nearest_pixels(layout.grid, axis) for axis in (0, 1)]

    def copied(place: Index) -> Chunk:
        rows, cols = (n[s.start : s.stop] for n, s in zip(nearest, layout.fine(place), strict=True))
        part = image.pixels[*place[:-2], rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1]
        return Chunk(part[rows - rows[0]][:, cols - cols[0]], np.empty(0), None, (0, 0, 0), ())

    return {
        ("srr-labels", *place): Task(
            ("srr-labels", *place), write_chunk, sink, place, partial(copied, place)
        )
        for place in np.ndindex(layout.counts)
    }


def _describe(folder: Path, image: ImageFile, output: _Output) -> None:
    """Make the finished arrays an OME-Zarr image."""
    levels: Sequence[Any] = output.pyramid.levels
    seen = np.nan_to_num(levels[-1][tuple(slice(0, n, -(-n // 4)) for n in levels[-1].shape[:-2])])
    attributes = ngff.attributes(
        image, output.header, output.grid.scale, output.grid.offset, len(levels),
        labels=output.pyramid.labels, window=(float(seen.min()), float(seen.max())),
    )  # fmt: skip
    zarr.open_group(folder, mode="a", zarr_format=levels[0].metadata.zarr_format).attrs.put(
        attributes
    )


def _convert(output: _Output, overwrite: bool, heartbeat: Callable[[], object]) -> None:
    header, levels = output.header, output.pyramid.levels
    if header.pixels.nbytes <= _MOST_UNTILED or output.path.suffix.lower() == ".png":
        pixels = np.moveaxis(levels[0][...], -3, -1) if header.color else levels[0][...]
        whole = replace(header, pixels=np.ascontiguousarray(pixels))
        write_image(output.path, whole, overwrite=overwrite)
        return
    with replacing(output.path, overwrite=overwrite) as file:
        write_tiled(file, header, levels, heartbeat)

"""One image of a batch, a chunk at a time: for zarr, for what exceeds memory, and for clusters."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from dask.task_spec import Task

from srr_core.batch.companions import extra_files
from srr_core.batch.items import Item, Settings
from srr_core.batch.names import beside
from srr_core.batch.outputs import Output
from srr_core.batch.stage import Sink, Stage, storing, write_chunk
from srr_core.batch.work import Effort, holds_labels, label_notices, may_replace, planned, write
from srr_core.context import Extra
from srr_core.io.casting import losses
from srr_core.io.finding import named_zarr
from srr_core.io.image_file import ImageFile
from srr_core.io.labels import nearest_pixels
from srr_core.io.stored import load_lazily
from srr_core.io.writing import check_free, write_text
from srr_core.model.grid import Grid
from srr_core.pipeline.axes import Index
from srr_core.pipeline.findings import misfit_of
from srr_core.pipeline.image import InputImage
from srr_core.pipeline.lazy.chunks import Chunk, Layout
from srr_core.pipeline.lazy.cluster import compute
from srr_core.pipeline.lazy.graph import Graph
from srr_core.pipeline.lazy.tasks import Tasks
from srr_core.pipeline.result import Progress, Step
from srr_core.recipe.recipe import Recipe
from srr_core.runtime.memory import check_memory

_SIDES, MIN_CHUNKS = (2048, 1024, 512), 16


@dataclass(frozen=True)
class _Making:
    """What an image's chunks will hold, and how they come about."""

    layout: Layout
    recipe: Recipe
    dtype: np.dtype[Any]
    tasks: Callable[[Sink], tuple[Any, str]]
    """Returns a dask graph, and the name of its tasks that each write a chunk."""
    notices: Sequence[str]
    companions: Sequence[str] = ()
    """The fields of a `Chunk` that are written beside its image."""
    extras: Mapping[str, Extra] = field(default_factory=dict)
    labels: bool = False


def in_chunks(
    item: Item, settings: Settings, recipe: Recipe, stamp: str, effort: Effort, progress: Progress
) -> tuple[list[Path], Recipe, list[str]]:
    """Write an image's result. Return its files, the recipe that ran, and the notices."""
    stage = Stage(item.output, f"{stamp} {effort.tile} {recipe.estimates}", effort.overwrite)
    saved = stage.folder / "recipe.toml"
    if saved.exists():  # Another machine's estimates could differ in their last digits.
        recipe = replace(recipe, estimates=Recipe.from_toml(saved.read_text("utf-8")).estimates)
    if item.output.suffix.lower() == ".png":  # It cannot be written in parts.
        size = item.image.size * math.prod(recipe.scale) * settings.dtype_of(item.image).itemsize
        check_memory(3 * size, "its result as a PNG, rather than as a .tif,")
    image = load_lazily(item.image)
    if holds_labels(item, image, settings):
        making, client = _copying(image, settings, recipe), None
    else:
        making, client = _solving(image, settings, recipe, effort), effort.client

    layout, toml = making.layout, making.recipe.to_toml()
    shape = layout.axes.shape(layout.grid.fine_shape)
    made = image.resampled(np.broadcast_to(np.zeros((), making.dtype), shape), layout.grid.scale)
    extras = dict(extra_files(item.output, made, making.extras))
    made = replace(made, recipe=toml, stamp=stamp)
    ending = "ome.zarr" if named_zarr(item.output) else "tif"
    paths = {part: beside(item.output, f"{part}.{ending}") for part in making.companions}
    paths["image"] = item.output
    effort.guard.check([*paths.values(), *extras])
    for path in paths.values():  # Now, and not after hours of work.
        check_free(path, may_replace(path, stamp, effort.overwrite))

    with storing(stage.home):
        stage.begin()
        write_text(saved, toml, overwrite=True)
        outputs = {
            part: Output(path, stage, part, image, *_form(part, image, made, layout), making.labels)
            for part, path in paths.items()
        }
    top = None if making.labels or named_zarr(item.output) else made.packed_top(making.dtype)
    pyramids = {part: output.pyramid for part, output in outputs.items()}
    tasks, name = making.tasks(Sink(stage.done, layout, pyramids, top))
    keys = [(name, *place) for place in np.ndindex(layout.counts)]
    notes = compute(tasks, keys, client, effort.workers, progress)

    write(extras, stamp, effort.overwrite)
    heartbeat = partial(progress, Step(1, 1, f"finishing {item.output.name}"))
    with storing(stage.home):
        for output in outputs.values():
            output.finish(may_replace(output.path, stamp, effort.overwrite), heartbeat)
        stage.clear()
    notices = [*image.notices, *making.notices, *_findings(notes, made)]
    return [*extras, *paths.values()], making.recipe, list(dict.fromkeys(notices))


def _solving(image: ImageFile, settings: Settings, recipe: Recipe, effort: Effort) -> _Making:
    job = planned(image, settings, recipe, effort)
    graph = Graph(job, _side(job.image, job.grid))
    return _Making(
        graph.layout,
        job.recipe,
        settings.solved_dtype(image),
        lambda sink: graph.layers("srr-write", sink, write_chunk),
        graph.notices,
        ["residual"] * settings.residual + ["uncertainty"] * graph.uncertain,
        graph.extras if settings.extras else {},
    )


def _copying(image: ImageFile, settings: Settings, recipe: Recipe) -> _Making:
    """Give each output pixel the label of its nearest input pixel."""
    planes = InputImage(image)
    grid = Grid.of(planes.shape, recipe.scale, recipe.degradation.align)
    layout = Layout.of(planes, grid, [_side(planes, grid)] * 2)
    nearest = [nearest_pixels(grid, axis) for axis in (0, 1)]

    def copied(place: Index) -> Chunk:
        rows, cols = (n[s.start : s.stop] for n, s in zip(nearest, layout.fine(place), strict=True))
        part = image.pixels[*place[:-2], rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1]
        return Chunk(part[rows - rows[0]][:, cols - cols[0]], np.empty(0), None, (0, 0, 0), ())

    def tasks(sink: Sink) -> tuple[Any, str]:
        def task(key: Any) -> Task:
            return Task(key, write_chunk, sink, key[1:], partial(copied, key[1:]))

        return dict(Tasks("srr-labels", layout.counts, task)), "srr-labels"

    notices = label_notices(settings)
    return _Making(layout, recipe.without_estimates(), planes.dtype, tasks, notices, labels=True)


def _side(planes: InputImage, grid: Grid) -> int:
    """Return the largest side that leaves enough chunks to share out."""
    pixels = planes.count * math.prod(grid.fine_shape)
    return next((side for side in _SIDES if pixels >= MIN_CHUNKS * side**2), _SIDES[-1])


def _form(
    part: str, image: ImageFile, made: ImageFile, layout: Layout
) -> tuple[ImageFile, Grid, tuple[int, int]]:
    """Return an output's header, how the input lies on it, and the sides of its pieces."""
    header, grid, sides = made, layout.grid, layout.sides
    if part == "residual":
        header, grid, sides = image, replace(grid, scale=(1.0, 1.0)), layout.coarse_sides
    if part != "image":
        header = header.measurement(np.broadcast_to(np.float32(0), header.pixels.shape))
        header = replace(header, recipe=None, stamp=made.stamp)
    return header, grid, sides


def _findings(notes: Sequence[Mapping[str, Any]], made: ImageFile) -> list[str]:
    """Return the notices that follow from the notes of all chunks."""
    clipped = sum(note["clipped"] for note in notes) / made.size
    return [
        *(notice for note in notes for notice in note["notices"]),
        *misfit_of(note["tally"] for note in notes)[1],
        *losses(made.pixels.dtype, clipped, any(note["gaps"] for note in notes)),
    ]

"""Solving and storing a result a chunk at a time: for zarr, beyond memory, and on clusters."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from srr_core.batch.outputs import Content, Outputs, extra_files
from srr_core.batch.settings import Execution, Settings
from srr_core.batch.work import Made
from srr_core.io.casting import Conversion
from srr_core.io.finding import named_zarr
from srr_core.io.formats import TIFF_SUFFIXES
from srr_core.io.image_file import ImageFile
from srr_core.io.lazy import Box
from srr_core.io.pyramid import Pyramid
from srr_core.io.staging import Checkpoint, publish
from srr_core.io.writing import storing, write_text
from srr_core.pipeline.axes import Index
from srr_core.pipeline.findings import misfit_of
from srr_core.pipeline.job import Job
from srr_core.pipeline.lazy.chunks import Chunk, Layout
from srr_core.pipeline.lazy.cluster import compute
from srr_core.pipeline.lazy.graph import Graph
from srr_core.pipeline.result import Progress, Step
from srr_core.recipe.recipe import Recipe
from srr_core.runtime.memory import check_memory

MIN_CHUNKS = 16
_SIDES = (2048, 1024, 512)


@dataclass(frozen=True)
class Sink:
    """Where the tasks of a run write. No two chunks share a file."""

    done: Path
    layout: Layout
    pyramids: Mapping[str, Pyramid]
    """By the name of the `Chunk`'s field that each holds."""
    conversion: Conversion

    def box(self, part: str, place: Index) -> Box:
        """Return where one field of a chunk lies in its image."""
        layout = self.layout
        spans = layout.coarse(place) if part == "residual" else layout.fine(place)
        leading = [range(k, k + 1) for k in layout.index(place)]
        whole = (*layout.axes.arranged(leading, spans), *map(range, layout.axes.samples))
        return tuple(slice(span.start, span.start + len(span)) for span in whole)


@contextmanager
def in_chunks(
    planned: Callable[..., Job], job: Job | None, conversion: Conversion, outputs: Outputs,
    settings: Settings, execution: Execution, progress: Progress,
) -> Iterator[Made]:  # fmt: skip
    """Solve into a checkpoint, from which the result can be written until the block ends.

    `planned` makes the job, with the estimates that it is given, unless there is one.
    """
    path = outputs.path
    checkpoint = Checkpoint(path, f"{outputs.stamp.run} {execution.tile}", execution.overwrite)
    saved = checkpoint.folder / "recipe.toml"
    if saved.exists():  # Another machine's estimates could differ in their last digits.
        job = planned(Recipe.from_toml(saved.read_text("utf-8")).estimates)
    job = job or planned()
    graph = Graph(job, _side(job))
    layout, grid = graph.layout, job.grid

    def blank(shape: tuple[int, ...], dtype: Any) -> Any:
        return np.broadcast_to(np.zeros((), dtype), layout.axes.shape(shape))

    made = job.file.resampled(blank(grid.fine_shape, conversion.dtype), grid.scale, grid.offset)
    made = replace(made, recipe=graph.recipe.to_toml(), nodata=conversion.nodata)
    if not (named_zarr(path) or path.suffix.lower() in TIFF_SUFFIXES):
        what = f"its result as a {path.suffix[1:].upper()}, rather than as a .tif,"
        check_memory(3 * made.pixels.nbytes, what)
    images = {"image": made}
    if settings.residual:
        images["residual"] = replace(job.file, pixels=blank(grid.shape, np.float32))
    if graph.uncertain:
        images["uncertainty"] = replace(made, pixels=blank(grid.fine_shape, np.float32))
    extras = extra_files(made, graph.extras if settings.extras else {})
    outputs.check([*map(outputs.ending, list(images)[1:]), *extras])  # Not after hours of work.

    with storing(checkpoint.home):
        checkpoint.begin()
        write_text(saved, job.recipe.to_toml(), overwrite=True)
        pyramids = {
            part: Pyramid.at(
                checkpoint.folder / part,
                image,
                (layout.coarse_sides if part == "residual" else layout.sides)[-2:],
                named_zarr(path),
            )
            for part, image in images.items()
        }
    sink = Sink(checkpoint.done, layout, pyramids, conversion)
    tasks, name = graph.layers("srr-write", sink, _store)
    keys = [(name, *place) for place in np.ndindex(layout.counts)]
    notes = compute(tasks, keys, execution.client, execution.workers, progress)

    def finish(part: str, target: Path, stamp: str) -> None:
        image: ImageFile = (
            images[part] if part == "image" else images[part].measurement(images[part].pixels)
        )
        heartbeat = partial(progress, Step(1, 1, f"writing {target.name}"))
        with storing(checkpoint.home):
            publish(pyramids[part], replace(image, stamp=stamp), target, heartbeat)

    companions: dict[str, Content] = {
        outputs.ending(p): partial(finish, p) for p in list(images)[1:]
    }
    clipped = sum(note["clipped"] for note in notes) / made.size
    notices = [
        *graph.notices,
        *(notice for note in notes for notice in note["notices"]),
        *misfit_of(note["statistics"] for note in notes)[1],
        *conversion.notices(clipped, any(note["gaps"] for note in notes)),
    ]
    yield Made(partial(finish, "image"), graph.recipe, notices, companions | extras)
    with storing(checkpoint.home):
        checkpoint.clear()


def _side(job: Job) -> int:
    """Return the largest side that leaves enough chunks to share out."""
    pixels = job.image.count * math.prod(job.grid.fine_shape)
    return next((side for side in _SIDES if pixels >= MIN_CHUNKS * side**2), _SIDES[-1])


def _store(sink: Sink, place: Index, solve: Callable[[], Chunk]) -> dict[str, Any]:
    """Solve and store one chunk, unless an earlier run did. Return what the report needs of it."""
    record, layout = sink.done / ".".join(map(str, place)), sink.layout
    boxes = {part: sink.box(part, place) for part in sink.pyramids}
    # After a power cut, a note may have reached the disk and its chunk not, so it is read back.
    with suppress(Exception):  # Each codec reports damage in its own way.
        note: dict[str, Any] = json.loads(record.read_bytes())
        if note["checksums"] == [sink.pyramids[part].checksum(box) for part, box in boxes.items()]:
            return note
    chunk = solve()
    pixels, clipped, gaps = sink.conversion(
        chunk.image, layout.fine(place)[-2:], layout.grid.scale[-2:], bool(layout.axes.samples)
    )
    parts, checksums = vars(chunk) | {"image": pixels}, []
    with storing(sink.done.parent.parent):
        for part, box in boxes.items():
            values = np.full_like(chunk.image, np.nan) if parts[part] is None else parts[part]
            checksums.append(sink.pyramids[part].put(box, values))
        note = {"statistics": chunk.statistics, "notices": list(chunk.notices)}
        note |= {"clipped": clipped, "gaps": gaps, "checksums": checksums}
        record.write_text(json.dumps(note))
    return note

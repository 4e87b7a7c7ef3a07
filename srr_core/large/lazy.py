"""A result made of dask arrays, which share each chunk's work when computed together."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from srr_core.large.chunks import Chunk
from srr_core.large.graph import Graph
from srr_core.large.wiring import Tasks
from srr_core.model.arrays import Array
from srr_core.pipeline.planes import Index
from srr_core.pipeline.result import Result, judged

if TYPE_CHECKING:
    from srr_core.pipeline.job import Job


def lazy_result(job: Job, side: int) -> Result:
    """Return the job's result in chunks of about `side` output pixels, with nothing solved yet."""
    graph = Graph(job, side)
    layout, grid = graph.layout, job.grid
    tasks, solves = graph.layers("srr-solve", None, _solve)

    def array(part: str, shape: Sequence[int], sides: Sequence[int], last: tuple[int, ...]) -> Any:
        name = solves.replace("solve", part)
        sizes = (*[1] * len(layout.leading), *sides, *last)
        chunks = da.core.normalize_chunks(sizes, (*layout.leading, *shape, *last))
        take = partial(_taking, solves, len(layout.counts), part)
        layers = {**tasks.layers, name: Tasks(name, [len(c) for c in chunks], take)}
        whole = HighLevelGraph(layers, {**tasks.dependencies, name: {solves}})
        dtype = np.float64 if part == "tally" else np.float32
        return da.Array(whole, name, chunks, meta=np.empty((0,) * len(chunks), dtype))

    fine = grid.fine_shape, layout.sides, layout.samples
    tallies = array("tally", layout.counts[-2:], (1, 1), (3,))
    return Result(
        array("image", *fine),
        array("residual", grid.shape, layout.coarse_sides, layout.samples),
        array("uncertainty", *fine) if graph.uncertain else None,
        job.recipe,
        grid.scale,
        grid.offset,
        da.blockwise(
            _misfit, (), tallies, tuple(range(tallies.ndim)), concatenate=True, meta=np.empty(())
        ),
        graph.extras,
        graph.notices,
    )


def _solve(_: None, place: Index, solve: Callable[[], Chunk]) -> Chunk:
    return solve()


def _taking(solves: str, axes: int, part: str, key: Any) -> Any:
    return Task(key, _take, TaskRef((solves, *key[1 : 1 + axes])), part, axes - 2)


def _take(chunk: Chunk, part: str, leading: int) -> Array:
    values = getattr(chunk, part)
    if part == "tally":
        values = np.array([[values]], float)
    elif values is None:  # The pixel that was tried was blank, and the prior has no error bars.
        values = np.full_like(chunk.image, np.nan)
    return np.expand_dims(values, tuple(range(leading)))


def _misfit(tallies: Array) -> Array:
    return np.array(judged(map(tuple, tallies.reshape(-1, 3)))[0])

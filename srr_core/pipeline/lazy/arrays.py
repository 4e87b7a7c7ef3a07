"""A result made of dask arrays, which share each chunk's work when computed together."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from srr_core.model.arrays import Array
from srr_core.pipeline.axes import Index
from srr_core.pipeline.findings import misfit_of
from srr_core.pipeline.lazy.chunks import Chunk, Layout
from srr_core.pipeline.lazy.graph import Graph
from srr_core.pipeline.lazy.tasks import Tasks
from srr_core.pipeline.result import Result, result_of

if TYPE_CHECKING:
    from srr_core.pipeline.job import Job


def lazy_result(job: Job, side: int) -> Result:
    """Return the job's result in chunks of about `side` output pixels, with nothing solved yet."""
    graph = Graph(job, side)
    layout, grid, axes = graph.layout, job.grid, job.image.axes
    tasks, solves = graph.layers("srr-solve", None, _solve)

    def array(part: str, shape: Sequence[int], sizes: Sequence[int], dtype: Any) -> Any:
        name, chunks = solves.replace("solve", part), da.core.normalize_chunks(sizes, shape)
        take = partial(_taking, solves, layout, part)
        layers = {**tasks.layers, name: Tasks(name, [len(c) for c in chunks], take)}
        whole = HighLevelGraph(layers, {**tasks.dependencies, name: {solves}})
        return da.Array(whole, name, chunks, meta=np.empty((0,) * len(chunks), dtype))

    def pixels(part: str, shape: Sequence[int], sides: Sequence[int], dtype: Any) -> Any:
        sizes = (*axes.arranged([1] * len(axes.leading), sides), *axes.samples)
        return array(part, axes.shape(shape), sizes, dtype)

    fine = grid.fine_shape, layout.sides
    arrays = (
        pixels("image", *fine, job.dtype),
        pixels("residual", grid.shape, layout.coarse_sides, np.float32),
        pixels("uncertainty", *fine, np.float32) if graph.uncertain else None,
    )
    sums = array("statistics", (*layout.counts, 3), (*[1] * len(layout.counts), 3), float)
    misfit = da.blockwise(
        _misfit, (), sums, tuple(range(sums.ndim)), concatenate=True, meta=np.empty(())
    )
    return result_of(job.file, grid, graph.recipe, arrays, misfit, graph.extras, graph.notices)


def _solve(_: None, place: Index, solve: Callable[[], Chunk]) -> Chunk:
    return solve()


def _taking(solves: str, layout: Layout, part: str, key: Any) -> Any:
    axes = layout.axes
    place = key[1 : 1 + len(axes.leading) + layout.grid.ndim]
    spatial = [None if part == "statistics" else slice(None)] * layout.grid.ndim
    expand = axes.arranged([None] * len(axes.leading), spatial)
    return Task(key, partial(_take, part, expand), TaskRef((solves, *place)))


def _take(part: str, expand: tuple[Any, ...], chunk: Chunk) -> Array:
    values = getattr(chunk, part)
    if values is None:  # The pixel that was tried was blank, and the prior has no error bars.
        values = np.full(chunk.image.shape, np.nan, np.float32)
    return np.asarray(np.asarray(values)[expand])


def _misfit(sums: Array) -> Array:
    return np.array(misfit_of(sums.reshape(-1, 3).tolist())[0])

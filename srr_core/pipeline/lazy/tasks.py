"""Which dask tasks there are, and which chunks of the input each of them waits for.

Dask's own `map_overlap` would rechunk the input and make every task of the image beforehand.
"""

import bisect
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from dask.highlevelgraph import Layer, MaterializedLayer
from dask.task_spec import List, Task, TaskRef

from srr_core.model.arrays import Array
from srr_core.model.grid import Grid, overlap, within
from srr_core.pipeline.axes import Axes, Index
from srr_core.pipeline.lazy.chunks import Layout, Window
from srr_core.pipeline.lazy.payload import Payload


class Tasks(Layer):
    """A task for each place of a lattice, made only when asked for, so that size costs nothing."""

    has_legacy_tasks = False

    def __init__(self, name: str, counts: Sequence[int], make: Callable[[Any], Any]) -> None:
        super().__init__()
        self.name, self._counts, self._make = name, counts, make

    def __getitem__(self, key: Any) -> Any:
        if key not in self:
            raise KeyError(key)
        return self._make(key)

    def __contains__(self, key: object) -> bool:
        return isinstance(key, tuple) and key[0] == self.name

    def __iter__(self) -> Iterator[Any]:
        return itertools.product([self.name], *map(range, self._counts))

    def __len__(self) -> int:
        return math.prod(self._counts)

    def is_materialized(self) -> bool:
        """Return False."""
        return False

    def get_output_keys(self) -> Any:
        """Return all keys."""
        return self.keys()

    def cull(self, keys: Any, all_hlg_keys: Any) -> tuple[Layer, Any]:
        """Make just the tasks that are wanted."""
        tasks = {key: self._make(key) for key in keys if key in self}
        needs = {key: set(task.dependencies) for key, task in tasks.items()}
        return MaterializedLayer(tasks, annotations=self.annotations), needs


@dataclass(frozen=True)
class InputChunks:
    """The keys of a dask array's chunks."""

    name: str
    edges: Sequence[Sequence[int]]

    @classmethod
    def of(cls, array: Any) -> InputChunks:
        """Describe a dask array."""
        return cls(array.name, [[0, *itertools.accumulate(sizes)] for sizes in array.chunks])

    def window(self, axes: Axes, index: Index, grid: Grid) -> Any:
        """Return the task that joins a box from the chunks that it touches."""
        spans = list(axes.arranged([range(k, k + 1) for k in index], grid.spans))
        spans += [range(edges[-1]) for edges in self.edges[len(spans) :]]
        touched = [
            {
                k: range(edges[k], edges[k + 1])
                for k in range(
                    bisect.bisect_right(edges, span.start) - 1, bisect.bisect_left(edges, span.stop)
                )
            }
            for span, edges in zip(spans, self.edges, strict=True)
        ]
        keys: Any = itertools.product([self.name], *touched)
        boxes = list(itertools.product(*(axis.values() for axis in touched)))
        squeeze = axes.arranged([0] * len(index), [slice(None)] * grid.ndim)
        return Task(None, partial(_joined, spans, boxes, squeeze, grid), List(*map(TaskRef, keys)))


def _joined(
    spans: Sequence[range], boxes: Sequence[Any], squeeze: Any, grid: Grid, chunks: Sequence[Array]
) -> Window:
    kind = np.ma if any(map(np.ma.isMaskedArray, chunks)) else np
    values = kind.empty([len(span) for span in spans], np.result_type(*{c.dtype for c in chunks}))
    for box, chunk in zip(boxes, chunks, strict=True):
        common = overlap(box, spans)
        values[within(common, spans)] = chunk[within(common, box)]
    return Window(values[squeeze], grid)


@dataclass(frozen=True)
class TaskMaker:
    """Makes the tasks. It holds only numbers and names, since the scheduler gets it too."""

    layout: Layout
    inputs: Sequence[InputChunks | None]
    halo: Sequence[int]
    read: Grid | None
    """What a plane's whole-image step is given, if each plane has its own."""
    firsts: set[Index]
    token: str = ""

    @property
    def payload(self) -> str:
        """The key of what all tasks share."""
        return f"srr-job-{self.token}"

    @property
    def planes(self) -> str:
        """The name of the planes' own preparations."""
        return f"srr-prepare-{self.token}"

    def preparation(self, key: Any) -> Any:
        """Return the task that does one plane's whole-image step."""
        windows = self._windows(key[1:], self.read or self.layout.grid)
        return Task(key, _prepare, TaskRef(self.payload), key[1:], windows)

    def chunk(self, run: Callable[..., Any], key: Any) -> Any:
        """Return the task that solves one chunk."""
        place, index = key[1:], self.layout.index(key[1:])
        own = TaskRef((self.planes, *index)) if self.read and index not in self.firsts else None
        # A plane's own preparation may reach further than the first's, as when a reference matches.
        # So its chunks take the whole plane from it, if it was given that.
        windows = None
        if own is None or self.read != self.layout.grid:
            wider = self.layout.region(place).grown(*self.halo).clipped(self.layout.grid)
            windows = self._windows(index, wider)
        return Task(key, partial(_run, run), TaskRef(self.payload), place, own, windows)

    def _windows(self, index: Index, grid: Grid) -> Any:
        return List(*(each and each.window(self.layout.axes, index, grid) for each in self.inputs))


def _prepare(payload: Payload[Any], index: Index, windows: Any) -> Any:
    return payload.open()[0].prepare(index, windows)


def _run(run: Callable[..., Any], payload: Payload[Any], place: Index, *given: Any) -> Any:
    solver, content = payload.open()
    return run(content, place, partial(solver.solve, place, *given))

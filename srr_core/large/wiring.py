"""Which dask tasks there are, and which chunks of the input each of them waits for."""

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

from srr_core.large.chunks import Layout, Window
from srr_core.large.parcel import Parcel
from srr_core.model.arrays import Array
from srr_core.model.grid import Grid
from srr_core.pipeline.planes import Index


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
class Source:
    """The keys of a dask array's chunks."""

    name: str
    edges: Sequence[Sequence[int]]

    @classmethod
    def of(cls, array: Any) -> Source:
        """Describe a dask array."""
        return cls(array.name, [[0, *itertools.accumulate(sizes)] for sizes in array.chunks])

    def window(self, index: Index, grid: Grid) -> Any:
        """Return the task that joins a rectangle from the chunks that it touches."""
        spans = [*(range(k, k + 1) for k in index), grid.rows, grid.cols]
        spans += [range(edges[-1]) for edges in self.edges[len(spans) :]]
        touched = [
            [
                (k, range(max(span.start, edges[k]), min(span.stop, edges[k + 1])), edges[k])
                for k in range(
                    bisect.bisect_right(edges, span.start) - 1, bisect.bisect_left(edges, span.stop)
                )
            ]
            for span, edges in zip(spans, self.edges, strict=True)
        ]
        keys: Any = itertools.product([self.name], *([k for k, *_ in axis] for axis in touched))
        return Task(None, partial(_joined, spans, touched, grid), List(*map(TaskRef, keys)))


def _joined(
    spans: Sequence[range], touched: Sequence[Any], grid: Grid, chunks: Sequence[Array]
) -> Window:
    kind = np.ma if any(map(np.ma.isMaskedArray, chunks)) else np
    values = kind.empty([len(span) for span in spans], np.result_type(*{c.dtype for c in chunks}))
    for parts, chunk in zip(itertools.product(*touched), chunks, strict=True):
        own = tuple(slice(part.start - edge, part.stop - edge) for _, part, edge in parts)
        there = tuple(
            slice(part.start - span.start, part.stop - span.start)
            for (_, part, _), span in zip(parts, spans, strict=True)
        )
        values[there] = chunk[own]
    leading = next(axis for axis, span in enumerate(spans) if span is grid.rows)
    return Window(values[(0,) * leading], grid)


@dataclass(frozen=True)
class Wiring:
    """Makes the tasks. It holds only numbers and names, since the scheduler gets it too."""

    layout: Layout
    sources: Sequence[Source | None]
    margins: Sequence[int]
    read: Grid | None
    """What a plane's whole-image step is given, if each plane has its own."""
    firsts: set[Index]
    token: str = ""

    @property
    def parcel(self) -> str:
        """The key of what all tasks share."""
        return f"srr-job-{self.token}"

    @property
    def planes(self) -> str:
        """The name of the planes' own preparations."""
        return f"srr-prepare-{self.token}"

    def preparation(self, key: Any) -> Any:
        """Return the task that does one plane's whole-image step."""
        windows = self._windows(key[1:], self.read or self.layout.grid)
        return Task(key, _prepare, TaskRef(self.parcel), key[1:], windows)

    def chunk(self, run: Callable[..., Any], key: Any) -> Any:
        """Return the task that solves one chunk."""
        place, index = key[1:], key[1:-2]
        own = TaskRef((self.planes, *index)) if self.read and index not in self.firsts else None
        wider = self.layout.region(place).grown(*self.margins).clipped(self.layout.grid)
        windows = self._windows(index, wider)
        return Task(key, partial(_run, run), TaskRef(self.parcel), place, own, windows)

    def _windows(self, index: Index, grid: Grid) -> Any:
        return List(*(source and source.window(index, grid) for source in self.sources))


def _prepare(parcel: Parcel[Any], index: Index, windows: Any) -> Any:
    return parcel.open()[0].prepare(index, windows)


def _run(run: Callable[..., Any], parcel: Parcel[Any], place: Index, *given: Any) -> Any:
    work, content = parcel.open()
    return run(content, place, partial(work.solve, place, *given))

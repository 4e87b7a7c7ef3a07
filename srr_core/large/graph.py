"""The dask graph that solves a job's chunks. Lazy results and streamed files both build on it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode

from srr_core.context import Extra, Prepared, Schedule
from srr_core.errors import SrrError
from srr_core.io.provenance import files_of
from srr_core.large.chunks import Chunk, Layout, Window, moved, solve_chunk, solved
from srr_core.large.parcel import Parcel
from srr_core.large.wiring import Source, Tasks, Wiring
from srr_core.model.grid import Grid
from srr_core.pipeline.planes import Index, is_dask
from srr_core.pipeline.result import NO_ERROR_BARS, gathered, shown
from srr_core.pipeline.tiles import Plane

if TYPE_CHECKING:
    from srr_core.pipeline.job import Job

MAX_READ = 2**26
"""The input pixels that a prior's whole-image step may read at once from a lazy image."""

type _Own = tuple[list[Prepared], list[Schedule], float]


@dataclass(frozen=True)
class Work:
    """What each worker is sent once. Its planes hold no dask arrays: tasks get their chunks."""

    first: Sequence[Plane]
    """The first plane of each channel, prepared."""
    channel_axis: int | None
    layout: Layout
    tile: int | str | None

    def prepare(self, index: Index, windows: Sequence[Window | None]) -> _Own:
        """Do one plane's whole-image step, and return what sets it apart from the first."""
        like = self._plane(index, windows)
        plane = Plane(like.planes, index, like.channel, like.method)
        return plane.prepared, plane.schedules, plane.reach

    def solve(self, place: Index, own: _Own | None, windows: Sequence[Window | None]) -> Chunk:
        """Solve a chunk, with its plane's `own` preparation if it has one."""
        plane = self._plane(place[:-2], windows)
        if own:
            plane.prepared, plane.schedules, plane.reach = own
        return solve_chunk(plane, self.layout, place, self.tile)

    def _plane(self, index: Index, windows: Sequence[Window | None]) -> Plane:
        first = self.first[0 if self.channel_axis is None else index[self.channel_axis]]
        arrays = [window or a for window, a in zip(windows, first.planes.arrays, strict=True)]
        return moved(first, first.planes.using(arrays), index)


class Graph:
    """The tasks of one job. The prior's whole-image step runs here for one plane of each channel.

    If it reads no pixels, it holds for all planes. Otherwise each other plane gets a task for it.
    """

    def __init__(self, job: Job, side: int) -> None:
        planes, grid = job.planes, job.grid
        least = [job.tile * s if isinstance(job.tile, int) else side for s in grid.scale]
        self.layout = Layout.of(planes, grid, least)
        watched = _Watched(planes.image)
        probes = [job.prepared(planes.using([watched, *planes.arrays[1:]]), i) for i in job.firsts]
        self._each_plane = bool(watched.spans) and planes.count > len(probes)
        self.uncertain = job.recipe.uncertainty and _has_uncertainty(probes[0])
        self.extras, self.notices = _findings(job, probes, self.uncertain)
        self._recipe = job.recipe
        self._arrays = [array for array in planes.arrays if is_dask(array)]
        bare = planes.using([None if is_dask(array) else array for array in planes.arrays])
        first = [moved(probe, bare, probe.index) for probe in probes]
        self._work = Work(first, job.channel_axis, self.layout, job.tile)
        reach, read = max(probe.reach for probe in probes), None
        if self._each_plane:  # Its own preparation may reach further, as when a reference matches.
            reach, read = 2 * reach + 64, watched.bounds(grid)
        margins = np.max([_margins(probe, reach) for probe in probes], axis=0).tolist()
        sources = [Source.of(array) if is_dask(array) else None for array in planes.arrays]
        self._wiring = Wiring(self.layout, sources, margins, read, set(job.firsts))

    def layers(self, name: str, content: Any, run: Callable[..., Any]) -> tuple[Any, str]:
        """Return a graph, and the name of its tasks, which call `run` for each chunk.

        It gets `content`, the chunk's place, and a function that returns the solved `Chunk`.
        """
        # A mask or a noise map is as large as the image, so workers read those in parts too.
        files = filter(Path.is_file, files_of(replace(self._recipe, mask=None, noise="auto")))
        parcel = Parcel((self._work, content), list(files), self._recipe.versions)
        wiring = replace(self._wiring, token=parcel.token)
        layers: dict[str, Any] = {wiring.parcel: {wiring.parcel: DataNode(wiring.parcel, parcel)}}
        needs: dict[str, Any] = {wiring.parcel: set()}
        inputs = {wiring.parcel}
        for array in self._arrays:
            layers |= array.dask.layers
            needs |= array.dask.dependencies
            inputs |= set(array.__dask_layers__())
        if self._each_plane:
            layers[wiring.planes] = Tasks(wiring.planes, self.layout.leading, wiring.preparation)
            needs[wiring.planes], inputs = inputs, {*inputs, wiring.planes}
        name = f"{name}-{parcel.token}"
        layers[name] = Tasks(name, self.layout.counts, partial(wiring.chunk, run))
        return HighLevelGraph(layers, needs | {name: inputs}), name


def _findings(
    job: Job, probes: Sequence[Plane], uncertain: bool
) -> tuple[dict[str, Extra], list[str]]:
    """Return the extras and the notices that the first plane of each channel gives."""
    notices = [*job.notices, *(notice for p in probes for notice in p.prepared[0].notices)]
    extras = {}
    if job.planes.count == len(probes):
        extras = gathered({p.index: shown(p, job.grid) for p in probes}, job.planes.leading)
    elif names := ", ".join(probes[0].prepared[0].extras):
        notices.append(f"A lazy stack has no extras; for {names}, run one plane.")
    if job.recipe.uncertainty and not uncertain:
        notices.append(NO_ERROR_BARS)
    return extras, list(dict.fromkeys(notices))


def _margins(plane: Plane, reach: float) -> list[int]:
    scales, rims = plane.channel.grid.scale, plane.channel.rim
    return [math.ceil(reach / scale) + rim for scale, rim in zip(scales, rims, strict=True)]


def _has_uncertainty(plane: Plane) -> bool:
    """Solve the middle pixel, since a prior tells only then whether it has error bars."""
    grid = plane.channel.grid
    rows, cols = (span[len(span) // 2 :][:1] for span in (grid.rows, grid.cols))
    return solved(plane, grid.over(rows, cols)).uncertainty is not None


@dataclass
class _Watched:
    """An image that notes what is read of it, and refuses too much."""

    image: Any
    spans: list[tuple[slice, slice]] = field(default_factory=list)

    def __getitem__(self, where: tuple[Any, ...]) -> Any:
        rows, cols = where[-2:]
        if (pixels := (rows.stop - rows.start) * (cols.stop - cols.start)) > MAX_READ:
            raise SrrError(
                f"this prior needs {pixels / 1e6:.0f} megapixels of the image at once, and can be "
                f"given {MAX_READ / 1e6:.0f}; crop the image, or choose another prior"
            )
        self.spans.append((rows, cols))
        return self.image[where]

    def bounds(self, grid: Grid) -> Grid:
        """Return all of a plane that is small enough, and else the part that has been read."""
        if math.prod(grid.shape) <= MAX_READ:
            return grid
        rows, cols = (
            range(min(cut.start for cut in cuts), max(cut.stop for cut in cuts))
            for cuts in zip(*self.spans, strict=True)
        )
        return grid.over(rows, cols)

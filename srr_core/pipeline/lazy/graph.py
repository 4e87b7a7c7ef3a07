"""The dask graph that solves a job's chunks. Lazy results and streamed files both build on it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode

from srr_core.context import Prepared, Schedule
from srr_core.errors import SrrError
from srr_core.model.arrays import is_dask
from srr_core.model.grid import Grid
from srr_core.pipeline.axes import Index
from srr_core.pipeline.findings import Findings
from srr_core.pipeline.lazy.chunks import Chunk, Layout, Window, solve_chunk, spans_of
from srr_core.pipeline.lazy.payload import Payload
from srr_core.pipeline.lazy.tasks import InputChunks, TaskMaker, Tasks
from srr_core.pipeline.series import Fusion
from srr_core.pipeline.tiles import TileSolver
from srr_core.pipeline.volume_tiles import tile_counts
from srr_core.recipe.files import files_of

if TYPE_CHECKING:
    from srr_core.pipeline.job import Job

MAX_READ = 2**26
"""The input pixels that a prior's whole-image step may read at once from a lazy image."""

type _Windows = Sequence[Window | None]
type _Preparation = tuple[Sequence[Prepared], Sequence[Schedule], Fusion | None, _Windows]


@dataclass(frozen=True)
class ChunkSolver:
    """What each worker is sent once. It holds no dask arrays: tasks get windows of those."""

    firsts: Sequence[TileSolver]
    """The first plane of each calibration, prepared."""
    channel_axis: int | None
    odd: Mapping[Index, int]
    """The place in `firsts` of each plane that does not go by its channel's calibration."""
    layout: Layout
    tile: int | str | None

    def prepare(self, index: Index, windows: _Windows) -> _Preparation:
        """Do one plane's whole-image step, and return what sets it apart from the first."""
        like = self._solver(index, windows)
        solver = TileSolver.prepare(like.image, index, like.calibrated, like.options)
        return solver.prepared, solver.schedules, solver.fusion, windows

    def solve(self, place: Index, own: _Preparation | None, windows: _Windows | None) -> Chunk:
        """Solve a chunk with its plane's `own` preparation, whose windows serve for None."""
        solver = self._solver(self.layout.index(place), windows or (own[-1] if own else ()))
        if own:
            prepared, schedules, fusion, _ = own
            solver = replace(solver, prepared=prepared, schedules=schedules, fusion=fusion)
        return solve_chunk(solver, self.layout, place, self.tile)

    def _solver(self, index: Index, windows: _Windows) -> TileSolver:
        first = self.firsts[self.odd.get(index, self.layout.axes.along(self.channel_axis, index))]
        arrays = [window or a for window, a in zip(windows, first.image.arrays, strict=True)]
        return replace(first, image=first.image.using(arrays), index=index)


class Graph:
    """The tasks of one job. The prior's whole-image step runs here for one plane of each channel.

    If it reads no pixels, it holds for all planes. Otherwise each other plane gets a task for it.
    """

    def __init__(self, job: Job, side: int) -> None:
        image, grid, self._recipe = job.image, job.grid, job.recipe
        watched = _Watched(image.pixels)
        probed = image.using([watched, *image.arrays[1:]])
        firsts = [
            TileSolver.prepare(probed, _first_index(job, number), channel, job.options)
            for number, channel in enumerate(job.calibration.channels)
        ]
        odd = {}
        for channel in job.calibration.channels:
            for index, own in channel.odd_planes.items():
                if all(first.calibrated is not own for first in firsts):
                    firsts.append(TileSolver.prepare(probed, index, own, job.options))
                odd[index] = [first.calibrated for first in firsts].index(own)
        halo = np.max([first.channel.halo(first.reach) for first in firsts], axis=0).tolist()
        least = [job.tile * s if isinstance(job.tile, int) else side for s in grid.scale]
        if grid.ndim == 3 and not isinstance(job.tile, int):
            # A chunk is one tile, even when its sides have been rounded up.
            counts = tile_counts(grid, firsts[0].with_halo(grid), halo, share=0.85)
            least = np.divide(grid.fine_shape, counts).tolist()
        self.layout = Layout.of(image, grid, least)
        read = watched.bounds(grid) if watched.boxes and image.count > len(firsts) else None
        self.uncertain = job.recipe.uncertainty and _has_error_bars(firsts[0])
        self._report(job, firsts)
        self._arrays = [array for array in image.arrays if is_dask(array)]
        bare = image.using([None if is_dask(array) else array for array in image.arrays])
        firsts = [replace(first, image=bare) for first in firsts]
        self._solver = ChunkSolver(firsts, job.channel_axis, odd, self.layout, job.tile)
        inputs = [InputChunks.of(array) if is_dask(array) else None for array in image.arrays]
        self._maker = TaskMaker(self.layout, inputs, halo, read, {first.index for first in firsts})

    def _report(self, job: Job, firsts: Sequence[TileSolver]) -> None:
        """Set the extras and the notices that the first plane of each channel gives."""
        findings = Findings(job.notices, job.grid, job.image.leading)
        for first in firsts:
            findings.add(first)
        self.recipe = findings.recorded(job.recipe)
        self.extras = findings.extras() if len(firsts) == job.image.count else {}
        names = "" if self.extras else ", ".join(firsts[0].prepared[0].extras)
        lost = [f"A lazy stack has no extras; for {names}, run one plane."] * bool(names)
        self.notices = findings.notices(job.recipe.uncertainty and not self.uncertain, *lost)

    def layers(self, name: str, content: Any, run: Callable[..., Any]) -> tuple[Any, str]:
        """Return a graph, and the name of its tasks, which call `run` for each chunk.

        It gets `content`, the chunk's place, and a function that returns the solved `Chunk`.
        """
        # A mask or a noise map is as large as the image, so workers read those in parts too.
        files = filter(Path.is_file, files_of(replace(self._recipe, mask=None, noise="auto")))
        payload = Payload((self._solver, content), list(files), self._recipe.versions)
        maker = replace(self._maker, token=payload.token)
        layers: dict[str, Any] = {maker.payload: {maker.payload: DataNode(maker.payload, payload)}}
        needs: dict[str, Any] = {maker.payload: set()}
        inputs = {maker.payload}
        for array in self._arrays:
            layers |= array.dask.layers
            needs |= array.dask.dependencies
            inputs |= set(array.__dask_layers__())
        if maker.read:
            layers[maker.planes] = Tasks(maker.planes, self.layout.axes.leading, maker.preparation)
            needs[maker.planes], inputs = inputs, {*inputs, maker.planes}
        name = f"{name}-{payload.token}"
        layers[name] = Tasks(name, self.layout.counts, partial(maker.chunk, run))
        return HighLevelGraph(layers, needs | {name: inputs}), name


def _first_index(job: Job, channel: int) -> Index:
    axes = range(len(job.image.leading) + job.grid.ndim)
    return job.image.axes.separated([channel * (a == job.channel_axis) for a in axes])[0]


def _has_error_bars(solver: TileSolver) -> bool:
    """Solve the middle pixel, since a prior tells only then whether it has error bars."""
    grid = solver.channel.grid
    return solver.solve(grid.middle(*[1] * grid.ndim)).uncertainty is not None


@dataclass
class _Watched:
    """Pixels that note what is read of them, and refuse too much."""

    pixels: Any
    boxes: list[list[range]] = field(default_factory=list)

    def __getitem__(self, where: tuple[Any, ...]) -> Any:
        box = spans_of(where)
        if (size := math.prod(map(len, box))) > MAX_READ:
            raise SrrError(
                f"this prior needs {size / 1e6:.0f} megapixels of the image at once, and can be "
                f"given {MAX_READ / 1e6:.0f}; crop the image, or choose another prior"
            )
        self.boxes.append(box)
        return self.pixels[where]

    def bounds(self, grid: Grid) -> Grid:
        """Return all of a plane that is small enough, and else the part that has been read."""
        if math.prod(grid.shape) <= MAX_READ:
            return grid
        along = zip(*self.boxes, strict=True)
        return grid.over(*(range(min(s.start for s in a), max(s.stop for s in a)) for a in along))

"""A run whose estimates are made: planes -> tiles -> a stitched result."""

import math
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import psutil

from srr_core.context import Extra
from srr_core.errors import SrrError
from srr_core.model.grid import Grid
from srr_core.pipeline.planes import Index, Planes
from srr_core.pipeline.pool import Task, work
from srr_core.pipeline.reading import Channel
from srr_core.pipeline.result import (
    NO_ERROR_BARS,
    Result,
    Step,
    Tally,
    gathered,
    judged,
    shown,
    tally,
)
from srr_core.pipeline.tiles import Method, Plane
from srr_core.recipe.recipe import Recipe
from srr_core.runtime.compiling import compiling_note
from srr_core.sum_prior import NonNegative

type Progress = Callable[[Step], object]

_STEPS = 1000
_VIEWED_SIDE = 512


class Job:
    """What `plan` returns. It can be run whole, or a region at a time."""

    def __init__(
        self, planes: Planes, recipe: Recipe, channel_axis: int | None, notices: Sequence[str],
        tile: int | str | None, workers: int,
    ) -> None:  # fmt: skip
        self.planes, self.recipe, self.notices = planes, recipe, list(notices)
        self.tile, self.workers, self.channel_axis = tile, workers, channel_axis
        self.grid = Grid.of(planes.shape, recipe.scale, recipe.degradation.align)
        size = len(planes.to_components)
        self._channels = [
            Channel(self.grid, recipe.calibrated_degradation(estimates[0]), estimates)
            for estimates in (
                recipe.estimates[k : k + size] for k in range(0, len(recipe.estimates), size)
            )
        ]
        prior = recipe.full_prior()
        self._method = Method(
            NonNegative((prior,)) if recipe.nonnegative and not planes.rgb else prior,
            recipe.solver, recipe.uncertainty, recipe.nonnegative, recipe.remove_hot_pixels,
        )  # fmt: skip
        self._latest: Plane | None = None

    def plane(self, index: Index) -> Plane:
        """Return one plane, prepared. The latest is kept, so that a preview prepares only once."""
        plane = self._latest
        if plane is None or plane.index != index:
            # The planes of a stack are prepared side by side, each on one thread.
            workers = self.workers if self.planes.count == 1 else 1
            self._latest = plane = self.prepared(self.planes, index, workers)
        return plane

    def prepared(self, planes: Planes, index: Index, workers: int = 1) -> Plane:
        """Do the prior's whole-image step for one plane, which is read from `planes`."""
        channel = self._channels[0 if self.channel_axis is None else index[self.channel_axis]]
        return Plane(planes, index, channel, self._method, workers)

    @property
    def firsts(self) -> list[Index]:
        """The first plane of each channel."""
        axes = range(len(self.planes.leading))
        return [
            tuple(k if axis == self.channel_axis else 0 for axis in axes)
            for k in range(len(self._channels))
        ]

    def lazy(self, side: int = 1024) -> Result:
        """Return a result of dask arrays, of which only what is asked for is solved.

        Its chunks measure about `side` output pixels, or one tile if the job has a size for those.
        """
        from srr_core.large.lazy import lazy_result

        return lazy_result(self, side)

    def multiscale(self, coarser: Sequence[Any] = ()) -> list[Any]:
        """Return a lazy pyramid for a viewer, in which only the first level is ever solved.

        The other levels show the input. `coarser` are its own smaller levels, if it has any.
        """
        from srr_core.large.overview import overviews

        return [self.lazy(_VIEWED_SIDE).image, *overviews(self.planes, self.grid, coarser)]

    def run(self, progress: Progress | None = None) -> Result:
        """Solve everything. `progress` is called on this thread, and cancels by raising."""
        return _finish(self.steps(), progress)

    def region(
        self, index: Index, rows: range, cols: range, progress: Progress | None = None
    ) -> Result:
        """Solve some input rows and columns of one plane. It equals that part of the full run."""
        return _finish(self.steps(index, rows, cols), progress)

    def steps(
        self, index: Index | None = None, rows: range | None = None, cols: range | None = None
    ) -> Generator[Step, None, Result]:
        """Do as `run` or `region`, as a generator that yields progress. Closing it cancels."""
        region = self.grid.over(rows or self.grid.rows, cols or self.grid.cols).clipped(self.grid)
        if 0 in region.shape:
            raise SrrError("the region lies outside the image")
        canvas = _Canvas(self, region, self.planes.leading if index is None else ())
        indices: Iterable[Index] = (
            np.ndindex(self.planes.leading) if index is None else [tuple(index)]
        )
        with closing(work(map(canvas.prepare, indices), self.workers)) as working:
            yield Step(0, _STEPS)
            for _ in working:
                yield Step(min(int(canvas.done * _STEPS), _STEPS - 1), _STEPS, compiling_note())
        yield Step(_STEPS, _STEPS)
        return canvas.result()


def _finish(steps: Generator[Step, None, Result], progress: Progress | None) -> Result:
    with closing(steps):
        while True:
            try:
                step = next(steps)
            except StopIteration as end:
                result: Result = end.value
                return result
            if progress:
                progress(step)


class _Canvas:
    """The arrays of one run, into which its tasks write. No two write the same pixel."""

    def __init__(self, job: Job, region: Grid, leading: tuple[int, ...]) -> None:
        self._job, self._region, self._leading = job, region, leading
        coarse = (*leading, *region.shape, *job.planes.samples)
        fine = (*leading, *map(len, region.owned), *job.planes.samples)
        needed = 4 * (math.prod(fine) * (1 + job.recipe.uncertainty) + math.prod(coarse))
        if needed > (free := psutil.virtual_memory().available):
            raise SrrError(
                f"the result needs {needed / 1e9:.1f} GB and {free / 1e9:.1f} GB are free; "
                "crop the image, or pass a dask array for a lazy result"
            )
        self._image, self._residual = np.empty(fine, np.float32), np.empty(coarse, np.float32)
        self._uncertainty = np.empty(fine, np.float32) if job.recipe.uncertainty else None
        self._pixels = math.prod(leading) * math.prod(region.shape)
        self._extras: dict[Index, dict[str, Extra]] = {}
        self._notices: dict[Index, Sequence[str]] = {}
        self._squares: list[Tally] = []
        self.done = 0.0

    def prepare(self, index: Index) -> Task:
        """Do a plane's whole-image step, and return its tiles."""
        yield
        plane, place = self._job.plane(index), index[: len(self._leading)]
        self._notices[place] = plane.prepared[0].notices
        self._extras[place] = shown(plane, self._region)
        return [
            self._solve(plane, place, tile) for tile in plane.tiles(self._region, self._job.tile)
        ]

    def _solve(self, plane: Plane, place: Index, tile: Grid) -> Task:
        share, counted = math.prod(tile.shape) / self._pixels, 0.0
        solving = plane.solve(tile)
        try:
            while True:
                done = next(solving)
                self.done, counted = self.done + (done - counted) * share, done
                yield
        except StopIteration as end:
            piece = end.value
        self.done += (1 - counted) * share
        fine: Any = (*place, *self._region.owned_slices(tile, trimmed=True))
        coarse: Any = (*place, *self._region.slices(tile))
        self._image[fine] = piece.image
        self._residual[coarse] = piece.residual
        if piece.uncertainty is None:
            self._uncertainty = None
        elif (uncertainty := self._uncertainty) is not None:
            uncertainty[fine] = piece.uncertainty
        self._squares.append(tally(plane, piece.residual))
        return None

    def result(self) -> Result:
        """Return the stitched result."""
        job, region = self._job, self._region
        misfit, verdict = judged(self._squares)
        notices = [
            *job.notices,
            *(n for place in sorted(self._notices) for n in self._notices[place]),
        ]
        if job.recipe.uncertainty and self._uncertainty is None:
            notices.append(NO_ERROR_BARS)
        notices += verdict
        down, across = (
            float(region.centres(axis)[0]) + region.fine[axis].start - region.owned[axis].start
            for axis in (0, 1)
        )
        return Result(
            self._image, self._residual, self._uncertainty, job.recipe, region.scale,
            (down, across), misfit, gathered(self._extras, self._leading),
            list(dict.fromkeys(notices)),
        )  # fmt: skip

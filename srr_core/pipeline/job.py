"""A calibrated run, and its tiles on this machine's threads."""

import math
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from srr_core.errors import SrrError
from srr_core.io.image_file import ImageFile
from srr_core.model.estimate import Estimate
from srr_core.model.grid import Grid
from srr_core.pipeline.axes import Index
from srr_core.pipeline.calibration import Calibration
from srr_core.pipeline.canvas import Canvas
from srr_core.pipeline.findings import Findings, misfit_of
from srr_core.pipeline.image import InputImage
from srr_core.pipeline.result import Progress, Result, Step, result_of
from srr_core.pipeline.series import fusing
from srr_core.pipeline.tiles import SolveOptions, TileSolver
from srr_core.runtime.compiling import compiling_note
from srr_core.runtime.threads import Cancellation, Task, default_workers, run_tasks

_STEPS = 1000
_VIEWED_SIDE = 512


class Job:
    """What `plan` returns. It can be run whole, or a region at a time."""

    def __init__(
        self,
        file: ImageFile,
        image: InputImage,
        calibration: Calibration,
        tile: int | str | None = "auto",
        workers: int | None = None,
    ) -> None:
        series = None
        if calibration.recipe.fuse:
            file, image, calibration, series = fusing(file, image, calibration)
        self.file, self.image, self.calibration = file, image, calibration
        self.tile, self.workers = tile, workers or default_workers()
        self.recipe = recipe = calibration.recipe
        self.notices, self.channel_axis = list(calibration.notices), calibration.channel_axis
        self.grid = calibration.channels[0].grid
        self.dtype = _result_type(image.dtype, recipe.estimates)
        self.options = SolveOptions(
            recipe.full_prior(),
            recipe.solver, recipe.uncertainty, recipe.nonnegative, recipe.remove_hot_pixels,
            self.dtype, series,
        )  # fmt: skip
        self._latest: TileSolver | None = None

    def plane(self, index: Index, checkpoint: Callable[[], None] = lambda: None) -> TileSolver:
        """Return one plane, prepared. The latest is kept, so that a preview prepares only once."""
        solver = self._latest
        if solver is None or solver.index != index:
            # The planes of a stack are prepared side by side, each on one thread.
            workers = self.workers if self.image.count == 1 else 1
            channel = self.calibration.channels[self.image.axes.along(self.channel_axis, index)]
            self._latest = solver = TileSolver.prepare(
                self.image, index, channel, self.options, workers, checkpoint
            )
        return solver

    def lazy(self, side: int = 1024) -> Result:
        """Return a result of dask arrays, of which only what is asked for is solved.

        Its chunks measure about `side` output pixels, or one tile if the job has a size for those.
        """
        from srr_core.pipeline.lazy.arrays import lazy_result

        return lazy_result(self, side)

    def multiscale(self, coarser: Sequence[Any] = ()) -> list[Any]:
        """Return a lazy pyramid for a viewer, in which only the first level is ever solved.

        The other levels show the input. `coarser` are its own smaller levels, if it has any.
        """
        from srr_core.pipeline.lazy.overview import overviews

        return [
            self.lazy(_VIEWED_SIDE).image,
            *overviews(self.image.as_planes(), self.grid, coarser),
        ]

    def run(self, progress: Progress | None = None) -> Result:
        """Solve everything. `progress` is called on this thread, and cancels by raising."""
        return _finish(self.steps(), progress)

    def region(
        self, index: Index, rows: range, cols: range, progress: Progress | None = None
    ) -> Result:
        """Solve some input rows and columns of one plane. It equals that part of the full run.

        In a volume, `index` counts z among the leading axes, and the result is the stack of output
        planes that this input plane covers, solved in 3-D. Without z, it has all planes.
        """
        return _finish(self.steps(index, rows, cols), progress)

    def steps(
        self, index: Index | None = None, rows: range | None = None, cols: range | None = None
    ) -> Generator[Step, None, Result]:
        """Do as `run` or `region`, as a generator that yields progress. Closing it cancels."""
        *depth, all_rows, all_cols = self.grid.spans
        z = self.image.axes.z
        if z is not None and index is not None and len(index) > len(self.image.leading):
            depth, index = [range(index[z], index[z] + 1)], (*index[:z], *index[z + 1 :])
        region = self.grid.over(*depth, rows or all_rows, cols or all_cols).clipped(self.grid)
        if 0 in region.shape:
            raise SrrError("the region lies outside the image")
        run = _ThreadedRun(self, region, index)
        with closing(run_tasks(run.tasks, self.workers, run.cancellation)) as working:
            yield Step(0, _STEPS)
            for _ in working:
                yield Step(min(int(run.done * _STEPS), _STEPS - 1), _STEPS, compiling_note())
        yield Step(_STEPS, _STEPS)
        return run.result()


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


def _result_type(stored: np.dtype[Any], estimates: Iterable[Estimate]) -> type[np.floating]:
    """Return float32, unless the input is finer and float32's steps would come near the noise."""
    step = float(np.finfo(np.float32).eps)
    fits = all(max(8 * step * abs(e.level), 1e-36) < e.unit < 1e30 for e in estimates)
    return np.float32 if fits or np.can_cast(stored, np.float32) else np.float64


class _ThreadedRun:
    """The tasks of one run in memory: a region of all planes, or of the one at `index`."""

    def __init__(self, job: Job, region: Grid, index: Index | None) -> None:
        self._job, self._region, self._file = job, region, job.file
        axes = job.image.axes
        indices: Iterable[Index] = np.ndindex(axes.leading)
        if index is not None:
            axes, indices = replace(axes, leading=()), [tuple(index)]
            letters = "ZYX"[-region.ndim :] + "S" * job.file.color
            self._file = replace(job.file, axes=letters, native={})
        self._canvas = Canvas(axes, region.owned, region.spans, job.options)
        self._findings = Findings(job.notices, region, axes.leading)
        self._pixels = axes.count * math.prod(region.shape)
        self.tasks = (partial(self._prepare, index) for index in indices)
        self.cancellation, self.done = Cancellation(), 0.0

    def _prepare(self, index: Index) -> list[Task]:
        solver = self._job.plane(index, self.cancellation.check)
        self._findings.add(solver)
        return [partial(self._solve, solver, t) for t in solver.tiles(self._region, self._job.tile)]

    def _solve(self, solver: TileSolver, tile: Grid) -> None:
        share, counted = math.prod(tile.shape) / self._pixels, 0.0

        def report(done: float) -> None:
            nonlocal counted
            self.cancellation.check()
            self.done, counted = self.done + (done - counted) * share, done

        report(0)
        self._canvas.solve(solver, tile, report)
        report(1)

    def result(self) -> Result:
        canvas, recipe = self._canvas, self._job.recipe
        misfit, verdict = misfit_of(canvas.statistics)
        notices = self._findings.notices(
            recipe.uncertainty and canvas.uncertainty is None, *verdict
        )
        arrays = canvas.image, canvas.residual, canvas.uncertainty
        extras = self._findings.extras()
        recipe = self._findings.recorded(recipe)
        return result_of(self._file, self._region, recipe, arrays, misfit, extras, notices)

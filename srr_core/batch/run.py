"""Super-resolving files: one, or a batch that survives bad files and being killed."""

import os
import queue
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Unpack, get_args

import numpy as np

from srr_core.batch.groups import checked_pattern, group_of, serves, shared_estimates
from srr_core.batch.items import Item, items_of
from srr_core.batch.names import beside
from srr_core.batch.outputs import Outputs, check_result
from srr_core.batch.provenance import Stamp
from srr_core.batch.settings import Execution, Settings, Sharing
from srr_core.batch.work import Noticed, write_result
from srr_core.errors import SrrError
from srr_core.io.casting import DTYPES
from srr_core.io.finding import Places
from srr_core.io.image_file import ImageFile
from srr_core.io.writing import Guard, check_format, locked
from srr_core.model.estimate import Estimate
from srr_core.pipeline.lazy.cluster import connection
from srr_core.pipeline.options import Options, split_options
from srr_core.pipeline.result import Step
from srr_core.recipe.choices import check
from srr_core.recipe.files import files_of
from srr_core.recipe.recipe import Recipe
from srr_core.runtime.threads import Cancellation, default_workers, run_tasks

_SMALL = 2**20  # values; an image with more has enough tiles to keep all cores busy by itself


@dataclass(frozen=True)
class Outcome:
    """What became of one image."""

    source: Path
    status: Literal["written", "skipped", "failed"]
    """It is skipped when its result exists, made from the same content with the same settings."""
    files: tuple[Path, ...] = ()
    """The result, and then whatever was written beside it."""
    recipe: Recipe | None = None
    """With the estimates that were used."""
    shared: bool = False
    """Whether those are shared with other images."""
    channel_names: tuple[str, ...] = ()
    """If known, a name for each of the recipe's estimates."""
    notices: tuple[str, ...] = ()
    error: SrrError | None = None
    """Why it failed, with the file's name."""
    seconds: float = 0.0


@dataclass(frozen=True)
class BatchStep(Step):
    """How far a batch has come, counted in input values."""

    source: Path | None = None
    """The file that this step is about."""
    outcome: Outcome | None = None
    """Given once for each image, as soon as it is known."""


def run_files(
    inputs: Places,
    output: str | os.PathLike[str],
    scale: Any = None,
    *,
    dtype: str | None = None,
    estimates: Sharing = "auto",
    group_by: str | None = None,
    residual: bool = False,
    extras: bool = False,
    overwrite: bool = False,
    redo: bool = False,
    strict: bool = False,
    scheduler: Any = None,
    progress: Callable[[BatchStep], object] | None = None,
    **options: Unpack[Options],
) -> list[Outcome]:
    """Super-resolve image files, and return what became of each.

    A wrong setting raises `SrrError` before anything is written. A bad file does not: its outcome
    says why it failed, and the rest go on. No input is ever overwritten, no file is left half
    written, and the same call goes on where a stopped one ended.

    Parameters
    ----------
    inputs
        One or more files, folders or patterns. With `fuse`, a folder's files of one frame each
        are one series, which is named after the folder.
    output
        A folder or, for one input, a file whose name ends in .png, .tif or .zarr. A result
        that is too large for memory is solved and written in chunks.
    scale
        As in `super_resolve`.
    dtype
        "float32", "float64", "uint8" or "uint16". By default each input's own, or float32 for one
        so dim that whole numbers would change its light. Values are never rescaled.
    estimates
        "auto": calibrated files of one size, type, pixel size and channel share one estimate of
        noise and blur. "shared": all files of one type and with as many channels do. "separate":
        none do. Estimates in a `recipe` take precedence.
    group_by
        "channel": the files of each channel share their estimates, even if uncalibrated. Or a
        regular expression: those do in whose paths it, or its groups, match the same text.
    residual
        Whether to write it beside each result.
    extras
        Whether to write the prior's maps and tables beside each result.
    overwrite
        Whether to replace earlier results that are in the way. Other files are never replaced.
    redo
        Whether to replace even those that are up to date.
    strict
        Whether an image that has a notice fails, and is not written.
    scheduler
        The address of a dask scheduler, or a client, whose workers solve the chunks. By default,
        the client that is active, if any.
    progress
        Called on this thread with each `BatchStep`. It cancels by raising.
    **options
        As in `super_resolve`. Axes, pixel size, saturation and optics come from each file
        unless given, and `labels` is judged for each image. With `uncertainty`, error bars are
        written beside each result.
    """
    given = {key: value for key, value in options.items() if value is not None}
    recipe, metadata, parallelism = split_options(scale, given)
    checked = recipe.checked()
    ImageFile.of(np.empty((1, 1)), pixel_size=metadata.get("pixel_size"))  # Refuses a wrong one.
    settings = Settings(
        recipe,
        metadata,
        check(dtype, "dtype", "choice", choices=DTYPES, optional=True),
        check(estimates, "estimates", "choice", choices=get_args(Sharing.__value__)),
        checked_pattern(group_by),
        residual,
        extras,
    )
    items, faults, as_file = items_of(inputs, output, settings)
    guard = Guard([*(path for item in items for path in item.sources), *faults, *files_of(checked)])
    guard.check(item.output for item in items)
    with connection(scheduler) as client:
        tile, workers = options.get("tile", "auto"), parallelism.get("workers") or default_workers()
        execution = Execution(tile, workers, client, overwrite or redo, strict, guard)
        batch = _Batch(items, settings, execution, progress, resume=not (as_file or redo))
        for source, error in faults.items():
            batch.report(None, Outcome(source, "failed", error=error))
        batch.run()
    return sorted(batch.outcomes, key=lambda outcome: (outcome.source, outcome.files))


class _Batch:
    """The state of one call. Only `_outcome` runs on other threads."""

    def __init__(
        self,
        items: Sequence[Item],
        settings: Settings,
        execution: Execution,
        progress: Callable[[BatchStep], object] | None,
        resume: bool,
    ) -> None:
        self._items, self._settings, self._execution = items, settings, execution
        self._progress, self._resume = progress or (lambda step: None), resume
        self._groups = {item.output: group_of(item, settings) for item in items}
        self._shared: dict[Hashable, tuple[Estimate, ...] | SrrError] = {}
        self._counted: dict[Path, int] = {}
        self._done, self._total = 0, sum(item.image.size for item in items) or 1
        self.outcomes: list[Outcome] = []

    def run(self) -> None:
        """Skip what is done, make the shared estimates, and then do the rest."""
        waiting = []
        for item in self._items:
            if outcome := self._without_work(item):
                self.report(item, outcome)
            else:
                waiting.append(item)
        self._share_estimates(waiting)
        small = [item for item in waiting if item.image.size <= _SMALL]
        self._run_all(small, min(self._execution.workers, len(small)) or 1)
        self._run_all([item for item in waiting if item.image.size > _SMALL], 1)

    def report(self, item: Item | None, news: Step | Outcome) -> None:
        """Count the progress of one image, and pass it on."""
        if item:
            count = item.image.size
            if isinstance(news, Step):  # The last value counts once the result is written.
                count = (count - 1) * news.done // news.total
            self._done += max(count - self._counted.get(item.output, 0), 0)
            self._counted[item.output] = max(count, self._counted.get(item.output, 0))
        if isinstance(news, Outcome):
            self.outcomes.append(news)
            self._progress(BatchStep(self._done, self._total, "", news.source, news))
        else:
            source = item.source if item else None
            self._progress(BatchStep(self._done, self._total, news.note, source))

    def _without_work(self, item: Item) -> Outcome | None:
        """Return the outcome of an image that is done, or whose result cannot be written."""
        try:
            if result := self._resume and item.finished(self._settings):
                estimates = Recipe.from_toml(result.recipe).estimates if result.recipe else ()
                group, stamp = self._groups[item.output], Stamp.parse(result.stamp)
                # The first finished result of a group sets the estimates of all the others.
                alike = True
                if estimates and group is not None:
                    shared = self._shared.setdefault(group, estimates)
                    alike = isinstance(shared, tuple) and (
                        shared == estimates or not serves(shared, estimates, item, self._settings)
                    )
                if alike and stamp.noticed and self._execution.strict:
                    raise SrrError(f"{item.output} was made with notices; --redo shows them")
                if alike:
                    files = (item.output, *(beside(item.output, e) for e in stamp.companions))
                    recipe = self._settings.with_estimates(item.image, estimates)
                    return Outcome(item.source, "skipped", files, recipe)
            dtype = np.dtype(self._settings.dtype or item.image.pixels.dtype)
            check_format(
                item.output, ImageFile(np.empty(0, dtype), self._settings.result_axes(item.image))
            )
            why = ", but not whole, or not from this input and these settings" * self._resume
            check_result(item.output, self._execution.overwrite, why)
        except SrrError as error:
            return _failure(item, error)
        return None

    def _share_estimates(self, waiting: Sequence[Item]) -> None:
        """Estimate once for each group that has work left, unless its results already did."""
        members: dict[Hashable, list[Item]] = {}
        for item in self._items:
            members.setdefault(self._groups[item.output], []).append(item)
        for group in dict.fromkeys(self._groups[item.output] for item in waiting):
            if group is None or len(members[group]) == 1 or group in self._shared:
                continue
            self.report(
                None, Step(0, 1, f"estimating noise and blur from {len(members[group])} files")
            )
            try:
                self._shared[group] = shared_estimates(members[group], self._settings)
            except SrrError as error:
                self._shared[group] = error

    def _run_all(self, items: Sequence[Item], at_once: int) -> None:
        """Work on `at_once` images, and pass their progress on from this thread."""
        execution = replace(self._execution, workers=self._execution.workers // at_once)
        news: queue.SimpleQueue[tuple[Item, Step | Outcome]] = queue.SimpleQueue()
        cancellation, slots = Cancellation(), threading.Semaphore(at_once)

        def send(item: Item, step: Step) -> None:
            cancellation.check()
            news.put((item, step))

        def work(item: Item) -> None:
            with slots:
                start = time.perf_counter()
                outcome = self._outcome(item, execution, partial(send, item))
                news.put((item, replace(outcome, seconds=time.perf_counter() - start)))

        tasks = (partial(work, item) for item in items)
        try:
            with closing(run_tasks(tasks, at_once, cancellation)) as working:
                for _ in working:
                    while not news.empty():
                        self.report(*news.get())
        finally:  # No thread may still be writing when the call ends.
            for _ in range(at_once):
                slots.acquire()
            slots.release(at_once)

    def _outcome(self, item: Item, execution: Execution, send: Callable[[Step], None]) -> Outcome:
        settings = self._settings
        try:
            send(Step(0, 1))
            with locked(item.output, partial(send, Step(0, 1, "waiting for another run"))):
                if outcome := self._without_work(item):  # Another run has written it meanwhile.
                    return outcome
                shared = self._shared.get(self._groups[item.output])
                if isinstance(shared, SrrError):
                    raise shared
                own: tuple[Estimate, ...] = ()
                if shared and not settings.always_shares:
                    own = shared_estimates([item], settings)
                    shared = shared if serves(shared, own, item, settings) else None
                recipe = settings.with_estimates(item.image, shared or own)
                stamp = item.stamp(settings)
                outputs = Outputs(item.output, stamp, execution.overwrite, execution.guard)
                files, recipe, notices = write_result(
                    item.image, outputs, settings, recipe, execution, send
                )
        except CancelledError:
            raise
        except Exception as error:  # Not even a plugin's fault on one file may end the batch.
            return _failure(item, error)
        names = _channel_names(item, len(recipe.estimates))
        return Outcome(item.source, "written", files, recipe, bool(shared), names, notices)


def _failure(item: Item, cause: Exception) -> Outcome:
    error = SrrError(f"{item.source}: {cause if isinstance(cause, SrrError) else repr(cause)}")
    error.__cause__ = cause
    notices = cause.notices if isinstance(cause, Noticed) else ()
    return Outcome(item.source, "failed", notices=notices, error=error)


def _channel_names(item: Item, count: int) -> tuple[str, ...]:
    rgb = item.image.color and item.image.pixels.shape[-1] > 2
    names = ("luma", "chroma 1", "chroma 2") if rgb else item.image.channel_names
    return names if len(names) == count else ()

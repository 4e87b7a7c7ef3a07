"""Super-resolving files: one, or a batch that survives bad files and being killed."""

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Unpack, get_args

from srr_core.batch.items import Item, Settings, Sharing, finished, items_of
from srr_core.batch.threads import Report, run_together
from srr_core.batch.work import Effort, in_memory, shared_estimates, streams
from srr_core.errors import SrrError
from srr_core.io.casting import DTYPES
from srr_core.io.finding import Places, named_zarr
from srr_core.io.lazy import LazyPixels
from srr_core.io.writing import Guard, check_format, check_free
from srr_core.model.estimate import Estimate
from srr_core.pipeline.lazy.cluster import connection
from srr_core.pipeline.options import Options
from srr_core.pipeline.result import Step
from srr_core.recipe.choices import check, pair
from srr_core.recipe.files import files_of
from srr_core.recipe.recipe import Recipe
from srr_core.runtime.threads import default_workers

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


@dataclass(frozen=True)
class BatchStep(Step):
    """How far a batch has come, counted in input values."""

    source: Path | None = None
    """The file that this news is about."""
    outcome: Outcome | None = None
    """Given once for each image, as soon as it is known."""


def run_files(
    inputs: Places,
    output: str | os.PathLike[str],
    scale: Any = None,
    *,
    dtype: str | None = None,
    estimates: Sharing = "auto",
    labels: bool | None = None,
    residual: bool = False,
    extras: bool = False,
    overwrite: bool = False,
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
        One or more files, folders or patterns.
    output
        A folder or, for one input, a file whose name ends in .png, .tif or .zarr. A result
        that is too large for memory is solved and written in chunks.
    scale
        As in `super_resolve`.
    dtype
        "float32", which keeps everything, "uint8" or "uint16". By default, each input's own.
        Values are never rescaled.
    estimates
        "auto": calibrated files of one size, type and pixel size share one estimate of noise and
        blur. "shared": all files of one type and with the same channels do. "separate": none do.
        Estimates in a `recipe` take precedence.
    labels
        Whether the images hold object numbers, which are copied rather than solved for. By
        default this is judged for each image.
    residual
        Whether to write it beside each result.
    extras
        Whether to write the prior's maps and tables beside each result.
    overwrite
        Whether to replace files that are in the way.
    scheduler
        The address of a dask scheduler, or a client, whose workers solve the chunks. By default,
        the client that is active, if any.
    progress
        Called on this thread with each `BatchStep`. It cancels by raising.
    **options
        As in `super_resolve`. Colour, channels, pixel size, saturation and optics come from each
        file unless given. With `uncertainty`, error bars are written beside each result.
    """
    given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    if unknown := given.keys() - (Options.__annotations__.keys() - {"color"}):
        raise TypeError(f"run_files takes no argument {unknown.pop()!r}")
    saved = options.get("recipe") or Recipe()
    choices = {key: value for key, value in given.items() if key in vars(saved)}
    # The saved versions stay, so that each run can tell if they are no longer today's.
    recipe = replace(saved.changed(scale=scale, **choices).checked(), versions=saved.versions)
    if "pixel_size" in given:
        given["pixel_size"] = pair(given["pixel_size"], "pixel_size", least=1e-9)
    facts = ("channel_axis", "optics", "pixel_size", "saturation")
    settings = Settings(
        recipe,
        {key: given[key] for key in facts if key in given},
        check(dtype, "dtype", "choice", choices=DTYPES, optional=True),
        check(estimates, "estimates", "choice", choices=get_args(Sharing.__value__)),
        labels,
        residual,
        extras,
    )
    workers = check(given.get("workers", default_workers()), "workers", "int", least=1)
    items, faults, as_file = items_of(inputs, output, settings)
    guard = Guard([*(item.source for item in items), *faults, *files_of(recipe)])
    guard.check(item.output for item in items)
    with connection(scheduler) as client:
        effort = Effort(options.get("tile", "auto"), workers, client, overwrite, guard)
        batch = _Batch(items, settings, effort, progress)
        for source, error in faults.items():
            batch.hear(None, Outcome(source, "failed", error=error))
        batch.run(resume=not as_file)
    return sorted(batch.outcomes, key=lambda outcome: (outcome.source, outcome.files))


class _Batch:
    """The state of one call. Only `_work` runs on other threads."""

    def __init__(
        self,
        items: Sequence[Item],
        settings: Settings,
        effort: Effort,
        progress: Callable[[BatchStep], object] | None,
    ) -> None:
        self._items, self._settings, self._effort = items, settings, effort
        self._progress = progress or (lambda step: None)
        self._digest = settings.digest()
        self._shared: dict[Hashable, Recipe | SrrError] = {}
        self._counted: dict[Path, int] = {}
        self._done, self._total = 0, sum(item.image.size for item in items) or 1
        self.outcomes: list[Outcome] = []

    def run(self, resume: bool) -> None:
        """Skip what is done, make the shared estimates, and then do the rest."""
        done, kept = finished(self._items if resume else (), self._settings, self._digest)
        waiting = []
        for item in self._items:
            if item.output in done:
                self.hear(item, Outcome(item.source, "skipped", (item.output,), done[item.output]))
            elif error := self._obstacle(item, resume):
                self.hear(item, _failure(item, error))
            else:
                waiting.append(item)
        self._share_estimates(waiting, kept)
        small = [item for item in waiting if item.image.size <= _SMALL]
        self._run_all(small, min(self._effort.workers, len(small)) or 1)
        self._run_all([item for item in waiting if item.image.size > _SMALL], 1)

    def hear(self, item: Item | None, news: Step | Outcome) -> None:
        """Count the news of one image, and pass it on."""
        if item:
            count = item.image.size
            if isinstance(news, Step):  # The last value counts once the result is written.
                count = (count - 1) * news.done // news.total
            self._done += count - self._counted.get(item.output, 0)
            self._counted[item.output] = count
        if isinstance(news, Outcome):
            self.outcomes.append(news)
            self._progress(BatchStep(self._done, self._total, "", news.source, news))
        else:
            self._progress(
                BatchStep(self._done, self._total, news.note, item.source if item else None)
            )

    def _share_estimates(
        self, waiting: Sequence[Item], kept: Mapping[Hashable, tuple[Estimate, ...]]
    ) -> None:
        """Estimate once for each group that has work left, unless its results already did."""
        settings = self._settings
        groups: dict[Hashable, list[Item]] = {}
        for item in self._items:
            groups.setdefault(settings.group_of(item.image), []).append(item)
        for group in dict.fromkeys(settings.group_of(item.image) for item in waiting):
            if group is None or len(groups[group]) == 1:
                continue
            note = f"estimating noise and blur from {len(groups[group])} files"
            self._progress(BatchStep(self._done, self._total, note))
            try:
                estimates = kept.get(group) or shared_estimates(groups[group], settings)
                self._shared[group] = replace(settings.recipe, estimates=estimates)
            except SrrError as error:
                self._shared[group] = error

    def _obstacle(self, item: Item, resume: bool) -> SrrError | None:
        pixels = item.image.pixels
        retyped = LazyPixels(pixels.shape, self._settings.dtype_of(item.image), pixels.read)
        try:
            if not named_zarr(item.output):
                check_format(item.output, replace(item.image, pixels=retyped))
            why = ", but not from this input and these settings" if resume else ""
            check_free(item.output, self._effort.overwrite, why)
        except SrrError as error:
            return error
        return None

    def _run_all(self, items: Sequence[Item], at_once: int) -> None:
        effort = replace(self._effort, workers=self._effort.workers // at_once)
        jobs = [partial(self._work, item, effort) for item in items]
        run_together(jobs, at_once, lambda index, news: self.hear(items[index], news))

    def _work(self, item: Item, effort: Effort, report: Report) -> None:
        shared = self._shared.get(self._settings.group_of(item.image))
        try:
            if isinstance(shared, SrrError):
                raise shared
            report(Step(0, 1))
            stamp, recipe = item.stamp(self._digest), shared or self._settings.recipe
            make = in_memory
            if effort.client or streams(item, self._settings):
                from srr_core.batch.stream import in_chunks as make
            files, recipe, notices = make(item, self._settings, recipe, stamp, effort, report)
        except CancelledError:
            raise
        except Exception as error:  # Not even a plugin's fault on one file may end the batch.
            report(_failure(item, error))
            return
        paths = (item.output, *(path for path in files if path != item.output))
        names = _channel_names(item, len(recipe.estimates))
        told = tuple(notices)
        report(Outcome(item.source, "written", paths, recipe, shared is not None, names, told))


def _failure(item: Item, cause: Exception) -> Outcome:
    error = SrrError(f"{item.source}: {cause if isinstance(cause, SrrError) else repr(cause)}")
    error.__cause__ = cause
    return Outcome(item.source, "failed", error=error)


def _channel_names(item: Item, count: int) -> tuple[str, ...]:
    rgb = item.image.color and item.image.pixels.shape[-1] > 2
    names = ("luma", "chroma 1", "chroma 2") if rgb else item.image.channel_names
    return names if len(names) == count else ()

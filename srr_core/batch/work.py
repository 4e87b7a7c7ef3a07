"""The one way from an image in a file to its result on disk, in memory or chunk by chunk."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from srr_core.api import plan
from srr_core.batch.outputs import Content, Outputs, extra_files
from srr_core.batch.settings import Execution, Settings
from srr_core.errors import SrrError
from srr_core.io.arrays import given_order
from srr_core.io.casting import Conversion, converted, is_dim
from srr_core.io.finding import named_zarr
from srr_core.io.image_file import ImageFile
from srr_core.io.writing import unfinished
from srr_core.model.estimate import Estimate
from srr_core.pipeline.job import Job
from srr_core.pipeline.labels import copied_labels, labels_notice
from srr_core.pipeline.result import Progress, Step
from srr_core.recipe.recipe import Recipe
from srr_core.runtime import memory

_WIDER = {"bool": "uint8", "float16": "float32"}
_DIM = "The signal is so faint that whole numbers would distort it, so "


@dataclass(frozen=True)
class Made:
    """A result that is ready to be written."""

    result: Content
    recipe: Recipe
    notices: Sequence[str]
    companions: Mapping[str, Content] = field(default_factory=dict)
    """By the ending of each one's name."""


def write_result(
    image: ImageFile, outputs: Outputs, settings: Settings, recipe: Recipe, execution: Execution,
    progress: Progress,
) -> tuple[tuple[Path, ...], Recipe, tuple[str, ...]]:  # fmt: skip
    """Write an unread image's result. Return its files, the recipe that ran, and the notices."""
    resumed = unfinished(outputs.path).is_dir()
    streamed = bool(execution.client or named_zarr(outputs.path) or resumed)
    spacious = 8 * image.nbytes < memory.free_memory()
    image = image.loaded(lazily=streamed or not spacious)
    if holds_labels(image, settings):
        copy, _, recipe = copied_labels(image, recipe)
        told = [] if settings.metadata.get("labels") else [labels_notice("--no-labels")]
        making: AbstractContextManager[Made] = nullcontext(Made(copy, recipe, told))
    else:
        making = _solved(image, outputs, settings, recipe, execution, progress, streamed)
    with making as made:
        notices = tuple(dict.fromkeys([*image.notices, *made.notices]))
        if execution.strict and notices:
            raise Noticed(notices)
        heartbeat = partial(progress, Step(1, 1, f"writing {outputs.path.name}"))
        files = outputs.write(made.result, made.companions, bool(notices), heartbeat)
    return files, made.recipe, notices


class Noticed(SrrError):
    """A strict run has notices."""

    def __init__(self, notices: tuple[str, ...]) -> None:
        super().__init__(f"nothing was written, as --strict allows no notice. {' '.join(notices)}")
        self.notices = notices


def holds_labels(image: ImageFile, settings: Settings) -> bool:
    """Return whether the values are object numbers, as the user, the file or the pixels say."""
    return not settings.fuses and image.holds_labels()


@contextmanager
def _solved(
    image: ImageFile, outputs: Outputs, settings: Settings, recipe: Recipe, execution: Execution,
    progress: Progress, streamed: bool,
) -> Iterator[Made]:  # fmt: skip
    image = replace(image, labels=False)
    conversion, notices = _conversion(image, settings, outputs.path)

    def planned(estimates: tuple[Estimate, ...] = ()) -> Job:
        how = {"tile": execution.tile, "workers": execution.workers}
        chosen = settings.with_estimates(image, estimates) if estimates else recipe
        return plan(image, recipe=chosen, **how, **settings.arguments)

    job = None if streamed else planned()
    if job and _bytes_in_memory(job, conversion) <= memory.free_memory() / 2:
        outputs.check(map(outputs.ending, ["residual"] * settings.residual))
        made = _in_memory(job, conversion, outputs, settings, progress)
        yield replace(made, notices=[*made.notices, *notices])
        return
    from srr_core.batch.stream import in_chunks

    with in_chunks(planned, job, conversion, outputs, settings, execution, progress) as made:
        yield replace(made, notices=[*made.notices, *notices])


def _conversion(image: ImageFile, settings: Settings, path: Path) -> tuple[Conversion, list[str]]:
    """Keep the input's type, unless the user names another or it would not hold the result."""
    own = image.pixels.dtype
    dtype = np.dtype(settings.dtype or _WIDER.get(own.name, own.name))
    if named_zarr(path):  # It cannot pack 12 bits, so a peak may exceed them.
        image = image.inheriting(bits=0)
    if dtype.kind == "f" or own.kind in "fb" or not is_dim(image):
        return Conversion.of(image, dtype), []
    # Viewers show floats as a picture only from 0 to 1.
    picture = image.color or image.white_is_zero
    if settings.dtype or picture or path.suffix.lower() == ".png":
        return Conversion.of(image, dtype, dither=True), [f"{_DIM}the result is dithered."]
    return Conversion.of(image, np.float32), [f"{_DIM}the result is float32."]


def _bytes_in_memory(job: Job, conversion: Conversion) -> float:
    solved, values = np.dtype(job.dtype).itemsize, job.file.size
    fine = solved * (1 + job.recipe.uncertainty) + 2 * conversion.dtype.itemsize
    return values * (4 + math.prod(job.grid.scale) * fine)


def _in_memory(
    job: Job, conversion: Conversion, outputs: Outputs, settings: Settings, progress: Progress
) -> Made:
    result = job.run(progress)
    made = result.to_file()
    companions: dict[str, Content] = {}
    if settings.residual:
        companions[outputs.ending("residual")] = _measured(job.file, result.residual)
    if result.uncertainty is not None:
        companions[outputs.ending("uncertainty")] = _measured(made, result.uncertainty)
    companions |= extra_files(made, result.extras if settings.extras else {})
    made = converted(made, conversion)
    return Made(made, result.recipe, [*result.notices, *made.notices], companions)


def _measured(image: ImageFile, values: Any) -> ImageFile:
    """Return one of a `Result`'s arrays, whose axes are in the file's order, on an image's grid."""
    order = given_order(image.axes, image.native.get("axes", ""))
    return image.measurement(values.transpose(np.argsort(order)))

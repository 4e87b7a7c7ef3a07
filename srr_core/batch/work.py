"""One image of a batch: from its file, through the pipeline, to its result and what goes beside."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from srr_core.api import estimate, plan
from srr_core.batch.companions import companions
from srr_core.batch.items import Item, Settings
from srr_core.errors import SrrError
from srr_core.io.casting import converted
from srr_core.io.finding import named_zarr
from srr_core.io.image_file import ImageFile
from srr_core.io.labels import enlarge_labels
from srr_core.io.reading import load, stamp_of
from srr_core.io.stored import load_lazily, seems_labelled
from srr_core.io.writing import Guard, unfinished, write_image, write_text
from srr_core.model.arrays import Array
from srr_core.model.estimate import Estimate
from srr_core.model.grid import Grid
from srr_core.pipeline.job import Job
from srr_core.pipeline.result import Progress
from srr_core.recipe.recipe import Recipe
from srr_core.runtime import memory

MAX_SAMPLED_FILES = 16


@dataclass(frozen=True)
class Effort:
    """How a result is made, which does not change it."""

    tile: Any
    workers: int
    client: Any
    overwrite: bool
    guard: Guard


def streams(item: Item, settings: Settings) -> bool:
    """Return whether an image is to be solved and written a chunk at a time."""
    header, recipe = item.image, settings.recipe
    fine = 4 + 4 * recipe.uncertainty + 2 * settings.dtype_of(header).itemsize
    needed = header.size * (header.pixels.dtype.itemsize + 4 + math.prod(recipe.scale) * fine)
    resumed = unfinished(item.output).is_dir()
    return named_zarr(item.output) or resumed or needed > memory.free_memory() / 2


def in_memory(
    item: Item, settings: Settings, recipe: Recipe, stamp: str, effort: Effort, progress: Progress
) -> tuple[list[Path], Recipe, list[str]]:
    """Write an image's result. Return its files, the recipe that ran, and the notices."""
    image = load(item.image)
    if holds_labels(item, image, settings):
        grid = Grid.of(image.plane_shape, recipe.scale, recipe.degradation.align)
        made = image.resampled(enlarge_labels(image, grid), recipe.scale)
        files, recipe, notices = {}, recipe.without_estimates(), label_notices(settings)
    else:
        result = planned(image, settings, recipe, effort).run(progress)
        made = image.resampled(result.image, result.scale)
        files = dict(companions(item.output, image, made, result, settings))
        made, lost = converted(made, settings.solved_dtype(image), result.scale)
        recipe, notices = result.recipe, [*result.notices, *lost]
    files[item.output] = replace(made, recipe=recipe.to_toml())
    effort.guard.check(files)
    write(files, stamp, effort.overwrite)
    return list(files), recipe, [*image.notices, *notices]


def planned(image: ImageFile, settings: Settings, recipe: Recipe, effort: Effort) -> Job:
    """Return the job that solves an image."""
    facts = _facts(image, settings)
    return plan(
        _intensities(image), recipe=recipe, tile=effort.tile, workers=effort.workers, **facts
    )


def write(files: Mapping[Path, ImageFile | str], stamp: str, overwrite: bool) -> None:
    """Write the files in order, so that a result on disk means that its companions are there."""
    for path, content in files.items():
        if isinstance(content, str):
            write_text(path, content, overwrite=overwrite)
            continue
        write_image(
            path, replace(content, stamp=stamp), overwrite=may_replace(path, stamp, overwrite)
        )


def may_replace(path: Path, stamp: str, overwrite: bool) -> bool:
    """Return whether replacing was asked for, or `path` was left by this very run."""
    return overwrite or stamp_of(path) == stamp


def shared_estimates(items: Sequence[Item], settings: Settings) -> tuple[Estimate, ...]:
    """Estimate noise and blur from files spread evenly over a group. Bad ones are passed over."""

    def usable(candidates: Iterable[Item]) -> Iterator[ImageFile]:
        for item in candidates:
            with suppress(SrrError):  # Its own turn will name the fault.
                image = load_lazily(item.image)
                if not holds_labels(item, image, settings):
                    yield image

    parts = np.array_split(np.arange(len(items)), min(len(items), MAX_SAMPLED_FILES))
    images = (i for part in parts for i in itertools.islice(usable(items[k] for k in part), 1))
    first = next(images, None)
    if first is None:
        return ()
    pixels = map(_intensities, itertools.chain([first], images))
    return estimate(pixels, recipe=settings.recipe, **_facts(first, settings)).estimates


def holds_labels(item: Item, image: ImageFile, settings: Settings) -> bool:
    """Return whether the values are object numbers, as the user, the file or the pixels say."""
    if settings.labels is not None:
        return settings.labels
    return image.native.get("ngff", {}).get("labels") or seems_labelled(image, item.source.stem)


def label_notices(settings: Settings) -> list[str]:
    """Say that an image was taken for labels, unless the user said that it is."""
    notice = (
        "This is a mask or a label image, so its values were copied to the nearest pixels. "
        "If they are intensities, say --no-labels."
    )
    return [] if settings.labels else [notice]


def _intensities(image: ImageFile) -> Array:
    pixels: Array = image.pixels
    return (
        pixels.view(np.uint8) if isinstance(pixels, np.ndarray) and pixels.dtype == bool else pixels
    )


def _facts(image: ImageFile, settings: Settings) -> dict[str, Any]:
    """Return what the file says, as arguments of `super_resolve`."""
    names = ("color", "channel_axis", "pixel_size", "saturation", "optics")
    facts = {name: getattr(image, name) for name in names}
    if image.unnamed_axes:
        facts["channel_axis"] = "auto"
    return facts | dict(settings.facts)

"""One image of a batch: from its file, through the pipeline, to its result and what goes beside."""

from __future__ import annotations

import csv
import io
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from srr_core.api import estimate, plan
from srr_core.arrays import Array, as_image
from srr_core.batch.items import Item, Settings
from srr_core.batch.names import beside
from srr_core.context import Extra
from srr_core.errors import SrrError
from srr_core.estimation.estimates import Estimate
from srr_core.grid import Grid
from srr_core.io import limits
from srr_core.io.finding import named_zarr
from srr_core.io.image_file import ImageFile
from srr_core.io.labels import enlarge_labels
from srr_core.io.reading import load, stamp_of
from srr_core.io.stored import load_lazily, seems_labelled
from srr_core.io.writing import Guard, converted, unfinished, write_image, write_text
from srr_core.job import Progress
from srr_core.recipe import Recipe
from srr_core.result import Result

_MOST_SAMPLED_FILES = 16
LABELS = (
    "This is a mask or a label image, so its values were copied to the nearest pixels. "
    "If they are intensities, say --no-labels."
)

Files = Mapping[Path, ImageFile | str]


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
    return named_zarr(item.output) or resumed or needed > limits.free_memory() / 2


def solve(
    item: Item, settings: Settings, recipe: Recipe, progress: Progress, **effort: Any
) -> tuple[Files, Recipe, list[str]]:
    """Return the files to write, the result last, with the recipe that ran and its notices."""
    dtype = settings.dtype_of(item.image)
    image = load(item.image)
    if holds_labels(item, image, settings):
        grid = Grid.of(image.plane_shape, recipe.scale, recipe.degradation.align)
        made = image.resampled(enlarge_labels(image, grid), recipe.scale)
        recipe = recipe.without_estimates()
        notices = [*image.notices, *([] if settings.labels else [LABELS])]
        return {item.output: replace(made, recipe=recipe.to_toml())}, recipe, notices
    facts = facts_of(image, settings)
    result = plan(_intensities(image), recipe=recipe, **facts, **effort).run(progress)
    made = image.resampled(result.image, result.scale)
    files = dict(_companions(item.output, image, made, result, settings))
    made, lost = converted(made, np.dtype(np.float32) if dtype.kind == "b" else dtype, result.scale)
    files[item.output] = replace(made, recipe=result.recipe.to_toml())
    return files, result.recipe, [*image.notices, *result.notices, *lost]


def write(files: Files, stamp: str, overwrite: bool) -> None:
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

    parts = np.array_split(np.arange(len(items)), min(len(items), _MOST_SAMPLED_FILES))
    images = (i for part in parts for i in itertools.islice(usable(items[k] for k in part), 1))
    first = next(images, None)
    if first is None:
        return ()
    pixels = map(_intensities, itertools.chain([first], images))
    return estimate(pixels, recipe=settings.recipe, **facts_of(first, settings)).estimates


def holds_labels(item: Item, image: ImageFile, settings: Settings) -> bool:
    """Return whether the values are object numbers, as the user, the file or the pixels say."""
    if settings.labels is not None:
        return settings.labels
    return image.native.get("ngff", {}).get("labels") or seems_labelled(image, item.source.stem)


def _intensities(image: ImageFile) -> Array:
    pixels: Array = image.pixels
    return (
        pixels.view(np.uint8) if isinstance(pixels, np.ndarray) and pixels.dtype == bool else pixels
    )


def facts_of(image: ImageFile, settings: Settings) -> dict[str, Any]:
    """Return what the file says, as arguments of `super_resolve`."""
    names = ("color", "channel_axis", "pixel_size", "saturation", "optics")
    facts = {name: getattr(image, name) for name in names}
    if image.unnamed_axes:
        facts["channel_axis"] = "auto"
    return facts | dict(settings.facts)


def _companions(
    output: Path, coarse: ImageFile, fine: ImageFile, result: Result, settings: Settings
) -> Iterator[tuple[Path, ImageFile | str]]:
    if settings.residual:
        yield beside(output, "residual.tif"), coarse.measurement(result.residual)
    if result.uncertainty is not None:
        yield beside(output, "uncertainty.tif"), fine.measurement(result.uncertainty)
    yield from extra_files(output, fine, result.extras if settings.extras else {})


def extra_files(
    output: Path, fine: ImageFile, extras: Mapping[str, Extra]
) -> Iterator[tuple[Path, ImageFile | str]]:
    """Yield a file for each of the prior's extras."""
    for name, extra in extras.items():
        word = re.sub(r"\W+", "-", name)
        if extra.kind == "table":
            yield beside(output, f"{word}.csv"), _csv(extra.data)
        elif extra.kind == "points":  # As napari saves and opens a Points layer.
            axes = {f"axis-{axis}": column for axis, column in enumerate(extra.data.T)}
            yield beside(output, f"{word}.csv"), _csv({"index": range(len(extra.data)), **axes})
        else:
            yield beside(output, f"{word}.tif"), fine.measurement(as_image(extra.data))


def _csv(columns: Mapping[str, Iterable[Any]]) -> str:
    def inert(cell: Any) -> Any:
        """Keep a spreadsheet from running text, such as a file's name, as a formula."""
        risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{cell}" if risky else cell

    text = io.StringIO()
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    csv.writer(text).writerows([inert(cell) for cell in row] for row in rows)
    return text.getvalue()

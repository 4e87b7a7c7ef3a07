"""From folders of sharp images to a trained model."""

import os
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from srr_core.errors import SrrError
from srr_core.io.finding import find_images
from srr_core.io.reading import load, luma, naming, open_images, read_grey
from srr_core.io.writing import check_free
from srr_core.model.arrays import Array, as_image
from srr_core.plugins import Spec, registry
from srr_core.recipe.choices import MAX_SCALE, check
from srr_core.training.lesson import Example, Lesson, Trainable, TrainingStep

_Source = str | os.PathLike[str] | Array | Example


def train(
    prior: Spec,
    images: _Source | Iterable[_Source],
    output: str | os.PathLike[str],
    *,
    minutes: float = Lesson.minutes,
    scale: float | None = None,
    degradation: Spec = None,
    noise: float | None = None,
    fresh: bool = False,
    seed: int = 0,
    shrink: int = 1,
    overwrite: bool = False,
) -> Generator[TrainingStep]:
    """Learn a model for `prior`, and yield each step. Nothing happens until you iterate.

    Closing the iterator stops and loses nothing; the same call goes on from there.

    Parameters
    ----------
    prior
        A name, a mapping with "name", or an instance.
    images
        Files, folders, patterns, arrays or `Example`s. Each grey plane or channel is one example,
        and colour counts as its luma.
    output
        The model file.
    minutes
        The time budget, over all stretches.
    scale
        The one scale to learn, or None for all.
    degradation
        The one degradation to learn, or None for all.
    noise
        The noise to learn, in the images' units, or None for all.
    fresh
        Whether to start from nothing rather than from the prior's own model.
    seed
        Of the random choices.
    shrink
        Average squares of this many pixels a side first, for originals that are noisy or soft.
    overwrite
        Whether to replace a finished model at `output`.
    """
    output = Path(output)
    trainable = registry().create("prior", prior)
    if not isinstance(trainable, Trainable):
        able = [n for n, cls in registry().classes("prior").items() if issubclass(cls, Trainable)]
        raise SrrError(f"the prior {trainable.name} does not learn; choose from {', '.join(able)}")
    minutes = check(minutes, "minutes", "float")
    if minutes <= 0:
        raise SrrError("minutes must be above 0")
    scale = check(scale, "scale", "float", least=1, most=MAX_SCALE, optional=True)
    noise = check(noise, "noise", "float", least=0, optional=True)
    seed, shrink = check(seed, "seed", "int", least=0), check(shrink, "shrink", "int", least=1)
    check_free(output, overwrite or Path(f"{output}.checkpoint").exists())
    camera = None if degradation is None else registry().create("degradation", degradation)
    examples = [_shrunk(example, shrink) for example in _examples(images)]
    output.parent.mkdir(parents=True, exist_ok=True)
    lesson = Lesson(examples, output, minutes, scale, camera, noise, fresh, seed)
    latest = TrainingStep(0)
    steps = iter(trainable.train(lesson))
    try:
        for step in steps:
            # What one report has counted or measured stands until another does so again.
            absent = [key for key in ("steps", "gain") if getattr(step, key) is None]
            yield (latest := replace(step, **{key: getattr(latest, key) for key in absent}))
    finally:
        if isinstance(steps, Generator):
            steps.close()  # This saves the model so far.


def _examples(sources: _Source | Iterable[_Source]) -> Iterator[Example]:
    if isinstance(sources, str | os.PathLike | np.ndarray | Example):
        sources = [sources]
    places = []
    for number, source in enumerate(sources, 1):
        if isinstance(source, str | os.PathLike):
            places.append(source)
        elif isinstance(source, Example):
            yield source
        else:
            yield Example(f"image {number}", read_grey(source))
    for path in find_images(places):
        with naming(path):
            images = [load(image) for image in open_images(path)]
        planes = [
            plane
            for image in images
            for plane in (luma(image.pixels) if image.color else image.pixels).reshape(
                -1, *image.plane_shape
            )
        ]
        for number, plane in enumerate(planes, 1):
            name = path.name if len(planes) == 1 else f"{path.name}, plane {number}"
            yield Example(name, as_image(plane), path)


def _shrunk(example: Example, factor: int) -> Example:
    if factor == 1:
        return example
    rows, cols = (side // factor for side in example.image.shape)
    if not rows * cols:
        raise SrrError(f"{example.name} is too small to shrink by {factor}; leave it out")
    blocks = example.image[: rows * factor, : cols * factor].reshape(rows, factor, cols, factor)
    points = None if example.points is None else (example.points + 0.5) / factor - 0.5
    # Annotations beside the file no longer fit, so the example forgets where it came from.
    return replace(example, image=as_image(blocks.mean((1, 3))), points=points, path=None)

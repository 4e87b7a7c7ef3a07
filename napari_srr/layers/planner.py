"""From layers to jobs, estimating no more often than need be."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from napari_srr.layers.inputs import LayerInput, can_stack, stacked
from srr_core import ImageFile, Job, Recipe, plan


@dataclass(frozen=True)
class Plan:
    """The jobs of some layers, and the choices that they follow."""

    inputs: Sequence[LayerInput]
    choices: Recipe
    sources: list[LayerInput]
    """The inputs that have a job. The others are label images, which need none."""
    jobs: list[Job]
    recipes: list[Recipe]
    """For each job, what repeats it. The channels of one image share theirs."""


class Planner:
    """Keeps the latest plan. Previews and runs share it, from their own threads."""

    def __init__(self) -> None:
        self._latest: Plan | None = None
        self._lock = threading.Lock()

    def plan(self, sources: Sequence[LayerInput], choices: Recipe) -> Plan:
        """Return a job for each whole layer: the same ones, for as long as `choices` is."""
        with self._lock:
            latest = self._latest
            if latest and not same_inputs(sources, latest.inputs):
                latest = None
            if not latest or latest.choices is not choices:
                self._latest = latest = _plan(sources, choices, latest)
            return latest

    def forget(self, layer: Any) -> None:
        """Let go of a layer."""
        if (latest := self._latest) and any(source.layer is layer for source in latest.inputs):
            self._latest = None


def same_inputs(first: Sequence[LayerInput], second: Sequence[LayerInput]) -> bool:
    """Return whether estimates made of some layers hold for others."""
    return len(first) == len(second) and all(map(LayerInput.same, first, second, strict=True))


def _plan(inputs: Sequence[LayerInput], choices: Recipe, latest: Plan | None) -> Plan:
    sources = [
        source
        for source in inputs
        if not (source.image.labels if choices.fuse else source.image.holds_labels())
    ]
    images = [source.image for source in sources]
    together = len({image.pixels.dtype for image in images}) == 1 and can_stack(images)
    jobs, recipes = [], []
    for number, group in enumerate([images] if together else [[image] for image in images]):
        recipe = choices
        # Estimates that were loaded are not this image's.
        if latest and not (choices.estimates or latest.choices.estimates):
            recipe = choices.checked().with_estimates_of(latest.recipes[number])
        whole = plan(stacked(group), recipe=recipe)
        jobs += [whole] if len(group) == 1 else _channel_jobs(group, whole.recipe)
        recipes += [whole.recipe] * len(group)
    return Plan(inputs, choices, sources, jobs, recipes)


def _channel_jobs(images: Sequence[ImageFile], recipe: Recipe) -> list[Job]:
    """Split a job, so that each channel is read from its own layer and solved into another."""
    # What was decided for the whole image holds for each channel.
    recipe = replace(recipe, asked={}, isotropic=False, volume=len(recipe.scale) == 3)
    return [
        plan(image, recipe=replace(recipe.of_channel(k), estimates=recipe.estimates[k : k + 1]))
        for k, image in enumerate(images)
    ]

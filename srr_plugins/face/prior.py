"""The priors of the thesis's chapter 5: an appearance model's synthesis as the target."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from srr_core import (
    IDENTITY,
    Context,
    Extra,
    Image,
    Lesson,
    Observation,
    Prepared,
    Schedule,
    Term,
    TrainingStep,
    as_image,
)  # fmt: skip
from srr_plugins.face.search import Search
from srr_plugins.face.threads import single_threaded
from srr_plugins.priors.refinement import Refinement

_SHARE = 0.65  # of the synthesis: its errors and the base's differ, so a mean beats both
_FIRMNESS = 20  # times the data's weight: both parts of the target have already met the data


@dataclass(frozen=True)
class Face(Search, Refinement):
    """Faces, from an appearance model. An estimate, and no evidence of who someone is."""

    name = "face"

    def borrow(self, observation: Observation) -> Prepared:
        """Fit the model, and synthesise each object under the light that it was seen in."""
        from srr_plugins.face.canvas import Canvas, coverage

        fits, extras, notices = self.search(observation)
        if not fits:
            return Prepared(notices=notices)
        canvas = Canvas(observation.grid)
        for fit in fits:
            canvas.paint(fit.sight.view, fit.render(), coverage(fit))
        extras |= {
            "synthesis": Extra("intensity", canvas.image),
            "trust": Extra("map", canvas.trust),
        }
        maps = {"synthesis": canvas.image, "trust": canvas.trust}
        return Prepared(maps=maps, extras=extras, notices=notices)

    def own_schedule(self, observation: Observation, prepared: Prepared) -> Schedule:
        """Return one round, whose firm target keeps it local."""
        return Schedule(1, reach=2 * max(observation.grid.scale))

    def refine(self, context: Context, settled: Image) -> Sequence[Term]:
        """Aim between the base's result and the synthesis."""
        maps = context.prepared.maps
        target = settled + _SHARE * maps["trust"] * (maps["synthesis"] - settled)
        context.estimate = target = as_image(target)
        return [Term(IDENTITY, _FIRMNESS / context.grid.area / context.noise**2, target)]

    def train(self, lesson: Lesson) -> Iterator[TrainingStep]:
        """Learn a model from images with landmarks. It serves every scale, camera and noise."""
        from srr_plugins.face.training import train

        steps = train(lesson, self.faces)
        while True:
            with single_threaded():
                step = next(steps, None)
            if step is None:
                return
            yield step


@dataclass(frozen=True)
class Aam(Face):
    """Any rigid object, from an appearance model that you trained. The detail is an estimate."""

    name = "aam"
    faces: ClassVar[bool] = False

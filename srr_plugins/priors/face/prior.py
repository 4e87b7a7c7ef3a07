"""The priors of the thesis's chapter 5: an appearance model's synthesis as the target."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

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
    single_threaded,
)
from srr_plugins.priors.face.search import Search
from srr_plugins.priors.refinement import Refinement

if TYPE_CHECKING:
    from srr_plugins.priors.face.texture import Posterior
    from srr_plugins.priors.face.view import ViewSource

# The target's weight, in units of the data's, by the object's contrast over the noise. Both parts
# of the target already fit the data, so it is high unless the pixels are more exact than the model.
_CONTRASTS, _WEIGHTS = (10, 30, 100), (20, 2, 0.03)


@dataclass(frozen=True)
class Face(Search, Refinement):
    """Faces, from an appearance model. An estimate, and no evidence of who someone is."""

    name = "face"

    def borrow(self, observation: Observation) -> Prepared:
        """Fit the model, and synthesise each object under the light that it was seen in."""
        from srr_plugins.priors.face.canvas import Canvas
        from srr_plugins.priors.face.synthesis import synthesise, usefulness

        canvas, contrasts, unused = Canvas(observation.grid), [], []

        def paint(fit: Posterior, plane: ViewSource) -> None:
            if usefulness(fit, plane):
                canvas.paint(*synthesise(fit, plane))
                contrasts.append(fit.contrast)
            else:
                unused.append(fit.contrast)

        extras, notices = self.search(observation, paint)
        if unused:
            notices.append(
                f"The image shows {len(unused)} of {len(unused) + len(contrasts)} in more detail "
                "than the model holds, so there the model was not used."
            )
        if not contrasts:
            return Prepared(extras=extras, notices=notices)
        extras |= {
            "synthesis": Extra("intensity", canvas.image),
            "trust": Extra("map", canvas.trust),
        }
        # The target itself holds the share, so the base's terms are needed only at the rim.
        fade = np.minimum(4 * canvas.trust, 1)
        maps = {"synthesis": canvas.image, "share": canvas.trust, "trust": fade}
        weight = np.exp(np.interp(max(contrasts), _CONTRASTS, np.log(_WEIGHTS)))
        return Prepared(maps=maps, values={"weight": float(weight)}, extras=extras, notices=notices)

    def own_schedule(self, observation: Observation, prepared: Prepared) -> Schedule:
        """Return one round."""
        return Schedule(1, reach=8 + 2 * max(observation.grid.scale))

    def refine(self, context: Context, base_result: Image) -> Sequence[Term]:
        """Aim between the base's result and the synthesis."""
        maps = context.prepared.maps
        target = as_image(base_result + maps["share"] * (maps["synthesis"] - base_result))
        context.estimate = target
        weight = context.prepared.values["weight"] / context.grid.area / context.noise**2
        return [Term(IDENTITY, weight, target)]

    def train(self, lesson: Lesson) -> Iterator[TrainingStep]:
        """Learn a model from images with landmarks. It serves every scale, camera and noise."""
        from srr_plugins.priors.face.training import train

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

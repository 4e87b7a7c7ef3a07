"""The prior that borrows detail from a sharp picture of the same thing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from srr_core import (
    Context,
    DataSource,
    Extra,
    Image,
    Lesson,
    Loan,
    Observation,
    Prepared,
    Schedule,
    SrrError,
    Term,
    TrainingStep,
    as_image,
    parameter,
)
from srr_plugins.learning import require_training
from srr_plugins.modelfile import locate
from srr_plugins.priors.refinement import Refinement
from srr_plugins.sources.mean_face import MeanFace

NO_MATCH = "No reference matched the image, so this is the result without one."
_ROBUST_ROUNDS = 2
_MEAN_FACE_SHARE = 0.3  # of its detail, which is nobody's own


@dataclass(frozen=True)
class Clone(Refinement):
    """Detail from a sharp reference, wherever that agrees with the observation."""

    name = "clone"

    source: DataSource | None = parameter(None, doc="Where the sharp picture comes from.")
    form: Literal["learned", "robust"] = parameter(
        "learned", doc="Learned weights, or the Welsch norm, which needs no model."
    )
    model: str | Path = parameter(
        "default", doc='The learned weights: "default", or a model file that you trained.'
    )

    def borrow(self, observation: Observation) -> Prepared:
        """Have the source lay its picture on the output grid, and check that against the data."""
        if self.source is None:
            raise SrrError("The prior 'clone' has nothing to clone from: give a reference.")
        if self.form == "learned":
            from srr_plugins.networks import open_networks

            open_networks(self.model, "clone")  # A wrong name should not cost an alignment.
        return self.accept(self.source.lend(observation), observation)

    def accept(self, loan: Loan, observation: Observation) -> Prepared:
        """Return what the tiles need of a loan. Whatever its source believes, the data decide."""
        from srr_plugins.priors.clone.evidence import noise_floor
        from srr_plugins.priors.clone.trust import checked
        from srr_plugins.priors.gcrf.conditioning import describe_camera

        if loan.degradation:
            observation = observation.seen_by(loan.degradation)
        same_scene = not isinstance(self.source, MeanFace)
        image, trust = checked(loan, observation, same_scene)
        extras = {
            **loan.extras,
            "reference": Extra("intensity", image),
            "trust": Extra("map", trust),
        }
        if not trust.any():
            return Prepared(extras=extras, notices=[*loan.notices, NO_MATCH])
        observation.checkpoint()
        # The learned weights grade the trust by themselves, and only need to be let in.
        fade = 4 * np.minimum(trust, 0.25) if self.form == "learned" else trust**3
        camera = describe_camera(observation.degradation, observation.grid)
        return Prepared(
            maps={
                "trust": fade,
                "agreement": trust,
                "reference": image,
            },
            values={
                "noise_floor": noise_floor(image, trust),
                "camera": camera,
                "share": 1 if same_scene else _MEAN_FACE_SHARE,
            },
            extras=extras,
            notices=loan.notices,
            degradation=loan.degradation,
            files=loan.files,
        )

    def own_schedule(self, observation: Observation, prepared: Prepared) -> Schedule:
        """Return one round for the learned weights, and a few for the robust ones."""
        rounds = 1 if self.form == "learned" else _ROBUST_ROUNDS
        return Schedule(rounds, reach=8 + 2 * max(observation.grid.scale))

    def refine(self, context: Context, base: Image) -> Sequence[Term]:
        """Return terms that aim at the reference's edges and bars."""
        from srr_plugins.priors.clone.learned import learned_terms
        from srr_plugins.priors.clone.robust import robust_terms

        reference = admitted(context, base)
        if self.form == "robust":
            return robust_terms(context, base, reference)
        return learned_terms(self.model, context, base, reference)

    def train(self, lesson: Lesson) -> Iterator[TrainingStep]:
        """Learn the weights, on pairs that are made from the lesson's images."""
        require_training()
        if self.form != "learned":
            raise SrrError("The robust form has nothing to learn: set form to 'learned'.")
        from srr_plugins.priors.clone.training import train

        return train(self, lesson)

    def shipped_files(self) -> Sequence[Path]:
        """Return the model, if it is one of ours, and the base's files."""
        ours = self.form == "learned" and isinstance(self.model, str)
        return [*super().shipped_files(), *([locate(self.model, "clone")] if ours else [])]


def admitted(context: Context, base: Image) -> Image:
    """Return the reference, with the base's result in its place where it has no trust.

    Otherwise a filter at the rim of a trusted region would reach what lies beyond it.
    """
    maps = context.prepared.maps
    return as_image(base + np.minimum(8 * maps["agreement"], 1) * (maps["reference"] - base))

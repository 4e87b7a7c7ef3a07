"""The learned Gaussian conditional random field of the thesis's chapter 4."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from srr_core import (
    Context,
    Image,
    Lesson,
    Observation,
    Prepared,
    Prior,
    Schedule,
    SrrError,
    Term,
    TrainingStep,
    as_image,
    parameter,
)  # fmt: skip
from srr_plugins.learning import require_training
from srr_plugins.modelfile import locate
from srr_plugins.networks import Networks, open_networks
from srr_plugins.priors.clone.prior import Clone
from srr_plugins.priors.gcrf import guide
from srr_plugins.priors.gcrf.designs import DESIGNS, Design

# Training patches are resampled and so lack grain. This brings whole photographs to 95%.
_CALIBRATION = 1.1


@dataclass(frozen=True)
class Gcrf(Prior):
    """Weights and targets that were learned from sharp images. The best quality."""

    name = "gcrf"

    model: str | Path = parameter(
        "default", doc='"default", the faster "linear", or a model file that you trained.'
    )
    device: Literal["cpu", "gpu"] = parameter(
        "cpu", doc="Where the model runs. A GPU needs a GPU build of ONNX Runtime."
    )

    def prepare(self, observation: Observation) -> Prepared:
        """Describe the camera to the model."""
        camera = guide.describe_camera(observation.degradation, observation.grid)
        return Prepared(values={"camera": camera})

    def schedule(self, observation: Observation, prepared: Prepared) -> Schedule:
        """Return an opening round and the model's own."""
        design = _design(self._networks)
        scale = observation.grid.scale
        reach = design.reach + 6.5 * max(scale) + 1.5 * max(observation.degradation.reach(scale))
        return Schedule(1 + design.rounds, design.steps, reach)

    def terms(self, context: Context) -> Sequence[Term]:
        """Ask the model for this round's weights and target image."""
        state = context.state
        if context.round == 0:
            contrast = guide.local_contrast(context)
            state["guide"] = guide.guide_maps(context, contrast)[None]
            state["memory"] = context.prepared.values["camera"].reshape(1, -1, 1, 1)
            return guide.opening_terms(context, contrast)

        networks, padding = self._networks, guide.margins(context.grid)
        start, weights, state["memory"] = networks.run(
            str(context.round - 1),
            estimate=np.pad(context.estimate, padding, "edge")[None, None],
            pull=np.pad(context.data.back_projected_residual(context.estimate), padding)[
                None, None
            ],
            guide=state["guide"],
            memory=state["memory"],
        )
        context.estimate = target = as_image(guide.unpadded(start, context.grid)[0])
        design = _design(networks)
        pairs = zip(design.filters, guide.unpadded(weights, context.grid), strict=True)
        return [Term(f, weight, f(target) if design.targets else None) for f, weight in pairs]

    def uncertainty(self, context: Context) -> Image | None:
        """Return the learned error bars, if the model has any."""
        if "doubt" not in self._networks:
            return None
        (doubt,) = self._networks.run("doubt", **context.state)
        return as_image(guide.unpadded(doubt, context.grid)[0] * _CALIBRATION)

    def train(self, lesson: Lesson) -> Iterator[TrainingStep]:
        """Fine-tune this prior's model, or train its design afresh.

        The model "clone" stands for the weights by which a reference lends its detail.
        """
        if self.model == "clone":
            return Clone().train(lesson)
        require_training()
        from srr_plugins.priors.gcrf.training import train

        return train(self.model, lesson)

    def shipped_files(self) -> Sequence[Path]:
        """Return the model, if it is one of ours."""
        return [locate(self.model, "gcrf")] if isinstance(self.model, str) else []

    @property
    def _networks(self) -> Networks:
        return open_networks(self.model, "gcrf", self.device)


def _design(networks: Networks) -> Design:
    if (name := networks.header.get("design")) not in DESIGNS:
        raise SrrError(f"The model's design, {name!r}, is unknown here. Upgrade napari-srr.")
    return DESIGNS[name]

"""The learned Gaussian conditional random field of the thesis's chapter 4."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import numpy as np

from srr_core import (
    Array,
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
from srr_plugins.clone.prior import Clone
from srr_plugins.gcrf import guide
from srr_plugins.gcrf.model import Model, open_model
from srr_plugins.modelfile import locate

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
        design = self._model.design
        scale = observation.grid.scale
        reach = design.reach + 4 * max(scale) + 1.5 * max(observation.degradation.reach(scale))
        return Schedule(1 + design.rounds, design.steps, reach)

    def terms(self, context: Context) -> Sequence[Term]:
        """Ask the model for this round's weights and target image."""
        state, model = context.state, self._model
        if context.round == 0:
            contrast = guide.local_contrast(context)
            state["guide"] = guide.guide_maps(context, contrast)[None]
            state["memory"] = context.prepared.values["camera"].reshape(1, -1, 1, 1)
            return guide.opening_terms(context, contrast)

        padding = guide.margins(context.grid)
        start, weights, state["memory"] = model.run(
            str(context.round - 1),
            estimate=np.pad(context.estimate, padding, "edge")[None, None],
            pull=np.pad(context.data.pull(context.estimate), padding)[None, None],
            guide=state["guide"],
            memory=state["memory"],
        )
        context.estimate = target = as_image(_unpadded(start, context)[0])
        pairs = zip(model.design.filters, _unpadded(weights, context), strict=True)
        return [Term(f, weight, f(target) if model.design.targets else None) for f, weight in pairs]

    def uncertainty(self, context: Context) -> Image | None:
        """Return the learned error bars, if the model has any."""
        if "doubt" not in self._model.graphs:
            return None
        (doubt,) = self._model.run("doubt", **context.state)
        return as_image(_unpadded(doubt, context)[0] * _CALIBRATION)

    def train(self, lesson: Lesson) -> Iterator[TrainingStep]:
        """Fine-tune this prior's model, or train its design afresh.

        The model "clone" stands for the weights by which a reference lends its detail.
        """
        if self.model == "clone":
            return Clone().train(lesson)
        if not (find_spec("torch") and find_spec("onnx")):
            raise SrrError("Training needs PyTorch and ONNX: install napari-srr's extra 'train'.")
        from srr_plugins.gcrf.training import train

        return train(self.model, lesson)

    def shipped_files(self) -> Sequence[Path]:
        """Return the model, if it is one of ours."""
        return [locate(self.model, "gcrf")] if isinstance(self.model, str) else []

    @property
    def _model(self) -> Model:
        return open_model(self.model, self.device)


def _unpadded(batch: Array, context: Context) -> Array:
    (top, _), (left, _) = guide.margins(context.grid)
    height, width = context.grid.fine_shape
    return batch[0, :, top : top + height, left : left + width]

"""The learned prior for volumes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from srr_core import (
    IDENTITY,
    Context,
    DataTerm,
    Image,
    Lesson,
    Observation,
    Prepared,
    Prior,
    Schedule,
    Term,
    TrainingStep,
    as_image,
    enlarge,
    parameter,
)
from srr_plugins.learning import require_training
from srr_plugins.modelfile import locate
from srr_plugins.networks import open_networks
from srr_plugins.priors.volume.features import describe_psf, features
from srr_plugins.solvers.richardson_lucy import floor_of

_REACH = 16  # output voxels, besides those of the PSF
_APERTURE = 21  # input voxels, over which light is kept
_MAX_FLUX_CHANGE = 0.03
_HAZY = 16  # steps, which only widefield optics need


@dataclass(frozen=True)
class Volume(Prior):
    """A network that stops Richardson-Lucy voxel by voxel, and denoises it. For z-stacks."""

    name = "volume"
    dimensions = (3,)

    model: str | Path = parameter("default", doc='"default", or a model file that you trained.')
    strength: float = parameter(1.0, doc="More is smoother.", least=0.1, most=10)
    device: Literal["cpu", "gpu"] = parameter(
        "cpu", doc="Where the model runs. A GPU needs a GPU build of ONNX Runtime."
    )

    def prepare(self, observation: Observation) -> Prepared:
        """Describe the PSF to the network."""
        psf, steps = describe_psf(observation.degradation, observation.grid, observation.contrast)
        return Prepared(values={"psf": psf.reshape(1, -1, 1, 1), "steps": steps})

    def schedule(self, observation: Observation, prepared: Prepared) -> Schedule:
        """Return one round."""
        return Schedule(
            reach=_REACH + max(observation.degradation.reach(observation.grid.scale)) / 2
        )

    def terms(self, context: Context) -> Sequence[Term]:
        """Put the network's volume in place of the estimate, which leaves nothing to solve.

        The term matters only in a sum of priors, where it holds the result to that volume.
        """
        data, values = context.data, context.prepared.values
        floor = floor_of(data, context.floor)
        shown = features(
            data,
            context.estimate,
            context.noise * self.strength,
            floor,
            values["steps"],
            context.report,
        )
        networks = open_networks(self.model, "volume", self.device)
        (correction,) = networks.run("network", maps=shown.maps, psf=values["psf"])
        light = np.maximum(shown.base + shown.amplitude * correction[:, 0], 0)
        shown.last[shown.box] = light[shown.unpadded]
        # In a haze, the misfit may as well be due to light from beyond the stack.
        light = shown.last if values["steps"] > _HAZY else _as_bright(shown.last, data, floor)
        context.estimate = light + np.float32(floor)
        context.finished = True
        return [Term(IDENTITY, as_image(context.noise**-2.0), context.estimate)]

    def train(self, lesson: Lesson) -> Iterator[TrainingStep]:
        """Fine-tune this prior's model, or train afresh. The examples are sharp z-stacks."""
        require_training()
        from srr_plugins.priors.volume.training import train

        return train(self.model, lesson)

    def shipped_files(self) -> Sequence[Path]:
        """Return the model, if it is one of ours."""
        return [locate(self.model, "volume")] if isinstance(self.model, str) else []


def _as_bright(light: Image, data: DataTerm, floor: float) -> Image:
    """Scale the light to what was measured nearby, which the network keeps only roughly."""
    from scipy import ndimage

    measured, explained = (
        ndimage.uniform_filter(values * (data.weight > 0), _APERTURE)
        for values in (data.observed - np.float32(floor), data.operator.forward(light))
    )
    change = (measured - explained) / np.maximum(explained, 1e-3)
    return light * (1 + enlarge(change.clip(-_MAX_FLUX_CHANGE, _MAX_FLUX_CHANGE), data.grid))

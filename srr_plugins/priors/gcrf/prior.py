"""The learned Gaussian conditional random field of the thesis's chapter 4."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from srr_core import (
    IDENTITY,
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
    enlarge,
    parameter,
)
from srr_plugins.learning import require_training
from srr_plugins.modelfile import locate
from srr_plugins.networks import Networks, open_networks
from srr_plugins.priors.clone.prior import Clone
from srr_plugins.priors.derivatives import FIRST
from srr_plugins.priors.effort import demands
from srr_plugins.priors.gcrf import chroma, conditioning
from srr_plugins.priors.gcrf.architectures import ARCHITECTURES, Architecture

# Training patches are resampled and so lack grain. This brings whole photographs to 95%.
_CALIBRATION = 1.1
IDEAL = "ideal"
"""The model that stands in for the default one where the camera is fully known."""

_APERTURE = 5  # the sigma, in input pixels, over which light is kept
_PIXEL = 0.33  # the sigma of a bare sensor pixel, and a little more
_CLEAN = 12  # the contrast, over the noise, past which the noise's shape does not matter
_FIRM = 10  # times the data's weight, for a target that other terms should hardly move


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
    strength: float = parameter(
        1.0, doc="More is smoother, and less keeps more of the noise.", least=0.25, most=4
    )

    def prepare(self, observation: Observation) -> Prepared:
        """Choose the model, and describe the camera to it."""
        camera = conditioning.describe_camera(
            observation.degradation, observation.grid, observation.noise_shape
        )
        known = {"ideal": _ideal(observation), "background": observation.background}
        return Prepared(values={"camera": camera.reshape(1, -1, 1, 1), **known})

    def schedule(self, observation: Observation, prepared: Prepared) -> Schedule:
        """Return an opening round, the model's own and one that restores light. Chroma has one."""
        architecture, scale = _architecture(self._networks(prepared)), observation.grid.scale
        if observation.role == "chroma":
            return Schedule(1, architecture.steps, chroma.REACH * max(scale))
        reach = 6.5 * max(scale) + 1.5 * max(observation.degradation.reach(scale))
        factor, echo = demands(observation)
        # A cascade's targets make up for the very steps that it was trained with.
        steps = round(architecture.steps * (1 if architecture.targets else factor))
        rounds = 1 + architecture.rounds + (not prepared.values["ideal"])
        return Schedule(rounds, steps, architecture.reach + reach + echo)

    def terms(self, context: Context) -> Sequence[Term]:
        """Ask the model for this round's weights and target image."""
        if context.luma is not None:
            return self._chroma_terms(context, context.luma)
        state, networks = context.state, self._networks(context.prepared)
        architecture = _architecture(networks)
        if context.round == 0:
            # The networks' errors are a share of the local contrast, which is vast beside a star.
            bounds = context.floor, context.prepared.values["background"]
            context.floor = max((bound for bound in bounds if bound is not None), default=None)
            contrast = conditioning.local_contrast(context)
            state["guide"] = conditioning.maps(context, contrast)[None]
            state["memory"] = context.prepared.values["camera"][:, : architecture.camera_numbers]
            return conditioning.opening_terms(context, contrast)
        if context.round > architecture.rounds:
            return _closing_terms(context, state["terms"])

        padding = conditioning.margins(context.grid)
        residual = context.data.back_projected_residual(context.estimate)
        start, weights, state["memory"] = networks.run(
            str(context.round - 1),
            estimate=np.pad(context.estimate, padding, "edge")[None, None],
            pull=np.pad(residual, padding)[None, None],
            guide=state["guide"],
            memory=state["memory"],
        )
        context.estimate = target = as_image(conditioning.unpadded(start, context.grid)[0])
        pairs = zip(architecture.filters, conditioning.unpadded(weights, context.grid), strict=True)
        terms = [Term(f, w, f(target) if architecture.targets else None) for f, w in pairs]
        if context.round == architecture.rounds:
            state["terms"] = terms = _strengthened(terms, context, self.strength)
        return terms

    def _chroma_terms(self, context: Context, luma: Context) -> Sequence[Term]:
        networks = open_networks("default", "chroma", self.device)
        context.estimate, context.state["sigma"] = chroma.restore(
            networks, context, luma, context.prepared.values["camera"], self.strength
        )
        context.finished = True
        return [Term(IDENTITY, _FIRM / context.grid.area / context.noise**2, context.estimate)]

    def uncertainty(self, context: Context) -> Image | None:
        """Return the learned error bars, if the model has any."""
        if "doubt" not in (networks := self._networks(context.prepared)):
            return None
        if context.luma is not None:
            return as_image(np.exp(enlarge(np.log(context.state["sigma"]), context.grid)))
        (sigma,) = networks.run("doubt", **context.state)
        return as_image(conditioning.unpadded(sigma, context.grid)[0] * _CALIBRATION)

    def train(self, lesson: Lesson) -> Iterator[TrainingStep]:
        """Fine-tune this prior's model, or train its design afresh.

        The model "clone" stands for the weights by which a reference lends its detail.
        """
        if self.model == "clone":
            return Clone().train(lesson)
        require_training()
        from srr_plugins.priors.gcrf.training import train

        ideal = self.model == "default" and lesson.noise is not None and lesson.degradation
        return train(IDEAL if ideal else self.model, lesson)

    def shipped_files(self) -> Sequence[Path]:
        """Return the chroma's model, and the luma's if they are ours."""
        names = (self.model, IDEAL) if self.model == "default" else (self.model,)
        ours = [locate(name, "gcrf") for name in names if isinstance(name, str)]
        return [*ours, locate("default", "chroma")]

    def _networks(self, prepared: Prepared) -> Networks:
        ideal = self.model == "default" and prepared.values["ideal"]
        return open_networks(IDEAL if ideal else self.model, "gcrf", self.device)


def _ideal(observation: Observation) -> bool:
    """Return whether the noise is white, stated or slight, and the PSF is known or has no blur."""
    degradation, grid, shape = observation.degradation, observation.grid, observation.noise_shape
    sharp = degradation.footprint(grid).sigmas()[-1] < _PIXEL * max(grid.scale)
    white = shape is None or shape.white or observation.contrast > _CLEAN
    return white and bool(sharp or not degradation.doubt)


def _architecture(networks: Networks) -> Architecture:
    if (name := networks.header.get("design")) not in ARCHITECTURES:
        raise SrrError(f"The model's design, {name!r}, is unknown here. Upgrade napari-srr.")
    return ARCHITECTURES[name]


def _closing_terms(context: Context, terms: Sequence[Term]) -> list[Term]:
    """Add the missing light to the estimate, and to the targets. Nothing is left to solve."""
    light = _missing_light(context)
    context.estimate, context.finished = context.estimate + light, True
    return [t if t.target is None else replace(t, target=t.target + t.filter(light)) for t in terms]


def _missing_light(context: Context) -> Image:
    """Return the light by which the estimate falls short of the data, over some input pixels.

    A network's small bias is a large share of a dim field. The light goes where the contrast is,
    so that the error of a star stays out of the sky.
    """
    data = context.data
    contrast = conditioning.input_contrast(data.observed, data.noise)
    misfit = np.where(data.weight > 0, data.misfit(context.estimate), 0)
    share = conditioning.smoothed(misfit / conditioning.smoothed(contrast, _APERTURE), _APERTURE)
    return enlarge(contrast * share, context.grid)


def _strengthened(terms: list[Term], context: Context, strength: float) -> list[Term]:
    """Weaken the last round's terms, or add smoothing that spares the strongest edges.

    Only this one quadratic problem changes, so the result varies steadily with the strength.
    """
    if strength == 1:
        return terms
    if strength < 1:
        return [replace(term, weight=term.weight * strength**3) for term in terms]
    # Against the weights that hold a pixel, this smooths over up to one input pixel.
    held = terms[0].weight * context.grid.area + 1 / context.noise**2
    edge = conditioning.local_contrast(context) / math.sqrt(context.grid.area)
    return terms + [
        Term(f, as_image((strength - 1) / 3 * held / (1 + (f(context.estimate) / edge) ** 2)))
        for f in FIRST[:2]
    ]

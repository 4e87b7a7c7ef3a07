"""A training loop with a time budget, which can be stopped and resumed."""

import copy
import hashlib
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from srr_core import Array, Lesson, SrrError, TrainingStep
from srr_plugins.learning.muon import Muon
from srr_plugins.modelfile import load_model, save_model

_SECONDS_BETWEEN_CHECKPOINTS = 120
_LONGEST_STEP = 10  # seconds; a laptop that sleeps does not use up the budget
_WARM_STEPS = 50


def weights_of(network: nn.Module) -> dict[str, Array]:
    """Return a network's parameters, for a model file."""
    return {name: value.numpy().copy() for name, value in network.state_dict().items()}


def restore(network: nn.Module, weights: Mapping[str, Array]) -> None:
    """Load what `weights_of` returned."""
    try:
        network.load_state_dict({name: torch.from_numpy(value) for name, value in weights.items()})
    except RuntimeError as error:
        raise SrrError(
            "The model's weights do not fit this network. Train from a shipped model instead."
        ) from error


def split(lesson: Lesson) -> tuple[list[Array], list[Array]]:
    """Hold out every twelfth image or, of a few images, the last quarter of the first."""
    images = [example.image for example in lesson.examples if np.ptp(example.image) > 0]
    for example in lesson.examples:
        if min(example.image.shape) < 32 or not np.isfinite(example.image).all():
            raise SrrError(
                f"{example.name} has NaN in it, or is smaller than 32 x 32. Leave it out."
            )
    if not images:
        raise SrrError("There is nothing to learn from: give at least one image that is not blank.")
    if len(images) < 6:
        cut = len(images[0]) * 3 // 4
        return [images[0][:cut], *images[1:]], [images[0][cut:]]
    return [image for k, image in enumerate(images) if k % 12 != 5], images[5::12]


class Fit[N: nn.Module]:
    """Minimises a loss until the lesson's time is up, at a rate that falls linearly to zero.

    Parameters whose names end in "matrix" take Muon's orthogonalised steps, the others Adam's.
    """

    def __init__(self, network: N, lesson: Lesson, rate: float) -> None:
        self.network, self.average = network, copy.deepcopy(network).requires_grad_(False)
        self._lesson, self._rate, self._start = lesson, rate, copy.deepcopy(self.average)
        self._checkpoint = lesson.output.with_name(lesson.output.name + ".checkpoint")
        named = list(network.named_parameters())
        others = [p for name, p in named if not name.endswith("matrix")]
        self._optimisers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(others, betas=(0.9, 0.99), weight_decay=0, fused=True)
        ]
        if matrices := [p for name, p in named if name.endswith("matrix")]:
            self._optimisers.append(Muon(matrices, weight_decay=0.05))
        self.steps, self.seconds = 0, 0.0
        if self._checkpoint.exists():
            self._resume()

    @property
    def header(self) -> dict[str, float]:
        """What a model file says of its training."""
        return {"steps": self.steps, "minutes": round(self.seconds / 60, 1)}

    def run(
        self,
        loss: Callable[[N, np.random.Generator], Tensor],
        validate: Callable[[N], Mapping[str, float]],
        save: Callable[[N], None],
    ) -> Iterator[TrainingStep]:
        """Train, validate and `save` the running average of the weights, and yield each step.

        The first figure of `validate` is the score in dB that is compared with the start's.
        However the run ends, the model so far is saved. Only a finished one drops its checkpoint.
        """
        budget, kept, finished = self._lesson.minutes * 60, self.seconds, False
        try:
            while self.seconds < budget:
                began = time.monotonic()
                value = self._step(loss, 1 - self.seconds / budget)
                figures: Mapping[str, float] = {}
                if self.seconds - kept > min(_SECONDS_BETWEEN_CHECKPOINTS, max(budget / 5, 10)):
                    kept, figures = self.seconds, validate(self.average)
                    self._keep()
                self.seconds += min(time.monotonic() - began, _LONGEST_STEP)
                yield TrainingStep(min(self.seconds / budget, 0.999), value, figures, self.steps)
            finished = True
        finally:
            if self.steps:
                self._keep()
                save(self.average)
            if finished:
                self._checkpoint.unlink(missing_ok=True)
        before, after = (next(iter(validate(n).values())) for n in (self._start, self.average))
        yield TrainingStep(0.999, steps=self.steps, gain=after - before)

    def _step(self, loss: Callable[[N, np.random.Generator], Tensor], left: float) -> float:
        value = loss(self.network, np.random.default_rng([self._lesson.seed, self.steps]))
        self.steps += 1
        self.network.zero_grad()
        value.backward()
        if torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True).isfinite():
            for optimiser in self._optimisers:
                optimiser.param_groups[0]["lr"] = (
                    self._rate * left * min(1, self.steps / _WARM_STEPS)
                )
                optimiser.step()
            with torch.no_grad():
                for mean, latest in zip(
                    self.average.parameters(), self.network.parameters(), strict=True
                ):
                    mean.lerp_(latest, max(1 / 500, min(1, 20 / self.steps)))
        return float(value.detach())

    def _identity(self) -> str:
        """Return a digest of all that a resumed run must share with its first stretch."""
        lesson = self._lesson
        shapes = [(name, tuple(p.shape)) for name, p in self.network.named_parameters()]
        examples = [(example.name, example.image.shape) for example in lesson.examples]
        told = (shapes, examples, lesson.scale, lesson.degradation, lesson.noise, lesson.seed)
        return hashlib.sha256(repr(told).encode()).hexdigest()

    def _keep(self) -> None:
        arrays = {f"network/{name}": value for name, value in weights_of(self.network).items()}
        arrays |= {f"average/{name}": value for name, value in weights_of(self.average).items()}
        for number, optimiser in enumerate(self._optimisers):
            for index, state in optimiser.state_dict()["state"].items():
                arrays |= {f"{number}/{index}/{key}": value.numpy() for key, value in state.items()}
        header = {"lesson": self._identity(), "steps": self.steps, "seconds": self.seconds}
        save_model(self._checkpoint, "checkpoint", header, arrays)

    def _resume(self) -> None:
        header, arrays = load_model(self._checkpoint, "checkpoint")
        if header["lesson"] != self._identity():
            raise SrrError(
                f"{self._checkpoint.name} belongs to a run with other images or settings. "
                "Repeat those to resume it, or choose another output."
            )
        self.steps, self.seconds = header["steps"], header["seconds"]
        groups: dict[str, dict[str, Array]] = {}
        for name, value in arrays.items():
            group, _, key = name.rpartition("/")
            groups.setdefault(group, {})[key] = value
        restore(self.network, groups.pop("network"))
        restore(self.average, groups.pop("average"))
        for number, optimiser in enumerate(self._optimisers):
            state: dict[int, Any] = {
                int(name.split("/")[1]): {key: torch.from_numpy(v) for key, v in group.items()}
                for name, group in groups.items()
                if name.startswith(f"{number}/")
            }
            optimiser.load_state_dict({**optimiser.state_dict(), "state": state})

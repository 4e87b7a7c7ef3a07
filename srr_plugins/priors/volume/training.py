"""Training the network for volumes on simulated stacks."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from srr_core import Array, Lesson, TrainingStep
from srr_plugins.learning.fit import Fit, restore, weights_of
from srr_plugins.learning.layers import channels_last, export, mixed_precision
from srr_plugins.modelfile import load_model, locate, save_model
from srr_plugins.priors.volume.features import CHANNELS, PSF_NUMBERS
from srr_plugins.priors.volume.network import Network
from srr_plugins.priors.volume.simulation import SHAPE, draw

type Arrays = dict[str, Array]
type Batch = dict[str, Tensor]

_CROP, _BATCH, _HELD_OUT = 64, 2, 12
_FIRST, _POOL = 8, 300
_STEPS_PER_DRAW = 12  # A sample costs more than a step, so each serves often.
_RATES = 1.5e-3, 2e-4  # from nothing, and in fine-tuning


def train(model: str | Path, lesson: Lesson, rate: float = 0) -> Iterator[TrainingStep]:
    """Fine-tune `model`, or train afresh, on generated specimens and the lesson's stacks."""
    torch.manual_seed(lesson.seed)
    network, stacks = Network(), [example.image for example in lesson.examples]
    if not lesson.fresh:
        restore(network, load_model(locate(model, "volume"), "volume", "weights/")[1])
    fit, pool = Fit(network, lesson, rate or _RATES[not lesson.fresh]), deque[Arrays](maxlen=_POOL)

    def step(network: Network, rng: np.random.Generator) -> Tensor:
        while len(pool) < _FIRST:
            pool.extend(draw(rng, stacks))
        if fit.steps % _STEPS_PER_DRAW == 0:
            pool.extend(draw(rng, stacks))
        return loss(network, _batch([pool[k] for k in rng.integers(len(pool), size=_BATCH)]))

    def save(network: Network) -> None:
        save_model(lesson.output, "volume", fit.header, model_arrays(network))

    yield from fit.run(step, validate, save)
    yield TrainingStep(1, figures=validate(fit.average))


def _batch(samples: Sequence[Arrays]) -> Batch:
    return {
        key: torch.from_numpy(np.stack([s[key] for s in samples])).float() for key in samples[0]
    }


def loss(network: Network, batch: Batch) -> Tensor:
    """Return the loss on a random view of each sample. Like decibels, it is logarithmic."""
    squared, relative, flux = _errors(network, batch | {"voxels": _augmented(batch["voxels"])})
    # Without the second term, dim parts and the surroundings of bright objects would be neglected.
    terms = (squared + 0.01).log() + 0.2 * (relative + 0.002).log()
    return (terms + 0.02 * (flux / 0.01).square().log1p()).mean()


@torch.no_grad()
def validate(network: Network) -> dict[str, float]:
    """Return figures on generated samples that no training sees."""
    rows = [_errors(network, _batch([sample])) for sample in _held_out(_HELD_OUT)]
    squared, relative, flux = map(torch.cat, zip(*rows, strict=True))
    return {
        "dB over Richardson-Lucy": float(-10 * squared.log10().mean()),
        "dB of relative error": float(10 * relative.log10().mean()),
        "% of light changed": float(100 * flux.abs().mean()),
    }


def model_arrays(network: Network) -> dict[str, Array]:
    """Return what a model file holds: the graph that runs, and the weights to train on from."""
    inputs = {"maps": torch.zeros(8, CHANNELS, 16, 16), "psf": torch.zeros(1, PSF_NUMBERS, 1, 1)}
    weights = {f"weights/{name}": value for name, value in weights_of(network).items()}
    return weights | {"graphs/network": export(network, inputs, ["correction"], batched=["maps"])}


@cache
def _held_out(count: int) -> list[Arrays]:
    return [s for k in range(count) for s in draw(np.random.default_rng([k, 0, 1]), ())]


def _augmented(voxels: Tensor) -> Tensor:
    """Crop, flip and transpose a batch at random. It keeps to the blocks of 2 x 2."""
    (depth, side, _), coins = SHAPE, torch.rand(4) < 0.5
    starts = 2 * torch.randint((side - _CROP) // 2 + 1, (2, 1))
    z, lines = torch.arange(depth), torch.arange(_CROP) + starts
    z, (y, x) = z.where(coins[0], z.flip(0)), lines.where(coins[1:3, None], lines.flip(1))
    plane = y[:, None] * side + x
    return voxels.flatten(1, 3)[:, z[:, None, None] * side**2 + plane.where(coins[3], plane.T)]


def _errors(network: Network, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    """Return each sample's squared error, the same relative to the amplitude, and flux error."""
    voxels = batch["voxels"]
    maps = channels_last(voxels.flatten(0, 1)[..., :CHANNELS].permute(0, 3, 1, 2))
    with mixed_precision(torch.is_grad_enabled()):
        correction = network(maps, batch["psf"])
    answer, amplitude = voxels.flatten(1, 3)[..., CHANNELS:].unbind(-1)
    relative = correction.reshape(answer.shape) - answer
    error = relative * amplitude
    return error.square().mean(1), relative.square().mean(1), error.mean(1) / batch["light"][:, 0]

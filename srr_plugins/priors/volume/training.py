"""Training the network for volumes on simulated stacks."""

from collections import deque
from collections.abc import Iterator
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
from srr_plugins.priors.volume.simulation import Block, block

_CROP, _BATCH, _HELD_OUT = (16, 40, 40), 5, 16
_POOL, _STEPS_PER_BLOCK = 150, 8  # A block costs two steps, so each is cropped many times.


def train(model: str | Path, lesson: Lesson) -> Iterator[TrainingStep]:
    """Fine-tune `model`, or train afresh, on generated specimens and the lesson's stacks."""
    torch.manual_seed(lesson.seed)
    network, stacks = Network(), [example.image for example in lesson.examples]
    if not lesson.fresh:
        restore(network, load_model(locate(model, "volume"), "volume", "weights/")[1])
    fit = Fit(network, lesson, 2e-3 if lesson.fresh else 4e-4)
    held_out = [block(np.random.default_rng([k, 0, 1]), ()) for k in range(_HELD_OUT)]
    pool: deque[Block] = deque(maxlen=_POOL)

    def loss(network: Network, rng: np.random.Generator) -> Tensor:
        if len(pool) < 30 or fit.steps % _STEPS_PER_BLOCK == 0:
            pool.append(block(rng, stacks))
        batch = [pool[k] for k in rng.integers(len(pool), size=_BATCH)]
        errors, spread = _errors(network, [_cropped(rng, b.maps) for b in batch], batch)
        # Logarithms, as decibels are. The second term keeps dim parts from being neglected.
        least = 0.02 * torch.tensor([b.error for b in batch])
        absolute = (errors.square().mean(1) + least).log()
        return (absolute + 0.1 * ((errors / spread).square().mean(1) + 0.002).log()).mean()

    @torch.no_grad()
    def validate(network: Network) -> dict[str, float]:
        errors = [float(_errors(network, [b.maps], [b])[0].square().mean()) for b in held_out]
        gains = 10 * np.log10(np.divide([b.error for b in held_out], errors))
        return {"dB over Richardson-Lucy": float(gains.mean())}

    def save(network: Network) -> None:
        header = {"steps": fit.steps, "minutes": round(fit.seconds / 60, 1)}
        save_model(lesson.output, "volume", header, model_arrays(network))

    yield from fit.run(loss, validate, save)
    yield TrainingStep(1, figures=validate(fit.average))


def model_arrays(network: Network) -> dict[str, Array]:
    """Return what a model file holds: the graph that runs, and the weights to train on from."""
    inputs = {
        "maps": torch.zeros(8, CHANNELS, 16, 16),
        "spread": torch.ones(8, 1, 16, 16),
        "psf": torch.zeros(1, PSF_NUMBERS, 1, 1),
    }
    weights = {f"weights/{name}": value for name, value in weights_of(network).items()}
    return weights | {
        "graphs/network": export(network, inputs, ["volume"], batched=["maps", "spread"])
    }


def _cropped(rng: np.random.Generator, maps: Array) -> Array:
    """Return a random part of a block, turned at random. It keeps to the blocks of 2 x 2."""
    depth, rows, cols = _CROP
    z = rng.integers(len(maps) - depth + 1)
    y, x = 2 * rng.integers(-4, (maps.shape[2] - rows) // 2 + 5, size=2).clip(
        0, (maps.shape[2] - rows) // 2
    )
    part: Array = maps[z : z + depth, :, y : y + rows, x : x + cols]
    part = np.flip(part, tuple(axis for axis in (0, 2, 3) if rng.random() < 0.5))
    return part.swapaxes(2, 3) if rng.random() < 0.5 else part


def _errors(network: Network, parts: list[Array], blocks: list[Block]) -> tuple[Tensor, Tensor]:
    """Return the error and the local spread of each voxel, with a row for each part."""
    maps = torch.from_numpy(np.concatenate(parts))
    psf = torch.from_numpy(np.stack([b.psf for b in blocks]))
    answer, spread = maps[:, -2:-1], maps[:, -1:]
    with mixed_precision(torch.is_grad_enabled()):
        errors = network(channels_last(maps[:, :CHANNELS]), spread, psf) - answer
    return errors.reshape(len(parts), -1), spread.reshape(len(parts), -1)

"""How well a regressor reconstructs a batch of samples."""

from collections.abc import Sequence
from itertools import batched

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from srr_plugins.learning.scenes import RANGE
from srr_plugins.learning.solve import back_projected_residual, solve, stacked
from srr_plugins.priors.gcrf.architectures import ARCHITECTURES
from srr_plugins.priors.gcrf.conditioning import CONTRAST, DATA_WEIGHT
from srr_plugins.priors.gcrf.networks import Regressor
from srr_plugins.priors.gcrf.samples import TrainingSample

type Batch = Sequence[TrainingSample]

_EMISSIVE = 0.35  # The gradients of such scenes are larger, and would drown out the others'.


def unrolled(network: Regressor, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    """Run all rounds. Return the errors of the result and each start, the maps, the memory."""
    architecture, data = ARCHITECTURES[network.design], [s.context.data for s in batch]
    estimate = stacked([s.context.estimate for s in batch])
    maps = stacked([s.maps for s in batch])
    memory = stacked([s.camera[: architecture.camera_numbers, None, None] for s in batch])
    starts = []
    for regress in network.rounds:
        residual = back_projected_residual(data, estimate)
        start, weights, memory = regress(estimate, residual, maps, memory)
        towards = start if architecture.targets else None
        estimate = solve(data, architecture.filters, architecture.steps, start, weights, towards)
        starts.append(start)
    return torch.cat([estimate, *starts], 1) - stacked([s.truth for s in batch]), maps, memory


def loss(network: Regressor, batch: Batch) -> Tensor:
    """Return the result's error (4.19), with penalties for what a scientist would mind besides."""
    errors, maps, memory = unrolled(network, batch)
    error, scored = errors[:, :1], stacked([s.scored for s in batch])
    baseline = torch.tensor([s.baseline for s in batch])[:, None]
    rms = ((scored * errors**2).mean((2, 3)) / baseline**2 + 1e-3).sqrt()
    # Targets that are good images themselves keep the result from depending on the solver.
    each = 3 * torch.asinh((rms[:, 0] + 0.04 * rms[:, 1:].mean(1)) / 3)
    each = each + 0.015 * _visible(batch, error, maps)
    total = torch.zeros(())
    for sample, own, miss, contrast in zip(
        batch, each, error * scored, maps[:, CONTRAST], strict=True
    ):
        if sample.emissive:
            own = _EMISSIVE * (own + _photometric(sample, miss, contrast))
        total = total + 2 * own / len(batch)
    if network.doubt is not None:
        # The pinball loss makes 1.96 standard deviations the 95th percentile of the error.
        past = error.detach().abs() - 1.96 * network.doubt(maps, memory.detach())
        pinball = scored * torch.maximum(0.95 * past, -0.05 * past)
        total = total + 0.5 * (pinball / _typical(maps, CONTRAST)).mean()
    return total


def _visible(batch: Batch, error: Tensor, maps: Tensor) -> Tensor:
    """Penalise errors that the camera would see: small beside a bright spot, not its noise."""
    data, zero = [s.context.data for s in batch], torch.zeros_like(error)
    seen = back_projected_residual(data, zero) - back_projected_residual(data, error)
    return ((seen / _typical(maps, DATA_WEIGHT)) ** 2).mean((1, 2, 3)).log1p()


def _photometric(sample: TrainingSample, error: Tensor, contrast: Tensor) -> Tensor:
    """Penalise what least squares accepts around spots: lost flux, dark rings and a rough sky."""
    truth, seen = (
        torch.from_numpy(sample.truth)[None],
        1 + float(sample.context.data.observed.std()),
    )
    near = functional.max_pool2d(truth, 9, 1, 4) > truth.median() + 1.5
    data = sample.context.data
    noise = np.average(data.misfit(sample.truth), weights=data.weight > 0)
    flux = (error * near).mean().abs() + 2 * (error.mean() - float(noise)).abs()
    below = (-functional.max_pool2d(-truth, 13, 1, 6) - truth - error - 0.5).relu() / seen
    local = error / functional.interpolate(contrast[None, None], scale_factor=2)[0]
    penalty = 1.5 * flux / seen + 3 * ((below**2).mean() + 1e-5).sqrt()
    return torch.asinh(penalty + 0.3 * (local**2).log1p().mean())


def _typical(maps: Tensor, channel: int) -> Tensor:
    return maps[:, channel, None].mean((2, 3), keepdim=True)


def score(network: Regressor, samples: Batch) -> float:
    """Return the mean PSNR over held-out patches, in which flat ones count for at most 48 dB."""
    squares = []
    with torch.no_grad():
        for batch in batched(samples, 8, strict=False):
            errors = unrolled(network.eval(), batch)[0][:, 0].numpy()
            pairs = zip(batch, errors, strict=True)
            squares += [np.mean(s.scored * (s.unit * error) ** 2) + 1 for s, error in pairs]
    return float(np.mean(10 * np.log10(RANGE**2 / np.array(squares))))

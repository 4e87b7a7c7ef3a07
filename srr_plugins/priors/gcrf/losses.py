"""How well a regressor reconstructs a batch of exercises."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from srr_plugins.learning.solve import pull, solve, stacked
from srr_plugins.priors.gcrf.designs import DESIGNS
from srr_plugins.priors.gcrf.exercises import Exercise
from srr_plugins.priors.gcrf.guide import CONTRAST, DATA_WEIGHT
from srr_plugins.priors.gcrf.networks import Regressor
from srr_plugins.priors.gcrf.scenes import RANGE


def unrolled(network: Regressor, batch: Sequence[Exercise]) -> tuple[Tensor, Tensor, Tensor]:
    """Run all rounds. Return the errors of the result and each start, the guide, the memory."""
    design, data = DESIGNS[network.design], [e.context.data for e in batch]
    estimate = stacked([e.context.estimate for e in batch])
    guide = stacked([e.guide for e in batch])
    memory = stacked([e.camera[:, None, None] for e in batch])
    starts = []
    for regress in network.rounds:
        start, weights, memory = regress(estimate, pull(data, estimate), guide, memory)
        towards = start if design.targets else None
        estimate = solve(data, design.filters, design.steps, start, weights, towards)
        starts.append(start)
    return torch.cat([estimate, *starts], 1) - stacked([e.truth for e in batch]), guide, memory


def loss(network: Regressor, batch: Sequence[Exercise]) -> Tensor:
    """Return the result's error (4.19), with charges for what a scientist would mind besides."""
    errors, guide, memory = unrolled(network, batch)
    error, scored = errors[:, :1], stacked([e.scored for e in batch])
    spread = ((scored * errors**2).mean((2, 3)) + 1e-3).sqrt()
    # Targets that are good images themselves keep the result from depending on the solver.
    total = (spread[:, 0] + 0.04 * spread[:, 1:].mean(1)) / torch.tensor([e.par for e in batch])
    total = total.mean() + 0.015 * _visible(batch, error, guide)
    for task, miss in zip(batch, error * scored, strict=True):
        if task.spots:
            total = total + _lost_flux(task, miss) / len(batch)
    if network.doubt is not None:
        # The pinball loss makes 1.96 standard deviations the 95th percentile of the error.
        past = error.detach().abs() - 1.96 * network.doubt(guide, memory.detach())
        pinball = scored * torch.maximum(0.95 * past, -0.05 * past)
        total = total + (pinball / _typical(guide, CONTRAST)).mean()
    return total


def _visible(batch: Sequence[Exercise], error: Tensor, guide: Tensor) -> Tensor:
    """Charge for errors that the camera would see: small beside a bright spot, not its noise."""
    data, truth = [e.context.data for e in batch], stacked([e.truth for e in batch])
    seen = (pull(data, truth) - pull(data, truth + error)) / _typical(guide, DATA_WEIGHT)
    return (seen**2).mean((1, 2, 3)).log1p().mean()


def _lost_flux(task: Exercise, error: Tensor) -> Tensor:
    """Charge for flux lost in apertures around spots, which least squares alone would shrink."""
    truth = torch.from_numpy(task.truth)[None]
    near = functional.max_pool2d(truth, 9, 1, 4) > truth.median() + 1.5
    return (error * near).mean().abs() / task.par


def _typical(guide: Tensor, channel: int) -> Tensor:
    return guide[:, channel, None].mean((2, 3), keepdim=True)


def score(network: Regressor, exam: Sequence[Exercise]) -> float:
    """Return the mean PSNR over held-out patches, in which flat ones count for at most 48 dB."""
    scores = []
    with torch.no_grad():
        for first in range(0, len(exam), 8):
            batch = exam[first : first + 8]
            errors = unrolled(network.eval(), batch)[0][:, 0].numpy()
            scores += [
                np.mean(e.scored * (e.noise * x) ** 2) + 1
                for e, x in zip(batch, errors, strict=True)
            ]
    return float(np.mean(10 * np.log10(RANGE**2 / np.array(scores))))

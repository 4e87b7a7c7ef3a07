"""Learning a GCRF from sharp images, by the error of its own reconstructions (4.19)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from srr_core import Array, Lesson, Sample, TrainingStep
from srr_plugins.gcrf.designs import DESIGNS
from srr_plugins.gcrf.exercises import Exercise, exercise
from srr_plugins.gcrf.guide import CAMERA_NUMBERS, GUIDE_CHANNELS
from srr_plugins.gcrf.networks import Regressor
from srr_plugins.gcrf.scenes import RANGE, Album
from srr_plugins.learning.fit import Fit, restore, split, weights_of
from srr_plugins.learning.layers import export
from srr_plugins.learning.solve import pull, solve, stacked
from srr_plugins.modelfile import SHIPPED, load_model, locate, save_model

_NAMES = {"cascade": "default", "linear": "linear"}
_RATES = {"cascade": (1e-3, 2e-4), "linear": (3e-2, 1e-2)}  # from nothing, and in fine-tuning
_SIDE, _BATCH = 72, 8  # 72 output pixels hold whole input pixels at the scales 2, 3, 4, 6 and 8


def train(model: str | Path, lesson: Lesson) -> Iterator[TrainingStep]:
    """Fine-tune `model`, or train its design from nothing, and compare with the shipped one."""
    torch.manual_seed(lesson.seed)
    designs = {name: design for design, name in _NAMES.items()}
    network = Regressor(designs[str(model)]) if lesson.fresh and model in designs else _load(model)
    if lesson.fresh:
        network = Regressor(network.design)
    steps = DESIGNS[network.design].steps
    if lesson.degradation:
        lesson = replace(
            lesson, degradation=lesson.degradation.prepare(Sample((), (), (lesson.scale or 2,) * 2))
        )
    learned, held_out = (Album(images, lesson.fresh) for images in split(lesson))
    rng = np.random.default_rng(lesson.seed)
    exam = [exercise(held_out, lesson, rng, 96, steps, drawn=False) for _ in range(64)]

    def loss(network: Regressor, rng: np.random.Generator) -> Tensor:
        return _loss(network, [exercise(learned, lesson, rng, _SIDE, steps) for _ in range(_BATCH)])

    def validate(network: Regressor) -> dict[str, float]:
        return {"this model, dB": _score(network, exam)}

    fit = Fit(network, lesson, _RATES[network.design][not lesson.fresh])

    def save(network: Regressor) -> None:
        header = {
            "design": network.design,
            "steps": fit.steps,
            "minutes": round(fit.seconds / 60, 1),
        }
        weights = {f"weights/{name}": value for name, value in weights_of(network).items()}
        save_model(lesson.output, "gcrf", header, weights | _graphs(network))

    yield from fit.run(loss, validate, save)
    figures = validate(fit.average)
    if (SHIPPED / f"gcrf-{_NAMES[network.design]}.npz").exists():
        figures["shipped model, dB"] = _score(_load(_NAMES[network.design]), exam)
    yield TrainingStep(1, figures=figures)


def _load(model: str | Path) -> Regressor:
    header, weights = load_model(locate(model, "gcrf"), "gcrf", "weights/")
    network = Regressor(header["design"])
    restore(network, weights)
    return network


def _reconstruct(network: Regressor, batch: Sequence[Exercise]) -> tuple[Tensor, Tensor, Tensor]:
    """Run all rounds. Return the errors of the result and of each start, the guide, the memory."""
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


def _loss(network: Regressor, batch: Sequence[Exercise]) -> Tensor:
    errors, guide, memory = _reconstruct(network, batch)
    error = errors[:, :1]
    scored, par = stacked([e.scored for e in batch]), torch.tensor([e.par for e in batch])
    spread = ((scored * errors**2).mean((2, 3)) + 1e-3).sqrt()
    # Targets that are good images themselves keep the result from depending on the solver.
    loss = (spread[:, 0] + 0.04 * spread[:, 1:].mean(1)) / par
    for index, task in enumerate(batch):
        if task.spots:
            # Least squares alone would shrink dim spots: charge for the flux lost in an aperture.
            truth = torch.from_numpy(task.truth)[None]
            near = functional.max_pool2d(truth, 9, 1, 4) > truth.median() + 1.5
            lost = (error[index] * scored[index] * near).mean()
            loss = loss + lost.abs() / task.par / len(batch)
    if network.doubt is not None:
        # The pinball loss makes 1.96 standard deviations the 95th percentile of the error.
        miss = error.detach().abs() - 1.96 * network.doubt(guide, memory.detach())
        pinball = (
            scored * torch.maximum(0.95 * miss, -0.05 * miss) / (guide[:, :1].mean((2, 3), True))
        )
        loss = loss + pinball.mean()
    return loss.mean()


def _score(network: Regressor, exam: Sequence[Exercise]) -> float:
    """Return the mean PSNR over held-out patches, in which flat ones count for at most 48 dB."""
    scores = []
    with torch.no_grad():
        for first in range(0, len(exam), 8):
            batch = exam[first : first + 8]
            errors = _reconstruct(network.eval(), batch)[0][:, 0].numpy()
            scores += [
                np.mean(e.scored * (e.noise * x) ** 2) + 1
                for e, x in zip(batch, errors, strict=True)
            ]
    return float(np.mean(10 * np.log10(RANGE**2 / np.array(scores))))


def _graphs(network: Regressor) -> dict[str, Array]:
    """Return an ONNX graph for each round, and one for the error bars if there are any."""
    image, guide = torch.zeros(1, 1, 16, 16), torch.ones(1, GUIDE_CHANNELS, 8, 8)
    inputs = {"estimate": image, "pull": image + 0, "guide": guide}
    memory, graphs = torch.zeros(1, CAMERA_NUMBERS, 1, 1), {}
    for index, regress in enumerate(network.eval().rounds):
        outputs = ["start", "weights", "next"]
        graphs[f"graphs/{index}"] = export(regress, inputs | {"memory": memory}, outputs)
        memory = regress(*inputs.values(), memory)[2].detach()
    if network.doubt is not None:
        graphs["graphs/doubt"] = export(
            network.doubt, {"guide": guide, "memory": memory}, ["doubt"]
        )
    return graphs

"""Learning a GCRF from sharp images, by the error of its own reconstructions (4.19)."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from srr_core import Array, Lesson, Sample, TrainingStep
from srr_plugins.learning.fit import Fit, restore, split, weights_of
from srr_plugins.learning.layers import export
from srr_plugins.modelfile import load_model, locate, save_model
from srr_plugins.priors.gcrf import losses
from srr_plugins.priors.gcrf.designs import DESIGNS
from srr_plugins.priors.gcrf.exercises import exercise
from srr_plugins.priors.gcrf.guide import CAMERA_NUMBERS, GUIDE_CHANNELS
from srr_plugins.priors.gcrf.networks import Regressor
from srr_plugins.priors.gcrf.scenes import Album

_NAMES = {"cascade": "default", "linear": "linear"}
_RATES = {"cascade": (1e-3, 2e-4), "linear": (3e-2, 1e-2)}  # from nothing, and in fine-tuning
_SIDE, _BATCH = 72, 8  # 72 output pixels hold whole input pixels at the scales 2, 3, 4, 6 and 8


def train(model: str | Path, lesson: Lesson) -> Iterator[TrainingStep]:
    """Fine-tune `model`, or train its design from nothing, and compare with the shipped one."""
    torch.manual_seed(lesson.seed)
    network = _load(model, trained=not lesson.fresh)
    steps = DESIGNS[network.design].steps
    if lesson.degradation:
        lesson = replace(
            lesson, degradation=lesson.degradation.prepare(Sample((), (), (lesson.scale or 2,) * 2))
        )
    learned, held_out = (Album(images, lesson.fresh) for images in split(lesson))
    rng = np.random.default_rng(lesson.seed)
    exam = [exercise(held_out, lesson, rng, 96, steps, drawn=False) for _ in range(64)]

    def loss(network: Regressor, rng: np.random.Generator) -> Tensor:
        batch = [exercise(learned, lesson, rng, _SIDE, steps) for _ in range(_BATCH)]
        return losses.loss(network, batch)

    def validate(network: Regressor) -> dict[str, float]:
        return {"this model, dB": losses.score(network, exam)}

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
    figures["shipped model, dB"] = losses.score(_load(_NAMES[network.design]), exam)
    yield TrainingStep(1, figures=figures)


def _load(model: str | Path, trained: bool = True) -> Regressor:
    header, weights = load_model(locate(model, "gcrf"), "gcrf", "weights/")
    network = Regressor(header["design"])
    if trained:
        restore(network, weights)
    return network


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

"""Learning a GCRF from sharp images, by the error of its own reconstructions (4.19)."""

import hashlib
from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from srr_core import Array, Lesson, Sample, TrainingStep
from srr_plugins.learning.captures import random_capture
from srr_plugins.learning.fit import Fit, restore, split, weights_of
from srr_plugins.learning.layers import export
from srr_plugins.learning.scenes import Dataset
from srr_plugins.modelfile import load_model, locate, save_model
from srr_plugins.priors.gcrf import losses
from srr_plugins.priors.gcrf.architectures import ARCHITECTURES
from srr_plugins.priors.gcrf.conditioning import CAMERA_NUMBERS, MAP_CHANNELS
from srr_plugins.priors.gcrf.networks import Regressor
from srr_plugins.priors.gcrf.samples import CalibratedCapture, TrainingSample

_SHIPPED = {"blind cascade": "default", "linear": "linear"}
_RATES = {"blind cascade": (1e-3, 2e-4), "linear": (3e-2, 1e-2)}  # from nothing, and in fine-tuning
_BATCH, _HELD_OUT = 8, 64
_REAL = 0.92  # the share of captures whose noise is a real camera's, and not known
_POOL = 96  # captures. Each costs more than a patch, so each serves for several.


def train(model: str | Path, lesson: Lesson) -> Iterator[TrainingStep]:
    """Fine-tune `model`, or train its design from nothing, and compare with the shipped one."""
    torch.manual_seed(lesson.seed)
    network = load(model, trained=not lesson.fresh)
    rate = _RATES[network.design][not lesson.fresh]
    validate = yield from fit_regressor(network, lesson, rate, zoom=lesson.fresh)
    shipped = load(model if isinstance(model, str) else _SHIPPED[network.design])
    figures = {
        "this model, dB": validate(load(lesson.output)),
        "shipped model, dB": validate(shipped),
    }
    yield TrainingStep(1, figures=figures)


def fit_regressor(
    network: Regressor, lesson: Lesson, rate: float, zoom: bool
) -> Generator[TrainingStep, None, Callable[[Regressor], float]]:
    """Train and save `network`. Return the function that scores one on held-out images."""
    architecture = ARCHITECTURES[network.design]
    real = _REAL * (architecture.camera_numbers == CAMERA_NUMBERS)
    if lesson.degradation:
        facts = Sample((), (), (lesson.scale or 2,) * 2)
        lesson = replace(lesson, degradation=lesson.degradation.prepare(facts))
    learned, held_out = (Dataset(images, zoom) for images in split(lesson))

    def capture(dataset: Dataset, rng: np.random.Generator) -> CalibratedCapture:
        drawn = random_capture(dataset, lesson, rng, rng.random() < real, dataset is learned)
        return CalibratedCapture(drawn, rng)

    def patch(source: CalibratedCapture, rng: np.random.Generator) -> TrainingSample:
        return source.sample(rng, architecture.steps)

    rng = np.random.default_rng(lesson.seed)
    validation = [patch(capture(held_out, rng), rng) for _ in range(_HELD_OUT)]
    scores: dict[bytes, float] = {}
    pool = deque((capture(learned, rng) for _ in range(_BATCH)), _POOL)

    def loss(network: Regressor, rng: np.random.Generator) -> Tensor:
        pool.extend(capture(learned, rng) for _ in range(rng.integers(1, 3)))
        picks = rng.choice(len(pool), _BATCH, replace=False)
        return losses.loss(network, [patch(pool[k], rng) for k in picks])

    def score(network: Regressor) -> float:
        # The end of a run asks twice for the result's, and the start is mostly the shipped model.
        weights = b"".join(value.tobytes() for value in weights_of(network).values())
        if (key := hashlib.sha256(weights).digest()) not in scores:
            scores[key] = losses.score(network, validation)
        return scores[key]

    fit = Fit(network, lesson, rate)

    def save(network: Regressor) -> None:
        header = {"design": network.design, **fit.header}
        weights = {f"weights/{name}": value for name, value in weights_of(network).items()}
        save_model(lesson.output, "gcrf", header, weights | graphs(network))

    yield from fit.run(loss, lambda network: {"this model, dB": score(network)}, save)
    return score


def load(model: str | Path, trained: bool = True) -> Regressor:
    """Return a model's network. A cascade becomes a blind one that computes the same."""
    header, weights = load_model(locate(model, "gcrf"), "gcrf", "weights/")
    if header["design"] == "cascade":
        name = "rounds.0.stem.camera.0.weight"
        unread = CAMERA_NUMBERS - weights[name].shape[1]
        weights[name] = np.pad(weights[name], [(0, 0), (0, unread), (0, 0), (0, 0)])
        header["design"] = "blind cascade"
    network = Regressor(header["design"])
    if trained:
        restore(network, weights)
    return network


def graphs(network: Regressor) -> dict[str, Array]:
    """Return an ONNX graph for each round, and one for the error bars if there are any."""
    image, maps = torch.zeros(1, 1, 16, 16), torch.ones(1, MAP_CHANNELS, 8, 8)
    inputs = {"estimate": image, "pull": image + 0, "guide": maps}
    memory, made = torch.zeros(1, ARCHITECTURES[network.design].camera_numbers, 1, 1), {}
    for index, regress in enumerate(network.eval().rounds):
        outputs = ["start", "weights", "next"]
        made[f"graphs/{index}"] = export(regress, inputs | {"memory": memory}, outputs)
        memory = regress(*inputs.values(), memory)[2].detach()
    if network.doubt is not None:
        made["graphs/doubt"] = export(network.doubt, {"guide": maps, "memory": memory}, ["doubt"])
    return made

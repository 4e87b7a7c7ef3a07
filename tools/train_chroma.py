"""Train the network that restores chroma. It needs the extra `train`.

    python tools/train_chroma.py COLOUR srr_plugins/models/chroma-default.npz

Each sample is what the pipeline hands the prior for a simulated capture: its own estimates, and
the luma as the default model solved it.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from training_data import colour_images

from srr_core import Array, Context, Example, Grid, Lesson, Term, as_image, enlarge, plan
from srr_core.model.colour import FROM_RGB
from srr_plugins.learning.cameras import random_scale
from srr_plugins.learning.captures import observe
from srr_plugins.learning.fit import Fit, restore, weights_of
from srr_plugins.learning.layers import export
from srr_plugins.learning.scenes import crop, recoloured
from srr_plugins.learning.solve import stacked
from srr_plugins.modelfile import load_model, locate, save_model
from srr_plugins.priors.gcrf import chroma
from srr_plugins.priors.gcrf.conditioning import CAMERA_NUMBERS
from srr_plugins.priors.gcrf.networks import Chroma
from srr_plugins.priors.gcrf.prior import Gcrf

SIDE, BATCH = 36, 16  # a patch's side is in input pixels


@dataclass(frozen=True)
class Recorder(Gcrf):
    """The default prior, which notes each chroma's context and does not solve it."""

    seen: list[Context] = field(default_factory=list, init=False)

    def _chroma_terms(self, context: Context, luma: Context) -> Sequence[Term]:
        self.seen.append(context)
        context.finished = True
        return []


def samples(image: Array, rng: np.random.Generator) -> list[tuple[int, list[Array]]]:
    """Return the scale and the arrays of each chroma of one capture, in units of its noise."""
    scale = min(round(random_scale(rng, real=True)[0]), 4)
    truth = np.rot90(crop(image, rng, 72 * max(scale, 2)), int(rng.integers(4)))
    truth = recoloured(rng, as_image(truth))
    capture = observe(truth, (scale, scale), rng, real=rng.random() < 0.8)
    told = capture.optics if capture.psf_known and capture.optics.name != "random" else "camera"
    noise = capture.sensor.read if capture.noise_known and not capture.sensor.gain else "auto"
    if capture.optics.align != "center":
        return []
    options = {"degradation": told, "noise": noise, "color": True, "tile": None, "workers": 1}
    job = plan(capture.observed, scale, prior=Recorder(), **options)
    job.run()
    contexts, made = job.recipe.prior.seen, []
    truths = np.moveaxis(capture.truth @ FROM_RGB[1:].T, -1, 0)
    for context, estimate, true in zip(contexts, job.recipe.estimates[1:], truths, strict=False):
        coarse, fine = context.grid.slices(job.grid), context.grid.fine_slices(job.grid)
        maps, detail = chroma.inputs(context, context.luma)
        missing = true / estimate.unit - enlarge(context.data.observed, context.grid)[fine]
        baseline = np.hypot(missing.std(), 0.5 / estimate.unit)
        arrays = [maps[:, *coarse], detail[fine], missing, context.prepared.values["camera"][0]]
        made.append((scale, [*map(as_image, arrays), np.float32(baseline)]))
    return made if len(contexts) == 2 else []


def simulate(images: Sequence[Array], count: int) -> dict[int, list[list[Array]]]:
    """Return the samples of `count` captures, by scale."""
    rng, made = np.random.default_rng(count), {}
    for _ in range(count):
        for scale, arrays in samples(images[rng.integers(len(images))], rng):
            made.setdefault(scale, []).append(arrays)
    return made


def errors(
    network: Chroma, data: dict[int, list[list[Array]]], rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Return a random batch's error over that of interpolation, and its error bars' loss."""
    counts = np.array([len(each) for each in data.values()])
    scale, rows = int(rng.choice(list(data), p=counts / counts.sum())), []
    for number in rng.integers(len(data[scale]), size=BATCH):
        maps, detail, missing, camera, baseline = data[scale][number]
        top, left = rng.integers(len(maps[0]) - SIDE + 1, size=2)
        fine = np.s_[top * scale : (top + SIDE) * scale, left * scale : (left + SIDE) * scale]
        # The chroma's sign is arbitrary. Its bands and its slope change with it.
        sign, signs = np.float32(rng.choice([-1, 1])), np.ones((len(maps), 1, 1), np.float32)
        signs[[0, 1, 2, 6, chroma.SLOPE]] = sign
        maps = signs * maps[:, top : top + SIDE, left : left + SIDE]
        rows.append((maps, detail[fine], sign * missing[fine], camera, baseline.reshape(1, 1)))
    maps, detail, missing, camera, baseline = map(stacked, zip(*rows, strict=True))
    along = torch.from_numpy(enlarge(np.eye(SIDE), Grid.of((SIDE, SIDE), (scale, 1))))
    change, slope, sigma = (along @ network(maps, camera) @ along.T).split(1, 1)
    inner = np.s_[..., 2 * scale : -2 * scale, 2 * scale : -2 * scale]
    error = ((change + slope * detail - missing) / baseline)[inner]
    past = error.detach().abs() - 1.96 * (sigma / baseline)[inner]
    pinball = torch.maximum(0.95 * past, -0.05 * past).mean()
    return ((error**2).mean((1, 2, 3)) + 0.01).sqrt().mean(), pinball


def main() -> None:
    """Simulate, fit and save."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("colour", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--captures", type=int, default=2000)
    parser.add_argument("--minutes", type=float, default=8)
    parser.add_argument("--tune", action="store_true", help="start from the shipped model")
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    learned, held_out = colour_images(options.colour)
    train, test = simulate(learned, options.captures), simulate(held_out, options.captures // 25)
    network, lesson = Chroma(), Lesson([Example("", learned[0])], options.output, options.minutes)
    if options.tune:
        restore(network, load_model(locate("default", "chroma"), "chroma", "weights/")[1])
    fit = Fit(network, lesson, 1e-3 if options.tune else 3e-3)

    def loss(network: Chroma, rng: np.random.Generator) -> Tensor:
        error, pinball = errors(network, train, rng)
        return error + 0.3 * pinball

    def validate(network: Chroma) -> dict[str, float]:
        rng = np.random.default_rng(0)
        ratios = [float(errors(network.eval(), test, rng)[0]) for _ in range(20)]
        return {"error over that of interpolation": float(np.mean(ratios))}

    def save(network: Chroma) -> None:
        inputs = {
            "maps": torch.ones(1, chroma.SLOPE + 1, 8, 8),
            "camera": torch.zeros(1, CAMERA_NUMBERS, 1, 1),
        }
        arrays = {f"weights/{name}": value for name, value in weights_of(network).items()}
        arrays["graphs/chroma"] = export(network.eval(), inputs, ["out"])
        save_model(options.output, "chroma", {"steps": fit.steps}, arrays)

    for step in fit.run(loss, validate, save):
        if step.figures:
            print(f"step {fit.steps}", step.figures, flush=True)


if __name__ == "__main__":
    main()

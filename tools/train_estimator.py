"""Train the network that estimates noise and blur. It needs the extra `train`.

    python tools/train_estimator.py PHOTOS MICROGRAPHS COLOUR CACHE.npz estimator.npz

The simulated samples are kept in CACHE.npz. The figures at the end are on held-out images.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy import fft, ndimage
from torch import Tensor, nn
from torch.nn import functional
from training_data import colour_images, grey_examples

from srr_core import Array, Grid, Lesson, Sensor
from srr_core.estimation import network
from srr_core.estimation.features import SIDE, Blocks
from srr_core.model.colour import FROM_RGB
from srr_core.model.noise import NoiseShape
from srr_plugins.degradations.camera import Camera
from srr_plugins.learning import cameras, scenes
from srr_plugins.learning.captures import PATCH, Capture, observe, random_capture
from srr_plugins.learning.fit import restore, split
from srr_plugins.learning.muon import Muon

BLOCKS, WIDTH = 96, 64
FREQUENCIES = np.array([0.04, 0.08, 0.13, 0.2, 0.28, 0.36, 0.45])  # cycles per input pixel
RARITY = torch.tensor([1.5, 1, 1, 0.7, 4, 4, 1, 1])  # more weight for what few samples have
CLEAN = 0.25  # of 255: the noise that a clean picture is said to have
CAUTION = 0.62  # too much blur costs this, and too little one minus this


def captures(dataset: scenes.Dataset, colour: list[Array], seed: int) -> Iterator[Capture]:
    """Yield captures of every kind that the bare call may meet."""
    rng, lesson = np.random.default_rng(seed), Lesson([], Path())
    while True:
        kind = rng.random()
        if kind < 0.09:
            scale = cameras.random_scale(rng, real=True)
            truth = scenes.crop(colour[rng.integers(len(colour))], rng, PATCH * round(scale[0] + 1))
            yield observe(truth, scale, rng, real=True)
        elif kind < 0.115:
            truth = scenes.matrix_code(rng, 2 * PATCH, int(rng.choice([1, 2, 3, 5, 8, 8, 16])))
            sensor = Sensor(read=max(rng.uniform(-5, 8), 0))
            seen, grid = sensor.record(truth, rng), Grid.of(truth.shape, 1)
            yield Capture(grid, truth, Camera(0), sensor, seen, truth, truth, False, False, False)
        elif kind < 0.15:
            scale = cameras.random_scale(rng, real=True)
            truth = scenes.shaded_drawing(rng, PATCH * round(scale[0] + 1))
            yield observe(truth, scale, rng, real=True)
        else:
            yield random_capture(dataset, lesson, rng, real=True)


def transfer(capture: Capture) -> Array:
    """Return the contrast that the camera passes at FREQUENCIES, along the sharper axis."""
    grid = Grid.of((33, 33), capture.grid.scale, capture.grid.align)
    point = np.zeros(grid.shape, np.float32)
    point[16, 16] = 1
    psf = capture.optics.operator(grid).adjoint(point)
    # One point on each site of a mosaic gives its mean response.
    points = np.zeros((2, 16, 2, 16))
    points[0, 8, 0, 8] = points[0, 8, 1, 7] = points[1, 7, 0, 8] = points[1, 7, 1, 7] = 1
    spread = capture.sensor.process(points.reshape(32, 32)).reshape(2, 16, 2, 16)
    spread = sum(np.roll(spread[y, :, x], (y, x), (0, 1)) for y, x in np.ndindex(2, 2)) / 4
    curves = []
    for axis, scale in enumerate(grid.scale):
        curve = spectrum(psf.sum(1 - axis), scale) / np.sinc(FREQUENCIES)
        curve *= np.sinc(FREQUENCIES / scale)
        curves.append(curve * (spectrum(spread.sum(1 - axis), 1) if capture.processed else 1))
    return max(curves, key=np.sum)


def spectrum(line: Array, scale: float) -> Array:
    """Return the magnitude of a line's Fourier transform at FREQUENCIES."""
    return np.abs(np.exp(2j * np.pi * np.outer(FREQUENCIES, np.arange(len(line)) / scale)) @ line)


def noise_truth(capture: Capture, noise: Array, stored: Array) -> tuple[Array, NoiseShape]:
    """Return each pixel's variance at middle frequencies, and the noise's shape."""
    floor = 1e-4 if capture.emissive else CLEAN**2
    local = ndimage.uniform_filter(noise**2, SIDE // 2).clip(0) + floor
    # A few bright spots must not decide the spectrum.
    even = noise / np.sqrt(np.maximum(local, 4 * np.quantile(local, 0.8)))
    stripes = [
        (even.mean(axis) ** 2).mean() / (even.var() + 1e-12) * (capture.sensor.stripes[k] > 0)
        for k, axis in enumerate((1, 0))
    ]
    power = fft.dctn(even, norm="ortho") ** 2 + floor / (4 * np.quantile(local, 0.8))
    y, x = (np.arange(side) / (2 * side) for side in power.shape)
    radius, high_y, high_x = np.hypot(y[:, None], x), y[:, None] > 0.25, x > 0.25
    middle = power[(radius > 0.08) & (radius < 0.25)].mean()
    bands = ((radius > 0.03) & (radius < 0.08), high_y & ~high_x, high_x & ~high_y, high_y & high_x)
    amplitudes = [np.sqrt(power[band].mean() / middle) for band in bands]
    compression = min(np.mean(stored**2) / local.mean(), 1) if capture.sensor.jpeg else 0
    skewness = max(np.mean(even**3) / (np.mean(even**2) + 1e-12) ** 1.5, 0) * capture.emissive
    shape = NoiseShape(*amplitudes, *np.minimum(stripes, 1), compression, skewness)
    return local * middle / power.mean(), shape


def samples(capture: Capture, rng: np.random.Generator) -> Iterator[dict[str, Array]]:
    """Yield the inputs and the truth for each component of a capture, at times a spoilt one."""
    sensor, curve = capture.sensor, transfer(capture)
    error = sensor.store(capture.signal) - capture.signal if sensor.jpeg else 0 * capture.signal
    planes = np.stack([capture.observed, capture.observed - capture.signal, error])
    planes = np.moveaxis(planes @ FROM_RGB.T, -1, 0) if planes.ndim == 4 else planes[None]
    for component, (seen, noise, stored) in enumerate(planes):
        if component and rng.random() < (0.3 if np.ptp(capture.truth, axis=-1).any() else 0.8):
            continue
        variance, shape = noise_truth(capture, noise, stored)
        kind = rng.random()
        if kind < 0.025:  # repeated pixels are as sharp as can be
            seen, variance = (a[:72, :72].repeat(2, 0).repeat(2, 1) for a in (seen, 4 * variance))
            curve = 1 + 0 * curve
            shape = replace(shape, high_y=0.5, high_x=0.5, high_both=0.25, compression=0)
        elif kind < 0.1:
            size = np.ptp(seen) * scenes.log_uniform(rng, 0.3, 100) * rng.choice([1, 1, -1])
            seen = seen + size * (rng.random(seen.shape) < scenes.log_uniform(rng, 3e-5, 2e-3))
        elif kind < 0.15:
            field = ndimage.gaussian_filter(rng.random(seen.shape), rng.choice([0, 0, 2, 6]))
            seen = np.where(field > np.quantile(field, rng.uniform(0, 0.6)), seen, np.nan)
        elif kind < 0.19:
            seen = np.minimum(seen, np.quantile(seen, rng.uniform(0.8, 0.999)))
        top, left = rng.integers(8, size=2) * (rng.random() < 0.3)
        side = int(scenes.log_uniform(rng, 8, 80)) if rng.random() < 0.14 else 999
        seen, variance = (a[top:, left:][:side, :side] for a in (seen, variance))
        if (blocks := Blocks.of([seen])) is None:
            continue
        means = ndimage.uniform_filter(variance, SIDE, origin=-SIDE // 2, mode="reflect")
        picks = np.resize(rng.permutation(len(blocks.power)), BLOCKS)
        yield {
            "features": blocks.features[picks].astype(np.float16),
            "summary": network.summary_of(blocks, max(capture.grid.scale), component > 0),
            "power": blocks.power[picks],
            "light": np.log(blocks.light[picks]),
            "variance": np.log(means[tuple(blocks.corners[picks].T)].clip(1e-5)),
            "shape": shape.numbers(),
            "transfer": curve,
            "blind": not (capture.psf_known and capture.grid.area == 1) and not component,
            "linear": capture.emissive and sensor.gain > 0,
        }


def simulate(source: Iterator[Capture], count: int) -> dict[str, Array]:
    """Return `count` samples, stacked."""
    rng = np.random.default_rng(count)
    rows: list[dict[str, Array]] = []
    while len(rows) < count:
        rows += samples(next(source), rng)
    kinds = {"features": np.float16}
    return {key: np.array([r[key] for r in rows], kinds.get(key, np.float32)) for key in rows[0]}


def layers(features: int, summary: int) -> nn.ModuleDict:
    """Return the layers that `network.forward` names."""
    sizes = {
        "block1": (features, WIDTH), "block2": (WIDTH, WIDTH // 2), "block3": (WIDTH // 2, WIDTH),
        "block4": (WIDTH, WIDTH // 2), "context1": (WIDTH + summary, WIDTH),
        "context2": (WIDTH, WIDTH), "noise": (WIDTH // 2, 2), "head1": (2 * WIDTH, 2 * WIDTH),
        "head2": (2 * WIDTH, 6 + network.SHAPE_NUMBERS),
    }  # fmt: skip
    return nn.ModuleDict({name: nn.Linear(*size) for name, size in sizes.items()})


def losses(model: nn.ModuleDict, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return each sample's errors, by kind."""
    inputs = (batch[key].float() for key in ("features", "summary"))
    out = network.forward(torch, dict(model.named_parameters()), *inputs)
    miss = batch["power"] + out["share"] - batch["variance"]
    likelihood = (miss**2 + 0.003).sqrt() / out["error"].exp() + out["error"]
    # The few brightest blocks are all that show the gain in a field of spots.
    weights = 0.8 / miss.shape[1] + 0.2 * torch.softmax(batch["light"], 1)
    noise = (weights * (likelihood + miss.abs())).sum(1)

    waves = torch.from_numpy(2 * np.pi * FREQUENCIES).float()
    curve = torch.exp(-((waves * out["blur"][:, None]) ** 2) / 2)
    curve = curve * (1 + 2 * out["sharpening"][:, None] * (1 - waves.cos()))
    gap = torch.log((batch["transfer"] + 0.15) / (curve + 0.15))
    blur = torch.maximum(CAUTION * gap, (CAUTION - 1) * gap).mean(1) + 0.01 * out["sharpening"]
    # A change in the PSF's variance changes the log of the contrast by half a squared wave number.
    doubt = (gap[:, 2:4].detach().abs() / waves[2:4] ** 2 * 2).mean(1) + 0.005
    return {
        "noise": 0.5 * noise,
        "shape": 3 * ((RARITY * (out["shape"] - batch["shape"])) ** 2 + 0.1).sqrt().mean(1) - 0.95,
        "blur": 5 * batch["blind"] * blur,
        "doubt": 0.05 * batch["blind"] * (doubt / out["doubt"].exp() + out["doubt"]),
        "linear": 0.1 * functional.softplus(out["linear"] * (1 - 2 * batch["linear"])),
    }


def fit(data: dict[str, Tensor], steps: int, tune: bool) -> nn.ModuleDict:
    """Minimise the sum of the losses, from nothing or from the shipped weights."""
    torch.manual_seed(0)
    model = layers(data["features"].shape[-1], data["summary"].shape[-1])
    if tune:
        restore(model, np.load(network.WEIGHTS))
    rate = 5e-4 if tune else 4e-3
    hidden = [layer.weight for name, layer in model.items() if name not in ("noise", "head2")]
    others = [p for p in model.parameters() if all(p is not matrix for matrix in hidden)]
    optimisers = [
        Muon(hidden, weight_decay=0.1),
        torch.optim.AdamW(others, weight_decay=0, fused=True),
    ]
    for step in range(steps):
        rows, some = torch.randint(len(data["power"]), (64,)), torch.randperm(BLOCKS)[:48]
        batch = {key: values[rows] for key, values in data.items()}
        batch |= {key: batch[key][:, some] for key in ("features", "power", "light", "variance")}
        model.zero_grad()
        sum(losses(model, batch).values()).mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * min(step / 100, 1 - step / steps)
            optimiser.step()
    return model.requires_grad_(False)


def main() -> None:
    """Simulate, fit, save and report."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("photos", "micrographs", "colour", "cache", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--samples", type=int, default=24_000)
    parser.add_argument("--steps", type=int, default=9_000)
    parser.add_argument("--tune", action="store_true", help="start from the shipped weights")
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    if not options.cache.exists():
        grey = split(Lesson(grey_examples(options.photos, options.micrographs), Path()))
        counts, arrays = {"train": options.samples, "test": options.samples // 25}, {}
        parts = zip(counts.items(), grey, colour_images(options.colour), strict=True)
        for (part, count), images, colour in parts:
            source = captures(scenes.Dataset(images, zoom=True), colour, count)
            arrays |= {f"{part}/{key}": a for key, a in simulate(source, count).items()}
        np.savez(options.cache, **arrays)
    with np.load(options.cache) as file:
        train, test = (
            {key.split("/")[1]: torch.from_numpy(file[key]) for key in file if key.startswith(part)}
            for part in ("train", "test")
        )
    model = fit(train, options.steps, options.tune)
    np.savez(options.output, **{name: a.numpy() for name, a in model.state_dict().items()})
    for name, data in (("learned", {k: v[:2000] for k, v in train.items()}), ("held out", test)):
        print(name, {kind: round(float(e.mean()), 3) for kind, e in losses(model, data).items()})


if __name__ == "__main__":
    main()

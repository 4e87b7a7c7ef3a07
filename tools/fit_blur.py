"""Fit the network with which `camera` estimates its blur. It needs the extra `train`.

    python tools/fit_blur.py PHOTOS MICROGRAPHS srr_plugins/models/blur-default.npz

Every sixth file of each folder is kept out, and the figures printed at the end come from those.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn
from views import Album, album, compressed, noise_map, random_part

from srr_core import Array, Image, as_image
from srr_plugins.degradations.bicubic import Bicubic
from srr_plugins.degradations.camera import Camera
from srr_plugins.degradations.sharpness import BLOCKS, PIXEL_VARIANCE, describe
from srr_plugins.modelfile import save_model
from srr_plugins.priors.gcrf.scenes import log_uniform

QUANTILES = (0.1, 0.33)
"""The share of clean and of noisy images whose blur is overestimated. Too much costs more than too
little, and most in a clean image, where nothing holds the deblurring back."""

CLEAN, NOISY = -2.3, -1.3  # in the last feature: the log of a block's noise over its detail

BICUBIC_BLUR = 0.15  # the camera whose response is nearest to that of bicubic shrinking


class Network(nn.Module):
    """The layers that `estimate_blur` runs. Its output is the whole PSF's standard deviation."""

    def __init__(self) -> None:
        super().__init__()
        self.block = nn.Sequential(
            nn.Linear(64, 48), nn.ReLU(), nn.Linear(48, 32), nn.ReLU(), nn.Linear(32, 16)
        )
        self.head = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, features: Tensor, weights: Tensor) -> Tensor:
        """Return one width for each set of blocks."""
        shares = (weights / weights.sum(1, keepdim=True)).log()
        widths: Tensor = self.head(torch.logsumexp(self.block(features) + shares[..., None], 1))
        return widths[:, 0]


def observe(rng: np.random.Generator, truth: Image) -> tuple[Image, Image, float]:
    """Return a random camera's view of `truth`, the noise that it seems to have, and its blur."""
    part, grid = random_part(rng, truth)
    kind = rng.choice(4, p=(0.2, 0.1, 0.5, 0.2))
    blur = (0, BICUBIC_BLUR, rng.uniform(0, 0.8), rng.uniform(0.6, 1.8))[kind]
    camera = Bicubic() if kind == 1 else Camera(blur)
    seen: Array = camera.operator(grid).forward(part)
    if rng.random() < 0.08:  # a shake, which leaves the other direction as sharp as it was
        seen = ndimage.gaussian_filter1d(seen, rng.uniform(0.3, 2), int(rng.integers(2)))
    level = 0 if rng.random() < 0.25 else log_uniform(rng, 0.7, 20)
    sd = noise_map(rng, seen, level)
    seen = seen + sd * rng.standard_normal(seen.shape, np.float32)
    if level < 4 and rng.random() < 0.15:
        seen, sd = compressed(rng, seen), sd * rng.random()
    return seen, np.hypot(sd * rng.uniform(0.85, 1.15), log_uniform(rng, 0.1, 1.3)), blur


def exercises(
    rng: np.random.Generator, albums: Sequence[Album], count: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the features, weights and true widths of random views, a tenth of micrographs."""
    features, weights = np.zeros((count, BLOCKS, 64), np.float16), np.zeros((count, BLOCKS), "f4")
    blurs: list[float] = []
    while len(blurs) < count:
        files = albums[int(rng.random() < 0.1)]
        truths = files[rng.integers(len(files))]
        seen, sd, blur = observe(rng, truths[rng.integers(len(truths))])
        rows, shares = describe([seen], [sd])
        if len(rows) >= 32:
            features[len(blurs), : len(rows)], weights[len(blurs), : len(rows)] = rows, shares
            blurs.append(blur)
    widths = as_image(np.sqrt(np.square(blurs) + PIXEL_VARIANCE))
    return torch.from_numpy(features), torch.from_numpy(weights), torch.from_numpy(widths)


def fit(features: Tensor, weights: Tensor, widths: Tensor, steps: int) -> Network:
    """Minimise the quantile loss."""
    torch.manual_seed(0)
    network = Network()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, steps, pct_start=0.1)
    noisiness = (features[..., -1] * weights).sum(1) / weights.sum(1)
    quantiles = torch.from_numpy(as_image(np.interp(noisiness.numpy(), (CLEAN, NOISY), QUANTILES)))
    for step in range(steps):
        # Every other block teaches nearly as much, in half the time.
        batch, half = torch.randint(len(widths), (48,)), slice(step % 2, None, 2)
        guess = network(features[batch, half].float(), weights[batch, half])
        miss = (widths[batch] - guess) / widths[batch].sqrt()
        quantile = quantiles[batch]
        optimiser.zero_grad()
        torch.maximum(quantile * miss, (quantile - 1) * miss).mean().backward()
        optimiser.step()
        schedule.step()
    return network.requires_grad_(False)


def report(network: Network, features: Tensor, weights: Tensor, widths: Tensor) -> None:
    """Print how the estimates spread at some true blurs."""

    def blur(width: Tensor) -> Array:
        return as_image(np.sqrt(np.maximum(width.numpy() ** 2 - PIXEL_VARIANCE, 0)))

    true, guess = blur(widths), blur(network(features.float(), weights))
    print("true blur: 5%, 25%, 50%, 75% and 95% points of the estimates")
    for centre, slack in ((0, 0.01), (0.3, 0.05), (0.5, 0.05), (1, 0.1), (1.5, 0.1)):
        points = np.percentile(guess[np.abs(true - centre) < slack], (5, 25, 50, 75, 95))
        print(f"{centre:9}:", *(f"{point:.2f}" for point in points))


def main() -> None:
    """Fit, save and report."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("photos", "micrographs", "output"):
        parser.add_argument(name, type=Path)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    albums = album(options.photos, False), album(options.micrographs, True)
    taught = [[truths for index, truths in enumerate(files) if index % 6] for files in albums]
    network = fit(*exercises(rng, taught, 14000), steps=8000)
    arrays = {name: values.numpy() for name, values in network.state_dict().items()}
    save_model(options.output, "blur", {"quantiles": QUANTILES}, arrays)
    report(network, *exercises(rng, [files[::6] for files in albums], 2000))


if __name__ == "__main__":
    main()

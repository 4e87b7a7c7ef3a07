"""Fit the weights by which correlated noise is told from texture, and print them.

    python tools/fit_grain.py PHOTOS MICROGRAPHS

They are `EVIDENCE` in `srr_core/estimation/grain.py`. Every sixth file is kept out,
and the figures printed at the end come from those.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage, optimize
from views import Album, album, compressed, noise_map, random_part

from srr_core import Array, Image, as_image
from srr_core.estimation.grain import EVIDENCE, Grain
from srr_plugins.degradations.camera import Camera
from srr_plugins.priors.gcrf.scenes import log_uniform

MISTAKE = 5  # how much worse it is to wipe out a texture than to miss noise
FAINT = 2.5  # grey levels; a fainter texture may well be the photograph's own grain


def demosaiced(raw: Array) -> Array:
    """Return the luma of a grey scene after a Bayer mosaic and bilinear interpolation."""
    site = (np.indices(raw.shape) % 2).sum(0)
    square = np.outer([1, 2, 1], [1, 2, 1]) / 4
    cross = np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]]) / 4
    colours = (0.299 * square, 0.587 * cross, 0.114 * square)
    planes = [ndimage.convolve(raw * (site == k), c, mode="mirror") for k, c in enumerate(colours)]
    return np.asarray(np.sum(planes, 0))


def processed(rng: np.random.Generator, raw: Array) -> Array:
    """Return a view after one of the steps that correlate its noise."""
    steps = (
        lambda: ndimage.gaussian_filter(raw, rng.uniform(0.5, 1)),
        lambda: ndimage.gaussian_filter1d(raw, rng.uniform(0.55, 1), int(rng.integers(2))),
        lambda: ndimage.shift(raw, rng.uniform(0.1, 0.5, 2), order=1, mode="nearest"),
        lambda: demosaiced(raw),
        lambda: compressed(rng, raw),
    )
    seen: Array = steps[rng.choice(len(steps), p=(0.4, 0.15, 0.15, 0.15, 0.15))]()
    return seen.round() if rng.random() < 0.5 else seen


def example(rng: np.random.Generator, truth: Image) -> list[float] | None:
    """Return a random view's signs and, last, 1 for noise or -1 for texture. None if unclear."""
    part, grid = random_part(rng, truth)
    seen: Array = Camera(max(rng.uniform(-0.6, 0.9), 0)).operator(grid).forward(part)
    correlated = rng.random() < 0.35
    level = log_uniform(rng, 2, 20) if correlated else rng.choice([0, 0, 2.5, 8])
    seen = seen + noise_map(rng, seen, level) * rng.standard_normal(seen.shape, np.float32)
    seen = processed(rng, seen) if correlated else seen
    seen = seen - np.quantile(seen[::4, ::4], 0.02)
    grain = Grain.of([as_image(seen / 255)])
    if grain is None or grain.colour < 1.75:
        return None
    sd = 255 * np.sqrt(grain.variance @ np.array([1, np.median(seen[::4, ::4]).clip(0) / 255]))
    texture = sd > max(1.5 * level, FAINT)
    if not texture and not (correlated and sd < 1.2 * level):
        return None
    return [*(grain.signs[name] for name in EVIDENCE), -1 if texture else 1]


def examples(rng: np.random.Generator, files: Album, each: int) -> Array:
    """Return the clear ones among `each` views of each file."""
    rows = (example(rng, truths[k % len(truths)]) for truths in files for k in range(each))
    return np.array([row for row in rows if row])


def fit(table: Array) -> Array:
    """Return the weights of a logistic regression."""
    signs, answers = table[:, :-1], table[:, -1]
    costs = np.where(answers < 0, MISTAKE, 1)

    def loss(weights: Array) -> float:
        misses = np.logaddexp(0, -answers * (signs @ weights))
        return float(costs @ misses + signs.var(0) @ weights**2)

    return np.asarray(optimize.minimize(loss, np.zeros(len(EVIDENCE))).x).round(1)


def main() -> None:
    """Fit and report."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("photos", "micrographs"):
        parser.add_argument(name, type=Path)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    files = album(options.photos, False) + album(options.micrographs, True)
    weights = fit(examples(rng, [truths for k, truths in enumerate(files) if k % 6], 24))
    print(dict(zip(EVIDENCE, weights.tolist(), strict=True)))
    table = examples(rng, files[::6], 24)
    for name, answer in (("noise", 1), ("texture", -1)):
        odds = table[table[:, -1] == answer, :-1] @ weights
        print(f"{name}: {np.sum(odds > 0)} of {len(odds)} views taken for noise")


if __name__ == "__main__":
    main()

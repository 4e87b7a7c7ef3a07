"""Learning the cloning weights, by the error of their own reconstructions (4.19).

Each pair goes through the real alignment and the real base prior, so the weights learn the faults
of both.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from srr_core import (
    Array,
    Context,
    DataTerm,
    Grid,
    Image,
    Lesson,
    Observation,
    SrrError,
    TrainingStep,
    as_image,
    reconstruct,
)
from srr_plugins.learning.cameras import random_psf
from srr_plugins.learning.fit import Fit, restore, split, weights_of
from srr_plugins.learning.layers import export
from srr_plugins.learning.scenes import RANGE, log_uniform
from srr_plugins.learning.solve import solve, stacked
from srr_plugins.modelfile import SHIPPED, load_model, locate, save_model
from srr_plugins.priors.clone.evidence import CHANNELS, FILTERS, evidence
from srr_plugins.priors.clone.learned import data_weight
from srr_plugins.priors.clone.network import Weigher
from srr_plugins.priors.clone.pairs import make_pair
from srr_plugins.priors.clone.prior import Clone, admitted
from srr_plugins.registration.features import Homography
from srr_plugins.solvers.chebyshev import Chebyshev
from srr_plugins.sources.blending import blended
from srr_plugins.sources.matching import Matcher, read_reference

_SIDE, _ACROSS = 72, 3  # output pixels of a patch, and patches along a scene's side
_BATCH, _STEPS = 6, 12
_POOL, _STEPS_PER_SCENE = 3000, 7
_RATES = 3e-3, 5e-4  # from nothing, and in fine-tuning
MAX_TRIES = 40


@dataclass(frozen=True)
class Patch:
    """Part of a scene after the base's rounds, and its answer, in units of the noise."""

    data: DataTerm
    evidence: Array
    maps: Image
    """The base's result, the reference, the fade, the data's weight, and the truth."""
    noise: float
    baseline: float
    """The mean square error that the loss takes as its unit."""


def train(clone: Clone, lesson: Lesson) -> Iterator[TrainingStep]:
    """Fine-tune the prior's model, or train one from nothing, and compare with the shipped one."""
    torch.manual_seed(lesson.seed)
    network = Weigher() if lesson.fresh else _load(clone.model)
    learned, held_out = split(lesson)
    rng = np.random.default_rng(lesson.seed)
    scenes = round(np.clip(4 * lesson.minutes, 1, 32))
    validation = [_patches(clone, held_out, lesson, rng) for _ in range(scenes)]
    fit, pool = Fit(network, lesson, _RATES[not lesson.fresh]), list[Patch]()

    def loss(network: Weigher, rng: np.random.Generator) -> Tensor:
        # A scene costs several steps to make, so its patches serve for a while.
        if not pool or fit.steps % _STEPS_PER_SCENE == 0 or len(pool) < _POOL / 20:
            pool.extend(_patches(clone, learned, lesson, rng))
            del pool[:-_POOL]
        batch = [pool[k] for k in rng.integers(len(pool), size=_BATCH)]
        squares = _squares(network, batch) / torch.tensor([patch.baseline for patch in batch])
        return (squares + 0.01).sqrt().mean()

    def validate(network: Weigher) -> dict[str, float]:
        return {"this model, dB over the base": _gain(network, validation)}

    def save(network: Weigher) -> None:
        arrays = {f"weights/{name}": value for name, value in weights_of(network).items()}
        blank = {"evidence": torch.zeros(1, CHANNELS, 8, 8)}
        arrays["graphs/weigher"] = export(network.eval(), blank, ["weights", "shares"])
        save_model(lesson.output, "clone", fit.header, arrays)

    yield from fit.run(loss, validate, save)
    figures = validate(fit.average)
    if (SHIPPED / "clone-default.npz").exists():
        figures["shipped model, dB over the base"] = _gain(_load("default"), validation)
    yield TrainingStep(1, figures=figures)


def _load(model: str | Path) -> Weigher:
    network = Weigher()
    restore(network, load_model(locate(model, "clone"), "clone", "weights/")[1])
    return network


def _patches(
    clone: Clone, images: Sequence[Array], lesson: Lesson, rng: np.random.Generator
) -> list[Patch]:
    """Make pairs until one has something to lend, and return its patches."""
    for _ in range(MAX_TRIES):
        (image, unit), (other, _) = (
            _stretched(images[int(rng.integers(len(images)))], rng) for _ in "ab"
        )
        pair = make_pair(image, other, _SIDE * _ACROSS, rng)
        scale = lesson.scale or float(rng.choice([1, 1.5, 2, 2, 2, 3, 3, 4, 4, 4, 4, 4, 6, 8]))
        noise = log_uniform(rng, 1, 5) if rng.random() < 0.65 else log_uniform(rng, 0.3, 25)
        if lesson.noise is not None:
            noise = max(lesson.noise / unit * RANGE, 0.12)
        truth = as_image((pair.scene - pair.scene.mean()) * RANGE / noise)
        observation = _observed(truth, scale, lesson, rng)
        grid = observation.grid
        start = np.array(
            [[grid.scale[0], 0, grid.offset[0]], [0, grid.scale[1], grid.offset[1]], [0, 0, 1]]
        )
        warp = Homography(pair.matrix @ start).places
        match = Matcher(observation).align(read_reference(pair.reference), warp)
        own = clone.accept(blended([match] if match else [], observation), observation)
        if "trust" in own.maps:
            base = clone.base_prior()
            prepared = base.prepare(observation)
            context = Context.initial(observation.read(grid), observation.degradation, prepared)
            for _ in reconstruct(context, base, Chebyshev(), base.schedule(observation, prepared)):
                pass
            if patches := _cut(replace(context, prepared=own), truth, noise):
                return patches
    raise SrrError("These images have too little detail to align: give larger or busier ones.")


def _stretched(image: Array, rng: np.random.Generator) -> tuple[Image, float]:
    """Return an image from 0 to 1, turned at random, and its range."""
    low, high = np.percentile(image[::4, ::4], (0.05, 99.95))
    unit = float(high - low or np.ptp(image) or 1)
    return as_image(np.rot90((image - low) / unit, int(rng.integers(4)))), unit


def _observed(truth: Image, scale: float, lesson: Lesson, rng: np.random.Generator) -> Observation:
    """Observe a scene at the nearest scale that gives each patch whole input pixels."""
    camera = lesson.degradation or random_psf(rng, scale)
    count = round(_SIDE / scale)
    grid = Grid.of((count * _ACROSS,) * 2, _SIDE / count, camera.align)
    wider = grid.grown(*camera.rim(grid))
    padding = [
        (s.start, n - s.stop)
        for s, n in zip(wider.fine_slices(grid), wider.fine_shape, strict=True)
    ]
    values = camera.operator(wider).forward(np.pad(truth, padding, "symmetric"))[wider.slices(grid)]
    values += rng.standard_normal(grid.shape, np.float32)

    def read(part: Grid) -> DataTerm:
        rows, cols = np.ix_(part.rows, part.cols)
        last = len(values) - 1
        counts = (np.minimum(rows, cols) >= 0) & (np.maximum(rows, cols) <= last)
        return DataTerm.of(
            part, camera.operator(part), values[rows.clip(0, last), cols.clip(0, last)], 1.0, counts
        )

    return Observation(grid, camera, float(np.diff(values).std()), 0, 1, read)


def _cut(context: Context, truth: Image, noise: float) -> list[Patch]:
    """Return the patches of a scene in which the reference has a say."""
    base, grid, fade = context.estimate, context.grid, context.prepared.maps["trust"]
    reference = admitted(context, base)
    seen = evidence(context, base, reference).astype(np.float16)
    maps = as_image([base, reference, fade, data_weight(context), truth])
    count, patches = grid.shape[0] // _ACROSS, []
    part = grid.over(range(count), range(count))
    operator = context.degradation.operator(part)
    for i, j in itertools.product(range(_ACROSS), repeat=2):
        coarse, half, fine = (
            np.s_[..., i * n : (i + 1) * n, j * n : (j + 1) * n] for n in (count, _SIDE // 2, _SIDE)
        )
        if fade[fine].mean() > 0.2:
            # The rim of a patch sees past it. Keeping the truth's misfit makes up for that.
            observed = context.data.misfit(truth)[coarse] + operator.forward(as_image(truth[fine]))
            data = DataTerm(part, operator, observed, context.data.weight[coarse])
            baseline = float(np.mean((base - truth)[fine] ** 2)) + (3 / noise) ** 2
            patches.append(Patch(data, seen[half].copy(), maps[fine].copy(), noise, baseline))
    return patches


def _squares(network: Weigher, batch: Sequence[Patch]) -> Tensor:
    """Return each patch's mean square error."""
    base, reference, fade, unit, truth = stacked([patch.maps for patch in batch]).chunk(5, 1)
    weights, shares = network(stacked([patch.evidence for patch in batch]))
    weights, count = weights * unit, len(FILTERS)
    start = base + shares.mean(1, keepdim=True) * (reference - base)
    towards = torch.cat([image.expand(-1, count, -1, -1) for image in (reference, base)], 1)
    both = torch.cat([weights * shares, weights * (1 - shares)], 1)
    solved = solve([patch.data for patch in batch], FILTERS * 2, _STEPS, start, both, towards)
    return (base + fade * (solved - base) - truth)[..., 3:-3, 3:-3].square().mean((1, 2, 3))


def _gain(network: Weigher, validation: Sequence[Sequence[Patch]]) -> float:
    """Return the mean gain in dB over held-out scenes."""
    gains = []
    with torch.no_grad():
        for scene in validation:
            floor = scene[0].noise ** -2
            before = np.mean([(p.maps[0] - p.maps[-1])[3:-3, 3:-3] ** 2 for p in scene])
            gains.append((before + floor) / (float(_squares(network.eval(), scene).mean()) + floor))
    return float(np.mean(10 * np.log10(gains)))

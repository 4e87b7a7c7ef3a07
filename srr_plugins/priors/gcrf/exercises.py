"""One training example: a sharp patch, observed as a tile of a real run would be."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from srr_core import (
    Align,
    Array,
    Context,
    DataTerm,
    Degradation,
    Grid,
    Image,
    Lesson,
    Operator,
    Prepared,
    Problem,
    as_image,
)
from srr_plugins.degradations.bicubic import Bicubic
from srr_plugins.degradations.convolution import Chain
from srr_plugins.priors.gcrf import guide
from srr_plugins.priors.gcrf.cameras import random_camera, random_scale
from srr_plugins.priors.gcrf.scenes import Album, drawing, log_uniform, puncta
from srr_plugins.solvers.chebyshev import Chebyshev

MIN_NOISE = 0.12  # what the pipeline's floor comes to for a range of 255


@dataclass(frozen=True)
class Exercise:
    """A tile after its opening round, and its answer, in units of the noise."""

    context: Context
    guide: Image
    camera: Image
    truth: Image
    scored: Image
    """Each pixel's share of the loss: 0 where it lies far from all data."""
    noise: float
    """In the stretched example's units."""
    par: float
    """A typical error for such a task, so that hard tasks do not drown out easy ones."""
    spots: bool


def exercise(
    album: Album,
    lesson: Lesson,
    rng: np.random.Generator,
    side: int,
    steps: int,
    drawn: bool = True,
) -> Exercise:
    """Make an exercise of `side` output pixels. With `drawn`, some are spots or line art."""
    scale = (lesson.scale, lesson.scale) if lesson.scale else random_scale(rng)
    true, told = (lesson.degradation,) * 2 if lesson.degradation else random_camera(rng, max(scale))
    grid = _grid(side, scale, told.align)
    operator = true.operator(grid)
    truth, unit = album.patch(rng, side)
    clean = rng.random() < (0.7 if isinstance(true, Bicubic) else 0.1)
    noise = log_uniform(rng, 1.8, 14) if rng.random() < 0.65 else log_uniform(rng, 0.3, 50)
    if lesson.noise is not None:
        noise, clean = max(lesson.noise / unit, MIN_NOISE), False
    elif clean:
        noise = MIN_NOISE * (1 if rng.random() < 0.6 else log_uniform(rng, 0.5, 6))
    par = math.sqrt(7 * max(grid.area, 2) ** 0.75 + 3 * noise)

    kind = rng.random() if drawn else 1
    if spots := kind < 0.08:
        truth, par = _spots(rng, truth, operator, noise)
    elif kind < 0.11:
        truth, par = drawing(rng, side), 2 * par

    blurred = operator.forward(truth)
    level = float(blurred.mean())
    spread = _noise_map(rng, blurred) if rng.random() < 0.15 else 1.0
    grain = spread * rng.standard_normal(grid.shape, np.float32) * _noise_share(rng, clean)
    values = (blurred - level) / noise + grain
    counts, inside = _pixels(rng, grid, told, isinstance(operator, Chain))
    values[~counts] = np.nan

    data = DataTerm.of(grid, told.operator(grid), values, spread, counts)
    context = Context.initial(data, told, Prepared())
    contrast = guide.local_contrast(context)
    problem = Problem(context.data, guide.opening_terms(context, contrast), steps)
    context.estimate += Chebyshev().solution(problem, problem.residual(context.estimate))
    rows, cols = ((np.arange(side) * n // side) for n in grid.shape)
    scored = inside[np.ix_(rows, cols)] / max(inside.mean(), 0.5)
    return Exercise(
        context, guide.guide_maps(context, contrast), guide.describe_camera(told, grid),
        as_image((truth - level) / noise), as_image(scored), noise, par / noise, spots,
    )  # fmt: skip


def _grid(side: int, scale: tuple[float, float], align: Align) -> Grid:
    """Return a grid of exactly `side` output pixels.

    Its scale is the nearest to `scale` that divides `side` into whole input pixels.
    """
    down, across = (round(side / factor) for factor in scale)
    return Grid.of((down, across), (side / down, side / across), align)


def _spots(
    rng: np.random.Generator, photo: Image, operator: Operator, noise: float
) -> tuple[Image, float]:
    """Return spots, most of them dim and at times on a faint photograph, and their `par`."""
    pattern = puncta(rng, len(photo))
    peak = log_uniform(rng, 2.5, 12) if rng.random() < 0.6 else log_uniform(rng, 12, 2e4)
    pattern *= peak * noise / max(float(operator.forward(pattern).max()), 0.05)
    faint = 0 if rng.random() < 0.6 else log_uniform(rng, 0.005, 0.1) * noise
    return as_image(pattern + faint * photo), 0.8 * math.hypot(noise, float(pattern.std()))


def _noise_share(rng: np.random.Generator, clean: bool) -> float:
    """Return the true noise over the stated one, which is a floor or at times a little off."""
    share = rng.random() * 0.7 * (rng.random() < 0.5) if clean else 1
    return share * (rng.lognormal(0, 0.12) if rng.random() < 0.2 else 1)


def _noise_map(rng: np.random.Generator, blurred: Image) -> Image:
    """Return standard deviations that follow the intensity, as shot noise does, or the place."""
    if rng.random() < 0.8:
        variance = blurred - blurred.min() + (np.ptp(blurred) + 1) * log_uniform(rng, 0.02, 1)
    else:
        field = ndimage.gaussian_filter(rng.standard_normal(blurred.shape), rng.uniform(1, 8))
        variance = np.exp(field / field.std())
    return as_image(np.sqrt(variance / variance.mean()))


def _pixels(
    rng: np.random.Generator, grid: Grid, told: Degradation, walled: bool
) -> tuple[Array, Array]:
    """Return which input pixels count, and which lie close enough to those to be scored.

    Like a tile at an image's border, a patch may have a rim without data. It has one all round
    if its operator is `walled`, that is, does not mirror the patch.
    """
    counts = np.ones(grid.shape, bool)
    for axis, reach in enumerate(told.reach(grid.scale)):
        rim = min(math.ceil(reach / grid.scale[axis] - 0.5), grid.shape[axis] // 3)
        for edge in (slice(rim), slice(grid.shape[axis] - rim, None)):
            if walled or rng.random() < 0.08:
                counts.swapaxes(0, axis)[edge] = False
    inside = counts.copy()
    if rng.random() < 0.06:
        field = ndimage.gaussian_filter(rng.standard_normal(grid.shape), rng.choice([0, 0, 1, 3]))
        counts &= field > np.quantile(field, log_uniform(rng, 0.005, 0.4))
        inside &= ndimage.binary_dilation(counts, iterations=2)
    return counts, inside

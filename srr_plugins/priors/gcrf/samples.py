"""Training samples: patches of simulated captures, each set up as a tile of a real run is."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from srr_core import (
    Array,
    Context,
    DataTerm,
    Degradation,
    Estimate,
    Grid,
    Image,
    Prepared,
    Problem,
    as_image,
    enlarge,
    plan,
)
from srr_plugins.degradations.camera import Camera
from srr_plugins.degradations.convolution import Chain
from srr_plugins.learning.captures import PATCH, Capture
from srr_plugins.learning.telling import holes, misjudged, told_noise, told_optics
from srr_plugins.priors.gcrf import conditioning
from srr_plugins.solvers.chebyshev import Chebyshev


@dataclass(frozen=True)
class TrainingSample:
    """A tile after its opening round, and its truth, in units of the noise."""

    context: Context
    maps: Image
    camera: Image
    truth: Image
    scored: Image
    """Each pixel's share of the loss: 0 where it lies far from all data."""
    unit: float
    """The noise, in the capture's units."""
    baseline: float
    """The error of interpolation, so that hard captures do not drown out easy ones."""
    emissive: bool


class CalibratedCapture:
    """A capture with what the pipeline estimates of it, errors and all."""

    def __init__(self, capture: Capture, rng: np.random.Generator) -> None:
        self.capture = capture = capture.luma()
        grid, told, noise = capture.grid, told_optics(capture, rng), told_noise(capture, rng)
        stated = Camera(0) if capture.psf_known else told
        job = plan(capture.observed, grid.scale, degradation=stated, noise=noise, prior="tikhonov")
        self._estimate: Estimate = job.recipe.estimates[0]
        if not capture.noise_known and rng.random() < 0.3:
            self._estimate = misjudged(self._estimate, rng)
        self._told: Degradation = (
            told if capture.psf_known else Camera(**self._estimate.degradation)
        )
        self._camera = conditioning.describe_camera(self._told, grid, self._estimate.shape)
        self._sigma = self._estimate.sigma(capture.observed, None)
        self._patch_grid = Grid.of([round(PATCH / s) for s in grid.scale], grid.scale, grid.align)
        self._true, self._operator = (
            d.operator(self._patch_grid) for d in (capture.optics, self._told)
        )
        smoothed = (ndimage.gaussian_filter(capture.observed, sigma) for sigma in (0, 1.5))
        errors = [np.std(enlarge(image, grid) - capture.truth) for image in smoothed]
        self._baseline = math.hypot(min(errors), 0 if capture.emissive else 3)

    def sample(self, rng: np.random.Generator, steps: int) -> TrainingSample:
        """Return a random patch."""
        capture, grid = self.capture, self._patch_grid
        level, unit = self._estimate.level, self._estimate.unit
        places = [self._place(rng) for _ in range(rng.integers(1, 3))]
        coarse, fine = max(places, key=lambda place: capture.truth[place[1]].std())
        truth = as_image((capture.truth[fine] - level) / unit)
        # The patch's operator mirrors it at its edges, so the light is made to match that.
        values = self._true.forward(truth) + (capture.observed - capture.light)[coarse] / unit
        counts, inside = _pixels(rng, grid, self._told, self._true, self._operator)
        values[~counts] = np.nan
        sigma = self._sigma[coarse] if isinstance(self._sigma, np.ndarray) else self._sigma
        data = DataTerm.of(grid, self._operator, values, sigma, counts)
        context = Context.initial(data, self._told, Prepared())
        contrast = conditioning.local_contrast(context)
        problem = Problem(data, conditioning.opening_terms(context, contrast), steps)
        context.estimate += Chebyshev().solution(problem, problem.residual(context.estimate))
        rows, cols = (np.arange(PATCH) * n // PATCH for n in grid.shape)
        scored = as_image(inside[np.ix_(rows, cols)] / max(inside.mean(), 0.5))
        return TrainingSample(
            context, conditioning.maps(context, contrast), self._camera, truth, scored,
            unit, self._baseline / unit, capture.emissive,
        )  # fmt: skip

    def _place(self, rng: np.random.Generator) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
        """Return the input and output pixels of a patch whose corner lies on both grids."""
        whole, spans = self.capture.grid, []
        for side, count, scale in zip(
            whole.shape, self._patch_grid.shape, whole.scale, strict=True
        ):
            start = int(rng.choice(np.arange(0, side - count + 1, count if scale % 1 else 1)))
            spans.append(range(start, start + count))
        return whole.slices(whole.over(*spans)), whole.fine_slices(whole.over(*spans))


def _pixels(
    rng: np.random.Generator, grid: Grid, told: Degradation, *operators: object
) -> tuple[Array, Array]:
    """Return which input pixels count, and which lie close enough to those to be scored.

    Like a tile at an image's border, a patch may have a rim without data. It has one all round
    if one of its operators does not mirror the patch.
    """
    counts, walled = np.ones(grid.shape, bool), any(isinstance(o, Chain) for o in operators)
    for axis, reach in enumerate(told.reach(grid.scale)):
        rim = math.ceil((8 if walled and reach < 8 else reach) / grid.scale[axis] - 0.5)
        rim = min(rim, grid.shape[axis] // 3)
        for edge in (slice(rim), slice(grid.shape[axis] - rim, None)):
            if walled or rng.random() < 0.08:
                counts.swapaxes(0, axis)[edge] = False
    inside = counts.copy()
    if (valid := holes(rng, grid.shape)) is not None:
        counts &= valid
        inside &= ndimage.binary_dilation(counts, iterations=2)
    return counts, inside

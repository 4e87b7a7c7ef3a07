"""One component of each kind, and a reader, written with public names only."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from scipy import ndimage
from skimage import restoration, transform

import srr_core as srr

# Any function of an image and its noise's standard deviation can stand here.
DENOISERS = {
    "nl-means": lambda image, sigma: restoration.denoise_nl_means(image, 5, 3, sigma),
    "median": lambda image, sigma: ndimage.median_filter(image, 3),
}


@dataclass(frozen=True)
class Denoised(srr.Prior):
    """Pulls the estimate towards its own denoised copy."""

    name = "denoised"

    denoiser: Literal["nl-means", "median"] = srr.parameter("nl-means", doc="Which one to use.")
    strength: float = srr.parameter(0.3, doc="Its weight against the data.", least=0.001, most=10)

    def schedule(self, observation: srr.Observation, prepared: srr.Prepared) -> srr.Schedule:
        """Ask for four rounds, and for a margin around each tile that covers them."""
        return srr.Schedule(rounds=4, reach=24)

    def terms(self, context: srr.Context) -> list[srr.Term]:
        """Aim at the denoised estimate. Intensities are in units of the noise."""
        denoised = DENOISERS[self.denoiser](context.estimate, sigma=1.0)
        return [srr.Term(srr.IDENTITY, self.strength / context.noise**2, denoised)]


def tent(distance: srr.Array, width: float) -> srr.Array:
    """Fall from 1 at the centre to 0 at `width`."""
    return np.maximum(1 - np.abs(distance) / width, 0)


@dataclass(frozen=True)
class Tent(srr.Degradation):
    """Bilinear shrinking."""

    name = "tent"

    def reach(self, scale: tuple[float, ...]) -> tuple[float, ...]:
        """See one input pixel each way."""
        return scale

    def operator(self, grid: srr.Grid) -> srr.Operator:
        """Give a separable PSF to the sampler, which supplies the adjoint and the speed."""
        y, x = (partial(tent, width=width) for width in grid.scale)
        return srr.Sampler(grid, (y, x), self.reach(grid.scale))


@dataclass(frozen=True)
class HeavyBall(srr.Solver):
    """Projected gradient descent with momentum."""

    name = "heavy-ball"

    momentum: float = srr.parameter(0.5, doc="The share of a step that lasts.", least=0, most=0.9)

    def solve(self, problem: srr.Problem, residual: srr.Image) -> Iterator[srr.Image]:
        """Yield better and better solutions of `problem.apply(change) = residual`."""
        change = step = np.zeros_like(residual)
        for _ in range(2 * problem.steps):
            downhill = problem.preconditioner * (residual - problem.apply(change))
            step = self.momentum * step + downhill
            change = change + step
            if problem.floor is not None:
                change = np.maximum(change, problem.floor - problem.estimate)
            yield change


@dataclass(frozen=True)
class SameField(srr.DataSource):
    """A sharp picture of exactly the same field, at any size and exposure."""

    name = "same-field"

    picture: srr.Picture = srr.parameter(doc="The sharp picture.")

    def lend(self, observation: srr.Observation) -> srr.Loan:
        """Match its exposure and offer all of it. The cloner keeps what the data bear out."""
        grid = observation.grid
        sharp = srr.as_image(transform.resize(srr.read_grey(self.picture), grid.fine_shape))
        data = observation.read(grid)
        valid = data.weight > 0
        exposure = np.polyfit(data.operator.forward(sharp)[valid], data.observed[valid], 1)
        return srr.Loan(np.polyval(exposure, sharp), trust=np.ones_like(sharp))


def read_npy(path: Path) -> list[srr.ImageFile]:
    """Return the file's one image, whose pixels stay on disk until they are needed."""
    return [srr.ImageFile.of(np.load(path, mmap_mode="r"), color=False)]


@srr.hookimpl
def srr_formats() -> list[srr.FileFormat]:
    """Claim a suffix."""
    return [srr.FileFormat("NumPy array", (".npy",), read_npy)]


@srr.hookimpl
def srr_components() -> list[type[srr.Component]]:
    """Hand the classes over."""
    return [Denoised, Tent, HeavyBall, SameField]

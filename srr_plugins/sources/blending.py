"""Joins aligned references, so that the best serves each place."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from srr_core import Array, Grid, Image, Loan, Observation, as_image
from srr_plugins.registration.warp import decimated, upsample
from srr_plugins.registration.windows import smooth


@dataclass(frozen=True)
class Match:
    """A reference on the output pixels of `grid`, with maps like `Aligned`'s on its inputs."""

    grid: Grid
    image: Image
    present: Array
    trust: Image
    misfit: Image


def blended(matches: Sequence[Match], observation: Observation) -> Loan:
    """Return one image of the whole plane, with no trust where no match lies."""
    grid = observation.grid
    image, trust = (np.zeros(grid.fine_shape, np.float32) for _ in range(2))
    for match, share in zip(matches, _shares(matches, grid), strict=True):
        part = grid.fine_slices(match.grid)
        observation.checkpoint()
        image[part] += _fine(share, match.grid) * match.image
        observation.checkpoint()
        trust[part] += _fine(share * match.trust, match.grid)
    return Loan(image, trust)


def _fine(share: Array, grid: Grid) -> Image:
    fine = upsample(share, grid)
    return fine.clip(0, 1, out=fine)


def _shares(matches: Sequence[Match], grid: Grid) -> list[Array]:
    """Weigh the matches by their likely error: what they get wrong, and what they lack."""
    if len(matches) < 2:
        return [smooth(match.present, 1) > 0.02 for match in matches]
    places = [grid.slices(match.grid) for match in matches]
    details = [_detail(match) * (match.trust > 0) for match in matches]
    most, total = np.zeros(grid.shape, np.float32), np.zeros(grid.shape)
    for place, detail in zip(places, details, strict=True):
        most[place] = np.maximum(most[place], detail)
    merits = []
    for match, place, detail in zip(matches, places, details, strict=True):
        error = 1 + 2 * match.misfit + (most[place] - detail) ** 2
        merits.append((match.trust + 1e-12 * match.present) / error.astype(float) ** 2)
        total[place] += merits[-1]
    return [
        as_image(merit / (total[place] + 1e-300))
        for merit, place in zip(merits, places, strict=True)
    ]


def _detail(match: Match) -> Array:
    """Return the local size of what a match holds beyond the input's resolution."""
    scale = math.sqrt(match.grid.area)
    energy = smooth((match.image - smooth(match.image, 0.5 * scale)) ** 2, 1.5 * scale)
    return np.asarray(np.sqrt(decimated(energy, match.grid)))

"""Finds references in the observation, and joins what they have to offer."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import psutil

from srr_core import (
    Array,
    DataTerm,
    Grid,
    Image,
    Loan,
    Observation,
    Picture,
    SrrError,
    as_image,
    read_grey,
)
from srr_plugins.sources import features
from srr_plugins.sources.alignment import FEWEST_PIXELS, align
from srr_plugins.sources.features import Features, Homography
from srr_plugins.sources.trust import agreement, unexplained
from srr_plugins.sources.warp import at_inputs, bounds, inside, spread, zoom
from srr_plugins.sources.windows import smooth

MOST_PIXELS = 250_000_000
"""Of the output. A plane is aligned whole."""

_QUICK_LOOK = 300_000  # pixels in which features are sought at first
_FINE_BYTES, _COARSE_BYTES = 40, 250  # for each output and input pixel that a reference covers
_SURE = 15  # matches on one homography that end the search
_MARGIN = 4  # input pixels around a reference, which parallax may bring into it


@dataclass(frozen=True)
class Match:
    """A reference on the output pixels of `grid`, with maps on its input pixels."""

    grid: Grid
    image: Image
    present: Array
    trust: Image
    misfit: Image
    """The local energy that it leaves unexplained, in noise variances."""


def read_reference(picture: Picture) -> Image:
    """Return a grey image of mean 0 and deviation 1, in which NaN has become 0."""
    grey = read_grey(picture)
    if np.iscomplexobj(grey) or min(grey.shape) < 2:
        raise SrrError(
            f"A reference must be a real image of at least 2 x 2, not {grey.dtype} {grey.shape}."
        )
    valid = np.isfinite(grey)
    if not valid.any():
        raise SrrError("The reference holds nothing but NaN. Give another, or none.")
    centred = np.where(valid, grey - grey.mean(where=valid, dtype=float), 0)
    return as_image(centred / (centred.std() or 1))


class Scene:
    """One plane of the observation, on which references are laid."""

    def __init__(self, observation: Observation) -> None:
        if (pixels := math.prod(observation.grid.fine_shape)) > MOST_PIXELS:
            raise SrrError(
                f"A reference serves results of up to {MOST_PIXELS // 10**6} megapixels, and this "
                f"one has {pixels // 10**6}. Crop the image to the part that the reference shows."
            )
        self._observation, self.grid = observation, observation.grid
        self._image = observation.read(self.grid).observed

    @cached_property
    def features(self) -> Features:
        """The features of a quick look at the whole field."""
        return features.detect(self._image, _QUICK_LOOK)

    @cached_property
    def _all_features(self) -> Features:
        if 4 * self._image.size <= _QUICK_LOOK:
            return self.features
        return features.detect(self._image, max(self._image.size, min(4 * self._image.size, 4e6)))

    def find(self, reference: Image) -> Match | None:
        """Return the reference aligned by its own features, or None if it does not match."""
        best = Homography(np.eye(3), 0)
        for seen, known in self._looks(reference):
            found = features.find_homography(seen, known)
            best = found if found and found.inliers > best.inliers else best
            if best.inliers >= _SURE:
                break
        if best.inliers and (match := self.lay_flat(reference, best)):
            return match
        # Small or smooth images have few features, but often show the same field.
        down, across = np.divide(reference.shape, self.grid.shape)
        same = np.array([[down, 0, (down - 1) / 2], [0, across, (across - 1) / 2], [0, 0, 1]])
        return self.lay_flat(reference, Homography(same, 0))

    def _looks(self, reference: Image) -> Iterator[tuple[Features, Features]]:
        """Yield ever more thorough sets of features of the observation and of the reference."""
        glance = min(max(math.prod(self.grid.fine_shape) / 16, 25_000), _QUICK_LOOK / 3)
        if 2 * glance < 4 * self._image.size:
            yield features.detect(self._image, glance), features.detect(reference, glance)
        pixels = min(max(4 * self._image.size, 60_000), _QUICK_LOOK)
        known = features.detect(reference, pixels)
        yield self.features, known
        # One of the two may show only a small part of the other.
        if reference.size > 1.5 * pixels:
            known = features.detect(reference, min(reference.size, 4e6))
        yield self._all_features, known
        for angle in np.arange(4) * np.pi / 4:
            yield self.features, features.detect_slanted(reference, pixels, angle)

    def lay_flat(self, reference: Image, homography: Homography) -> Match | None:
        """Return the reference aligned from a homography, if the pixels confirm it."""
        places = homography.places(*self.pixels())
        return self.lay(reference, places, 0.1 if homography.inliers >= _SURE else 0.5)

    def pixels(self) -> Array:
        """Return the rows and columns of the input pixels for which `lay` wants places."""
        return np.asarray(
            np.meshgrid(self._around.rows, self._around.cols, indexing="ij"), np.float32
        )

    def lay(self, reference: Image, places: Array, least_trust: float = 0) -> Match | None:
        """Return the reference aligned from a rough warp, unless too little of it is trusted."""
        seen = inside(places, reference.shape)
        within = self._around.slices(self.grid)
        if seen[within].sum() < FEWEST_PIXELS:
            return None
        if zoom(places, seen) < min(1.2, 0.7 * math.sqrt(self.grid.area)):
            return None
        part = bounds(seen[within], self.grid).grown(*self._margins)
        needed = math.prod(part.shape) * (_FINE_BYTES * part.area + _COARSE_BYTES)
        if needed > (free := psutil.virtual_memory().available):
            raise SrrError(
                f"Aligning this reference needs {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB are "
                "free. Crop the image or lower the scale."
            )
        data = self._observation.read(part)
        return matched(
            reference, as_image(places[:, *self._around.slices(part)]), data, least_trust
        )

    @cached_property
    def _margins(self) -> list[int]:
        reach = self._observation.degradation.reach(self.grid.scale)
        return [_MARGIN + math.ceil(r / s) for r, s in zip(reach, self.grid.scale, strict=True)]

    @cached_property
    def _around(self) -> Grid:
        return self.grid.grown(*self._margins)

    def loan(self, matches: Sequence[Match]) -> Loan:
        """Return one image in which the best of `matches` serves each place."""
        image, trust = (np.zeros(self._around.fine_shape, np.float32) for _ in range(2))
        for match, share in zip(matches, self._shares(matches), strict=True):
            part, fine = self._around.fine_slices(match.grid), spread(share, match.grid).clip(0, 1)
            image[part] += fine * match.image
            trust[part] += spread(share * match.trust, match.grid).clip(0, 1)
        whole = self._around.fine_slices(self.grid)
        return Loan(image[whole], trust[whole])

    def _shares(self, matches: Sequence[Match]) -> list[Array]:
        """Weigh the matches by their likely error: what they get wrong, and what they lack."""
        if len(matches) == 1:
            return [smooth(matches[0].present, 1) > 0.02]
        places = [self._around.slices(match.grid) for match in matches]
        details = [_detail(match) * (match.trust > 0) for match in matches]
        most, total = np.zeros((2, *self._around.shape))
        for place, detail in zip(places, details, strict=True):
            most[place] = np.maximum(most[place], detail)
        merits = []
        for match, place, detail in zip(matches, places, details, strict=True):
            error = 1 + 2 * match.misfit + (most[place] - detail) ** 2
            merits.append((match.trust + 1e-12 * match.present) / error.astype(float) ** 2)
            total[place] += merits[-1]
        return [
            merit / (total[place] + 1e-300) for merit, place in zip(merits, places, strict=True)
        ]


def matched(reference: Image, places: Array, data: DataTerm, least_trust: float) -> Match | None:
    """Align a reference with `data`, and keep it if enough of it is trusted."""
    aligned = align(reference, places, data)
    if aligned is None:
        return None
    image, present, sound = aligned
    trust = agreement(image, data, present) * sound
    missed, whole = unexplained(image, data, present)
    # Blank parts match anything, and one bright edge is soon matched by chance.
    evidence = np.clip(smooth(whole, 1.5) - 0.5, 0, 10)
    if np.sum(trust * evidence) <= max(least_trust * evidence.sum(), FEWEST_PIXELS):
        return None
    return Match(data.grid, image, present, trust, smooth(missed, 1.5).clip(0))


def _detail(match: Match) -> Array:
    """Return the local size of what a match holds beyond the input's resolution."""
    scale = math.sqrt(match.grid.area)
    energy = smooth((match.image - smooth(match.image, 0.5 * scale)) ** 2, 1.5 * scale)
    return np.asarray(np.sqrt(at_inputs(energy, match.grid)))

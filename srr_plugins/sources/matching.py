"""Finds references in the observation, and aligns them block by block."""

import math
from collections.abc import Iterator
from functools import cache, partial

import numpy as np
import psutil

from srr_core import (
    Grid,
    Image,
    Observation,
    Picture,
    SrrError,
    as_image,
    read_grey,
)
from srr_plugins.blocks import Block, blocks, read_plane, rim
from srr_plugins.registration import features
from srr_plugins.registration.alignment import MIN_PIXELS, Aligned, align
from srr_plugins.registration.coarse import coarse_flow
from srr_plugins.registration.features import Features, Homography
from srr_plugins.registration.warp import Warp, bounds, inside, upsample, zoom
from srr_plugins.sources.blending import Match
from srr_plugins.threads import in_parallel

MAX_PIXELS = 250_000_000
"""Of the output. The aligned reference and its trust are held whole."""

_FINE_BYTES, _COARSE_BYTES = 24, 24  # that cloning holds for each output and input pixel
_THUMBNAIL, _MEDIUM, _LARGE = 50_000, 300_000, 4_000_000  # pixels searched for features
_ENOUGH_INLIERS = 15  # matches on one homography that end the search
_MARGIN = 4  # input pixels around a reference, which parallax may bring into it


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
    centred = grey - float(grey.mean(where=valid, dtype=float))
    centred[~valid] = 0
    centred /= math.sqrt(np.einsum("ij,ij", centred, centred, dtype=float) / grey.size) or 1
    return as_image(centred)


class Matcher:
    """One plane of the observation, with which references are aligned."""

    def __init__(self, observation: Observation) -> None:
        self._observation, self.grid = observation, observation.grid
        _check_size(self.grid)
        self._image, self._weight = read_plane(observation)
        self._detect = partial(features.detect, checkpoint=observation.checkpoint)
        self._features = cache(partial(self._detect, self._image))

    def features(self) -> Features:
        """Return the features of the whole field, at a medium resolution."""
        return self._features(_MEDIUM)

    def find(self, reference: Image) -> Match | None:
        """Return the reference aligned by its own features, or None if it does not match."""
        best = Homography(np.eye(3), 0)
        for seen, known in self._feature_sets(reference):
            found = features.find_homography(seen, known)
            best = found if found and found.inliers > best.inliers else best
            if best.inliers >= _ENOUGH_INLIERS:
                break
        least_trust = 0.1 if best.inliers >= _ENOUGH_INLIERS else 0.5
        if best.inliers and (match := self.align(reference, best.places, least_trust)):
            return match
        # Small or smooth images have few features, but often show the same field.
        same = features.resizing(np.divide(reference.shape, self.grid.shape))
        return self.align(reference, Homography(same, 0).places, 0.5)

    def _feature_sets(self, reference: Image) -> Iterator[tuple[Features, Features]]:
        """Yield ever more thorough sets of features of the observation and of the reference."""
        ours, theirs = self._image.size, reference.size
        thumbnail = min(max(ours * self.grid.area / 16, _THUMBNAIL / 2), _THUMBNAIL)
        if thumbnail < 2 * ours:
            yield self._features(thumbnail), self._detect(reference, thumbnail)
        pixels = min(max(4 * ours, 60_000), _MEDIUM)
        seen, known = self.features(), self._detect(reference, pixels)
        yield seen, known
        # One may show only a small part of the other. It cannot be smaller there than its own
        # size allows: a reference is finer than the input, by up to about 16 times.
        if (closer := min(theirs, _LARGE, 50_000 * theirs / ours)) > 1.5 * pixels:
            known = self._detect(reference, closer)
        closer = min(max(ours, min(4 * ours, _LARGE)), (16 * 96) ** 2 * ours / theirs)
        yield self._features(closer) if closer > 1.5 * _MEDIUM else seen, known
        for angle in np.arange(4) * np.pi / 4:
            self._observation.checkpoint()
            yield seen, features.detect_slanted(reference, pixels, angle)

    def align(self, reference: Image, warp: Warp, least_trust: float = 0) -> Match | None:
        """Return the reference aligned from a rough warp, unless too little of it is trusted."""
        part = self._covered(reference, warp)
        if part is None:
            return None
        observation, pieces = self._observation, blocks(part)
        seen = [whole[self.grid.slices(part)] for whole in (self._image, self._weight)]
        rough = coarse_flow(reference, warp, part, seen, observation.checkpoint)
        if rough and rough.mean_trust < least_trust / 2:
            return None
        if rough:
            pieces = [block for block in pieces if rough.promising(block.core)]

        def aligned(block: Block) -> tuple[Block, Grid, Aligned | None]:
            grid = block.grid.grown(*rim(observation))
            dy, dx = rough.shift(block.core) if rough and block.core != part else (0, 0)
            rows, cols = np.ix_(grid.rows, grid.cols)
            places, data = warp(rows + dy, cols + dx), observation.read(grid)
            return block, grid, align(reference, places, data, observation.checkpoint)

        image, maps = np.zeros(part.fine_shape, np.float32), np.zeros((4, *part.shape), np.float32)
        for block, grid, found in in_parallel(aligned, pieces, observation):
            if found:
                share, fine = block.share(), found.image[grid.fine_slices(block.grid)]
                image[part.fine_slices(block.grid)] += upsample(share, block.grid) * fine
                own = np.array([found.present, found.trust, found.misfit, found.evidence])
                maps[:, *part.slices(block.grid)] += share * own[:, *grid.slices(block.grid)]
        present, trust, misfit, evidence = maps
        if np.sum(trust * evidence) <= max(least_trust * evidence.sum(), MIN_PIXELS):
            return None
        return Match(part, image, present, trust, misfit)

    def _covered(self, reference: Image, warp: Warp) -> Grid | None:
        """Return the part that a reference covers, or None if it is too small or too coarse."""
        step = math.ceil(math.sqrt(self._image.size) / 512)
        rows, cols = (range(-step, side + step, step) for side in self.grid.shape)
        places = warp(*np.ix_(rows, cols))
        seen = inside(places, reference.shape)
        if seen.sum() * step**2 < MIN_PIXELS:
            return None
        if zoom(places, seen) / step < min(1.2, 0.7 * math.sqrt(self.grid.area)):
            return None
        part = bounds(seen, self.grid.over(rows, cols))
        return part.grown(step + _MARGIN, step + _MARGIN).clipped(self.grid)


def _check_size(grid: Grid) -> None:
    if (pixels := math.prod(grid.fine_shape)) > MAX_PIXELS:
        raise SrrError(
            f"A reference serves results of up to {MAX_PIXELS // 10**6} megapixels, and this "
            f"one has {pixels // 10**6}. Crop the image to the part that the reference shows."
        )
    needed = pixels * (_FINE_BYTES + _COARSE_BYTES / grid.area)
    if needed > (free := psutil.virtual_memory().available):
        raise SrrError(
            f"Cloning into this result needs {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB are "
            "free. Crop the image or lower the scale."
        )

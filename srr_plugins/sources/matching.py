"""Finds references in the observation, and aligns them block by block."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from srr_core import (
    Array,
    Grid,
    Image,
    Loan,
    Observation,
    Picture,
    SrrError,
    as_image,
    check_memory,
    read_grey,
)
from srr_plugins.blocks import Block, blocks, read_plane
from srr_plugins.degradations.camera import Camera
from srr_plugins.registration import features
from srr_plugins.registration.alignment import MIN_PIXELS, Aligned, align
from srr_plugins.registration.blur import measure_blur
from srr_plugins.registration.coarse import coarse_flow
from srr_plugins.registration.features import Features, Homography
from srr_plugins.registration.warp import Warp, bounds, inside, upsample, zoom
from srr_plugins.sources.blending import Match, blended

MAX_PIXELS = 250_000_000
"""Of the output. The aligned reference and its trust are held whole."""

_FINE_BYTES, _COARSE_BYTES = 24, 24  # that cloning holds for each output and input pixel
_THUMBNAIL, _MEDIUM, _LARGE = 50_000, 300_000, 4_000_000  # pixels searched for features
_ENOUGH_INLIERS = 15  # matches on one homography that end the search
_PATCH = 72  # input pixels along the side of the patch on which the blur is measured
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
        self.observation, self.grid = observation, observation.grid
        self.camera: Camera | None = None
        """If the blur was only estimated: the camera as measured from the first good reference."""
        _check_size(self.grid)
        self._image, self._weight = read_plane(observation)
        self._detect = partial(features.detect, checkpoint=observation.checkpoint)
        self._features = cache(partial(self._detect, self._image))

    def features(self) -> Features:
        """Return the features of the whole field, at a medium resolution."""
        return self._features(_MEDIUM)

    def find(self, reference: Image) -> Match | None:
        """Return the reference aligned by its own features, or None if it does not match."""
        best = Homography(np.eye(3))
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
        return self.align(reference, Homography(same).places, 0.5)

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
            self.observation.checkpoint()
            yield seen, features.detect_slanted(reference, pixels, angle)

    def align(self, reference: Image, warp: Warp, least_trust: float = 0) -> Match | None:
        """Return the reference aligned from a rough warp, unless too little of it is trusted."""
        part = self._covered(reference, warp)
        if part is None:
            return None
        pieces = blocks(part)
        seen = [whole[self.grid.slices(part)] for whole in (self._image, self._weight)]
        rough = coarse_flow(reference, warp, part, seen, self.observation.checkpoint)
        if rough and rough.mean_trust < least_trust / 2:
            return None
        if rough:
            pieces = [block for block in pieces if rough.promising(block.core)]

        def coords(grid: Grid, core: Grid) -> Array:
            dy, dx = rough.shift(core) if rough and core != part else (0, 0)
            rows, cols = np.ix_(grid.rows, grid.cols)
            return warp(rows + dy, cols + dx)

        observation, camera = self.observation, self.camera
        guessed = observation.degradation
        if camera is None and isinstance(guessed, Camera) and guessed.doubt and pieces:
            patch = self._busiest(reference, warp, pieces)
            camera = measure_blur(reference, coords(patch, patch), patch, observation, guessed)
        observation = observation.seen_by(camera) if camera else observation

        def aligned(block: Block) -> tuple[Block, Grid, Aligned | None]:
            grid = block.grid.grown(*observation.degradation.rim(block.grid))
            start, data = coords(grid, block.core), observation.read(grid)
            return block, grid, align(reference, start, data, observation.checkpoint)

        image, maps = np.zeros(part.fine_shape, np.float32), np.zeros((4, *part.shape), np.float32)
        for block, grid, found in observation.map(aligned, pieces):
            if found:
                share, fine = block.share(), found.image[grid.fine_slices(block.grid)]
                image[part.fine_slices(block.grid)] += upsample(share, block.grid) * fine
                own = np.array([found.present, found.trust, found.misfit, found.evidence])
                maps[:, *part.slices(block.grid)] += share * own[:, *grid.slices(block.grid)]
        present, trust, misfit, evidence = maps
        if np.sum(trust * evidence) <= max(least_trust * evidence.sum(), MIN_PIXELS):
            return None
        self.camera = camera
        return Match(part, image, present, trust, misfit)

    def loan(self, matches: Mapping[str, Match], notices: Sequence[str]) -> Loan:
        """Blend the matches, which are given by their references' names."""
        told = [f"Detail was borrowed from {', '.join(matches)}."] if matches else []
        if self.camera:
            told.append(
                f"The reference shows a blur of {self.camera.blur:.2f} pixels, which was used."
            )
        loan = blended(list(matches.values()), self.observation)
        return replace(loan, notices=[*notices, *told], degradation=self.camera)

    def _busiest(self, reference: Image, warp: Warp, pieces: Sequence[Block]) -> Grid:
        """Return the patch of `pieces` in which the reference covers the most edges."""

        def edges(patch: Block) -> float:
            pixels, weight = (a[self.grid.slices(patch.core)] for a in (self._image, self._weight))
            covered = inside(warp(*np.ix_(*patch.core.spans)), reference.shape) * weight
            return float(np.log1p(covered[1:] * np.diff(pixels, axis=0) ** 2).sum())

        patches = [patch for piece in pieces for patch in blocks(piece.core, _PATCH)]
        return max(patches[:: len(patches) // 40 + 1], key=edges).core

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
    check_memory(needed, "cloning into this result", "crop the image or lower the scale")

"""Finds SIFT features, and the homography on which two images' features agree."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from srr_core import Array, Grid, Image
from srr_plugins.blocks import blocks
from srr_plugins.registration.warp import resized, sampled

_BLOCK, _OVERLAP = 512, 32  # SIFT holds some 200 bytes for each pixel that it works on
_SMALLEST_SIDE = 16
_MAX_MATCHES, _SEEDS = 1500, 6
_MIN_INLIERS = 6


@dataclass(frozen=True)
class Features:
    """Keypoints, as complex numbers `row + 1j * column` in the pixels of the original image."""

    places: Array
    frames: Array
    """Each one's size and direction."""
    descriptors: Array

    @classmethod
    def joined(cls, parts: Sequence[Features]) -> Features:
        """Return the features of all `parts`, of which there may be none."""
        return cls(
            np.concatenate([np.empty(0, np.complex64), *(part.places for part in parts)]),
            np.concatenate([np.empty(0, np.complex64), *(part.frames for part in parts)]),
            np.concatenate([np.empty((0, 128), np.uint8), *(part.descriptors for part in parts)]),
        )

    def __getitem__(self, index: Array | slice) -> Features:
        return Features(self.places[index], self.frames[index], self.descriptors[index])

    def __len__(self) -> int:
        return len(self.places)


@dataclass(frozen=True)
class Homography:
    """A 3 x 3 matrix from (row, column, 1) in the observation to the same in a reference."""

    matrix: Array
    inliers: int = 0

    def places(self, rows: Array, cols: Array) -> Array:
        """Return where points land. Those beyond the horizon land far outside any image."""
        y, x, depth = (m[0] * rows + m[1] * cols + m[2] for m in self.matrix)
        return np.where(depth > 0.05, [y, x] / np.maximum(depth, 0.05), -1e6)


def resizing(factors: Array) -> Array:
    """Return the matrix that takes pixels to those of their image, resized by two `factors`."""
    y, x = factors
    return np.array([[y, 0, (y - 1) / 2], [0, x, (x - 1) / 2], [0, 0, 1]])


def detect(
    image: Image, pixels: float, checkpoint: Callable[[], object] = lambda: None
) -> Features:
    """Return the features of `image`, resized to `pixels` pixels, or at most to twice its side."""
    view, factors = resized(image, min(math.sqrt(pixels / image.size), 2))
    found = _sift(view, checkpoint)
    rows, cols = (found.places.real + 0.5) / factors[0], (found.places.imag + 0.5) / factors[1]
    places = (rows - 0.5 + 1j * (cols - 0.5)).astype(np.complex64)
    return Features(places, (found.frames / factors.mean()).astype(np.complex64), found.descriptors)


def detect_slanted(image: Image, pixels: float, angle: float) -> Features:
    """Return the features of `image` as seen from 55 degrees aside, in the direction `angle`.

    SIFT itself copes with about 30 degrees.
    """
    view, factors = resized(image, min(math.sqrt(pixels / image.size), 2))
    rotation = np.exp(1j * angle)
    corners = np.array([0, view.shape[0], 1j * view.shape[1], complex(*view.shape)]) / rotation
    start = complex(corners.real.min(), corners.imag.min())

    def unslant(points: Array) -> Array:
        return np.asarray((1.75 * points.real + 1j * points.imag) * rotation)

    rows, cols = np.ogrid[: int(np.ptp(corners.real) / 1.75), : int(np.ptp(corners.imag))]
    query = unslant(rows + 1j * cols) + start * rotation
    # Two samples along the squeezed direction keep it from aliasing.
    before, after = (
        sampled(view, p.real, p.imag) for p in (query - rotation / 2, query + rotation / 2)
    )
    found = _sift(before + after)
    places = (unslant(found.places) + start * rotation + 0.5 + 0.5j) / factors.mean() - 0.5 - 0.5j
    return Features(places, unslant(found.frames) / factors.mean(), found.descriptors)


def _sift(view: Array, checkpoint: Callable[[], object] = lambda: None) -> Features:
    from skimage.feature import SIFT

    low, high = np.percentile(view, (1, 99))
    if high <= low:
        low, high = view.min(), view.max()
    parts, grid = [], Grid.of(view.shape, 1)
    for block in blocks(grid, _BLOCK, _OVERLAP):
        checkpoint()
        part = view[grid.slices(block.grid)]
        if min(part.shape) < _SMALLEST_SIDE or high <= low:
            continue
        sift: Any = SIFT(upsampling=1, sigma_in=0.8, c_dog=0.01)
        try:
            with np.errstate(all="ignore"):  # Flat extrema divide by zero, and are then dropped.
                sift.detect_and_extract(((part - low) / (high - low)).astype(np.float32))
        except RuntimeError:  # how it says that there are none
            continue
        places = sift.positions + np.array([block.grid.rows.start, block.grid.cols.start])
        rows, cols = places.astype(int).T
        own = np.isin(rows, block.core.rows) & np.isin(cols, block.core.cols)
        frames = sift.sigmas * np.exp(1j * sift.orientations)
        parts.append(Features(places @ [1, 1j], frames, sift.descriptors)[own])
    return Features.joined(parts)


def unit_descriptors(features: Features) -> Image:
    """Return descriptors whose dot product is the Hellinger affinity of the two histograms."""
    counts = features.descriptors.astype(np.float32)
    return np.asarray(np.sqrt(counts / (counts.sum(1, keepdims=True) + np.float32(1e-6))))


def match(query: Features, train: Features) -> tuple[Features, Features]:
    """Return the pairs of features that are clearly each other's nearest, the clearest first."""
    if len(query) < 2 or len(train) < 2:
        return query[:0], train[:0]
    queries, candidates = unit_descriptors(query), unit_descriptors(train)
    nearest, distances = np.empty(len(query), int), np.empty((2, len(query)), np.float32)
    chunk = max((1 << 22) // len(train), 1)
    for start in range(0, len(query), chunk):
        part = slice(start, start + chunk)
        affinity = queries[part] @ candidates.T
        nearest[part] = affinity.argmax(1)
        best = np.arange(len(affinity)), nearest[part]
        distances[0, part], affinity[best] = 1 - affinity[best], 0
        distances[1, part] = 1 - affinity.max(1)
    ratio = (distances[0] + 1e-4) / (distances[1] + 1e-4)
    order = np.argsort(ratio, kind="stable")
    order = order[ratio[order] < 0.9**2]
    # One place with several directions, or wanted by several features, counts once.
    for places in (train.places[nearest], query.places):
        order = order[np.sort(np.unique(places[order], return_index=True)[1])]
    order = order[:_MAX_MATCHES]
    return query[order], train[nearest[order]]


def votes(query: Features, train: Features) -> Array:
    """Return, for each of the clearest matches, which others agree with its rotation and scale."""
    similarity = train.frames / query.frames
    seeds = similarity[:300, None]
    apart = query.places - query.places[: len(seeds), None]
    error = (train.places - train.places[: len(seeds), None]) / seeds - apart
    alike = np.abs(similarity / seeds - 1) < 0.5
    return np.asarray(alike & (np.abs(error) < 0.3 * np.abs(apart) + np.abs(query.frames)))


def find_homography(query: Features, train: Features) -> Homography | None:
    """Return the homography that most matches agree on, or None if too few do.

    Seeding it from the keypoints' scales and angles finds as many inliers as
    `skimage.measure.ransac`, and rejects unrelated images some 70 times faster.
    """
    query, train = match(query, train)
    if len(query) < _MIN_INLIERS:
        return None
    agree = votes(query, train)
    found = [
        _grow(query, train, agree[seed])
        for seed in np.argsort(-agree.sum(1), kind="stable")[:_SEEDS]
        if agree[seed].sum() >= 4
    ]
    best = max(filter(None, found), key=lambda homography: homography.inliers, default=None)
    return best if best and best.inliers >= _MIN_INLIERS else None


def _grow(query: Features, train: Features, members: Array) -> Homography | None:
    """Fit to `members`, then to all matches near the fit, with a shrinking tolerance."""
    size = np.abs(query.frames)
    tolerance = np.median(np.abs(train.frames[members])) * np.sqrt(size / np.median(size[members]))
    weight = members.astype(float)
    for step, slack in enumerate((8, 5, 3, 3, 2, 1.5, 1, 1)):
        if np.count_nonzero(weight) < 4:
            return None
        matrix = _fit(query.places, train.places, weight, step > 1 and weight.sum() > 9)
        rows, cols = Homography(matrix).places(query.places.real, query.places.imag)
        error = np.abs(rows + 1j * cols - train.places) / (slack * tolerance)
        weight = np.maximum(1 - error**2, 0) ** 2 if step else members / (1 + error**2)
    wide, narrow = np.linalg.svd(matrix[:2, :2], compute_uv=False)
    plausible = np.linalg.det(matrix) > 0 and wide < 8 * narrow
    return Homography(matrix, int(np.count_nonzero(weight))) if plausible else None


def _fit(query: Array, train: Array, weight: Array, perspective: bool) -> Array:
    """Return the weighted least-squares homography, with depth 1 in the middle of the matches."""
    here, there = np.average(query, weights=weight), np.average(train, weights=weight)
    source, target = query - here, train - there
    plane = np.stack([source.real, source.imag, np.ones(len(source))], 1)
    columns = [plane, 1j * plane, -target[:, None] * plane[:, :2] * perspective]
    system = np.hstack([*columns, target[:, None]]) * np.sqrt(weight)[:, None]
    system = np.vstack([system.real, system.imag])
    matrix = np.append(np.linalg.lstsq(system[:, :-1], system[:, -1])[0], 1).reshape(3, 3)
    return np.asarray(_shift(there) @ matrix @ _shift(-here))


def _shift(by: complex) -> Array:
    return np.array([[1, 0, by.real], [0, 1, by.imag], [0, 0, 1]])

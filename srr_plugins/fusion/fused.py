"""Several frames as one data term: the thesis's (2.15)."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean

import numpy as np

from srr_core import (
    Array,
    DataTerm,
    Degradation,
    Extra,
    Grid,
    Image,
    Observation,
    as_image,
    check_memory,
)
from srr_plugins.fusion.consistency import Comparison, Warped, consistency
from srr_plugins.fusion.motion import MAX_EXCESS, UNMOVED, Motion, Tracker
from srr_plugins.fusion.samples import Samples
from srr_plugins.registration.warp import inside, interpolate
from srr_plugins.registration.windows import smooth

UNREGISTERED = "Some frames could not be registered, and were left out."
REPEATED = "Some frames only repeat another, noise and all, and were left out."
STILL = "The frames do not move, so fusing them lowers the noise but adds no resolution."

_BYTES = 200  # that registering one frame holds for each pixel
_MIN_SIDE = 8
_LANCZOS = 4  # input pixels that resampling reaches
_PSF_ERROR = 0.15  # the variance that an estimated PSF leaves, over the finest detail's energy
_ALIKE = 2  # a ratio of local variances that chance may give
_SAME_SCENE = 0.6  # the share of a frame that must agree for the rest to count as noise


class FusedTerm(DataTerm):
    """The sum of all frames' data terms, which looks to a prior like one frame with less noise.

    `observed`, `weight` and `noise` are those of the frames' mean on the reference's pixels. The
    normal equations are exact: they are those of the `still` frames' mean and of the `samples`.
    """

    def __init__(self, mean: DataTerm, still: DataTerm, samples: Samples) -> None:
        super().__init__(mean.grid, mean.operator, mean.observed, mean.weight, mean.noise)
        self._still, self._samples = still, samples
        self.normal = lambda image: still.normal(image) + samples.normal(image)

    def back_projected_residual(self, estimate: Image) -> Image:
        """Return the sum of all frames' `H' V (y - H estimate)`."""
        still, moving = self._still, self._samples
        return still.back_projected_residual(estimate) + moving.back_projected_residual(estimate)

    @cached_property
    def bound(self) -> Image:
        """An upper bound of the absolute row sums of the sum of all frames' `H' V H`."""
        return self._still.bound + self._samples.bound(self.ones)


class Fusion:
    """Frames that are registered with the first of them, and can be fused on any tile."""

    def __init__(self, frames: Mapping[int, Observation]) -> None:
        (first, reference), *others = frames.items()
        self._plane = reference.grid
        if min(self._plane.shape) < _MIN_SIDE:
            motions = {first: UNMOVED} | {k: replace(UNMOVED, used=0.0) for k, _ in others}
            repeated = set[int]()
        else:
            motions, repeated = _tracked(frames)
        motions, self._correlation = _calibrated(motions)
        self._own = motions[first]
        self._motions = {k: m for k, m in motions.items() if m.used and k != first}
        self._moving = not all(motion.still for motion in self._motions.values())
        used = [motion.registration for motion in motions.values() if motion.used]
        self.count = len(used)
        self.exposure = fmean(r.gain for r in used), fmean(r.offset for r in used)
        self.extras = {"motion": Extra("table", _table(motions, self._plane))}
        self.notices = [
            *[UNREGISTERED] * (len(self._motions) + len(repeated) < len(others)),
            *[REPEATED] * bool(repeated),
            *[STILL] * bool(self._motions and not self._moving and self._plane.area > 1),
        ]

    def terms(
        self,
        reference: Sequence[DataTerm],
        degradation: Degradation,
        read: Callable[[int, Grid], Sequence[DataTerm]],
    ) -> Sequence[DataTerm]:
        """Return a tile's data term for each component. Frames are read one at a time."""
        if not self._motions:
            return reference
        reference = [self._own.exposed(term) for term in reference]
        grid, comparisons = reference[0].grid, [Comparison(term) for term in reference]
        # Only frames that move can contradict each other under a PSF that is slightly wrong.
        error = _PSF_ERROR * bool(self._moving and degradation.doubt)
        sums = [_Sum(t, error * c.detail) for t, c in zip(reference, comparisons, strict=True)]
        counted = self._counted(grid, degradation)
        samples = [Samples(degradation, grid) for _ in reference] if self._moving else []
        for number, motion in self._motions.items():
            coords = motion.to_frame(grid)
            if (box := self._box(coords)) is None:
                continue
            frame = [motion.exposed(term, not k) for k, term in enumerate(read(number, box))]
            warped = [Warped.of(term, coords - _corner(box)) for term in frame]
            squares = (c.chi_squares(w) for c, w in zip(comparisons, warped, strict=True))
            consistent = math.prod(
                (consistency(z, self._correlation) for z in squares), start=counted
            )
            share = motion.precision / self._own.precision
            pairs = zip(sums, warped, strict=True)
            weights = [total.add(w, share, consistent, motion.still) for total, w in pairs]
            if not motion.still:
                places = motion.to_reference(box)
                local = places - _corner(grid)
                for into, term, weight in zip(samples, frame, weights, strict=True):
                    measured = inside(local, grid.shape) & (term.weight > 0)
                    into.add(places, term.observed, measured * interpolate(weight, *local))
        if not self._moving:
            return [total.term() for total in sums]
        return [
            FusedTerm(total.term(), total.term(still=True), moved.finished())
            for total, moved in zip(sums, samples, strict=True)
        ]

    def _counted(self, grid: Grid, degradation: Degradation) -> Array:
        """Return the pixels of a tile that lie in the plane, and do not see past the tile."""
        rim = np.array(degradation.rim(grid))
        counted = np.zeros(grid.shape, bool)
        counted[grid.slices(grid.grown(*-rim).clipped(self._plane))] = True
        return counted

    def _box(self, coords: Array) -> Grid | None:
        """Return the part of a frame that holds `coords`, or None if they miss it."""
        within = coords[:, inside(coords, self._plane.shape)]
        if not within.size:
            return None
        box = self._plane.over(*(range(int(a.min()), int(a.max()) + 1) for a in within))
        return box.grown(_LANCZOS, _LANCZOS).clipped(self._plane)


class _Sum:
    """Weighted sums on the reference's pixels: of all frames, and of those that stand still."""

    def __init__(self, reference: DataTerm, model_error: Image) -> None:
        self._reference, self._model_error = reference, model_error
        self._variance = as_image(np.broadcast_to(np.square(reference.noise), model_error.shape))
        self._usual = smooth(self._variance, 3)
        own = as_image(reference.weight > 0)
        # Of the frames' shares, their differences from the reference, and their variances.
        self._sums = np.array([[own, 0 * own, own * self._variance]] * 2)

    def add(self, frame: Warped, share: float, consistent: Array, still: bool) -> Array:
        """Add a frame, and return the weight of its pixels.

        `share` is the whole frame's weight over the reference's. Weighing pixels by their own shot
        noise would favour the dark ones, and so lose light. So only large departures count.
        """
        departure = self._usual / np.maximum(share * smooth(frame.variance, 3), 1e-12)
        shares = consistent * share * departure / departure.clip(1 / _ALIKE, _ALIKE)
        valid, change = shares * frame.valid, frame.values - self._reference.observed
        self._sums[: 1 + still] += [valid, valid * change, valid**2 * frame.variance]
        return np.asarray(shares / (self._variance + self._model_error))

    def term(self, still: bool = False) -> DataTerm:
        """Return the data term of the mean."""
        reference, (shares, change, variance) = self._reference, self._sums[int(still)]
        measured, shares = shares > 1e-3, np.maximum(shares, 1e-3)
        variance = np.where(measured, np.maximum(variance, 1e-12) / shares**2, self._variance)
        variance += self._model_error / shares * np.clip(self._sums[0, 0] - 1, 0, 1)
        mean, weight = reference.observed + change / shares, measured / variance
        return DataTerm(reference.grid, reference.operator, mean, weight, np.sqrt(variance))


def _corner(grid: Grid) -> Image:
    return as_image([span.start for span in grid.spans])[:, None, None]


def _tracked(frames: Mapping[int, Observation]) -> tuple[dict[int, Motion], set[int]]:
    """Return each frame's motion, and which frames repeat another. Those are not `used`."""
    (first, reference), *others = frames.items()
    grid = reference.grid
    needed = _BYTES * math.prod(grid.shape) * min(reference.workers, len(frames))
    check_memory(needed, "registering the frames", "crop them, or use fewer workers")
    tracker = Tracker(reference.read(grid))

    def track(frame: Observation) -> tuple[Motion, bytes]:
        data = frame.read(grid)
        return tracker.track(data), hashlib.blake2s(data.observed.data).digest()

    motions, repeated, seen = {first: tracker.own}, set(), set()
    found = reference.map(track, [frame for _, frame in others])
    for (number, _), (motion, digest) in zip(others, found, strict=True):
        if digest in seen or (motion.used and motion.repeats):
            repeated.add(number)
        motions[number] = replace(motion, used=0.0) if number in repeated else motion
        seen.add(digest)
    return motions, repeated


def _calibrated(motions: Mapping[int, Motion]) -> tuple[dict[int, Motion], float]:
    """Return the motions with each frame's noise, and the `correlation` that they show."""
    own, *others = motions.values()
    # Texture adds to each frame's measured noise alike, so only their ratios count.
    usual = np.median([motion.noise for motion in motions.values() if motion.used])
    # The frames that differ least from the reference show whether the noise was underestimated.
    excesses = [
        np.multiply(motion.difference, 2 * usual**2 / (motion.noise**2 + own.noise**2))
        for motion in others
        if motion.used > _SAME_SCENE
    ]
    pixel, spot = np.quantile(excesses or [(1, 1)], 0.25, axis=0).clip(1).tolist()
    common = _snapped(min(pixel, spot, MAX_EXCESS))
    noises = {k: math.sqrt(common) * _snapped(m.noise / usual) for k, m in motions.items()}
    return {k: replace(m, noise=noises[k]) for k, m in motions.items()}, min(
        spot / common, MAX_EXCESS
    )


def _snapped(ratio: float) -> float:
    return 1.0 if 0.8 < ratio < 1.25 else float(ratio)


def _table(motions: Mapping[int, Motion], plane: Grid) -> dict[str, list[object]]:
    """Return how the middle of the scene has moved in each frame, in input pixels and degrees."""
    middle = np.array([*(np.array(plane.shape) - 1) / 2, 1])
    rows = []
    for number, motion in sorted(motions.items()):
        matrix, flow = motion.registration.matrix, motion.flow
        y, x, depth = matrix @ middle
        linear = complex(matrix[0, 0] + matrix[1, 1], matrix[1, 0] - matrix[0, 1]) / 2 / depth
        rows.append(
            {
                "frame": number,
                "model": motion.registration.model,
                "shift y": float(y / depth - middle[0]),
                "shift x": float(x / depth - middle[1]),
                "rotation": math.degrees(np.angle(linear)),
                "zoom": float(abs(linear)),
                "flow": 0.0 if flow is None else float(np.hypot(*flow).mean(dtype=float)),
                "gain": motion.registration.gain,
                "noise": motion.noise,
                "used": motion.used,
            }
        )
    return {column: [row[column] for row in rows] for column in rows[0]}

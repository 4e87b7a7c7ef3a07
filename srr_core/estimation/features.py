"""What the estimator's network sees of a sample: a row of numbers for each 16 x 16 block.

They are ratios, so they do not depend on the image's units, and the references that they share
are quantiles, so an odd pixel changes only its own block.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from srr_core.model.arrays import Array, Image, as_image
from srr_core.model.gaps import filled

SIDE = 16
RELATIVE_POWER = -4
"""The feature that is a quarter of the log of a block's power over that of the calm blocks."""

_ENOUGH = 128  # blocks; a smaller sample is cut into overlapping ones
_CALM = 0.2  # the quantile of the blocks' power that stands for the noise
_MIN_VALID = 0.2  # share of a block's pixels
_RESOLUTION = 1e-4  # of a typical block's range: what is fainter is rounding


@dataclass(frozen=True)
class Blocks:
    """The blocks of a sample that are not constant."""

    features: Image
    summary: Image
    """The numbers that describe the sample as a whole."""
    power: Array
    """The logarithm of each block's power at middle frequencies, in the image's units."""
    ceiling: Array
    """The same at the lower frequencies at which noise is stated, which that cannot exceed."""
    light: Array
    """How far its mean lies above `darkest`, and at least the noise."""
    darkest: float
    ties: float
    """The share of neighbours that are equal, but for those at the lowest and highest values."""
    corners: Array
    """The row and column of each block's first pixel, in its patch."""

    @classmethod
    def of(cls, patches: Sequence[Array]) -> Blocks | None:
        """Describe patches that may hold NaN. Return None if no block varies."""
        if not patches:
            return None
        step = SIDE if sum(patch.size for patch in patches) >= _ENOUGH * SIDE**2 else SIDE // 2
        cuts = [_cut(patch, step) for patch in patches]
        pixels, valid, stripes, corners = (np.concatenate(part) for part in zip(*cuts, strict=True))
        lowest, highest = pixels.min((1, 2)), pixels.max((1, 2))
        kept = (highest > lowest) & (valid >= _MIN_VALID)
        if not kept.any():
            return None
        pixels, extent = pixels[kept], (highest - lowest)[kept]
        mean, unit = pixels.mean((1, 2)), float(np.quantile(extent, 0.75, method="lower"))
        blocks = as_image((pixels - mean[:, None, None]) / extent[:, None, None])
        floor = as_image((_RESOLUTION * np.minimum(unit / extent, 1e3)) ** 2 + 1e-8)[:, None]
        spectra = np.log(_spectra(blocks) + floor)
        middle = np.log(np.exp(spectra[:, _MIDDLE]).mean(1))
        power = middle + 2 * np.log(extent)
        calm = float(np.quantile(power, _CALM))
        darkest, brightest = np.quantile(mean, (0.02, 0.95), method="nearest")
        noise = math.exp(calm / 2)
        light = np.maximum(mean - darkest, 0) + noise
        features = np.column_stack([
            (spectra - middle[:, None]) / 3,
            _moments(blocks, floor),
            (np.log(stripes[kept] / extent[:, None] ** 2 + floor) - middle[:, None]) / 3,
            middle / 4 + 1.5,
            (power - calm) / 4,
            np.log(light / noise) / 2,
            np.log(light / (brightest - darkest + noise)) / 2,
            2 - 2 * valid[kept],
        ]).clip(-5, 5)  # fmt: skip
        count = kept.sum() * (step / SIDE) ** 2
        summary = [np.log(min(count / 64, 2)) / 2, 2 * np.mean(highest == lowest), step < SIDE]
        ceiling = power + np.log(np.exp(spectra[:, _STATED]).mean(1)) - middle
        return cls(
            as_image(features), as_image(summary), power, ceiling, light, darkest, _ties(pixels),
            corners[kept],
        )  # fmt: skip

    def relative_to(self, variance: Array) -> Blocks:
        """Return the blocks as they compare once each one's power is divided by `variance`."""
        features, power = self.features.copy(), self.power - np.log(variance)
        features[:, RELATIVE_POWER] = ((power - np.quantile(power, _CALM)) / 4).clip(-5, 5)
        return replace(self, features=features)


def _cut(patch: Array, step: int) -> tuple[Array, ...]:
    """Return a patch's blocks, and each one's valid share, power of stripes, and first pixel."""
    origin, patch = _without_padding(np.asarray(patch, float))
    missing = [(0, max(SIDE - side, 0)) for side in patch.shape]
    patch = np.pad(patch, missing, constant_values=np.nan) if np.any(missing) else patch
    valid, patch = np.isfinite(patch), filled(patch)
    pixels, valid = (sliding_window_view(a, (SIDE, SIDE))[::step, ::step] for a in (patch, valid))
    stripes = [np.median(np.diff(lines[:, ::2], 2, 0), 1) for lines in (patch, patch.T)]
    powers = [np.median(np.abs(steps)) ** 2 for steps in stripes]
    corners = np.indices(pixels.shape[:2]).reshape(2, -1).T * step + origin
    return (
        pixels.reshape(-1, SIDE, SIDE), valid.mean((2, 3)).ravel(),
        np.tile(powers, (len(corners), 1)), corners,
    )  # fmt: skip


def _ties(pixels: Array) -> float:
    own = pixels[:, 1:, 1:]
    between = (own > pixels.min()) & (own < pixels.max())
    equal = sum(
        ((own == other) & between).sum() for other in (pixels[:, :-1, 1:], pixels[:, 1:, :-1])
    )
    return float(equal / max(2 * int(between.sum()), 1))


def _without_padding(patch: Array) -> tuple[list[int], Array]:
    """Crop a border of constant rows and columns, and return where the rest begins."""
    spans = [np.flatnonzero(patch.min(axis) != patch.max(axis)) for axis in (1, 0)]
    if any(len(span) < SIDE for span in spans):
        return [0, 0], patch
    (top, bottom), (left, right) = (span[[0, -1]] for span in spans)
    return [top, left], patch[top : bottom + 1, left : right + 1]


def _cosines(side: int) -> Image:
    """Return the orthonormal DCT-II as a matrix."""
    waves = np.cos(np.pi / side * np.outer(np.arange(side), np.arange(side) + 0.5))
    return as_image(waves / np.linalg.norm(waves, axis=1, keepdims=True))


def _averager(bands: Sequence[Array]) -> Image:
    """Return the matrix that averages flattened spectra over each band."""
    return as_image([band.ravel() / band.sum() for band in bands if band.any()]).T


_Y, _X = np.indices((SIDE, SIDE))
_RING = np.digitize(np.hypot(_Y, _X), (0.5, 1.5, 2.5, 3.7, 5.2, 7, 9, 11.3, 13.7, 16.5))
_SECTOR = (_Y > 2 * _X) + 2 * (_X > 2 * _Y)
_RINGS = _averager([np.equal(_RING, ring) for ring in range(1, 11)])
_SECTORS = _averager(
    [
        (ring == (_RING + 1) // 2) & (sector == _SECTOR)
        for ring in range(2, 6)
        for sector in range(3)
    ]
    + [(along >= 6) & (across == 0) for along, across in ((_Y, _X), (_X, _Y))]
)
_JPEG_BANDS = _averager([np.digitize(_Y % 8 + _X % 8, (1, 3, 6, 10)) == k for k in range(1, 5)])
_STATED, _MIDDLE = slice(2, 5), slice(4, 7)
_DCT = _cosines(SIDE)
_WINDOWED_DCT = as_image(
    _DCT * np.sin(np.pi * (np.arange(SIDE) + 0.5) / SIDE) ** 2 * (8 / 3) ** 0.5
)
_JPEG_DCT = as_image(np.kron(np.eye(2), _cosines(8)))


def _transformed(blocks: Image, matrix: Image) -> Array:
    return np.asarray(matrix @ (blocks @ matrix.T)).reshape(len(blocks), -1)


def _spectra(blocks: Image) -> Array:
    """Return each block's power in rings, in sectors, under a window, and in JPEG's own basis.

    The window reveals the faintest bands. In JPEG's basis, the mean magnitude falls short of the
    root mean square where compression has set coefficients to zero.
    """
    plain, windowed = (_transformed(blocks, matrix) ** 2 for matrix in (_DCT, _WINDOWED_DCT))
    jpeg = np.abs(_transformed(blocks, _JPEG_DCT))
    return np.hstack([
        plain @ _RINGS, plain @ _SECTORS, windowed @ _RINGS,
        jpeg**2 @ _JPEG_BANDS, (np.sqrt(jpeg) @ _JPEG_BANDS) ** 4,
    ])  # fmt: skip


def _moments(blocks: Image, floor: Image) -> Array:
    """Return what tells noise from a scene besides its spectrum, such as skewness and ties."""
    count, flat = len(blocks), blocks.reshape(len(blocks), -1)
    neighbours = blocks[:, :-2, 1:-1] + blocks[:, 2:, 1:-1] + blocks[:, 1:-1, :-2]
    detail = blocks[:, 1:-1, 1:-1] - (neighbours + blocks[:, 1:-1, 2:]) / 4
    columns = []
    for values in (flat, detail.reshape(count, -1)):
        squares = values * values
        variance = squares.mean(1) + floor[:, 0]
        columns += [
            np.arcsinh((squares * values).mean(1) / variance**1.5),
            np.log((squares * squares).mean(1) / variance**2 / 3 + 0.1),
            np.log(np.abs(values).mean(1) / variance**0.5 + 0.05) * 3 + 0.5,
        ]
    # Demosaicing leaves more detail at some sites of each 2 x 2 cell than at others.
    sites = [(detail[:, y::2, x::2] ** 2).mean((1, 2)) for y, x in np.ndindex(2, 2)]
    ordered = np.sort(np.column_stack(sites), 1) + floor
    ties = [
        flat == flat.min(1, keepdims=True), flat == flat.max(1, keepdims=True),
        flat[:, 1:] == flat[:, :-1], flat[:, SIDE:] == flat[:, :-SIDE],
    ]  # fmt: skip
    shares = [2 * np.sqrt(np.count_nonzero(tie, axis=1) / SIDE**2) for tie in ties]
    return np.column_stack([*columns, np.log(ordered[:, :3] / ordered[:, 3:]) / 2, *shares])

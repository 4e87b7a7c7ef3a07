"""Grain: noise that neighbouring pixels share, after smoothing, resampling or compression.

It has little power at the highest frequencies, where white noise is measured, and a prior that is
not told of it sharpens it like detail. So the calmest parts of the image are measured at middle
frequencies, and a few signs tell whether what they hold is noise or a fine texture.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from srr_core.estimation.cosines import block_cosines, cut_blocks
from srr_core.model.arrays import Array, Image, as_image

EVIDENCE = {
    "peaked": -7.0,
    "uneven": -2.1,
    "lumpy": -5.2,
    "tilt": -2.3,
    "drop": 1.3,
    "scene": 0.9,
    "count": 0.3,
    "constant": -7.5,
}
"""What each of `Grain.signs` adds to the log odds of noise. `tools/fit_grain.py` fits them."""

_SIDE = 16
_ENOUGH = 1024  # blocks; a smaller sample is cut into overlapping ones
_FEWEST = 16
_CLIPPED = 24  # pixels at a block's darkest or brightest value, which then is no noise's
_TRANSFORM = block_cosines(_SIDE)
_DOWN, _ACROSS = np.indices((_SIDE, _SIDE)).reshape(2, -1)
_RINGS = np.digitize(np.hypot(_DOWN, _ACROSS), (2.1, 4.9, 8.5, 12))
_LOW, _MIDDLE, _HIGH = _RINGS == 1, _RINGS == 2, _RINGS == 3
_HIGHEST = _DOWN + _ACROSS >= 20
_CALM = 1.5  # times the grain's power, at which a block counts half
_ROUNDS = 8
_TINY = 1e-15


@dataclass(frozen=True)
class Grain:
    """What the calmest 16 x 16 blocks of an image hold."""

    variance: Array
    """That of white noise which is as strong at middle frequencies: a constant, and a slope
    against the intensity."""
    plateau: float
    """How many times as strong it was before it was smoothed."""
    smoothing: Array
    """The variance of the Gaussian that would smooth white noise so, down and across."""
    colour: float
    """Its power at middle frequencies over that at the highest. White noise has 1."""
    prominence: float
    """Its amplitude over that of the detail in the busier blocks."""
    signs: dict[str, float]
    """Logarithms of the ratios in which noise and texture differ."""

    @classmethod
    def of(cls, patches: Sequence[Image]) -> Grain | None:
        """Measure patches that are about 0 where darkest, and at most 1. They may hold NaN."""
        step = int(np.clip(np.sqrt(sum(p.size for p in patches) / _ENOUGH), _SIDE // 2, _SIDE))
        pixels = np.concatenate([cut_blocks(patch, _SIDE, step) for patch in patches])
        pixels = pixels[np.isfinite(pixels).all(1)]
        ends = (pixels == pixels.min(1, keepdims=True)) | (pixels == pixels.max(1, keepdims=True))
        pixels = pixels[ends.sum(1) < _CLIPPED]
        if len(pixels) < _FEWEST:
            return None
        mean = pixels.mean(1)
        waves = (pixels - mean[:, None]) @ _TRANSFORM.T
        # The low band holds more of the scene, so it counts for less.
        power = _power(waves, _LOW) / 8 + _power(waves, _MIDDLE) * 3 / 4
        variance, floor = _floor(power, np.maximum(mean, 0).astype(float))
        weight = _calmness(power / floor)
        calm = weight > 1e-3 * weight.max()
        waves, share = waves[calm] / as_image(floor[calm, None] ** 0.5), weight[calm] / weight.sum()
        spectrum = as_image(share) @ np.square(waves) + _TINY
        signs = _signs(waves, share, spectrum) | {
            # Noise lies under a scene, whereas grass or gravel may be all that there is.
            "scene": math.log(np.clip(mean.var() / (share @ floor[calm]), 0.2, 200)),
            "count": math.log(weight.sum() * (step / _SIDE) ** 2),
            "constant": 1,
        }
        colour = float(spectrum[_MIDDLE].mean() / spectrum[_HIGHEST].mean())
        prominence = math.sqrt(np.quantile(floor / power, 0.25))
        return cls(variance, *_bell(spectrum), colour, prominence, signs)

    @property
    def belief(self) -> float:
        """From 0 for texture or white noise to 1 for correlated noise, without a jump.

        Grain that is too faint to matter beside the detail is left alone too.
        """
        odds = sum(EVIDENCE[name] * sign for name, sign in self.signs.items())
        ramps = ((odds, (-1, 0.5)), (self.colour, (1.5, 2)), (self.prominence, (0.04, 0.09)))
        return math.prod(float(np.interp(value, ends, (0, 1))) for value, ends in ramps)


def _power(waves: Array, band: Array) -> Array:
    """Return each block's mean square in a band."""
    return np.asarray(np.square(waves) @ as_image(band / band.sum()) + _TINY, float)


def _calmness(excess: Array) -> Array:
    return np.asarray(1 / (1 + (excess / _CALM) ** 8))


def _floor(power: Array, light: Array) -> tuple[Array, Array]:
    """Fit a line under the blocks' power against their light. Return it, and its values."""
    start, least = np.quantile(power, (0.3, 0.01))
    floor = np.full_like(power, start)
    for _ in range(_ROUNDS):
        # A block that is calmer than the supposed grain is strong evidence against it.
        weight = _calmness(power / floor) / np.clip(1.6 * power, 0.2 * floor, floor) ** 2
        weight /= weight.sum()
        offset = light - weight @ light
        # Calm blocks whose light differs by no more than their noise say nothing of a slope.
        slope = np.maximum((weight * offset) @ power, 0) / (weight @ (offset**2 + floor))
        constant = max(weight @ (power - slope * light), least / 2)
        floor = constant + slope * light
    return np.array([constant, slope]), floor


def _bell(spectrum: Array) -> tuple[float, Array]:
    """Fit a smoothed white spectrum. Return its height, and the smoothing's variances."""
    fitted = _MIDDLE | _HIGH
    falls = [-np.square(np.pi / _SIDE * order[fitted]) for order in (_DOWN, _ACROSS)]
    basis = np.column_stack([np.ones(fitted.sum()), *falls])
    height, *smoothing = np.linalg.lstsq(basis, np.log(spectrum[fitted]))[0]
    return float(np.exp(np.clip(height, 0, 1.8))), np.clip(smoothing, 0, 1.2)


def _signs(waves: Array, share: Array, spectrum: Array) -> dict[str, float]:
    """Return the signs that lie in the calm blocks' spectra, each with its share of the say."""
    low, middle, high, highest = (spectrum[b].mean() for b in (_LOW, _MIDDLE, _HIGH, _HIGHEST))
    whitened = waves / np.sqrt(spectrum) * (_LOW | _MIDDLE | _HIGH)
    squares = np.square(whitened @ _TRANSFORM).astype(float) + _TINY
    kurtosis = np.square(squares).mean(1) / squares.mean(1) ** 2
    strength = np.log(_power(whitened, _HIGH))
    return {
        # Noise is Gaussian, and texture is made of edges and specks.
        "peaked": abs(share @ np.log(kurtosis / 3) + 0.02),
        # It is alike everywhere, also in the band that had no say in which blocks are calm.
        "uneven": math.log(share @ (strength - share @ strength) ** 2 + 0.01),
        # Its spectrum has no peaks, levels off at low frequencies, and drops at the highest.
        "lumpy": math.log(middle) - float(np.log(spectrum[_MIDDLE]).mean()),
        "tilt": math.log(max(low / middle, 1)),
        "drop": math.log(min(high / highest, 50)),
    }

"""The learned estimator of noise and blur. `tools/train_estimator.py` trains it.

Each block of the sample goes through the same layers, twice. After each pass the blocks are
pooled, so that the second pass can judge a block against the rest.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from srr_core.estimation.features import RELATIVE_POWER, Blocks
from srr_core.estimation.spectrum import widest_blur
from srr_core.model.arrays import Array, as_image
from srr_core.model.gaps import finite
from srr_core.model.noise import NoiseModel, NoiseShape

WEIGHTS = Path(__file__).with_name("estimator.npz")
SHAPE_NUMBERS = len(fields(NoiseShape))

_SHOT_RAMP = (0.3, 0.8)  # shot over read variance in the bright blocks: below it, noise is white
_EVEN_RAMP, _SKEWNESS_RAMP = (1, 2), (0.4, 0.8)
_TAIL = 1.3  # on the gain of few photons, whose upper tail is longer than a Gaussian's
_PASSES, _REWEIGHTINGS = 2, 5
_CAUTION = 0.9  # of the widest blur that the spectrum allows, since even spots have a size
_TIES_RAMP = (0.42, 0.55)  # the share of equal neighbours
_ROUNDED = 3  # rounding steps: smooth noise of this size still leaves most neighbours equal
_SINGLE_STEPS_RAMP = (0.1, 0.2)
_SMALL_SIDES = (10, 20, 56)
_SCATTER = 0.7  # how far the log of a block's power may fall short of the noise's, by chance
_CLEAN = (3.2, 5.2)  # the log of the strong blocks' power over the noise, as an image gets clean
_MARGIN = 0.85  # of the doubt, which is taken off the blur's variance in a clean image
_SHARPENING_RAMP = (0.02, 0.05)
_SURE = 1.4  # the log odds past which the sensor counts as linear


def forward(xp: Any, weights: Mapping[str, Any], features: Any, summary: Any) -> dict[str, Any]:
    """Run the network on blocks along axis -2, in the array library `xp`: NumPy or PyTorch.

    For each block, "share" is the log of the noise's part in its power, and "error" is the log of
    how far that may be off. The other outputs are for the whole sample.
    """

    def layer(name: str, values: Any) -> Any:
        return values @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def leaky(values: Any) -> Any:
        return xp.maximum(values, values / 8)

    def pooled(values: Any, *others: Any) -> Any:
        shares = xp.exp(values - xp.amax(values, axis=-2, keepdims=True))
        soft_maximum = (shares * values).sum(-2) / shares.sum(-2)
        return xp.concatenate([values.mean(-2), soft_maximum, *others], axis=-1)

    first = layer("block2", layer("block1", features).clip(0))
    context = leaky(layer("context1", pooled(first, summary)))
    second = layer("block3", first.clip(0)) + layer("context2", context)[..., None, :]
    second = layer("block4", second.clip(0))
    noise = layer("noise", second.clip(0))
    out = layer("head2", leaky(layer("head1", pooled(second, context))))
    return {
        "share": noise[..., 0] + out[..., :1] - 3 * features[..., RELATIVE_POWER].clip(0),
        "error": (noise[..., 1] + out[..., 1:2] - 1).clip(-3, 2),
        "linear": out[..., 2],
        "blur": abs(out[..., 3]),
        "sharpening": xp.log1p(xp.exp(3 * out[..., 4].clip(-9, 9) - 2)) / 6,
        "doubt": out[..., 5] - 2,
        "shape": out[..., 6:],
    }


def summary_of(blocks: Blocks, scale: float, chroma: bool) -> Array:
    """Return the network's inputs that describe the whole sample."""
    return as_image([*blocks.summary, math.log(scale) - 0.7, scale == 1, chroma])


@dataclass(frozen=True)
class NoiseFit:
    """A component's noise, as the network finds it or the user gives it."""

    model: NoiseModel
    shape: NoiseShape | None
    linear: bool = False
    """Whether the values are proportional to light, so that the model holds down to darkness."""


def fit_noise(patches: Sequence[Array], chroma: bool = False, step: float = 0) -> NoiseFit:
    """Return the noise of grey or luma patches, or of `chroma` ones, rounded to `step`."""
    if (blocks := Blocks.of(patches)) is None:
        return NoiseFit(NoiseModel(), NoiseShape())
    light, out = (blocks.light - blocks.light.min()) * (not chroma), _run(blocks, 2, chroma)
    shape, linear = NoiseShape.from_numbers(out["shape"]), out["linear"] > _SURE
    white, _ = _fit_line(blocks, out, 0 * light)
    dark, gain = _fit_line(blocks, out, light)
    # A ramp rather than a threshold, so that rounding cannot flip the model.
    shot = float(np.interp(gain * np.quantile(light, 0.995) / dark, _SHOT_RAMP, (0, 1)))
    # The network takes part of a slope for texture, so it judges the blocks again against the line.
    for _ in range(_PASSES if shot else 0):
        dark, gain = _fit_line(blocks, _run(blocks.relative_to(dark + gain * light), 2), light)
    read = math.sqrt(shot * dark + (1 - shot) * white)
    belief = _belief(patches, blocks, shape, _rounded(patches, step) / math.sqrt(white))
    gain = belief**2 * max(shot * gain, _unseen_gain(patches, shape, light))
    model = NoiseModel(gain, belief * read, float(blocks.darkest) if gain else 0.0)
    return NoiseFit(model, shape if belief else NoiseShape(), bool(linear))


def _unseen_gain(patches: Sequence[Array], shape: NoiseShape, light: Array) -> float:
    """Return the gain that few photons show, in a field too even for a slope.

    It is the third central moment over the second. Spots add to that, so the shape bounds it.
    """
    if not (share := np.interp(shape.skewness, _SKEWNESS_RAMP, (0, 1))):
        return 0.0
    values = finite(patches)
    sd = float(values.std())
    gain = sd * min(np.mean(((values - values.mean()) / sd) ** 3), 2 * shape.skewness)
    even = np.interp(gain * np.quantile(light, 0.995) / sd**2, _EVEN_RAMP, (1, 0))
    return float(_TAIL * share * gain * even)


def _belief(patches: Sequence[Array], blocks: Blocks, shape: NoiseShape, least: float) -> float:
    """Return the share of the noise's amplitude that is kept, where it could be a drawing.

    Noise leaves few neighbours equal, except where it is clipped or counts no photon, or where
    rounding explains it: for the `least` share. And a small sample cannot tell coarse noise from a
    pattern, so there only the finest noise is believed.
    """
    by_size = np.interp(_side(patches), _SMALL_SIDES, (0, min(shape.high_both, 1), 1))
    return float(by_size * np.interp(blocks.ties, _TIES_RAMP, (1, min(least, 1))))


def _rounded(patches: Sequence[Array], step: float) -> float:
    """Return the noise that rounding may hide. Unlike a drawing, it leaves many single steps."""
    if not step:
        return 0.0
    sizes = np.abs(np.diff(finite([patch[::2] for patch in patches])))
    single = np.count_nonzero((sizes > step / 20) & (sizes < 2 * step)) / max(sizes.size, 1)
    return float(_ROUNDED * step * np.interp(single, _SINGLE_STEPS_RAMP, (0, 1)))


def _side(patches: Sequence[Array]) -> float:
    return math.sqrt(sum(np.count_nonzero(np.isfinite(patch)) for patch in patches))


def _fit_line(blocks: Blocks, out: Mapping[str, Any], light: Array) -> tuple[float, float]:
    """Return the variance in the dark and its slope against the light, by their relative errors."""
    variances = np.exp(np.minimum(blocks.power + out["share"], blocks.ceiling + _SCATTER))
    weights = np.exp(-2 * out["error"])
    unit = float(np.median(variances))
    scaled, basis = variances / unit, np.stack([np.ones_like(light), light / (light.max() or 1)])
    fitted = np.maximum(scaled, 1)
    for _ in range(_REWEIGHTINGS):
        # Blocks that miss the line by much more than their own error count for little.
        shares = weights / fitted**2 / (1 + weights * np.log(scaled / fitted) ** 2 / 9)
        dark, slope = np.linalg.pinv((basis * shares) @ basis.T, 1e-14) @ (basis * shares) @ scaled
        if slope <= 0:
            dark, slope = np.average(scaled, weights=shares), 0
        dark = max(dark, scaled.min() / 2)
        fitted = dark + slope * basis[1]
    return float(dark * unit), float(slope * unit / (light.max() or 1))


def estimate_noise(patches: Sequence[Array]) -> NoiseModel:
    """Return the variance against intensity, which is constant unless the data show a slope.

    Noise that neighbouring pixels share is given the level that it has at middle frequencies.

    Parameters
    ----------
    patches
        Two-dimensional parts of one channel, with NaN where a pixel is invalid.

    Returns
    -------
    NoiseModel
        Its offset is the darkest level seen, which need not be the camera's own. It is all 0 if
        the sample has under 100 pixels, or is a drawing.
    """
    return fit_noise(patches).model


def estimate_blur(patches: Sequence[Array], scale: float) -> tuple[float, float, float]:
    """Return the `blur`, `sharpening` and `doubt` of the camera that took these patches.

    They are relative to a sharp picture with `scale` times as many pixels along each axis. The blur
    errs on the low side, because undoing too much of it does more harm than undoing too little.
    """
    if (blocks := Blocks.of(patches)) is None:
        return 0.0, 0.0, 0.0
    out = _run(blocks, scale)
    sharpening = min(out["sharpening"], 2) * np.interp(out["sharpening"], _SHARPENING_RAMP, (0, 1))
    doubt = min(math.exp(out["doubt"]), 4)
    # Too much blur costs most in a clean image, where no noise holds the deblurring back.
    margin = doubt * np.interp(-np.quantile(out["share"], 0.1), _CLEAN, (0, _MARGIN))
    blur = min(math.sqrt(max(out["blur"] ** 2 - margin, 0)), _CAUTION * widest_blur(patches), 4)
    known = np.interp(_side(patches), _SMALL_SIDES, (0, 0.3, 1))
    known *= np.interp(blocks.ties, _TIES_RAMP, (1, 0))  # Flat tones are drawn, not photographed.
    return float(known * blur), float(known * sharpening), doubt


def _run(blocks: Blocks, scale: float, chroma: bool = False) -> dict[str, Any]:
    summary = summary_of(blocks, scale, chroma)
    return forward(np, _weights(), blocks.features, summary)


@cache
def _weights() -> dict[str, Array]:
    with np.load(WEIGHTS) as file:
        return dict(file)

"""Fitting a noise model to an image."""

from collections.abc import Sequence

import numpy as np

from srr_core.estimation.blocks import Blocks
from srr_core.estimation.grain import Grain
from srr_core.model.arrays import Array, Image, as_image
from srr_core.model.gaps import finite
from srr_core.model.noise import NoiseModel

MAX_LEAK = 0.5  # at 1, texture could not be told from noise
_FAINT_LEAK = 1.2  # the faint texture that passes for noise is finer than the texture measured
_OUTLIER = 2.5  # times its expected energy, at which a block counts half
_ROUNDS = 6
_TINY = 1e-30


def estimate_noise(patches: Sequence[Array]) -> NoiseModel:
    """Fit variance against intensity, and reduce to white noise where the data show no slope.

    Noise that neighbouring pixels share is given the level that it has at lower frequencies.

    Parameters
    ----------
    patches
        Two-dimensional parts of one channel, with NaN where a pixel is invalid or saturated.

    Returns
    -------
    NoiseModel
        Its offset is the darkest level seen, which need not be the camera's own. It is all 0 if
        no patch holds 8 x 8 pixels that vary.
    """
    return fit_noise(patches)[0]


def fit_noise(patches: Sequence[Array]) -> tuple[NoiseModel, tuple[float, float]]:
    """Return what `estimate_noise` does, and how much the noise was smoothed, as in `Estimate`."""
    patches, level, unit = _normalised(patches)
    blocks = Blocks.of(patches)
    if blocks is None:
        return NoiseModel(), (0.0, 0.0)
    darkest = float(np.quantile(blocks.mean, 0.01))
    light = np.maximum(blocks.mean - darkest, 0)
    line = _credibility(blocks) * _line(blocks, light)
    line *= _bell_shaped(patches, float(line[0] + line[1] * light.mean()))
    grain = Grain.of([patch - np.float32(darkest) for patch in patches])
    down = across = 0.0
    if grain and (belief := grain.belief):
        # Only halfway up to the plateau: the dither that this level calls for costs detail.
        line += belief * np.maximum(grain.variance * grain.plateau ** (belief / 2) - line, 0)
        down, across = (belief * grain.smoothing).tolist()
    variance, slope = line
    model = NoiseModel(
        gain=float(slope * unit),
        read=float(np.sqrt(variance) * unit),
        offset=level + darkest * unit if slope else 0.0,
    )
    return model, (down, across)


def _normalised(patches: Sequence[Array]) -> tuple[list[Image], float, float]:
    """Return `(patch - level) / unit` in 0..1, the level and the unit. No patch, if all is flat."""
    values = finite(patches)
    if not values.size or not (unit := float(np.ptp(values))):
        return [], 0.0, 0.0
    level = float(values.min())
    return [as_image((patch - level) / unit) for patch in patches], level, unit


def _line(blocks: Blocks, light: Array) -> Array:
    """Return white noise's variance in the dark, and its slope against the light, if it has one."""
    white, _ = _fit(blocks, np.ones((1, len(light))))
    line, error = _fit(blocks, np.stack([np.ones_like(light), light]))
    # A ramp rather than a threshold, so that rounding cannot flip the model.
    shot = float(np.clip((line[1] / error[1] - 2.5) / 2, 0, 1))
    return np.asarray((1 - shot) * np.append(white, 0) + shot * line)


def _fit(blocks: Blocks, basis: Array) -> tuple[Array, Array]:
    """Return the coefficients of `variance = coefficients @ basis`, and their standard errors.

    The high band holds the noise, plus a share (the leak) of the middle band's texture. The low
    band weighs the blocks and is the instrument that finds the leak. Its noise is independent of
    theirs, so favouring calm blocks does not favour those whose noise happens to be weak.
    """
    low, _, high = blocks.bands
    variance, least = np.full_like(high, np.median(high)), np.quantile(high, 0.01)
    leak = MAX_LEAK / 2
    for _ in range(_ROUNDS):
        ratio = low / variance
        textured = 1 + 0.25 * max(leak, 0.05) * np.maximum(ratio - 1, 0)
        # A block that is calmer than the supposed noise is strong evidence against it.
        expected = variance * textured * np.clip(1.2 * ratio, 0.03, 1)
        weight = blocks.weight / expected**2 / (1 + (high / expected / _OUTLIER) ** 8)
        projection = np.linalg.pinv((basis * weight) @ basis.T) @ (basis * weight)
        fits = blocks.bands @ projection.T
        rest = blocks.bands - fits @ basis
        leak = _leak(weight * rest[0], rest[1], rest[2], leak, blocks.overlap)
        coefficients = np.maximum((fits[2] - leak * fits[1]) / (1 - leak), 0)
        variance = np.maximum(coefficients @ basis, 0.1 * np.maximum(fits[2] @ basis, least))
    miss = (rest[2] - leak * rest[1]) / (1 - leak)
    return coefficients, np.sqrt(blocks.overlap * ((projection * miss) ** 2).sum(1)) + _TINY


def _leak(instrument: Array, middle: Array, high: Array, guess: float, overlap: float) -> float:
    """Regress the high band on the middle one, shrinking to 0 where the evidence is weak."""
    error = np.sqrt(overlap * np.sum((instrument * (high - guess * middle)) ** 2))
    rise, run = _FAINT_LEAK * (instrument @ high), max(instrument @ middle, 0)
    return float(np.clip((rise - error / 2) / (run + 3 * error + _TINY), 0, MAX_LEAK))


def _bell_shaped(patches: Sequence[Array], variance: float) -> float:
    """Return 0 for a pattern of random pixels, such as a code or a speckle target, and else 1.

    Such a pattern is white, and as noise it would be wiped out. But a camera's noise has a kurtosis
    of 3 or more, which a scene with a share `q` of the variance lowers by `2 q^2` at most.
    """
    values = finite([patch[::2, ::2] for patch in patches])
    if values.size < 2 or not (total := values.var()):
        return 1.0
    squares = (values - values.mean()) ** 2 / total
    least = 3 - 2 * max(1 - variance / total, 0) ** 2 - 3 * np.sqrt(24 / values.size)
    return float(np.clip((np.mean(squares * squares) - least + 0.6) / 0.4, 0, 1))


def _credibility(blocks: Blocks) -> float:
    """Return 0 for a drawing, whose blocks are constant or hold edges, rising to 1 for the rest."""
    low, _, high = blocks.bands
    noisy = np.sum(1 / (1 + (low / high / 2) ** 8))
    doubt = min(blocks.flat, 0.05 * blocks.flat + 4 * blocks.overlap)
    return float(np.clip(2 - doubt / (noisy + _TINY), 0, 1))

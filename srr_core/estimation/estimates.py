"""Estimating a channel's noise and blur from a sample of its pixels."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from srr_core.context import Sample
from srr_core.estimation.dither import dither
from srr_core.estimation.noise import fit_noise
from srr_core.interfaces import Degradation
from srr_core.model import colour
from srr_core.model.arrays import Array, Image, as_image
from srr_core.model.estimate import Estimate
from srr_core.model.gaps import finite
from srr_core.model.noise import NoiseModel
from srr_core.model.pixels import Pixels
from srr_core.plugins import registry

_CLEAN = 1.2e-3  # of the range, as if rounded to 8 bits: the noise assumed where there is none
_DARKEST = 0.01  # of the brightest pixels' noise: the least that dark ones are taken to have
_PRECISION = 1e-6  # of the range: what float32 can still resolve
_QUANTILE_PIXELS = 30_000
_NOTABLE = 0.05  # square pixels of smoothing
_CORRELATED = (
    "Neighbouring pixels share their noise, as after smoothing, resampling or compression, so more "
    "noise was allowed for. If that fine grain is real texture, give the noise."
)


def whitening(estimate: Estimate, spread: float | Image, rows: range, cols: range) -> float | Image:
    """Return the dither that makes noise of this spread white again, in these rows and columns."""
    smoothing = estimate.smoothing
    return as_image(spread * dither(smoothing, rows, cols)) if any(smoothing) else 0.0


def estimate_channel(
    pixels: Sequence[Pixels], noise: Any, degradation: Degradation, facts: Sample
) -> tuple[list[Estimate], Sequence[str]]:
    """Return the estimates for a channel's components, and notices about them.

    `facts` lacks only its patches. Chroma takes the blur of the luma.
    """
    (luma, sample), *chroma = _components(pixels, noise, facts)
    prepared = degradation.prepare(sample)
    before, after = (registry().unpack("degradation", d)[1] for d in (degradation, prepared))
    filled = {key: value for key, value in after.items() if value is not before[key]}
    estimates = [replace(e, degradation=filled) for e in (luma, *(c[0] for c in chroma))]
    notices = [_CORRELATED] if max(luma.smoothing) > _NOTABLE else []
    return estimates, [*notices, *prepared.notices(sample)]


def _components(
    pixels: Sequence[Pixels], noise: Any, facts: Sample
) -> Iterator[tuple[Estimate, Sample]]:
    """Yield each component's estimate, and its sample in units of the noise.

    Saturated pixels show no noise, but stay in the sample: on a white ground they hold every edge.
    """
    patches = [colour.components(p.bands) for p in pixels]
    unclipped = [colour.components(np.where(p.saturated, np.nan, p.bands)) for p in pixels]
    level, span, precision = _extent([patch[0] for patch in patches])
    rounding = 1 / math.sqrt(12) if pixels[0].integer else 0
    for component, row in enumerate(colour.to_components(len(pixels[0].bands))):
        own, share = [patch[component] for patch in unclipped], float(np.linalg.norm(row))
        maps = [None if p.noise is None else p.noise * share for p in pixels]
        known = [sd for sd in maps if sd is not None]
        model, (down, across) = _noise(noise, own, share, component > 0)
        clean = 0 if known else _clean_floor(model, isinstance(noise, str), level, span, own)
        least = max(clean, rounding * share, precision)
        # Grain that lies under the floor calls for no dither.
        above = min(float(model.sd(level)) / least, 1) ** 4
        model = replace(model, read=float(max(model.read, least)))
        unit = max(_extent(known)[0], float(model.sd(level)))
        estimate = Estimate(
            model, 0.0 if component else level, unit, 0.0, smoothing=(above * down, above * across)
        )
        spreads = [
            as_image(np.broadcast_to(estimate.spread(patch[0], given), patch[0].shape))
            for patch, given in zip(patches, maps, strict=True)
        ]
        scaled = [
            as_image(
                (patch[component] - estimate.level) / unit
                + whitening(estimate, sd, *map(range, sd.shape))
            )
            for patch, sd in zip(patches, spreads, strict=True)
        ]
        estimate = replace(estimate, contrast=_contrast(scaled, spreads) * unit)
        smoothing = max(estimate.smoothing)
        yield estimate, replace(facts, patches=scaled, noise=spreads, smoothing=smoothing)


def _noise(
    noise: Any, patches: Sequence[Array], share: float, chroma: bool
) -> tuple[NoiseModel, tuple[float, float]]:
    """Return a component's noise and its smoothing. The user's is white, and for each band."""
    if isinstance(noise, str):
        model, smoothing = fit_noise(patches)
        if chroma:  # Shot noise follows the luma, so its slope against the chroma means nothing.
            model = NoiseModel(read=float(model.sd(_extent(patches)[0])))
        return model, smoothing
    if isinstance(noise, Mapping):
        given = NoiseModel(**noise)
        return NoiseModel(given.gain * share**2, given.read * share, given.offset), (0.0, 0.0)
    return NoiseModel(read=noise * share if isinstance(noise, float) else 0.0), (0.0, 0.0)


def _clean_floor(
    model: NoiseModel, estimated: bool, level: float, span: float, patches: Sequence[Array]
) -> float:
    """Return the read noise that is assumed of a clean image, without a jump as noise sets in."""
    bright = float(model.sd(level + span))
    silent = max(_CLEAN * span / 2 - 20 * bright, 0)
    if not estimated:
        return silent
    # Faint noise in a photograph is its grain or its compression, and priors do better to allow
    # for more. But a deep image's quiet shadows are real, and show in its neighbours' steps.
    steps = finite([np.abs(np.diff(patch[::4])) for patch in patches])
    clean = min(_CLEAN * span, 0.3 * float(np.quantile(steps, 0.75)) if steps.size else 0)
    return max(silent, min(clean, max(2 * clean - bright / 2, _DARKEST * bright)))


def _extent(patches: Sequence[Array]) -> tuple[float, float, float]:
    """Return the median, the range less outliers, and the least noise that float32 can serve."""
    values = finite(patches)
    if not values.size:
        return 0.0, 0.0, 1e-30
    step = values.size // _QUANTILE_PIXELS | 1
    low, median, high = np.quantile(values[::step], (0.001, 0.5, 0.999)).tolist()
    whole = float(np.ptp(values))
    return median, high - low or whole, _PRECISION * (whole or abs(median)) or 1e-30


def _contrast(patches: Sequence[Image], spreads: Sequence[Image]) -> float:
    """Return the root mean square difference between neighbours, less the noise's part in it."""
    total = count = 0.0
    for patch, spread in zip(patches, spreads, strict=True):
        for steps, sd in ((np.diff(patch, axis=0), spread[1:]), (np.diff(patch), spread[:, 1:])):
            excess = steps * steps - 2 * sd * sd
            known = np.isfinite(excess)
            total += float(excess.sum(where=known, dtype=float))
            count += int(known.sum())
    return math.sqrt(max(total, 0) / max(count, 1))

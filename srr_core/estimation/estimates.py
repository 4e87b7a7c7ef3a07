"""Estimating a channel's noise and blur from a sample of its pixels."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from srr_core.context import Sample
from srr_core.estimation.darkness import sensor_floor, with_background, with_floor
from srr_core.estimation.defects import hot_pixels
from srr_core.estimation.network import NoiseFit, estimate_blur, fit_noise
from srr_core.estimation.spectrum import unexplained
from srr_core.interfaces import Degradation
from srr_core.model import colour
from srr_core.model.arrays import Array, Image, as_image
from srr_core.model.estimate import Estimate
from srr_core.model.gaps import finite
from srr_core.model.grid import Grid
from srr_core.model.noise import NoiseModel, NoiseShape
from srr_core.model.pixels import Pixels
from srr_core.plugins import registry

_CLEAN = 6e-4  # of the range: the noise that is assumed where there is none
_PRECISION = 1e-6  # of the range: what float32 can still resolve
_CHROMA_NOISE = 2  # times the luma's, at most
_QUANTILE_PIXELS = 30_000
_BLOCK, _TOWERING = 8, 100  # a block with this many times the others' energy is no typical detail
_SUSPECT, _CONTRADICTED = 1.3, 1.7  # times the noise, in the PSF's stopband
_DOUBTS, _CYCLES = 8, 0.15  # by which the estimated blur may err, judged at this frequency
_REDNESS = 8  # how much stronger that detail is at the frequencies where noise is stated
_DETAIL = NoiseShape(low=1.5, high_y=0.5, high_x=0.5, high_both=0.3)  # as noise, a scene is red
_CONTRADICTION = (
    "The data contradict the PSF: they hold detail of {:.1f} times the noise that it could not "
    "have passed. That was treated as noise. Check the blur, the PSF's pixel size and the noise."
)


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
    notices = list(prepared.notices(sample))
    if len(facts.scale) == 2 and not prepared.doubt:
        excess = unexplained(sample, prepared)
        if excess > _CONTRADICTED or (excess > _SUSPECT and _looks_sharper(sample, prepared)):
            notices.append(_CONTRADICTION.format(excess))
            detail = _REDNESS * excess * luma.unit
            model = replace(luma.noise, read=math.hypot(luma.noise.read, detail))
            unit = float(model.sd(luma.level))
            luma = replace(luma, noise=model, unit=unit, shape=_DETAIL)
    return [replace(e, degradation=filled) for e in (luma, *(c[0] for c in chroma))], notices


def _looks_sharper(sample: Sample, degradation: Degradation) -> bool:
    """Return whether the PSF blurs far more, along both axes, than the estimator would allow."""
    blur, _, doubt = estimate_blur(sample.patches, max(sample.scale))
    variance = blur**2 + _DOUBTS * doubt + 1 / 12  # with the pixel's own
    footprint = degradation.footprint(Grid.of((1, 1), sample.scale, degradation.align))
    passed = footprint.contrast(*_CYCLES * np.eye(2)).diagonal().max()
    return bool(passed < math.exp(-2 * (math.pi * _CYCLES) ** 2 * variance))


def _components(
    pixels: Sequence[Pixels], noise: Any, facts: Sample
) -> Iterator[tuple[Estimate, Sample]]:
    """Yield each component's estimate, and its sample in units of the noise, less hot pixels."""
    patches = [colour.components(p.bands) for p in pixels]
    level, span = _extent([patch[0] for patch in patches])
    luma = None
    for component, row in enumerate(colour.to_components(len(pixels[0].bands))):
        own, share = [patch[component] for patch in patches], float(np.linalg.norm(row))
        maps = [None if p.noise is None else p.noise * share for p in pixels]
        known = [sd for sd in maps if sd is not None]
        step = share * pixels[0].integer
        fit = (
            fit_noise(own, component > 0, step) if isinstance(noise, str) else _given(noise, share)
        )
        luma = luma or fit
        fit = _discounted(fit, luma, level) if component else fit
        clean = 0 if known else _CLEAN * span - 20 * float(fit.model.sd(level + span))
        least = max(clean, step / math.sqrt(12), _PRECISION * (span or abs(level)), 1e-30)
        model = replace(fit.model, read=float(max(fit.model.read, least)))
        unit = max(_extent(known)[0], float(model.sd(level)))
        estimate = Estimate(
            model, 0.0 if component else level, unit, 0.0,
            shape=fit.shape, floor=sensor_floor(fit, own) if len(row) == 1 else None,
        )  # fmt: skip
        sigmas = [
            as_image(np.broadcast_to(estimate.sigma(patch[0], given), patch[0].shape))
            for patch, given in zip(patches, maps, strict=True)
        ]
        scaled = [as_image((patch - estimate.level) / unit) for patch in own]
        for patch, sigma in zip(scaled, sigmas, strict=True):
            patch -= hot_pixels(patch, sigma, 0, estimate.photon / unit)
        estimate = replace(estimate, contrast=_contrast(scaled, sigmas) * unit)
        if len(facts.scale) == 3:
            estimate = with_floor(estimate, scaled)
        elif len(row) == 1:
            estimate = with_background(estimate, scaled)
        yield estimate, replace(facts, patches=scaled, noise=sigmas)


def _given(noise: Any, share: float) -> NoiseFit:
    """Return a component's part of the user's noise, which is white, and for each band."""
    if isinstance(noise, Mapping):
        given = NoiseModel(**noise)
        model = NoiseModel(given.gain * share**2, given.read * share, given.offset)
        return NoiseFit(model, None, linear=True)
    return NoiseFit(NoiseModel(read=noise * share if isinstance(noise, float) else 0.0), None)


def _discounted(chroma: NoiseFit, luma: NoiseFit, level: float) -> NoiseFit:
    """Discount what soft chroma is mistaken for: blotchy noise, and JPEG's subsampling."""
    if chroma.shape is None:
        return chroma
    read = min(chroma.model.read, _CHROMA_NOISE * float(luma.model.sd(level)))
    return NoiseFit(NoiseModel(read=read), replace(chroma.shape, compression=0))


def _extent(patches: Sequence[Array]) -> tuple[float, float]:
    """Return the median, and the range without outliers unless those are all that varies."""
    values = finite(patches)
    if not values.size:
        return 0.0, 0.0
    step = values.size // _QUANTILE_PIXELS | 1
    low, median, high = np.quantile(values[::step], (0.001, 0.5, 0.999), method="nearest").tolist()
    return median, high - low or float(np.ptp(values))


def _contrast(patches: Sequence[Image], sigmas: Sequence[Image]) -> float:
    """Return the root mean square difference between neighbours, less the noise's part in it.

    The surroundings of a star are left out: they would set it for the whole image.
    """
    blocks = [_block_sums(patch, sigma) for patch, sigma in zip(patches, sigmas, strict=True)]
    energies = np.concatenate([np.empty(0), *(energy[count > 0] for energy, _, count in blocks)])
    limit = _TOWERING * np.quantile(energies, 0.97) if energies.size else 0
    total = np.zeros(3)
    for sums in blocks:
        if limit and (towering := sums[0] > limit).any():
            from scipy import ndimage

            sums[:, ndimage.maximum_filter(towering, 3)] = 0
        total += sums.sum((1, 2))
    return math.sqrt(max(total[0] - total[1], 0) / max(total[2], 1))


def _block_sums(patch: Image, sigma: Image) -> Array:
    """Sum the squared differences in each block, the noise's part in them, and their number."""
    height, width = (-(-side // _BLOCK) for side in patch.shape)
    sums = np.zeros((3, height * _BLOCK, width * _BLOCK), np.float32)
    for axis in (0, 1):
        after = tuple(slice(int(axis == k), side) for k, side in enumerate(patch.shape))
        steps = np.diff(patch, axis=axis).clip(-1e15, 1e15)
        known = np.isfinite(steps)
        summands: list[Any] = [steps * steps, 2 * sigma[after] ** 2, 1]
        for total, values in zip(sums, summands, strict=True):
            np.add(total[after], values, total[after], where=known)
    rows = sums.reshape(3, height, _BLOCK, -1).sum(2)
    return np.asarray(rows.reshape(3, height, width, _BLOCK).sum(3, dtype=float))

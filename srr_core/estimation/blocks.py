"""Small blocks of an image, each described by its mean and its energy in three frequency bands."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from srr_core.estimation.cosines import block_cosines, cut_blocks
from srr_core.model.arrays import Array, Image, as_image
from srr_core.model.gaps import local_mean

_SIDE = 8
_ENOUGH = 4096  # blocks; a smaller sample is cut into overlapping ones
_TRANSFORM = block_cosines(_SIDE)
_DOWN, _ACROSS = np.indices((_SIDE, _SIDE)).reshape(2, -1)
_ORDER = _DOWN + _ACROSS
_BANDS = np.array(
    [
        (_ORDER >= 3) & (_ORDER < 7),
        (_ORDER >= 7) & (_ORDER < 10) & (_DOWN * _ACROSS > 0),
        _ORDER >= 10,
    ]
)
# The high band hears the middle of a block more than its rim, so the mean must too.
_HEARD = (_TRANSFORM[_BANDS[2]] ** 2).mean(0)


@dataclass(frozen=True)
class Blocks:
    """The 8 x 8 blocks that vary."""

    mean: Array
    bands: Array
    """Mean squares of the low, middle and high cosine coefficients. White noise gives each its
    variance, independently of the others."""
    weight: Array
    """Below 1 for a block with missing pixels."""
    flat: int
    """How many blocks were left out because they are constant."""
    overlap: float
    """How many blocks hold each pixel."""

    @classmethod
    def of(cls, patches: Sequence[Image]) -> Blocks | None:
        """Cut up patches in 0..1 that may hold NaN. Return None if no block varies."""
        if not patches:
            return None
        step = int(np.clip(np.sqrt(sum(p.size for p in patches) / _ENOUGH), 2, _SIDE))
        cuts = [_cut(p, step) for p in patches]
        pixels, valid = (np.concatenate(part) for part in zip(*cuts, strict=True))
        mean = pixels @ _HEARD
        energy = ((pixels - mean[:, None]) @ _TRANSFORM.T) ** 2
        bands = (as_image(_BANDS / _BANDS.sum(1, keepdims=True)) @ energy.T).astype(float)
        varies = energy.mean(1) > 1e-13
        if not varies.any():
            return None
        return cls(
            mean=mean[varies].astype(float),
            bands=bands[:, varies] / valid[varies] + 1e-15,
            weight=valid[varies] ** 8,
            flat=int(np.sum(bands[0] <= 1e-13)),
            overlap=(_SIDE / step) ** 2,
        )


def _cut(patch: Image, step: int) -> tuple[Array, Array]:
    """Return the blocks that can be completed from neighbours, and the valid share of each."""
    valid = np.isfinite(patch)
    if valid.all():
        pixels = cut_blocks(patch, _SIDE, step)
        return pixels, np.ones(len(pixels))
    completed = np.where(valid, patch, local_mean(patch, np.array([0.01, 1, 1, 1, 0.01])))
    pixels = cut_blocks(completed, _SIDE, step)
    whole = np.isfinite(pixels).all(1)
    return pixels[whole], cut_blocks(valid, _SIDE, step)[whole].mean(1)

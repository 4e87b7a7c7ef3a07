"""How blurred an image's sharpest structures are, judged by a small fitted network.

Each strong 8 x 8 block's spectrum goes through the same few layers, a soft maximum over the blocks
lets the sharpest decide, and two more layers give the PSF's width. `tools/fit_blur.py` fits it.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from srr_core import Array, Image, as_image, block_cosines, cut_blocks
from srr_plugins.modelfile import load_model, locate

BLOCKS = 256
"""How many blocks are judged, at most."""

PIXEL_VARIANCE = 1 / 12
"""What a square sensor pixel adds to the optics' variance."""

_SIDE = 8
_CANDIDATES = 8192  # blocks; a smaller sample is cut into more closely overlapping ones
_TRUSTED = 12, 64  # sides between which the estimate fades in: a small sample may miss every edge
_FLOOR = 3e-4  # of a block's energy; what is fainter says nothing, however clean the image
_TRANSFORM = block_cosines(_SIDE)[1:]
_DOWN, _ACROSS = np.indices((_SIDE, _SIDE)).reshape(2, -1)[:, 1:]
_ORDER = as_image(_DOWN + _ACROSS)
_DETAIL = (_TRANSFORM * _ORDER[:, None])[(_ORDER >= 2) & (_ORDER <= 6)]
_TRANSPOSED = _ACROSS * _SIDE + _DOWN - 1


def estimate_blur(patches: Sequence[Image], noise: Sequence[Image]) -> float:
    """Return a low estimate of the optics' standard deviation, in pixels; 0 with no detail."""
    features, weights = describe(patches, noise)
    if not weights.any():
        return 0.0
    model = _shipped()

    def through(values: Array, names: Sequence[str]) -> Array:
        for index, name in enumerate(names):
            values = np.maximum(values, 0) if index else values
            values = values @ model[f"{name}.weight"].T + model[f"{name}.bias"]
        return values

    votes = through(features, ["block.0", "block.2", "block.4"]).astype(float)
    pooled = np.log(np.average(np.exp(votes), 0, weights))
    width = max(float(through(pooled, ["head.0", "head.2"])[0]), 0)
    side = math.sqrt(sum(np.count_nonzero(np.isfinite(patch)) for patch in patches))
    return math.sqrt(max(width**2 - PIXEL_VARIANCE, 0)) * float(np.interp(side, _TRUSTED, (0, 1)))


def describe(patches: Sequence[Image], noise: Sequence[Image]) -> tuple[Array, Array]:
    """Return a row of features for each of the strongest blocks, and each one's weight."""
    blocks = _blocks(patches, noise)
    strength = np.nan_to_num(np.square(blocks @ _DETAIL.T).sum(1), posinf=0)
    last = np.partition(strength, -BLOCKS - 1)[-BLOCKS - 1] if len(blocks) > BLOCKS else 0
    chosen = strength > max(last, 1e-3)
    power = np.square(blocks[chosen] @ _TRANSFORM.T)
    energy = (power * _ORDER**2).mean(1, keepdims=True) / 16 + 1
    # Sorting each pair of mirror-image frequencies makes rows and columns interchangeable.
    twin = power[:, _TRANSPOSED]
    power = np.where(_DOWN > _ACROSS, np.maximum(power, twin), np.minimum(power, twin))
    features = np.log(np.hstack([power + 1, np.ones_like(energy)]) / energy + _FLOOR) / 2 + 1
    # Weights fade towards the last place, so that a swap there changes nothing.
    return features, np.minimum(5 * (1 - last / strength[chosen]), 1)


def _blocks(patches: Sequence[Image], noise: Sequence[Image]) -> Array:
    """Return flattened blocks, each less one of its pixels and in units of its own noise."""
    step = int(np.clip(math.sqrt(sum(patch.size for patch in patches) / _CANDIDATES), 2, _SIDE))
    middle = np.s_[_SIDE // 2 : 1 - _SIDE // 2 : step]
    cuts = [np.empty((0, _SIDE**2), np.float32)]
    for patch, sd in zip(patches, noise, strict=True):
        cut = cut_blocks(as_image(patch), _SIDE, step)
        cuts.append((cut - cut[:, :1]) / as_image(sd[middle, middle]).reshape(-1, 1))
    return np.concatenate(cuts)


@cache
def _shipped() -> dict[str, Array]:
    return load_model(locate("default", "blur"), "blur")[1]

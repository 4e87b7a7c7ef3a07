"""How large the tiles of a volume are, and how many are solved at once. Both bound the memory."""

import threading
from collections.abc import Sequence
from functools import cache

import numpy as np

from srr_core.model.grid import Grid
from srr_core.runtime.memory import free_memory

MAX_VOXELS = 7_000_000
"""The output voxels of a tile with its margins, unless a wide PSF leaves no smaller choice."""

BYTES_PER_VOXEL = 200
"""What the default prior needs for each of them at its peak."""

_SHARED_VOXELS = 1_000_000  # from which a lone tile is worth halving, for two cores
_SHARED_OVERLAP = 1.4  # the most work that this may cause, against the lone tile


def tile_counts(
    region: Grid, padded: Grid, halo: Sequence[int], lone: bool = False, share: float = 1
) -> list[int]:
    """Return the number of tiles along each axis that fits the memory with the least overlap.

    `padded` is the region with its margins. If it is the `lone` work of a run, it is halved where
    that pays. `share` scales the size of tiles.
    """
    counts, sides = [], []
    for size, whole, margin, scale in zip(
        region.shape, padded.shape, halo, region.scale, strict=True
    ):
        count = np.unique(np.geomspace(1, max(size // max(margin, 8), 1), 48).round())
        side = np.ceil(size / count) + 2 * margin
        side[count == 2] -= margin - (whole - size) / 2  # Each half has one outer margin.
        counts.append(count)
        sides.append(np.minimum(side, whole) * scale)
    voxels, tiles = (np.einsum("i,j,k", *each) for each in (sides, counts))
    work = np.where(voxels <= max(share * MAX_VOXELS, voxels.min()), voxels * tiles, np.inf)
    halves = work[tiles == 2].min(initial=np.inf)
    if lone and voxels[0, 0, 0] > _SHARED_VOXELS and halves < _SHARED_OVERLAP * work[0, 0, 0]:
        work[0, 0, 0] = np.inf
    best = np.unravel_index(work.argmin(), work.shape)
    return [int(count[k]) for count, k in zip(counts, best, strict=True)]


@cache
def slots() -> threading.Semaphore:
    """Return what a tile holds while it is solved, so that many cores cannot exhaust the memory."""
    return threading.Semaphore(max(int(free_memory() / 2 / MAX_VOXELS / BYTES_PER_VOXEL), 1))

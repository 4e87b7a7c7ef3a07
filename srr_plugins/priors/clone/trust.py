"""Checks what a data source lends against the observation."""

from collections.abc import Sequence

import numpy as np

from srr_core import Array, Image, Loan, Observation, SrrError, as_image, mirrored
from srr_plugins.blocks import Block, blocks
from srr_plugins.registration.agreement import agreement
from srr_plugins.registration.warp import bounds, decimated, upsample


def checked(loan: Loan, observation: Observation, same_scene: bool) -> tuple[Image, Image]:
    """Return a loan's image, and its trust lowered to what the data support."""
    grid = observation.grid
    image, offered = as_image(loan.image), as_image(loan.trust)
    if not image.shape == offered.shape == grid.fine_shape:
        raise SrrError(
            f"The data source lent shapes {image.shape} and {offered.shape}, not the output's "
            f"{grid.fine_shape}. Tell its author."
        )
    trust, lent = np.zeros(image.shape, np.float32), offered > 0
    if not (finite := np.isfinite(image)).all():
        image, lent = np.where(finite, image, 0), lent & finite
    present = decimated(lent, grid)
    if not present.any():
        return image, trust

    def check(block: Block) -> Array:
        around = block.grid.grown(*observation.degradation.rim(grid))
        crop, covered = _cut(image, around.fine), _cut(present, around.spans)
        found = agreement(crop, observation.read(around), covered, same_scene)
        return block.share() * found[around.slices(block.grid)]

    part = bounds(present, grid)
    found = np.zeros(part.shape, np.float32)
    lending = [block for block in blocks(part) if present[grid.slices(block.grid)].any()]
    for block, share in zip(lending, observation.map(check, lending), strict=True):
        found[part.slices(block.grid)] += share
    fine = grid.fine_slices(part)
    np.minimum(upsample(found, part), offered[fine], out=trust[fine], where=lent[fine])
    trust[fine].clip(0, 1, out=trust[fine])
    return image, trust


def _cut(image: Array, spans: Sequence[range]) -> Array:
    """Return a rectangle of an image, which is mirrored past its edges."""
    rows, cols = (mirrored(np.array(s), side) for s, side in zip(spans, image.shape, strict=True))
    return np.asarray(image[np.ix_(rows, cols)])

"""Judges where a sharp image agrees with the observation."""

import numpy as np
from scipy import ndimage

from srr_core import Array, DataTerm, Grid, Image, Loan, Observation, SrrError, as_image
from srr_plugins.blocks import Block, blocks, rim
from srr_plugins.registration.warp import bounds, decimated, upsample
from srr_plugins.registration.windows import Window, smooth
from srr_plugins.threads import in_parallel

_UNEXPLAINED = 0.05, 0.65  # shares of a region's detail at which trust starts to fall, and ends
_OUTLIER = 4, 9  # the same for one spot's misfit, as a multiple of what is usual around it
_AKIN = 0.82, 0.92  # mean trust of a lookalike, and of the same scene
_LOOKALIKE = 0.3  # of the detail
_DOUBT = 4  # noise variances of detail at which a region's own evidence counts for half


def unexplained(image: Image, data: DataTerm, present: Array) -> tuple[Image, Image]:
    """Return the energy of the observation's detail that `image` misses, and all of that energy.

    Both are on the input grid, in noise variances, and without the noise itself.
    """
    weight = data.weight * present
    window = Window(weight, 1.5)
    missed, whole = (
        as_image(weight * window.detail(part) ** 2 - (weight > 0))
        for part in (data.misfit(image), data.observed)
    )
    return missed, whole


def agreement(image: Image, data: DataTerm, present: Array) -> Image:
    """Return, for each input pixel, from 0 to 1, how far the data bear `image` out."""
    measured = present & (data.weight > 0)
    missed, whole = unexplained(image, data, present)
    # A blank patch says nothing by itself, so it takes after its surroundings.
    share = (max(missed.sum(), 0) + 30) / (max(whole.sum(), 0) + 30)
    for sigma in (8, 2):
        wrong, detail = (smooth(part, sigma).clip(0) for part in (missed, whole))
        share = (wrong + _DOUBT * np.minimum(share, 1)) / (detail + _DOUBT)

    # A small thing in only one picture hardly counts in its region, but stands out from it.
    misfit = Window(measured, 0.8).mean(data.weight * data.misfit(image) ** 2)
    usual = np.exp(Window(measured, 5).mean(np.log(np.maximum(misfit, 1))))
    usual += 0.04 * np.minimum(smooth(whole, 1).clip(0), detail)
    spot = ndimage.minimum_filter(_falling(misfit / usual, *_OUTLIER), 3)

    # A dead pixel is bridged, but what lies in a wider hole cannot be checked.
    known = _falling(smooth(~measured, 1), 0.55, 0.8)
    return as_image(_falling(share, *_UNEXPLAINED) * spot * known)


def similarity(trust: Image, grid: Grid) -> Image:
    """Return how much of the trusted detail to take, which is less from a mere lookalike.

    The same scene agrees outright or not at all. Another thing of its kind half agrees all over,
    and where it happens to agree well, its fine detail is still its own.
    """
    coarse = decimated(trust, grid)
    usual = Window(coarse, 16).mean(coarse)
    return upsample(1 - (1 - _LOOKALIKE) * _falling(usual, *_AKIN), grid)


def _falling(values: Array | float, full: float, none: float) -> Array:
    return np.asarray(np.clip((none - values) / (none - full), 0, 1))


def checked(loan: Loan, observation: Observation) -> tuple[Image, Image]:
    """Return a loan's image, and its trust lowered to what the data bear out."""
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
        around = block.grid.grown(*rim(observation)).clipped(block.whole)
        crop, data = as_image(image[grid.fine_slices(around)]), observation.read(around)
        found = agreement(crop, data, present[grid.slices(around)])
        return block.share() * found[around.slices(block.grid)]

    part = bounds(present, grid)
    found = np.zeros(part.shape, np.float32)
    matching = [block for block in blocks(part) if present[grid.slices(block.grid)].any()]
    for block, share in zip(matching, in_parallel(check, matching, observation), strict=True):
        found[part.slices(block.grid)] += share
    fine = grid.fine_slices(part)
    np.minimum(upsample(found, part), offered[fine], out=trust[fine], where=lent[fine])
    trust[fine].clip(0, 1, out=trust[fine])
    return image, trust

"""What the learned weights are computed from, in training and at run time alike.

As in (4.25), it compares the observation with the reference. All of it is local, and relative to
the local contrast, so a result depends neither on the tiling nor on the image's units.
"""

import math

import numpy as np

from srr_core import IDENTITY, Array, Context, Image, as_image, enlarge
from srr_plugins.priors.derivatives import FIRST, SECOND
from srr_plugins.priors.gcrf import conditioning
from srr_plugins.registration.warp import upsample
from srr_plugins.registration.windows import Window, smooth

FILTERS = (IDENTITY, *FIRST, *SECOND[:2])
"""Each has two terms: one aims at the reference, the other at the base's result."""

CHANNELS = 26


def noise_floor(image: Image, trust: Image) -> float:
    """Return the energy of the finest detail in the quietest parts: the reference's own noise."""
    # Up to about 16 bands of rows in which something is trusted will do.
    rows = np.flatnonzero(trust.any(1))
    bands = [slice(top, top + 32) for top in rows[:: max(len(rows) // 16, 32)]]
    energies = np.concatenate([_energy(_finest(image[band]))[trust[band] > 0] for band in bands])
    return float(np.quantile(energies[::7], 0.1))


def evidence(context: Context, base: Image, reference: Image) -> Image:
    """Return CHANNELS maps for the padded tile, with one value for each 2 x 2 block."""
    data, grid, padding = context.data, context.grid, conditioning.margins(context.grid)
    contrast = conditioning.local_contrast(context) ** 2
    change, misfit = reference - base, data.misfit(reference) * (data.weight > 0)
    ours, theirs, moved = _finest(base), _finest(reference), _energy(change)
    variance = np.broadcast_to(np.square(context.noise), contrast.shape)
    fine_misfit = Window(data.weight, 1).detail(misfit)

    def blocks(image: Array) -> list[Array]:
        padded = np.pad(image, padding, "edge")
        return [padded[i::2, j::2] for i in (0, 1) for j in (0, 1)]

    def halved(image: Array) -> Array:
        return np.asarray(sum(blocks(image)) / 4)

    size = 2 / np.sqrt(contrast + 2 * moved)
    signed = [base - smooth(base, 1.5), change, 2 * enlarge(misfit, grid)]
    misfits = [(misfit, 0.8), (misfit, 2.5), (fine_misfit, 1.5)]
    energies = [
        *(upsample(Window(data.weight, s).mean(part**2), grid).clip(0) for part, s in misfits),
        moved, _energy(ours), _energy(theirs), _energy(theirs - ours),
        _energy(_finest(smooth(change, 1))),
    ]  # fmt: skip
    floor, level = halved(variance), halved(contrast)
    relative = [
        floor,
        *(halved(e) + 0.02 * floor for e in energies),
        context.prepared.values["noise_floor"] + 0.002 * floor,
    ]
    constants = [math.log(grid.area) / 2 - 1, *context.prepared.values["camera"][[6, 10]]]
    return as_image([
        *(block for image in signed for block in blocks(image * size)),
        *(np.log(energy / level + 1e-6) / 3 + 1.2 for energy in relative),
        2 * halved(context.prepared.maps["agreement"]) - 1,
        *(np.full_like(level, constant) for constant in constants),
    ])  # fmt: skip


def _finest(image: Image) -> Image:
    return image - smooth(image, 0.8)


def _energy(image: Image) -> Image:
    return smooth(image**2, 2)

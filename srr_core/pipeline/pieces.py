"""From a tile's solved components back to the image's own bands, and what was set aside."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from srr_core.model import colour
from srr_core.model.arrays import Array, Image, as_image
from srr_core.model.grid import Grid
from srr_core.model.operators import enlarge
from srr_core.pipeline.planes import Planes
from srr_core.pipeline.reading import Reading

_FILLED = 2  # input pixels from the nearest data, past which the result is NaN


@dataclass(frozen=True)
class Piece:
    """A solved tile without its margins, in the image's units.

    It holds one component or, once assembled, all bands with any colour axis last.
    """

    image: Array
    residual: Array
    uncertainty: Array | None


def assembled(
    parts: Sequence[Piece], planes: Planes, reading: Reading, tile: Grid,
    keep_lone: bool, nonnegative: bool,
) -> Piece:  # fmt: skip
    """Join the components of `tile`, which were solved from `reading`."""
    grid = reading.terms[0].grid
    coarse, fine = grid.slices(tile), grid.owned_slices(tile)
    image = _bands(planes.to_bands, [part.image for part in parts])
    if keep_lone and reading.lone.any():
        image += _blocks(reading.lone, grid)[:, *fine]
    if nonnegative:
        image = np.maximum(image, 0)

    noise = np.broadcast_to(reading.terms[0].noise, grid.shape)[coarse]
    added = (np.broadcast_to(dither, grid.shape)[coarse] for dither in reading.dithers)
    residual = _bands(planes.to_bands, [p.residual - a for p, a in zip(parts, added, strict=True)])
    residual /= reading.units[0] / np.linalg.norm(planes.to_components[0])
    residual /= noise

    variances = [part.uncertainty**2 for part in parts if part.uncertainty is not None]
    spread = None if len(variances) < len(parts) else _bands(planes.to_bands**2, variances) ** 0.5

    if not reading.valid.all():
        residual[:, ~reading.valid[coarse]] = np.nan
        far, blank = _far(reading.valid, grid)[fine], np.nan if reading.alpha is None else 0
        image[:, far] = blank
        if spread is not None:
            spread[:, far] = blank
    alpha = None if reading.alpha is None else _enlarged_alpha(reading.alpha, grid)[fine]
    return Piece(
        _packed(image, alpha, planes),
        _packed(residual, np.nan, planes),
        None if spread is None else _packed(spread, 0, planes),
    )


def _bands(matrix: Array, components: Sequence[Array]) -> Array:
    if len(components) == 1:
        return components[0][None]
    return colour.mixed(matrix, np.stack(components))


def _packed(bands: Array, alpha: Array | float | None, planes: Planes) -> Array:
    if not planes.samples:
        return np.asarray(bands[0])
    packed = np.empty((*bands.shape[1:], *planes.samples), np.float32)
    packed[..., -1] = alpha
    packed[..., : len(bands)] = np.moveaxis(bands, 0, -1)
    return packed


def _far(valid: Array, grid: Grid) -> Array:
    """Return the output pixels that lie too far from all data to be filled in."""
    from scipy import ndimage

    disc = np.hypot(*np.mgrid[-_FILLED : _FILLED + 1, -_FILLED : _FILLED + 1]) <= _FILLED
    return np.asarray(_blocks(ndimage.binary_dilation(valid, disc), grid) == 0)


def _blocks(image: Array, grid: Grid) -> Array:
    """Spread each input pixel over the output pixels that it covers, which keeps its flux."""
    for axis in (0, 1):
        edges = np.arange(grid.fine_shape[axis] + 1) - 0.5
        places = ((edges - grid.centres(axis)[0]) / grid.scale[axis] + 0.5).clip(
            0, grid.shape[axis]
        )
        first = np.minimum(places[:-1].astype(int), grid.shape[axis] - 1)
        second = np.minimum(first + 1, grid.shape[axis] - 1)
        share = ((places[1:] - first - 1).clip(0) * grid.scale[axis]).round(6)
        lines = np.swapaxes(image, axis - 2, -1)
        image = np.swapaxes(
            lines[..., first] * (1 - share) + lines[..., second] * share, axis - 2, -1
        )
    return image


def _enlarged_alpha(alpha: Array, grid: Grid) -> Image:
    """Interpolate alpha within its neighbours' range, so that opaque and clear stay exact."""
    from scipy import ndimage

    least, most = (
        _blocks(f(alpha, 3), grid) for f in (ndimage.minimum_filter, ndimage.maximum_filter)
    )
    return as_image(enlarge(alpha, grid).clip(least, most))

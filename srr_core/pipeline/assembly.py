"""From a tile's solved components back to the image's own bands, and what was set aside."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from srr_core.model import colour
from srr_core.model.arrays import Array, Image, as_image
from srr_core.model.grid import Grid
from srr_core.model.operators import enlarge
from srr_core.pipeline.tile_data import TileData

MAX_FILLED = 2  # input pixels from the nearest data, past which the result is NaN


@dataclass(frozen=True)
class TileResult:
    """A solved tile without its margins, in the image's units.

    It holds one component or, once assembled, all bands with any colour axis last.
    """

    image: Array
    residual: Array
    uncertainty: Array | None


def assembled(
    parts: Sequence[TileResult], data: TileData, tile: Grid, keep_hot: bool, nonnegative: bool
) -> TileResult:
    """Join the components of `tile`, which were solved from `data`."""
    grid, to_bands = data.terms[0].grid, colour.to_bands(len(parts))
    coarse, fine = grid.slices(tile), grid.owned_slices(tile)
    image = _bands(to_bands, [part.image for part in parts])
    if keep_hot and data.hot.any():
        image += _replicated(data.hot, grid)[:, *fine]
    if nonnegative:
        image = np.maximum(image, 0)

    noise = np.broadcast_to(data.terms[0].noise, grid.shape)[coarse]
    residual = _bands(to_bands, [part.residual for part in parts])
    residual /= data.units[0] / np.linalg.norm(colour.to_components(len(parts))[0])
    residual /= noise

    variances = [part.uncertainty**2 for part in parts if part.uncertainty is not None]
    sigma = None if len(variances) < len(parts) else _bands(to_bands**2, variances) ** 0.5

    if not data.valid.all():
        residual[:, ~data.valid[coarse]] = np.nan
        far, blank = (
            _far(data.valid | data.covered, grid)[fine],
            np.nan if data.stored is None else 0,
        )
        image[:, far] = blank
        if sigma is not None:
            sigma[:, far] = blank
    if data.stored is not None:
        image = _with_alpha(image, data.stored, grid, fine)
        residual = np.concatenate([residual, np.full_like(residual[:1], np.nan)])
        sigma = None if sigma is None else np.concatenate([sigma, np.zeros_like(sigma[:1])])
    return TileResult(_packed(image), _packed(residual), None if sigma is None else _packed(sigma))


def _bands(matrix: Array, components: Sequence[Array]) -> Array:
    if len(components) == 1:
        return components[0][None]
    return colour.mixed(matrix, np.stack(components))


def _packed(bands: Array) -> Array:
    return np.asarray(bands[0]) if len(bands) == 1 else np.moveaxis(bands, 0, -1)


def _with_alpha(image: Array, stored: Array, grid: Grid, fine: tuple[slice, ...]) -> Array:
    """Append alpha. Where it is 0, textures keep data in the bands, which are interpolated."""
    alpha = _interpolated(stored[-1], grid)[fine]
    if (clear := alpha == 0).any():
        for band, hidden in zip(image, stored[:-1], strict=True):
            band[clear] = _interpolated(np.nan_to_num(hidden), grid)[fine][clear]
    return np.concatenate([image, alpha[None]])


def _far(valid: Array, grid: Grid) -> Array:
    """Return the output pixels that lie too far from all data to be filled in."""
    from scipy import ndimage

    offsets = np.indices([2 * MAX_FILLED + 1] * grid.ndim) - MAX_FILLED
    near = ndimage.binary_dilation(valid, np.square(offsets).sum(0) <= MAX_FILLED**2)
    return np.asarray(_replicated(near, grid) == 0)


def _replicated(image: Array, grid: Grid) -> Array:
    """Spread each input pixel over the output pixels that it covers, which keeps its flux."""
    for axis in range(-grid.ndim, 0):
        size, scale = grid.shape[axis], grid.scale[axis]
        edges = np.arange(grid.fine_shape[axis] + 1) - 0.5
        places = ((edges - grid.centres(axis)[0]) / scale + 0.5).clip(0, size)
        first = np.minimum(places[:-1].astype(int), size - 1)
        second = np.minimum(first + 1, size - 1)
        share = ((places[1:] - first - 1).clip(0) * scale).round(6)
        lines = np.swapaxes(image, axis, -1)
        image = np.swapaxes(lines[..., first] * (1 - share) + lines[..., second] * share, axis, -1)
    return image


def _interpolated(band: Array, grid: Grid) -> Image:
    """Interpolate within the neighbours' range, so that flat parts, such as opaque, stay exact."""
    from scipy import ndimage

    least, most = (
        _replicated(f(band, 3), grid) for f in (ndimage.minimum_filter, ndimage.maximum_filter)
    )
    return as_image(enlarge(band, grid).clip(least, most))

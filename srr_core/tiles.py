"""Cutting a plane into tiles, and solving one of them with enough margin to leave no seam."""

from __future__ import annotations

import itertools
import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from srr_core import colour
from srr_core.arrays import Array, Image, as_image
from srr_core.context import Context, Prepared, Schedule
from srr_core.grid import Grid
from srr_core.interfaces import Prior, Solver
from srr_core.operators import enlarge, mirrored
from srr_core.planes import Index, Planes
from srr_core.reading import Channel, Reading, observation, read
from srr_core.rounds import reconstruct
from srr_core.start import begin

_FILLED = 2  # input pixels from the nearest data, past which the result is NaN
# In output pixels. An automatic tile fits the cache if the reach is short. If it is long, the tile
# is as large as the memory allows, so that less of it is overlap.
_REACHES, _SIDES = (14, 34), (256, 540)


@dataclass(frozen=True)
class Piece:
    """A solved tile without its margins, in the image's units, with any colour axis last."""

    image: Array
    residual: Array
    uncertainty: Array | None


@dataclass(frozen=True)
class Method:
    """How each plane is solved."""

    prior: Prior
    solver: Solver
    uncertainty: bool
    nonnegative: bool
    remove_hot_pixels: bool


class Plane:
    """One plane after the prior's whole-image step. Its tiles can be solved in any order."""

    def __init__(self, planes: Planes, index: Index, channel: Channel, method: Method) -> None:
        self.planes, self.index, self.channel, self.method = planes, index, channel, method
        self.prepared: list[Prepared] = []
        self.schedules: list[Schedule] = []
        for component in range(len(channel.estimates)):
            whole = observation(planes, index, channel, component)
            self.prepared.append(method.prior.prepare(whole))
            self.schedules.append(method.prior.schedule(whole, self.prepared[-1]))
        self.reach = max(schedule.reach for schedule in self.schedules)

    def tiles(self, region: Grid, side: int | str | None) -> list[Grid]:
        """Cut `region` into tiles of `side` input pixels at most: "auto", a number, or None.

        The layout does not depend on the number of threads, so neither does the result.
        """
        if side is None:
            return [region]
        if isinstance(side, str):
            fine = max(float(np.interp(self.reach, _REACHES, _SIDES)), 4 * self.reach)
            # The fewest tiles of that area, because each cut costs two overlaps.
            height, width = region.fine_shape
            across = max(round(width / fine), 1)
            counts = [min(math.ceil(height * width / across / fine**2), len(region.rows)), across]
            # A lone tile would leave all cores but one idle.
            if (
                math.prod(counts) * self.planes.count == 1
                and max(region.fine_shape) > 6 * self.reach + 128
            ):
                counts[int(np.argmax(region.fine_shape))] = 2
        else:
            counts = [math.ceil(n / side) for n in region.shape]
        rows, cols = (
            [span[len(span) * k // count : len(span) * (k + 1) // count] for k in range(count)]
            for span, count in zip((region.rows, region.cols), counts, strict=True)
        )
        return [replace(region, rows=r, cols=c) for r, c in itertools.product(rows, cols)]

    def solve(self, tile: Grid) -> Generator[float, None, Piece]:
        """Solve one tile, yielding the share that is done after each solver step."""
        channel, method = self.channel, self.method
        overlap = [math.ceil(self.reach / scale) for scale in tile.scale]
        grid = tile.grown(*overlap).clipped(channel.grid).grown(*channel.rim)
        reading = read(self.planes, self.index, channel, grid, channel.rim)
        coarse, fine = grid.slices(tile), owned_slices(grid, tile)
        images, misfits, doubts = [], [], []
        for k, (data, unit) in enumerate(zip(reading.terms, reading.units, strict=True)):
            context = begin(
                data, channel.degradation, _cropped(self.prepared[k], channel.grid, grid)
            )
            # A tile without data has nothing to solve, nor has the chroma of a grey one.
            if data.weight.any() and (k == 0 or np.ptp(data.observed) > 1e-3):
                for _ in reconstruct(context, method.prior, method.solver, self.schedules[k]):
                    yield (k + context.round / self.schedules[k].rounds) / len(self.schedules)
                doubt = _error_bars(method.prior, context) if method.uncertainty else None
                doubts.append(None if doubt is None else doubt[fine] * np.float64(unit))
            else:
                doubts.append(np.zeros(context.estimate[fine].shape))
            images.append(context.estimate[fine] * np.float64(unit) + channel.estimates[k].level)
            misfits.append(data.misfit(context.estimate)[coarse] * np.float64(unit))
        return self._piece(reading, grid, tile, np.stack(images), np.stack(misfits), doubts)

    def _piece(
        self, reading: Reading, grid: Grid, tile: Grid,
        images: Array, misfits: Array, doubts: Sequence[Array | None],
    ) -> Piece:  # fmt: skip
        """Turn solved components back into bands, and put back what was set aside."""
        planes, coarse, fine = self.planes, grid.slices(tile), owned_slices(grid, tile)
        spread = (
            np.asarray(reading.terms[0].noise)
            * reading.units[0]
            / np.linalg.norm(planes.to_components[0])
        )
        if planes.rgb:
            images, misfits = (colour.mixed(planes.to_bands, bands) for bands in (images, misfits))
        residual = misfits / (spread[coarse] if spread.ndim else spread)
        uncertainty = None
        if self.method.uncertainty and all(doubt is not None for doubt in doubts):
            uncertainty = np.sqrt(colour.mixed(planes.to_bands**2, np.square(np.array(doubts))))
        if not self.method.remove_hot_pixels and reading.lone.any():
            images += _blocks(reading.lone, grid)[:, *fine]
        if self.method.nonnegative:
            images = np.maximum(images, 0)
        if not reading.valid.all():
            from scipy import ndimage

            residual[:, ~reading.valid[coarse]] = np.nan
            disc = np.hypot(*np.mgrid[-_FILLED : _FILLED + 1, -_FILLED : _FILLED + 1]) <= _FILLED
            far = _blocks(ndimage.binary_dilation(reading.valid, disc), grid)[fine] == 0
            for result in (images, uncertainty)[: 1 + (uncertainty is not None)]:
                result[:, far] = np.nan if reading.alpha is None else 0  # type: ignore[index]
        alpha = None if reading.alpha is None else _enlarged_alpha(reading.alpha, grid)[fine]
        return Piece(
            self._packed(images, alpha),
            self._packed(residual, np.nan),
            None if uncertainty is None else self._packed(uncertainty, 0),
        )

    def _packed(self, bands: Array, alpha: Array | float | None) -> Array:
        if not self.planes.samples:
            return np.asarray(bands[0])
        packed = np.empty((*bands.shape[1:], *self.planes.samples), np.float32)
        packed[..., -1] = alpha
        packed[..., : len(bands)] = np.moveaxis(bands, 0, -1)
        return packed


def owned_slices(
    grid: Grid, tile: Grid, origin: Sequence[range] | None = None
) -> tuple[slice, slice]:
    """Return the index of the output pixels that `tile` owns, in an array that covers `grid`."""
    rows, cols = (
        slice(own.start - whole.start, own.stop - whole.start)
        for own, whole in zip(tile.owned, origin or grid.fine, strict=True)
    )
    return rows, cols


def _error_bars(prior: Prior, context: Context) -> Image | None:
    """Return the prior's standard deviations, widened by any doubt about the PSF."""
    spread, doubt = prior.uncertainty(context), context.degradation.doubt
    if spread is None or not doubt:
        return spread
    from scipy import ndimage

    # More variance in the PSF acts as diffusion does: by half of it times the Laplacian. The
    # detail that went unrestored is not in the estimate, so the prior's own figure grows too.
    bend = ndimage.uniform_filter(ndimage.laplace(context.estimate) ** 2, 3).clip(0) ** 0.5
    return as_image(np.hypot(spread * (1 + doubt / 2), doubt * context.grid.area / 2 * bend))


def _cropped(prepared: Prepared, whole: Grid, grid: Grid) -> Prepared:
    rows, cols = (
        mirrored(np.arange(span.start, span.stop), side)
        for span, side in zip(grid.fine, whole.fine_shape, strict=True)
    )
    maps = {name: values[..., rows[:, None], cols] for name, values in prepared.maps.items()}
    return Prepared(maps, prepared.values, [_cropped(part, whole, grid) for part in prepared.parts])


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

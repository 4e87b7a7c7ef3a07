"""Cutting a plane into tiles, and solving one of them with enough margin to leave no seam."""

import itertools
import math
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from srr_core.context import Context, Prepared, Schedule
from srr_core.interfaces import Prior, Solver
from srr_core.model.arrays import Image, as_image
from srr_core.model.grid import Grid
from srr_core.model.problem import DataTerm
from srr_core.pipeline.pieces import Piece, assembled
from srr_core.pipeline.planes import Index, Planes
from srr_core.pipeline.reading import Channel, observation, read
from srr_core.pipeline.start import initial_context
from srr_core.rounds import reconstruct
from srr_core.runtime.blas import single_threaded

# In output pixels. An automatic tile fits the cache if its margin is narrow. If that is wide, the
# tile is as large as the memory allows, so that less of it is overlap.
_MARGINS, _SIDES = (14, 34), (400, 560)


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

    @single_threaded()
    def __init__(
        self, planes: Planes, index: Index, channel: Channel, method: Method, workers: int = 1
    ) -> None:
        self.planes, self.index, self.channel, self.method = planes, index, channel, method
        self.prepared: list[Prepared] = []
        self.schedules: list[Schedule] = []
        for component in range(len(channel.estimates)):
            whole = observation(planes, index, channel, component, workers)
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
            margin = self.reach + max(np.multiply(self.channel.rim, region.scale))
            fine = max(float(np.interp(margin, _MARGINS, _SIDES)), 4 * self.reach)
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
        return [region.over(r, c) for r, c in itertools.product(rows, cols)]

    def solve(self, tile: Grid) -> Generator[float, None, Piece]:
        """Solve one tile, yielding the share that is done after each solver step."""
        channel, method = self.channel, self.method
        overlap = [math.ceil(self.reach / scale) for scale in tile.scale]
        grid = tile.grown(*overlap).clipped(channel.grid).grown(*channel.rim)
        reading = read(self.planes, self.index, channel, grid, channel.rim)
        parts = []
        for component, (data, unit) in enumerate(zip(reading.terms, reading.units, strict=True)):
            parts.append((yield from self._component(component, data, np.float64(unit), tile)))
        return assembled(
            parts, self.planes, reading, tile, not method.remove_hot_pixels, method.nonnegative
        )

    def _component(
        self, component: int, data: DataTerm, unit: np.float64, tile: Grid
    ) -> Generator[float, None, Piece]:
        """Solve the grey, the luma or one chroma of a tile. `unit` is 1 of `data`."""
        channel, method, schedule = self.channel, self.method, self.schedules[component]
        prepared = _cropped(self.prepared[component], channel.grid, data.grid)
        context = initial_context(data, channel.degradation, prepared)
        if method.nonnegative and not self.planes.rgb:
            context.floor = float(-channel.estimates[0].level / unit)
        # A tile without data has nothing to solve, nor has the chroma of a grey one.
        solvable = data.weight.any() and (component == 0 or np.ptp(data.observed) > 1e-3)
        if solvable:
            for _ in reconstruct(context, method.prior, method.solver, schedule):
                yield (component + context.round / schedule.rounds) / len(self.schedules)
        spread = None
        if method.uncertainty:
            spread = _error_bars(method.prior, context) if solvable else context.estimate * 0
        fine = data.grid.owned_slices(tile)
        return Piece(
            context.estimate[fine] * unit + channel.estimates[component].level,
            data.misfit(context.estimate)[data.grid.slices(tile)] * unit,
            None if spread is None else spread[fine] * unit,
        )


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
    inside = [
        range(max(span.start, 0), min(span.stop, side))
        for span, side in zip(grid.fine, whole.fine_shape, strict=True)
    ]
    rows, cols = (slice(span.start, span.stop) for span in inside)
    beyond = [(a.start - b.start, b.stop - a.stop) for a, b in zip(inside, grid.fine, strict=True)]
    maps = {
        name: np.pad(values[..., rows, cols], [(0, 0)] * (values.ndim - 2) + beyond, "symmetric")
        for name, values in prepared.maps.items()
    }
    return Prepared(maps, prepared.values, [_cropped(part, whole, grid) for part in prepared.parts])

"""Cutting a plane into tiles, and solving one of them with enough margin to leave no seam."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from srr_core.context import Context, Observation, Prepared, Schedule
from srr_core.errors import SrrError
from srr_core.interfaces import Prior, Solver
from srr_core.model.arrays import Image, as_image
from srr_core.model.floor import above_floor, shortfall
from srr_core.model.grid import Grid, overlap, within
from srr_core.model.problem import DataTerm
from srr_core.pipeline.assembly import TileResult, assembled
from srr_core.pipeline.axes import Index
from srr_core.pipeline.calibration import Channel
from srr_core.pipeline.image import InputImage
from srr_core.pipeline.series import Fusion, Series
from srr_core.pipeline.tile_data import TileData, read_tile
from srr_core.pipeline.volume_tiles import BYTES_PER_VOXEL, slots, tile_counts
from srr_core.rounds import reconstruct
from srr_core.runtime.blas import single_threaded
from srr_core.runtime.memory import check_memory

type Report = Callable[[float], object]
"""Is told which share of a tile is done, after each solver step. It cancels by raising."""

# In output pixels. An automatic tile fits the cache if its margin is narrow. If that is wide, the
# tile is as large as the memory allows, so that less of it is overlap.
_MARGINS, _SIDES = (14, 34), (400, 560)


@dataclass(frozen=True)
class SolveOptions:
    """How each plane is solved."""

    prior: Prior
    solver: Solver
    uncertainty: bool
    nonnegative: bool
    remove_hot_pixels: bool
    dtype: type[np.floating]
    """Of the result."""
    series: Series | None = None
    """The frames that are fused."""


@dataclass(frozen=True, eq=False)
class TileSolver:
    """One plane or volume after the prior's whole-image step. Its tiles can come in any order."""

    image: InputImage
    index: Index
    calibrated: Channel
    options: SolveOptions
    prepared: Sequence[Prepared]
    schedules: Sequence[Schedule]
    """Like `prepared`, one for each component."""
    fusion: Fusion | None

    @classmethod
    @single_threaded()
    def prepare(
        cls,
        image: InputImage,
        index: Index,
        channel: Channel,
        options: SolveOptions,
        workers: int = 1,
        checkpoint: Callable[[], None] = lambda: None,
    ) -> TileSolver:
        """Do the prior's whole-image step, for each component."""
        channel = channel.of_plane(index)

        def observe(image: InputImage, index: Index, component: int) -> Observation:
            estimate, no_rim = channel.estimates[component], [0] * channel.grid.ndim
            return Observation(
                channel.grid, channel.degradation, estimate.contrast / estimate.unit,
                estimate.level, estimate.unit,
                lambda grid: read_tile(image, index, channel, grid, no_rim).terms[component],
                "chroma" if component else "intensity", checkpoint, workers, channel.pixel_size,
                estimate.shape, estimate.scaled(estimate.background, estimate.unit),
            )  # fmt: skip

        fusion = None
        if series := options.series:
            own, *others = series.frames(index)
            frames = {k: observe(series.image, series.index(index, k), 0) for k in others}
            fusion = series.register({own: observe(image, index, 0), **frames})
        prepared, schedules = list[Prepared](), []
        for component in range(len(channel.estimates)):
            whole = observe(image, index, component)
            if fusion and whole.noise_shape:
                whole = replace(whole, noise_shape=whole.noise_shape.averaged(fusion.count))
            if prepared and (measured := prepared[0].degradation):
                whole = whole.seen_by(measured)
            prepared.append(options.prior.prepare(whole))
            schedules.append(options.prior.schedule(whole, prepared[-1]))
        if fusion:
            luma = prepared[0]
            extras, notices = {**luma.extras, **fusion.extras}, [*luma.notices, *fusion.notices]
            prepared[0] = replace(luma, extras=extras, notices=notices)
        return cls(image, index, channel, options, prepared, schedules, fusion)

    @cached_property
    def channel(self) -> Channel:
        """The channel, with the degradation that the prior measured, if it did."""
        measured = self.prepared[0].degradation
        return replace(self.calibrated, degradation=measured) if measured else self.calibrated

    @property
    def reach(self) -> float:
        """The distance in output pixels past which a tile's edge no longer matters."""
        return max(schedule.reach for schedule in self.schedules)

    def with_halo(self, region: Grid) -> Grid:
        """Return the grid on which `region` is solved. It passes the image's edges by the rim."""
        channel = self.channel
        return region.grown(*channel.halo(self.reach)).clipped(channel.grid.grown(*channel.rim))

    def tiles(self, region: Grid, side: int | str | None) -> list[Grid]:
        """Cut `region` into tiles of `side` input pixels at most: "auto", a number, or None.

        The layout does not depend on the number of threads, so neither does the result.
        """
        if side is None:
            return [region]
        if isinstance(side, int):
            return region.split([math.ceil(size / side) for size in region.shape])
        if region.ndim == 3:
            padded, halo = self.with_halo(region), self.channel.halo(self.reach)
            return region.split(tile_counts(region, padded, halo, self.image.count == 1))
        margin = self.reach + max(np.multiply(self.channel.rim, region.scale))
        fine = max(float(np.interp(margin, _MARGINS, _SIDES)), 4 * self.reach)
        # The fewest tiles of that area, because each cut costs two overlaps.
        height, width = region.fine_shape
        columns = max(round(width / fine), 1)
        counts = [min(math.ceil(height * width / columns / fine**2), len(region.rows)), columns]
        # A single tile would leave all cores but one idle.
        if math.prod(counts) * self.image.count == 1 and max(height, width) > 6 * self.reach + 128:
            counts[width > height] = 2
        return region.split(counts)

    @single_threaded()
    def solve(self, tile: Grid, report: Report = lambda done: None) -> TileResult:
        """Solve one tile."""
        grid = self.with_halo(tile)
        if grid.ndim == 2:
            return self._solve(tile, grid, report)
        with slots():
            needed = BYTES_PER_VOXEL * math.prod(grid.fine_shape)
            check_memory(needed, "a tile of the volume", "choose a smaller scale, tile or PSF")
            return self._solve(tile, grid, report)

    def _solve(self, tile: Grid, grid: Grid, report: Report) -> TileResult:
        data = read_tile(self.image, self.index, self.channel, grid, self.channel.rim)
        terms = data.terms
        if self.fusion and (series := self.options.series):

            def read(frame: int, grid: Grid) -> Sequence[DataTerm]:
                report(0)
                index = series.index(self.index, frame)
                return read_tile(series.image, index, self.channel, grid, (0, 0)).terms

            terms = self.fusion.terms(terms, self.channel.degradation, read)
            data = replace(data, covered=terms[0].weight > 0)
        luma, parts = None, []
        for component, term in enumerate(terms):
            context = self._solved(component, term, data.units[component], luma, report)
            parts.append(self._result(component, context, data, tile))
            luma = luma or context
        options = self.options
        return assembled(parts, data, tile, not options.remove_hot_pixels, options.nonnegative)

    def _solved(
        self, component: int, data: DataTerm, unit: float, luma: Context | None, report: Report
    ) -> Context:
        """Solve the grey, the luma or one chroma of a tile. `unit` is 1 of `data`."""
        channel, options, schedule = self.channel, self.options, self.schedules[component]
        estimate = channel.estimates[component]
        prepared = _cropped(self.prepared[component], channel.grid, data.grid)
        context = replace(Context.initial(data, channel.degradation, prepared), luma=luma)
        context.report = lambda done: report(
            (component + (context.round + done) / schedule.rounds) / len(self.schedules)
        )
        floor = estimate.floor
        if options.nonnegative and not self.image.rgb:
            floor = max(floor or 0, 0)
        context.floor = estimate.scaled(floor, unit)
        if data.grid.ndim == 3 and context.floor is not None:
            # Richardson-Lucy cannot pass the floor, and the sample may have missed a dark part.
            context.floor += 2 * float(shortfall(data, context.floor).min())
        if _solvable(context):
            for _ in reconstruct(context, options.prior, options.solver, schedule):
                context.report(0)
        # The function refers to the context, whose arrays would wait for the garbage collector.
        context.report = Context.report
        return context

    def _result(self, component: int, context: Context, own: TileData, tile: Grid) -> TileResult:
        """Return a solved component without its margins, and the residual of its `own` frame."""
        data, options, estimate = context.data, self.options, self.channel.estimates[component]
        fine, unit = data.grid.owned_slices(tile), np.float64(own.units[component])
        if not np.isfinite(context.estimate[fine]).all():
            raise SrrError(
                f"the prior {_named(options.prior)} and the solver {options.solver.name} gave "
                "values that are not finite; try their default settings, or another prior"
            )
        sigma = None
        if options.uncertainty:
            solved = _solvable(context)
            sigma = _error_bars(options.prior, context) if solved else context.estimate * 0
        floored = context.estimate
        # A volume's own floor is only a guess, which serves Richardson-Lucy.
        if context.floor is not None and (tile.ndim == 2 or options.nonnegative):
            floored = above_floor(floored, data, context.floor)
        gain, offset = 1.0, 0.0
        # One image keeps all frames' light.
        if self.fusion and options.series and options.series.count is None:
            gain, offset = self.fusion.exposure
        return TileResult(
            floored[fine] * (gain * unit) + (estimate.level + offset * unit * (component == 0)),
            own.terms[component].misfit(floored)[data.grid.slices(tile)] * unit,
            None if sigma is None else sigma[fine] * (gain * unit),
        )


def _solvable(context: Context) -> bool:
    """Return False for a tile without data, and for the chroma of a grey one."""
    data = context.data
    return bool(data.weight.any() and (context.luma is None or np.ptp(data.observed) > 1e-3))


def _named(prior: Prior) -> str:
    return " + ".join(map(_named, parts)) if (parts := getattr(prior, "priors", ())) else prior.name


def _error_bars(prior: Prior, context: Context) -> Image | None:
    """Return the prior's standard deviations, widened by the uncertainty of the PSF."""
    sigma, doubt = prior.uncertainty(context), context.degradation.doubt
    if sigma is None or not doubt:
        return sigma
    from scipy import ndimage

    # More variance in the PSF acts as diffusion does: by half of it times the Laplacian. The
    # detail that went unrestored is not in the estimate, so the prior's own figure grows too.
    curvature = ndimage.uniform_filter(ndimage.laplace(context.estimate) ** 2, 3).clip(0) ** 0.5
    return as_image(np.hypot(sigma * (1 + doubt / 2), doubt * context.grid.area / 2 * curvature))


def _cropped(prepared: Prepared, whole: Grid, grid: Grid) -> Prepared:
    """Return a tile's part of the maps, mirrored where it passes the image's edges."""
    inside = overlap(grid.fine, whole.fine)
    beyond = [(a.start - b.start, b.stop - a.stop) for a, b in zip(inside, grid.fine, strict=True)]
    cut: Any = (..., *within(inside, whole.fine))
    maps = {
        name: np.pad(values[cut], [(0, 0)] * (values.ndim - grid.ndim) + beyond, "symmetric")
        for name, values in prepared.maps.items()
    }
    return Prepared(maps, prepared.values, [_cropped(part, whole, grid) for part in prepared.parts])

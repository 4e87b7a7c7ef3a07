"""Cutting a result into regular chunks, each of which is solved by itself, in any process."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from srr_core.errors import SrrError
from srr_core.model.arrays import Array
from srr_core.model.grid import Grid
from srr_core.pipeline.axes import Axes, Index
from srr_core.pipeline.canvas import Canvas
from srr_core.pipeline.findings import Statistics, combined
from srr_core.pipeline.image import InputImage
from srr_core.pipeline.tiles import TileSolver

MAX_CHUNKS = 2**24


@dataclass(frozen=True)
class Layout:
    """Where the chunks lie. A chunk's place has a number for each of the axes, colour aside."""

    grid: Grid
    axes: Axes
    sides: tuple[int, ...]
    """In output pixels. They are multiples of 4, so a chunk can be halved twice by itself."""

    @classmethod
    def of(cls, image: InputImage, grid: Grid, least: Sequence[float]) -> Layout:
        """Choose sides a little above `least` that span a whole number of input pixels, if any."""
        sides = tuple(
            min(
                range(4 * math.ceil(side / 4), int(1.25 * side) + 4, 4),
                key=lambda n: -round(n / scale, 6) % 1,
            )
            for side, scale in zip(least, grid.scale, strict=True)
        )
        layout = cls(grid, image.axes, sides)
        if math.prod(layout.counts) > MAX_CHUNKS:
            raise SrrError(
                f"the result would have {math.prod(layout.counts):,} chunks, and may have "
                f"{MAX_CHUNKS:,}; split the image, or choose larger tiles"
            )
        return layout

    @property
    def coarse_sides(self) -> tuple[int, ...]:
        """The sides of the residual's chunks, in input pixels."""
        pairs = zip(self.sides, self.grid.scale, strict=True)
        return tuple(math.ceil(round(side / scale, 6)) for side, scale in pairs)

    @property
    def counts(self) -> tuple[int, ...]:
        """How many chunks there are along each axis, colour aside."""
        sizes = zip(self.grid.fine_shape, self.sides, strict=True)
        return self.axes.arranged(self.axes.leading, (math.ceil(n / side) for n, side in sizes))

    def index(self, place: Index) -> Index:
        """Return the plane or volume to which a chunk belongs."""
        return self.axes.separated(place)[0]

    def fine(self, place: Index) -> list[range]:
        """Return a chunk's spans of output pixels."""
        return self._cut(self.grid.fine, self.sides, place)

    def coarse(self, place: Index) -> list[range]:
        """Return the spans of input pixels in a chunk's residual. The last may be empty."""
        return self._cut(self.grid.spans, self.coarse_sides, place)

    def region(self, place: Index) -> Grid:
        """Return the input pixels that are solved for a chunk and its residual."""
        spans = zip(self.fine(place), self.coarse(place), self.grid.scale, strict=True)
        return self.grid.over(*(range(math.floor(f.start / s), c.stop) for f, c, s in spans))

    def _cut(self, spans: Sequence[range], sides: Sequence[int], place: Index) -> list[range]:
        along = zip(spans, sides, self.axes.separated(place)[1], strict=True)
        return [span[k * side : (k + 1) * side] for span, side, k in along]


@dataclass(frozen=True)
class Chunk:
    """A solved chunk. Its arrays have no leading axes, and any colour last."""

    image: Array
    residual: Array
    uncertainty: Array | None
    statistics: Statistics
    notices: Sequence[str]


@dataclass(frozen=True)
class Window:
    """A box of one plane that is at hand, and is indexed as the whole array would be."""

    values: Array
    grid: Grid

    def __getitem__(self, where: tuple[Any, ...]) -> Array:
        part = self.grid.over(*spans_of(where))
        if part.clipped(self.grid) != part:
            raise SrrError(
                "this prior reads more of some planes than of the first, so it cannot run on a "
                "dask array of this size; give a zarr array, or one plane at a time"
            )
        return self.values[self.grid.slices(part)]


def spans_of(where: Sequence[Any]) -> list[range]:
    """Undo `InputImage.where`."""
    return [range(cut.start, cut.stop) for cut in where if isinstance(cut, slice)]


def solve_chunk(solver: TileSolver, layout: Layout, place: Index, tile: int | str | None) -> Chunk:
    """Solve one chunk on this thread."""
    region, image = layout.region(place), solver.image
    # One read serves all tiles, so that no stored chunk is decoded twice.
    wider = solver.with_halo(region).clipped(layout.grid)
    where = image.where(solver.index, wider.spans)
    windows = [None if array is None else Window(array[where], wider) for array in image.arrays]
    solver = replace(solver, image=image.using(windows))
    axes = replace(layout.axes, leading=())
    canvas = Canvas(axes, layout.fine(place), layout.coarse(place), solver.options)
    for part in solver.tiles(region, tile):
        canvas.solve(solver, part)
    statistics, notices = combined(canvas.statistics), solver.prepared[0].notices
    return Chunk(canvas.image, canvas.residual, canvas.uncertainty, statistics, notices)

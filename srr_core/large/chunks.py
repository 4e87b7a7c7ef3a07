"""Cutting a result into regular chunks, each of which is solved by itself, in any process."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from srr_core.errors import SrrError
from srr_core.model.arrays import Array
from srr_core.model.grid import Grid
from srr_core.pipeline.pieces import Piece
from srr_core.pipeline.planes import Index, Planes
from srr_core.pipeline.result import Tally, tally
from srr_core.pipeline.tiles import Plane
from srr_core.runtime.blas import single_threaded

MAX_CHUNKS = 2**24


@dataclass(frozen=True)
class Layout:
    """Where the chunks lie. A chunk's place is its plane's index, then its row and column."""

    grid: Grid
    leading: tuple[int, ...]
    samples: tuple[int, ...]
    sides: tuple[int, int]
    """In output pixels. They are multiples of 4, so a chunk can be halved twice by itself."""

    @classmethod
    def of(cls, planes: Planes, grid: Grid, least: Sequence[float]) -> Layout:
        """Choose sides a little above `least` that span a whole number of input pixels, if any."""
        down, across = (
            min(
                range(4 * math.ceil(side / 4), int(1.25 * side) + 4, 4),
                key=lambda n: -round(n / scale, 6) % 1,
            )
            for side, scale in zip(least, grid.scale, strict=True)
        )
        layout = cls(grid, planes.leading, planes.samples, (down, across))
        if math.prod(layout.counts) > MAX_CHUNKS:
            raise SrrError(
                f"the result would have {math.prod(layout.counts):,} chunks, and may have "
                f"{MAX_CHUNKS:,}; split the image, or choose larger tiles"
            )
        return layout

    @property
    def coarse_sides(self) -> tuple[int, int]:
        """The sides of the residual's chunks, in input pixels."""
        down, across = (
            math.ceil(round(n / s, 6)) for n, s in zip(self.sides, self.grid.scale, strict=True)
        )
        return down, across

    @property
    def counts(self) -> tuple[int, ...]:
        """How many chunks there are along each axis, colour aside."""
        sizes = zip(self.grid.fine_shape, self.sides, strict=True)
        return (*self.leading, *(math.ceil(n / side) for n, side in sizes))

    def fine(self, place: Index) -> list[range]:
        """Return a chunk's output rows and columns."""
        return _cut(self.grid.fine, self.sides, place)

    def coarse(self, place: Index) -> list[range]:
        """Return the input rows and columns of a chunk's residual. The last may be empty."""
        return _cut((self.grid.rows, self.grid.cols), self.coarse_sides, place)

    def region(self, place: Index) -> Grid:
        """Return the input pixels that are solved for a chunk and its residual."""
        rows, cols = (
            range(math.floor(fine.start / scale), coarse.stop)
            for fine, coarse, scale in zip(
                self.fine(place), self.coarse(place), self.grid.scale, strict=True
            )
        )
        return self.grid.over(rows, cols)


def _cut(spans: Sequence[range], sides: Sequence[int], place: Index) -> list[range]:
    return [
        span[k * side : (k + 1) * side]
        for span, side, k in zip(spans, sides, place[-2:], strict=True)
    ]


@dataclass(frozen=True)
class Chunk:
    """A solved chunk. Its arrays are float32, without leading axes, and with any colour last."""

    image: Array
    residual: Array
    uncertainty: Array | None
    tally: Tally
    notices: Sequence[str]


@dataclass(frozen=True)
class Window:
    """A rectangle of one plane that is at hand, and is indexed as the whole array would be."""

    values: Array
    grid: Grid

    def __getitem__(self, where: tuple[Any, ...]) -> Array:
        rows, cols = (range(cut.start, cut.stop) for cut in where[-2:])
        part = self.grid.over(rows, cols)
        if part.clipped(self.grid) != part:
            raise SrrError(
                "this prior reads more of some planes than of the first, so it cannot run on a "
                "dask array of this size; give a zarr array, or one plane at a time"
            )
        return self.values[self.grid.slices(part)]


def surroundings(plane: Plane, region: Grid, reach: float) -> Grid:
    """Return the input pixels that are read in solving `region` with a prior of this reach."""
    overlap = [math.ceil(reach / scale) for scale in region.scale]
    return region.grown(*overlap).grown(*plane.channel.rim).clipped(plane.channel.grid)


def moved(plane: Plane, planes: Planes, index: Index) -> Plane:
    """Return a prepared plane that reads its pixels from elsewhere."""
    plane = copy.copy(plane)
    plane.planes, plane.index = planes, index
    return plane


@single_threaded()
def solve_chunk(plane: Plane, layout: Layout, place: Index, side: int | str | None) -> Chunk:
    """Solve one chunk on this thread, in tiles of `side` as the in-memory run does."""
    region = layout.region(place)
    # One read serves all tiles, so that no stored chunk is decoded twice.
    wider = surroundings(plane, region, plane.reach)
    where = (*plane.index, *plane.channel.grid.slices(wider))
    windows = [None if a is None else Window(a[where], wider) for a in plane.planes.arrays]
    plane = moved(plane, plane.planes.using(windows), plane.index)
    fine, coarse = layout.fine(place), layout.coarse(place)
    image = np.empty((*map(len, fine), *layout.samples), np.float32)
    residual = np.empty((*map(len, coarse), *layout.samples), np.float32)
    uncertainty = np.empty_like(image) if plane.method.uncertainty else None
    for tile in plane.tiles(region, side):
        piece = solved(plane, tile)
        _paste(image, fine, piece.image, tile.owned)
        _paste(residual, coarse, piece.residual, (tile.rows, tile.cols))
        if piece.uncertainty is None:
            uncertainty = None
        elif uncertainty is not None:
            _paste(uncertainty, fine, piece.uncertainty, tile.owned)
    return Chunk(image, residual, uncertainty, tally(plane, residual), plane.prepared[0].notices)


def solved(plane: Plane, tile: Grid) -> Piece:
    """Solve one tile to its end."""
    solving = plane.solve(tile)
    try:
        while True:
            next(solving)
    except StopIteration as end:
        piece: Piece = end.value
        return piece


def _paste(target: Array, spans: Sequence[range], source: Array, own: Sequence[range]) -> None:
    """Copy the pixels that two rectangles have in common."""
    starts = [max(a.start, b.start) for a, b in zip(spans, own, strict=True)]
    stops = [min(a.stop, b.stop) for a, b in zip(spans, own, strict=True)]
    if all(start < stop for start, stop in zip(starts, stops, strict=True)):
        to, of = (
            tuple(slice(a - s.start, b - s.start) for a, b, s in zip(starts, stops, r, strict=True))
            for r in (spans, own)
        )
        target[to] = source[of]

"""Where input pixels lie among output pixels."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from srr_core.model.arrays import Array

type Align = Literal["center", "corner"]


@dataclass(frozen=True)
class Grid:
    """A rectangle of input pixels and the output pixels that cover it.

    `rows` and `cols` count from the whole image's first pixel. They run past its edges
    where a tile has a margin, so they may be negative.
    """

    rows: range
    cols: range
    scale: tuple[float, float]
    align: Align = "center"

    @classmethod
    def of(
        cls, shape: tuple[int, ...], scale: float | tuple[float, float], align: Align = "center"
    ) -> Grid:
        """Return the grid of a whole input image."""
        down, across = np.broadcast_to(scale, 2)
        return cls(range(shape[0]), range(shape[1]), (float(down), float(across)), align)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of input rows and columns."""
        return len(self.rows), len(self.cols)

    @cached_property
    def fine(self) -> tuple[range, range]:
        """The output rows and columns that the rectangle touches."""
        return _cover(self.rows, self.scale[0]), _cover(self.cols, self.scale[1])

    @cached_property
    def fine_shape(self) -> tuple[int, int]:
        """The number of output rows and columns."""
        rows, cols = self.fine
        return len(rows), len(cols)

    @cached_property
    def owned(self) -> tuple[range, range]:
        """The part of `fine` that no earlier neighbour touches, so that tiles never overlap."""
        rows, cols = (
            range(_cover(range(span.start), scale).stop, fine.stop)
            for span, scale, fine in zip((self.rows, self.cols), self.scale, self.fine, strict=True)
        )
        return rows, cols

    @property
    def area(self) -> float:
        """Output pixels per input pixel."""
        return self.scale[0] * self.scale[1]

    @property
    def offset(self) -> tuple[float, float]:
        """The output position on which the whole image's first input pixel is centred."""
        if self.align == "corner":
            return 0.0, 0.0
        return (self.scale[0] - 1) / 2, (self.scale[1] - 1) / 2

    def centres(self, axis: int) -> Array:
        """Return each input pixel's centre along `axis`, as an index into `fine`."""
        span = (self.rows, self.cols)[axis]
        places = np.arange(span.start, span.stop) * self.scale[axis] + self.offset[axis]
        return places - self.fine[axis].start

    def grown(self, down: int, across: int) -> Grid:
        """Return this grid with a margin of input pixels on each side."""
        return replace(
            self,
            rows=range(self.rows.start - down, self.rows.stop + down),
            cols=range(self.cols.start - across, self.cols.stop + across),
        )

    def slices(self, part: Grid) -> tuple[slice, slice]:
        """Return the index that cuts `part` out of an input image on this grid."""
        return _within(part.rows, self.rows), _within(part.cols, self.cols)

    def fine_slices(self, part: Grid) -> tuple[slice, slice]:
        """Return the index that cuts `part` out of an output image on this grid."""
        return _within(part.fine[0], self.fine[0]), _within(part.fine[1], self.fine[1])

    def owned_slices(self, part: Grid, trimmed: bool = False) -> tuple[slice, slice]:
        """Return the index of the output pixels that `part` owns.

        It is for an image of this grid's `fine` pixels or, if `trimmed`, of its `owned` ones.
        """
        rows, cols = map(_within, part.owned, self.owned if trimmed else self.fine, strict=False)
        return rows, cols

    def clipped(self, bounds: Grid) -> Grid:
        """Return the part of this grid that lies within `bounds`."""
        rows, cols = (
            range(max(own.start, limit.start), min(own.stop, limit.stop))
            for own, limit in ((self.rows, bounds.rows), (self.cols, bounds.cols))
        )
        return replace(self, rows=rows, cols=cols)


def _within(part: range, whole: range) -> slice:
    return slice(part.start - whole.start, part.stop - whole.start)


def _cover(span: range, scale: float) -> range:
    # Rounding keeps 10 * 1.1 from counting as more than 11.
    return range(math.floor(round(span.start * scale, 6)), math.ceil(round(span.stop * scale, 6)))

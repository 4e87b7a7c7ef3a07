"""Where input pixels lie among output pixels."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from srr_core.model.arrays import Array

type Align = Literal["center", "corner"]


@dataclass(frozen=True)
class Grid:
    """A box of input pixels and the output pixels that cover it.

    It has a span and a scale for each spatial axis: (y, x), or (z, y, x) in a volume. Spans count
    from the whole image's first pixel. They run past its edges where a tile has a margin, so they
    may be negative.
    """

    spans: tuple[range, ...]
    scale: tuple[float, ...]
    align: Align = "center"

    @classmethod
    def of(
        cls, shape: Sequence[int], scale: float | Sequence[float], align: Align = "center"
    ) -> Grid:
        """Return the grid of a whole input image. One number as the scale is for y and x."""
        scales = np.asarray(scale, float) if np.ndim(scale) else np.full(2, scale, float)
        return cls(tuple(map(range, shape[: len(scales)])), tuple(scales.tolist()), align)

    @property
    def ndim(self) -> int:
        """The number of spatial axes."""
        return len(self.spans)

    @property
    def rows(self) -> range:
        """The span along y."""
        return self.spans[-2]

    @property
    def cols(self) -> range:
        """The span along x."""
        return self.spans[-1]

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of input pixels along each axis."""
        return tuple(map(len, self.spans))

    @cached_property
    def fine(self) -> tuple[range, ...]:
        """The spans of output pixels that the box touches."""
        return tuple(map(_cover, self.spans, self.scale, strict=True))

    @cached_property
    def fine_shape(self) -> tuple[int, ...]:
        """The number of output pixels along each axis."""
        return tuple(map(len, self.fine))

    @cached_property
    def owned(self) -> tuple[range, ...]:
        """The part of `fine` that no earlier neighbour touches, so that tiles never overlap."""
        return tuple(
            range(_cover(range(span.start), scale).stop, fine.stop)
            for span, scale, fine in zip(self.spans, self.scale, self.fine, strict=True)
        )

    @property
    def area(self) -> float:
        """Output pixels per input pixel."""
        return math.prod(self.scale)

    @property
    def offset(self) -> tuple[float, ...]:
        """The output position on which the whole image's first input pixel is centred."""
        return tuple(0.0 if self.align == "corner" else (scale - 1) / 2 for scale in self.scale)

    def centres(self, axis: int) -> Array:
        """Return each input pixel's centre along `axis`, as an index into `fine`."""
        span = self.spans[axis]
        places = np.arange(span.start, span.stop) * self.scale[axis] + self.offset[axis]
        return places - self.fine[axis].start

    def over(self, *spans: range) -> Grid:
        """Return the grid of other input pixels of the same image: a span for each axis."""
        return replace(self, spans=spans)

    def grown(self, *margins: int) -> Grid:
        """Return this grid with a margin of input pixels on both sides of each axis."""
        pairs = zip(self.spans, margins, strict=True)
        return self.over(*(range(span.start - n, span.stop + n) for span, n in pairs))

    def clipped(self, bounds: Grid) -> Grid:
        """Return the part of this grid that lies within `bounds`."""
        return self.over(*overlap(self.spans, bounds.spans))

    def middle(self, *sides: int) -> Grid:
        """Return the middle of this grid, with at most so many input pixels along each axis."""
        pairs = zip(self.spans, sides, strict=True)
        return self.over(*(span[max(len(span) - n, 0) // 2 :][:n] for span, n in pairs))

    def split(self, counts: Sequence[int]) -> list[Grid]:
        """Cut this grid into so many parts along each axis, as equal as may be."""
        cuts = (
            [span[len(span) * k // count : len(span) * (k + 1) // count] for k in range(count)]
            for span, count in zip(self.spans, counts, strict=True)
        )
        return [self.over(*spans) for spans in itertools.product(*cuts)]

    def slices(self, part: Grid) -> tuple[slice, ...]:
        """Return the index that cuts `part` out of an input image on this grid."""
        return within(part.spans, self.spans)

    def fine_slices(self, part: Grid) -> tuple[slice, ...]:
        """Return the index that cuts `part` out of an output image on this grid."""
        return within(part.fine, self.fine)

    def owned_slices(self, part: Grid) -> tuple[slice, ...]:
        """Return the index of the output pixels that `part` owns, in an image on this grid."""
        return within(part.owned, self.fine)


def overlap(one: Iterable[range], other: Iterable[range]) -> tuple[range, ...]:
    """Return the box that two boxes have in common."""
    pairs = zip(one, other, strict=True)
    return tuple(range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs)


def within(part: Iterable[range], whole: Iterable[range]) -> tuple[slice, ...]:
    """Return the index that cuts one box out of an array that covers another."""
    pairs = zip(part, whole, strict=True)
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in pairs)


def _cover(span: range, scale: float) -> range:
    # Rounding keeps 10 * 1.1 from counting as more than 11.
    return range(math.floor(round(span.start * scale, 6)), math.ceil(round(span.stop * scale, 6)))

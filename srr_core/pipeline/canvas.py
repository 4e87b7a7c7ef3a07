"""The one stitcher. A run in memory, a preview and a dask chunk each solve their tiles into it."""

import math
from collections.abc import Sequence

import numpy as np

from srr_core.model.arrays import Array
from srr_core.model.grid import Grid, overlap, within
from srr_core.pipeline.axes import Axes, Index
from srr_core.pipeline.findings import Statistics, residual_statistics
from srr_core.pipeline.tiles import Report, SolveOptions, TileSolver
from srr_core.runtime.memory import check_memory

_SMALL = 2**26  # bytes: a chunk or a preview, which is not worth asking the system about
_LARGEST_REUSED = 2**24  # bytes


class Canvas:
    """Arrays for the `fine` output pixels and the `coarse` input pixels, with these `axes`.

    Tiles may be solved into it from several threads, as no two write the same pixel.
    """

    def __init__(
        self, axes: Axes, fine: Sequence[range], coarse: Sequence[range], options: SolveOptions
    ) -> None:
        self._axes, self._fine, self._coarse = axes, fine, coarse
        large, small = (axes.shape(map(len, spans)) for spans in (fine, coarse))
        depth = np.dtype(options.dtype).itemsize + 4 * options.uncertainty
        if (needed := depth * math.prod(large) + 4 * math.prod(small)) > _SMALL:
            check_memory(
                needed, "the result", "crop the image, or pass a dask array for a lazy one"
            )
        # Once it has seen so large a block freed, glibc keeps each tile's memory for the next.
        # Else it hands that back to the system, and a third of the time goes into page faults.
        np.empty(_LARGEST_REUSED, np.uint8)
        self.image, self.residual = np.empty(large, options.dtype), np.empty(small, np.float32)
        self.uncertainty = np.empty(large, np.float32) if options.uncertainty else None
        self.statistics: list[Statistics] = []

    def solve(self, solver: TileSolver, tile: Grid, report: Report = lambda done: None) -> None:
        """Solve a tile, and keep as much of it as lies on the canvas."""
        result, index = solver.solve(tile, report), solver.index[: len(self._axes.leading)]
        self._paste(result.image, tile.owned, self.image, self._fine, index)
        residual = self._paste(result.residual, tile.spans, self.residual, self._coarse, index)
        self.statistics.append(residual_statistics(residual, solver.channel.estimates[0]))
        if result.uncertainty is None:
            self.uncertainty = None
        elif (uncertainty := self.uncertainty) is not None:
            self._paste(result.uncertainty, tile.owned, uncertainty, self._fine, index)

    def _paste(
        self, source: Array, own: Sequence[range], target: Array, spans: Sequence[range], at: Index
    ) -> Array:
        """Copy the pixels that two boxes have in common, and return the copy."""
        common = overlap(own, spans)
        if not all(common):
            return np.empty(0)
        place: Array = target[self._axes.arranged(at, within(common, spans))]
        place[...] = source[within(common, own)]
        return place

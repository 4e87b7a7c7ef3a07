"""Aligns a thumbnail of a large field first, to say where the costly alignment is worth it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from srr_core import Array, DataTerm, Grid, Image, Sampler, cubic_kernel
from srr_plugins.registration.alignment import align
from srr_plugins.registration.warp import Warp, resized
from srr_plugins.registration.windows import smooth

_SIDE = 128
_MIN_TRUST = 0.1  # mean trust in a block
_PRIOR_EVIDENCE = 10  # the evidence at which a block's own counts as much as the whole field's


@dataclass(frozen=True)
class CoarseFlow:
    """A flow in input pixels, at the input's `rows` and `cols`, and where it can be trusted."""

    rows: Array
    cols: Array
    flow: Array
    trust: Array
    evidence: Array

    @property
    def mean_trust(self) -> float:
        """The trust in all that has detail."""
        return float(np.average(self.trust, weights=self.evidence))

    def promising(self, block: Grid) -> bool:
        """Return whether enough of a block agrees. A blank one inherits the mean trust."""
        evidence = self.evidence * self._in(block)
        supported = np.sum(evidence * self.trust) + _PRIOR_EVIDENCE * self.mean_trust
        return bool(supported > _MIN_TRUST * (evidence.sum() + _PRIOR_EVIDENCE))

    def shift(self, block: Grid) -> Array:
        """Return how far the rough warp is off in a block, or 0 if that is not known."""
        within = self._in(block)
        sure = within & (self.trust > 0.5)
        return np.median(self.flow[:, sure], 1) if 4 * sure.sum() > within.sum() else np.zeros(2)

    def _in(self, block: Grid) -> Array:
        return np.outer(np.isin(self.rows, block.rows), np.isin(self.cols, block.cols))


def coarse_flow(
    reference: Image, warp: Warp, part: Grid, pixels: list[Image], checkpoint: Callable[[], object]
) -> CoarseFlow | None:
    """Align `part`, whose values and weights are `pixels`, unless it is too small to need it."""
    factor = _SIDE / math.sqrt(math.prod(part.shape))
    if factor > 0.7 or factor * min(part.shape) < 8:
        return None
    (image, factors), (weight, _) = (resized(whole, factor) for whole in pixels)
    grid = Grid.of(image.shape, 1)
    rows, cols = (
        span.start + (np.arange(count) + 0.5) / f - 0.5
        for span, count, f in zip((part.rows, part.cols), grid.shape, factors, strict=True)
    )
    data = DataTerm(
        grid, Sampler(grid, (cubic_kernel, cubic_kernel), (2, 2)), image, weight.clip(0)
    )
    found = align(reference, warp(rows[:, None], cols), data, checkpoint)
    if found is None:
        return None
    evidence = found.evidence * (smooth(found.present, 1) > 0.9)  # Its rim is never trusted.
    # A fine texture may be all that there is, and a thumbnail says nothing of it.
    if evidence.mean() < 1:
        return None
    flow = found.flow / factors[:, None, None]
    return CoarseFlow(rows.round(), cols.round(), flow, found.trust, evidence)

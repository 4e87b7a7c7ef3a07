"""What a prior is made of: filters, each with a weight and a target."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from srr_core.errors import SrrError
from srr_core.model import kernels
from srr_core.model.arrays import Array, Image, as_image


class Filter:
    """A stencil that is correlated with an image, centred on its element `shape // 2`.

    The response is zero wherever the stencil does not fit into the image, so no term depends on
    a guess about what lies outside.

    Examples
    --------
    >>> Filter([[-1, 1]])(np.array([[1.0, 3.0, 6.0]])).tolist()
    [[0.0, 2.0, 3.0]]
    """

    def __init__(self, stencil: ArrayLike) -> None:
        self.stencil = as_image(stencil)
        if self.stencil.ndim != 2 or not self.stencil.any() or not np.isfinite(self.stencil).all():
            raise SrrError("A filter needs a two-dimensional stencil of finite numbers, not all 0.")
        self._passes = [_taps(self.stencil)]

    @classmethod
    def separable(cls, column: ArrayLike, row: ArrayLike) -> Filter:
        """Return the outer product of two lines, which runs as two cheap passes."""
        made = cls(np.outer(as_image(column), as_image(row)))
        made._passes = [_taps(as_image(column)[:, None]), _taps(as_image(row)[None])]
        return made

    def passes(self, width: int) -> list[tuple[Array, Array]]:
        """Return the offsets and values of each pass's taps, for a flattened image."""
        return [(down * width + across, values) for down, across, values in self._passes]

    def margins(self, width: int) -> tuple[int, int, int, int]:
        """Return where the stencil does not fit into a flattened image.

        These are the numbers of pixels at its start and its end, and at each row's start and end.
        """
        down, across = self.stencil.shape
        left, right = across // 2, (across - 1) // 2
        return down // 2 * width + left, (down - 1) // 2 * width + right, left, right

    def fits(self, shape: tuple[int, ...]) -> bool:
        """Return whether the stencil fits anywhere into an image."""
        down, across = self.stencil.shape
        return bool(down <= shape[0] and across <= shape[1])

    def valid(self, shape: tuple[int, ...]) -> tuple[slice, slice]:
        """Return the index of the pixels at which the stencil fits."""
        rows, cols = (
            slice(side // 2, max(size - (side - 1) // 2, 0))
            for side, size in zip(self.stencil.shape, shape, strict=True)
        )
        return rows, cols

    def __call__(self, image: Array) -> Image:
        """Return the response `G image`."""
        return self._run(as_image(image), 1)

    def adjoint(self, response: Array) -> Image:
        """Return `G' response`."""
        margin, valid = len(self.stencil) + 1, self.valid(response.shape)
        padded = np.zeros((len(response) + 2 * margin, response.shape[1]), np.float32)
        padded[margin:-margin][valid] = response[valid]
        return self._run(padded, -1)[margin:-margin]

    def _run(self, image: Image, sign: int) -> Image:
        if not self.fits(image.shape):
            return np.zeros_like(image)
        flat = image.ravel()
        for arguments in _plan(self, image.shape[1], sign):
            flat = kernels.correlate(flat, *arguments)
        return flat.reshape(image.shape)


@lru_cache(256)
def _plan(filter: Filter, width: int, sign: int) -> list[tuple[Any, ...]]:
    """Return the arguments of `correlate` for each pass. The last one of `G` clears its margins."""
    plan, passes = [], filter.passes(width)
    for number, (offsets, values) in enumerate(passes, 1):
        above, below = max(-int((sign * offsets).min()), 0), max(int((sign * offsets).max()), 0)
        left = right = 0
        if sign > 0 and number == len(passes):
            above, below, left, right = filter.margins(width)
        plan.append((offsets, values, sign, above, below, width, left, right))
    return plan


def _taps(stencil: Image) -> tuple[Array, Array, Array]:
    down, across = np.nonzero(stencil)
    return down - stencil.shape[0] // 2, across - stencil.shape[1] // 2, stencil[down, across]


IDENTITY = Filter([[1]])
"""The filter that leaves an image as it is."""


@dataclass(frozen=True)
class Term:
    """One summand of a prior's energy, `sum(weight * (filter(x) - target) ** 2)`.

    The weight is a number or a map on the output grid, and is never negative. The target is a
    map, or None for zero.
    """

    filter: Filter
    weight: float | Image
    target: Image | None = None

"""What a prior is made of: filters, each with a weight and a target."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from srr_core import kernels
from srr_core.arrays import Array, Image, as_image
from srr_core.errors import SrrError


class Filter:
    """A stencil that is correlated with an image, centred on its element `shape // 2`.

    The response is zero wherever the stencil does not fit into the image, so no term depends on
    a guess about what lies outside.

    >>> Filter([[-1, 1]])(np.array([[1.0, 3.0, 6.0]])).tolist()
    [[0.0, 2.0, 3.0]]
    """

    def __init__(self, stencil: ArrayLike) -> None:
        self.stencil = as_image(stencil)
        if self.stencil.ndim != 2 or not self.stencil.any() or not np.isfinite(self.stencil).all():
            raise SrrError("A filter needs a two-dimensional stencil of finite numbers, not all 0.")
        self._passes = [_taps(self.stencil)]
        self._flattened: tuple[int, list[tuple[Array, Array]]] = 0, []

    @classmethod
    def separable(cls, column: ArrayLike, row: ArrayLike) -> Filter:
        """Return the outer product of two lines, which runs as two cheap passes."""
        made = cls(np.outer(as_image(column), as_image(row)))
        made._passes = [_taps(as_image(column)[:, None]), _taps(as_image(row)[None])]
        return made

    def passes(self, width: int) -> list[tuple[Array, Array]]:
        """Return the offsets and values of each pass's taps, for a flattened image."""
        latest, passes = self._flattened
        if latest != width:
            passes = [(down * width + across, values) for down, across, values in self._passes]
            self._flattened = width, passes
        return passes

    def trim(self, response: Array) -> None:
        """Set `response` to zero, in place, where the stencil does not fit."""
        down, across = self.stencil.shape
        if down > 1:
            response[: down // 2] = response[max(len(response) - (down - 1) // 2, 0) :] = 0
        if across > 1:
            response[:, : across // 2] = 0
            response[:, max(response.shape[1] - (across - 1) // 2, 0) :] = 0

    def __call__(self, image: Array) -> Image:
        """Return the response `G image`."""
        response = self._run(as_image(image), 1)
        self.trim(response)
        return response

    def adjoint(self, response: Array) -> Image:
        """Return `G' response`."""
        margin = len(self.stencil) + 1
        padded = np.zeros((len(response) + 2 * margin, response.shape[1]), np.float32)
        padded[margin:-margin] = response
        self.trim(padded[margin:-margin])
        return self._run(padded, -1)[margin:-margin]

    def _run(self, image: Image, sign: int) -> Image:
        if image.shape[0] < self.stencil.shape[0] or image.shape[1] < self.stencil.shape[1]:
            return np.zeros_like(image)
        flat = image.ravel()
        for offsets, values in self.passes(image.shape[1]):
            low, high = sorted((sign * int(offsets[0]), sign * int(offsets[-1])))
            first, end = max(-low, 0), image.size - max(high, 0)
            source, flat = flat, np.empty_like(flat)
            flat[:first] = flat[end:] = 0
            count, taps = end - first, len(values)
            kernels.mix(flat, first, source, first, count, offsets, values, 0, taps, sign, False)
        return flat.reshape(image.shape)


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

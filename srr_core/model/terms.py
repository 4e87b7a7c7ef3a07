"""What a prior is made of: filters, each with a weight and a target."""

import math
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
    a guess about what lies outside. On a volume, a 2-D stencil acts in each plane.

    Examples
    --------
    >>> Filter([[-1, 1]])(np.array([[1.0, 3.0, 6.0]])).tolist()
    [[0.0, 2.0, 3.0]]
    """

    def __init__(self, stencil: ArrayLike) -> None:
        self.stencil = as_image(stencil)
        finite = self.stencil.any() and np.isfinite(self.stencil).all()
        if self.stencil.ndim not in (2, 3) or not finite:
            raise SrrError("A filter needs a 2-D or 3-D stencil of finite numbers, not all 0.")
        self._passes = [_taps(self.stencil)]

    @classmethod
    def separable(cls, column: ArrayLike, row: ArrayLike) -> Filter:
        """Return the outer product of two lines, which runs as two cheap passes."""
        made = cls(np.outer(as_image(column), as_image(row)))
        made._passes = [_taps(as_image(column)[:, None]), _taps(as_image(row)[None])]
        return made

    def passes(self, shape: tuple[int, ...]) -> list[tuple[Array, Array]]:
        """Return the offsets and values of each pass's taps, for a flattened image."""
        return [(places @ self._strides(shape), values) for places, values in self._passes]

    def margins(self, shape: tuple[int, ...]) -> tuple[int, int, int, int]:
        """Return where the stencil does not fit into a flattened image.

        These are the numbers of pixels at its start and its end, and at each row's start and end.
        The first and last rows of a volume's planes are left to `clear_rows`.
        """
        sides, strides = np.array(self.stencil.shape), self._strides(shape)
        before, after = sides // 2, (sides - 1) // 2
        return int(before @ strides), int(after @ strides), int(before[-1]), int(after[-1])

    def clear_rows(self, volume: Image) -> Image:
        """Zero the rows of each plane at which the stencil does not fit, in place."""
        rows = self.valid(volume.shape)[-2]
        volume[..., : rows.start, :] = volume[..., rows.stop :, :] = 0
        return volume

    def fits(self, shape: tuple[int, ...]) -> bool:
        """Return whether the stencil fits anywhere into an image."""
        return all(side <= size for side, size in zip(self._sides(shape), shape, strict=True))

    def valid(self, shape: tuple[int, ...]) -> tuple[slice, ...]:
        """Return the index of the pixels at which the stencil fits."""
        return tuple(
            slice(side // 2, max(size - (side - 1) // 2, 0))
            for side, size in zip(self._sides(shape), shape, strict=True)
        )

    def __call__(self, image: Array) -> Image:
        """Return the response `G image`."""
        response = self._run(as_image(image), 1)
        return self.clear_rows(response) if response.ndim == 3 else response

    def adjoint(self, response: Array) -> Image:
        """Return `G' response`."""
        margin, valid = len(self.stencil) + 1, self.valid(response.shape)
        padded = np.zeros((len(response) + 2 * margin, *response.shape[1:]), np.float32)
        padded[margin:-margin][valid] = response[valid]
        return self._run(padded, -1)[margin:-margin]

    def _sides(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (1,) * (len(shape) - self.stencil.ndim) + self.stencil.shape

    def _strides(self, shape: tuple[int, ...]) -> Array:
        return np.array([math.prod(shape[-2:]), shape[-1], 1][-self.stencil.ndim :])

    def _run(self, image: Image, sign: int) -> Image:
        if not self.fits(image.shape):
            return np.zeros_like(image)
        flat = image.ravel()
        for arguments in _plan(self, image.shape[-2:], sign):
            flat = kernels.correlate(flat, *arguments)
        return flat.reshape(image.shape)


@lru_cache(256)
def _plan(filter: Filter, plane: tuple[int, ...], sign: int) -> list[tuple[Any, ...]]:
    """Return the arguments of `correlate` for each pass. The last one of `G` clears its margins."""
    plan, passes = [], filter.passes(plane)
    for number, (offsets, values) in enumerate(passes, 1):
        above, below = max(-int((sign * offsets).min()), 0), max(int((sign * offsets).max()), 0)
        left = right = 0
        if sign > 0 and number == len(passes):
            above, below, left, right = filter.margins(plane)
        plan.append((offsets, values, sign, above, below, plane[-1], left, right))
    return plan


def _taps(stencil: Image) -> tuple[Array, Array]:
    return np.argwhere(stencil) - np.array(stencil.shape) // 2, stencil[stencil != 0]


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

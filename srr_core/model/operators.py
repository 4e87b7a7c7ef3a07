"""Linear maps from a region of the fine image to its observation."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from srr_core.model import kernels
from srr_core.model.arrays import Array, Image, as_image
from srr_core.model.grid import Grid

type Profile = Callable[[Array], Array]
"""A PSF along one axis: its value at each distance, in output pixels, from a point of light."""

_NOTHING = np.empty(0, np.float32)


class Operator(ABC):
    """The matrix `H` of `y = H x` on one grid. Write `forward` and `adjoint`.

    Input pixels that see past the edge of the region carry no weight, so an operator may treat
    them as it likes, provided that its two methods agree. Several threads may use one at once.
    """

    @abstractmethod
    def forward(self, fine: Image) -> Image:
        """Return `H fine`."""

    @abstractmethod
    def adjoint(self, coarse: Image) -> Image:
        """Return `H' coarse`."""

    def normal(self, weight: Image) -> Callable[[Image], Image]:
        """Return the function `x -> H' (weight * H x)`, which makes a new array at each call."""
        own = self.where(weight)
        return lambda fine: as_image(own.adjoint(weight * own.forward(fine)))

    def where(self, weight: Image) -> Operator:
        """Return a quicker operator, if there is one, that need serve only pixels with a weight."""
        return self

    def magnitude(self) -> Operator:
        """Return an operator whose entries bound those of `abs(H)`.

        Solvers take their step sizes from it. Override this if `H` has negative entries.
        """
        return self


class Sampler(Operator):
    """Separable blur and sampling at any scale, with the region mirrored at its edges.

    Parameters
    ----------
    grid
        Where the samples lie.
    profiles
        The PSF along y and along x.
    reach
        The distance in output pixels past which each profile is zero.
    normalise
        Whether to scale each sample's taps to sum 1.
    """

    def __init__(
        self,
        grid: Grid,
        profiles: tuple[Profile, Profile],
        reach: tuple[float, ...],
        normalise: bool = True,
    ) -> None:
        self._shape, self._fine_shape = grid.shape, grid.fine_shape
        rows, lead, self._row_values = _taps(grid, 0, profiles[0], reach[0], normalise)
        self._tops = rows - lead

        self._anchors, self._lead, values = _taps(grid, 1, profiles[1], reach[1], normalise)
        taps = math.ceil(values.shape[1] / 3) * 3
        self._table, self._turned = _aligned_zeros(2, taps, self._fine_shape[1])
        self._table[: values.shape[1], self._anchors] = values.T
        col, tap = np.nonzero(values)
        self._turned[taps - 1 - tap, self._anchors[col] + tap - self._lead] = values[col, tap]

    def forward(self, fine: Image) -> Image:
        """Return `H fine`."""
        coarse = np.empty(self._shape, np.float32)
        self._run(_shaped(fine, self._fine_shape).ravel(), coarse, _NOTHING)
        return coarse

    def adjoint(self, coarse: Image) -> Image:
        """Return `H' coarse`."""
        fine = np.empty(self._fine_shape, np.float32)
        self._run(_NOTHING, _shaped(coarse, self._shape), fine.ravel())
        return fine

    def normal(self, weight: Image) -> Callable[[Image], Image]:
        """Return the function `x -> H' (weight * H x)`, fused into one pass."""
        spread = np.zeros((self._shape[0], self._fine_shape[1]), np.float32)
        spread[:, self._anchors] = weight

        def apply(fine: Image) -> Image:
            out = np.empty(self._fine_shape, np.float32)
            self._run(_shaped(fine, self._fine_shape).ravel(), spread, out.ravel())
            return out

        return apply

    def magnitude(self) -> Operator:
        """Return `abs(H)`."""
        twin = copy.copy(self)
        twin._row_values = np.abs(self._row_values)
        twin._table, twin._turned = np.abs(self._table), np.abs(self._turned)
        return twin

    def _run(self, image: Array, coarse: Array, out: Array) -> None:
        kernels.sample(
            image, coarse, out, image is not _NOTHING, out is not _NOTHING, self._fine_shape,
            self._tops, self._row_values, self._table, self._turned, self._lead, self._anchors,
        )  # fmt: skip


def _aligned_zeros(count: int, taps: int, width: int) -> Array:
    """Return tables whose rows each start a cache line, and are at least `width` long."""
    size = count * taps * math.ceil(width / 16) * 16
    spare = np.zeros(size + 16, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :][:size].reshape(count, taps, -1)


def _shaped(image: Array, shape: tuple[int, ...]) -> Image:
    # The compiled loops do not check their indices.
    if image.shape != shape:
        raise ValueError(f"this operator takes an image of shape {shape}, not {image.shape}")
    return as_image(image)


def _taps(
    grid: Grid, axis: int, profile: Profile, reach: float, normalise: bool
) -> tuple[Array, int, Image]:
    """Return each sample's anchor, how many taps precede the anchor, and the taps."""
    centres, size = grid.centres(axis), grid.fine_shape[axis]
    anchors = np.floor(centres + 0.500001).astype(np.int64)
    radius = math.ceil(reach + 0.5)
    places = anchors[:, None] + np.arange(-radius, radius + 1)
    # At a whole scale, all samples have the same taps.
    distinct = slice(None if grid.scale[axis] % 1 else 1)
    values = np.asarray(profile(centres[distinct, None] - places[distinct]), float)
    folded = np.empty(places.shape)
    folded[:] = values / values.sum(1, keepdims=True) if normalise else values
    edges = np.flatnonzero((anchors < radius) | (anchors >= size - radius))
    outer, folded[edges] = folded[edges], 0
    slots = mirrored(places[edges], size) - places[edges, :1]
    np.add.at(folded, (edges[:, None], slots), outer)
    used = np.abs(folded).max(0) > 1e-7
    used[radius] = True
    first, last = np.flatnonzero(used)[[0, -1]]
    return anchors, radius - int(first), as_image(folded[:, first : last + 1])


def mirrored(places: Array, size: int) -> Array:
    """Fold indices into `range(size)`, as `numpy.pad` does in its mode "symmetric"."""
    places = places % (2 * size)
    return np.where(places < size, places, 2 * size - 1 - places)


def cubic_kernel(distance: Array) -> Array:
    """Return Keys's cubic interpolation kernel, with a = -0.5."""
    d = np.abs(distance)
    near, far = 1 + d * d * (1.5 * d - 2.5), -0.5 * (d - 1) * (d - 2) ** 2
    return np.where(d <= 1, near, np.where(d < 2, far, 0))


def enlarge(image: Array, grid: Grid) -> Image:
    """Interpolate an image of `grid.shape` onto the output grid, bicubically and in phase."""
    if grid.ndim == 3:
        return _enlarge_volume(image, grid)
    if not any(scale % 1 for scale in grid.scale):
        grid = Grid.of(grid.shape, grid.scale, grid.align)  # Tiles of one size share their taps.
    wider = grid.grown(4, 4)
    fine = _interpolator(wider).adjoint(np.pad(as_image(image), 4, "symmetric"))
    return as_image(fine[wider.fine_slices(grid)])


def _enlarge_volume(volume: Array, grid: Grid) -> Image:
    plane = Grid(grid.spans[1:], grid.scale[1:], grid.align)
    volume = as_image(volume if plane.area == 1 else [enlarge(each, plane) for each in volume])
    if grid.scale[0] == 1:
        return volume
    places = (np.arange(grid.fine_shape[0]) - grid.centres(0)[0]) / grid.scale[0]
    near = np.floor(places).astype(int)[:, None] + np.arange(-1, 3)
    taps = as_image(cubic_kernel(places[:, None] - near))
    sources = mirrored(near, len(volume))
    return as_image([np.tensordot(t, volume[k], 1) for t, k in zip(taps, sources, strict=True)])


@lru_cache(16)
def _interpolator(grid: Grid) -> Sampler:
    y, x = grid.scale
    profiles = (lambda d: cubic_kernel(d / y), lambda d: cubic_kernel(d / x))
    return Sampler(grid, profiles, (2 * y, 2 * x), normalise=False)

"""The coarse levels of a lazy pyramid. They show the input, so zooming out solves nothing."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from srr_core.model.arrays import Array, chunked, is_dask
from srr_core.model.grid import Grid
from srr_core.pipeline.image import InputImage

_SIDE = 1024  # of a level's chunks
_SMALLEST = 512
MAX_DECODED = 2**14  # stored pixels along each axis, for one chunk of a level


def overviews(image: InputImage, grid: Grid, coarser: Sequence[Any]) -> list[Any]:
    """Return float32 dask arrays that halve in size, from half the result's down to a thumbnail.

    A viewer shows a level until the next one fills the screen, so a wider step below the result
    would have it solve many screens' worth.
    """
    axis, levels = len(image.leading), []
    grid = Grid(grid.spans[-2:], grid.scale[-2:])  # A volume's levels keep the input's planes.
    shape = _halved(grid.fine_shape)
    while math.prod(shape) > 1.5 * math.prod(grid.shape):
        levels.append(_resized(image.pixels, axis, shape))
        shape = _halved(shape)
    stored = [image.pixels, *coarser]
    levels += [_resized(a, axis, a.shape[axis : axis + 2]) for a in stored]
    while max(shape := levels[-1].shape[axis : axis + 2]) > _SMALLEST:
        levels.append(_resized(stored[-1], axis, _halved(shape)))
    if math.prod(grid.fine_shape) < 1.5 * math.prod(grid.shape):  # The first is no smaller.
        return levels[1:] or [_resized(image.pixels, axis, _halved(grid.shape))]
    return levels


def _resized(source: Any, axis: int, shape: Sequence[int]) -> Any:
    return chunked(_Level(source, axis, shape), axis, _SIDE)


def _halved(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.ceil(side / 2) for side in shape)


class _Level:
    """An array seen at another size, through its nearest pixels."""

    def __init__(self, source: Any, axis: int, shape: Sequence[int]) -> None:
        self._source, self._axis, self.dtype = source, axis, np.dtype(np.float32)
        self.shape = (*source.shape[:axis], *shape, *source.shape[axis + 2 :])
        self.ndim = len(self.shape)

    def __getitem__(self, where: tuple[Any, ...]) -> Array:
        where = (*where, *[slice(None)] * (self.ndim - len(where)))
        wanted = [np.arange(side)[cut] for side, cut in zip(self.shape, where, strict=True)]
        shape = [places.size for places in wanted if places.ndim]
        if 0 in shape:
            return np.empty(shape, self.dtype)
        for axis in (self._axis, self._axis + 1):
            wanted[axis] = self._nearest(wanted[axis], axis)
        picks, spread = zip(*(np.unique(p, return_inverse=True) for p in wanted), strict=True)
        values: Array = _picked(self._source, picks)[np.ix_(*map(np.ravel, spread))]
        return values.astype(self.dtype).reshape(shape)

    def _nearest(self, places: Array, axis: int) -> Array:
        size, step = self._source.shape[axis], self._source.shape[axis] / self.shape[axis]
        chunk = np.max((getattr(self._source, "chunks", None) or [1] * self.ndim)[axis])
        cell = 1
        if min(step * _SIDE, size) > MAX_DECODED:
            # Far out, every stored chunk would be decoded. Larger cells get by with a few.
            cell = math.ceil(min(_SIDE, self.shape[axis]) / max(MAX_DECODED // chunk, 1))
        nearest: Array = ((places // cell + 0.5) * cell * step).astype(int).clip(max=size - 1)
        return nearest


def _picked(source: Any, picks: Sequence[Array]) -> Array:
    """Return the values at all combinations of sorted indices, one set of them for each axis."""
    cuts = [slice(p[0], p[-1] + 1) if p[-1] - p[0] < p.size else p for p in picks]
    if hasattr(source, "oindex"):
        return np.asarray(source.oindex[tuple(cuts)])
    values = source[tuple(slice(p[0], p[-1] + 1) for p in picks)]
    for axis, cut in enumerate(cuts):
        if not isinstance(cut, slice):
            values = values[*[slice(None)] * axis, cut - cut[0]]
    if is_dask(values):  # This already runs in one of dask's threads, under its callbacks.
        values = values.compute(scheduler="synchronous", callbacks=())
    return np.asarray(values)

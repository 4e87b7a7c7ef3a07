"""Pixels that stay in their file until a part of them is asked for."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from srr_core.errors import SrrError
from srr_core.model.arrays import Array

type Box = tuple[slice, ...]


@dataclass(frozen=True)
class LazyPixels:
    """An array that is indexed by integers and slices, and decoded only then."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[], Array]
    """Decodes all of it."""
    part: Callable[[Box], Array] | None = None
    """Decodes a box, given a slice for each axis, if the format can do so without the rest."""
    coarser: Callable[[], Iterable[LazyPixels]] = tuple
    """Opens the smaller levels of a pyramid, if the file has one."""

    @classmethod
    def of(cls, array: Any) -> LazyPixels:
        """Wrap anything that has a shape and a type and can be sliced, such as a dask array."""
        if isinstance(array, cls):
            return array
        shape = tuple(array.shape)

        def part(box: Box) -> Array:
            return np.asarray(array[box])

        return cls(shape, np.dtype(array.dtype), lambda: part((slice(None),) * len(shape)), part)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of values."""
        return math.prod(self.shape)

    def __getitem__(self, where: Any) -> Array:
        cuts = list(where) if isinstance(where, tuple) else [where]
        gap = cuts.index(...) if ... in cuts else len(cuts)
        cuts[gap : gap + 1] = [slice(None)] * (self.ndim - len(cuts) + (gap < len(cuts)))
        box = tuple(cut if isinstance(cut, slice) else slice(cut, cut + 1 or None) for cut in cuts)
        with decoding():
            values = self.part(box) if self.part else self.read().reshape(self.shape)[box]
        return values[tuple(slice(None) if isinstance(cut, slice) else 0 for cut in cuts)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        with decoding():
            return np.asarray(self.read(), dtype).reshape(self.shape)

    def mapped(self, change: Callable[[Array], Array], dtype: Any = None) -> LazyPixels:
        """Return pixels of the same shape that pass through `change` as they are read."""
        part = self.part
        return LazyPixels(
            self.shape,
            np.dtype(dtype or self.dtype),
            lambda: change(self.read()),
            part and (lambda box: change(part(box))),
            lambda: (level.mapped(change, dtype) for level in self.coarser()),
        )

    def transpose(self, order: Sequence[int]) -> LazyPixels:
        """Return these pixels with their axes in `order`."""
        part, back = self.part, np.argsort(order)
        return LazyPixels(
            tuple(self.shape[axis] for axis in order),
            self.dtype,
            lambda: self.read().reshape(self.shape).transpose(order),
            part and (lambda box: part(tuple(box[axis] for axis in back)).transpose(order)),
            lambda: (level.transpose(order) for level in self.coarser()),
        )


@contextlib.contextmanager
def decoding() -> Iterator[None]:
    """Turn whatever a reader raises into a plain message."""
    try:
        yield
    except SrrError, MemoryError:
        raise
    except Exception as error:  # Each codec reports damage with exceptions of its own.
        if isinstance(error, OSError) and error.strerror:
            raise SrrError(error.strerror.lower()) from error
        cause = " ".join(str(error).split()) or type(error).__name__
        raise SrrError(f"it is damaged ({cause}); copy or save it again") from error

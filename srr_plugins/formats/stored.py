"""Arrays that stay in a vendor's file, and how one becomes an image for each position."""

import contextlib
import itertools
import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from srr_core import Array, ImageFile, SrrError

type Region = Mapping[str, slice]
"""For each axis of a stored array, in its order, a slice with a start, a stop and a step."""

_IMAGE_AXES = "TQCZYXS"


@dataclass(frozen=True)
class StoredArray:
    """A file's array with named axes, which is indexed in the order of an `ImageFile`."""

    sizes: Mapping[str, int]
    """In the order in which `read` returns them."""
    dtype: np.dtype[Any]
    read: Callable[[Region], Array]
    position: Mapping[str, int] = field(default_factory=dict)
    """The index along each axis that an image cannot have, such as that of stage positions."""

    @property
    def axes(self) -> str:
        """The axes that indexing sees."""
        return "".join(a for a in _IMAGE_AXES if a in "YX" or self.sizes.get(a, 1) > 1)

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each of `axes`."""
        return tuple(self.sizes[axis] for axis in self.axes)

    def __getitem__(self, box: tuple[slice, ...]) -> Array:
        cuts = {axis: slice(index, index + 1) for axis, index in self.position.items()}
        cuts.update(zip(self.axes, box, strict=True))
        region = {a: slice(*cuts.get(a, slice(None)).indices(n)) for a, n in self.sizes.items()}
        shape = [len(_indices(region[axis])) for axis in self.axes]
        if not all(shape):
            return np.empty(shape, self.dtype)
        stored = [list(self.sizes).index(axis) for axis in self.axes]
        values = np.moveaxis(self.read(region), stored, range(len(stored)))
        return np.array(values, self.dtype, order="C").reshape(shape)


def _indices(cut: slice) -> range:
    """Return the indices that a slice of a `Region` takes."""
    return range(cut.start, cut.stop, cut.step)


def images_of(array: StoredArray, name: str = "", **known: Any) -> list[ImageFile]:
    """Return an image for each index along the axes that an image cannot have.

    `known` are fields of `ImageFile`. Those that are empty, zero or None are left out.
    """
    if not {"Y", "X"} <= array.sizes.keys():
        raise SrrError(f"it has the axes {''.join(array.sizes)}, and only XY planes can be solved")
    known = {key: value for key, value in known.items() if value}
    channels = array.sizes.get("C", 1)
    for key in known.keys() & {"channel_names", "channel_colors", "optics"}:
        if len(known[key]) != channels or not any(known[key]):
            del known[key]
    if not all(known.get("pixel_size", ())):
        del known["pixel_size"]
    for key, axis in (("z_step", "Z"), ("time_step", "T")):
        if axis not in array.axes:
            known.pop(key, None)
    others = {a: range(n) for a, n in array.sizes.items() if a not in array.axes and n > 1}
    images = []
    for place in itertools.product(*others.values()):
        position = dict(zip(others, place, strict=True))
        label = " ".join([name, *(f"{axis}{index + 1}" for axis, index in position.items())])
        pixels = replace(array, position=position)
        images.append(ImageFile(pixels, array.axes, name=label.strip(), **known))
    return images


def mapped(
    path: Path,
    sizes: Mapping[str, int],
    dtype: np.dtype[Any],
    offset: int,
    strides: Sequence[int] | None = None,
) -> StoredArray:
    """Return uncompressed pixels that start at byte `offset`, which are mapped for each read."""
    path, shape = path.resolve(), tuple(sizes.values())
    if path.stat().st_size < offset + (math.prod(shape) - sizes.get("S", 0)) * dtype.itemsize:
        raise SrrError("it is shorter than its header says; copy or save it again")

    def read(region: Region) -> Array:
        whole = np.ndarray(shape, dtype, np.memmap(path, mode="r"), offset, strides)
        return whole[tuple(region.values())]

    return StoredArray(sizes, dtype.newbyteorder("="), read)


def from_frames(region: Region, loops: Mapping[str, int], frame: Callable[[int], Array]) -> Array:
    """Read a region of an array that is stored as numbered frames, along axes of these lengths."""
    inside = tuple(cut for axis, cut in region.items() if axis not in loops)
    numbers = np.arange(math.prod(loops.values())).reshape(*loops.values(), 1)
    wanted = numbers[tuple(region[axis] for axis in loops)].ravel().tolist()
    parts = np.array([frame(number)[inside].copy() for number in wanted])
    return parts.reshape([len(_indices(cut)) for cut in region.values()])


class Parsed[T]:
    """A library's view of a file, which is parsed once in each process and used by one thread.

    Parsing can take longer than solving a chunk. `parse` must leave no file open, as a batch holds
    on to thousands of images.
    """

    def __init__(self, parse: Callable[[Path], T], path: Path) -> None:
        self._parse, self._path, self._lock = parse, path.resolve(), threading.Lock()
        self._file: T | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Parsed, (self._parse, self._path)

    @contextlib.contextmanager
    def use(self) -> Iterator[T]:
        """Wait until no other thread uses the file."""
        with self._lock:
            if self._file is None:
                self._file = self._parse(self._path)
            yield self._file

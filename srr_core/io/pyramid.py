"""Zarr arrays that each halve the one before, filled a chunk at a time by any process."""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
import zarr
from zarr.codecs import BloscCodec

from srr_core.model.arrays import Array

_STORED_SIDE = 512  # the least that a piece is halved to, and the top of the pyramid


@dataclass(frozen=True)
class Pyramid:
    """The levels of one image. Pieces arrive with colour last, and are stored in `order`."""

    levels: Sequence[Any]
    order: Sequence[int]
    sides: tuple[int, int]
    """Of the pieces that are put into the first level."""
    nested: int
    """How many further levels a piece fills, in stored chunks that are all its own."""
    labels: bool

    @classmethod
    def at(
        cls, folder: Path, shape: Sequence[int], dtype: np.dtype[Any], order: Sequence[int],
        sides: tuple[int, int], *, names: Sequence[str] | None, zarr_format: Any, labels: bool,
    ) -> Pyramid:  # fmt: skip
        """Create the levels, or open them if they are there. They are no group yet."""
        *leading, rows, cols = (shape[axis] for axis in order)
        nested = max(
            n
            for n in range(3)
            if not n or all(s % 2**n == 0 and s >> n >= _STORED_SIDE for s in sides)
        )
        options: dict[str, Any] = {"dtype": dtype, "zarr_format": zarr_format, "fill_value": 0}
        # On noisy pixels, zstd's files are 8% smaller and take three times as long to write.
        if zarr_format == 2:
            options["compressors"] = numcodecs.Blosc("lz4")
            options["chunk_key_encoding"] = {"name": "v2", "separator": "/"}
        else:
            options["compressors"] = BloscCodec(cname="lz4", shuffle="shuffle")
            options["dimension_names"] = names
        levels: list[Any] = []
        while not levels or max(levels[-1].shape[-2:]) > _STORED_SIDE:
            path = folder / str(len(levels))
            size = [math.ceil(n / 2 ** len(levels)) for n in (rows, cols)]
            chunks = map(
                _stored_side,
                (side >> min(len(levels), nested) for side in sides),
                size,
                strict=False,
            )
            options |= {"shape": (*leading, *size), "chunks": (*[1] * len(leading), *chunks)}
            try:
                levels.append(zarr.open_array(path, mode="r+"))
            except FileNotFoundError, ValueError:
                levels.append(zarr.create_array(path, overwrite=True, **options))
        # To look for empty chunks would take a third of each write.
        levels = [level.with_config({"write_empty_chunks": True}) for level in levels]
        return cls(levels, order, sides, nested, labels)

    def put(self, place: Sequence[int], values: Array) -> int:
        """Store the piece of one plane at `place`, and return its checksum."""
        values = np.expand_dims(values, tuple(range(len(place) - 2))).transpose(self.order)
        checksum = 0
        for number, (level, box) in enumerate(self._boxes(place)):
            values = self._halved(values) if number else np.ascontiguousarray(values)
            level[box] = values
            checksum = zlib.crc32(values.data, checksum)
        return checksum

    def checksum(self, place: Sequence[int]) -> int:
        """Return the checksum of what is stored at `place`."""
        checksum = 0
        for level, box in self._boxes(place):
            checksum = zlib.crc32(np.ascontiguousarray(level[box]).data, checksum)
        return checksum

    def complete(self) -> Iterator[None]:
        """Fill the levels that are too small for any piece to own a chunk of, step by step."""
        for finer, level in zip(
            self.levels[self.nested :], self.levels[self.nested + 1 :], strict=False
        ):
            for *index, row, col in np.ndindex(level.cdata_shape):
                cuts = list(zip((row, col), level.chunks[-2:], strict=True))
                values = finer[*index, *(slice(2 * k * n, 2 * (k + 1) * n) for k, n in cuts)]
                level[*index, *(slice(k * n, (k + 1) * n) for k, n in cuts)] = self._halved(values)
                yield

    def _boxes(self, place: Sequence[int]) -> Iterator[tuple[Any, tuple[slice, ...]]]:
        for number, level in enumerate(self.levels[: 1 + self.nested]):
            sizes = (*[1] * (len(place) - 2), *(side >> number for side in self.sides))
            box = [slice(k * n, (k + 1) * n) for k, n in zip(place, sizes, strict=True)]
            yield level, tuple([*box, slice(None)][axis] for axis in self.order)

    def _halved(self, values: Array) -> Array:
        if self.labels:
            return np.ascontiguousarray(values[..., ::2, ::2])
        odd = [(0, 0)] * (values.ndim - 2) + [(0, side % 2) for side in values.shape[-2:]]
        values = np.pad(values, odd, "edge") if np.any(odd) else values
        exact = np.result_type(values.dtype, np.float32)
        mean = np.add(values[..., ::2, :], values[..., 1::2, :], dtype=exact)
        mean = (mean[..., ::2] + mean[..., 1::2]) / 4
        return np.ascontiguousarray(
            mean if values.dtype.kind == "f" else np.rint(mean), values.dtype
        )


def _stored_side(piece: int, whole: int) -> int:
    """Divide a piece's side into chunks. Each write has its price, and viewers like them small."""
    while piece % 2 == 0 and piece > 2.5 * _STORED_SIDE:
        piece //= 2
    return min(piece, whole)

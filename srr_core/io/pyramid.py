"""Zarr arrays that each halve the one before, filled a chunk at a time by any process."""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
import zarr
from zarr.codecs import BloscCodec

from srr_core.io import ngff
from srr_core.io.arrays import halved
from srr_core.io.image_file import ImageFile
from srr_core.io.lazy import Box
from srr_core.model.arrays import Array

_STORED_SIDE = 512  # the least that a piece is halved to, and the top of the pyramid


@dataclass(frozen=True)
class Pyramid:
    """The levels of one image. Pieces arrive with the image's axes, and are stored in `order`."""

    folder: Path
    levels: Sequence[Any]
    order: Sequence[int]
    nested: int
    """How many further levels a piece fills, in stored chunks that are all its own."""
    labels: bool

    @classmethod
    def at(cls, folder: Path, image: ImageFile, sides: Sequence[int], as_ngff: bool) -> Pyramid:
        """Create the levels, or open them if they are there. They are no group yet.

        `sides` are the rows and columns of the pieces. Only the shape and type of `image` count.
        """
        y, count = image.axes.index("Y"), len(image.axes)
        order = ngff.axis_order(image) if as_ngff else [*range(y), *range(y + 2, count), y, y + 1]
        *leading, rows, cols = (image.pixels.shape[axis] for axis in order)
        nested = max(
            n
            for n in range(3)
            if not n or all(s % 2**n == 0 and s >> n >= _STORED_SIDE for s in sides)
        )
        options: dict[str, Any] = {"dtype": image.pixels.dtype, "fill_value": 0}
        # On noisy pixels, zstd's files are 8% smaller and take three times as long to write.
        if ngff.zarr_format(image) == 2:
            options |= {"zarr_format": 2, "compressors": numcodecs.Blosc("lz4")}
            options["chunk_key_encoding"] = {"name": "v2", "separator": "/"}
        else:
            options["compressors"] = BloscCodec(cname="lz4", shuffle="shuffle")
            options["dimension_names"] = (
                [a["name"] for a, *_ in ngff.axes(image)] if as_ngff else None
            )
        levels: list[Any] = []
        while not levels or max(levels[-1].shape[-2:]) > _STORED_SIDE:
            path = folder / str(len(levels))
            size = [math.ceil(n / 2 ** len(levels)) for n in (rows, cols)]
            pieces = (side >> min(len(levels), nested) for side in sides)
            chunks = map(_stored_side, pieces, size, strict=True)
            options |= {"shape": (*leading, *size), "chunks": (*[1] * len(leading), *chunks)}
            try:
                levels.append(zarr.open_array(path, mode="r+"))
            except FileNotFoundError, ValueError:
                levels.append(zarr.create_array(path, overwrite=True, **options))
        # To look for empty chunks would take a third of each write.
        levels = [level.with_config({"write_empty_chunks": True}) for level in levels]
        return cls(folder, levels, order, nested, bool(image.labels))

    def put(self, box: Box, values: Array) -> int:
        """Store a piece, given a slice for each of the image's axes. Return its checksum."""
        values = values.reshape([cut.stop - cut.start for cut in box]).transpose(self.order)
        values = values.astype(self.levels[0].dtype, copy=False)
        checksum = 0
        for number, (level, place) in enumerate(self._places(box) if values.size else ()):
            values = np.ascontiguousarray(halved(values, self.labels) if number else values)
            level[place] = values
            checksum = zlib.crc32(values.data, checksum)
        return checksum

    def checksum(self, box: Box) -> int:
        """Return the checksum of the piece that is stored in `box`."""
        checksum = 0
        for level, place in self._places(box):
            checksum = zlib.crc32(level[place].tobytes(), checksum)
        return checksum

    def complete(self) -> Iterator[None]:
        """Fill the levels that are too small for any piece to own a chunk of, step by step."""
        for finer, level in pairwise(self.levels[self.nested :]):
            for *index, row, col in np.ndindex(level.cdata_shape):
                cuts = list(zip((row, col), level.chunks[-2:], strict=True))
                values = finer[*index, *(slice(2 * k * n, 2 * (k + 1) * n) for k, n in cuts)]
                place = (slice(k * n, (k + 1) * n) for k, n in cuts)
                level[*index, *place] = halved(values, self.labels)
                yield

    def _places(self, box: Box) -> Iterator[tuple[Any, Box]]:
        *leading, rows, cols = (box[axis] for axis in self.order)
        for number, level in enumerate(self.levels[: 1 + self.nested]):
            cuts = (slice(c.start >> number, math.ceil(c.stop / 2**number)) for c in (rows, cols))
            yield level, (*leading, *cuts)


def _stored_side(piece: int, whole: int) -> int:
    """Divide a piece's side into chunks. Each write has its price, and viewers like them small."""
    while piece % 2 == 0 and piece > 2.5 * _STORED_SIDE:
        piece //= 2
    return min(piece, whole)

"""Files of one frame each, joined into a series for `fuse`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from srr_core.batch.names import channel_in_name
from srr_core.errors import SrrError
from srr_core.io.formats import split_name
from srr_core.io.image_file import ImageFile
from srr_core.io.lazy import Box, LazyPixels
from srr_core.io.reading import naming
from srr_core.model.arrays import Array

type Found = tuple[tuple[Path, ...], int, ImageFile]
"""An image's files, its number in them, and the image, unread."""


def joined(found: Sequence[Found]) -> list[Found]:
    """Make a series of each folder's and channel's single frames, by the numbers in their names."""
    kept: list[Found] = []
    series: dict[tuple[Path, str, int], dict[Path, ImageFile]] = {}
    for (source,), number, image in found:
        if set(image.axes) & set("TQI"):
            kept.append(((source,), number, image))
        else:
            key = source.parent, channel_in_name(source), number
            series.setdefault(key, {})[source] = image
    for (*_, number), frames in series.items():
        ordered = dict(sorted(frames.items(), key=lambda frame: _numerically(frame[0])))
        kept.append((tuple(ordered), number, _stacked(ordered)))
    return kept


def series_name(sources: Sequence[Path]) -> Path:
    """Return the name that a series would have as one file: its folder's, and its channel's."""
    first = sources[0]
    folder = first.parent.resolve()
    stem = "_".join(filter(None, [folder.name or "frames", channel_in_name(first)]))
    return folder.parent / f"{stem}{split_name(first)[1]}"


def _numerically(path: Path) -> list[str]:
    """Return a key by which frame2 comes before frame10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name)]


def _stacked(frames: dict[Path, ImageFile]) -> ImageFile:
    paths, (first, *others) = list(frames), frames.values()
    if not others:
        return first
    for path, frame in frames.items():
        if (frame.sizes, frame.pixels.dtype) != (first.sizes, first.pixels.dtype):
            raise SrrError(
                f"{path} differs from {paths[0].name} in size or type, so they are no "
                "series; name only the frames"
            )

    def part(box: Box) -> Array:
        parts = []
        for path in paths[box[0]]:
            with naming(path):
                parts.append(frames[path].pixels[box[1:]])
        return np.stack(parts)

    in_parts = all(frame.pixels.part for frame in frames.values())
    shape = (len(paths), *first.pixels.shape)
    pixels = LazyPixels(
        shape, first.pixels.dtype, lambda: part((slice(None),)), part if in_parts else None
    )
    # The first frame's XML and indices describe it alone.
    native = {key: value for key, value in first.native.items() if key not in ("ome", "indices")}
    native |= {"axes": "T" + native["axes"]} if "axes" in native else {}
    return replace(first, pixels=pixels, axes="T" + first.axes, native=native)

"""The folder in which an image grows chunk by chunk, until it is whole and gets its own name.

The folder holds bare arrays under another name than the image's, so no reader takes it for one.
"""

import contextlib
import hashlib
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from srr_core.errors import SrrError
from srr_core.io import ngff
from srr_core.io.finding import named_zarr
from srr_core.io.formats import TIFF_SUFFIXES, names_ome
from srr_core.io.image_file import ImageFile
from srr_core.io.pyramid import Pyramid
from srr_core.io.tiff_writer import write_tiled
from srr_core.io.writing import MAX_UNTILED, replacing, storing, unfinished, write_whole
from srr_core.io.zarr_reader import OWN_KEY, ome_attributes
from srr_core.runtime.memory import check_memory

_FORMAT = 2
MAX_PLANES = 32
_SIDE = 2048
_OURS = ("ome", "multiscales", "omero", "image-label")
_LEVELS = "levels"  # Names the arrays of an image that is being replaced.


class Checkpoint:
    """The unfinished run for one output. `identity` differs whenever its content would.

    Its user must hold the output's lock.
    """

    def __init__(self, output: Path, identity: str, overwrite: bool) -> None:
        self.home = unfinished(output)
        key = hashlib.sha256(f"{_FORMAT} {identity}".encode()).hexdigest()[:24]
        self.folder = self.home / f"srr-{key}"
        self.done = self.folder / "done"
        self._others = [path for path in self.home.glob("srr-*") if path != self.folder]
        if not overwrite and any(any(path.glob("done/*")) for path in self._others):
            raise SrrError(
                f"{self.home} holds an unfinished run of another input or other settings; "
                "repeat that run, or discard it with --overwrite"
            )

    def begin(self) -> None:
        """Make the folder, in place of any other run's."""
        for path in self._others:
            shutil.rmtree(path)
        self.done.mkdir(parents=True, exist_ok=True)

    def clear(self) -> None:
        """Remove the run's folder, and nothing that somebody else put beside it."""
        shutil.rmtree(self.folder)
        with contextlib.suppress(OSError):
            self.home.rmdir()


def write_staged(
    path: Path, image: ImageFile, overwrite: bool, heartbeat: Callable[[], object]
) -> None:
    """Write an image of which only one piece is in memory at a time."""
    checkpoint, y = Checkpoint(path, "", overwrite), image.axes.index("Y")
    shape = image.pixels.shape
    # A dask chunk that spans many planes would otherwise be computed once for each of them.
    depths, room = [], MAX_PLANES
    for chunk in getattr(image.pixels, "chunksize", [1] * y)[:y]:
        depths.append(min(chunk, room))
        room //= depths[-1]
    sides = (*depths, _SIDE, _SIDE, *shape[y + 2 :])
    with storing(checkpoint.home):
        checkpoint.begin()
        try:
            pyramid = Pyramid.at(
                checkpoint.folder / "image", image, sides[y : y + 2], named_zarr(path)
            )
            for place in np.ndindex(*(-(-n // side) for n, side in zip(shape, sides, strict=True))):
                heartbeat()
                along = zip(place, sides, shape, strict=True)
                box = tuple(slice(k * side, min((k + 1) * side, n)) for k, side, n in along)
                piece = np.asarray(image.pixels[box])
                for index in np.ndindex(piece.shape[:y]):
                    own = [slice(k, k + 1) for k in index]
                    plane = [
                        slice(s.start + k, s.start + k + 1)
                        for s, k in zip(box, index, strict=False)
                    ]
                    pyramid.put((*plane, *box[y:]), piece[*own])
            publish(pyramid, image, path, heartbeat)
        finally:
            checkpoint.clear()


def publish(
    pyramid: Pyramid, image: ImageFile, path: Path, heartbeat: Callable[[], object]
) -> None:
    """Finish the pyramid of `image`, and put it at `path`, in the format that the name says."""
    for _ in pyramid.complete():
        heartbeat()
    levels, size = pyramid.levels, image.nbytes
    if named_zarr(path):
        _publish_zarr(pyramid, image, path)
    elif size > MAX_UNTILED and path.suffix.lower() in TIFF_SUFFIXES:
        with replacing(path, overwrite=True) as file:
            write_tiled(file, image, levels, names_ome(path), heartbeat)
    else:
        check_memory(2 * size, f"writing {path.name}", "end the name in .tif or .zarr")
        pixels = np.moveaxis(levels[0][...], -3, -1) if image.color else levels[0][...]
        write_whole(path, replace(image, pixels=np.ascontiguousarray(pixels)), overwrite=True)


def _publish_zarr(pyramid: Pyramid, image: ImageFile, path: Path) -> None:
    levels, folder = pyramid.levels, pyramid.folder
    few_planes = tuple(slice(0, n, -(-n // 4)) for n in levels[-1].shape[:-2])
    seen = np.nan_to_num(levels[-1][few_planes])
    attributes = ngff.attributes(image, len(levels), (float(seen.min()), float(seen.max())))
    for leftover in folder.rglob("*.partial"):  # Of writes that were killed.
        leftover.unlink()
    zarr_format, names = ngff.zarr_format(image), [str(k) for k in range(len(levels))]
    if not (path.exists() and any(path.iterdir())):
        zarr.open_group(folder, mode="a", zarr_format=zarr_format).attrs.put(attributes)
        with contextlib.suppress(FileNotFoundError):
            path.rmdir()
        folder.rename(path)
        return
    if zarr.open_group(path, mode="r").metadata.zarr_format != zarr_format:
        raise SrrError(f"{path} has another version of OME-Zarr; choose another name")
    # An earlier result is replaced level by level, so that what users added never moves.
    group, added = _emptied(path, names)
    for name in names:
        (folder / name).rename(path / name)
    group.attrs.put(added | attributes)


def remove_zarr(path: Path) -> None:
    """Remove an image that this program wrote, but not what users added to its folder."""
    group, added = _emptied(path, [])
    group.attrs.put(added := {key: value for key, value in added.items() if key != OWN_KEY})
    if not added and {entry.name for entry in path.iterdir()} <= {
        "zarr.json",
        ".zgroup",
        ".zattrs",
    }:
        shutil.rmtree(path)


def _emptied(path: Path, coming: list[str]) -> tuple[zarr.Group, dict[str, Any]]:
    """Remove a result's levels. Return its group, and the attributes that are not the image's.

    The group is then no image, but its record still says which arrays are this program's.
    """
    group = zarr.open_group(path, mode="r+", use_consolidated=False)
    added: dict[str, Any] = {k: v for k, v in group.attrs.items() if k not in _OURS}
    listed = ome_attributes(group).get("multiscales", [{"datasets": []}])[0]["datasets"]
    old = {*added[OWN_KEY].get(_LEVELS, ()), *(level["path"] for level in listed)}
    if taken := [name for name in coming if name not in old and (path / name).exists()]:
        raise SrrError(f"{path / taken[0]} is no part of the earlier result; move it away")
    group.attrs.put(added | {OWN_KEY: added[OWN_KEY] | {_LEVELS: sorted({*old, *coming})}})
    for name in filter(str.isdecimal, old):
        shutil.rmtree(path / name, ignore_errors=True)
    return group, added

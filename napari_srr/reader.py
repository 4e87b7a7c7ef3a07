"""napari's reader: a calibrated layer for each channel of each scene."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import srr_core
from napari_srr.layers.geometry import layer_geometry
from napari_srr.layers.inputs import HEADER, channel_of, header_of
from srr_core import Grid, ImageFile, SrrError

MAX_SHOWN = 2**25
"""Pixels of a plane that napari is given without a pyramid."""
_COLOURS = ("green", "magenta", "cyan", "yellow", "red", "blue")
_SAMPLED_SIDE = 1024

type LayerTuple = tuple[Any, dict[str, Any], str]


def get_reader(path: Any) -> Callable[[Any], list[LayerTuple]] | None:
    """Return the reader of one local file. Several files as a stack are left to napari."""
    return read_layers if isinstance(path, str | Path) and Path(path).exists() else None


def read_layers(path: str | Path) -> list[LayerTuple]:
    """Return a file's layers. Only those of its first scene are visible, and read at once."""
    from napari.utils.notifications import show_info

    path, layers = Path(path), []
    try:
        images = srr_core.open_images(path)
        for number, image in enumerate(images):
            scene = image.name or f"scene {number + 1}" if len(images) > 1 else ""
            name = f"{path.stem.removesuffix('.ome')} {scene}".strip()
            for data, settings, kind in _layers(replace(image, name=scene), name, not number):
                settings["metadata"]["path"] = str(path.resolve())
                layers.append((data, settings, kind))
    except SrrError as error:
        raise SrrError(f"{path.name}: {error}") from error
    for notice in dict.fromkeys(notice for image in images for notice in image.notices):
        show_info(f"{path.name}: {notice}")
    return layers


def _layers(image: ImageFile, name: str, visible: bool) -> Iterator[LayerTuple]:
    if visible or not image.pixels.part:
        image = image.loaded(lazily=True)
    levels, axis = _levels(image), image.channel_axis
    if image.color and levels[0].shape[-1] == 2:  # napari has no grey with alpha.
        levels = [level[..., [0, 0, 0, 1]] for level in levels]
    image = replace(image, pixels=levels[0])
    count = 1 if axis is None else levels[0].shape[axis]
    names = (*image.channel_names, *[""] * count)[:count]
    if count > 1:
        names = tuple(known or f"channel {k + 1}" for k, known in enumerate(names))
        image = replace(image, channel_names=names)
    for number in range(count):
        channel, own, title = image, levels, name
        if axis is not None:
            own = [level[(slice(None),) * axis + (number,)] for level in levels]
            channel = channel_of(image, axis, number)
            title = f"{name} {names[number]}".strip()
        settings = (
            layer_geometry(channel)
            | {
                "name": title,
                "visible": visible,
                "multiscale": len(own) > 1,
                "cache": False,  # napari's is a global dask callback, and not thread-safe.
                "metadata": {HEADER: header_of(channel), "optics": dict(*channel.optics[:1])},
            }
        )
        data = own if len(own) > 1 else own[0]
        if image.labels and image.pixels.dtype.kind in "uib" and not image.color:
            yield data, settings, "labels"
            continue
        settings |= {"rgb": image.color, "contrast_limits": _contrast(own[-1], image.color)}
        if count > 1:
            colour = "".join(channel.channel_colors) or _COLOURS[number % len(_COLOURS)]
            settings |= {"colormap": colour, "blending": "additive"}
        yield data, settings, "image"


def _levels(image: ImageFile) -> list[Any]:
    """Return the pixels in memory, as a dask array or, for large planes, as a pyramid."""
    pixels, rows = image.pixels, image.axes.index("Y")
    if isinstance(pixels, np.ndarray):
        return [pixels]
    if math.prod(image.plane_shape) <= MAX_SHOWN:
        return [image.as_dask()]
    # The widgets take every level to have all planes, and some pyramids thin z too.
    own = [level for level in pixels.coarser() if level.shape[:rows] == pixels.shape[:rows]]
    levels = [replace(image, pixels=level).as_dask() for level in (pixels, *own)]
    while max(levels[-1].shape[rows : rows + 2]) > 2 * _SAMPLED_SIDE:
        levels.append(replace(image, pixels=levels[-1]).halved().pixels)
    return levels


def _contrast(data: Any, color: bool) -> tuple[float, float] | None:
    """Return limits that leave out hot and dead pixels, from the middle of a few planes."""
    from scipy import ndimage

    if data.dtype == bool or (color and data.dtype == np.uint8):
        return None
    *leading, height, width = data.shape[: data.ndim - color]
    grid = Grid.of((height, width), 1)
    box = grid.slices(grid.middle(_SAMPLED_SIDE, _SAMPLED_SIDE))
    places = {tuple(n * k // 4 for n in leading) for k in (1, 2, 3)}
    planes = np.array([np.asarray(data[*index, *box]) for index in places], np.float32)
    if color:
        return 0, float(np.nanmax(planes[..., :3], initial=0)) or 1
    # A pixel counts only as far as a neighbour reaches the same value.
    low, high = (
        ndimage.rank_filter(np.nan_to_num(planes, nan=float(np.nanmean(planes))), rank, (1, 3, 3))
        for rank in (2, -3)
    )
    limits = float(low.min()), float(high.max())
    return limits if np.isfinite(limits).all() and limits[0] < limits[1] else None

"""Writing TIFF in the dialect of the source: plain, GeoTIFF, ImageJ or OME."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import tifffile
from PIL.ExifTags import Base
from tifffile import PHOTOMETRIC, RESUNIT

from srr_core.io import exif, geotiff, imagej, ome, record
from srr_core.io.arrays import given_order
from srr_core.io.image_file import ImageFile
from srr_core.io.tiff_reader import RECORD_TAGS, UNITS
from srr_core.model.arrays import Array

_TILE = 512
_RUN = 8 * _TILE  # columns that are read at once


def write_tiff(file: BinaryIO, image: ImageFile, *, as_ome: bool = False) -> None:
    """Write a TIFF with its axes, calibration, names, profile and recipe."""
    order = given_order(image.axes, image.native.get("axes", ""))
    if as_ome and "ome" not in image.native:
        order = sorted(order)
    pixels, axes = image.pixels.transpose(order), "".join(image.axes[axis] for axis in order)
    dialect = _dialect(image, axes, as_ome)
    options = {"data": pixels, **_options(image, axes, dialect)}
    if dialect == "imagej":
        options |= imagej.options(image, pixels, axes)
    tifffile.imwrite(file, byteorder="<", **options)


def write_tiled(
    file: BinaryIO, image: ImageFile, levels: Sequence[Any], as_ome: bool,
    heartbeat: Callable[[], object],
) -> None:  # fmt: skip
    """Write a tiled BigTIFF from the pyramid `levels`, which have any colour before the rows.

    ImageJ's dialect has neither tiles nor large offsets, so this is OME where the axes allow it.
    """
    image = replace(image, native={k: v for k, v in image.native.items() if k != "bits"})
    as_ome |= _suits_ome(image, image.axes) and "geotiff" not in image.native
    options = _options(image, image.axes, "ome" if as_ome or "ome" in image.native else "plain")
    common = {"photometric", "planarconfig", "extrasamples", "colormap", "metadata"}
    with tifffile.TiffWriter(file, bigtiff=True, byteorder="<", ome=False) as tiff:
        for number, level in enumerate(levels):
            *leading, rows, cols = level.shape
            shape = (*leading[:-1], rows, cols, leading[-1]) if image.color else level.shape
            own: dict[str, Any] = {**options, "subifds": len(levels) - 1}
            if number:
                own = {key: options[key] for key in common & options.keys()} | {"subfiletype": 1}
            tiff.write(
                _tiles(level, image.color, heartbeat), shape=shape, dtype=level.dtype,
                tile=(_TILE, _TILE), compression="zlib", compressionargs={"level": 1},
                predictor=level.dtype.kind in "ui" and level.dtype.itemsize < 8,
                buffersize=2**24, **own,
            )  # fmt: skip


def _tiles(level: Any, color: bool, heartbeat: Callable[[], object]) -> Iterator[Array]:
    *leading, rows, cols = level.shape
    runs = math.ceil(rows / _TILE), math.ceil(cols / _RUN)
    for *index, row, run in np.ndindex(*leading[: len(leading) - color], *runs):
        heartbeat()
        values = level[*index, ..., row * _TILE : (row + 1) * _TILE, run * _RUN : (run + 1) * _RUN]
        values = np.moveaxis(values, 0, -1) if color else values
        for left in range(0, values.shape[1], _TILE):
            yield np.ascontiguousarray(values[:, left : left + _TILE])


def _dialect(image: ImageFile, axes: str, as_ome: bool) -> str:
    """Return the source's dialect if it can hold the result, and else the plainest that can."""
    if as_ome or "ome" in image.native:
        return "ome"
    stated = image.spacing or image.channel_names or image.channel_colors or image.optics
    if (
        "geotiff" in image.native
        or "gdal" in image.native
        or not (stated or "imagej" in image.native)
    ):
        return "plain"
    if imagej.suits(image, axes) and ("imagej" in image.native or not image.optics):
        return "imagej"
    return "ome" if stated and _suits_ome(image, axes) else "plain"


def _suits_ome(image: ImageFile, axes: str) -> bool:
    wide = image.pixels.dtype.kind in "ui" and image.pixels.dtype.itemsize == 8
    in_order = axes.endswith(("YX", "YXS")) and "S" not in axes[:-3]
    return set(axes) <= set("TZCYXS") and in_order and not wide


def _options(image: ImageFile, axes: str, dialect: str) -> dict[str, Any]:
    """Return what tifffile must be told of an image that is stored with these axes."""
    options = {**_layout(image, axes, dialect), **_resolution(image)}
    tags = [*exif.for_tiff(image.native), *geotiff.tags(image)]
    tags += [(RECORD_TAGS[k], 7, None, t.encode(), True) for k, t in record.texts(image).items()]
    if image.native.get("orientation", 1) != 1:
        tags.append((int(Base.Orientation), "H", 1, image.native["orientation"], False))
    words = image.native.get("exif", {}).get(Base.ImageDescription)
    if dialect == "ome":
        options |= {"description": ome.description(image, axes), "metadata": None}
    elif dialect == "plain" and words and set(axes) <= set("YXS"):
        options |= {"description": words, "metadata": None}
    else:
        options["metadata"] = {"axes": axes}
    return options | {"iccprofile": image.icc_profile, "extratags": tags}


def _layout(image: ImageFile, axes: str, dialect: str) -> dict[str, Any]:
    """Say how the samples are to be understood, so that tifffile never guesses from the shape."""
    pixels, native = image.pixels, image.native
    options: dict[str, Any] = {"photometric": native.get("photometric", PHOTOMETRIC.MINISBLACK)}
    if image.color:
        samples = pixels.shape[-1]
        options["photometric"] = PHOTOMETRIC.RGB if samples > 2 else PHOTOMETRIC.MINISBLACK
        options["extrasamples"] = () if samples == 3 else ("unassalpha",)
    elif "S" in axes:
        options["extrasamples"] = native.get("extrasamples") or None
    if "S" in axes:
        options["planarconfig"] = "contig" if axes.endswith("S") else "separate"
    top = image.packed_top(pixels.dtype)
    if "colormap" in native and not image.color:
        table = native["colormap"]
        if (
            pixels.dtype.kind == "u"
            and table.shape[1] <= 256**pixels.dtype.itemsize < 256 * table.shape[1]
        ):
            entries, top = 256**pixels.dtype.itemsize, None
            options["photometric"] = PHOTOMETRIC.PALETTE
            options["colormap"] = np.pad(table, ((0, 0), (0, entries - table.shape[1])))
        else:  # ImageJ spreads 256 entries over the displayed range of any type.
            options["photometric"] = PHOTOMETRIC.MINISBLACK
            if dialect == "imagej" and table.shape[1] == 256 and pixels.dtype.kind != "i":
                options["colormap"] = table
    if top:
        options["bitspersample"] = top.bit_length()
    return options


def _resolution(image: ImageFile) -> dict[str, Any]:
    codes = {name: code for code, name in UNITS.items()}
    if image.resolution and image.resolution_unit == "m":
        density, unit = [n / 100 for n in image.resolution], codes["cm"]
    elif image.resolution and (image.resolution_unit or not image.pixel_size):
        density, unit = list(image.resolution), codes.get(image.resolution_unit or "", RESUNIT.NONE)
    elif image.pixel_size:
        density, unit = [1e4 / size for size in image.pixel_size], codes["cm"]
    else:
        return {}
    # A TIFF's fractions have 32 bits.
    fits = all(2**-31 < number < 2**31 for number in density)
    return {"resolution": density[::-1], "resolutionunit": unit} if fits else {}

"""Reading TIFF, ImageJ hyperstacks and OME-TIFF. The file's tags decide what is colour."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from srr_core.errors import SrrError
from srr_core.io import ome
from srr_core.io.image_file import ImageFile
from srr_core.io.lazy import LazyPixels
from srr_core.io.pictures import as_rgb
from srr_core.io.tiff_parts import Parts
from srr_core.io.units import micrometres, seconds
from srr_core.model.arrays import Array

RECIPE_TAG, STAMP_TAG = 65381, 65382
"""In the range that TIFF leaves free for private use."""

UNITS: dict[int, str] = {RESUNIT.INCH: "inch", RESUNIT.CENTIMETER: "cm", RESUNIT.MILLIMETER: "mm"}

_COARSEST_CALIBRATION = 10.0  # µm. A plain TIFF's 72 or 2400 dpi is a print size, not a measure.
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)  # Its decoder turns YCbCr into RGB.
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_AS_STORED = (
    PHOTOMETRIC.MINISBLACK,
    PHOTOMETRIC.MINISWHITE,
    PHOTOMETRIC.RGB,
    PHOTOMETRIC.PALETTE,
    PHOTOMETRIC.SEPARATED,
)


def open_tiff(path: Path) -> list[ImageFile]:
    """Read the header and metadata of each image in a TIFF, thumbnails and pyramids aside."""
    # One part of a multi-file set stands for itself, or a batch would solve the set once a part.
    flags: dict[str, Any] = {"_multifile": False, "is_mmstack": False}
    with tifffile.TiffFile(path, **flags) as tiff:
        _check_whole(tiff)
        documents = ome.images_of(tiff.ome_metadata) if tiff.ome_metadata else []
        distrusted = _distrusted(tiff, len(documents))
        if not distrusted:
            return _images(tiff, path, flags, documents)
    flags |= dict.fromkeys(distrusted, False)
    with tifffile.TiffFile(path, **flags) as tiff:
        return _images(tiff, path, flags, documents)


def _distrusted(tiff: tifffile.TiffFile, documents: int) -> list[str]:
    """Return tifffile's flags for the descriptions in a file that do not fit its pages."""
    flags = []
    whole = all(series.kind == "ome" and None not in series.pages for series in tiff.series)
    if tiff.is_ome and not (whole and documents == len(tiff.series)):
        flags.append("is_ome")
    # A stack that a script appended page by page describes each page as an image of its own.
    shapes = {series.shape for series in tiff.series} | {tiff.pages.first.shape}
    if tiff.is_shaped and len(tiff.series) > 1 and len(shapes) == 1:
        flags.append("is_shaped")
    return flags


def _images(
    tiff: tifffile.TiffFile, path: Path, flags: dict[str, Any], documents: Sequence[Any]
) -> list[ImageFile]:
    images = []
    for index, series in enumerate(tiff.series):
        if index and series.keyframe.is_reduced:
            continue
        finest, *coarser = (
            Parts(path, flags, index, number).unread(level.shape, level.dtype)
            for number, level in enumerate(series.levels)
        )
        stored = replace(finest, coarser=coarser.copy)
        image = _with_tags(_laid_out(stored, series, path), series.keyframe)
        if tiff.is_ome:
            image = _with_ome(image, documents[index])
        elif tiff.imagej_metadata:
            image = _with_imagej(image, tiff.imagej_metadata)
        elif documents:
            size = ome.describe(documents[0])["pixel_size"]
            notice = "This is part of a larger OME-TIFF, so its planes were read as a stack."
            image = replace(image, pixel_size=size, resolution=None, notices=(notice,))
        images.append(image)
    return images


def _check_whole(tiff: tifffile.TiffFile) -> None:
    """Refuse a file that was cut short, of which tifffile would return the first planes."""
    pages, file = len(tiff.pages), tiff.filehandle
    file.seek(tiff.pages.next_page_offset or 0)
    following = file.read(tiff.tiff.offsetsize)
    promised = (tiff.imagej_metadata or {}).get("images", 1)
    if (
        not pages
        or int.from_bytes(following, "little" if tiff.byteorder == "<" else "big") >= file.size
        or (promised > pages and not tiff.is_ome and tiff.series[0].kind != "imagej")
    ):
        raise EOFError("it ends early")


def _laid_out(stored: LazyPixels, series: tifffile.TiffPageSeries, path: Path) -> ImageFile:
    """Put the image's axes last, and after them colour, as grey or RGB with straight alpha."""
    page, axes = series.keyframe, series.axes
    model, extras = page.photometric, page.extrasamples
    if model == PHOTOMETRIC.YCBCR and page.compression in _JPEG:
        model = PHOTOMETRIC.RGB
    if model not in _AS_STORED:
        return _converted(series, path)
    if stored.dtype.kind not in "buif":
        raise SrrError(f"its pixels are {stored.dtype}; save their magnitude as float32")
    if axes.count("Y") != 1 or axes.count("X") != 1:
        raise SrrError(f"its axes are {axes}, which name no image; save it with Y and X axes")
    samples = stored.shape[axes.index("S")] if "S" in axes else 1
    colors = 3 if model == PHOTOMETRIC.RGB else 1 if model == PHOTOMETRIC.MINISBLACK else -1
    alpha = samples == colors + 1 and (extras[0] in _ALPHA if extras else colors == 3)
    color = "S" in axes and (alpha or samples == colors == 3)
    last = [axes.index(axis) for axis in ("YXS" if color else "YX")]
    order = [index for index in range(len(axes)) if index not in last] + last
    pixels = stored.transpose(order)
    if alpha and extras == (EXTRASAMPLE.ASSOCALPHA,):
        pixels = pixels.mapped(_straightened)
    image = ImageFile(pixels, "".join(axes[index] for index in order), native={"axes": axes})
    bits = page.bitspersample if isinstance(page.bitspersample, int) else 0
    if stored.dtype.kind == "u" and 0 < bits < 8 * stored.dtype.itemsize:
        image = _inheriting(replace(image, saturation=2**bits - 1), bits=bits)
    if model == PHOTOMETRIC.PALETTE and page.colormap is not None:
        return _with_palette(image, page.colormap, page.is_imagej)
    return image if color else _inheriting(image, photometric=model, extrasamples=extras)


def _converted(series: tifffile.TiffPageSeries, path: Path) -> ImageFile:
    model = getattr(series.keyframe.photometric, "name", "unknown")
    if model not in ("YCBCR", "CIELAB") or series.axes != "YXS" or series.dtype != np.uint8:
        raise SrrError(f"its colour model ({model}) is not supported; save it as grey or RGB")

    def read() -> Array:
        with Image.open(path) as picture:
            return as_rgb(picture)

    pixels = LazyPixels((*series.shape[:2], 3), series.dtype, read)
    return ImageFile(
        pixels, "YXS", native={"axes": "YXS"}, notices=(f"{model} was converted to RGB.",)
    )


def _with_palette(image: ImageFile, colormap: Array, imagej: bool) -> ImageFile:
    """Keep a look-up table that merely displays intensities, and expand any other palette."""
    table = (colormap >> 8 if colormap.max() > 255 else colormap).astype(np.uint8).T
    steps = np.diff(table.astype(int), axis=0)
    changes = np.flatnonzero(steps.any(axis=1))
    if changes.size and changes[-1] >= 127:
        monotone = ((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)).all()
        smooth = np.quantile(np.abs(steps[: changes[-1]]).max(axis=1), 0.9) <= 16
        if smooth and (monotone or imagej):
            return _inheriting(image, photometric=PHOTOMETRIC.PALETTE, colormap=colormap)

    def coloured(indices: Any) -> LazyPixels:
        return LazyPixels(
            (*indices.shape, 3),
            table.dtype,
            lambda: table.take(indices.read(), axis=0),
            lambda box: table.take(indices.part(box[:-1]), axis=0),
            lambda: map(coloured, indices.coarser()),
        )

    return ImageFile(coloured(image.pixels), image.axes + "S", native={"axes": image.axes + "S"})


def _straightened(pixels: Array) -> Array:
    top = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    opacity = pixels[..., -1:] / np.float32(top)
    colors = pixels[..., :-1] / np.where(opacity > 0, opacity, 1)
    pixels[..., :-1] = colors if top == 1 else np.rint(colors).clip(max=top)
    return pixels


def _with_tags(image: ImageFile, page: tifffile.TiffPage) -> ImageFile:
    tags = page.tags
    fractions = [tags.valueof(name, (0, 0)) for name in ("YResolution", "XResolution")]
    down, across = (n / d if d else 0.0 for n, d in fractions)
    unit = UNITS.get(page.resolutionunit)
    recipe, stamp = (tags.valueof(code) for code in (RECIPE_TAG, STAMP_TAG))
    image = replace(
        image,
        icc_profile=None if image.notices else page.iccprofile,
        recipe=recipe.decode() if isinstance(recipe, bytes) else None,
        stamp=stamp.decode() if isinstance(stamp, bytes) else None,
        resolution=(down, across) if down > 0 < across else None,
        resolution_unit=unit,
    )
    size = _pixel_size(image, unit, unit)
    if size and max(size) <= _COARSEST_CALIBRATION:
        image = replace(image, pixel_size=size)
    # Some viewers obey this tag and ImageJ and napari do not. Passing it on, with the pixels as
    # they are stored, makes the result lie over its input in all of them.
    return _inheriting(image, orientation=int(tags.valueof("Orientation", 1)))


def _with_imagej(image: ImageFile, metadata: dict[str, Any]) -> ImageFile:
    unit = metadata.get("unit", image.resolution_unit)
    size = _pixel_size(image, metadata.get("yunit", unit), unit) if "unit" in metadata else None
    labels = metadata.get("Labels", [])
    leading = image.pixels.shape[: image.axes.index("Y")]
    named = image.axes.endswith("CYX") and len(labels) == math.prod(leading)
    names = tuple(labels[: leading[-1]]) if named else ()
    # Bio-Formats records the camera's depth here when it imports a file.
    bits = re.search(r"^ ?BitsPerPixel = (\d\d?)$", str(metadata.get("Info", "")), re.MULTILINE)
    depth, duration = micrometres(metadata.get("zunit", unit)), seconds(metadata.get("tunit", "s"))
    # Selections would lie in the wrong place on a resampled image.
    dropped = {"ROI", "Overlays", "overlays", "hyperstack"}
    image = replace(
        image,
        pixel_size=size or image.pixel_size,
        channel_names=names,
        saturation=2 ** int(bits[1]) - 1 if bits and "cf" not in metadata else None,
        # ImageJ leaves out a spacing of 1.
        z_step=abs(metadata.get("spacing", 1)) * depth if size and depth else None,
        time_step=metadata.get("finterval", 0) * (duration or 0) or None,
    )
    return _inheriting(image, imagej={k: v for k, v in metadata.items() if k not in dropped})


def _with_ome(image: ImageFile, document: Any) -> ImageFile:
    known = {key: value for key, value in ome.describe(document).items() if value}
    return _inheriting(replace(image, **known), ome=ome.text(document))


def _pixel_size(image: ImageFile, *units: str | None) -> tuple[float, float] | None:
    down, across = (micrometres(unit) for unit in units)
    if down and across and image.resolution:
        return down / image.resolution[0], across / image.resolution[1]
    return None


def _inheriting(image: ImageFile, **native: Any) -> ImageFile:
    return replace(image, native={**image.native, **native})

"""Reading TIFF in all its dialects. The file's tags decide what is colour."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from srr_core.errors import SrrError
from srr_core.io import exif, geotiff, imagej, instruments, ome, ome_planes, record
from srr_core.io.image_file import ImageFile
from srr_core.io.lazy import Box, LazyPixels
from srr_core.io.pictures import as_rgb, with_palette
from srr_core.io.tiff_parts import TiffSource
from srr_core.io.units import micrometres
from srr_core.model.arrays import Array

RECORD_TAGS = {"recipe": 65381, "stamp": 65382, "fields": 65383}
"""In the range that TIFF leaves free for private use."""

UNITS: dict[int, str] = {RESUNIT.INCH: "inch", RESUNIT.CENTIMETER: "cm", RESUNIT.MILLIMETER: "mm"}

_COARSEST_CALIBRATION = 10.0  # µm. A plain TIFF's 72 or 2400 dpi is a print size, not a measure.
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)  # Its decoder turns YCbCr into RGB.
_FAX = (COMPRESSION.CCITTRLE, COMPRESSION.CCITTFAX3, COMPRESSION.CCITTFAX4)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_AS_STORED = ("MINISBLACK", "MINISWHITE", "RGB", "PALETTE", "SEPARATED")
_SPARSE_KINDS = ("geotiff", "svs", "scn", "philips", "bif", "qpi", "ndpi")  # They omit blank tiles.
_SLIDE_OVERVIEWS = ("thumbnail", "label", "macro", "overview")


def open_tiff(path: Path) -> list[ImageFile]:
    """Read the header and metadata of each image in a TIFF, thumbnails and pyramids aside."""
    # One file of a set stands for itself, or a batch would solve the set once for each file.
    options: dict[str, Any] = {"is_mmstack": False, "is_ndtiff": False, "is_ome": False}
    with tifffile.TiffFile(path, **options) as tiff:
        _check_pages(tiff)
        documents, located = ome_planes.images_in(tiff, path)
        if not located:
            # A stack that a script appended page by page describes each page as an image.
            shapes = {series.shape for series in tiff.series} | {tiff.pages.first.shape}
            if not (tiff.is_shaped and len(tiff.series) > 1 and len(shapes) == 1):
                return _images(tiff, path, options, documents)
    options |= {"is_ome": True, "omexml": located} if located else {"is_shaped": False}
    with tifffile.TiffFile(path, **options) as tiff:
        return _images(tiff, path, options, documents)


def tiff_record(page: tifffile.TiffPage) -> dict[str, str]:
    """Return the texts that this program left in a page's private tags."""
    values = {key: page.tags.valueof(code) for key, code in RECORD_TAGS.items()}
    return {key: value.decode() for key, value in values.items() if isinstance(value, bytes)}


def _images(
    tiff: tifffile.TiffFile, path: Path, options: dict[str, Any], documents: list[ome_planes.Part]
) -> list[ImageFile]:
    source = TiffSource(path, options, tiff if len(tiff.series) > 1 else None)
    described = [series.kind for series in tiff.series] == ["ome"] * len(documents)
    images = []
    for index, series in enumerate(tiff.series):
        page = series.keyframe
        overview = series.kind != "ome" and series.name.lower() in _SLIDE_OVERVIEWS
        if index and (page.is_reduced or page.is_mask or overview):
            continue
        _check_data(series, tiff.filehandle.size)
        image = _with_tags(_with_layout(source.pixels(index, series), series, path), page)
        if described:
            image = ome.described(image, documents[index].document)
            image = replace(image, notices=image.notices + documents[index].notices)
        elif tiff.imagej_metadata:
            image = imagej.described(image, tiff.imagej_metadata)
        elif documents:
            size = ome.described(image, documents[0].document).pixel_size
            notice = "Its OME metadata does not fit its pages, so they were read as a stack."
            image = replace(image, pixel_size=size, resolution=None, notices=(notice,))
        else:
            image = instruments.described(geotiff.described(image, page), series, tiff)
        image = record.restored(image, tiff_record(page))
        if image.native.get("photometric") == PHOTOMETRIC.PALETTE and page.colormap is not None:
            image = _with_colormap(image, page.colormap, page.is_imagej)
        images.append(image)
    return images


def _check_pages(tiff: tifffile.TiffFile) -> None:
    """Refuse a file that was cut short, of which tifffile would return the first planes."""
    pages, file = len(tiff.pages), tiff.filehandle
    file.seek(tiff.pages.next_page_offset or 0)
    following = file.read(tiff.tiff.offsetsize)
    promised = (tiff.imagej_metadata or {}).get("images", 1)
    if (
        not pages
        or int.from_bytes(following, "little" if tiff.byteorder == "<" else "big") >= file.size
        or (promised > pages and not tiff.pages.first.is_ome and tiff.series[0].kind != "imagej")
    ):
        raise EOFError("it ends early")


def _check_data(series: tifffile.TiffPageSeries, size: int) -> None:
    """Refuse an image whose strips or tiles are not all in the file. tifffile would give zeros."""
    if series.dataoffset is not None and series.dataoffset + series.nbytes <= size:
        return
    needed, sparse = math.prod(series.keyframe.chunked), series.kind in _SPARSE_KINDS
    for page in series:
        if page is None and series.kind == "ome":
            continue
        if page is None or series.dataoffset is not None:
            raise EOFError("it ends early")
        spans = list(zip(page.dataoffsets, page.databytecounts, strict=False))
        present = sum(sparse or start > 0 < count for start, count in spans)
        if present < needed:
            raise EOFError(f"a plane has {present} of its {needed} tiles or strips")
        if max(map(sum, spans)) > size:
            raise EOFError("it ends early")


def _with_layout(stored: LazyPixels, series: tifffile.TiffPageSeries, path: Path) -> ImageFile:
    """Put the image's axes last, and after them colour, as grey or RGB with straight alpha."""
    page, axes = series.keyframe, series.axes
    model, extras = page.photometric, page.extrasamples
    if model == PHOTOMETRIC.YCBCR and page.compression in _JPEG:
        model = PHOTOMETRIC.RGB
    if getattr(model, "name", None) not in _AS_STORED:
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
    absent = [page is None for page in series] if series.kind == "ome" else []
    pixels = (_with_gaps(stored, absent) if any(absent) else stored).transpose(order)
    if alpha and extras == (EXTRASAMPLE.ASSOCALPHA,):
        pixels = pixels.mapped(_straightened)
    image = ImageFile(pixels, "".join(axes[index] for index in order), native={"axes": axes})
    bits = page.bitspersample if isinstance(page.bitspersample, int) else 0
    if pixels.dtype.kind == "u" and 0 < bits < 8 * pixels.dtype.itemsize:
        image = replace(image, saturation=2**bits - 1).inheriting(bits=bits)
    if page.is_imagej and model != PHOTOMETRIC.PALETTE and page.colormap is not None:
        image = image.inheriting(colormap=page.colormap)
    return image if color else image.inheriting(photometric=model, extrasamples=extras)


def _with_gaps(stored: LazyPixels, absent: list[bool]) -> LazyPixels:
    """Return floats that are NaN in the planes that a stopped acquisition never wrote."""
    leading = next(k for k in range(stored.ndim) if math.prod(stored.shape[:k]) == len(absent))
    shape = (*stored.shape[:leading], *[1] * (stored.ndim - leading))
    gaps = np.broadcast_to(np.reshape(absent, shape), stored.shape)
    dtype = np.result_type(stored.dtype, np.float32)

    def part(box: Box) -> Array:
        return np.where(gaps[box], np.nan, stored[box].astype(dtype))

    return LazyPixels(stored.shape, dtype, lambda: part(()), part)


def _converted(series: tifffile.TiffPageSeries, path: Path) -> ImageFile:
    model = getattr(series.keyframe.photometric, "name", "unknown")
    if model not in ("YCBCR", "CIELAB") or series.axes != "YXS" or series.dtype != np.uint8:
        raise SrrError(f"its colour model ({model}) is not supported; save it as grey or RGB")

    def read() -> Array:
        with Image.open(path) as picture:
            return as_rgb(picture)

    pixels = LazyPixels((*series.shape[:2], 3), series.dtype, read)
    notice = f"{model} was converted to RGB."
    return ImageFile(pixels, "YXS", native={"axes": "YXS"}, notices=(notice,))


def _with_colormap(image: ImageFile, colormap: Array, is_imagej: bool) -> ImageFile:
    """Keep a look-up table that merely displays intensities, and expand any other palette."""
    table = (colormap >> 8 if colormap.max() > 255 else colormap).astype(np.uint8).T
    steps = np.diff(table.astype(int), axis=0)
    changes = np.flatnonzero(steps.any(axis=1))
    indices = image.inheriting(colormap=colormap)
    if changes.size and changes[-1] >= 127:
        monotone = ((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)).all()
        smooth = np.quantile(np.abs(steps[: changes[-1]]).max(axis=1), 0.9) <= 16
        if smooth and (monotone or is_imagej):
            color = "#{:02X}{:02X}{:02X}".format(*table[-1])
            return replace(
                indices, channel_colors=image.channel_colors or (color,) * bool(monotone)
            )
    return with_palette(indices, table).inheriting(axes=image.axes + "S")


def _straightened(pixels: Array) -> Array:
    top = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    opacity = pixels[..., -1:] / np.float32(top)
    colors = pixels[..., :-1] / np.where(opacity > 0, opacity, 1)
    pixels[..., :-1] = colors if top == 1 else np.rint(colors).clip(max=top)
    return pixels


def _with_tags(image: ImageFile, page: tifffile.TiffPage) -> ImageFile:
    fractions = [page.tags.valueof(name, (0, 0)) for name in ("YResolution", "XResolution")]
    y, x = (n / d if d else 0.0 for n, d in fractions)
    unit = UNITS.get(page.resolutionunit)
    length = micrometres(unit) or math.inf
    calibrated = y > 0 < x and length / min(y, x) <= _COARSEST_CALIBRATION
    image = replace(
        image,
        icc_profile=None if image.notices else page.iccprofile,
        resolution=(y, x) if y > 0 < x else None,
        resolution_unit=unit,
        pixel_size=(length / y, length / x) if calibrated else None,
    )
    # Some viewers obey the orientation and ImageJ and napari do not. Passing it on, with the
    # pixels as they are stored, makes the result lie over its input in all of them.
    orientation = int(page.tags.valueof("Orientation", 1))
    fax = page.compression in _FAX
    return image.inheriting(orientation=orientation, fax=fax, **exif.of_tiff(page))

"""GeoTIFF: a raster's place on the ground, its no-data value, and GDAL's notes on its bands."""

from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from srr_core.io.image_file import ImageFile

_PIXEL_SCALE, _TIE_POINTS, _MATRIX, _RPC = 33550, 33922, 34264, 50844
_KEYS, _DOUBLES, _TEXTS, _GDAL_NOTES, _GDAL_NODATA = 34735, 34736, 34737, 42112, 42113
_RASTER_TYPE_KEY, _PIXEL_IS_POINT = 1025, 2


def described(image: ImageFile, page: tifffile.TiffPage) -> ImageFile:
    """Add what a page's GeoTIFF and GDAL tags say, if it has any."""
    codes = (_PIXEL_SCALE, _TIE_POINTS, _MATRIX, _RPC, _KEYS, _DOUBLES, _TEXTS)
    if place := {code: page.tags[code].value for code in codes if code in page.tags}:
        image = image.inheriting(geotiff=place)
    if nodata := page.tags.valueof(_GDAL_NODATA):
        image = replace(image, nodata=float(nodata))
    if notes := page.tags.valueof(_GDAL_NOTES):
        root = ElementTree.fromstring(notes)
        root[:] = [item for item in root if not item.get("name", "").startswith("STATISTICS_")]
        names = {i.get("sample"): i.text or "" for i in root if i.get("role") == "description"}
        bands = range(page.samplesperpixel if names and not image.color else 0)
        image = replace(image, channel_names=tuple(names.get(str(k), "") for k in bands))
        image = image.inheriting(gdal=ElementTree.tostring(root, "utf-8"))
    return image


def tags(image: ImageFile) -> list[tuple[Any, ...]]:
    """Return tifffile's extra tags, which put a resampled image on the same ground."""
    found: list[tuple[Any, ...]] = []
    for code, value in _resampled(image).items():
        if code == _TEXTS:
            found.append((code, "s", 0, value.encode() if isinstance(value, str) else value, True))
        else:
            numbers = np.ravel(value).tolist()
            found.append((code, "H" if code == _KEYS else "d", len(numbers), numbers, True))
    if "gdal" in image.native:
        found.append((_GDAL_NOTES, "s", 0, image.native["gdal"], True))
    if image.nodata is not None:
        found.append((_GDAL_NODATA, "s", 0, f"{image.nodata:.17g}", True))
    return found


def _resampled(image: ImageFile) -> dict[int, Any]:
    place = dict(image.native.get("geotiff", {}))
    factor, offset = np.transpose([image.resampling.get(axis, (1.0, 0.0)) for axis in "XY"])
    keys = np.reshape(place.get(_KEYS, ()), (-1, 4))
    # Raster coordinates count from the first pixel's corner, or from its centre if it is a point.
    is_point = ((keys[:, 0] == _RASTER_TYPE_KEY) & (keys[:, 3] == _PIXEL_IS_POINT)).any()
    shift = offset if is_point else offset - (factor - 1) / 2
    for code in place.keys() & {_PIXEL_SCALE, _TIE_POINTS, _MATRIX, _RPC}:
        place[code] = values = np.array(place[code], float).ravel()
        if code == _PIXEL_SCALE:
            values[:2] /= factor
        elif code == _TIE_POINTS:
            points = values.reshape(-1, 6)
            points[:, :2] = points[:, :2] * factor + shift
        elif code == _MATRIX:
            matrix = values.reshape(4, 4)
            matrix[:, :2] /= factor
            matrix[:, 3] -= matrix[:, :2] @ shift
        else:  # The offsets and scales of line and sample, which count from pixel centres.
            values[[3, 2]] = values[[3, 2]] * factor + offset
            values[[8, 7]] *= factor
    return place

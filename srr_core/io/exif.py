"""A photograph's or a scan's own record: date, camera, author and XMP, but never its position.

Only the tags named here are kept, since a maker's notes and thumbnails can reveal anything.
"""

import re
from collections.abc import Mapping
from fractions import Fraction
from numbers import Rational
from typing import TYPE_CHECKING, Any

from PIL import Image
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import IFDRational

if TYPE_CHECKING:
    from tifffile import TiffPage

_MAIN = [
    *(Base.DocumentName, Base.ImageDescription, Base.Make, Base.Model, Base.PageName),
    *(Base.DateTime, Base.Artist, Base.Copyright),
]
_EXPOSURE = [
    *(Base.DateTimeOriginal, Base.DateTimeDigitized, Base.OffsetTime, Base.OffsetTimeOriginal),
    *(Base.ExposureTime, Base.FNumber, Base.ISOSpeedRatings, Base.FocalLength),
    *(Base.LensMake, Base.LensModel),
]
# A position, as cameras and drones name it, and the rotation that reading has applied.
_DROPPED = rb"[\w.-]+:(?:gps\w*|\w{0,20}(?:latitude|longt?itude|altitude)|orientation)"
_XMP_PROPERTY = re.compile(
    rb"""\s%s\s*=\s*(?:"[^"]*"|'[^']*')|<(%s)\b(?:[^<>]*/>|.*?(?:</\1\s*>|\Z))"""
    % (_DROPPED, _DROPPED),
    re.IGNORECASE | re.DOTALL,
)


def of_picture(exif: Image.Exif, xmp: object) -> dict[str, Any]:
    """Return the native metadata "exif" and "xmp" of a JPEG, PNG or WebP."""
    return _kept({**exif.get_ifd(IFD.Exif), **exif}, xmp, "latin-1")  # As Pillow decodes text.


def of_tiff(page: TiffPage) -> dict[str, Any]:
    """Return the native metadata "exif" and "xmp" of a TIFF."""
    nested = page.tags.valueof(IFD.Exif) or {}
    found = {tag: page.tags.valueof(tag, nested.get(tag.name)) for tag in (*_MAIN, *_EXPOSURE)}
    # In these dialects the description holds the image's size, which a result would misstate.
    if page.flags - {"contiguous", "final", "memmappable", "tiled", "geotiff", "gdal", "multipage"}:
        del found[Base.ImageDescription]
    return _kept(found, page.tags.valueof(Base.XMLPacket), "utf-8")


def _kept(tags: Mapping[Any, Any], xmp: object, encoding: str) -> dict[str, Any]:
    kept: dict[int, bytes | int | Fraction] = {}
    for tag in (*_MAIN, *_EXPOSURE):
        match tags.get(tag):
            case str(text) if text.strip("\0 "):
                kept[tag] = text.strip("\0 ").encode(encoding, "replace")
            case int(number) if 0 <= number < 2**16:
                kept[tag] = number
            case (int(above), int(below)) | Rational(numerator=above, denominator=below):
                if tag != Base.ISOSpeedRatings and int(above) > 0 < int(below):
                    kept[tag] = Fraction(int(above), int(below))
    xmp = xmp.encode() if isinstance(xmp, str) else xmp
    return {"exif": kept, "xmp": _XMP_PROPERTY.sub(b"", xmp) if isinstance(xmp, bytes) else b""}


def for_png(native: Mapping[str, Any]) -> bytes:
    """Return the body of an eXIf chunk, or nothing."""
    exif = Image.Exif()
    for tag, value in native.get("exif", {}).items():
        if tag in _MAIN:
            exif[int(tag)] = value
        else:  # Here Pillow tells a tag's type from its value's.
            typed = value.decode("latin-1") if isinstance(value, bytes) else value
            typed = IFDRational(typed) if isinstance(typed, Fraction) else typed
            exif.get_ifd(IFD.Exif)[int(tag)] = typed
    return exif.tobytes().removeprefix(b"Exif\0\0") if native.get("exif") else b""


def for_tiff(native: Mapping[str, Any]) -> list[tuple[Any, ...]]:
    """Return tifffile's extra tags. It writes no Exif directory, so all go into the main one."""
    tags: list[tuple[Any, ...]] = []
    for tag, value in native.get("exif", {}).items():
        if isinstance(value, Fraction):
            tags.append((int(tag), "2I", 1, value.as_integer_ratio(), True))
        elif tag != Base.ImageDescription:  # That one is an argument of its own.
            tags.append((int(tag), "s" if isinstance(value, bytes) else "H", 1, value, True))
    if xmp := native.get("xmp"):
        tags.append((int(Base.XMLPacket), "B", len(xmp), xmp, True))
    return tags

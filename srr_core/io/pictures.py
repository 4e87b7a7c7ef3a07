"""PNG and JPEG. libpng decodes and encodes PNG, because Pillow drops 16-bit colour to 8 bits."""

import io
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin

from srr_core.errors import SrrError
from srr_core.io.image_file import ImageFile
from srr_core.io.lazy import LazyPixels
from srr_core.io.units import micrometres
from srr_core.model.arrays import Array

_COLOR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP")
_SAMPLES = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}  # By PNG colour type, once a palette is expanded.
_RECIPE, _STAMP = b"srr-recipe", b"srr-stamp"
_LARGEST_PROFILE = 1 << 26


def open_png(path: Path) -> list[ImageFile]:
    """Read a PNG's header and metadata."""
    chunks: dict[bytes, bytes] = {}
    texts: dict[bytes, str] = {}
    for kind, body in _chunks(path):
        if kind == b"iTXt" and body.startswith((_RECIPE, _STAMP)):
            keyword, _, text = body.partition(b"\0" * 5)
            texts[keyword] = text.decode()
        chunks[kind] = body
    cols, rows, depth, color_type = struct.unpack_from(">IIBB", chunks[b"IHDR"])
    samples = _SAMPLES[color_type] + (b"tRNS" in chunks and color_type < 4)
    exif = Image.Exif()
    exif.load(chunks.get(b"eXIf", b""))
    orientation = exif.get(ExifTags.Base.Orientation, 1)
    across, down, metric = struct.unpack(">IIB", chunks.get(b"pHYs", bytes(9)))
    profile = None
    if b"iCCP" in chunks:
        packed = chunks[b"iCCP"].partition(b"\0")[2][1:]
        profile = zlib.decompressobj().decompress(packed, _LARGEST_PROFILE)
    return [
        ImageFile(
            LazyPixels(
                _turned((rows, cols), orientation) + ((samples,) if samples > 1 else ()),
                np.dtype(np.uint16 if depth == 16 else np.uint8),
                lambda: _upright(imagecodecs.png_decode(path.read_bytes()), orientation),
            ),
            "YXS" if samples > 1 else "YX",
            icc_profile=profile,
            recipe=texts.get(_RECIPE),
            stamp=texts.get(_STAMP),
            resolution=_turned((down, across), orientation) if down and across else None,
            resolution_unit="m" if metric else None,
            native={"png": {kind: chunks[kind] for kind in _COLOR_CHUNKS if kind in chunks}},
            notices=("Only the animation's first frame was read.",) if b"acTL" in chunks else (),
        )
    ]


def open_jpeg(path: Path) -> list[ImageFile]:
    """Read a JPEG's header and metadata."""
    # Image.open would apply Pillow's own limit of size, which is below a phone's 200 megapixels.
    with JpegImagePlugin.JpegImageFile(path) as header:
        orientation = header.getexif().get(ExifTags.Base.Orientation, 1)
    grey, inks = header.mode == "L", header.mode == "CMYK"
    across, down = header.info.get("dpi", (0, 0))

    def read() -> Array:
        with JpegImagePlugin.JpegImageFile(path) as picture:
            return _upright(as_rgb(picture) if inks else np.asarray(picture), orientation)

    shape = _turned((header.height, header.width), orientation) + (() if grey else (3,))
    return [
        ImageFile(
            LazyPixels(shape, np.dtype(np.uint8), read),
            "YX" if grey else "YXS",
            icc_profile=None if inks else header.info.get("icc_profile"),
            resolution=_turned((down, across), orientation) if down > 0 < across else None,
            resolution_unit="inch",
            notices=("CMYK was converted to sRGB.",) if inks else (),
        )
    ]


def as_rgb(picture: Image.Image) -> Array:
    """Return a picture of another colour model in sRGB, through its profile if it is CMYK."""
    profile = picture.info.get("icc_profile")
    if picture.mode == "CMYK" and profile:
        from PIL import ImageCms

        srgb = ImageCms.createProfile("sRGB")
        converted = ImageCms.profileToProfile(picture, io.BytesIO(profile), srgb, outputMode="RGB")
        return np.asarray(converted)
    return np.asarray(picture.convert("RGB"))


def check_png(image: ImageFile) -> None:
    """Refuse what a PNG cannot hold."""
    if image.axes not in ("YX", "YXS"):
        raise SrrError(f"a PNG cannot hold the axes {image.axes}; end the output's name in .tif")
    if image.pixels.dtype not in (np.uint8, np.uint16, np.bool_):
        raise SrrError(f"a PNG cannot hold {image.pixels.dtype}; end the output's name in .tif")


def write_png(file: BinaryIO, image: ImageFile) -> None:
    """Write a PNG with its profile, resolution and recipe."""
    pixels = image.pixels * np.uint8(255) if image.pixels.dtype == bool else image.pixels
    chunks = list(image.native.get("png", {}).items())
    if image.icc_profile:
        chunks.append((b"iCCP", b"ICC profile\0\0" + zlib.compress(image.icc_profile)))
    unit = micrometres(image.resolution_unit)
    sizes = image.pixel_size
    density = [1e6 / size for size in sizes] if sizes else image.resolution
    if density:
        down, across = (round(n * (1e6 / unit if unit and not sizes else 1)) for n in density)
        if max(down, across) < 2**31:
            chunks.append((b"pHYs", struct.pack(">IIB", across, down, bool(sizes or unit))))
    for keyword, text in ((_RECIPE, image.recipe), (_STAMP, image.stamp)):
        if text:
            chunks.append((b"iTXt", keyword + b"\0" * 5 + text.encode()))
    # Run-length coding of Paeth differences is near the default's size in a fraction of its time.
    encoded = imagecodecs.png_encode(
        np.ascontiguousarray(pixels),
        strategy=imagecodecs.PNG.STRATEGY.RLE,
        filter=imagecodecs.PNG.FILTER.PAETH,
    )
    header = 8 + 25  # The signature and IHDR.
    file.write(encoded[:header])
    for kind, body in chunks:
        file.write(struct.pack(">I", len(body)) + kind + body)
        file.write(struct.pack(">I", zlib.crc32(kind + body)))
    file.write(memoryview(encoded)[header:])


def _chunks(path: Path) -> Iterator[tuple[bytes, bytes]]:
    """Yield the name and body of each chunk but those that hold pixels."""
    with path.open("rb") as file:
        file.seek(8)
        while len(start := file.read(8)) == 8:
            length, kind = struct.unpack(">I4s", start)
            if kind == b"IEND":
                return
            end = file.tell() + length + 4
            if kind not in (b"IDAT", b"fdAT"):
                yield kind, file.read(length)
            file.seek(end)
    raise EOFError("it ends early")


def _turned(pair: tuple[int, int], orientation: int) -> tuple[int, int]:
    return (pair[1], pair[0]) if orientation in (5, 6, 7, 8) else pair


def _upright(pixels: Array, orientation: int) -> Array:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.require(pixels, requirements=["C", "W"])

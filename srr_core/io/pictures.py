"""PNG, JPEG, WebP, BMP and GIF. libpng does the PNG, as Pillow drops 16-bit colour to 8 bits."""

import io
import math
import struct
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from PIL import ExifTags, Image

from srr_core.errors import SrrError
from srr_core.io import exif, record
from srr_core.io.image_file import ImageFile
from srr_core.io.lazy import LazyPixels
from srr_core.io.units import micrometres
from srr_core.model.arrays import Array

_COLOR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP")
_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_KEYWORDS = (
    *(b"Title", b"Author", b"Description", b"Copyright", b"Creation Time"),
    *(b"Disclaimer", b"Source", b"Comment"),
)
_XMP, _RECORD = b"XML:com.adobe.xmp", b"srr-"
_UNCOMPRESSED = b"\0" * 5  # Between an iTXt chunk's keyword and its text.
_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # By PNG colour type.
_INDEXED = 3
_LARGEST_PROFILE, _LONGEST_HEADER = 1 << 26, 1 << 24
_START_OF_FRAME = (0xC0, 0xC1, 0xC2)  # Baseline, extended and progressive.
_FIRST_FRAME = "Only the animation's first frame was read."


def open_png(path: Path) -> list[ImageFile]:
    """Read a PNG's header and metadata."""
    listed = list(_chunks(path))
    chunks = dict(listed)
    if b"IEND" not in chunks:
        raise EOFError("it ends early")
    cols, rows, depth, color_type = struct.unpack_from(">IIBB", chunks[b"IHDR"])
    samples = _SAMPLES[color_type] + (b"tRNS" in chunks and color_type < _INDEXED)
    tags = Image.Exif()
    tags.load(chunks.get(b"eXIf", b""))
    orientation = tags.get(ExifTags.Base.Orientation, 1)
    x, y, metric = struct.unpack(">IIB", chunks.get(b"pHYs", bytes(9)))
    packed = chunks.get(b"iCCP", b"").partition(b"\0")[2][1:]
    kept = [
        (kind, body)
        for kind, body in listed
        if kind in _COLOR_CHUNKS or (kind in _TEXT_CHUNKS and body.partition(b"\0")[0] in _KEYWORDS)
    ]

    def read() -> Array:
        if color_type == _INDEXED:  # libpng would expand the palette.
            with _opened(path, "PNG") as picture:
                return _upright(np.asarray(picture), orientation)
        return _upright(imagecodecs.png_decode(path.read_bytes()), orientation)

    shape = _turned((rows, cols), orientation) + ((samples,) if samples > 1 else ())
    image = ImageFile(
        LazyPixels(shape, np.dtype(np.uint16 if depth == 16 else np.uint8), read),
        "YXS" if samples > 1 else "YX",
        icc_profile=zlib.decompressobj().decompress(packed, _LARGEST_PROFILE) or None,
        resolution=_turned((y, x), orientation) if y and x else None,
        resolution_unit="m" if metric else None,
        native={"png": kept, **exif.of_picture(tags, _texts(listed).get(_XMP))},
        notices=(_FIRST_FRAME,) if b"acTL" in chunks else (),
    )
    image = record.restored(image, png_record(path, listed))
    if color_type != _INDEXED:
        return [image]
    return [_indexed(image, chunks[b"PLTE"], chunks.get(b"tRNS"))]


def png_record(path: Path, chunks: list[tuple[bytes, bytes]] | None = None) -> dict[str, str]:
    """Return the texts that this program left in a PNG, even in one that was cut short."""
    texts = _texts(chunks or list(_chunks(path))).items()
    return {k.removeprefix(_RECORD).decode(): t.decode() for k, t in texts if k.startswith(_RECORD)}


def open_picture(path: Path, kind: str) -> list[ImageFile]:
    """Read the header and metadata of a "JPEG", "WEBP", "BMP" or "GIF"."""
    stand_in, size = _jpeg_header(path) if kind == "JPEG" else (path, None)
    with _opened(stand_in, kind) as header:
        tags, info, mode = header.getexif(), header.info, header.mode
        animated, palette = getattr(header, "is_animated", False), header.palette
        metadata = exif.of_picture(tags, info.get("xmp"))
    orientation, inks = tags.get(ExifTags.Base.Orientation, 1), mode == "CMYK"
    x, y = info.get("dpi", (0, 0))
    target = {"1": "L", "L": "LA" if "transparency" in info else "L"}.get(mode, mode)

    rows, cols = size or (header.height, header.width)

    def read() -> Array:
        if size and not inks and rows * cols > (Image.MAX_IMAGE_PIXELS or math.inf):
            content = path.read_bytes()
            if content.rfind(b"\xff\xd9") < content.rfind(b"\xff\xda"):  # No end follows the scan.
                raise EOFError("it ends early")
            return _upright(imagecodecs.jpeg8_decode(content), orientation)
        with _opened(path, kind) as picture:
            plain = picture if target == mode else picture.convert(target)
            return _upright(as_rgb(picture) if inks else np.asarray(plain), orientation)

    samples = 3 if inks else Image.getmodebands(target)
    shape = _turned((rows, cols), orientation) + (samples,) * (samples > 1)
    image = ImageFile(
        LazyPixels(shape, np.dtype(np.uint8), read),
        "YXS" if samples > 1 else "YX",
        icc_profile=None if inks else info.get("icc_profile"),
        labels=False if kind == "JPEG" else None,
        resolution=_turned((y, x), orientation) if y > 0 < x else None,
        resolution_unit="inch",
        native=metadata,
        notices=("CMYK was converted to sRGB.",) * inks
        + (_FIRST_FRAME,) * (animated and kind != "JPEG"),
    )
    if mode != "P" or palette is None:
        return [image]
    colors = Image.new("P", (1, 1))
    colors.putpalette(palette.palette, palette.rawmode or palette.mode)
    clear = info.get("transparency")
    return [
        _indexed(
            image,
            bytes(colors.getpalette() or ()),
            None if clear is None else b"\xff" * clear + b"\0",
        )
    ]


def _jpeg_header(path: Path) -> tuple[BinaryIO, tuple[int, int] | None]:
    """Return a JPEG's header as that of one pixel, and its true size.

    Pillow refuses a phone's 200 megapixels, by a limit that only the whole process could lift.
    """
    with path.open("rb") as file:
        start = bytearray(file.read(_LONGEST_HEADER))
    at = 2
    while at + 9 < len(start) and start[at] == 0xFF:
        if start[at + 1] in _START_OF_FRAME:
            rows, cols = struct.unpack_from(">HH", start, at + 5)
            struct.pack_into(">HH", start, at + 5, 1, 1)
            return io.BytesIO(start), (rows, cols)
        at += 2 + int.from_bytes(start[at + 2 : at + 4])
    return io.BytesIO(path.read_bytes()), None


def _opened(path: Path | BinaryIO, kind: str) -> Any:
    """Do as `Image.open`, for one format, and without its own look at the size."""
    from PIL import BmpImagePlugin, GifImagePlugin, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

    readers: dict[str, Any] = {
        "BMP": BmpImagePlugin.BmpImageFile,
        "GIF": GifImagePlugin.GifImageFile,
        "JPEG": JpegImagePlugin.JpegImageFile,
        "PNG": PngImagePlugin.PngImageFile,
        "WEBP": WebPImagePlugin.WebPImageFile,
    }
    return readers[kind](path)


def _indexed(indices: ImageFile, colors: bytes, opacities: bytes | None) -> ImageFile:
    table = np.frombuffer(colors.ljust(768, b"\0")[:768], np.uint8).reshape(256, 3)
    indices = indices.inheriting(colormap=257 * table.T.astype(np.uint16), opacities=opacities)
    if opacities:
        table = np.column_stack([table, np.frombuffer(opacities.ljust(256, b"\xff")[:256], "u1")])
    return with_palette(indices, table)


def with_palette(indices: ImageFile, table: Array) -> ImageFile:
    """Return the colours of an indexed image. It keeps the `indices`, which may be labels."""

    def coloured(level: LazyPixels) -> LazyPixels:
        part = level.part
        return LazyPixels(
            (*level.shape, table.shape[1]),
            table.dtype,
            lambda: table.take(level.read(), axis=0),
            part and (lambda box: table.take(part(box[:-1]), axis=0)[..., box[-1]]),
            lambda: map(coloured, level.coarser()),
        )

    of_indices = ("ome", "colormap", "opacities", "photometric", "bits")
    native = {key: value for key, value in indices.native.items() if key not in of_indices}
    return replace(
        indices,
        pixels=coloured(indices.pixels),
        axes=indices.axes + "S",
        saturation=None,
        native=native | {"indices": indices},
    )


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
    """Write a PNG with its palette, profile, resolution, EXIF data and recipe."""
    native, orientation = image.native, image.native.get("orientation", 1)
    pixels = image.pixels * np.uint8(255) if image.pixels.dtype == bool else image.pixels
    if image.white_is_zero and not (image.labels and pixels is image.pixels):
        pixels = (image.packed_top(pixels.dtype) or np.iinfo(pixels.dtype).max) - pixels
    pixels = _upright(pixels, orientation) if orientation != 1 else pixels
    indexed = bool(image.labels and "colormap" in native and pixels.dtype == np.uint8)
    chunks = list(native.get("png", ()))
    if image.icc_profile:
        chunks.append((b"iCCP", b"ICC profile\0\0" + zlib.compress(image.icc_profile)))
    if indexed:
        chunks.append((b"PLTE", (native["colormap"].T >> 8).astype(np.uint8).tobytes()))
        chunks.append((b"tRNS", native.get("opacities")))
    unit = micrometres(image.resolution_unit)
    sizes = image.pixel_size
    if density := (1e6 / sizes[0], 1e6 / sizes[1]) if sizes else image.resolution:
        y, x = (round(n * (1e6 / unit if unit and not sizes else 1)) for n in density)
        if max(y, x) < 2**31:
            pair = _turned((x, y), orientation)
            chunks.append((b"pHYs", struct.pack(">IIB", *pair, bool(sizes or unit))))
    chunks.append((b"eXIf", exif.for_png(native)))
    texts = {_RECORD + key.encode(): text.encode() for key, text in record.texts(image).items()}
    texts[_XMP] = native.get("xmp", b"")
    chunks += [(b"iTXt", key + _UNCOMPRESSED + text) for key, text in texts.items() if text]
    # Run-length coding of Paeth differences is near the default's size in a fraction of its time.
    encoded = imagecodecs.png_encode(
        np.ascontiguousarray(pixels),
        strategy=imagecodecs.PNG.STRATEGY.RLE,
        filter=imagecodecs.PNG.FILTER.PAETH,
    )
    header = bytearray(encoded[16:29])
    if indexed:  # An indexed image is coded just as a grey one is.
        header[9] = _INDEXED
    file.write(encoded[:8])
    for kind, body in [(b"IHDR", bytes(header)), *chunks]:
        if body:
            file.write(struct.pack(">I", len(body)) + kind + body)
            file.write(struct.pack(">I", zlib.crc32(kind + body)))
    file.write(memoryview(encoded)[33:])


def _chunks(path: Path) -> Iterator[tuple[bytes, bytes]]:
    """Yield the name and body of each chunk but those that hold pixels."""
    with path.open("rb") as file:
        file.seek(8)
        kind = b""
        while kind != b"IEND" and len(start := file.read(8)) == 8:
            length, kind = struct.unpack(">I4s", start)
            end = file.tell() + length + 4
            if kind not in (b"IDAT", b"fdAT"):
                yield kind, file.read(length)
            file.seek(end)


def _texts(chunks: list[tuple[bytes, bytes]]) -> Mapping[bytes, bytes]:
    parts = (body.partition(_UNCOMPRESSED) for kind, body in chunks if kind == b"iTXt")
    return {keyword: text for keyword, _, text in parts}


def _turned[T](pair: tuple[T, T], orientation: int) -> tuple[T, T]:
    return (pair[1], pair[0]) if orientation in (5, 6, 7, 8) else pair


def _upright(pixels: Array, orientation: int) -> Array:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.require(pixels, requirements=["C", "W"])

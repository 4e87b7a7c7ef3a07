"""Writing TIFF in the dialect of the source: plain, ImageJ or OME."""

import math
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC, RESUNIT

from srr_core.io import ome
from srr_core.io.image_file import ImageFile
from srr_core.io.tiff_reader import RECIPE_TAG, STAMP_TAG, UNITS

_ORIENTATION_TAG = 274


def write_tiff(file: BinaryIO, image: ImageFile, *, as_ome: bool = False) -> None:
    """Write a TIFF with its axes, calibration, names, profile and recipe."""
    pixels, axes = image.pixels, image.axes
    stored = image.native.get("axes", axes)
    if (
        not as_ome
        and axes != stored
        and sorted(axes) == sorted(stored)
        and len(set(axes)) == len(axes)
    ):
        pixels, axes = pixels.transpose([axes.index(axis) for axis in stored]), stored
    tifffile.imwrite(file, pixels, byteorder="<", **tiff_options(image, axes, as_ome=as_ome))


def tiff_options(image: ImageFile, axes: str, *, as_ome: bool) -> dict[str, Any]:
    """Return what tifffile must be told of an image that is stored with these axes."""
    options = {**_layout(image, axes), **_resolution(image)}
    described = "imagej" in image.native or image.pixel_size or image.channel_names
    if "ome" in image.native:
        description = ome.revised(image.native["ome"], image, interleaved=axes.endswith("S"))
        options.update(description=description, metadata=None)
    elif described and not as_ome and _suits_imagej(image, axes):
        options.update(_imagej(image, axes))
    elif (described or as_ome) and _suits_ome(axes):
        options.update(ome=True, metadata=fresh_ome(image, axes))
    else:
        options.update(metadata={"axes": axes})
    texts = {RECIPE_TAG: image.recipe, STAMP_TAG: image.stamp}
    tags: list[Any] = [(code, 7, None, text.encode(), True) for code, text in texts.items() if text]
    if image.native.get("orientation", 1) != 1:
        tags.append((_ORIENTATION_TAG, "H", 1, image.native["orientation"], False))
    return options | {"iccprofile": image.icc_profile, "extratags": tags}


def _layout(image: ImageFile, axes: str) -> dict[str, Any]:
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
    if "colormap" in native:
        fits = pixels.dtype.kind == "u" and native["colormap"].shape[1] == 256**pixels.itemsize
        options.update({"colormap": native["colormap"]} if fits else {"photometric": "minisblack"})
    if top := image.packed_top(pixels.dtype):
        options["bitspersample"] = top.bit_length()
    return options


def _resolution(image: ImageFile) -> dict[str, Any]:
    if image.resolution:
        codes = {name: code for code, name in UNITS.items()}
        unit = codes.get(image.resolution_unit or "", RESUNIT.NONE)
        if image.resolution_unit == "m":
            return {"resolution": [n / 100 for n in image.resolution[::-1]], "resolutionunit": 3}
        return {"resolution": image.resolution[::-1], "resolutionunit": unit}
    if image.pixel_size:
        return {"resolution": [1e4 / size for size in image.pixel_size[::-1]], "resolutionunit": 3}
    return {}


def _suits_imagej(image: ImageFile, axes: str) -> bool:
    in_order = axes == "".join(axis for axis in "TZCYXS" if axis in axes)
    if "S" in axes:
        rgb = image.color and image.pixels.shape[-1] == 3
        return in_order and rgb and image.pixels.dtype == np.uint8
    return in_order and image.pixels.dtype in (np.uint8, np.uint16, np.float32)


def _suits_ome(axes: str) -> bool:
    return set(axes) <= set("TZCYXS") and axes.endswith(("YX", "YXS")) and "S" not in axes[:-3]


def _imagej(image: ImageFile, axes: str) -> dict[str, Any]:
    metadata = {**image.native.get("imagej", {}), "axes": axes}
    options: dict[str, Any] = {"imagej": True, "metadata": metadata}
    if image.pixel_size and "unit" not in metadata:
        metadata["unit"] = "micron"
        options.update(resolution=[1 / size for size in image.pixel_size[::-1]], resolutionunit=1)
    for axis, (factor, _) in image.resampling.items():
        if (key := f"{axis.lower()}origin") in metadata:
            metadata[key] *= factor
    if image.channel_names and "Labels" not in metadata:
        planes = math.prod(image.pixels.shape[: axes.index("Y")])
        metadata["Labels"] = list(image.channel_names) * (planes // len(image.channel_names))
    for key, value in metadata.items():
        if key.islower() and isinstance(value, str):  # These go into the description, in ASCII.
            metadata[key] = "".join(c if c.isascii() else f"\\u{ord(c):04X}" for c in value)
    return options


def fresh_ome(image: ImageFile, axes: str) -> dict[str, Any]:
    """Return the OME metadata of an image that came without any."""
    metadata: dict[str, Any] = {"axes": axes}
    if image.pixel_size:
        metadata["PhysicalSizeY"], metadata["PhysicalSizeX"] = image.pixel_size
    if image.channel_names:
        metadata["Channel"] = {"Name": list(image.channel_names)}
    if "Z" in image.spacing:
        metadata["PhysicalSizeZ"] = image.z_step
    if "T" in image.spacing:
        metadata["TimeIncrement"] = image.time_step
    return metadata

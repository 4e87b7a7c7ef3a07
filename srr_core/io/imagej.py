"""ImageJ's dialect of TIFF: what its description says, and how it is written for a result."""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np

from srr_core.io.image_file import ImageFile
from srr_core.io.instruments import with_info
from srr_core.io.units import micrometres, seconds
from srr_core.model.arrays import Array

_SIGNED = {"cf": 0, "c0": -32768, "c1": 1}  # The calibration that stands for signed pixels.
_IN_STORED_VALUES = ("cf", "c0", "c1", "vunit", "min", "max", "Ranges")
# Selections would lie in the wrong place on a resampled image.
_DROPPED = ("ROI", "Overlays", "overlays", "hyperstack", "order")


def described(image: ImageFile, metadata: dict[str, Any]) -> ImageFile:
    """Add what an ImageJ description says."""
    if image.pixels.dtype == np.uint16 and _SIGNED.items() <= metadata.items():
        signed = image.pixels.mapped(lambda stored: (stored ^ 0x8000).view(np.int16), np.int16)
        image, metadata = replace(image, pixels=signed), _without(metadata, _IN_STORED_VALUES)
    y, x, z = (micrometres(metadata.get(f"{a}unit", metadata.get("unit"))) for a in ("y", "", "z"))
    if y and x:  # ImageJ leaves out a spacing of 1.
        density = image.resolution or (1.0, 1.0)
        size, depth = (y / density[0], x / density[1]), z and z * abs(metadata.get("spacing", 1))
        image = replace(image, pixel_size=size, z_step=depth if "Z" in image.axes else None)
    labels, luts = _listed(metadata.get("Labels"), str), _listed(metadata.get("LUTs"), np.ndarray)
    leading = image.pixels.shape[: image.axes.index("Y")]
    named = image.axes.endswith("CYX") and len(labels) == math.prod(leading)
    # Bio-Formats records the camera's depth here when it imports a file.
    info = str(metadata.get("Info", ""))
    bits = re.search(r"^ ?BitsPerPixel = (\d\d?)$", info, re.MULTILINE)
    image = replace(
        image,
        time_step=metadata.get("finterval", 0) * (seconds(metadata.get("tunit", "s")) or 0) or None,
        channel_names=tuple(label.partition("\n")[0] for label in labels[: leading[-1]])
        if named
        else (),
        channel_colors=tuple("#{:02X}{:02X}{:02X}".format(*lut[:, -1]) for lut in luts),
        saturation=2 ** int(bits[1]) - 1 if bits and "cf" not in metadata else None,
        origin={
            axis: -metadata[key] * image.spacing.get(axis, 1.0)
            for axis in "ZYX"
            if (key := f"{axis.lower()}origin") in metadata
        },
    )
    image = with_info(image, info, labels[0] if labels else "")
    return image.inheriting(imagej=_without(metadata, _DROPPED))


def suits(image: ImageFile, axes: str) -> bool:
    """Return whether ImageJ's dialect can hold an image that is stored with these axes."""
    in_order = axes == "".join(axis for axis in "TZCYXS" if axis in axes)
    if "S" in axes:
        rgb = image.color and image.pixels.shape[-1] == 3
        return in_order and rgb and image.pixels.dtype == np.uint8
    return in_order and image.pixels.dtype in (np.uint8, np.uint16, np.int16, np.float32)


def options(image: ImageFile, pixels: Array, axes: str) -> dict[str, Any]:
    """Return tifffile's arguments, the data among them, for `pixels` with these axes."""
    metadata = {**image.native.get("imagej", {}), "axes": axes}
    found: dict[str, Any] = {"imagej": True, "data": pixels}
    if pixels.dtype.kind == "f" and metadata.get("cf") == 0:
        # ImageJ applies a calibration only to integers, so floats must hold its values.
        found["data"] = np.float32(metadata.get("c1", 1)) * pixels + np.float32(
            metadata.get("c0", 0)
        )
        metadata = _without(metadata, _IN_STORED_VALUES)
    for axis, (factor, _) in image.resampling.items():
        if (key := f"{axis.lower()}origin") in metadata:
            metadata[key] *= factor
    if image.pixel_size:
        if not micrometres(metadata.get("unit")):
            metadata = _without(metadata, ("yunit", "zunit")) | {"unit": "micron"}
        units = (micrometres(metadata.get(key, metadata["unit"])) for key in ("unit", "yunit"))
        density = [
            (unit or 1) / size for unit, size in zip(units, image.pixel_size[::-1], strict=True)
        ]
        found |= {"resolution": density, "resolutionunit": 1}
    if "Z" in image.spacing:
        unit = micrometres(metadata.get("zunit", metadata.get("unit")))
        metadata |= {"spacing": image.spacing["Z"] / (unit or 1)} | (
            {} if unit else {"zunit": "micron"}
        )
    elif "Z" in image.resampling:
        metadata["spacing"] = metadata.get("spacing", 1) / image.resampling["Z"][0]
    if "T" in image.spacing and "finterval" not in metadata:
        metadata["finterval"] = image.time_step
    planes = math.prod(pixels.shape[: axes.index("Y")])
    if len(_listed(metadata.get("Labels"), str)) != planes:  # Planes were added or fused.
        metadata.pop("Labels", None)
        if names := list(image.channel_names):
            metadata["Labels"] = names * (planes // len(names))
    if "LUTs" not in metadata and "C" in axes and image.channel_colors:
        ends = [list(bytes.fromhex(color[1:] or "FFFFFF")) for color in image.channel_colors]
        metadata["LUTs"] = [np.linspace(0, end, 256, axis=1).round().astype("u1") for end in ends]
    return found | {"metadata": metadata}


def _listed(value: Any, kind: type) -> list[Any]:
    """Return a list where tifffile gives a lone item as it is."""
    return [value] if isinstance(value, kind) else list(value or ())


def _without(metadata: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in metadata.items() if key not in keys}

"""Zeiss LSM, through tifffile."""

import contextlib
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from srr_core import Array, ImageFile, SrrError
from srr_plugins.formats.optics import emission, optics, refractive_index
from srr_plugins.formats.stored import Parsed, Region, StoredArray, from_frames, images_of

_TWELVE_BITS = 2  # A DataType.
_SHORTEST_MULTIPHOTON = 690  # nm


def read(path: Path) -> list[ImageFile]:
    """Return each position and each tile."""
    with tifffile.TiffFile(path) as file:
        if not (info := file.lsm_metadata):
            raise SrrError("it is a TIFF without an LSM's metadata; end its name in .tif")
        series = file.series[0]
        sizes = dict(zip(series.axes, series.shape, strict=True))
        loops = {axis: size for axis, size in sizes.items() if axis not in "CYX"}
        shown = info.get("ChannelColors") or {}
        return images_of(
            StoredArray(sizes, series.dtype, partial(_read, Parsed(_parse, path), loops)),
            pixel_size=(info["VoxelSizeY"] * 1e6, info["VoxelSizeX"] * 1e6),
            z_step=info["VoxelSizeZ"] * 1e6,
            time_step=info["TimeIntervall"],
            saturation=info["DataType"] == _TWELVE_BITS and 4095,
            channel_names=tuple(shown.get("ColorNames", ())),
            channel_colors=tuple(f"#{bytes(c[:3]).hex().upper()}" for c in shown.get("Colors", ())),
            optics=tuple(_optics(info)),
        )


def _optics(info: dict[str, Any]) -> list[dict[str, Any]]:
    scan = info.get("ScanInformation") or {}
    objective = scan.get("Objective", "")  # Such as "Plan-Neofluar 40x/1.30 Oil".
    aperture = re.search(r"/\s*(\d\.\d+)", objective)
    lens = {
        "numerical_aperture": aperture and aperture[1],
        "refractive_index": refractive_index(re.sub(r"\bW\b", "water", objective)),
    }
    lasers = [
        laser.get("Wavelength", 0)
        for track in scan.get("Tracks", ())
        for laser in track.get("IlluminationChannels", ())
    ]
    mode = "confocal" if max(lasers, default=0) < _SHORTEST_MULTIPHOTON else "two-photon"
    # A channel of transmitted light has no band.
    bands = np.reshape(info.get("ChannelWavelength", ()), (-1, 2)) * 1e9
    return [
        optics(mode=band[0] > 0 and mode, wavelength=emission(*band), **lens) for band in bands
    ] or [optics(**lens)] * info["DimensionChannels"]


def _parse(path: Path) -> tifffile.TiffFile:
    with tifffile.TiffFile(path) as file:
        len(file.series)  # Reads the table of pages while the file is open.
        return file


def _read(parsed: Parsed[tifffile.TiffFile], loops: dict[str, int], region: Region) -> Array:
    with parsed.use() as file, contextlib.closing(file.filehandle):
        file.filehandle.open()
        series = file.series[0]
        inside = series.shape[len(loops) :]
        return from_frames(region, loops, lambda k: file.asarray(k, series=series).reshape(inside))

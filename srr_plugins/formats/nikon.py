"""Nikon ND2, through nd2."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import nd2
import numpy as np
from nd2.structures import Channel, TimeLoop

from srr_core import Array, ImageFile, SrrError
from srr_plugins.formats.optics import optics
from srr_plugins.formats.stored import Parsed, Region, StoredArray, from_frames, images_of

# The first of these flags that a channel has decides.
_MODES = {
    "multiphoton": "two-photon",
    "laserScanConfocal": "confocal",
    "spinningDiskConfocal": "confocal",
    "sweptFieldConfocalPinhole": "confocal",
    "camera": "widefield",
}
_DETECTORS = {"fluorescence", "pmt", "gaasp", "spectral", "nonDescannedDetector"}


def read(path: Path) -> list[ImageFile]:
    """Return each stage position. Of an acquisition that was stopped, return the finished part."""
    with nd2.ND2File(path) as file:
        sizes, notices = dict(file.sizes), []
        loops = {axis: size for axis, size in sizes.items() if axis not in "CYXS"}
        frames, planned = file.attributes.sequenceCount, math.prod(loops.values())
        if frames < planned:  # nd2 would fill the missing frames with zeros.
            outer = next(iter(loops))
            sizes[outer] = frames // (planned // sizes[outer])
            if not sizes[outer]:
                raise SrrError(f"it holds only {frames} of its {planned} frames")
            notices = [f"It holds {frames} of {planned} frames; the unfinished part is left out."]
        channels = file.metadata.channels or []
        calibrated = channels[0].volume.axesCalibrated if channels else (False,) * 3
        x, y, z = np.multiply(file.voxel_size(), calibrated).tolist()
        periods = [loop.parameters.periodMs for loop in file.experiment if type(loop) is TimeLoop]
        return images_of(
            StoredArray(sizes, file.dtype, partial(_read, Parsed(_parse, path), loops)),
            pixel_size=(y, x),
            z_step=z,
            time_step=periods and periods[0] / 1000,
            saturation=2**file.attributes.bitsPerComponentSignificant - 1,
            channel_names=tuple(channel.channel.name for channel in channels),
            channel_colors=tuple(channel.channel.color.as_hex().upper() for channel in channels),
            optics=tuple(map(_optics, channels)),
            notices=tuple(notices),
        )


def _optics(channel: Channel) -> dict[str, Any]:
    microscope = channel.microscope
    flags = set(microscope.modalityFlags)
    # Any further flag, such as SIM, means a PSF that no mode describes.
    plain = "fluorescence" in flags and flags <= _MODES.keys() | _DETECTORS
    return optics(
        mode=plain and next((mode for flag, mode in _MODES.items() if flag in flags), None),
        numerical_aperture=microscope.objectiveNumericalAperture,
        refractive_index=microscope.immersionRefractiveIndex,
        wavelength=channel.channel.emissionLambdaNm,
    )


def _parse(path: Path) -> nd2.ND2File:
    with nd2.ND2File(path) as file:
        return file


def _read(parsed: Parsed[nd2.ND2File], loops: dict[str, int], region: Region) -> Array:
    with parsed.use() as file, file:
        return from_frames(region, loops, file.read_frame)

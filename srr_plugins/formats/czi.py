"""Zeiss CZI, through czifile."""

import io
import os
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import czifile

from srr_core import Array, ImageFile
from srr_plugins.formats.optics import optics, refractive_index
from srr_plugins.formats.stored import Parsed, Region, StoredArray, images_of

_MODES = {
    "WideField": "widefield",
    "LaserScanningConfocalMicroscopy": "confocal",
    "SpinningDiskConfocal": "confocal",
    "MultiPhotonMicroscopy": "two-photon",
}


def read(path: Path) -> list[ImageFile]:
    """Return each scene, with the tiles of a mosaic laid side by side."""
    parsed, images = Parsed(_parse, path), []
    with czifile.CziFile(path) as file:
        root = Element("") if file.xml_element is None else file.xml_element
        described = root.findall(".//Information/Image/Dimensions/Channels/Channel")
        names = {int(s.get("Index", -1)): s.get("Name") for s in root.iterfind(".//Scenes/Scene")}
        bits = int(root.findtext(".//Information/Image/ComponentBitCount") or 0)
        index = root.findtext(".//ObjectiveSettings/RefractiveIndex")
        for key, scene in file.scenes.items():
            first = scene.directory_entries[0]
            start = dict(zip(first.dims, first.start, strict=True))
            start.update(zip(scene.dims, scene.start, strict=True))
            channels = described[start.get("C", 0) :][: scene.sizes.get("C", 1)]
            steps = scene.coord_scales
            images += images_of(
                StoredArray(scene.sizes, scene.dtype, partial(_read, parsed, key)),
                (names.get(key) or f"scene {key + 1}") if len(file.scenes) > 1 else "",
                pixel_size=scene.mpp and scene.mpp[::-1],
                z_step=steps.get("Z", 0) * 1e6,
                time_step=steps.get("T"),
                saturation=2**bits - 1,
                channel_names=tuple(channel.get("Name", "") for channel in channels),
                channel_colors=tuple(_colour(channel, scene) for channel in channels),
                optics=tuple(_optics(channel, scene.objective, index) for channel in channels),
            )
    return images


def _colour(channel: Element, scene: czifile.CziImage) -> str:
    colour = scene.channels.get(channel.get("Name") or channel.get("Id", ""), {}).get("Color")
    return f"#{colour[-6:]}" if colour else ""  # ZEN writes #AARRGGBB or #RRGGBB.


def _optics(channel: Element, objective: dict[str, Any], index: str | None) -> dict[str, Any]:
    fluorescent = channel.findtext("ContrastMethod", "Fluorescence") == "Fluorescence"
    # An Airyscan image is much sharper than its wide pinhole would make a confocal one.
    plain = fluorescent and "airy" not in channel.findtext("ChannelType", "").lower()
    index = objective.get("ImmersionRefractiveIndex") or index
    return optics(
        mode=plain and _MODES.get(channel.findtext("AcquisitionMode", "")),
        numerical_aperture=objective.get("LensNA"),
        refractive_index=index or refractive_index(objective.get("Immersion")),
        wavelength=channel.findtext("EmissionWavelength"),
        pinhole=plain and channel.findtext("PinholeSizeAiry"),
    )


def _read(parsed: Parsed[czifile.CziFile], key: int, region: Region) -> Array:
    with parsed.use() as file:
        scene = file.scenes[key]
        # czifile counts from the file's origin, not the scene's, and takes no steps.
        chosen: dict[str, Any] = {
            axis: slice(start + region[axis].start, start + region[axis].stop)
            for axis, start in zip(scene.dims, scene.start, strict=True)
            if axis not in "YXS"
        }
        spans = {axis: cut.stop - cut.start for axis, cut in region.items() if axis != "S"}
        left, top = scene.bbox[0] + region["X"].start, scene.bbox[1] + region["Y"].start
        values = scene(roi=(left, top, spans["X"], spans["Y"]), **chosen).asarray()
    steps = (slice(None, None, region[axis].step) for axis in spans)
    return values.reshape(*spans.values(), -1)[*steps, region.get("S", 0)]


def _parse(path: Path) -> czifile.CziFile:
    return czifile.CziFile(_Reopened(path))  # type: ignore[arg-type]


class _Reopened(io.RawIOBase):
    """A file that is open only during each read. czifile cannot resume a file that it closed."""

    def __init__(self, path: Path) -> None:
        self._path, self._place = path, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        end = self._path.stat().st_size if whence == os.SEEK_END else 0
        self._place = offset + (self._place if whence == os.SEEK_CUR else end)
        return self._place

    def readinto(self, buffer: Any) -> int:
        with self._path.open("rb") as file:
            file.seek(self._place)
            count = file.readinto(buffer)
        self._place += count
        return count

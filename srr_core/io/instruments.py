"""Calibration and optics in the makers' own words: in TIFF tags, and in Fiji's Info text."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import tifffile

from srr_core.io.image_file import ImageFile
from srr_core.io.units import micrometres, seconds

_PLAIN_KINDS = ("uniform", "generic", "shaped", "geotiff")
_TESCAN_TAG = 50431
_INFO_KEYS = {
    "numerical_aperture": r"LensNA|naValue|ObjectiveNA|Numerical ?Aperture",
    "wavelength": r"Emission ?Wavelength",
    "refractive_index": r"Refracti(?:ve|on) ?Index",
    "pinhole": r"PinholeSizeAiry",
}
_PLAUSIBLE = {
    "numerical_aperture": (0.01, 1.7),
    "wavelength": (200, 2000),
    "refractive_index": (1, 1.8),
    "pinhole": (0.1, 20),
}


def described(
    image: ImageFile, series: tifffile.TiffPageSeries, tiff: tifffile.TiffFile
) -> ImageFile:
    """Add the spacing that a slide scanner, an electron microscope or a confocal states."""
    if series.kind not in _PLAIN_KINDS:  # tifffile knows the dialect.
        steps, units = series.coord_scales, series.coord_units
        y, x, z = (abs(steps.get(a, 0)) * (micrometres(units.get(a)) or 0) for a in "YXZ")
        interval = steps.get("T", 0) * (seconds(units.get("T")) or 0)
        image = replace(image, z_step=z or None, time_step=interval or None)
        if series.mpp and y > 0 < x:
            return replace(image, pixel_size=(y, x), resolution=None)
    with suppress(LookupError, TypeError, ValueError):  # The maker's tag lacks the entry.
        y, x = _pixel_size(tiff)
        if y > 0 < x:
            return replace(image, pixel_size=(y, x), resolution=None)
    return image


def _pixel_size(tiff: tifffile.TiffFile) -> tuple[float, float]:
    if fei := tiff.fei_metadata:
        return fei["Scan"]["PixelHeight"] * 1e6, fei["Scan"]["PixelWidth"] * 1e6
    if zeiss := tiff.sem_metadata:
        _, size, unit = zeiss.get("ap_image_pixel_size") or zeiss["ap_pixel_size"]
        return size * micrometres(unit), size * micrometres(unit)
    if tvips := tiff.tvips_metadata:
        return tvips["PixelSizeY"] / 1e3, tvips["PixelSizeX"] / 1e3
    if (plane := (tiff.metaseries_metadata or {}).get("PlaneInfo")) and plane.get(
        "spatial-calibration-state"
    ):
        unit = micrometres(plane["spatial-calibration-units"])
        return plane["spatial-calibration-y"] * unit, plane["spatial-calibration-x"] * unit
    header = tiff.pages.first.tags.valueof(_TESCAN_TAG, b"")
    sizes = dict(re.findall(rb"PixelSize([XY])=([\d.eE+-]+)", header))
    return float(sizes[b"Y"]) * 1e6, float(sizes[b"X"]) * 1e6


def with_info(image: ImageFile, info: str, label: str) -> ImageFile:
    """Add the optics from the text that Bio-Formats leaves when Fiji imports a vendor's file.

    The text lists the channels of that file, of which this image may have kept only some. Then
    the `label` of a single channel's first slice says which, or the shortest wavelength is taken,
    as it implies the least blur.
    """
    lists = {key: _numbers(info, key) for key in _INFO_KEYS}
    if not (lists["numerical_aperture"] and lists["wavelength"]):
        return image
    mode = "confocal" if re.search("confocal|pinhole", info, re.IGNORECASE) else "widefield"
    if re.search(r"AcquisitionMode(?: #\d+)? = WideField", info):
        mode = "widefield"
    count, listed = image.sizes.get("C", 1), len(lists["wavelength"])
    chosen: list[int] = list(range(count)) if listed == count else []
    if count == 1 and (named := re.search(rf"\bc:([1-9]\d*)/{listed}\b", label)):
        chosen = [min(int(named[1]), listed) - 1]
    if not chosen:
        chosen = [lists["wavelength"].index(shortest := min(lists["wavelength"]))] * count
        if len(set(lists["wavelength"])) > 1:
            notice = (
                f"Its Info lists {listed} wavelengths; the shortest, {shortest:.0f} nm, is taken."
            )
            image = replace(image, notices=(*image.notices, notice))
    optics: list[dict[str, Any]] = [
        {key: found[k if len(found) == listed else 0] for key, found in lists.items() if found}
        for k in chosen
    ]
    sizes = re.findall(
        r"Scaling\|Distance\|Value #[12] = (\d\.\d+e-0*[5-9])\s*$", info, re.M | re.I
    )
    if len(sizes) == 2 and not image.pixel_size:
        x, y = (float(metres) * 1e6 for metres in sizes)
        notice = f"It has no calibration, so the pixel size in its Info is taken: {x:.3g} µm."
        image = replace(image, pixel_size=(y, x), notices=(*image.notices, notice))
    return replace(image, optics=tuple(channel | {"mode": mode} for channel in optics))


def _numbers(info: str, key: str) -> list[float]:
    pattern = rf"(?:{_INFO_KEYS[key]})(?: #\d+)? = (\d+(?:\.\d+)?)\s*$"
    least, most = _PLAUSIBLE[key]
    numbers = map(float, re.findall(pattern, info, re.IGNORECASE | re.MULTILINE))
    return [round(number, 4) for number in numbers if least <= number <= most]

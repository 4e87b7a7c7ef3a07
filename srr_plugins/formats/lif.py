"""Leica LIF, through liffile."""

from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import liffile

from srr_core import ImageFile, SrrError
from srr_plugins.formats.optics import emission, optics
from srr_plugins.formats.stored import StoredArray, images_of, mapped

_SETTINGS = "Data/Image/Attachment[@Name='HardwareSetting']"
_CONFOCAL = "ATLConfocalSettingDefinition"
_BLUE = "3"  # A channel's tag.
_COLOURS = {
    "Red": "#FF0000",
    "Green": "#00FF00",
    "Blue": "#0000FF",
    "Cyan": "#00FFFF",
    "Magenta": "#FF00FF",
    "Yellow": "#FFFF00",
    "Gray": "#FFFFFF",
}


def read(path: Path) -> list[ImageFile]:
    """Return each series, and each tile of one that was not merged."""
    with liffile.LifFile(path) as file:
        usable = [s for s in file.images if not s.is_flim and {"Y", "X"} <= s.sizes.keys()]
        images = [image for series in usable for image in _images(path, series)]
        others = ", ".join(series.name for series in file.images if series not in usable)
    if not images:
        raise SrrError("it holds no series of XY planes")
    left_out = (f"These series hold no XY planes, and are left out: {others}.",) if others else ()
    return [replace(images[0], notices=left_out), *images[1:]]


def _images(path: Path, series: liffile.LifImageABC) -> list[ImageFile]:
    described = series.xml_element.findall("Data/Image/ImageDescription/*/ChannelDescription")
    described.sort(key=lambda channel: int(channel.attrib["BytesInc"]))
    sizes, coords = dict(series.sizes), series.coords
    settings = _optics(series.xml_element)
    names = tuple(map(str, coords.get("C", ())))
    colours = tuple(_COLOURS.get(channel.get("LUTName", ""), "") for channel in described)
    spectral = next((axis for axis in "λΛ" if axis in sizes and "C" not in sizes), None)
    if spectral:  # The steps of a sweep of emission (λ) or excitation (Λ) become channels.
        sizes = {"C" if axis == spectral else axis: size for axis, size in sizes.items()}
        sweep = [round(float(metres) * 1e9, 1) for metres in coords.get(spectral, ())]
        names, detector = tuple(f"{nm:g} nm" for nm in sweep), settings[0] if settings else {}
        settings = [optics(**detector | {"wavelength": spectral == "λ" and nm}) for nm in sweep]
    steps = {a: abs(float(coords[a][1] - coords[a][0])) for a in "TZYX" if a in coords}
    return images_of(
        _pixels(path, series, sizes, described[0].get("ChannelTag") == _BLUE),
        series.name,
        pixel_size=(steps.get("Y", 0) * 1e6, steps.get("X", 0) * 1e6),
        z_step=steps.get("Z", 0) * 1e6,
        time_step=steps.get("T"),
        saturation=2 ** int(described[0].attrib["Resolution"]) - 1,
        channel_names=names,
        channel_colors=colours,
        optics=tuple(settings),
    )


def _pixels(
    path: Path, series: liffile.LifImageABC, sizes: dict[str, int], blue_first: bool
) -> StoredArray:
    """Map the series, since liffile decodes whole planes, and a merged tile scan is gigabytes."""
    (rows,) = series.xml_element.iterfind("Data/Image/ImageDescription/*/*[@DimID='2']")
    strides, step, offset = {}, series.dtype.itemsize, series.memory_block.offset
    for axis in reversed(sizes):
        # The rows of a colour camera are padded.
        strides[axis] = step = int(rows.attrib["BytesInc"]) if axis == "Y" else step
        step *= sizes[axis]
    if blue_first and "S" in sizes:
        offset, strides["S"] = offset + 2 * strides["S"], -strides["S"]
    return mapped(path, sizes, series.dtype, offset, [strides[axis] for axis in sizes])


def _optics(series: Element) -> list[dict[str, Any]]:
    """Return the optics of each detector that was on, or of each of a camera's channels."""
    confocal = series.find(f"{_SETTINGS}/{_CONFOCAL}")
    camera = series.find(f"{_SETTINGS}/ATLCameraSettingDefinition")
    if (main := camera if confocal is None else confocal) is None:
        return []
    lens = {
        "numerical_aperture": main.get("NumericalAperture"),
        "refractive_index": main.get("RefractionIndex"),
    }
    if main is camera:
        return [
            optics(
                mode=channel.get("ContrastingMethodName") == "FLUO" and "widefield",
                wavelength=channel.get("EmissionWavelength"),
                **lens,
            )
            for channel in main.iter("WideFieldChannelInfo")
        ]
    found = []
    for scan in series.findall(f"{_SETTINGS}//LDM_Block_Sequential_List/{_CONFOCAL}") or [main]:
        bands = {band.get("Channel"): band.attrib for band in scan.iter("MultiBand")}
        for detector in scan.iterfind(".//Detector[@IsActive='1']"):
            band = bands.get(detector.get("Channel"))
            if not band or "1" in (main.get("IsSTEDActive"), scan.get("IsSTEDActive")):
                found.append(optics(**lens))  # Transmitted, non-descanned or STED.
                continue
            wavelength = emission(float(band["LeftWorld"]), float(band["RightWorld"]))
            pinhole = scan.get("PinholeAiry") or main.get("PinholeAiry")
            found.append(optics(mode="confocal", wavelength=wavelength, pinhole=pinhole, **lens))
    return found

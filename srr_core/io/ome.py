"""OME-XML: what it says of an image, and how it changes for that image's result.

The source's own XML is edited rather than rebuilt, so that instruments, stage positions, time
stamps and annotations survive.
"""

import re
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from srr_core.io.image_file import ImageFile
from srr_core.io.units import micrometres, seconds

_TYPES = {"float32": "float", "float64": "double", "bool": "bit"}
_MODES = {
    "WideField": "widefield",
    "LaserScanningConfocalMicroscopy": "confocal",
    "SpinningDiskConfocal": "confocal",
}


def images_of(xml: str) -> list[Element]:
    """Return one document for each image that `xml` describes."""
    root = ElementTree.fromstring(xml)
    shared = [e for e in root if _name(e) in ("Experiment", "Experimenter", "Instrument")]
    notes = root.findall("{*}StructuredAnnotations")
    documents = []
    for image in root.findall("{*}Image"):
        _remove(image, "ROIRef", "ExperimenterGroupRef")
        # The UUID is left out, since it names the source file.
        document = Element(root.tag, {k: v for k, v in root.items() if k != "UUID"})
        document.extend([*shared, image, *notes])
        documents.append(document)
    return documents


def describe(document: Element) -> dict[str, Any]:
    """Return the fields of an `ImageFile` that `document` gives."""
    pixels = _pixels(document)
    down, across = (_length(pixels, f"PhysicalSize{axis}", "µm") for axis in "YX")
    channels = pixels.findall("{*}Channel")
    names = tuple(channel.get("Name", "") for channel in channels)
    aperture = _aperture(document)
    optics = []
    for channel in channels:
        wavelength = _length(channel, "EmissionWavelength", "nm")
        known = {
            "numerical_aperture": aperture,
            "wavelength": wavelength and round(wavelength * 1000, 6),
            "mode": _MODES.get(channel.get("AcquisitionMode", "")),
        }
        optics.append({key: value for key, value in known.items() if value})
    bits = int(pixels.get("SignificantBits", 0))
    return {
        "pixel_size": (down, across) if down and across else None,
        "z_step": _length(pixels, "PhysicalSizeZ", "µm"),
        "time_step": float(pixels.get("TimeIncrement", 0))
        * (seconds(pixels.get("TimeIncrementUnit", "s")) or 0),
        "channel_names": names if any(names) else (),
        "optics": tuple(optics) if any(optics) else (),
        "saturation": 2**bits - 1 if bits and pixels.get("Type", "").startswith("uint") else None,
    }


def steps(xml: str) -> dict[str, Any]:
    """Return the step between slices in micrometres, and that between frames with its unit."""
    pixels = _pixels(ElementTree.fromstring(xml))
    return {
        "PhysicalSizeZ": _length(pixels, "PhysicalSizeZ", "µm"),
        "TimeIncrement": float(pixels.get("TimeIncrement", 0)),
        "TimeIncrementUnit": pixels.get("TimeIncrementUnit", "s"),
    }


def text(document: Element) -> str:
    """Return `document` as XML in ASCII, which is all that a TIFF description may hold."""
    xml = ElementTree.tostring(document, encoding="us-ascii").decode()
    # Readers recognise OME-TIFF by its unprefixed tags, which ElementTree cannot write beside
    # unprefixed attributes. It prefixes the root's namespace as ns0.
    xml = re.sub(r"(</?)ns0:", r"\1", xml).replace("xmlns:ns0=", "xmlns=", 1)
    return f'<?xml version="1.0" encoding="UTF-8"?>{xml}'


def revised(xml: str, image: ImageFile, interleaved: bool) -> str:
    """Return the source's `xml` with the size, type and calibration of `image`."""
    document = ElementTree.fromstring(xml)
    pixels = _pixels(document)
    for index, axis in enumerate("YX"):
        pixels.set(f"Size{axis}", str(image.plane_shape[index]))
        unit = micrometres(pixels.get(f"PhysicalSize{axis}Unit", "µm"))
        if image.pixel_size and unit:
            pixels.set(f"PhysicalSize{axis}", f"{image.pixel_size[index] / unit:.12g}")
        else:
            pixels.attrib.pop(f"PhysicalSize{axis}", None)
    pixels.set("Type", _TYPES.get(image.pixels.dtype.name, image.pixels.dtype.name))
    pixels.set("BigEndian", "false")
    pixels.set("Interleaved", str(interleaved).lower())
    pixels.attrib.pop("SignificantBits", None)  # A sharpened peak may exceed the camera's range.
    _remove(pixels, "TiffData", "BinData", "MetadataOnly")
    pixels.insert(len(pixels.findall("{*}Channel")), Element(pixels.tag[:-6] + "TiffData"))
    return text(document)


def _aperture(document: Element) -> float | None:
    objectives = document.findall("{*}Instrument/{*}Objective")
    used = document.find("{*}Image/{*}ObjectiveSettings")
    if used is not None:
        objectives = [lens for lens in objectives if lens.get("ID") == used.get("ID")]
    return float(objectives[0].get("LensNA", 0)) if len(objectives) == 1 else None


def _length(element: Element, name: str, default_unit: str) -> float | None:
    unit = micrometres(element.get(f"{name}Unit", default_unit)) or 0
    length = float(element.get(name, 0)) * unit
    return length if length > 0 else None


def _pixels(document: Element) -> Element:
    return document.findall("{*}Image/{*}Pixels")[0]


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _remove(parent: Element, *names: str) -> None:
    parent[:] = [child for child in parent if _name(child) not in names]

"""OME-XML: what it says of an image, and how it changes for that image's result.

The source's own XML is edited rather than rebuilt, so that instruments, stage positions, time
stamps and annotations survive.
"""

import math
import re
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import tifffile

from srr_core.errors import SrrError
from srr_core.io.image_file import ImageFile
from srr_core.io.units import micrometres, seconds

_TYPES = {"float32": "float", "float64": "double", "bool": "bit"}
_MODES = {
    "WideField": "widefield",
    "LaserScanningConfocalMicroscopy": "confocal",
    "SpinningDiskConfocal": "confocal",
}
_IMMERSIONS = {"Oil": 1.518, "Water": 1.333, "WaterDipping": 1.333, "Air": 1.0, "Glycerol": 1.47}
_STEPS = {"X": "PhysicalSizeX", "Y": "PhysicalSizeY", "Z": "PhysicalSizeZ", "T": "TimeIncrement"}
_ILLEGAL = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def documents(root: Element) -> list[Element]:
    """Return a document for each image, with its instruments and the annotations that it cites."""
    shared = [e for e in root if name(e) in ("Experiment", "Experimenter", "Instrument")]
    notes = {note.get("ID"): note for note in root.findall("{*}StructuredAnnotations/*")}
    found = []
    for image in root.findall("{*}Image"):
        remove(image, "ROIRef", "ExperimenterGroupRef")
        document = Element(root.tag, root.attrib)
        document.extend([*shared, image])
        cited: dict[str | None, Element] = {}
        waiting = [document]
        while waiting:  # An annotation may cite others.
            for reference in waiting.pop().findall(".//{*}AnnotationRef"):
                if (key := reference.get("ID")) in notes and key not in cited:
                    cited[key] = notes[key]
                    waiting.append(notes[key])
        if cited:
            child(document, "StructuredAnnotations").extend(cited.values())
        found.append(document)
    return found


def described(image: ImageFile, document: Element) -> ImageFile:
    """Add what a document of one image says, and keep the document for the result."""
    pixels = document.find("{*}Image/{*}Pixels")
    if pixels is None:
        return image
    steps = {a: _number(pixels, key) * _unit(pixels, key) for a, key in _STEPS.items()}
    channels, lens = pixels.findall("{*}Channel"), _objective(document)
    optics = []
    for channel in channels:
        nanometres = 1000 * _unit(channel, "EmissionWavelength")
        wavelength = round(_number(channel, "EmissionWavelength") * nanometres, 6)
        known = lens | {
            "wavelength": wavelength,
            "mode": _MODES.get(channel.get("AcquisitionMode", "")),
        }
        optics.append({key: value for key, value in known.items() if value})
    names, colors = tuple(c.get("Name", "") for c in channels), tuple(map(_color, channels))
    bits = min(int(_number(pixels, "SignificantBits")), 64)
    fields: dict[str, Any] = {
        "pixel_size": steps["Y"] and steps["X"] and (steps["Y"], steps["X"]),
        "z_step": steps["Z"],
        "time_step": steps["T"],
        "name": document.findall("{*}Image")[0].get("Name"),
        "channel_names": any(names) and names,
        "channel_colors": any(colors) and colors,
        "optics": any(optics) and tuple(optics),
        "saturation": pixels.get("Type", "").startswith("uint") and 2**bits - 1,
    }
    return replace(image, **{key: value for key, value in fields.items() if value}).inheriting(
        ome=text(document)
    )


def description(image: ImageFile, axes: str) -> str:
    """Return the XML of `image`, stored with these axes: its source's if it has one, revised."""
    if "ome" in image.native and _fits(
        kept := _revised(image.native["ome"], image, axes), image, axes
    ):
        return text(kept)
    return text(_revised(_fresh(image, axes), image, axes))


def _fits(document: Element, image: ImageFile, axes: str) -> bool:
    """Return whether XML lists an image's planes in order. The user may have renamed its axes."""
    pixels = document.findall("{*}Image/{*}Pixels")[0]
    counts = {
        axis: int(pixels.get(f"Size{axis}", 1)) for axis in pixels.get("DimensionOrder", "")[:1:-1]
    }
    counts["C"] = counts.get("C", 1) // image.sizes.get("S", 1)
    leading = [(axis, image.sizes[axis]) for axis in axes if axis not in "YXS"]
    if set(axes) - set("TZCYXS"):  # Annotations divide an axis further.
        return math.prod(counts.values()) == math.prod(count for _, count in leading)
    return [pair for pair in counts.items() if pair[1] != 1] == [p for p in leading if p[1] != 1]


def _revised(xml: str, image: ImageFile, axes: str) -> Element:
    document = ElementTree.fromstring(xml)
    document.attrib.pop("UUID", None)  # It names the source file.
    pixels = document.findall("{*}Image/{*}Pixels")[0]
    if image.pixels.dtype.kind in "ui" and image.pixels.dtype.itemsize == 8:
        raise SrrError("OME-TIFF cannot hold 64-bit integers; end the name in .tif or .zarr")
    pixels.set("Type", _TYPES.get(image.pixels.dtype.name, image.pixels.dtype.name))
    pixels.set("BigEndian", "false")
    pixels.set("Interleaved", str(axes.endswith("S")).lower())
    pixels.attrib.pop("SignificantBits", None)  # A sharpened peak may exceed the camera's range.
    for axis in {"Y", "X", *image.resampling}:
        pixels.set(f"Size{axis}", str(image.sizes.get(axis, 1)))
    if "T" in image.native.get("axes", "") and "T" not in axes:  # The frames were fused.
        pixels.set("SizeT", "1")
    for axis, step in image.spacing.items():
        if not _unit(pixels, key := _STEPS[axis]):
            del pixels.attrib[f"{key}Unit"]
        pixels.set(key, f"{step / _unit(pixels, key):.12g}")
    for axis in image.resampling.keys() - image.spacing.keys():
        pixels.attrib.pop(_STEPS[axis], None)
    # The records of planes that were fused, or that no longer lie where they did, are dropped.
    gone = "Z" * (image.resampling.get("Z", (1,))[0] != 1) + "T" * (pixels.get("SizeT") == "1")
    planes = [p for p in pixels.findall("{*}Plane") if not any(_number(p, f"The{a}") for a in gone)]
    remove(pixels, "TiffData", "BinData", "MetadataOnly", "Plane")
    child(pixels, "TiffData")
    pixels.extend(planes)
    return document


def _fresh(image: ImageFile, axes: str) -> str:
    """Return XML with the channels and optics of an image that came from another format."""
    sizes = image.sizes
    shape = [sizes[axis] for axis in axes] if axes != image.axes else image.pixels.shape
    samples = sizes.get("S", 1)
    separate, contiguous = (1, samples) if axes.endswith("S") else (samples, 1)
    pages = image.size // math.prod(image.plane_shape) // samples
    xml = tifffile.OmeXml(Creator="napari-srr", UUID="0")
    try:
        stored = (pages, separate, 1, *image.plane_shape, contiguous)
        xml.addimage(
            "uint8", shape, stored, axes=named_axes(axes), Name=legal(image.name) or "Image"
        )
    except tifffile.OmeXmlError as error:
        raise SrrError(f"OME-TIFF cannot hold the axes {axes}; end the name in .tif") from error
    document = ElementTree.fromstring(xml.tostring())
    modes = {ours: theirs for theirs, ours in reversed(_MODES.items())}
    channels = document.findall("{*}Image/{*}Pixels/{*}Channel")
    for channel, label in zip(channels, image.channel_names, strict=False):
        channel.set("Name", legal(label))
    for channel, color in zip(channels, image.channel_colors, strict=False):
        if color:
            channel.set("Color", str(int.from_bytes(bytes.fromhex(color[1:] + "FF"), signed=True)))
    for channel, optics in zip(channels, image.optics, strict=False):
        if "wavelength" in optics:
            channel.set("EmissionWavelength", f"{optics['wavelength']:.9g}")
        if optics.get("mode") in modes:
            channel.set("AcquisitionMode", modes[optics["mode"]])
    if image.optics and "numerical_aperture" in (lens := image.optics[0]):
        element = document.findall("{*}Image")[0]
        instrument = child(document, "Instrument", 0, ID="Instrument:0")
        child(instrument, "Objective", ID="Objective:0", LensNA=f"{lens['numerical_aperture']:.9g}")
        child(element, "InstrumentRef", 0, ID="Instrument:0")
        settings = child(element, "ObjectiveSettings", 1, ID="Objective:0")
        if "refractive_index" in lens:
            settings.set("RefractiveIndex", f"{lens['refractive_index']:.9g}")
    return text(document)


def named_axes(axes: str) -> str:
    """Give each axis that OME does not know the first of T, Z and C that is free, if any is."""
    free = [letter for letter in "TZC" if letter not in axes]
    return "".join(axis if axis in "TZCYXS" or not free else free.pop(0) for axis in axes)


def text(document: Element) -> str:
    """Return `document` as XML in ASCII, which is all that a TIFF description may hold."""
    xml = ElementTree.tostring(document, encoding="us-ascii").decode()
    # Readers recognise OME-TIFF by its unprefixed tags, which ElementTree cannot write beside
    # unprefixed attributes. It prefixes the root's namespace as ns0.
    if xml.startswith("<ns0:"):
        xml = re.sub(r"(</?)ns0:", r"\1", xml).replace("xmlns:ns0=", "xmlns=", 1)
    return f'<?xml version="1.0" encoding="UTF-8"?>{xml}'


def legal(words: str) -> str:
    """Return text without the control characters that XML forbids."""
    return _ILLEGAL.sub("", words)


def name(element: Element) -> str:
    """Return an element's tag without its namespace."""
    return element.tag.rpartition("}")[2]


def child(parent: Element, tag: str, at: int | None = None, /, **attributes: str) -> Element:
    """Add an element in its parent's namespace, at the end unless `at` says where."""
    element = Element(parent.tag.removesuffix(name(parent)) + tag, attributes)
    parent.insert(len(parent) if at is None else at, element)
    return element


def remove(parent: Element, *names: str) -> None:
    """Remove the children that have one of these names."""
    parent[:] = [element for element in parent if name(element) not in names]


def _objective(document: Element) -> dict[str, Any]:
    objectives = document.findall("{*}Instrument/{*}Objective")
    used, index = document.find("{*}Image/{*}ObjectiveSettings"), 0.0
    if used is not None:
        objectives = [lens for lens in objectives if lens.get("ID") == used.get("ID")]
        index = _number(used, "RefractiveIndex")
    if len(objectives) != 1:
        return {}
    index = index or _IMMERSIONS.get(objectives[0].get("Immersion", ""), 0)
    return {"numerical_aperture": _number(objectives[0], "LensNA"), "refractive_index": index}


def _color(channel: Element) -> str:
    """Return "#RRGGBB" from OME's RGBA in a signed integer."""
    packed = re.fullmatch(r"-?\d{1,10}", channel.get("Color", ""))
    return f"#{int(packed[0]) % 2**32 >> 8:06X}" if packed else ""


def _number(element: Element, key: str) -> float:
    """Return a positive attribute, or 0 if it is absent or makes no sense."""
    try:
        value = float(element.get(key, 0))
    except ValueError:
        return 0.0
    return value if 1e-12 < value < 1e12 else 0.0


def _unit(element: Element, key: str) -> float:
    """Return the unit of an attribute in micrometres or seconds, or 0 if it is neither."""
    if key == "TimeIncrement":
        return seconds(element.get(f"{key}Unit", "s")) or 0
    return micrometres(element.get(f"{key}Unit", "nm" if "Wave" in key else "µm")) or 0

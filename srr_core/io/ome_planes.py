"""Which planes of which OME images a file holds.

The images of an OME-TIFF may be spread over several files, and an acquisition may have stopped
early. Each image is cut down to what is in this file, so that tifffile opens no other.
"""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import tifffile

from srr_core.io import ome

type Planes = dict[tuple[int, ...], int]
"""The page of each plane, by its indices in the image's dimension order, slowest first."""


@dataclass(frozen=True)
class Part:
    """One image, as far as a file holds it."""

    document: Element
    """OME-XML that describes it alone."""
    notices: tuple[str, ...]


def images_in(tiff: tifffile.TiffFile, path: Path) -> tuple[list[Part], str | None]:
    """Return a file's OME images, and the XML for tifffile if it accounts for the file's pages."""
    if not tiff.pages.first.is_ome:
        return [], None
    root = ElementTree.fromstring(ome.legal(tiff.pages.first.description))
    uuid, pages = root.get("UUID"), len(tiff.pages)
    if (link := root.find("{*}BinaryOnly")) is not None:
        root = _companion(path.parent / Path(link.get("MetadataFile", "")).name)
    documents = ome.documents(root)
    images = [document.findall("{*}Image")[0] for document in documents]
    planes = [_planes(image, uuid, path.name, pages) for image in images]
    parts, used, located = [], set(), Element(root.tag)
    for document, image, own in zip(documents, images, planes, strict=True):
        if own or not any(planes):
            notices = _cut_down(image, own, tiff) if own else None
            parts.append(Part(document, notices or ()))
            located.append(image)
            used |= set(own.values()) if notices is not None else set()
    # A page that no image claims may be a thumbnail. If it is a plane, the XML would lose it.
    unclaimed = next((page for page in range(pages) if page not in used), None)
    if unclaimed is not None and tiff.pages[unclaimed].shape == tiff.pages.first.shape:
        return parts, None
    located.extend(root.findall("{*}StructuredAnnotations"))
    return parts, ome.text(located) if used else None


def _companion(path: Path) -> Element:
    """Return the XML that a BinaryOnly file points to, if it lies in the same folder."""
    if not path.is_file():
        return Element("OME")
    if path.suffix.lower() not in (".tif", ".tiff"):
        return ElementTree.parse(path).getroot()
    with tifffile.TiffFile(path) as tiff:
        return ElementTree.fromstring(ome.legal(tiff.pages.first.description))


def _dimensions(pixels: Element) -> tuple[str, list[int]]:
    """Return the leading axes, slowest first, and the number of planes along each."""
    axes = pixels.get("DimensionOrder", "XYCZT")[:1:-1]
    if sorted(axes) != ["C", "T", "Z"]:
        raise ValueError("its OME DimensionOrder is not valid")
    first = pixels.find("{*}Channel")
    samples = max(int(first.get("SamplesPerPixel", 1)), 1) if first is not None else 1
    return axes, [
        max(int(pixels.get(f"Size{a}", 1)) // (samples if a == "C" else 1), 1) for a in axes
    ]


def _planes(image: Element, uuid: str | None, filename: str, pages: int) -> Planes:
    planes: Planes = {}
    for pixels in image.findall("{*}Pixels")[:1]:
        axes, (_, middle, inner) = _dimensions(pixels)
        for data in pixels.findall("{*}TiffData"):
            # A file keeps its UUID when it is renamed, so the name decides only without one.
            if (owner := data.find("{*}UUID")) is not None and (
                (owner.text or "").strip().lower() != uuid.strip().lower()
                if uuid
                else owner.get("FileName") != filename
            ):
                continue
            start = int(data.get("IFD", 0))
            count = int(data.get("PlaneCount", data.get("NumPlanes", 0)))
            count = count or (1 if "IFD" in data.attrib else pages)
            a, b, c = (int(data.get(f"First{axis}", 0)) for axis in axes)
            for page in range(max(start, 0), min(start + count, pages)):
                planes[a, b, c] = page
                carry, c = divmod(c + 1, inner)
                carry, b = divmod(b + carry, middle)
                a += carry
    return planes


def _cut_down(image: Element, planes: Planes, tiff: tifffile.TiffFile) -> tuple[str, ...] | None:
    """Edit an image to span just `planes`. Return notices, or None if they form no block."""
    pixels = image.findall("{*}Pixels")[0]
    axes, declared = _dimensions(pixels)
    found = [sorted(set(indices)) for indices in zip(*planes, strict=True)]
    # Slices and frames keep their spacing, so one that is missing leaves a gap.
    spans = [len(i) if a == "C" else i[-1] - i[0] + 1 for a, i in zip(axes, found, strict=True)]
    if math.prod(spans) > 2 * len(planes):
        return None
    kept = [i if a == "C" else range(i[0], i[-1] + 1) for a, i in zip(axes, found, strict=True)]
    places = [{index: place for place, index in enumerate(indices)} for indices in kept]
    channels, records = pixels.findall("{*}Channel"), pixels.findall("{*}Plane")
    ome.remove(pixels, "Channel", "TiffData", "BinData", "MetadataOnly", "Plane")
    page = tiff.pages.get(min(planes.values())).aspage()  # Its tags overrule the XML.
    pixels.attrib.update(SizeX=str(page.imagewidth), SizeY=str(page.imagelength))
    for index in kept[axes.index("C")]:
        if 0 <= index < len(channels):
            pixels.append(channels[index])
        else:
            ome.child(pixels, "Channel", ID=f"Channel:new:{index}")
        pixels[-1].set("SamplesPerPixel", str(page.samplesperpixel))
    for axis, count in zip(axes, spans, strict=True):
        pixels.set(f"Size{axis}", str(count * page.samplesperpixel if axis == "C" else count))
    for index in itertools.product(*kept):
        if index in planes:
            first = {f"First{a}": str(p[i]) for a, p, i in zip(axes, places, index, strict=True)}
            ome.child(pixels, "TiffData", IFD=str(planes[index]), **first)
    for plane in records:
        index = tuple(int(plane.get(f"The{axis}", 0)) for axis in axes)
        if index in planes:
            for axis, place, k in zip(axes, places, index, strict=True):
                plane.set(f"The{axis}", str(place[k]))
            pixels.append(plane)
    notices = []
    if math.prod(spans) < math.prod(declared):
        notices.append("This is part of a larger OME-TIFF image; only its own planes were read.")
    if missing := math.prod(spans) - len(planes):
        notices.append(f"{missing} of its planes were never written, and are NaN.")
    return tuple(notices)

"""The OME-Zarr metadata of a result: axes, channels, and a place that is the input's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from yaozarrs import v04, v05

from srr_core.errors import SrrError
from srr_core.io import ome
from srr_core.io.image_file import ImageFile
from srr_core.io.tiff_writer import fresh_ome
from srr_core.io.zarr_reader import OWN_FORMAT, OWN_KEY

_ORDER = "TCZYX"
_TYPES = {"T": "time", "C": "channel"}
_COLOURS = ("FF0000", "00FF00", "0000FF", "FFFFFF")
_TIME_UNITS = {"ms": "millisecond", "s": "second", "min": "minute", "h": "hour"}


def zarr_format(source: ImageFile) -> int:
    """Return the zarr format of a result: 2 for an OME-Zarr 0.4 source, and else 3, for 0.5."""
    return 2 if source.native.get("ngff", {}).get("version") == "0.4" else 3


def letters(source: ImageFile) -> str:
    """Return what each of the image's axes becomes in OME-Zarr. An unnamed one gets a free role."""
    named = source.axes.replace("S", "C").replace("E", "C")
    if "ngff" in source.native:
        return named.replace("Q", "C")
    free = [letter for letter in "TZC" if letter not in named]
    free = sorted(free[: sum(letter not in _ORDER for letter in named)], key=_ORDER.index)
    found = "".join(a if a in _ORDER or not free else free.pop(0) for a in named)
    if len(set(found) & set(_ORDER)) < len(found):
        raise SrrError(f"OME-Zarr cannot hold the axes {source.axes}; end the name in .tif")
    return found


def axis_order(source: ImageFile) -> list[int]:
    """Return the image's axes in the order in which OME-Zarr stores them."""
    roles = letters(source)
    return sorted(range(len(roles)), key=lambda axis: _ORDER.index(roles[axis]))


def axis_names(source: ImageFile) -> list[str]:
    """Return the names of the stored axes."""
    return [axis["name"] for axis in _placement(source)["axes"]]


def attributes(
    source: ImageFile, made: ImageFile, scale: Sequence[float], offset: Sequence[float],
    levels: int, *, labels: bool, window: tuple[float, float],
) -> dict[str, Any]:  # fmt: skip
    """Return the attributes of the group that holds `made`, as levels that each halve it.

    The first pixel of `source` is centred on `offset` in `made`, which is `scale` times as dense.
    `window` is the range to display where the source gives none for this quantity.
    """
    place = _placement(source)
    step = np.divide(place["scale"][-2:], scale)
    first = np.subtract(place["translation"][-2:], step * offset)
    datasets = []
    for level in range(levels):
        # A mean lies between its pixels, and a label stays on the first of them.
        shift = first + step * (2**level - 1) / 2 * (not labels)
        steps = [
            {"type": "scale", "scale": [*place["scale"][:-2], *step * 2**level]},
            {"type": "translation", "translation": [*place["translation"][:-2], *shift]},
        ]
        datasets.append({"path": str(level), "coordinateTransformations": steps})
    pyramid = {
        "name": place.get("name"),
        "axes": place["axes"],
        "datasets": datasets,
        "coordinateTransformations": place.get("outer") or None,
        "type": "nearest" if labels else "mean",
    }
    old = zarr_format(source) == 2
    checked = (v04 if old else v05).Image.model_validate({"multiscales": [pyramid]})
    metadata = checked.model_dump(mode="json", exclude_none=True)
    if labels:
        metadata["image-label"] = {"version": "0.4"} if old else {}
    else:
        metadata["omero"] = made.native.get("ngff", {}).get("omero") or _display(source, window)
    own = {"format": OWN_FORMAT, "recipe": made.recipe, "stamp": made.stamp}
    return {**(metadata if old else {"ome": metadata}), OWN_KEY: own}


def _placement(source: ImageFile) -> dict[str, Any]:
    """Return the source's axes, scale and translation, in the stored order."""
    place = dict(source.native.get("ngff") or _from_tiff(source))
    if source.pixel_size != place.get("pixel_size"):  # The user has given another.
        last = [axis | {"unit": "micrometer"} for axis in place["axes"][-2:]]
        factors = place["outer"][0]["scale"][-2:] if place.get("outer") else 1
        scale = np.divide(source.pixel_size or 1, factors)
        shift = np.multiply(place["translation"][-2:], scale) / place["scale"][-2:]
        for key, values in (("axes", last), ("scale", scale), ("translation", shift)):
            place[key] = [*place[key][:-2], *values]
    return place


def _from_tiff(source: ImageFile) -> dict[str, Any]:
    xml = source.native.get("ome")
    known = ome.steps(xml) if xml else fresh_ome(source, source.axes)
    down, across = source.pixel_size or (None, None)
    steps = {
        "T": known.get("TimeIncrement"),
        "Z": known.get("PhysicalSizeZ"),
        "Y": down,
        "X": across,
    }
    units = {"T": _TIME_UNITS.get(known.get("TimeIncrementUnit", "s"))}
    stored = sorted(letters(source), key=_ORDER.index)
    axes = [
        {"name": letter.lower(), "type": _TYPES.get(letter, "space")}
        | ({"unit": units.get(letter, "micrometer")} if steps.get(letter) else {})
        for letter in stored
    ]
    scale = [steps.get(letter) or 1.0 for letter in stored]
    shift = [source.origin.get(letter, 0.0) for letter in stored]
    return {"axes": axes, "scale": scale, "translation": shift, "pixel_size": source.pixel_size}


def _display(source: ImageFile, window: tuple[float, float]) -> dict[str, Any]:
    roles = letters(source)
    count = source.pixels.shape[roles.index("C")] if "C" in roles else 1
    rgb = source.color and count > 2
    names = ("red", "green", "blue", "alpha") if rgb else source.channel_names
    low, high = window
    return {
        "channels": [
            {
                "label": names[k] if k < len(names) else f"channel {k + 1}",
                "color": _COLOURS[k % 4 if rgb or (count > 1 and not source.color) else -1],
                "active": not (source.color and k == count - 1 and count % 2 == 0),
                "window": {"min": low, "max": high, "start": low, "end": high},
            }
            for k in range(count)
        ]
    }

"""The OME-Zarr metadata of an image: its axes, its channels, and its place."""

from typing import Any, Literal

from yaozarrs import v04, v05

from srr_core.errors import SrrError
from srr_core.io import ome, record
from srr_core.io.image_file import ImageFile
from srr_core.io.units import micrometres, seconds
from srr_core.io.zarr_reader import AXIS_TYPES, OWN_FORMAT, OWN_KEY

_ORDER = "TCZYX"
_COLOURS = ("#FF0000", "#00FF00", "#0000FF", "#FFFFFF")


def zarr_format(image: ImageFile) -> Literal[2, 3]:
    """Return 2, for OME-Zarr 0.4, if the source was no newer than that, and else 3, for 0.5."""
    return 2 if image.native.get("ngff", {}).get("version", "0.5") < "0.5" else 3


def axis_order(image: ImageFile) -> list[int]:
    """Return the image's axes in the order in which OME-Zarr stores them."""
    roles = _roles(image)
    return sorted(range(len(roles)), key=lambda axis: _ORDER.index(roles[axis]))


def axes(image: ImageFile) -> list[tuple[dict[str, Any], float, float]]:
    """Return each stored axis's description, its step, and the centre of its first pixel."""
    found, roles = [], _roles(image)
    for index in axis_order(image):
        letter, name = image.axes[index], roles[index].lower()
        fresh = {"name": name, "type": AXIS_TYPES[name]}
        axis, step = image.native.get("ngff", {}).get("axes", {}).get(letter, (fresh, 1.0))
        at = image.origin.get(letter, 0.0)
        if spacing := image.spacing.get(letter):
            convert, default = (seconds, "second") if letter == "T" else (micrometres, "micrometer")
            axis = axis if convert(axis.get("unit")) else axis | {"unit": default}
            step, at = spacing / (convert(axis["unit"]) or 1), at / spacing
        else:
            step /= image.resampling.get(letter, (1.0,))[0]
        found.append((axis, step, at * step))
    return found


def attributes(image: ImageFile, levels: int, window: tuple[float, float]) -> dict[str, Any]:
    """Return the attributes of the group that holds an image, as levels that each halve it.

    `window` is the range to display where the source gives none.
    """
    described, steps, firsts = zip(*axes(image), strict=True)
    datasets = []
    for level in range(levels):
        scale, shift = list(steps), list(firsts)
        for axis in (-2, -1):  # A mean lies between its pixels, and a label on the first of them.
            shift[axis] += steps[axis] * (2**level - 1) / 2 * (not image.labels)
            scale[axis] *= 2**level
        changes = [{"type": "scale", "scale": scale}, {"type": "translation", "translation": shift}]
        datasets.append({"path": str(level), "coordinateTransformations": changes})
    pyramid = {"name": image.name or None, "axes": list(described), "datasets": datasets}
    pyramid["type"] = "nearest" if image.labels else "mean"
    old = zarr_format(image) == 2
    checked = (v04 if old else v05).Image.model_validate({"multiscales": [pyramid]})
    metadata = checked.model_dump(mode="json", exclude_none=True)
    if image.labels:  # Its source image lies elsewhere now.
        kept = {k: v for k, v in image.native.get("image-label", {}).items() if k != "source"}
        metadata["image-label"] = kept | ({"version": "0.4"} if old else {})
    else:
        metadata["omero"] = image.native.get("omero") or _display(image, window)
    own = {"format": OWN_FORMAT, **record.texts(image)}
    return {**(metadata if old else {"ome": metadata}), OWN_KEY: own}


def _roles(image: ImageFile) -> str:
    """Return what each of the image's axes becomes. An unnamed one gets a free role."""
    named = image.axes.replace("S", "C").replace("E", "C")
    roles = named.replace("Q", "C") if "ngff" in image.native else ome.named_axes(named)
    if len(set(roles) & set(_ORDER)) < len(roles):
        raise SrrError(f"OME-Zarr cannot hold the axes {image.axes}; end the name in .tif")
    return roles


def _display(image: ImageFile, window: tuple[float, float]) -> dict[str, Any]:
    count = dict(zip(_roles(image), image.pixels.shape, strict=True)).get("C", 1)
    rgb = image.color and count > 2
    names = dict(enumerate(("red", "green", "blue", "alpha") if rgb else image.channel_names))
    colors, distinct = dict(enumerate(image.channel_colors)), rgb or (count > 1 and not image.color)
    low, high = window
    return {
        "channels": [
            {
                "label": names.get(k) or f"channel {k + 1}",
                "color": (colors.get(k) or _COLOURS[k % 4 if distinct else -1])[1:],
                "active": not (image.color and k == count - 1 and count % 2 == 0),
                "inverted": image.white_is_zero,
                "window": {"min": low, "max": high, "start": low, "end": high},
            }
            for k in range(count)
        ]
    }

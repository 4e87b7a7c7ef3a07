"""What this program records in a file, beyond what the format itself has a place for."""

import json
from collections.abc import Mapping
from dataclasses import replace

from srr_core.io.image_file import ImageFile

_FIELDS_FORMAT = 1


def texts(image: ImageFile) -> dict[str, str]:
    """Return any of "recipe", "stamp" and "fields", which is JSON."""
    fields = {
        "origin": dict(image.origin),
        "optics": [dict(channel) for channel in image.optics],
        "channel_colors": image.channel_colors,
        "labels": image.labels,
        "nodata": image.nodata,
    }
    fields = {key: value for key, value in fields.items() if value not in (None, (), [], {})}
    text = json.dumps({"format": _FIELDS_FORMAT, **fields}, default=float) if fields else None
    found = {"recipe": image.recipe, "stamp": image.stamp, "fields": text}
    return {key: value for key, value in found.items() if value}


def restored(image: ImageFile, found: Mapping[str, str]) -> ImageFile:
    """Return `image` with what `texts` recorded."""
    fields = json.loads(found.get("fields", "{}"))
    fields = fields if fields.get("format") == _FIELDS_FORMAT else {}
    return replace(
        image,
        recipe=found.get("recipe"),
        stamp=found.get("stamp"),
        origin=fields.get("origin", image.origin),
        optics=tuple(fields.get("optics", image.optics)),
        channel_colors=tuple(fields.get("channel_colors", image.channel_colors)),
        labels=fields.get("labels", image.labels),
        nodata=fields.get("nodata", image.nodata),
    )

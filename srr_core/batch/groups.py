"""Which images of a batch share one estimate of noise and blur, and that estimate."""

import itertools
import math
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from srr_core.api import estimate
from srr_core.batch.items import Item
from srr_core.batch.names import channel_in_name
from srr_core.batch.settings import Settings
from srr_core.batch.work import holds_labels
from srr_core.errors import SrrError
from srr_core.io.image_file import ImageFile
from srr_core.model.estimate import Estimate

MAX_SAMPLED_FILES = 16


def checked_pattern(group_by: str | None) -> str | None:
    """Refuse what is neither "channel" nor a regular expression."""
    try:
        re.compile(group_by or "")
    except (re.PatternError, TypeError) as error:
        raise SrrError(f'group_by must be "channel" or a regular expression ({error})') from None
    return group_by or None


def group_of(item: Item, settings: Settings) -> Hashable | None:
    """Return what the images that share their estimates with this one have in common."""
    image, sharing = item.image, settings.estimates
    unknown = sharing == "auto" and not (image.pixel_size or settings.group_by)
    if sharing == "separate" or unknown or settings.recipe.estimates:
        return None
    shape, axis = image.pixels.shape, image.channel_axis
    channels = shape[:-2] if image.unnamed_axes else axis is not None and (axis, shape[axis])
    kind = (image.pixels.dtype.name, channels, image.color and shape[-1], "Z" in image.axes)
    if sharing == "shared" and not settings.group_by:
        return kind
    spacing = [f"{image.spacing.get(axis, 0):.3e}" for axis in "ZYX"]
    alike = (*kind, *spacing, repr(image.optics), _channel(item, settings.group_by))
    return alike if settings.group_by else (*alike, image.plane_shape)


def _channel(item: Item, group_by: str | None) -> Hashable:
    """Return an image's channel, by the user's pattern, or by its metadata and its name."""
    if group_by not in (None, "channel"):
        found = re.search(group_by, item.source.as_posix())
        return found and (found.groups() or found[0])
    # ImageJ's slice labels, which pass for names, often differ in each file.
    names = () if "imagej" in item.image.native else item.image.channel_names
    return names, item.image.channel_axis is None and channel_in_name(item.source)


def shared_estimates(items: Sequence[Item], settings: Settings) -> tuple[Estimate, ...]:
    """Estimate noise and blur from files spread evenly over a group. Bad ones are passed over."""

    def usable(candidates: Iterable[Item]) -> Iterator[ImageFile]:
        for item in candidates:
            with suppress(SrrError):  # Its own turn will name the fault.
                image = item.image.loaded(lazily=True)
                if not holds_labels(image, settings):
                    yield image

    parts = np.array_split(np.arange(len(items)), min(len(items), MAX_SAMPLED_FILES))
    images = (i for part in parts for i in itertools.islice(usable(items[int(k)] for k in part), 1))
    first = next(images, None)
    if first is None:
        return ()
    images = itertools.chain([first], images)  # type: ignore[assignment]
    return estimate(images, recipe=settings.recipe, **settings.arguments).estimates


def serves(
    shared: Sequence[Estimate], own: Sequence[Estimate], item: Item, settings: Settings
) -> bool:
    """Return whether an image takes its group's estimates: if so asked, or if its noise agrees."""
    pixels, pairs = math.prod(item.image.plane_shape), zip(shared, own, strict=False)
    return settings.always_shares or all(a.agrees_with(b, pixels) for a, b in pairs)

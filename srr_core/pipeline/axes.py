"""Which axes of an image are solved together, which one by one, and which holds the channels."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from srr_core.errors import SrrError
from srr_core.io.arrays import given_order
from srr_core.io.image_file import ImageFile
from srr_core.pipeline.options import Metadata

type Index = tuple[int, ...]
"""The place of a plane, or of a volume, on the leading axes."""


@dataclass(frozen=True)
class Axes:
    """An array's axes besides the spatial ones: the leading ones, and colour, which comes last."""

    leading: tuple[int, ...]
    samples: tuple[int, ...]
    z: int | None = None
    """In a volume, how many leading axes come before z. Those after it are as C is in ZCYX."""

    @property
    def count(self) -> int:
        """The number of planes or volumes."""
        return math.prod(self.leading)

    def arranged(self, leading: Sequence[Any], spatial: Iterable[Any]) -> tuple[Any, ...]:
        """Put an item for each leading and each spatial axis into the array's own order."""
        if self.z is None:
            return (*leading, *spatial)
        z, *plane = spatial
        return (*leading[: self.z], z, *leading[self.z :], *plane)

    def separated(self, items: Sequence[Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Undo `arranged`."""
        if self.z is None:
            return tuple(items[:-2]), tuple(items[-2:])
        return (*items[: self.z], *items[self.z + 1 : -2]), (items[self.z], *items[-2:])

    def along(self, axis: int | None, index: Index) -> int:
        """Return where a plane or volume lies along one of the array's axes, or 0 for None."""
        return 0 if axis is None else int(self.arranged(index, (0, 0))[axis])

    def shape(self, spatial: Iterable[int]) -> tuple[int, ...]:
        """Return the shape of an array with these spatial sizes."""
        return (*self.arranged(self.leading, spatial), *self.samples)


def described(data: Any, metadata: Metadata) -> tuple[ImageFile, int | str | None]:
    """Return `data` as an image, and its channel axis: a leading one, None, or "auto"."""
    known: dict[str, Any] = dict(metadata)
    axis = known.pop("channel_axis", "auto")
    known["optics"] = tuple(known.get("optics") or ()) or None
    if isinstance(axis, int):
        return _with_channel_axis(data, axis, known)
    image = ImageFile.of(data, **known)
    return image, image.channel_axis if axis == "auto" and not image.unnamed_axes else axis


def _with_channel_axis(data: Any, axis: int, known: dict[str, Any]) -> tuple[ImageFile, int | None]:
    """Do as `described`, for the user's `axis`, which counts the axes in the order given."""
    count = len(ImageFile.of(data, known.get("axes"), color=bool(known.get("color"))).axes)
    if not (count > 2 and -count <= axis < count):
        raise SrrError(
            f"channel_axis is {axis}, but an image of {count} axes has no channels there"
        )
    axis %= count
    if axis >= count - 2 and known.get("color") is None:
        known["color"] = False
    image = ImageFile.of(data, **known)
    given = image.native.get("axes", image.axes)
    if given[axis] == "S" and known.get("color"):
        return image, image.channel_axis
    if given[axis] in "YX" or (given[axis] == "S" and image.color):
        others = ("YXS" if known.get("color") else "YX").rjust(count - 1, "Q")
        given = known["axes"] = others[:axis] + "C" + others[axis:]
        image = ImageFile.of(data, **known | {"color": None})
    return image, given_order(image.axes, given)[axis]

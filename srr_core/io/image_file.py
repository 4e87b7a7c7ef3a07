"""An image with all that its file says about it, whatever the format."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from srr_core.model.arrays import Array

MICROMETRES = {
    "pm": 1e-6,
    "å": 1e-4,
    "nm": 1e-3,
    **dict.fromkeys(["µm", "\N{GREEK SMALL LETTER MU}m", "um", "micron", "microns"], 1.0),
    **dict.fromkeys(["micrometer", "micrometre"], 1.0),
    "mm": 1e3,
    "cm": 1e4,
    "m": 1e6,
    "meter": 1e6,
    "in": 25400.0,
    "inch": 25400.0,
}
"""The length of each unit that files name, by its name in lower case."""


@dataclass(frozen=True)
class Unread:
    """Pixels that a header promises and that nothing has decoded yet."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[], Array]
    part: Callable[[tuple[slice, ...]], Array] | None = None
    """Reads a box, given a slice for each axis, if the format can do so without the rest."""
    coarser: Callable[[], Iterable[Unread]] = tuple
    """Opens the smaller levels of a pyramid, if the file has one."""


@dataclass(frozen=True)
class ImageFile:
    """Pixels, and what their file says about them."""

    pixels: Any
    """An array in the file's own type. From `open_images`, only its `shape` and `dtype`."""
    axes: str = "YX"
    """A letter for each axis, as in tifffile. It ends in "YX", or in "YXS" for colour."""
    pixel_size: tuple[float, float] | None = None
    """Down and across, in micrometres, if the file is calibrated."""
    channel_names: tuple[str, ...] = ()
    optics: tuple[Mapping[str, Any], ...] = ()
    """For each channel, any of "numerical_aperture", "wavelength" (nm) and "mode"."""
    saturation: float | None = None
    """The value at which pixels clip, from the metadata or else from an integer type."""
    icc_profile: bytes | None = None
    recipe: str | None = None
    """The TOML of the run that made this image."""
    stamp: str | None = None
    """Identifies that run's input and settings, so that a batch can tell what is done."""
    resolution: tuple[float, float] | None = None
    """Pixels per unit, down and across, as the file states it. It may be a mere print size."""
    resolution_unit: str | None = None
    origin: tuple[float, float] | None = None
    """Where the calibrated coordinates are zero, in pixels from the top left corner."""
    native: Mapping[str, Any] = field(default_factory=dict)
    """Metadata that only its own format understands, and that a result inherits."""
    notices: tuple[str, ...] = ()
    """What reading had to convert or leave out."""

    @property
    def color(self) -> bool:
        """Whether the last axis is grey and alpha, RGB, or RGBA."""
        return self.axes.endswith("S")

    @property
    def channel_axis(self) -> int | None:
        """The leading axis whose planes are different channels, if there is one."""
        leading = self.axes[: self.axes.index("Y")]
        return next((leading.index(axis) for axis in "CSE" if axis in leading), None)

    @property
    def unnamed_axes(self) -> bool:
        """Whether the file leaves open which axis, if any, holds channels."""
        return self.channel_axis is None and bool(set(self.axes) & set("QI"))

    @property
    def plane_shape(self) -> tuple[int, int]:
        """The number of rows and columns."""
        rows = self.axes.index("Y")
        return self.pixels.shape[rows], self.pixels.shape[rows + 1]

    @property
    def size(self) -> int:
        """The number of values, over all planes and colours."""
        return math.prod(self.pixels.shape)

    def packed_top(self, dtype: np.dtype[Any]) -> int | None:
        """Return the largest value if this is written with fewer bits than `dtype` has."""
        bits: int = self.native.get("bits", 0)
        packed = bits and dtype.kind == "u" and 0 < 8 * dtype.itemsize - bits < 8
        return (1 << bits) - 1 if packed else None

    def resampled(self, pixels: Array, scale: tuple[float, float]) -> ImageFile:
        """Return the same field of view in `pixels`, which are `scale` times as dense."""

        def times(pair: tuple[float, float] | None, power: int) -> tuple[float, float] | None:
            return pair and (pair[0] * scale[0] ** power, pair[1] * scale[1] ** power)

        return replace(
            self,
            pixels=pixels,
            pixel_size=times(self.pixel_size, -1),
            resolution=times(self.resolution, 1),
            origin=times(self.origin, 1),
            recipe=None,
            stamp=None,
            notices=(),
        )

    def measurement(self, pixels: Array) -> ImageFile:
        """Return another quantity on this grid: calibrated alike, but not displayed alike."""
        axes = self.axes[: pixels.ndim]
        if axes.endswith("S"):  # Each colour's values are a channel of numbers, not a picture.
            pixels, axes = np.moveaxis(pixels, -1, -3), axes[:-3] + "SYX"
            axes = axes if "C" in axes else axes.replace("S", "C")
        imagej = self.native.get("imagej", {})
        kept = {key: imagej[key] for key in imagej.keys() & _IMAGEJ_CALIBRATION}
        native = {"imagej": kept} if imagej else {}
        native["orientation"] = self.native.get("orientation", 1)
        return replace(
            self, pixels=pixels, axes=axes, saturation=None, icc_profile=None, native=native
        )


_IMAGEJ_CALIBRATION = {"unit", "yunit", "zunit", "spacing", "finterval", "tunit"}

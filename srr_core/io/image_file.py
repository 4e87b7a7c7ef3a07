"""The one image type: pixels, named axes, spacing and optics, from a file, a layer or an array."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from srr_core.errors import SrrError
from srr_core.io import arrays
from srr_core.model.arrays import chunked, is_dask


@dataclass(frozen=True)
class ImageFile:
    """Pixels, and what is known about them. Lengths are in micrometres, and times in seconds.

    `ImageFile.of` builds one from an array with its axes in any order.
    """

    pixels: Any
    """An array in the source's own type. From `open_images`, one that is decoded on demand."""
    axes: str = "YX"
    """A letter for each axis, as in tifffile: T, Z, C, and Q for an axis that has no name. It
    ends in "YX", or in "YXS" for colour."""
    pixel_size: tuple[float, float] | None = None
    """Along y and x, if the image is calibrated."""
    channel_names: tuple[str, ...] = ()
    optics: tuple[Mapping[str, Any], ...] = ()
    """For each channel, any of "numerical_aperture", "wavelength" (of emission, in nm), "mode"
    ("widefield" or "confocal"), "refractive_index" (of the immersion) and "pinhole" (its
    diameter in Airy units)."""
    saturation: float | None = None
    """The value at which pixels clip, from the metadata or else from an integer type."""
    icc_profile: bytes | None = None
    recipe: str | None = None
    """The TOML of the run that made this image."""
    _: KW_ONLY
    z_step: float | None = None
    time_step: float | None = None
    origin: Mapping[str, float] = field(default_factory=dict)
    """By axis, where the first pixel's centre lies, as napari's `translate` has it. It is in
    pixels along an axis that has no spacing, and 0 along one that is left out."""
    channel_colors: tuple[str, ...] = ()
    """For each channel "#RRGGBB", or "" if it has none."""
    name: str = ""
    """Of the scene or position, in a file that has several."""
    labels: bool | None = None
    """Whether the values are object numbers, if the source says."""
    nodata: float | None = None
    """The value that stands for a missing pixel in the file."""
    stamp: str | None = None
    """Identifies the input and settings of a run, so that a batch can tell what is done."""
    resolution: tuple[float, float] | None = None
    """Pixels per unit along y and x, as the file states it. It may be a mere print size."""
    resolution_unit: str | None = None
    native: Mapping[str, Any] = field(default_factory=dict)
    """Metadata that only its own format understands, and that a result inherits."""
    resampling: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """By axis, (factor, offset): pixel i of the image that `native` describes is centred on
    `factor * i + offset` of this one."""
    notices: tuple[str, ...] = ()
    """What reading had to convert or leave out."""

    def __post_init__(self) -> None:
        if not self.axes.endswith(("YX", "YXS")):
            raise SrrError(f"the axes {self.axes} must end in YX or YXS; ImageFile.of reorders")

    @classmethod
    def of(
        cls, data: Any, axes: str | None = None, *, color: bool | None = None, **known: Any
    ) -> ImageFile:
        """Return the image in an array, tensor, xarray, bioio image or `ImageFile`.

        Nothing is read or copied. `axes` may be in any order, and `as_given` restores it.
        Without them, the last two axes are the picture, or those before the last if `color`.
        `known` are fields that override the data's own unless they are None; `pixel_size` may be
        one number, (y, x) or (z, y, x).

        >>> image = ImageFile.of(np.zeros((40, 48, 2)), "YXC", pixel_size=0.1)
        >>> image.axes, image.pixels.shape, image.spacing
        ('CYX', (2, 40, 48), {'Y': 0.1, 'X': 0.1})
        """
        if isinstance(data, ImageFile):
            fields = dict(vars(data))
            if color is not None and color != data.color and not axes:
                fields["axes"] = None
        else:
            fields = arrays.fields_of(data)
        fields["axes"] = arrays.checked_axes(axes or fields["axes"], fields["pixels"].shape, color)
        known = {key: value for key, value in known.items() if value is not None}
        size = known.pop("pixel_size", None)
        image = cls(**arrays.reordered(fields | known))
        return image if size is None else image._calibrated(size)

    def _calibrated(self, size: Any) -> ImageFile:
        sizes = np.atleast_1d(size)
        numbers = sizes.ndim == 1 and 0 < sizes.size < 4 and sizes.dtype.kind in "uif"
        if not (numbers and (np.isfinite(sizes) & (sizes >= 1e-9)).all()):
            raise SrrError(f"pixel_size must be one, two or three positive numbers, not {size!r}")
        *depth, y, x = (float(side) for side in np.resize(sizes, max(sizes.size, 2)))
        old_y, old_x = self.pixel_size or (1.0, 1.0)
        ratios = {"Y": y / old_y, "X": x / old_x}
        ratios["Z"] = depth[0] / (self.z_step or 1.0) if depth else 1.0
        # A calibrated file keeps its own unit, in which its other lengths are given.
        density = self.resolution if self.pixel_size else None
        return replace(
            self,
            pixel_size=(y, x),
            z_step=depth[0] if depth else self.z_step,
            origin={axis: at * ratios.get(axis, 1) for axis, at in self.origin.items()},
            resolution=density and (density[0] / ratios["Y"], density[1] / ratios["X"]),
        )

    def as_given(self) -> Any:
        """Return the pixels with their axes as `of` got them, and as an xarray if it got one."""
        return arrays.restored(self.pixels, self.axes, self.native, self.resampling)

    def as_dask(self, side: int = 2048) -> Any:
        """Return the pixels as a dask array, in square chunks unless they are one already."""
        if is_dask(self.pixels):
            return self.pixels
        return chunked(self.pixels, self.axes.index("Y"), side)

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
    def z_axis(self) -> int | None:
        """The axis named Z, or else the last that has no name."""
        z = self.axes.index("Z") if "Z" in self.axes else max(map(self.axes.rfind, "QI"))
        return z if z >= 0 else None

    def frame_axis(self, channel_axis: int | None = None) -> int | None:
        """Return the axis T, or else the only one without a name, leaving out `channel_axis`."""
        for letters in ("T", "QI"):
            if found := [k for k, a in enumerate(self.axes) if a in letters and k != channel_axis]:
                return found[0] if len(found) == 1 else None
        return None

    @property
    def unnamed_axes(self) -> bool:
        """Whether the source leaves open which axis, if any, holds channels."""
        return self.channel_axis is None and bool(set(self.axes) & set("QI"))

    @property
    def white_is_zero(self) -> bool:
        """Whether the source shows 0 as white, as a TIFF's photometric interpretation 0 says."""
        return self.native.get("photometric") == 0

    @property
    def sizes(self) -> dict[str, int]:
        """The length of each axis, by its letter."""
        return dict(zip(self.axes, self.pixels.shape, strict=True))

    @property
    def spacing(self) -> dict[str, float]:
        """The step along each of the axes T, Z, Y and X for which it is known."""
        steps = (self.time_step, self.z_step, *(self.pixel_size or (None, None)))
        return {a: step for a, step in zip("TZYX", steps, strict=True) if step and a in self.axes}

    @property
    def plane_shape(self) -> tuple[int, int]:
        """The number of rows and columns."""
        return self.sizes["Y"], self.sizes["X"]

    @property
    def size(self) -> int:
        """The number of values, over all planes and colours."""
        return math.prod(self.pixels.shape)

    @property
    def nbytes(self) -> int:
        """The memory that the pixels take once they are read."""
        return self.size * int(self.pixels.dtype.itemsize)

    def packed_top(self, dtype: np.dtype[Any]) -> int | None:
        """Return the largest value if this is written with fewer bits than `dtype` has."""
        bits: int = self.native.get("bits", 0)
        packed = bits and dtype.kind == "u" and 0 < 8 * dtype.itemsize - bits < 8
        return (1 << bits) - 1 if packed else None

    def resampled(
        self, pixels: Any, scale: Sequence[float], offset: Sequence[float] | None = None
    ) -> ImageFile:
        """Return the same field of view in `pixels`, which are `scale` times as dense.

        `scale` is (y, x) or (z, y, x). The first pixel of this image is centred on `offset` in
        `pixels`; by default their outer edges meet.
        """
        offset = [(factor - 1) / 2 for factor in scale] if offset is None else offset
        origin, resampling = dict(self.origin), dict(self.resampling)
        for axis, factor, shift in zip("ZYX"[-len(scale) :], scale, offset, strict=True):
            origin[axis] = origin.get(axis, 0.0) - shift * self.spacing.get(axis, 1.0) / factor
            before, shifted = resampling.get(axis, (1.0, 0.0))
            resampling[axis] = before * factor, shifted * factor + shift
            if axis not in self.spacing:  # The origin is in pixels, and those have changed.
                origin[axis] *= factor
        *depth, y, x = scale
        size, density = self.pixel_size, self.resolution
        return replace(
            self,
            pixels=pixels,
            pixel_size=size and (size[0] / y, size[1] / x),
            z_step=self.z_step and self.z_step / math.prod(depth),
            resolution=density and (density[0] * y, density[1] * x),
            origin=origin,
            resampling=resampling,
            recipe=None,
            stamp=None,
            notices=(),
        )

    def measurement(self, pixels: Any) -> ImageFile:
        """Return another quantity on this grid: calibrated alike, but not displayed alike."""
        axes = self.axes[: pixels.ndim]
        if axes.endswith("S"):  # Each colour's values are a channel of numbers, not a picture.
            pixels, axes = np.moveaxis(pixels, -1, -3), axes[:-3] + "SYX"
            axes = axes if "C" in axes else axes.replace("S", "C")
        native = {key: self.native[key] for key in self.native.keys() & _PLACEMENT}
        if imagej := self.native.get("imagej"):
            native["imagej"] = {key: imagej[key] for key in imagej.keys() & _IMAGEJ_PLACEMENT}
        return replace(
            self,
            pixels=pixels,
            axes=axes,
            saturation=None,
            icc_profile=None,
            nodata=None,
            recipe=None,
            native=native,
        )

    def inheriting(self, **native: Any) -> ImageFile:
        """Return this image with more `native` metadata."""
        return replace(self, native={**self.native, **native})

    # The modules that do the following need this one, so they are imported when called.

    def loaded(self, *, lazily: bool = False) -> ImageFile:
        """Decode an image from `open_images`. `lazily`, a large one stays in its file if it can."""
        from srr_core.io.reading import load

        return load(self, lazily=lazily)

    def holds_labels(self) -> bool:
        """Return whether this is a mask or a label image, by its metadata or a sample of it."""
        from srr_core.io.labels import holds_labels

        return holds_labels(self)

    def converted(self, dtype: Any) -> ImageFile:
        """Return a result in another type. What saturates is made up under the same input pixel."""
        from srr_core.io.casting import Conversion, converted

        return converted(replace(self, pixels=np.array(self.pixels)), Conversion.of(self, dtype))

    def halved(self) -> ImageFile:
        """Return the next level of a pyramid, of NumPy or dask pixels."""
        pixels = np.moveaxis(self.pixels, -1, 0) if self.color else self.pixels
        pixels = arrays.halved(pixels, bool(self.labels))
        pixels = np.moveaxis(pixels, 0, -1) if self.color else pixels
        return self.resampled(pixels, (0.5, 0.5), (0.0, 0.0) if self.labels else None)


_PLACEMENT = {"orientation", "geotiff", "ngff", "fits"}
_IMAGEJ_PLACEMENT = {
    *("unit", "yunit", "zunit", "tunit", "spacing", "finterval", "xorigin", "yorigin", "zorigin")
}

"""The frames of a series that are fused with a plane. A plugin registers and weighs them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from srr_core.context import Extra, Observation
from srr_core.errors import SrrError
from srr_core.interfaces import Degradation
from srr_core.io.image_file import ImageFile
from srr_core.io.lazy import LazyPixels
from srr_core.model.arrays import as_dask, is_dask, is_lazy
from srr_core.model.grid import Grid
from srr_core.model.problem import DataTerm
from srr_core.pipeline.axes import Index
from srr_core.pipeline.calibration import Calibration
from srr_core.pipeline.image import InputImage
from srr_core.pipeline.sampling import MAX_CHANNELS
from srr_core.plugins import registry


class Fusion(Protocol):
    """Registered frames, as the hook `srr_fusion` makes them. It can be sent to another process."""

    @property
    def extras(self) -> Mapping[str, Extra]:
        """What reports the motion."""

    @property
    def notices(self) -> Sequence[str]:
        """Sentences on frames that add nothing."""

    @property
    def count(self) -> int:
        """How many frames are used, with the reference."""

    @property
    def exposure(self) -> tuple[float, float]:
        """The gain and the luma's offset that take the reference frame to the frames' mean."""

    def terms(
        self,
        reference: Sequence[DataTerm],
        degradation: Degradation,
        read: Callable[[int, Grid], Sequence[DataTerm]],
    ) -> Sequence[DataTerm]:
        """Return a tile's data terms with all frames in them. `read` reads a part of a frame."""


@dataclass(frozen=True, eq=False)
class Series:
    """An image whose planes along `axis` are frames of one scene."""

    image: InputImage
    axis: int
    count: int | None
    """How many frames serve each frame of the result, or None if all make one."""
    register: Callable[[Mapping[int, Observation]], Fusion]

    def frames(self, index: Index) -> list[int]:
        """Return the frames that make the result's plane at `index`, with its own first."""
        length = self.image.leading[self.axis]
        if self.count is None:
            return list(range(length))
        own = index[self.axis]
        first = max(min(own - self.count // 2, length - self.count), 0)
        return [own, *(k for k in range(first, min(first + self.count, length)) if k != own)]

    def index(self, index: Index, frame: int) -> Index:
        """Return where one of those frames lies in `image`."""
        return (*index[: self.axis], frame, *index[self.axis + (self.count is not None) :])


def channel_axis_beside_frames(file: ImageFile, asked: int | str | None) -> int | None:
    """Return the channel axis. Frames are never channels, however much their noise differs."""
    if not isinstance(asked, str):
        return asked
    frames, sizes = _frame_axis(file, None), file.pixels.shape
    others = (k for k, letter in enumerate(file.axes) if letter in "QI" and k != frames)
    return next((k for k in others if sizes[k] <= MAX_CHANNELS), None)


def fusing(
    file: ImageFile, image: InputImage, calibration: Calibration
) -> tuple[ImageFile, InputImage, Calibration, Series]:
    """Return the planes that a run solves, and their series. For "all", these are frame 0."""
    fuse, channels = calibration.recipe.fuse, calibration.channel_axis
    if image.axes.z is not None:
        raise SrrError("volumes cannot be fused; solve plane by plane, or leave fuse out")
    axis = _frame_axis(file, channels)
    series = Series(image, axis, fuse if isinstance(fuse, int) else None, registry().fusion())
    if fuse != "all":
        return file, image, calibration, series
    image = image.without(axis, [_first(array, axis) for array in image.arrays])
    axes = file.axes[:axis] + file.axes[axis + 1 :]
    channels = None if channels is None else channels - (channels > axis)
    first = replace(file, pixels=image.pixels, axes=axes, time_step=None)
    return first, image, replace(calibration, channel_axis=channels), series


def _frame_axis(file: ImageFile, channel_axis: int | None) -> int:
    if (axis := file.frame_axis(channel_axis)) is None:
        raise SrrError(
            f"fuse needs frames along an axis T, and this image has the axes {file.axes}; "
            "give a stack of frames, or name its axes, as in TYX"
        )
    return axis


def _first(array: Any, axis: int) -> Any:
    """Return frame 0 of the pixels, the mask or the noise map, without reading it."""
    if array is None or len(array.shape) == 2:  # A mask in a file serves all planes.
        return array
    where = (*[slice(None)] * axis, 0)
    if isinstance(array, np.ndarray) or is_dask(array):
        return array[where]
    if is_lazy(array):
        return as_dask(array)[where]
    return LazyPixels(
        (*array.shape[:axis], *array.shape[axis + 1 :]),
        np.dtype(array.dtype),
        lambda: array[where],
        lambda box: array[*box[:axis], 0, *box[axis:]],
    )

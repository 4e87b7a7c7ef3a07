"""The input of a run, of which any box can be read without touching the rest."""

import copy
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from srr_core.errors import SrrError
from srr_core.io.image_file import ImageFile
from srr_core.io.reading import StoredMap, read_grey
from srr_core.model.arrays import as_dask, is_dask, is_lazy
from srr_core.model.pixels import Pixels
from srr_core.pipeline.axes import Axes, Index

MAX_VALUE = 1e38
"""Values beyond it are missing, like NaN: files mark that by the ends of float32's range."""


class InputImage:
    """An image's pixels with their mask and noise map, as planes or, if `ndim` is 3, as volumes.

    The pixels may be anything that can be sliced into NumPy arrays, such as a dask or zarr array.
    """

    def __init__(self, file: ImageFile, mask: Any = None, noise: Any = None, ndim: int = 2) -> None:
        self.pixels, self.dtype = file.pixels, np.dtype(file.pixels.dtype)
        shape = tuple(file.pixels.shape)
        if math.isnan(sum(shape)):
            raise SrrError("the dask array's size is unknown; call its compute_chunk_sizes() first")
        if self.dtype.kind not in "buif":
            raise SrrError(f"the image must hold real numbers, not {self.dtype}")
        if 0 in shape:
            raise SrrError(f"an image needs at least one row and one column, not shape {shape}")
        self.samples = shape[-1:] if file.color else ()
        """The colour axis, if there is one."""
        self.rgb = self.samples in ((3,), (4,))
        self.bands = 3 if self.rgb else 1
        """How many of the samples are solved, which leaves out alpha."""
        self._grey_shape = shape[: len(shape) - len(self.samples)]
        if ndim == 3 and file.z_axis is None:
            raise SrrError(f"a volume needs an axis Z, and this image has the axes {file.axes}")
        self._split(file.z_axis if ndim == 3 else None)
        self._mask = self._fitted(mask, "mask", file)
        self._noise = self._fitted(noise, "noise map", file)
        top = np.iinfo(self.dtype).max if self.dtype.kind in "ui" else math.inf
        self._nodata = file.nodata
        self.saturation = float(top if file.saturation is None else file.saturation)

    def _split(self, z: int | None) -> None:
        self.leading, self.shape = Axes((), (), z).separated(self._grey_shape)
        self.axes = Axes(self.leading, self.samples, z)
        self.count = self.axes.count

    def as_planes(self) -> InputImage:
        """Return this image with any z among its leading axes."""
        planes = copy.copy(self)
        planes._split(None)
        return planes

    def without(self, axis: int, arrays: Sequence[Any]) -> InputImage:
        """Return this image with `arrays` that lack one of its leading axes."""
        image = self.using(arrays)
        image._grey_shape = self._grey_shape[:axis] + self._grey_shape[axis + 1 :]
        image._split(None)
        return image

    def _fitted(self, values: Any, name: str, file: ImageFile) -> Any:
        """Return a mask or a map, or the one in a file, spread over all planes."""
        if values is None:
            return None
        if isinstance(values, Path) and not isinstance(self.pixels, np.ndarray):
            # An image that is not in memory may be too large for its mask to be.
            values = StoredMap(values)
            if values.shape == self._grey_shape[-2:]:
                return values
        else:
            values = _as_array(values, file)
            if _broadcasts(values.shape, self._grey_shape):
                return np.broadcast_to(values, self._grey_shape)
        raise SrrError(f"the {name} has shape {values.shape}, but the image {self._grey_shape}")

    @property
    def arrays(self) -> tuple[Any, Any, Any]:
        """The pixels, and the mask and the noise map or None."""
        return self.pixels, self._mask, self._noise

    def using(self, arrays: Sequence[Any]) -> InputImage:
        """Return this image with stand-ins for `arrays`, which need only be indexed alike."""
        image = copy.copy(self)
        image.pixels, image._mask, image._noise = arrays
        return image

    def where(self, index: Index, spans: Iterable[range]) -> tuple[Any, ...]:
        """Return what picks a box of the plane or volume at `index` from each of `arrays`."""
        return self.axes.arranged(index, [slice(span.start, span.stop) for span in spans])

    def read(self, index: Index, *spans: range) -> Pixels:
        """Return a box that lies within the plane or volume at `index`."""
        return self.read_all([(index, *spans)])[0]

    def read_all(self, boxes: Iterable[tuple[Index, *tuple[range, ...]]]) -> list[Pixels]:
        """Return several boxes. Whatever a dask array needs for them is computed once."""
        parts = [
            [None if array is None else array[self.where(index, spans)] for array in self.arrays]
            for index, *spans in boxes
        ]
        if any(map(is_dask, self.arrays)):
            from dask.base import compute

            # Global callbacks, such as napari's cache, may be in use on another thread.
            parts = list(compute(*parts, callbacks=()))
        return [self._pixels(*part) for part in parts]

    def _pixels(self, part: Any, mask: Any, noise: Any) -> Pixels:
        part = np.asanyarray(part)
        part = np.moveaxis(part, -1, 0) if self.samples else part[None]
        values = np.array(part, float, order="C")
        if self._nodata is not None:
            values[: self.bands, (np.asarray(part) == self._nodata)[: self.bands].all(0)] = np.nan
        bands, alpha = values[: self.bands], values[-1] if len(values) > self.bands else None
        valid = (np.abs(bands) < MAX_VALUE).all(0)
        if np.ma.is_masked(part):
            valid &= ~part.mask.any(0)
        if alpha is not None:
            # The colour under a transparent pixel is no part of the scene, and would bleed into it.
            valid &= alpha > 0
        if mask is not None:
            valid &= np.asarray(mask, bool)
        if noise is not None:
            noise = np.asarray(noise, float)
            if (noise < 0).any():
                raise SrrError("the noise map holds negative standard deviations")
            valid &= np.isfinite(noise)
        stored, integer = bands, self.dtype.kind != "f"
        if not valid.all():
            bands = np.where(valid, stored, np.nan)
        return Pixels(bands, bands >= self.saturation, alpha, noise, integer, stored)


def _as_array(values: Any, file: ImageFile) -> Any:
    """Return a mask or a map as a NumPy or dask array. A full one is reordered as the image."""
    if not hasattr(values, "shape"):
        values = read_grey(values)
    elif is_dask(values):
        values = values.data if hasattr(values, "dims") else values  # An xarray wraps the array.
    elif is_lazy(values):
        values = as_dask(values)
    given = file.native.get("axes", "").replace("S" * file.color, "")
    return ImageFile.of(values, given).pixels if given and values.ndim == len(given) else values


def _broadcasts(shape: Sequence[int], target: Sequence[int]) -> bool:
    pairs = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)

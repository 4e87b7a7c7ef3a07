"""An input array as planes, of which any rectangle can be read without touching the rest."""

import copy
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from srr_core.errors import SrrError
from srr_core.model import colour
from srr_core.model.arrays import Array
from srr_core.model.pixels import Pixels

type Index = tuple[int, ...]
"""A plane's place on the leading axes."""


def is_dask(array: Any) -> bool:
    """Return whether `array` is a dask array, without importing dask."""
    return hasattr(array, "__dask_graph__") and array.__dask_graph__() is not None


def is_lazy(array: Any) -> bool:
    """Return whether `array` is a dask or zarr array, for which a result is lazy too."""
    return is_dask(array) or type(array).__module__.partition(".")[0] == "zarr"


class Planes:
    """The last two axes of an array, colour aside, with their mask and noise map.

    The array may be anything that can be sliced into NumPy arrays, such as a dask or zarr array.
    """

    def __init__(
        self,
        image: Any,
        color: bool | None = None,
        mask: Any = None,
        noise: Any = None,
        saturation: float | None = None,
    ) -> None:
        self.image = image = _array(image)
        self.dtype = np.dtype(image.dtype)
        shape = tuple(image.shape)
        if math.isnan(sum(shape)):
            raise SrrError("the dask array's size is unknown; call its compute_chunk_sizes() first")
        if self.dtype.kind not in "buif":
            raise SrrError(f"the image must hold real numbers, not {self.dtype}")
        if color is None and len(shape) > 2 and shape[-1] in (3, 4):
            raise SrrError(
                f"the last axis of an image of shape {shape} could be colour: "
                "pass color=True if it is, or color=False if it is the width"
            )
        if color and not (len(shape) > 2 and shape[-1] in (2, 3, 4)):
            raise SrrError(
                f"color=True needs a last axis of RGB, RGBA or grey and alpha, not shape {shape}"
            )
        self.samples = shape[-1:] if color else ()
        """The colour axis, if there is one."""
        self.grey_shape = shape[: len(shape) - len(self.samples)]
        if len(self.grey_shape) < 2 or 0 in shape:
            raise SrrError(f"an image needs at least one row and one column, not shape {shape}")
        self.leading, self.shape = self.grey_shape[:-2], self.grey_shape[-2:]
        self.count = math.prod(self.leading)
        self.rgb = self.samples in ((3,), (4,))
        self.to_components = colour.FROM_RGB if self.rgb else np.eye(1)
        self.to_bands = colour.TO_RGB if self.rgb else np.eye(1)
        self._mask, self._noise = self.fitted(mask, "mask"), self.fitted(noise, "noise map")
        if saturation is None and self.dtype.kind in "ui":
            saturation = np.iinfo(self.dtype).max
        self.saturation = math.inf if saturation is None else float(saturation)

    def fitted(self, values: Any, name: str) -> Any:
        """Return a mask or a map, or the one in a file, spread over all planes."""
        if values is None:
            return None
        if isinstance(values, Path) and not isinstance(self.image, np.ndarray):
            from srr_core.io.stored import StoredMap

            # An image that is not in memory may be too large for its mask to be.
            stored = StoredMap(values)
            if stored.shape == self.shape:
                return stored
            raise SrrError(f"the {name} has shape {stored.shape}, but the image {self.grey_shape}")
        if not hasattr(values, "shape"):
            from srr_core.io.reading import read_grey

            values = read_grey(values)
        if is_lazy(values):
            import dask.array

            values = _array(values)
            values = values if is_dask(values) else dask.array.from_array(values, values.chunks)
        try:
            return np.broadcast_to(values, self.grey_shape)
        except ValueError:
            raise SrrError(
                f"the {name} has shape {values.shape}, but the image {self.grey_shape}"
            ) from None

    @property
    def arrays(self) -> tuple[Any, Any, Any]:
        """The image, and the mask and the noise map or None."""
        return self.image, self._mask, self._noise

    def using(self, arrays: Sequence[Any]) -> Planes:
        """Return these planes with stand-ins for `arrays`, which need only be indexed alike."""
        planes = copy.copy(self)
        planes.image, planes._mask, planes._noise = arrays
        return planes

    def read(self, index: Index, rows: range, cols: range) -> Pixels:
        """Return a rectangle that lies within the plane at `index`."""
        return self.read_all([(index, rows, cols)])[0]

    def read_all(self, rectangles: Iterable[tuple[Index, range, range]]) -> list[Pixels]:
        """Return several rectangles. Whatever a dask array needs for them is computed once."""
        parts = [
            None if array is None else array[*index, *(slice(s.start, s.stop) for s in spans)]
            for index, *spans in rectangles
            for array in self.arrays
        ]
        if any(map(is_dask, parts)):
            from dask.base import compute

            # Global callbacks, such as napari's cache, may be in use on another thread.
            parts = list(compute(*parts, callbacks=()))
        return [self._pixels(*parts[k : k + 3]) for k in range(0, len(parts), 3)]

    def _pixels(self, part: Any, mask: Any, noise: Any) -> Pixels:
        values = np.array(np.moveaxis(np.atleast_3d(np.asarray(part)), -1, 0), float, order="C")
        bands, alpha = (
            values[: 3 if self.rgb else 1],
            values[-1] if self.samples in ((2,), (4,)) else None,
        )
        valid = np.isfinite(bands).all(0)
        if np.ma.is_masked(part):
            valid &= ~np.atleast_3d(part.mask).any(-1)
        if alpha is not None:
            # The colour under a transparent pixel is arbitrary, and would bleed into the rim.
            valid &= alpha > 0
        if mask is not None:
            valid &= np.asarray(mask, bool)
        if noise is not None:
            noise = np.asarray(noise, float)
            if (noise < 0).any():
                raise SrrError("the noise map holds negative standard deviations")
            valid &= np.isfinite(noise)
        if not valid.all():
            bands[:, ~valid] = np.nan
        return Pixels(bands, bands >= self.saturation, alpha, noise, self.dtype.kind in "ui")

    def components(self, bands: Array) -> Array:
        """Return luma and chroma, or the one grey band."""
        return colour.mixed(self.to_components, bands) if self.rgb else bands


def _array(image: Any) -> Any:
    if is_dask(image) and hasattr(image, "dims"):  # An xarray wraps the dask array.
        return image.data
    if hasattr(image, "shape") and hasattr(image, "dtype"):
        return image
    try:
        return np.asarray(image)
    except ValueError as error:
        raise SrrError("the image must be an array whose rows are of one length") from error

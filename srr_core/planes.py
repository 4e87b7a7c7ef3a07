"""An input array as planes, of which any rectangle can be read without touching the rest."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from srr_core import colour
from srr_core.arrays import Array
from srr_core.errors import SrrError

Index: TypeAlias = tuple[int, ...]
"""A plane's place on the leading axes."""


@dataclass(frozen=True)
class Pixels:
    """A rectangle of one plane, in float64 and the image's own units."""

    bands: Array
    """One grey band, or red, green and blue, on the first axis. NaN where nothing was measured."""
    saturated: Array
    """Where each band has clipped."""
    alpha: Array | None
    noise: Array | None
    """The user's standard deviations, if there is a map of them."""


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
        if not hasattr(values, "shape"):
            from srr_core import read_grey

            values = read_grey(values)
        try:
            return np.broadcast_to(values, self.grey_shape)
        except ValueError:
            raise SrrError(
                f"the {name} has shape {values.shape}, but the image {self.grey_shape}"
            ) from None

    def read(self, index: Index, rows: range, cols: range) -> Pixels:
        """Return a rectangle that lies within the plane at `index`."""
        where = (*index, slice(rows.start, rows.stop), slice(cols.start, cols.stop))
        part = self.image[where]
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
        if self._mask is not None:
            valid &= np.asarray(self._mask[where], bool)
        noise = None if self._noise is None else np.asarray(self._noise[where], float)
        if noise is not None:
            if (noise < 0).any():
                raise SrrError("the noise map holds negative standard deviations")
            valid &= np.isfinite(noise)
        if not valid.all():
            bands[:, ~valid] = np.nan
        return Pixels(bands, bands >= self.saturation, alpha, noise)

    def components(self, bands: Array) -> Array:
        """Return luma and chroma, or the one grey band."""
        return colour.mixed(self.to_components, bands) if self.rgb else bands


def _array(image: Any) -> Any:
    if hasattr(image, "shape") and hasattr(image, "dtype"):
        return image
    try:
        return np.asarray(image)
    except ValueError as error:
        raise SrrError("the image must be an array whose rows are of one length") from error

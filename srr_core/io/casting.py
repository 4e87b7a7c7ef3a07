"""The one conversion from a result's floats to the type that it is written in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from srr_core.io.image_file import ImageFile
from srr_core.io.windows import windows
from srr_core.model.arrays import Array

DTYPES = ("float32", "float64", "uint8", "uint16")
_BLOCK = 1 << 20
_CLIPPING_THAT_MATTERS = 1e-3
_ROUNDING_THAT_MATTERS = 0.02  # of the light
_LEAST_CONTRAST = 0.6  # twice the standard deviation of rounding
_PATCH = 8


@dataclass(frozen=True)
class Conversion:
    """How floats become stored values. Integers are rounded and saturate, and keep the light."""

    dtype: np.dtype[Any]
    top: int | None = None
    """Where integers saturate, if below their type's limit."""
    nodata: float | None = None
    """What NaN becomes. Without it, NaN is 0 in an integer type."""
    dither: bool = False
    """Whether to round up and down in a fine pattern, which keeps fractions of a level."""
    gain: int = 1
    """Spreads a 1-bit image's result over the levels, so that it has greys between 0 and 1."""

    @classmethod
    def of(cls, image: ImageFile, dtype: Any, dither: bool = False) -> Conversion:
        """Return the conversion of an image's result to `dtype`."""
        dtype, nodata = np.dtype(dtype), image.nodata
        if nodata is not None and dtype.kind != "f":
            nodata = nodata if np.iinfo(dtype).min <= nodata <= np.iinfo(dtype).max else 0
        gain = np.iinfo(dtype).max if image.pixels.dtype == bool and dtype.kind == "u" else 1
        return cls(dtype, image.packed_top(dtype), nodata, dither and dtype.kind != "f", gain)

    def __call__(
        self, values: Array, spans: Sequence[range], scale: Sequence[float], color: bool
    ) -> tuple[Array, int, bool]:
        """Return the stored values, how many were clipped, and whether any were NaN.

        `spans` are the output rows and columns that `values` cover. The values may be altered.
        """
        gaps = bool(np.isnan(values.min()))
        values = values * self.gain if self.gain != 1 else values
        pixels, clipped = self._rounded(values, spans, color)
        if clipped:
            from srr_core.io.clipping import saturate

            saturate(values, self.dtype, self.top, spans, scale, color)
            pixels = self._rounded(values, spans, color)[0]
        if self.nodata is not None and not np.isnan(self.nodata):
            if self.dtype.kind != "f":  # A measured pixel must not pass for a missing one.
                pixels[pixels == self.nodata] = self.nodata + (1 if self.nodata <= 0 else -1)
            pixels[np.isnan(values)] = self.nodata
        return pixels, round(clipped * values.size), gaps

    def notices(self, clipped: float, gaps: bool) -> list[str]:
        """Return notices of the share of values that were clipped, and of NaN that was lost."""
        notices = []
        if clipped >= _CLIPPING_THAT_MATTERS:
            notices.append(f"{clipped:.1%} of the values were clipped; --dtype float32 keeps them.")
        if self.dtype.kind != "f" and gaps and self.nodata is None:
            notices.append("Pixels with no data were written as 0; --dtype float32 keeps them NaN.")
        return notices

    def _rounded(self, values: Array, spans: Sequence[range], color: bool) -> tuple[Array, float]:
        if self.dither:  # Roberts's R2 sequence, which is even over any patch.
            rows, cols = np.ix_(*spans)
            pattern = ((rows * 0.7548776662 + cols * 0.5698402910) % 1 - 0.5) * 0.999
            values = values + (pattern[..., None] if color else pattern).astype(values.dtype)
        return cast(values, self.dtype, self.top)


def converted(image: ImageFile, conversion: Conversion) -> ImageFile:
    """Return a result in its stored type, with notices of what that loses. It may be altered."""
    scale = [max(image.resampling.get(axis, (1.0,))[0], 1.0) for axis in "YX"]
    spans = [range(side) for side in image.plane_shape]
    pixels, clipped, gaps = conversion(image.pixels, spans, scale, image.color)
    notices = (*image.notices, *conversion.notices(clipped / image.size, gaps))
    return replace(image, pixels=pixels, nodata=conversion.nodata, notices=notices)


def cast(values: Array, dtype: np.dtype[Any], top: float | None = None) -> tuple[Array, float]:
    """Return `values` as `dtype`, and the share of them that were clipped.

    Integers are rounded and saturate, at `top` if it is given. NaN becomes 0.
    """
    if dtype.kind == "f" or values.dtype == dtype:
        return values.astype(dtype, copy=False), 0.0
    least, most = np.iinfo(dtype).min, top or np.iinfo(dtype).max
    # The largest 64-bit integers round up to a float that they cannot hold.
    most = np.nextafter(float(most), 0) if dtype.itemsize == 8 else most
    source, result, clipped = values.reshape(-1), np.empty(values.size, dtype), 0
    for start in range(0, values.size, _BLOCK):
        block = np.rint(source[start : start + _BLOCK], dtype="f8" if dtype.itemsize > 2 else "f4")
        block[np.isnan(block)] = 0
        clipped += int(np.count_nonzero(block < least) + np.count_nonzero(block > most))
        result[start : start + _BLOCK] = block.clip(least, most, out=block)
    return result.reshape(values.shape), clipped / values.size


def is_dim(image: ImageFile) -> bool:
    """Return whether rounding a result would change a channel's light, or flatten its contrast.

    Noise lets an input hold fractions of a level, and a result has lost that noise. The means of
    small patches stand in for the result, so that the type is known before anything is solved.
    """
    axis = image.channel_axis
    for channel in [None] if axis is None else range(image.pixels.shape[axis]):
        patches = [_patches(window) for window in windows(image, channel, wanted=4)]
        if not sum(map(len, patches)):
            continue
        means, variances = np.concatenate(patches).T
        if np.abs(np.rint(means) - means).mean() > _ROUNDING_THAT_MATTERS * np.abs(means).mean():
            return True
        structured = len(means) >= 16 and means.var() > 3 * variances.mean() / _PATCH**2
        if structured and means.std() < _LEAST_CONTRAST:
            return True
    return False


def _patches(window: Array) -> Array:
    """Return a row of mean and variance for each square patch. Of colour, green counts."""
    grey = window[..., window.shape[-1] // 3] if window.ndim == 3 else window
    rows, cols = (side // _PATCH for side in grey.shape)
    cut = grey[: rows * _PATCH, : cols * _PATCH].reshape(rows, _PATCH, cols, _PATCH)
    values = cut.swapaxes(1, 2).reshape(-1, _PATCH**2).astype(np.float64)
    return np.column_stack([values.mean(1), values.var(1)])

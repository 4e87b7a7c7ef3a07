"""How close an image is to a known truth, in numbers and side by side."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from srr_core.errors import SrrError
from srr_core.io.image_file import ImageFile
from srr_core.model.arrays import Array
from srr_core.model.grid import Grid

_SSIM_WINDOW = 11
_PANEL = 1024
MAX_SURPLUS = 7  # Shrinking by up to 8 drops up to this many of the last rows and columns.


@dataclass(frozen=True)
class Scores:
    """The distance from a truth."""

    psnr: float
    """In decibels."""
    ssim: float
    """With Wang's Gaussian window. NaN for an image under 11 pixels a side."""
    rmse: float
    """In the images' units."""
    peak: float
    """The range of values to which PSNR and SSIM refer."""


def score(
    truth: Array, image: Array, *, color: bool = False, peak: float | None = None, border: int = 0
) -> Scores:
    """Return the PSNR, SSIM and RMSE of `image`, over the pixels where both are finite.

    Parameters
    ----------
    truth, image
        Of one shape and in the same units. All planes and colours count alike.
    color
        Whether the last axis is colour. Alpha is left out.
    peak
        By default 255 for an 8-bit truth, and otherwise the truth's own range.
    border
        Pixels to leave out at each edge.

    Examples
    --------
    >>> score(np.zeros((4, 4), np.uint8), np.full((4, 4), 25.5)).psnr
    20.0
    """
    from scipy import ndimage
    from skimage.metrics import structural_similarity

    if truth.shape != image.shape:
        raise SrrError(f"the shapes differ: the truth has {truth.shape}, the image {image.shape}")
    a, b = (_planes(x, color, border) for x in (truth, image))
    if peak is None:
        finite = a[np.isfinite(a)]
        spread = float(finite.max()) - float(finite.min()) if finite.size else 0
        peak = 255.0 if truth.dtype == np.uint8 else spread or 1.0
    if not 0 < peak < math.inf:
        raise SrrError("peak must be above 0")
    squares, count, similarity, windows = 0.0, 0, 0.0, 0
    for first, second in zip(a, b, strict=True):
        valid = np.isfinite(first) & np.isfinite(second)
        x, y = (np.where(valid, plane, 0).astype(float) for plane in (first, second))
        squares, count = squares + float(np.sum((x - y) ** 2)), count + int(valid.sum())
        if min(x.shape) >= _SSIM_WINDOW:
            _, local = structural_similarity(
                x, y, data_range=peak, gaussian_weights=True, use_sample_covariance=False, full=True
            )
            whole = ndimage.minimum_filter(valid, _SSIM_WINDOW, mode="constant")
            similarity, windows = similarity + float(local[whole].sum()), windows + int(whole.sum())
    if not count:
        raise SrrError("no pixel is left to compare; use a smaller border, or images with less NaN")
    rmse = math.sqrt(squares / count)
    psnr = 20 * math.log10(peak / rmse) if rmse else math.inf
    return Scores(psnr, similarity / windows if windows else math.nan, rmse, peak)


def common_part(image: ImageFile, other: ImageFile) -> ImageFile:
    """Return `image` without the few last rows and columns that `other` lacks."""
    rows, cols = map(min, image.plane_shape, other.plane_shape, strict=False)
    first = (..., slice(rows), slice(cols)) + (slice(None),) * image.color
    surplus = np.subtract(image.plane_shape, other.plane_shape)
    rest = [np.delete(x.pixels.shape, np.arange(2) + x.axes.index("Y")) for x in (image, other)]
    if np.abs(surplus).max() > MAX_SURPLUS or not np.array_equal(rest[0], rest[1]):
        raise SrrError(
            f"its shape is {other.pixels.shape}, and the truth's is {image.pixels.shape}"
        )
    types = {x.pixels.dtype.name for x in (image, other)}
    if types == {"uint8", "uint16"}:
        raise SrrError("one image has 8 bits and the other 16; save both in the same units")
    return replace(image, pixels=image.pixels[first])


def side_by_side(
    panels: Mapping[str, Array], *, color: bool = False, columns: int | None = None
) -> Array:
    """Return captioned panels of one shape as an 8-bit RGB picture, with the first one's contrast.

    Of a stack the middle plane is shown, and of a large image the middle 1024 pixels, unshrunk.
    A row holds up to `columns` panels.
    """
    from PIL import Image, ImageDraw, ImageFont

    views = [_middle(pixels, color) for pixels in panels.values()]
    finite = views[0][np.isfinite(views[0])].astype(float)
    full_range = views[0].dtype == np.uint8 or not finite.size
    low, high = (0, 255) if full_range else np.quantile(finite, [0.001, 0.999])
    font, gap, columns = ImageFont.load_default(15), 8, min(columns or len(views), len(views))
    rows, cols = views[0].shape[:2]
    lines = [caption.splitlines() for caption in panels]
    head = 9 + 19 * max(map(len, lines))
    width = max(cols, *(math.ceil(font.getlength(line)) for line in chain(*lines))) + gap
    height = head + rows + gap
    size = width * columns + gap, height * math.ceil(len(views) / columns)
    picture = Image.new("RGB", size, "white")
    for index, (caption, view) in enumerate(zip(panels, views, strict=True)):
        shown = np.nan_to_num((view.astype(float) - low) * (255 / (high - low or 1)))
        left, top = gap + index % columns * width, index // columns * height
        panel = Image.fromarray(shown.clip(0, 255).round().astype(np.uint8))
        picture.paste(panel, (left, top + head))
        ImageDraw.Draw(picture).text((left, top + 5), caption, "black", font)
    return np.asarray(picture)


def opaque(pixels: Array, color: bool) -> Array:
    """Return RGB, or grey without a last axis, whether or not `pixels` have alpha."""
    return pixels if not color else pixels[..., :3] if pixels.shape[-1] > 2 else pixels[..., 0]


def _planes(pixels: Array, color: bool, border: int) -> Array:
    if border < 0:
        raise SrrError("border must be 0 or more")
    rgb, pixels = color and pixels.shape[-1] > 2, opaque(pixels, color)
    pixels = np.moveaxis(pixels, -1, 0) if rgb else pixels
    rows, cols = pixels.shape[-2:]
    return pixels.reshape(-1, rows, cols)[:, border : rows - border, border : cols - border]


def _middle(pixels: Array, color: bool) -> Array:
    plane = pixels[tuple(n // 2 for n in pixels.shape[: -2 - color])]
    grid = Grid.of(plane.shape, 1)
    return opaque(plane[grid.slices(grid.middle(_PANEL, _PANEL))], color)

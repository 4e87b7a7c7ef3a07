"""Measuring a PSF from an image of beads that are smaller than it."""

import math

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from srr_core.errors import SrrError
from srr_core.estimation.defects import hot_pixels
from srr_core.model.arrays import Array, Image, as_image

_WIDEST = 32  # pixels at half maximum; anything wider is no bead
MAX_BEADS = 2000  # more would not improve the average
_REACH = 2.2  # widths at half maximum to the second dark ring of Airy's pattern


def measure_psf(
    beads: Array, *, radius: int | None = None, saturation: float | None = None
) -> Image:
    """Average the isolated beads of an image, or of the sharpest plane of a stack.

    Each bead loses its own background and is centred to a fraction of a pixel. Beads that are
    saturated, crowded, cut by the border, or unlike the rest in width are left out.

    Parameters
    ----------
    beads
        Bright beads on a dark ground: one plane, or a stack of one channel.
    radius
        How many pixels the PSF reaches from its middle. By default, 2.2 times the beads' full
        width at half maximum.
    saturation
        The value at which pixels clip. By default, an integer type's maximum.

    Returns
    -------
    Image
        A square of odd side and sum 1, in the input's pixels: use it with `"grid": "input"`.
    """
    stack = np.asarray(beads)
    shaped = stack.ndim in (2, 3) and stack.size and min(stack.shape[-2:]) >= 7
    if stack.dtype.kind not in "iuf" or not shaped:
        raise SrrError(
            f"Beads must be one grey plane or stack of at least 7 x 7 pixels, not {stack.dtype} "
            f"of shape {stack.shape}. Choose one channel."
        )
    if radius is not None and radius < 2:
        raise SrrError("The PSF's radius must be at least 2 pixels.")
    if saturation is None:
        saturation = np.iinfo(stack.dtype).max if stack.dtype.kind in "iu" else np.inf
    raw = max(stack, key=_sharpness) if stack.ndim == 3 else stack
    plane = _cleaned(raw)
    peaks, widths = _spots(plane)
    width = float(np.median(widths))
    radius = radius or math.ceil(_REACH * width)
    unusable = ndimage.maximum_filter(
        ~np.isfinite(raw) | (raw >= saturation), 2 * math.ceil(width) + 1
    )
    outside = (peaks < radius) | (peaks >= np.subtract(raw.shape, radius))
    faults = {
        "saturated or not finite": unusable[tuple(peaks.T)],
        "too near the border": outside.any(1),
        "too near another": KDTree(peaks).query(peaks, [2])[0][:, 0] < radius + width,
        "unlike the rest": np.abs(widths - width) > 0.15 * width + 0.2,
    }
    good = ~np.any(list(faults.values()), 0)
    if not good.any():
        counts = ", ".join(f"{fault.sum()} {name}" for name, fault in faults.items() if fault.any())
        raise SrrError(
            f"No bead can be used ({counts}). Give a sparser or dimmer field, or a smaller radius."
        )
    total = np.sum([_centred(plane, peak, width, radius) for peak in peaks[good]], 0)
    distance = np.hypot(*np.indices(total.shape) - radius)
    taper = np.clip(4 - 4 * distance / (radius + 1), 0, 1)
    psf = (total - np.median(total[distance > radius])) * taper
    if psf.sum() < -psf[psf < 0].sum():
        raise SrrError("The spots do not look like beads on an even ground. Check the image.")
    return as_image(psf / psf.sum())


def _cleaned(raw: Array) -> Image:
    """Return a plane about its median, without NaN and hot pixels."""
    valid = np.isfinite(raw)
    level = np.median(raw[valid]) if valid.any() else 0.0
    plane = as_image(np.where(valid, raw - level, 0))
    return plane - hot_pixels(plane, float(np.abs(np.diff(plane)).mean()), 0)


def _sharpness(raw: Array) -> float:
    """Return the energy of the detail that is coarser than noise, which defocus lowers."""
    return float(np.square(np.diff(ndimage.gaussian_filter(_cleaned(raw), 1)), dtype=float).sum())


def _spots(plane: Image) -> tuple[Array, Array]:
    """Return the brightest pixel of each spot, and its full width at half maximum."""
    smooth = ndimage.gaussian_filter(plane, 1)
    smooth -= ndimage.grey_opening(smooth, 3 * _WIDEST)
    smooth -= np.median(smooth)
    noise = 1.48 * np.median(np.abs(smooth))
    labels, _ = ndimage.label(smooth > max(7 * noise, 0.05 * smooth.max()))
    peaks, widths = [], []
    for label, box in enumerate(ndimage.find_objects(labels)[:MAX_BEADS], 1):
        inside = np.where(labels[box] == label, smooth[box], 0)
        peak = np.add(np.unravel_index(inside.argmax(), inside.shape), (box[0].start, box[1].start))
        lines = (
            smooth[peak[0], peak[1] :: -1],
            smooth[peak[0], peak[1] :],
            smooth[peak[0] :: -1, peak[1]],
            smooth[peak[0] :, peak[1]],
        )
        width = sum(map(_half_width, lines)) / 2
        if width <= _WIDEST:
            peaks.append(peak)
            # The smoothing's own width comes off again.
            widths.append(math.sqrt(max(width**2 - 8 * math.log(2), 1)))
    if not peaks:
        raise SrrError(f"No beads were found. Give bright spots, at most {_WIDEST} pixels wide.")
    return np.array(peaks), np.array(widths)


def _half_width(line: Array) -> float:
    """Return where a line first falls to half of its first value."""
    falling = np.minimum.accumulate(line[: 2 * _WIDEST])
    return float(np.interp(-line[0] / 2, -falling, np.arange(len(falling))))


def _centred(plane: Image, peak: Array, width: float, radius: int) -> Array:
    """Return the square around a bead, resampled so that the bead lies on its middle."""
    corner = np.maximum(peak - radius - 4, 0)
    crop = plane[corner[0] : peak[0] + radius + 5, corner[1] : peak[1] + radius + 5].astype(float)
    crop -= np.median(crop)
    places, centre = np.indices(crop.shape), (peak - corner)[:, None, None]
    for _ in range(12):
        light = np.maximum(crop, 0) * np.exp(-((places - centre) ** 2).sum(0) / width**2)
        centre = (places * light).sum((1, 2), keepdims=True) / max(light.sum(), 1e-300)
    square = np.indices((2 * radius + 1,) * 2) - radius + centre
    return np.asarray(ndimage.map_coordinates(crop, square, order=5, mode="nearest"))

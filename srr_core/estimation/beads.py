"""Measuring a PSF from an image of beads that are smaller than it."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from srr_core.errors import SrrError
from srr_core.estimation.defects import hot_pixels
from srr_core.model.arrays import Array, Image, as_image

_WIDEST = 32  # pixels at half maximum; anything wider is no bead
MAX_BEADS = 2000  # more would not improve the average
MAX_VOLUME_BEADS = 40
_VOLUME_REACH = 6  # widths at half maximum, along each axis
_REACH = 2.2  # widths at half maximum to the second dark ring of Airy's pattern


def measure_psf(
    beads: Array,
    *,
    radius: int | None = None,
    saturation: float | None = None,
    volume: bool = False,
) -> Image:
    """Average the isolated beads of an image, of a stack's sharpest plane, or of a volume.

    Each bead loses its own background and is centred to a fraction of a pixel. Beads that are
    saturated, crowded, cut by the border, or unlike the rest in width are left out.

    Parameters
    ----------
    beads
        Bright beads on a dark ground: one plane, or a stack of one channel.
    radius
        How many pixels the PSF reaches from its middle. By default, 2.2 times the beads' full
        width at half maximum, and in a volume up to 6 times, as far as they leave room.
    saturation
        The value at which pixels clip. By default, an integer type's maximum.
    volume
        Whether to measure a z-stack in 3-D, rather than its sharpest plane.

    Returns
    -------
    Image
        A plane or a stack of odd sides and sum 1, in the input's pixels: its `grid` is "input".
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
    if volume:
        return _measure_volume(stack, radius, saturation)
    raw = max(stack, key=_sharpness) if stack.ndim == 3 else stack
    plane = _cleaned(raw)
    peaks, width, radius = _isolated(plane, ~np.isfinite(raw) | (raw >= saturation), radius)
    total = np.sum([_centred(plane, peak, (width,) * 2, (radius,) * 2) for peak in peaks], 0)
    return _tapered(total)


def _measure_volume(stack: Array, radius: int | None, saturation: float) -> Image:
    """Find the beads in the stack's projection, and take the median of the boxes around them."""
    if stack.ndim != 3:
        raise SrrError("A PSF in 3-D needs a z-stack of beads, and this is one plane.")
    volume = np.array([_cleaned(raw, centred=False) for raw in stack])
    unusable = (~np.isfinite(stack) | (stack >= saturation)).any(0)
    projection = ndimage.gaussian_filter(volume, (0.7, 0, 0)).max(0)
    peaks, width, least = _isolated(projection - np.median(projection), unusable, radius)
    peaks = peaks[np.argsort(-projection[*peaks.T])][:MAX_VOLUME_BEADS]

    columns = np.array([volume[:, y - 1 : y + 2, x - 1 : x + 2].mean((1, 2)) for y, x in peaks])
    columns -= np.median(volume[:, ::2, ::2])
    foci = columns.argmax(1)
    lines = zip(columns, foci, strict=True)
    halves = np.array([(_half_width(line[z::-1]), _half_width(line[z:])) for line, z in lines])
    within = (halves[:, 0] < foci) & (halves[:, 1] < len(stack) - 1 - foci)
    if not within.any():
        raise SrrError(
            "No bead goes out of focus on both sides within the stack. Record more planes, or "
            "measure the sharpest plane alone."
        )
    peaks, depth = np.column_stack([foci, peaks])[within], float(np.median(halves[within].sum(1)))
    room = np.minimum(peaks, np.subtract(stack.shape, peaks) - 1)
    if radius is None:
        apart = KDTree(peaks[:, 1:]).query(peaks[:, 1:], [2])[0][:, 0] - width
        clear = np.median(np.minimum(apart, room[:, 1:].min(1)))
        radius = max(least, int(min(clear, _VOLUME_REACH * width)))
    radii = min(int(np.median(room[:, 0])), math.ceil(_VOLUME_REACH * depth)), radius, radius

    boxes = np.array([_centred(volume, peak, (depth, width, width), radii) for peak in peaks])
    # Out of focus, a bead's light reaches the rim of its box. In focus, only background does.
    boxes -= np.median(boxes[:, radii[0], _distance(radius) > radius], 1)[:, None, None, None]
    cores = boxes[:, *(slice(r - 1, r + 2) for r in radii)].sum((1, 2, 3), keepdims=True)
    psf = np.median(boxes / cores, 0)  # A median, as neighbours shine into each other's boxes.
    smooth = ndimage.gaussian_filter(psf, np.divide((depth, width, width), 4))
    noise = 1.48 * np.median(np.abs(psf - smooth))
    return _tapered(np.where(smooth > 4 * noise, psf, smooth))


def _isolated(plane: Image, unusable: Array, radius: int | None) -> tuple[Array, float, int]:
    """Return the peaks of the beads that can be used, their width, and the radius they have."""
    peaks, widths = _spots(plane)
    width = float(np.median(widths))
    radius = radius or math.ceil(_REACH * width)
    unusable = ndimage.maximum_filter(unusable, 2 * math.ceil(width) + 1)
    outside = (peaks < radius) | (peaks >= np.subtract(plane.shape, radius))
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
    return peaks[good], width, radius


def _distance(radius: int) -> Array:
    return np.asarray(np.hypot(*np.indices((2 * radius + 1,) * 2) - radius))


def _tapered(total: Array) -> Image:
    """Return the beads' average with sum 1, less its background, and fading out at its rim."""
    radius = total.shape[-1] // 2
    distance, focus = _distance(radius), total[len(total) // 2] if total.ndim == 3 else total
    taper = np.clip(4 - 4 * distance / (radius + 1), 0, 1)
    psf = (total - np.median(focus[distance > radius])) * taper
    if psf.sum() < -psf[psf < 0].sum():
        raise SrrError("The spots do not look like beads on an even ground. Check the image.")
    return as_image(psf / psf.sum())


def _cleaned(raw: Array, centred: bool = True) -> Image:
    """Return a plane without NaN and hot pixels, and if `centred` about its median."""
    valid = np.isfinite(raw)
    level = np.median(raw[valid]) if valid.any() else 0.0
    plane = as_image(np.where(valid, raw, level) - level * centred)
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


def _centred(image: Image, peak: Array, widths: Sequence[float], radii: Sequence[int]) -> Array:
    """Return the box around a bead, resampled so that the bead lies on its middle."""
    corner = np.maximum(peak - radii - 4, 0)
    crop = image[*map(slice, corner, peak + radii + 5, strict=True)].astype(float)
    crop -= np.median(crop)
    centre = (peak - corner).astype(float)
    # Haze would draw the centre of a volume's bead to the side that has more of it.
    bright = np.maximum(crop - (image.ndim == 3) * crop[*peak - corner] / 3, 0)
    for _ in range(12):
        axes = zip(crop.shape, centre, widths, strict=True)
        windows = [np.exp(-(((np.arange(size) - at) / width) ** 2)) for size, at, width in axes]
        light = bright * reduce(np.multiply.outer, windows)
        centre = np.array(ndimage.center_of_mass(light)) if light.any() else centre
    shape = [2 * radius + 1 for radius in radii]
    box = ndimage.affine_transform(
        crop, [1] * crop.ndim, centre - radii, shape, order=5, mode="nearest"
    )
    return np.asarray(box)

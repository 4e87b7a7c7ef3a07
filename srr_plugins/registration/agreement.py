"""Judges where a sharp image agrees with the observation."""

import numpy as np

from srr_core import Array, DataTerm, Image, as_image
from srr_plugins.registration.windows import Window, eroded, smooth

# Pairs are where trust starts to fall, and where it ends.
_UNEXPLAINED = 0.05, 0.65  # the share of a spot's detail that is missed
_LOOKALIKE = 0.08, 0.14  # the share that is typically missed in its region
_OUTLIER = 4.5, 7.5  # a spot's misfit, as a multiple of what is expected there
_CHANGE = 4, 5  # the same, where the reference is otherwise exact
_PRIOR_DETAIL = 4  # noise variances of detail at which a region's own evidence counts for half
_MODEL_ERROR = 80  # the tails of the difference between two real pictures are long
_SMOOTHED_VARIANCE = 0.23  # of white noise, after a Gaussian of 0.6 pixels


def unexplained(image: Image, data: DataTerm, present: Array) -> tuple[Image, Image]:
    """Return the energy of the observation's detail that `image` misses, and all of that energy.

    Both are on the input grid, in noise variances, and without the noise itself.
    """
    weight = data.weight * present
    window = Window(weight, 1.5)
    missed, whole = (
        as_image(weight * window.detail(part) ** 2 - (weight > 0))
        for part in (data.misfit(image), data.observed)
    )
    return missed, whole


def agreement(image: Image, data: DataTerm, present: Array, same_scene: bool = True) -> Image:
    """Return, for each input pixel, from 0 to 1, how far the data support `image`.

    An image that claims to show the `same_scene` gets nothing where it only resembles it.
    """
    measured = present & (data.weight > 0)
    missed, whole = unexplained(image, data, present)
    # A blank patch says nothing by itself, so it inherits the share of its surroundings.
    share: Array = (missed.sum(keepdims=True).clip(0) + 30) / (whole.sum().clip(0) + 30)
    for sigma in (8, 2):
        wrong, detail = (smooth(part, sigma).clip(0) for part in (missed, whole))
        share = (wrong + _PRIOR_DETAIL * np.minimum(share, 1)) / (detail + _PRIOR_DETAIL)

    # The same scene fits outright, except where it is occluded or has changed. Another thing of
    # its kind half fits all over. A geometric mean tells the two apart.
    evidence = measured * (detail / (detail + 4 * _PRIOR_DETAIL)) ** 2 + 1e-6
    logs = np.log(share.clip(0.002, 1))
    overall = np.average(logs, weights=evidence)
    typical = np.exp((smooth(evidence * logs, 8) + 0.02 * overall) / (smooth(evidence, 8) + 0.02))

    residual = np.sqrt(data.weight) * data.misfit(image) * measured
    spot = _inliers(residual, np.minimum(smooth(whole, 1).clip(0), detail) + 1, measured)

    # A dead pixel is bridged, but what lies in a wider hole cannot be checked.
    known = falling(smooth(~measured, 1), 0.55, 0.8)
    return as_image(
        falling(share, *_UNEXPLAINED) * falling(typical * same_scene, *_LOOKALIKE) * spot * known
    )


def _inliers(residual: Array, detail: Array, measured: Array) -> Array:
    """Return 0 around spots whose residual stands out from that of similar detail nearby.

    A small change, such as another digit, hardly counts in its region's share.
    """
    # The noise is what remains at the highest frequencies, whatever the run was told of it.
    noise = max(checker_noise(residual, measured) ** 2, 0.02)
    # A change has passed through the PSF and the noise has not, so smoothing favours the change.
    energy = smooth(residual, 0.6) ** 2 / (_SMOOTHED_VARIANCE * noise)
    misfit = Window(measured, 0.8).mean(energy)
    # Two real pictures differ in proportion to their detail. Fit that without the outliers.
    inliers = np.ones_like(misfit)
    for _ in range(4):
        window = Window(inliers * measured, 6)
        error = window.mean(misfit - 1).clip(0) / (window.mean(detail) + 1e-6) * detail
        inliers = eroded(misfit < 4 * (1 + error))
    spots = falling(misfit / (1 + _MODEL_ERROR * error), *_OUTLIER)
    # If the reference is exact but for the noise, even a faint outlier is a change, and only a
    # part of that change shows.
    weight = inliers * measured + 1e-9
    overall = max(np.average(misfit, weights=weight) - 1, 0) / np.average(detail, weights=weight)
    changes = falling(misfit / (1 + 12 * _MODEL_ERROR * (error + overall * detail)), *_CHANGE)
    return eroded(np.minimum(spots, eroded(changes)))


def checker_noise(image: Array, valid: Array) -> float:
    """Return the standard deviation of white noise, by the median of the diagonal differences."""
    checkers = np.diff(np.diff(image, axis=0), axis=1)[valid[1:, 1:]] / 2
    sample = checkers[:: checkers.size // 20_000 | 1]
    return float(np.median(np.abs(sample))) / 0.6745 if sample.size else 1.0


def falling(values: Array | float, full: float, none: float) -> Array:
    """Return 1 up to `full`, then a ramp down to 0 at `none`."""
    return np.asarray(np.clip((none - values) / (none - full), 0, 1))

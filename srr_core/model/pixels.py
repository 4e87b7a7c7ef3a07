"""Measured pixels, as estimators and tiles read them."""

from dataclasses import dataclass

from srr_core.model.arrays import Array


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
    integer: bool
    """Whether the values were stored as integers, so that rounding is part of their noise."""
    stored: Array
    """The bands as they are stored, where pixels are masked or transparent too."""

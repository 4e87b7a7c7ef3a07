"""The thesis's experiments, as presets of `srr trial`."""

from typing import Any

import numpy as np


def _camera(sigma: float) -> dict[str, Any]:
    """Return a 5 x 5 Gaussian blur, of which the first pixel in each block is kept."""
    line = np.exp(-(np.arange(-2, 3) ** 2) / (2 * sigma**2))
    return {"name": "kernel", "psf": np.outer(line, line), "grid": "output", "align": "corner"}


PRESETS = {
    # Sections 3.3 and 4.3.
    "thesis": {
        "scale": 2,
        "degradation": _camera(1),
        "noise": 10,
        "prior": ["lorentzian", "welsch", {"name": "gcrf", "model": "linear"}, "gcrf"],
    },
    # Chapter 5, whose variance of 0.005 is on a scale of 0 to 1.
    "thesis-faces": {"scale": 8, "degradation": _camera(3), "noise": 18, "prior": ["gcrf", "face"]},
}

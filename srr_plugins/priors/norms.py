"""The M-estimators of the thesis's tables 3.1 and 3.2, each as its weight `psi(d) / d`.

The argument is `|d| / c`, and each weight is scaled to 1 at 0.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from srr_core import Array, Image, as_image, compiled

WEIGHTS: dict[str, Callable[[Array], Array]] = {
    "welsch": lambda t: np.exp(-t * t),
    "lorentzian": lambda t: 1 / (1 + t * t),
    # Smoothed within c of 0, where the weight of the plain L1 norm has no bound.
    "l1": lambda t: 1 / np.sqrt(1 + t * t),
    "huber": lambda t: 1 / np.maximum(t, 1),
    # Hampel's three corners are at c, 2c and 4c.
    "hampel": lambda t: np.clip(2 - t / 2, 0, 1) / np.maximum(t, 1),
    "andrews": lambda t: np.sinc(np.minimum(t / np.pi, 1)),
    "geman-mcclure": lambda t: 1 / (1 + t * t) ** 2,
    "tukey": lambda t: np.maximum(1 - t * t, 0) ** 2,
}

MIN_WEIGHT = 0.01
"""No edge is set wholly free, which keeps the solves well conditioned and their reach short."""

_ENTRIES = 4096


@cache
def fallen_to(norm: str, weight: float) -> float:
    """Return the `|d| / c` at which a norm's weight has fallen to `weight`."""
    places = np.geomspace(1e-2, 1e3, 20_000)
    return float(places[np.argmax(WEIGHTS[norm](places) <= weight)])


def weigh(response: Image, norm: str, c: float, strength: float) -> Image:
    """Turn a filter's response into its weights, in place.

    They are looked up in a table, which is quicker than even one exponential.
    """
    table, end = _table(norm)
    _look_up(response.ravel(), table, np.float32(_ENTRIES / (end * c)), np.float32(strength))
    return response


@cache
def _table(norm: str) -> tuple[Image, float]:
    end = fallen_to(norm, MIN_WEIGHT)
    weights = WEIGHTS[norm]((np.arange(_ENTRIES + 1) + 0.5) * end / _ENTRIES)
    return as_image(np.maximum(weights, MIN_WEIGHT)), end


@compiled
def _look_up(response: Array, table: Array, density: np.float32, strength: np.float32) -> None:
    # Two loops, because only the first can be vectorised.
    places, last = response.view(np.uint32), np.float32(len(table) - 1)
    for i in range(len(response)):
        place = abs(response[i]) * density
        places[i] = np.uint32(place if place < last else last)
    scaled = table * strength
    for i in range(len(response)):
        response[i] = scaled[places[i]]

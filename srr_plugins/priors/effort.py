"""What a PSF adds to a prior's schedule. A wide one is badly conditioned, and a motion is worse."""

import numpy as np

from srr_core import Observation

_NARROW = 1.5  # the PSF's sigma, in input pixels, up to which the usual steps suffice
_ECHO = 14


def demands(observation: Observation) -> tuple[float, float]:
    """Return a factor for the solver's steps, and the output pixels to add to the reach."""
    grid = observation.grid
    if grid.ndim != 2:
        return 1.0, 0.0
    short, long = observation.degradation.footprint(grid).sigmas()
    width = (long + 1.5 * (long - short)) / max(grid.scale)
    # Under a motion blur, what a tile's edge disturbs echoes along the path.
    return float(np.clip(width / _NARROW, 1, 5) ** 1.25), float(_ECHO * (long - short))

"""The kinds of regressor, as far as running them goes. `networks` has their layers."""

from dataclasses import dataclass, replace

from srr_core import IDENTITY, Filter
from srr_plugins.priors.derivatives import FIRST, SECOND
from srr_plugins.priors.gcrf.conditioning import CAMERA_NUMBERS, TRANSFER_NUMBERS


@dataclass(frozen=True)
class Architecture:
    """Which terms a regressor weighs, and how much solving follows each of its rounds."""

    filters: tuple[Filter, ...]
    rounds: int
    steps: int
    reach: int
    """What the regressor adds to the reach of its solves, in output pixels."""
    targets: bool
    """Whether it also proposes the image whose responses the terms aim at, rather than zero."""
    camera_numbers: int = TRANSFER_NUMBERS
    """How much of the camera's description it reads."""


_CASCADE = Architecture((IDENTITY, *FIRST[:2]), rounds=4, steps=12, reach=14, targets=True)

ARCHITECTURES = {
    "blind cascade": replace(_CASCADE, camera_numbers=CAMERA_NUMBERS),
    "cascade": _CASCADE,
    "linear": Architecture(FIRST + SECOND, rounds=2, steps=12, reach=5, targets=False),
}
"""By the "design" in a model file's header."""

"""The two kinds of regressor, as far as running them goes. `networks` has their insides."""

from dataclasses import dataclass

from srr_core import IDENTITY, Filter
from srr_plugins.priors.derivatives import FIRST, SECOND


@dataclass(frozen=True)
class Design:
    """Which terms a regressor weighs, and how much solving follows each of its rounds."""

    filters: tuple[Filter, ...]
    rounds: int
    steps: int
    reach: int
    """What the regressor adds to the reach of its solves, in output pixels."""
    targets: bool
    """Whether it also proposes the image whose responses the terms aim at, rather than zero."""


DESIGNS = {
    "cascade": Design((IDENTITY, *FIRST[:2]), rounds=4, steps=12, reach=14, targets=True),
    "linear": Design(FIRST + SECOND, rounds=2, steps=12, reach=5, targets=False),
}

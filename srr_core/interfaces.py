"""The four interfaces. `srr_core.rounds.reconstruct` is the loop that joins them."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from srr_core.component import Component
from srr_core.context import Context, Loan, Observation, Prepared, Sample, Schedule
from srr_core.model.footprint import Footprint
from srr_core.model.grid import Align, Grid

if TYPE_CHECKING:
    from srr_core.model.arrays import Image
    from srr_core.model.operators import Operator
    from srr_core.model.problem import Problem
    from srr_core.model.terms import Term


class Degradation(Component, ABC):
    """How a region of the fine image becomes the observation."""

    kind: ClassVar[str] = "degradation"

    align: Align = "center"
    """Where input pixels are centred. Declare it as a field to let users choose."""

    doubt: float | None = None
    """How far the PSF's variance may be off, in square input pixels. Error bars allow for it."""

    @abstractmethod
    def operator(self, grid: Grid) -> Operator:
        """Return the forward map and its adjoint on `grid`."""

    @abstractmethod
    def reach(self, scale: tuple[float, ...]) -> tuple[float, ...]:
        """Return how far an input pixel sees from its centre, in output pixels, along each axis."""

    def rim(self, grid: Grid) -> tuple[int, ...]:
        """Return how many input pixels along each edge of a grid see past it, for each axis."""
        slack = 0.5 if grid.align == "center" else 0
        pairs = zip(self.reach(grid.scale), grid.scale, strict=True)
        return tuple(math.ceil(round(reach / scale - slack, 6)) for reach, scale in pairs)

    def footprint(self, grid: Grid) -> Footprint:
        """Return the PSF at the scale and alignment of `grid`. There is no need to override it."""
        pixel = grid.over(*[range(1)] * grid.ndim)
        if pixel not in self._footprints:  # Each plane of a stack asks, and each of its priors.
            margins = 2 * np.ceil(np.divide(self.reach(grid.scale), grid.scale)).astype(int)
            around = pixel.grown(*margins.tolist())
            point = np.zeros(around.shape, np.float32)
            point[*margins] = 1
            self._footprints[pixel] = Footprint(self.operator(around).adjoint(point), around)
        return self._footprints[pixel]

    @cached_property
    def _footprints(self) -> dict[Grid, Footprint]:
        return {}

    def suits(self, sample: Sample) -> bool:
        """Return whether this describes the image, as planes or a volume, as the scale has it.

        `sample` has only metadata. A stack is solved as a volume, unasked, if this holds for 3-D.
        """
        return len(sample.scale) == 2

    def prepare(self, sample: Sample) -> Degradation:
        """Return a copy with the fields that are None (auto) filled in from the data.

        It runs once for each channel. The fields that it changes are the recipe's estimates.
        """
        return self

    def notices(self, sample: Sample) -> Sequence[str]:
        """Return plain sentences for the user about this prepared degradation."""
        return ()


class Prior(Component, ABC):
    """What the fine image is expected to look like, as weighted least-squares terms."""

    kind: ClassVar[str] = "prior"

    @abstractmethod
    def terms(self, context: Context) -> Sequence[Term]:
        """Return the terms that hold at `context.estimate`. Many tiles call this at once."""

    def prepare(self, observation: Observation) -> Prepared:
        """Do whatever needs the whole plane, once."""
        return Prepared()

    def schedule(self, observation: Observation, prepared: Prepared) -> Schedule:
        """Return how many rounds this prior needs, and how far it reaches."""
        return Schedule()

    def uncertainty(self, context: Context) -> Image | None:
        """Return the final estimate's calibrated standard deviation, or None if there is none."""
        return None


class Solver(Component, ABC):
    """Finds the image that minimises a problem's energy."""

    kind: ClassVar[str] = "solver"

    default_prior: ClassVar[str | None] = None
    """The name of the prior that "auto" stands for with this solver, if not the usual one."""

    @abstractmethod
    def solve(self, problem: Problem, residual: Image) -> Iterator[Image]:
        """Yield better and better solutions `d` of `problem.apply(d) = residual`, from zero.

        Given `problem.residual(x)`, `x + d` is the minimiser. Solving for the change keeps
        float32 exact enough, and lets training solve for a gradient with the same matrix.
        `residual` is the solver's to overwrite, and it may yield one array again and again.
        """

    def solution(self, problem: Problem, residual: Image) -> Image:
        """Return the last solution that `solve` yields."""
        return deque(self.solve(problem, residual), maxlen=1)[0]


class DataSource(Component, ABC):
    """Which sharp image may lend detail, and where."""

    kind: ClassVar[str] = "source"

    @abstractmethod
    def lend(self, observation: Observation) -> Loan:
        """Return the image on `observation.grid`, with no trust at all if nothing matches."""

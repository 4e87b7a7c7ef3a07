"""What the core tells components, and what they hand back."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from srr_core.model.arrays import Array, Image, as_image
from srr_core.model.grid import Grid
from srr_core.model.noise import NoiseShape
from srr_core.model.operators import enlarge

if TYPE_CHECKING:
    from srr_core.interfaces import Degradation, Prior
    from srr_core.model.problem import DataTerm
    from srr_core.model.terms import Term


@dataclass(frozen=True)
class Sample:
    """A bounded part of one channel, from which a degradation may estimate its parameters.

    `patches` are spread over all frames, in units of the noise, with NaN where there is no valid
    pixel. `noise` holds their standard deviations, pixel by pixel, which are near 1.
    """

    patches: Sequence[Image]
    noise: Sequence[Image]
    scale: tuple[float, ...]
    channel: int = 0
    pixel_size: tuple[float, ...] | None = None
    """Of the input, in micrometres: (y, x), or (z, y, x) in a volume whose z step is known."""
    optics: Mapping[str, Any] = field(default_factory=dict)
    """What the file says of this channel: "numerical_aperture", "wavelength" (nm), "mode",
    "refractive_index", "pinhole" (Airy units)."""


@dataclass(frozen=True)
class Observation:
    """One whole plane, for a prior's or a data source's `prepare`.

    Components see intensities in units of the noise: `(value - level) / unit`.
    """

    grid: Grid
    degradation: Degradation
    contrast: float
    """The root mean square of the differences between neighbouring input pixels, less the noise."""
    level: float
    unit: float
    read: Callable[[Grid], DataTerm]
    """Reads any rectangle, such as `grid`. Past the plane's edges the weight is 0."""
    role: Literal["intensity", "chroma"] = "intensity"
    """Luma and each fluorescence channel count as "intensity"."""
    checkpoint: Callable[[], None] = lambda: None
    """Raises once the run has been cancelled. Call it now and then in any long step."""
    workers: int = 1
    """How many threads the whole-image step may use."""
    pixel_size: tuple[float, ...] | None = None
    """As in `Sample`."""
    noise_shape: NoiseShape | None = None
    """How the noise differs from white, if it was estimated."""
    background: float | None = None
    """As in `Estimate`, but in units of the noise. A prior may raise `Context.floor` to it."""

    def seen_by(self, degradation: Degradation) -> Observation:
        """Return the same pixels under another degradation."""

        def read(grid: Grid) -> DataTerm:
            data = copy.copy(self.read(grid))
            data.operator = degradation.operator(grid)
            data.normal = data.operator.normal(data.weight)
            return data

        return replace(self, degradation=degradation, read=read)

    def map[T, R](self, function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        """Do as the built-in `map`, on those threads, until the run is cancelled."""

        def call(item: T) -> R:
            self.checkpoint()
            return function(item)

        if min(len(items), self.workers) < 2:
            yield from map(call, items)
        else:
            with ThreadPoolExecutor(self.workers, "srr") as pool:
                yield from pool.map(call, items, buffersize=2 * self.workers)


@dataclass(frozen=True)
class Extra:
    """Something besides the image that a run reports. Viewers and files show it by its kind.

    An "intensity" is on the output grid in units of the noise, and reaches users in their own
    units. A "map" is on the output grid and has no units. "points" are rows of (row, column) on
    the output grid. A "table" maps column names to columns.
    """

    kind: Literal["intensity", "map", "points", "table"]
    data: Any


@dataclass(frozen=True)
class Prepared:
    """The outcome of a prior's whole-image step. It can be cropped, and sent to another process."""

    maps: Mapping[str, Array] = field(default_factory=dict)
    """Arrays whose last two axes are the output grid. Each tile gets its own part, mirrored past
    the plane's edges."""
    values: Mapping[str, Any] = field(default_factory=dict)
    """Anything else, which every tile gets whole."""
    parts: Sequence[Prepared] = ()
    """What the priors inside this one prepared."""
    extras: Mapping[str, Extra] = field(default_factory=dict)
    notices: Sequence[str] = ()
    degradation: Degradation | None = None
    """One that was measured on the way. The plane is solved with it, in place of the estimate."""
    files: Sequence[Path] = ()
    """Files that lent detail and that no field names. The result's recipe records their hashes."""


@dataclass(frozen=True)
class Schedule:
    """How much work a prior needs."""

    rounds: int = 1
    """How often it is asked for terms."""
    steps: int = 12
    """Solver steps in each round, unless the solver is told otherwise."""
    reach: float = 16
    """The distance in output pixels past which a tile's edge no longer matters."""


@dataclass
class Context:
    """One tile in mid-run, as a prior sees it."""

    data: DataTerm
    """The tile's grid, operator, observed pixels and their weights."""
    degradation: Degradation
    estimate: Image
    """The latest solution, from which the next solve starts. A prior may put a better one here."""
    noise: float | Image = 1.0
    """The noise's standard deviation: 1 if it is white, else a map on the output grid."""
    prepared: Prepared = field(default_factory=Prepared)
    round: int = 0
    state: dict[str, Any] = field(default_factory=dict)
    """Whatever the prior carries from round to round."""
    finished: bool = False
    """A prior sets this when its terms would leave the estimate as it is, in all rounds to come."""
    report: Callable[[float], object] = lambda done: None
    """Takes the share of this round that is done, and raises once the run has been cancelled. A
    prior whose `terms` takes seconds calls it now and then."""
    floor: float | None = None
    """The least value that the result may have, in units of the noise, if there is one."""
    luma: Context | None = None
    """For a chroma: the same tile's luma, already solved."""

    @property
    def grid(self) -> Grid:
        """The tile's place, with its margins."""
        return self.data.grid

    @classmethod
    def initial(cls, data: DataTerm, degradation: Degradation, prepared: Prepared) -> Context:
        """Return a tile's context, with bicubic interpolation as its first estimate."""
        noise = data.noise
        if isinstance(noise, np.ndarray):
            noise = as_image(np.exp(enlarge(np.log(noise), data.grid)))
        return cls(data, degradation, enlarge(data.observed, data.grid), noise, prepared)

    def part(self, index: int) -> Context:
        """Return the context, with a state of its own, of the prior that prepared a part."""
        state = self.state.setdefault(f"part {index}", {})
        return replace(self, prepared=self.prepared.parts[index], state=state)

    def terms_of(self, prior: Prior, index: int) -> Sequence[Term]:
        """Return the terms of the prior that prepared `prepared.parts[index]`."""
        inner = self.part(index)
        terms = prior.terms(inner)
        self.estimate, self.floor = inner.estimate, inner.floor
        return terms


@dataclass(frozen=True)
class Loan:
    """A sharp image, laid on the output grid in units of the noise, and how far to trust it."""

    image: Image
    trust: Image
    """From 0 (unrelated or absent here) to 1."""
    extras: Mapping[str, Extra] = field(default_factory=dict)
    notices: Sequence[str] = ()
    degradation: Degradation | None = None
    files: Sequence[Path] = ()
    """These two are as in `Prepared`."""

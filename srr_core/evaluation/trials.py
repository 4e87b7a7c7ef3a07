"""Several methods on one region, under the same estimates, beside the usual baselines."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from srr_core.api import plan
from srr_core.component import Component
from srr_core.errors import SrrError
from srr_core.evaluation.compare import Scores, opaque, score
from srr_core.fields import parameters
from srr_core.interfaces import Solver
from srr_core.model.arrays import Array
from srr_core.model.gaps import filled
from srr_core.model.grid import Grid
from srr_core.model.operators import enlarge
from srr_core.pipeline.axes import Index
from srr_core.pipeline.job import Job
from srr_core.pipeline.options import Options
from srr_core.pipeline.result import Progress, Step
from srr_core.pipeline.tiles import TileSolver
from srr_core.plugins import Spec, registry

_STEPS = 1000
_MARGIN = 4  # times the PSF's reach: how far the iterations carry the effect of a region's edge


@dataclass(frozen=True)
class Trial:
    """What one method made of the region."""

    name: str
    """For a prior, followed by the settings that differ from its defaults."""
    image: Array
    """On the output grid, in the input's units. Alpha is left out."""
    seconds: float | None
    """The wall time, with the prior's whole-image step. The truth has none."""
    scores: Scores | None = None
    notices: Sequence[str] = ()


def compare_methods(
    image: Any,
    priors: Sequence[Spec],
    index: Index,
    rows: range,
    cols: range,
    *,
    truth: Any = None,
    iterations: int = 10,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> list[Trial]:
    """Run bicubic interpolation, Richardson-Lucy and each prior on a region of one plane.

    Parameters
    ----------
    image
        As in `super_resolve`.
    priors
        One or more.
    index
        The plane's place along the leading axes.
    rows, cols
        The region, in input pixels.
    truth
        The sharp image on the whole output grid, to score against. It is the last trial. A rim
        narrower than an input pixel, which `degrade` leaves out, may be extra.
    iterations
        Of Richardson-Lucy.
    progress
        Called with each `Step`. It cancels by raising.
    **options
        As in `super_resolve`. The scale comes from the `recipe`, whose own prior is not run.
    """
    if not priors:
        raise SrrError("give at least one prior to compare")
    options["prior"] = priors[0]
    first = plan(image, **options)
    options["recipe"] = first.recipe
    region = first.grid.over(rows, cols).clipped(first.grid)
    sharp = None if truth is None else _truth(first, truth, index, region)
    count = len(priors) + 2
    trials: list[Trial] = []

    def report(number: int, step: Step) -> None:
        if progress:
            progress(
                Step(number * _STEPS + step.done * _STEPS // step.total, count * _STEPS, step.note)
            )

    for number, prior in enumerate(priors):
        options["prior"] = prior
        trial = _timed(plan(image, **options), index, region, partial(report, number))
        taken = sum(other.name.partition(" #")[0] == trial.name for other in trials)
        trials.append(replace(trial, name=f"{trial.name} #{taken + 1}") if taken else trial)
    rival = {"name": registry().default("baseline solver"), "iterations": iterations}
    solver, plane = registry().create("solver", rival), first.plane(index)
    baselines: dict[str, Callable[[TileSolver, Grid], Array]] = {
        "Richardson-Lucy": partial(_unregularised, solver, partial(report, len(priors))),
        "bicubic": _bicubic,
    }
    for name, method in baselines.items():
        start = time.perf_counter()
        made = opaque(method(plane, region), first.file.color)
        trials.insert(0, Trial(name, made, time.perf_counter() - start))
    if sharp is None:
        return trials
    scored = [replace(t, scores=score(sharp, t.image, color=first.image.rgb)) for t in trials]
    return [*scored, Trial("truth", sharp, None)]


def _timed(job: Job, index: Index, region: Grid, report: Progress) -> Trial:
    """Run one prior on the region."""
    start = time.perf_counter()
    job.plane(index)
    preparing = time.perf_counter() - start
    # One pixel first, so that loading a model or compiling a kernel is not timed.
    job.region(index, region.rows[:1], region.cols[:1], lambda _: report(Step(0, 1)))
    start = time.perf_counter()
    result = job.region(index, region.rows, region.cols, report)
    seconds = preparing + time.perf_counter() - start
    priors = getattr(job.recipe.prior, "priors", [job.recipe.prior])
    name = " + ".join(" ".join([prior.name, *_settings(prior)]) for prior in priors)
    return Trial(name, opaque(result.image, job.file.color), seconds, None, result.notices)


def _settings(component: Component, prefix: str = "") -> Iterator[str]:
    """Yield KEY=VALUE for each parameter that is not at its default."""
    for parameter in parameters(type(component)):
        value, key = getattr(component, parameter.name), prefix + parameter.name
        if (text := _spelt(value)) != _spelt(parameter.default):
            yield f"{key}={text}"
        if isinstance(value, Component):
            yield from _settings(value, f"{key}.")


def _spelt(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(_spelt, value))
    if isinstance(value, np.ndarray):
        return "x".join(map(str, value.shape)) + " array"
    return f"{value:g}" if isinstance(value, float) else str(getattr(value, "name", value))


def _unregularised(solver: Solver, report: Progress, plane: TileSolver, region: Grid) -> Array:
    """Return what a solver makes of the region with its own prior, reading only what is near."""
    channel, prior = plane.channel, registry().create("prior", solver.default_prior)
    near = region.grown(*(_MARGIN * rim + 4 for rim in channel.rim)).clipped(channel.grid)
    options = replace(plane.options, prior=prior, solver=solver, series=None, uncertainty=False)
    own = TileSolver.prepare(plane.image, plane.index, replace(channel, grid=near), options)
    return own.solve(region, lambda _: report(Step(0, 1))).image


def _bicubic(plane: TileSolver, region: Grid) -> Array:
    near = region.grown(2, 2).clipped(plane.channel.grid)
    bands = plane.image.read(plane.index, *near.spans).bands
    made = np.stack([enlarge(filled(band), near) for band in bands], -1)[near.owned_slices(region)]
    return made if plane.image.samples else made[..., 0]


def _truth(job: Job, truth: Any, index: Index, region: Grid) -> Array:
    planes, start = job.image, len(job.image.leading)
    wanted, shape = (*planes.leading, *job.grid.fine_shape, *planes.samples), tuple(truth.shape)
    slack = (*[1] * start, *job.grid.scale, *[1] * len(planes.samples))
    if len(shape) != len(wanted) or not all(
        0 <= n - least < extra for n, least, extra in zip(shape, wanted, slack, strict=True)
    ):
        raise SrrError(
            f"the truth has shape {shape}, but a result has {wanted}; check the scale and the layer"
        )
    return opaque(np.asarray(truth[*index, *job.grid.owned_slices(region)]), job.file.color)

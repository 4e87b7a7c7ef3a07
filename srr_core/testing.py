"""The checks that the built-in components pass, for the authors of others.

Examples
--------
>>> from srr_core import registry
>>> [finding.check for finding in examine(registry().create("degradation", "bicubic"))]
['adjoint', 'reach', 'bound', 'tiles', 'units', 'recipe', 'travel']
"""

import itertools
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from srr_core.api import plan
from srr_core.batch.export import save_recipe
from srr_core.component import Component
from srr_core.context import Context, Sample
from srr_core.evaluation.simulation import degrade
from srr_core.fields import all_fields, parameters
from srr_core.interfaces import Degradation, Solver
from srr_core.model.arrays import Image, as_image
from srr_core.model.grid import Grid
from srr_core.model.operators import Operator
from srr_core.model.problem import Problem
from srr_core.pipeline.job import Job
from srr_core.pipeline.tile_data import read_tile
from srr_core.plugins import registry
from srr_core.recipe.files import read_recipe

_SCALES: dict[int, list[tuple[float, ...]]] = {
    2: [(2.0, 2.0), (1.0, 1.0), (2.5, 3.0)],
    3: [(1.0, 2.0, 2.0), (2.0, 1.0, 1.0)],
}
_VOXEL = (0.3, 0.1, 0.1)
_CAMERA = {"name": "auto", "blur": 0.4}
_NOISE = 4.0  # in an image whose range is about 255
# What a component prints must not end up in the answer.
_WORKER = """
import pickle, sys
answer, sys.stdout = sys.stdout.buffer, sys.stderr
pickle.dump(pickle.load(sys.stdin.buffer)().image, answer)
"""


@dataclass(frozen=True)
class Finding:
    """The outcome of one check."""

    check: str
    fault: str = ""
    """Empty if it passed."""


def examine(component: Component | type[Component]) -> Iterator[Finding]:
    """Run every check that applies to a component's kind, and yield what each finds.

    A class is checked with its defaults. It need not be installed.
    """
    if isinstance(component, type):
        component = _instance(component)
    own: dict[str, list[Callable[[Any, int], None]]] = {
        "degradation": [check_adjoint, check_reach, check_bound],
        "prior": [check_gradient],
        "solver": [check_minimum],
        "source": [],
    }
    if getattr(component, "default_prior", None):  # Such a solver has an objective of its own.
        own["solver"] = []
    checks = (*own[component.kind], check_tiles, check_units, check_recipe)
    dimensions = _dimensions(component)
    for ndim, check in [*itertools.product(dimensions, checks), (dimensions[-1], check_travel)]:
        name = check.__name__.removeprefix("check_") + " 3-D" * (ndim == 3)
        try:
            check(component, ndim)
            yield Finding(name)
        except Exception as error:
            # A bare `assert` in the component has no message, and must not read as a pass.
            plain = isinstance(error, AssertionError) and str(error)
            yield Finding(name, str(error) if plain else f"{type(error).__name__}: {error}")


def _dimensions(component: Component) -> Sequence[int]:
    """Return those that a component claims, less any that its settings rule out, as a PSF does."""
    claimed = component.dimensions
    if not isinstance(component, Degradation) or type(component).suits is Degradation.suits:
        return claimed
    samples = {n: Sample((), (), _SCALES[n][0], pixel_size=_VOXEL[-n:]) for n in claimed}
    return [n for n in claimed if component.suits(samples[n])] or claimed[:1]


def assert_sound(component: Component | type[Component]) -> None:
    """Raise an AssertionError that lists the checks of `examine` that fail, if there are any."""
    faults = [f"{found.check}: {found.fault}" for found in examine(component) if found.fault]
    _require(not faults, "\n".join(faults))


def _instance(cls: type[Component]) -> Component:
    """Return a component with its defaults. A data source gets the scene as its picture."""
    pictures = [p.name for p in parameters(cls) if p.type == "picture" and cls.kind == "source"]
    with registry().including(cls):
        return registry().create(
            cls.kind, {"name": cls.name} | dict.fromkeys(pictures[:1], scene())
        )


def scene() -> Image:
    """Return the sharp ripples and edges that the checks observe at x2.

    Give it to a data source that is under test, so that it has something to lend.
    """
    rows, cols = np.mgrid[:132, :140]
    disc, ripples = np.hypot(rows - 50, cols - 60) < 34, np.sin(rows * cols / 360) * (cols > 80)
    return as_image(60 + 120 * disc + 40 * ripples)


def check_adjoint(degradation: Component, ndim: int = 2) -> None:
    """Check that `<H x, y> = <x, H' y>`, at whole and other scales."""
    for _, _, operator, fine, coarse in _operators(degradation, ndim):
        left = np.vdot(operator.forward(fine), coarse)
        right = np.vdot(fine, operator.adjoint(coarse))
        size = np.linalg.norm(fine) * np.linalg.norm(operator.adjoint(coarse))
        _require(
            abs(left - right) <= 1e-5 * size, f"<Hx, y> is {left:.6g} but <x, H'y> is {right:.6g}"
        )


def check_reach(degradation: Component, ndim: int = 2) -> None:
    """Check that an input pixel sees no further than `reach` says, and that its taps sum to 1."""
    for grid, reach, operator, _, coarse in _operators(degradation, ndim):
        middle = tuple(side // 2 for side in coarse.shape)
        point = np.zeros_like(coarse)
        point[middle] = 1
        taps = operator.adjoint(point)
        _require(abs(taps.sum() - 1) < 1e-3, f"a pixel's taps sum to {taps.sum():.4g}, not 1")
        # Along z a PSF may reach further, as the outermost planes stand for all beyond them.
        seeing = np.nonzero(np.abs(taps) > 1e-4 * taps.max())
        for axis, places in enumerate(seeing[-2:], -2):
            seen = np.abs(places - grid.centres(axis)[middle[axis]]).max()
            _require(seen <= reach[axis] + 0.5, f"a pixel sees {seen:g} away, past {reach[axis]:g}")


def check_bound(degradation: Component, ndim: int = 2) -> None:
    """Check that `magnitude` bounds the operator, without which fixed steps may diverge."""
    for _, _, operator, fine, _ in _operators(degradation, ndim):
        signs = np.sign(fine)
        room = operator.magnitude().forward(np.abs(signs)) - np.abs(operator.forward(signs))
        _require(room.min() > -1e-4, "H has negative entries: override Operator.magnitude")


def check_gradient(prior: Component, ndim: int = 2) -> None:
    """Check that the terms form a convex energy whose gradient the solvers are given."""
    problem, estimate = _problem(_job(prior, ndim))
    for term in problem.terms:
        _require(bool(np.all(np.asarray(term.weight) >= 0)), "a weight is negative or NaN")
    step = as_image(np.random.default_rng(0).standard_normal(estimate.shape))
    slope = (problem.energy(estimate + step) - problem.energy(estimate - step)) / 2
    residual = problem.residual(estimate)
    told = -2 * np.vdot(residual, step)
    size = np.linalg.norm(residual) + 1e-4 * problem.energy(estimate + step)
    _require(abs(slope - told) <= 0.02 * size, f"the energy's slope is {slope:.6g}, not {told:.6g}")


def check_minimum(solver: Solver, ndim: int = 2) -> None:
    """Check that the solver all but removes the energy's gradient, away from the borders."""
    problem, estimate = _problem(_job(solver, ndim))
    change = solver.solution(problem, problem.residual(estimate))
    before, after = (
        np.linalg.norm(problem.residual(x)[..., 16:-16, 16:-16])
        for x in (estimate, estimate + change)
    )
    _require(bool(after < 0.1 * before), f"the gradient only went from {before:.3g} to {after:.3g}")


def check_tiles(component: Component, ndim: int = 2) -> None:
    """Check that small tiles give what a single one gives, to half a grey level of 255."""
    gap = np.abs(
        _job(component, ndim, tile=33).run().image - _job(component, ndim).run().image
    ).max()
    _require(
        gap <= 0.5, f"tiles differ by {gap:.2g} of 255: reach further, or use no whole-tile figure"
    )


def check_units(component: Component, ndim: int = 2) -> None:
    """Check that `f(a y + b) = a f(y) + b`. In a volume, light counts from zero, so `b` is 0."""
    offset = 20_000 if ndim == 2 else 0
    other = (_job(component, ndim, gain=300, offset=offset).run().image - offset) / 300
    gap = np.sqrt(np.mean((other - _job(component, ndim).run().image) ** 2))
    _require(gap <= 0.05, f"other units change the result by {gap:.2g} of 255")


def check_recipe(component: Component, ndim: int = 2) -> None:
    """Check that a saved recipe repeats the run, once given what no recipe can hold."""
    job = _job(component, ndim)
    with tempfile.TemporaryDirectory() as folder, registry().including(type(component)):
        saved = Path(folder, "recipe.toml")
        save_recipe(saved, job.recipe)
        recipe = read_recipe(saved, *(path.parent for path in job.recipe.files()))
        if len(all_fields(type(component))) > len(parameters(type(component))):
            recipe = replace(recipe, **dict[str, Any]({_place(component): component}))
        again = plan(job.file, recipe=recipe, tile=None).run()
    _require(np.array_equal(again.image, job.run().image), "its recipe gives another result")


def check_travel(component: Component, ndim: int = 2) -> None:
    """Check that a prepared plane can be sent to another process, as to a dask worker."""
    job = _job(component, ndim)
    task = partial(job.plane(()).solve, job.grid)
    done = subprocess.run(
        [sys.executable, "-c", _WORKER], input=cloudpickle.dumps(task), capture_output=True
    )
    last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    _require(not done.returncode, f"a worker failed: {last_words}")
    _require(
        np.allclose(pickle.loads(done.stdout), task().image, atol=1e-2),
        "a worker gets another result",
    )


def _require(holds: bool | np.bool, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)


def _place(component: Component) -> Any:
    """Return the option that takes a component."""
    return "reference" if component.kind == "source" else component.kind


def _job(
    component: Component, ndim: int, tile: int | None = None, gain: float = 1, offset: float = 0
) -> Job:
    """Return a small run on `scene()`, or on a volume made of it, in which all else is simple."""
    sharp = scene()
    prior = getattr(component, "default_prior", None) or registry().default("simple prior")
    options: dict[str, Any] = {"degradation": _CAMERA, "prior": prior}
    if ndim == 3:  # The scene drifts, so that each plane differs.
        sharp = np.stack([sharp[z : z + 72, 40 + 2 * z : 120 + 2 * z] for z in range(8)])
        psf = np.exp(-np.square(np.indices((3, 5, 5)).T - (2, 2, 1)).sum(-1) / 2).T
        kernel = {"name": registry().default("measured degradation"), "psf": psf, "grid": "output"}
        options |= {"degradation": kernel, "axes": "ZYX", "pixel_size": _VOXEL}
    seen = degrade(sharp, 2, degradation=_CAMERA, noise=_NOISE, rng=0).astype(float)
    options[_place(component)] = component
    return plan(seen * gain + offset, _SCALES[ndim][0], noise=_NOISE * gain, tile=tile, **options)


def _problem(job: Job) -> tuple[Problem, Image]:
    """Return the first round's problem, and the estimate that it starts from."""
    plane = job.plane(())
    data = read_tile(job.image, (), plane.channel, job.grid, [0] * job.grid.ndim).terms[0]
    context = Context.initial(data, plane.channel.degradation, plane.prepared[0])
    terms = plane.options.prior.terms(context)
    return Problem(data, terms, plane.schedules[0].steps, context.estimate), context.estimate


def _operators(
    degradation: Component, ndim: int
) -> Iterator[tuple[Grid, Sequence[float], Operator, Image, Image]]:
    """Yield a grid and its reach, the operator on it, and a random image for either side."""
    rng = np.random.default_rng(0)
    prepared = _job(degradation, ndim).plane(()).channel.degradation
    for scale in _SCALES[ndim]:
        reach = prepared.reach(scale)
        margins = (int(r / s) + 4 for r, s in zip(reach, scale, strict=True))
        spans = (range(1, 3), range(3, 12), range(-2, 9))[-ndim:]
        grid = Grid(spans, scale, prepared.align).grown(*margins)
        fine, coarse = (
            as_image(rng.standard_normal(shape)) for shape in (grid.fine_shape, grid.shape)
        )
        yield grid, reach, prepared.operator(grid), fine, coarse

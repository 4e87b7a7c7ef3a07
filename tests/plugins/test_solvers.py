import numpy as np
import pytest
from dense import normal_equations, photo

import srr_core
from srr_core import IDENTITY, DataTerm, Grid, Problem, SrrError, Term, registry
from srr_plugins.priors.derivatives import FIRST, SECOND


def problem_of(shape, scale, varying):
    rng = np.random.default_rng(0)
    grid = Grid.of(shape, scale)
    psf = {"name": "kernel", "psf": [[0, 1, 0], [1, 4, 3], [0, 2, 1]], "grid": "output"}
    camera = registry().create("degradation", psf).prepare(srr_core.Sample((), (), grid.scale))
    weight = rng.random(shape).round(1) if varying else np.ones(shape)
    data = DataTerm(grid, camera.operator(grid), rng.standard_normal(shape), weight)
    strength = 0.1 * (0.3 + rng.random(grid.fine_shape, np.float32)) if varying else 0.1
    target = rng.standard_normal(grid.fine_shape, np.float32)
    terms = [Term(f, strength) for f in FIRST[:2] + SECOND[2:]] + [Term(IDENTITY, 0.03, target)]
    exact = np.linalg.solve(*normal_equations(data, terms)).reshape(grid.fine_shape)
    return Problem(data, terms, 10), exact


def solved(problem, **solver):
    start = np.ones(problem.data.grid.fine_shape, np.float32)
    change = registry().create("solver", solver).solution(problem, problem.residual(start))
    return start + change


@pytest.mark.parametrize("scale", [1, 2.5])
@pytest.mark.parametrize(("name", "steps"), [("chebyshev", 400), ("cg", 80), ("gradient", 1500)])
def test_iterative_solvers_reach_the_dense_solution(name, steps, scale):
    problem, exact = problem_of((7, 8), scale, varying=True)
    np.testing.assert_allclose(solved(problem, name=name, steps=steps), exact, atol=1e-3)


@pytest.mark.parametrize(("shape", "scale"), [((40, 41), 1), ((20, 21), 2), ((20, 14), (2, 3))])
def test_the_closed_form_is_exact_inside_and_refinement_mends_the_borders(shape, scale):
    problem, exact = problem_of(shape, scale, varying=False)
    inner = np.s_[16:-16, 16:-16]
    np.testing.assert_allclose(solved(problem, name="fft")[inner], exact[inner], atol=2e-3)
    np.testing.assert_allclose(solved(problem, name="fft", refinements=40), exact, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"scale": 2.5}, "whole scale"),
        ({"prior": "welsch"}, "weights are constant"),
        ({"mask": ~np.eye(24, dtype=bool)}, "masked"),
        ({"noise": {"gain": 1, "read": 2}}, "white noise"),
    ],
)
def test_fft_says_when_a_problem_does_not_suit_it(options, cause):
    plain = {"scale": 2, "prior": "tikhonov", "noise": 3, "solver": "fft"}
    with pytest.raises(SrrError, match=f"{cause}.*chebyshev"):
        srr_core.super_resolve(photo(24), **plain | options)


@pytest.mark.parametrize("name", ["chebyshev", "cg", "gradient", "fft"])
def test_a_solved_problem_stays_solved(name):
    result = srr_core.super_resolve(np.full((6, 7), 3.0), 2, prior="tikhonov", solver=name)
    np.testing.assert_allclose(result.image, 3, atol=1e-5)

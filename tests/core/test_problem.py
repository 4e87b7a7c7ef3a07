import numpy as np
import pytest
from dense import correlated, matrix, normal_equations
from hypothesis import given
from hypothesis import strategies as st

from srr_core import DataTerm, Filter, Grid, Problem, SrrError, Term, enlarge, registry

sides, seeds = st.integers(1, 6), st.integers(0, 2**16)
scales = st.sampled_from([1, 1.5, 2, 3, (2, 1.25)])


def random_filter(rng):
    down, across = rng.integers(1, 6, 2)
    if rng.random() < 0.4:
        return Filter.separable(*(sparse(rng, n) for n in (down, across)))
    return Filter(sparse(rng, (down, across)))


def sparse(rng, shape):
    values = rng.standard_normal(shape) * (rng.random(shape) < 0.7)
    values.flat[rng.integers(values.size)] = 1
    return values


def random_problem(shape, scale, seed):
    rng = np.random.default_rng(seed)
    grid = Grid.of(shape, scale)
    operator = registry().create("degradation", "bicubic").operator(grid)
    data = DataTerm(grid, operator, rng.standard_normal(shape), rng.random(shape).round(1))
    weights, targets = rng.random((2, 3, *grid.fine_shape), np.float32)
    terms = [Term(random_filter(rng), w, r) for w, r in zip(weights, targets, strict=True)]
    terms += [Term(random_filter(rng), 0.3), Term(random_filter(rng), 0.2, targets[0])]
    terms += [Term(random_filter(rng), weights[0]) for _ in range(rng.integers(6))]
    return Problem(data, terms, 1), terms, rng.standard_normal(grid.fine_shape, np.float32)


@given(sides, sides, scales, seeds)
def test_the_fused_kernel_is_the_dense_normal_operator(rows, cols, scale, seed):
    problem, terms, x = random_problem((rows, cols), scale, seed)
    a, b = normal_equations(problem.data, terms)
    np.testing.assert_allclose(problem.apply(x).ravel(), a @ x.ravel(), atol=2e-4)
    np.testing.assert_allclose(problem.residual(x).ravel(), b - a @ x.ravel(), atol=2e-4)
    assert (problem.preconditioner.ravel() * np.abs(a).sum(1) <= 1 + 1e-4).all()


@given(st.sampled_from([(70, 45), (3, 1500), (900, 4)]), seeds)
def test_blocks_of_the_kernel_join_up(shape, seed):
    problem, terms, x = random_problem(shape, 2, seed)
    expected = problem.data.operator.adjoint(problem.data.weight * problem.data.operator.forward(x))
    for term in terms:
        np.testing.assert_allclose(term.filter(x), correlated(x, term.filter.stencil), atol=1e-4)
        expected += term.filter.adjoint(term.weight * term.filter(x))
    np.testing.assert_allclose(problem.apply(x), expected, atol=1e-3)


@given(st.integers(1, 8), st.integers(1, 8), seeds)
def test_a_filters_adjoint_is_its_transpose(rows, cols, seed):
    f = random_filter(np.random.default_rng(seed))
    np.testing.assert_allclose(
        matrix(f.adjoint, (rows, cols)), matrix(f, (rows, cols)).T, atol=1e-6
    )


@given(seeds)
def test_the_residual_is_minus_half_the_energys_gradient(seed):
    problem, _, x = random_problem((5, 6), 2, seed)
    step = np.random.default_rng(seed).standard_normal(x.shape, np.float32)
    slope = (problem.energy(x + step) - problem.energy(x - step)) / 2
    assert slope == pytest.approx(-2 * np.vdot(problem.residual(x), step), rel=1e-3, abs=1e-2)


@given(st.floats(1, 8), st.sampled_from(["center", "corner"]))
def test_interpolation_reproduces_a_parabola_in_phase(scale, align):
    grid = Grid.of((12, 9), scale, align)
    fine = enlarge(np.tile(np.arange(12.0)[:, None] ** 2, 9), grid)
    places = (np.arange(len(fine)) - (scale - 1) / 2 * (align == "center")) / scale
    inner = (places > 2) & (places < 9)
    np.testing.assert_allclose(fine[inner, 4], places[inner] ** 2, atol=1e-3)


def test_the_kernel_refuses_an_image_of_another_shape():
    problem, _, x = random_problem((4, 4), 2, 0)
    with pytest.raises(ValueError, match="shape"):
        problem.apply(x[1:])


@pytest.mark.parametrize("stencil", [[1, -1], [[0, 0]], [[np.nan]]])
def test_a_useless_stencil_is_refused(stencil):
    with pytest.raises(SrrError, match="stencil"):
        Filter(stencil)

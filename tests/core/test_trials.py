import numpy as np
import pytest
from dense import bicubic, matrix, photo
from numpy.testing import assert_allclose

import srr_core
from srr_core import Grid, Recipe, SrrError, compare_methods
from srr_plugins.solvers.richardson_lucy import _PEDESTAL, _UNSEEN, RichardsonLucy

CAMERA = {"name": "camera", "blur": 0.5}


@pytest.mark.parametrize("scale", [1, 2])
def test_richardson_lucy_is_the_textbook_iteration_with_open_borders(scale):
    grid, rng = Grid.of((7, 8), scale), np.random.default_rng(0)
    observed, counts = (
        rng.uniform(50, 90, grid.shape).astype(np.float32),
        rng.random(grid.shape) > 0.1,
    )
    camera = srr_core.registry().create("degradation", CAMERA)
    data = srr_core.DataTerm.of(grid, camera.operator(grid), observed, 1, counts)
    system, y = matrix(data.operator.forward, grid.fine_shape)[counts.ravel()], observed[counts]
    start, coverage = bicubic(observed, scale), system.sum(0) + _UNSEEN / grid.area
    x = (system.T @ y + start.ravel() * _UNSEEN) / coverage if scale == 1 else start.flatten()
    for _ in range(4):
        x *= 1 + system.T @ ((y + _PEDESTAL) / (system @ x + _PEDESTAL) - 1) / coverage
    problem = srr_core.Problem(data, (), 1, srr_core.as_image(start), 0)
    change = RichardsonLucy(5).solution(problem, problem.residual(problem.estimate))
    assert_allclose((start + change).ravel(), x, rtol=1e-4)


def test_the_baseline_is_the_solver_of_that_name():
    image, recipe = srr_core.degrade(photo(), 2, degradation=CAMERA), Recipe(2, CAMERA, 1)
    trials = compare_methods(image, ["tikhonov"], (), range(48), range(48), recipe=recipe)
    expected = srr_core.super_resolve(image, recipe=recipe, solver=RichardsonLucy(10)).image
    assert_allclose(trials[1].image[8:-8, 8:-8], expected[8:-8, 8:-8], atol=0.05)


def test_each_method_gives_that_part_of_its_whole_result():
    truth = photo(81) - 100
    image, recipe = (
        srr_core.degrade(truth, 2, degradation=CAMERA, noise=1, rng=0),
        Recipe(2, CAMERA),
    )
    priors, steps = ["tikhonov", "tikhonov", {"name": "welsch", "c": 3.0, "rounds": 4}], []
    whole = compare_methods(
        image, priors, (), range(40), range(40), recipe=recipe, truth=truth, progress=steps.append
    )
    part = compare_methods(image, priors, (), range(25, 35), range(3, 20), recipe=recipe)
    assert [t.name for t in whole] == [
        "bicubic",
        "Richardson-Lucy",
        "tikhonov",
        "tikhonov #2",
        "welsch c=3",
        "truth",
    ]
    for small, large in zip(part, whole[:-1], strict=True):
        assert_allclose(small.image, large.image[50:70, 6:40], atol=0.5)
    assert_allclose(whole[0].image, bicubic(image, 2), atol=1e-3)
    assert whole[1].scores.psnr > whole[0].scores.psnr + 1
    assert [s.done for s in steps] == sorted(s.done for s in steps)
    with pytest.raises(SrrError, match="check the scale"):
        compare_methods(image, priors, (), range(9), range(9), recipe=recipe, truth=image)

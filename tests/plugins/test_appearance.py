"""The parts of an appearance model, against independent truths."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import srr_core
from srr_core import Grid, Observation
from srr_plugins.degradations.camera import Camera
from srr_plugins.priors.face import shapes
from srr_plugins.priors.face.canvas import Canvas
from srr_plugins.priors.face.fields import Fields
from srr_plugins.priors.face.fitting import refine
from srr_plugins.priors.face.mesh import lattice, sample
from srr_plugins.priors.face.model import open_model
from srr_plugins.priors.face.operator import WarpedOperator
from srr_plugins.priors.face.subspaces import Evidence, Reconstruction
from srr_plugins.priors.face.texture import Posterior, Regression
from srr_plugins.priors.face.view import ViewSource

MODEL = open_model("london")
FINE = MODEL.appearance
SIDE = 240


def posed(seed, spread=0.7):
    shape = FINE.shape(np.random.default_rng(seed).normal(0, spread, FINE.modes.shape[1]))
    return (shape - shape.mean()) * np.exp(0.1j) + SIDE / 2 * (1 + 1j)


def drawn(points, texture):
    triangle, _, places = FINE.mesh.locate(FINE.mesh.lift @ points, (SIDE, SIDE))
    return 50 * sample(texture, places) * (triangle >= 0)


def plane_of(image, scale=5, camera=Camera(blur=0.3)):  # noqa: B008
    observed = srr_core.degrade(image, scale, degradation=camera, noise=0)

    def read(grid):
        padded = np.pad(observed, 60, constant_values=np.nan)
        values = padded[np.ix_(np.add(grid.rows, 60), np.add(grid.cols, 60))]
        return srr_core.DataTerm.of(grid, camera.operator(grid), values, 1, np.isfinite(values))

    return ViewSource(
        Observation(Grid.of(observed.shape, scale, camera.align), camera, 1, 0, 1, read)
    )


@given(st.integers(0, 99))
def test_the_procrustes_mean_ignores_size_and_place(seed):
    random = np.random.default_rng(seed)
    shape = shapes.as_points(random.normal(size=(6, 2)))
    turns = random.uniform(1, 9, (4, 1)) * np.exp([[0.3j], [-0.3j], [0.1j], [-0.1j]])
    mean = shapes.procrustes_mean(turns * shape + random.normal(0, 50, (4, 1)))
    centred = shape - shape.mean()
    np.testing.assert_allclose(mean, centred / np.linalg.norm(centred), atol=1e-9)


def test_mirror_partners_pair_the_pupils_and_refuse_a_lopsided_shape():
    assert shapes.mirror_partners(FINE.mean)[:2].tolist() == [1, 0]
    assert shapes.mirror_partners(np.array([0, 9j, 5 + 1j, 7 + 8j, 2 + 3j])) is None


def test_coefficients_are_recovered_in_any_pose():
    coefficients = np.random.default_rng(0).normal(size=FINE.modes.shape[1])
    points = (2 - 1j) * FINE.shape(coefficients) + 40
    np.testing.assert_allclose(FINE.shape_coefficients(points), coefficients, atol=1e-6)


def test_the_two_directions_of_the_warp_undo_each_other():
    points = posed(1, 0.3)
    triangle, _, places = FINE.mesh.locate(FINE.mesh.lift @ points, (SIDE, SIDE))
    back = FINE.mesh.carrier(places[triangle >= 0][::7]) @ points
    assert np.abs(back - lattice((SIDE, SIDE))[triangle >= 0][::7]).max() < 0.01


@pytest.mark.parametrize(
    ("scale", "camera", "most"),
    [
        (5, Camera(blur=0), 30),
        (4, Camera(blur=0.6, align="corner"), 30),
        (2.5, Camera(blur=0.3), 16),
        ((3, 6), Camera(blur=0.3), 30),
    ],
)
def test_the_corrected_operator_equals_warping_and_then_degrading(scale, camera, most):
    points = posed(2)
    view = plane_of(drawn(points, FINE.texture), scale, camera).view(points, most)
    operator = WarpedOperator(FINE, view, points, 0)
    miss = 50 * operator.observe(FINE.texture[..., None])[:, 0] - view.values[operator.used]
    assert miss.std() < 0.02 * view.values[operator.used].std()


def test_slopes_match_finite_differences():
    points, texture = posed(3), ndimage.gaussian_filter(FINE.texture, 2)
    view = plane_of(drawn(points, texture)).view(points, 30)
    operator, motion = WarpedOperator(FINE, view, points, 0), 0.1 * FINE.modes[:, 2] + 0.05 - 0.1j
    ahead, behind = (WarpedOperator(FINE, view, points + sign * motion) for sign in (1, -1))
    ahead, behind = (s.scatter(s.observe(texture[..., None])[:, 0]) for s in (ahead, behind))
    difference = (ahead - behind)[operator.used] / 2
    miss = operator.slopes(texture, motion[:, None])[:, 0] - difference
    assert np.linalg.norm(miss) < 0.05 * np.linalg.norm(difference)


def test_regression_matches_dense_generalised_least_squares():
    points = posed(4)
    view = plane_of(drawn(points, FINE.texture), 8).view(points, 30)
    operator, random = WarpedOperator(FINE, view, points, 0), np.random.default_rng(0)
    values = view.values[operator.used].astype(float)
    root, pattern = random.normal(0, 0.1, (len(values), 40)), random.normal(size=len(values))
    fit = Regression(operator, np.tril(root @ root.T).astype(np.float32), 7, pattern)

    inverse = np.linalg.inv(49 * root @ root.T + (1 + 49 * 0.02**2) * np.eye(len(values)))
    known = np.c_[np.ones(len(values)), 7 * pattern]
    best = np.linalg.solve(known.T @ inverse @ known, known.T @ inverse @ values)
    residual = values - known @ best
    np.testing.assert_allclose([fit.level, fit.gain], best, atol=1e-3)
    expected = (np.linalg.slogdet(inverse)[1] - residual @ inverse @ residual) / 2
    assert fit.evidence() == pytest.approx(expected, rel=1e-4)


def test_the_posterior_reproduces_the_pixels_and_recovers_a_face_of_its_own_kind():
    points, random = posed(5), np.random.default_rng(5)
    truth = drawn(points, FINE.texture + FINE.basis @ random.normal(size=FINE.basis.shape[2]))
    plane = plane_of(truth, 6)
    view = plane.view(points, 30)
    fit = Posterior(WarpedOperator(FINE, view, points), Fields(view, points), 40)
    canvas = Canvas(plane.grid)
    canvas.paint(view, fit.render(), np.ones(view.canvas))

    inside = WarpedOperator(FINE, view, points, 0).used
    again = plane_of(canvas.image, 6).view(points, 30).values
    assert (again - view.values)[inside].std() < 1
    face = shapes.depth(lattice(truth.shape), points) > 0
    plain = srr_core.enlarge(plane.observation.read(plane.grid).observed, plane.grid)
    assert (canvas.image - truth)[face].std() < 0.6 * (plain - truth)[face].std()


def test_refinement_finds_the_true_shape():
    points = posed(6)
    view = plane_of(drawn(points, FINE.texture)).view(points, 30)
    guess = posed(6, 0) + 1.5
    found = refine(FINE, view, guess, 5).operator.points
    assert np.abs(found - points).mean() < 0.5 * np.abs(guess - points).mean()


def test_the_closed_form_is_the_gaussian_conditional_mean():
    random = np.random.default_rng(0)
    operator, root, coarse = (random.normal(size=size) for size in ((4, 6), (4, 4), 4))
    expected = operator.T @ np.linalg.solve(operator @ operator.T + root @ root.T, coarse)
    np.testing.assert_allclose(Evidence.of(coarse, operator, root @ root.T).alone(), expected)


def test_procedure_3_recovers_shape_and_texture_from_few_landmarks():
    decimation = MODEL.subspaces.decimation
    assert len(decimation) < decimation.shape[1] / 4
    np.testing.assert_allclose(decimation.sum(1), 1)

    points, coefficients = posed(7), np.zeros(FINE.basis.shape[2])
    coefficients[1:6] = 1.5, -1, 1, -1.5, 1
    view = plane_of(drawn(points, FINE.texture + FINE.basis @ coefficients)).view(points, 30)
    coarse = Reconstruction(FINE, MODEL.frame, MODEL.subspaces, view, decimation @ points)
    shape, texture = coarse.coupled(2)
    # The estimate allows for the errors of a coarse fit, so it goes only part of the way.
    assert np.abs(coarse.points(shape) - points).mean() < 0.9 * np.abs(posed(7, 0) - points).mean()
    assert np.corrcoef(texture[:20], coefficients[:20])[0, 1] > 0.7

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import data, transform

from srr_core import DataTerm, Grid, as_image
from srr_plugins.blocks import blocks
from srr_plugins.degradations.camera import Camera
from srr_plugins.priors.clone.pairs import make_pair
from srr_plugins.registration import features, multigrid
from srr_plugins.registration.alignment import align
from srr_plugins.registration.warp import interpolate, low_passed, render, sampled, upsample
from srr_plugins.registration.windows import smooth

SIDES = st.integers(1, 24)
PHOTO = as_image(data.astronaut()[..., 1])


@given(SIDES, SIDES, st.sampled_from([1, 2, 5]))
def test_smoothing_is_scipys(height, width, sigma):
    image = np.random.default_rng(0).random((height, width))
    assert np.allclose(
        smooth(image, sigma), ndimage.gaussian_filter(image, sigma, truncate=3), 1e-4
    )


@given(st.integers(2, 9), st.floats(1, 8), st.sampled_from(["center", "corner"]))
def test_a_ramp_is_upsampled_in_phase(side, scale, align):
    grid = Grid.of((side, 3), scale, align)
    offset = 0 if align == "corner" else (scale - 1) / 2
    expected = (np.arange(grid.fine_shape[0]) - offset) / scale
    ramp = np.indices(grid.shape)[0]
    assert np.allclose(upsample(ramp, grid)[:, 1], expected, atol=1e-4)
    assert np.allclose(interpolate(ramp, expected, expected), expected, atol=1e-4)


def test_sampling_keeps_fine_detail():
    rows, cols = np.indices((40, 40))
    places = np.random.default_rng(0).uniform(4, 35, (2, 500))
    found = sampled(as_image(np.sin(1.9 * rows + 1.1 * cols)), *places)
    assert np.abs(found - np.sin(1.9 * places[0] + 1.1 * places[1])).max() < 0.04


def test_only_what_would_alias_is_filtered_out():
    rows, cols = np.indices((60, 60))
    kept, aliasing = np.sin(1.2 * rows) + np.sin(2.9 * cols), np.sin(2.9 * rows)
    filtered = low_passed(kept + aliasing, np.array([1.5, 1]))
    assert np.abs(filtered - kept)[5:-5].max() < 0.05


@given(st.integers(1, 150), st.integers(1, 150), st.integers(-9, 9))
def test_the_shares_of_blocks_sum_to_one(height, width, first):
    grid = Grid((range(first, first + height), range(width)), (2, 2))
    shares, cores = np.zeros((2, height, width))
    for block in blocks(grid, 30):
        shares[grid.slices(block.grid)] += block.share()
        cores[grid.slices(block.core)] += 1
    assert np.allclose(shares, 1) and (cores == 1).all()


def test_a_flow_discontinuity_shows_nothing_of_what_it_skips():
    reference = np.zeros((32, 96), np.float32)
    reference[:, 40:48] = 100
    places = as_image(4 * np.indices((8, 16)) + 1.5)
    flow = np.zeros_like(places)
    flow[1, :, 8:] = 6
    assert np.abs(render(reference, places, flow, Grid.of((8, 16), 4), True)).max() < 1


@given(st.integers(2, 14), st.integers(2, 14), st.sampled_from([1, 1000]))
def test_multigrid_nears_the_dense_solution(height, width, stiffness):
    rng, size = np.random.default_rng(0), height * width
    slopes, force = rng.normal(size=(2, 2, height, width))
    tensor = slopes[[0, 0, 1]] * slopes[[0, 1, 1]] + [[[0.1]], [[0]], [[0.1]]]
    bonds = stiffness * rng.uniform(0.5, 2, force.shape)
    bonds[0, -1] = bonds[1, :, -1] = 0
    steps = [np.eye(size) - np.eye(size, k=k) for k in (width, 1)]
    laplacian = sum(d.T @ np.diag(b.ravel()) @ d for d, b in zip(steps, bonds, strict=True))
    a, b, c = (np.diag(part.ravel()) for part in tensor)
    exact = np.linalg.solve(np.block([[a + laplacian, b], [b, c + laplacian]]), force.ravel())
    error = multigrid.solve(tensor, bonds, force).ravel() - exact
    assert np.linalg.norm(error) < 0.05 * np.linalg.norm(exact)


@pytest.mark.parametrize(("angle", "zoom", "tilt"), [(0.3, 1, 0), (2.5, 0.6, 0), (-1.2, 1.4, 8e-4)])
def test_features_find_a_known_homography(angle, zoom, tilt):
    centred = transform.EuclideanTransform(translation=(-128, -128)).params
    turn = transform.SimilarityTransform(scale=zoom, rotation=angle, translation=(256, 256)).params
    matrix = turn @ [[1, 0, 0], [0, 1, 0], [tilt, 0, 1]] @ centred
    true = features.Homography(matrix, 0).places(*np.indices((256, 256)))
    seen = ndimage.map_coordinates(PHOTO, true, order=1)
    found = features.find_homography(features.detect(seen, 2e4), features.detect(PHOTO, 1.2e5))
    assert np.median(np.hypot(*found.places(*np.indices((256, 256))) - true)) < 1.5


def test_a_slanted_look_finds_a_steep_view():
    true = np.indices((160, 400)) * [[[2.8]], [[1]]] + 30
    seen = features.detect(ndimage.map_coordinates(smooth(PHOTO, 1), true, order=1), 2e4)
    found = features.find_homography(seen, features.detect_slanted(PHOTO, 5e4, 0))
    assert np.median(np.hypot(*found.places(*np.indices((160, 400))) - true)) < 3


def test_flow_and_tones_recover_the_scene_across_parallax():
    rows, cols = np.indices((192, 192), float)
    near = (rows > 60) & (rows < 150) & (cols > 70) & (cols < 160)
    places = [rows + 40 + 2 * np.sin(cols / 40), cols + 140 + 9.3 * near]
    truth = as_image(ndimage.map_coordinates(PHOTO, places))
    grid = Grid.of((48, 48), 4)
    operator = Camera(0.3).operator(grid)
    observed = operator.forward(truth) + np.random.default_rng(0).normal(size=grid.shape)
    rough = as_image(4 * np.indices(grid.shape) + [[[44]], [[138]]])
    darker = as_image((PHOTO / 255) ** 1.5 * np.linspace(0.7, 1, 512))
    data = DataTerm(grid, operator, observed, np.ones(grid.shape))
    aligned = align(darker, rough, data, lambda: None)
    image = aligned.image
    assert aligned.present.all()
    # Half an output pixel, an eighth of an input pixel, would be a worse miss.
    half_off = ndimage.shift(truth, (0, 0.5), mode="nearest")
    for part in (near, ~near):
        assert (
            np.median(np.abs(image - truth)[part]) < np.median(np.abs(half_off - truth)[part]) + 0.5
        )


def test_training_pairs_follow_their_homography():
    shifts = np.array([(0, 0), (0, 0.5), (0, -0.5), (0.5, 0), (-0.5, 0)])[..., None, None]
    alike = []
    for seed in range(12):
        pair = make_pair(PHOTO / 255, PHOTO.T / 255, 96, np.random.default_rng(seed))
        places = features.Homography(pair.matrix, 0).places(*np.indices((96, 96)))
        seen = [ndimage.map_coordinates(pair.reference, places + s, mode="nearest") for s in shifts]
        images = [(x - smooth(x, 2))[10:-10, 10:-10].ravel() for x in (pair.scene, *seen)]
        alike.append(np.corrcoef(images)[0, 1:])
    assert np.mean(alike, 0).argmax() == 0
    assert np.max(alike) > 0.9

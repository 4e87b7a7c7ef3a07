from dataclasses import replace

import numpy as np
import pytest
from skimage import color, data, transform

import srr_core
from srr_core import SrrError
from srr_core.testing import assert_sound
from srr_plugins.modelfile import load_model, locate
from srr_plugins.priors.face import finding
from srr_plugins.priors.face.detection import detect
from srr_plugins.priors.face.prior import Aam, Face
from srr_plugins.priors.face.search import CAVEAT
from srr_plugins.sources.mean_face import MeanFace

ASTRONAUT = color.rgb2gray(data.astronaut())[20:220, 124:324] * 255
PUPILS = np.array([[81, 80], [84, 123]])
EYES = np.s_[65:100, 65:140]
CAMERA = {"name": "camera", "blur": 0.2}
BASE = "lorentzian"


def observe(image=ASTRONAUT, scale=4):
    return srr_core.degrade(image, scale, degradation=CAMERA, noise=3, rng=0)


def run(observed, scale=4, noise=3, prior=None, tile=None, **fields):
    prior = prior or {"name": "face", "base": BASE, **fields}
    return srr_core.super_resolve(
        observed, scale, degradation=CAMERA, noise=noise, prior=prior, tile=tile
    )


def pupils(result):
    return result.extras["landmarks"].data.reshape(-1, 164, 2)[:, :2]


@pytest.fixture(scope="module")
def found():
    return run(observe())


@pytest.fixture(scope="module")
def plain():
    return run(observe(), prior=BASE)


def test_a_stranger_is_found_and_improved(found, plain):
    assert np.abs(pupils(found) - PUPILS).max() < 2.5
    assert CAVEAT in found.notices
    ours, theirs = ((result.image - ASTRONAUT)[EYES].std() for result in (found, plain))
    assert ours < 0.9 * theirs
    table = found.extras["coefficients"].data
    assert set(table["subspace"]) == {"shape", "texture", "joint"}
    assert 0.2 < np.std(table["value"]) < 3


def test_outside_the_face_the_result_is_the_bases_without_a_seam(found, plain):
    trust, change = found.extras["trust"].data, np.abs(found.image - plain.image)
    assert change[trust == 0].max() < 0.5
    assert change[trust < 0.02].max() < 2


def test_exposure_and_tiles_do_not_matter(found):
    other = run(observe() * 0.002 + 7, noise=0.006, tile=20)
    assert np.abs((other.image - 7) / 0.002 - found.image).max() < 1


@pytest.mark.parametrize(("scale", "roll"), [(5.5, 0), (4, 25), ((4, 2), -20)])
def test_any_scale_and_some_roll(scale, roll):
    turned = transform.rotate(ASTRONAUT, roll, mode="edge")
    expected = ((PUPILS - 99.5) @ [1, 1j]) * np.exp(1j * np.radians(roll)) + 99.5 + 99.5j
    assert np.abs(pupils(run(observe(turned, scale), scale)) @ [1, 1j] - expected).max() < 4


@pytest.mark.parametrize("scale", [2, 1.25])
def test_a_larger_face_is_solved_in_blocks_and_not_harmed(scale):
    observed = observe(scale=scale)
    result, plain = run(observed, scale), run(observed, scale, prior=BASE)
    trusted = result.extras["trust"].data > 0
    assert trusted[EYES].all()
    assert (result.image - ASTRONAUT)[trusted].std() < (plain.image - ASTRONAUT)[trusted].std()


def test_a_face_that_is_finer_than_the_model_gets_only_landmarks():
    large = transform.rescale(ASTRONAUT[30:170, 40:160], 1.5)
    result = run(large, 1)
    assert set(result.extras) == {"landmarks", "coefficients"}
    assert "more detail than the model" in result.notices[-1]


def test_exact_pixels_overrule_the_model():
    exact = srr_core.degrade(ASTRONAUT, 3, degradation=CAMERA, noise=0)
    result = run(exact, 3, noise=0)
    assert result.extras["trust"].data[EYES].mean() > 0.2
    again = srr_core.degrade(result.image[:198, :198], 3, degradation=CAMERA, noise=0)
    assert (again - exact[:66, :66])[15:50, 20:45].std() < 0.2


def test_a_clean_aliased_colour_photo_with_nothing_known():
    photo = data.astronaut()[20:220:4, 124:324:4]
    result = srr_core.super_resolve(photo, 4, color=True, prior={"name": "face", "base": BASE})
    assert np.abs(pupils(result) - PUPILS).max() < 5


def test_each_face_is_found():
    places = pupils(run(observe(np.hstack([ASTRONAUT, 0.4 * ASTRONAUT[:, ::-1]]))))
    np.testing.assert_allclose(np.sort(places[..., 1].ravel()), [80, 123, 276, 319], atol=3)


def test_a_face_that_comes_after_much_clutter_is_kept_once_on_any_threads(monkeypatch):
    face = detect(observe(), (4, 4))[0]
    clutter = [replace(face, centre=complex(160, 240 + 8 * k)) for k in range(12)]
    monkeypatch.setattr(finding, "detect", lambda *_: [*clutter, face, face, face])
    seen = observe(np.hstack([ASTRONAUT, data.gravel()[:200, :200]]))
    prior = {"name": "face", "base": BASE}
    one, three = (
        srr_core.super_resolve(seen, 4, degradation=CAMERA, noise=3, prior=prior, workers=workers)
        for workers in (1, 3)
    )
    assert pupils(one).shape == (1, 2, 2)
    assert np.abs(pupils(one) - PUPILS).max() < 2.5
    np.testing.assert_array_equal(one.image, three.image)


def test_the_detector_finds_a_face_in_any_of_its_blocks():
    scene = np.random.default_rng(0).normal(100, 3, (260, 300))
    scene[200:250, 230:280] = observe()
    alone, there = detect(observe())[0], detect(scene)[0]
    assert abs(there.centre - alone.centre - (200 + 230j)) < 1.5


def test_the_detector_agrees_with_scikit_images():
    from skimage.feature import Cascade

    image = transform.rescale(ASTRONAUT, 0.4)
    cascade = Cascade(data.lbp_frontal_face_cascade_filename())
    (theirs,) = cascade.detect_multi_scale(image, 1.1, 1, (28, 28), (60, 60))
    ours = detect(image)[0]
    assert abs(ours.centre - complex(theirs["r"], theirs["c"]) - theirs["width"] * (0.5 + 0.5j)) < 3
    assert abs(ours.turn) == pytest.approx(theirs["width"], rel=0.15)


@pytest.mark.parametrize("scene", [data.coins, data.brick, data.grass, data.cell, data.text])
@pytest.mark.parametrize("fields", [{}, {"box": [[8, 10], [34, 32]]}])
def test_no_face_is_painted_where_there_is_none(scene, fields):
    observed = observe(transform.resize(scene(), (160, 160), preserve_range=True))
    result = run(observed, **fields)
    assert any(notice.startswith("No face fits well") for notice in result.notices)
    np.testing.assert_array_equal(result.image, run(observed, prior=BASE).image)


@pytest.mark.parametrize("observed", [np.ones((1, 1)), np.zeros((30, 30)), np.ones((2, 50))])
def test_blank_and_tiny_images(observed):
    np.testing.assert_allclose(run(observed).image, observed.mean(), atol=1e-3)


def test_missing_pixels_in_a_face():
    observed = observe()
    observed[27:29, 18:21] = np.nan
    result = run(observed)
    assert np.abs(pupils(result) - PUPILS).max() < 2.5
    assert np.isfinite(result.image).all()


def test_a_box_replaces_the_detector():
    result = run(observe(), prior={"name": "aam", "base": BASE, "box": [[40, 38], [10, 13]]})
    assert np.abs(pupils(result) - PUPILS).max() < 2.5


def test_landmarks_are_taken_as_they_are(found):
    points = found.extras["landmarks"].data
    assert np.abs(run(observe(), landmarks=points).image - found.image).mean() < 0.1
    moved = points + np.where(np.arange(164)[:, None] == 0, 2, 0)
    np.testing.assert_allclose(run(observe(), landmarks=moved).extras["landmarks"].data, moved)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"landmarks": np.ones((5, 2))}, "164 landmarks"),
        ({"landmarks": np.ones((164, 2))}, "no area"),
        ({"landmarks": np.full((164, 2), np.nan)}, "finite"),
        ({"box": [[1, 2], [1, 30]]}, "opposite corners"),
        ({"box": [[1, 2], [1e9, 30]]}, "input pixels"),
        ({"model": "paris"}, "london"),
        ({"model": locate("default", "gcrf")}, "gcrf model"),
    ],
)
def test_bad_fields_are_named(fields, cause):
    with pytest.raises(SrrError, match=cause):
        run(observe(), **fields)


def test_the_mean_face_is_lent_to_the_cloner(plain):
    result = run(observe(), prior={"name": "clone", "base": BASE, "source": "mean-face"})
    assert CAVEAT in result.notices
    lent = result.extras["reference"].data
    shifts = [(0, 0), (3, 0), (-3, 0), (0, 3), (0, -3)]
    misses = [(np.roll(lent, shift, (0, 1)) - ASTRONAUT)[EYES].std() for shift in shifts]
    assert np.argmin(misses) == 0
    assert (result.image - ASTRONAUT)[EYES].std() < (plain.image - ASTRONAUT)[EYES].std()


def test_the_shipped_model_is_small_and_truncated():
    path = locate("london", "aam")
    header, arrays = load_model(path, "aam")
    assert path.stat().st_size < 8e6
    assert arrays["basis"].shape[2] < 0.7 * 2 * header["examples"]
    people = {header["examples"], 2 * header["examples"]}
    assert not any(people & set(array.shape) for array in arrays.values())


@pytest.mark.parametrize("component", [Face(), Aam(), MeanFace()], ids=lambda c: c.name)
def test_sound(component):
    assert_sound(component)

"""Training an appearance model on something that is no face."""

import itertools

import numpy as np
import pytest
from PIL import Image, ImageDraw

import srr_core
from srr_core import Example, SrrError
from srr_plugins.modelfile import load_model, save_model

CORNERS = np.array([[40, 25], [22, 95], [50, 140], [98, 118], [92, 40], [58, 70], [66, 108]])
VEINS = [(0, 5), (1, 5), (5, 6), (2, 6), (3, 6), (4, 5)]
CAMERA = {"name": "camera", "blur": 0}


def kite(seed):
    random = np.random.default_rng(seed)
    points = CORNERS + random.normal(0, 2, CORNERS.shape) + random.normal(0, 3, 2)
    places = [tuple(place) for place in (points[:, ::-1] + 0.5) * 3]
    picture = Image.new("L", (480, 360), 220)
    pen = ImageDraw.Draw(picture)
    pen.polygon(places[:5], int(random.uniform(130, 170)))
    for first, second in VEINS:
        pen.line([places[first], places[second]], 30, 7)
    return np.asarray(picture.reduce(3)), points


def examples(count=10):
    return [Example(f"kite {i}", kite(i)[0], points=kite(i)[1]) for i in range(count)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Half of the images share a .tps file, and the others have a .pts file each."""
    folder, shared = tmp_path_factory.mktemp("kites"), ""
    for index in range(16):
        image, points = kite(index)
        Image.fromarray(image).save(folder / f"{index}.png")
        if index % 2:
            rows = "".join(f"{col} {120 - row}\n" for row, col in points)
            shared += f"LM=7\n{rows}IMAGE={index}.png\n"
        else:
            rows = "".join(f"{col + 1} {row + 1}\n" for row, col in points)
            (folder / f"{index}.pts").write_text(f"version: 1\nn_points: 7\n{{\n{rows}}}\n")
    (folder / "all.tps").write_text(shared)
    return folder


@pytest.fixture(scope="module")
def model(folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "kites"
    done = [step.done for step in srr_core.train("aam", folder, path, minutes=0.06)]
    assert done == sorted(done)
    assert done[-1] == 1
    return path


def run(image, prior):
    observed = srr_core.degrade(image, 4, degradation=CAMERA, noise=5, rng=0)
    return srr_core.super_resolve(observed, 4, degradation=CAMERA, noise=5, prior=prior)


def test_a_new_object_is_fitted_and_improved(model):
    truth, points = kite(99)
    result = run(truth, {"name": "aam", "model": model, "base": "lorentzian"})
    assert np.abs(result.extras["landmarks"].data - points).mean() < 1
    assert (result.image - truth).std() < 0.8 * (run(truth, "lorentzian").image - truth).std()
    assert not any("someone" in notice for notice in result.notices)


def test_another_object_is_left_alone(model):
    ripples = 128 + 60 * np.sin(np.hypot(*np.mgrid[:120, :160]) / 6)
    assert "landmarks" not in run(ripples, {"name": "aam", "model": model}).extras


def test_face_needs_faces(folder, model, tmp_path):
    with pytest.raises(SrrError, match="train 'aam'"):
        list(srr_core.train("face", folder, tmp_path / "model"))
    with pytest.raises(SrrError, match="trained as 'aam'"):
        run(kite(0)[0], {"name": "face", "model": model})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda points: points[:-1], "has 6 landmarks where most have 7"),
        (lambda points: points * 3, "outside"),
        (lambda points: points * np.nan, "finite"),
        (lambda points: points[::-1], "same order"),
        (lambda points: None, "no landmarks"),
    ],
)
def test_the_odd_example_is_named(tmp_path, change, cause):
    odd = Example("the odd one", kite(50)[0], points=change(kite(50)[1]))
    with pytest.raises(SrrError, match=f"the odd one.*{cause}"):
        list(srr_core.train("aam", [odd, *examples()], tmp_path / "model"))


def test_an_image_without_a_file_is_named(folder, tmp_path):
    Image.fromarray(kite(0)[0]).save(tmp_path / "stray.png")
    with pytest.raises(SrrError, match=r"stray\.png has no landmarks"):
        list(srr_core.train("aam", [folder, tmp_path / "stray.png"], tmp_path / "model"))


def test_stopping_leaves_no_file(tmp_path):
    steps = srr_core.train("aam", examples(), tmp_path / "model")
    assert len(list(itertools.islice(steps, 3))) == 3
    steps.close()
    assert not list(tmp_path.iterdir())


def test_a_damaged_model_is_named(model, tmp_path):
    header, arrays = load_model(model, "aam")
    save_model(tmp_path / "cut", "aam", header, arrays | {"basis": arrays["basis"][5:]})
    with pytest.raises(SrrError, match="cut is damaged"):
        run(kite(0)[0], {"name": "aam", "model": tmp_path / "cut"})

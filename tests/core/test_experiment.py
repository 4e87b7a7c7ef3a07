"""`srr trial`, against an observation and errors that are computed here."""

import csv

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage import data

from srr_core.cli import main

SHARP = data.camera()[100:165, 200:264]


@pytest.fixture
def trial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(SHARP).convert("RGB").save("sharp.png")

    def run(*words):
        assert main(["trial", "sharp.png", "--overwrite", *words]) == 0
        with (tmp_path / "trial.csv").open(newline="") as file:
            return {row["method"]: float(row["RMSE"]) for row in csv.DictReader(file)}

    return run


def test_the_preset_is_the_thesis_protocol(trial):
    errors = trial("--preset", "thesis", "--noise", "0", "--prior", "tikhonov")
    seen = ndimage.gaussian_filter(SHARP.astype(float), 1, radius=2)[:64:2, ::2]
    expected = np.sqrt(np.mean((seen.repeat(2, 0).repeat(2, 1) - SHARP[:64]) ** 2))
    assert errors["observation"] == pytest.approx(expected, 1e-3)
    noisy = trial("--preset", "thesis", "--prior", "tikhonov")["observation"]
    assert noisy == pytest.approx(np.hypot(expected, 10), 0.03)


@pytest.mark.parametrize("more", [["--preset", "thesis"], ["--preset", "thesis", "--blind"], []])
def test_labels_tell_the_settings_apart(trial, more):
    errors = trial("--noise", "10", "--prior", "welsch", "--prior", "welsch c=40 rounds=2", *more)
    labels = ["observation", "bicubic", "Richardson-Lucy", "welsch", "welsch c=40 rounds=2"]
    assert list(errors) == labels
    assert errors["welsch"] < errors["bicubic"] < errors["observation"]
    assert errors["welsch"] != errors[labels[-1]]
    assert Image.open("trial.png").height > 2 * 64, "six panels take two rows"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--preset", "book"], "choose from thesis"),
        (["--prior", "welsch k=3"], "no parameter 'k'"),
        (["-o", "sharp.png", "--overwrite"], "is an input"),
        (["-o", "notes.png"], "notes.csv exists"),
        (["-o", "figure.pdf"], ".png"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(trial, tmp_path, capsys, words, cause):
    (tmp_path / "notes.csv").write_text("mine")
    assert main(["trial", "sharp.png", *words]) == 1
    assert cause in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notes.csv", "sharp.png"]

import dataclasses
import io
import shlex
import signal
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage import data

import srr_core
from srr_core import ImageFile, read_image, read_recipe, write_image
from srr_core.cli import main

TRUTH = data.camera()[100:165, 200:264]


@pytest.fixture
def srr(tmp_path, monkeypatch, capsys):
    """Run a command line in a folder that holds a.png, check its status, and return its text."""
    monkeypatch.chdir(tmp_path)
    Image.fromarray(TRUTH).save("a.png")

    def call(line, status=0):
        returned, printed = main(shlex.split(line)), capsys.readouterr()
        assert returned == status, printed
        return printed.err if status else printed.out

    return call


def test_help_imports_nothing_heavy():
    script = "import sys, srr_core.cli as c; c.main(['--help']); print(*sys.modules)"
    words = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "degrade" in words and not {"numpy", "numba", "rich.console"} & set(words)


def test_degrade_run_and_compare(srr):
    srr("degrade a.png -o low.png --scale 2 --noise 1 --set degradation.blur=0.4")
    assert "blur" in srr("run low.png -o high.png --scale 2")
    Image.open("low.png").resize((64, 64), Image.BICUBIC).save("cubic.png")
    lines = srr("compare a.png high.png cubic.png -o both.png").splitlines()
    high, cubic = (float(line.split()[0]) for line in lines[1:3])
    error = read_image("high.png").pixels - TRUTH[:64].astype(float)
    assert high == pytest.approx(10 * np.log10(255**2 / np.mean(error**2)), abs=0.006)
    assert high > cubic + 1
    assert read_image("both.png").plane_shape[1] > 3 * 64


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run a.png -o b.png", "--scale"),
        ("run a.png -o b.png --scale 9", "at most 8"),
        ("run a.png -o b.png --scale 2,5", "such as 2.5"),
        ("run a.png -o b.png --scale 2 --prior welch", "welsch"),
        ("run a.png -o b.png --scale 2 --set prior.depth=1", "model"),
        ("run a.png -o b.png --scale 2 --set strength", "KEY=VALUE"),
        ("run a.png -o b.png --scale 2 --noise loud", "a number"),
        ("run a.png -o b.png --scale 2 --dtype float32", ".tif"),
        ("run a.png -o b.png --scale 2 --dtype complex", "float32"),
        ("run a.png -o b.png --scale 2 --estimates recipe", "--recipe"),
        ("run a.png -o b.png --scale 2 --recipe a.png", "no recipe"),
        ("run a.png -o b.png --scale 2 --mask absent.png", "absent.png"),
        ("run a.png -o b.png --scale 2 --degradation microscope", "microscope"),
        ("run a.png -o b.jpg --scale 2", ".png or .tif"),
        ("run a.png -o a.png --scale 2 --overwrite", "is an input"),
        ("run absent.png -o b.png --scale 2", "absent.png"),
        ("degrade a.png -o a.png --scale 2 --overwrite", "is an input"),
        ("compare a.png a.png -o a.png --overwrite", "is an input"),
        ("psf a.png -o p.tif --channel 2", "--channel"),
        ("demo -o a.png", "exists"),
        ("plugins welch", "welsch"),
        ("train welsch . -o m.npz", "gcrf"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(srr, tmp_path, line, words):
    before = (tmp_path / "a.png").read_bytes()
    (message,) = srr(line, status=1).splitlines()
    assert words in message
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_a_misspelt_option_gets_one_line(srr):
    (message,) = srr("run a.png -o b.png --scales 2", status=2).splitlines()
    assert "--scale" in message


def test_a_bad_file_in_a_batch_gives_status_one(srr, tmp_path):
    (tmp_path / "b.png").write_bytes((tmp_path / "a.png").read_bytes()[:500])
    assert "b.png" in srr("run . -o out --scale 2 --prior tikhonov", status=1)
    assert read_image("out/a.png").plane_shape == (130, 128)


def test_any_name_works_on_any_console(srr, tmp_path, monkeypatch):
    names = ["細胞 µ.png", "a b.TIF", "[red]x[-red].png"]
    for name in names:
        write_image(tmp_path / "in" / name, TRUTH[:9, :7])
    console = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    console.isatty = lambda: True
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", console)
        patch.setattr(sys, "stderr", console)
        assert main(["run", "in", "-o", "out", "--scale", "2", "--prior", "tikhonov"]) == 0
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == sorted(names)
    assert b"[red]x[-red].png ->" in console.buffer.getvalue()


def test_a_recipe_repeats_choices_and_on_request_estimates(srr):
    noisy = TRUTH + np.random.default_rng(0).normal(0, 20, TRUTH.shape)
    write_image("noisy.tif", noisy)
    srr("run a.png -o b.png --scale 2x3 --prior welsch --set prior.rounds=2 --save-recipe r.toml")
    first = read_recipe("b.png")
    assert read_recipe("r.toml") == first and first.prior["rounds"] == 2
    for number, recipe in enumerate(["b.png", "r.toml"]):
        srr(f"run a.png -o same{number}.png --recipe {recipe}")
        np.testing.assert_array_equal(
            read_image(f"same{number}.png").pixels, read_image("b.png").pixels
        )
    srr("run noisy.tif -o fresh.tif --recipe b.png")
    assert read_recipe("fresh.tif").estimates[0].unit == pytest.approx(20, rel=0.2)
    assert read_recipe("fresh.tif").without_estimates() == first.without_estimates()
    srr("run noisy.tif -o frozen.tif --recipe b.png --estimates recipe")
    assert read_recipe("frozen.tif") == first


def test_masked_pixels_count_for_nothing(srr):
    mask = np.full(TRUTH.shape, 255, np.uint8)
    mask[20:40, 20:40] = 0
    write_image("mask.png", mask)
    write_image("b.png", TRUTH & mask)
    for name in "ab":
        said = srr(f"run {name}.png -o out --scale 2 --prior tikhonov --mask mask.png")
    assert "no data" in said
    np.testing.assert_array_equal(read_image("out/a.png").pixels, read_image("out/b.png").pixels)


def test_a_measured_psf_serves_the_command_that_it_suggests(srr):
    rows, cols = np.mgrid[:90, :90] % 30 - 15
    beads = 900 * np.exp(-(rows**2 + cols**2) / (2 * 1.5**2))
    beads = np.random.default_rng(0).poisson(beads + 20).astype(np.uint16)
    write_image("beads.tif", ImageFile(np.stack([0 * beads, beads]), "CYX", (0.1, 0.1)))
    write_image("cells.tif", ImageFile(TRUTH, pixel_size=(0.1, 0.1)))
    hint = srr("psf beads.tif --channel 2 -o 'my psf.tif'").splitlines()[-1]
    psf = tifffile.imread("my psf.tif")
    offsets = np.arange(len(psf)) - len(psf) // 2
    assert np.sqrt(psf.sum(0) @ offsets**2) == pytest.approx(1.5, rel=0.1)
    srr(f"run cells.tif -o b.tif --scale 2 --prior tikhonov {hint}")
    assert read_recipe("b.tif").degradation["psf"].name == "my psf.tif"


def test_plugins_lists_describes_and_checks(srr):
    assert all(name in srr("plugins") for name in ("camera", "welsch", "chebyshev", "folder"))
    assert "in input pixels" in srr("plugins camera")
    assert "adjoint" in srr("plugins check camera --set blur=0.7")
    assert "at least 0" in srr("plugins check camera --set degradation.blur=-1", status=1)


def test_the_demo_beats_bicubic_and_can_be_repeated(srr):
    srr("demo")
    cubic, ours = (float(line.split(": ")[1].split()[0]) for line in srr("demo").splitlines()[:2])
    assert ours > cubic + 1
    assert read_image("srr-demo.png").color


@pytest.fixture
def lessons(monkeypatch):
    """Install a prior that notes its lessons, and presses Ctrl-C if told to."""
    registry, noted = srr_core.registry(), []

    @dataclasses.dataclass(frozen=True)
    class Pupil(registry.lookup("prior", "tikhonov")):
        name = "pupil"
        interrupt: bool = False

        def train(self, lesson):
            noted.append(lesson)
            steps = 0
            try:
                while steps < 5:
                    if self.interrupt and steps == 2:
                        signal.raise_signal(signal.SIGINT)
                    steps += 1
                    yield srr_core.TrainingStep(steps / 5, figures={"score, dB": steps})
            finally:
                lesson.output.write_text(str(steps))

    monkeypatch.setitem(registry._classes["prior"], "pupil", Pupil)
    return noted


def test_train_makes_an_example_of_each_plane(srr, lessons):
    write_image("more/b.tif", ImageFile(np.stack([TRUTH, TRUTH // 2]), "CYX"))
    options = "--minutes 2 --scale 3 --noise 4 --fresh --seed 5 --set degradation.blur=0.5"
    assert "score, dB: 5" in srr(f"train pupil . more -o m.npz --shrink 2 {options}")
    (lesson,) = lessons
    assert [e.name for e in lesson.examples] == ["a.png", "b.tif, plane 1", "b.tif, plane 2"]
    assert lesson.examples[0].image[0, 0] == TRUTH[:2, :2].mean()
    assert (lesson.minutes, lesson.scale, lesson.noise, lesson.seed) == (2, 3, 4, 5)
    assert lesson.fresh and lesson.degradation.blur == 0.5
    assert "exists" in srr("train pupil . -o m.npz", status=1)


def test_ctrl_c_lets_a_training_step_finish_and_saves(srr, lessons, tmp_path):
    assert "Stopped" in srr("train pupil . -o m.npz --set prior.interrupt=true", status=130)
    assert (tmp_path / "m.npz").read_text() == "3"
    assert lessons[0].degradation is None

"""Recipes come from colleagues, inside results, and from typing mistakes."""

import os
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from hypothesis import example, given, settings
from hypothesis import strategies as st

import srr_core
from srr_core import ImageFile, Recipe, SrrError, read_recipe, write_image
from srr_core.recipe.records import file_hash

IMAGE = np.random.default_rng(0).normal(100, 3, (12, 14)).astype("f4")
HEAD = 'format = 1\nscale = 2\nprior = "tikhonov"\n'


@pytest.fixture
def embedded(tmp_path, monkeypatch):
    """Return a function that reads a recipe back from a result in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    for folder in ("sent", "private"):
        Path(folder).mkdir()
        write_image(f"{folder}/scan.png", np.full(IMAGE.shape, 1 + len(folder), "u1"))

    def read(line):
        write_image("sent/result.tif", replace(ImageFile(IMAGE), recipe=HEAD + line))
        return read_recipe("sent/result.tif")

    return read


@pytest.mark.parametrize(
    "line",
    [
        'mask = "../private/scan.png"',
        "mask = '{scan}'",
        "noise = '{scan}'",
        'mask = {{file = "../private/scan.png"}}',
        'mask = {{file = "../private/scan.png", sha256 = "{hash}"}}',
        "mask = {{file = '{scan}'}}",
        'reference = [{{directory = ".."}}]',
        'reference = {{name = "folder", folder = "../private"}}',
        'degradation = {{name = "kernel", psf = "../private/scan.png"}}',
    ],
)
def test_the_recipe_in_a_result_cannot_leave_its_folder(embedded, line):
    scan = Path("private/scan.png").resolve()
    with pytest.raises(SrrError, match="outside its own folder"):
        embedded(line.format(scan=scan, hash=file_hash(scan))).checked()


@pytest.mark.skipif(os.name == "nt", reason="links need privileges")
def test_nor_by_a_link(embedded):
    Path("sent/link.png").symlink_to("../private/scan.png")
    with pytest.raises(SrrError, match="outside its own folder"):
        embedded('mask = "link.png"').checked()


@pytest.mark.parametrize(
    "line", ['mask = "private/scan.png"', 'reference = {directory = "private"}']
)
def test_nor_by_way_of_the_working_folder(embedded, line):
    with pytest.raises(SrrError, match="private"):
        srr_core.plan(IMAGE, recipe=embedded(line))


def test_it_finds_its_own_files_and_a_toml_file_finds_any(embedded):
    assert embedded('mask = "scan.png"').checked().mask == Path("sent/scan.png")
    Path("sent/mine.toml").write_text(HEAD + 'mask = "private/scan.png"')
    assert read_recipe("sent/mine.toml").checked().mask == Path("private/scan.png")


ABSURD = {
    "lists": "noise = " + "[" * 5000 + "]" * 5000,
    "tables": "noise = " + "{a = " * 300 + "1" + "}" * 300,
    "dotted key": "noise" + '."a,=b"' * 900 + " = 1",
    "header": "[noise" + ".a" * 900 + "]",
    "many keys": "\n".join(f"k{n} = 1" for n in range(200_000)),
    "many digits": "noise = " + "9" * 5000,
    "large integer": "noise = " + "9" * 400,
    "hexadecimal": "noise = 0x" + "f" * 9000,
    "large type": 'mask = {array = [[1]], dtype = "(20000,20000)f8"}',
    "long text type": 'mask = {array = [[1]], dtype = "U600000000"}',
    "huge noise": "noise = 1e300",
    "tiny gain": "noise = {gain = 1e-300, read = 1}",
    **{
        f"estimate {unit} {contrast}": "[[estimates]]\nnoise = {read = 1}\nlevel = 0\n"
        f"unit = {unit}\ncontrast = {contrast}"
        for unit, contrast in ((1e-300, 1), (1e300, 1), (1, 1e300))
    },
    "overflow": 'mask = {array = [[1e300]], dtype = "float32"}',
    "NUL": 'mask = "a\\u0000b"',
    "NUL in a record": 'mask = {file = "a\\u0000b", sha256 = "0"}',
    "long name": f'mask = "{"a" * 9000}"',
    "left open": 'solver = {name = "cg", left_open = 3}',
    "wide PSF": "degradation = {name = 'microscope', numerical_aperture = 0.1, wavelength = 500,"
    " pixel_size = 0.0001}",
}


@pytest.mark.parametrize("trusted", [False, True])
@pytest.mark.parametrize("case", ABSURD)
def test_an_absurd_recipe_is_refused_in_one_line(case, trusted):
    with pytest.raises(SrrError) as caught:
        recipe = Recipe.from_toml(HEAD + ABSURD[case], trusted=trusted)
        srr_core.super_resolve(IMAGE, recipe=recipe)
    assert "\n" not in str(caught.value) and len(str(caught.value)) < 500


def test_priors_are_limited_in_number():
    with pytest.raises(SrrError, match="16 priors at most"):
        Recipe(2, prior=["welsch"] * 1000).checked()


@pytest.mark.skipif(not Path("/dev/zero").exists(), reason="needs a device without an end")
def test_a_device_is_never_read_to_its_end():
    with pytest.raises(SrrError, match="ordinary file"):
        Recipe.from_toml(HEAD + 'mask = "/dev/zero"', trusted=True).checked()
    with pytest.raises(SrrError):
        read_recipe("/dev/zero")


@pytest.mark.skipif(sys.platform != "linux", reason="others keep names in Unicode")
def test_a_file_whose_name_is_not_utf8_is_found_again(tmp_path):
    psf = tmp_path / os.fsdecode(b"psf \xb5m.tif")
    write_image(tmp_path / "psf.tif", np.ones((3, 3), "f4"))
    (tmp_path / "psf.tif").rename(psf)
    kernel = {"name": "kernel", "psf": psf, "grid": "output"}
    result = srr_core.super_resolve(IMAGE, 2, degradation=kernel, prior="tikhonov")
    write_image(tmp_path / "result.tif", result.to_file())
    assert read_recipe(tmp_path / "result.tif").checked().degradation.psf == psf


WORDS = st.sampled_from(
    "name file directory sha256 array dtype array_shape object left_open auto gain read offset "  # noqa: SIM905
    "camera kernel psf blur welsch clone base source image images cg steps . .. bool".split()
)
VALUES = st.recursive(
    WORDS | st.text(max_size=3) | st.booleans() | st.integers() | st.floats() | st.dates(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)
WHOLE = """
format = 1
scale = 2
noise = {gain = 1, read = 1}
mask = {array = [[1]], dtype = "bool"}
degradation = {name = "camera", blur = 0.4}
prior = [{name = "welsch", rounds = 1}, {name = "tikhonov"}]
solver = {name = "cg", steps = 2}
reference = {name = "image", images = [{array = [[1]]}]}
uncertainty = false
versions = {a = "1"}
[[estimates]]
noise = {read = 1}
level = 0
unit = 1
contrast = 1
notices = []
degradation = {blur = 0.3}
"""


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@settings(max_examples=int(os.environ.get("SRR_FUZZ", "150")), deadline=None, derandomize=True)
@given(st.integers(0, 999), VALUES, st.booleans())
@example(1, [[]], False)
@example(1, [], False)
def test_any_value_in_any_place_is_taken_or_refused(number, value, trusted):
    data = tomllib.loads(WHOLE)
    node, key = (found := list(places(data)))[number % len(found)]
    node[key] = value
    try:
        recipe = Recipe.from_toml(tomli_w.dumps(data), trusted=trusted)
        recipe.to_toml()
        text = srr_core.plan(IMAGE, recipe=recipe).recipe.to_toml()
    except SrrError:
        return
    assert Recipe.from_toml(text, trusted=trusted).to_toml() == text

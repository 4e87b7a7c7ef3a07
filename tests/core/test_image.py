from types import ModuleType

import dask.array
import numpy as np
import pytest
import xarray

import srr_core
from srr_core import FileFormat, ImageFile, SrrError, read_image


def test_axes_in_any_order_are_restored():
    array = np.arange(2 * 3 * 4 * 5).reshape(2, 3, 4, 5)
    image = ImageFile.of(array, "xzyc", pixel_size=(0.5, 0.1, 0.2))
    assert (image.axes, image.spacing) == ("ZCYX", {"Z": 0.5, "Y": 0.1, "X": 0.2})
    assert image.pixels[2, 4, 3, 1] == array[1, 2, 3, 4]
    np.testing.assert_array_equal(image.as_given(), array)


@pytest.mark.parametrize("axes", ["YX", "ZZYX", "TZCY"])
def test_axes_that_do_not_fit_are_refused(axes):
    with pytest.raises(SrrError, match="do not fit"):
        ImageFile.of(np.zeros((2, 2, 5, 5)), axes)


def test_a_resampled_volume_covers_the_same_space():
    image = ImageFile(np.zeros((4, 6, 8)), "ZYX", (0.2, 0.2), z_step=0.9, origin={"X": 10.0})
    finer = image.resampled(np.zeros((12, 12, 16)), (3, 2, 2))
    for axis in "ZYX":
        edges = [i.origin.get(axis, 0) - i.spacing[axis] / 2 for i in (image, finer)]
        lengths = [i.sizes[axis] * i.spacing[axis] for i in (image, finer)]
        assert edges[0] == pytest.approx(edges[1]) and lengths[0] == pytest.approx(lengths[1])


def test_an_xarray_keeps_its_names_and_gets_finer_coordinates():
    coords = {axis: (axis, [500, 300, 100], {"units": "nm"}) for axis in "yx"}
    array = xarray.DataArray(np.zeros((3, 3, 2)), coords | {"band": ["r", "n"]}, ("y", "x", "band"))
    image = ImageFile.of(array)
    assert (image.axes, image.channel_names, image.pixel_size) == ("CYX", ("r", "n"), (0.2, 0.2))
    finer = image.resampled(np.zeros((2, 6, 6)), (2, 2)).as_given()
    assert finer.dims == array.dims and list(finer.band) == ["r", "n"]
    np.testing.assert_allclose(finer.y, [550, 450, 350, 250, 150, 50])


@pytest.fixture
def formats(monkeypatch):
    def read(path):
        scenes = dask.array.from_array(np.load(path))
        return [ImageFile.of(scene, "YXZ", pixel_size=(0.5, 0.1, 0.1)) for scene in scenes]

    def lacking(path):
        import absent_library  # noqa: F401

    found = [FileFormat("A", (".aaa",), read), FileFormat("B", (".bbb",), lacking, install="pip b")]
    monkeypatch.setattr(srr_core.registry(), "formats", [])
    plugin = ModuleType("plugin")
    plugin.srr_formats = srr_core.hookimpl(lambda: found)
    srr_core.registry().add(plugin, "test")


def test_each_scene_of_a_plugins_format_gives_an_ome_tiff(formats, tmp_path):
    with (tmp_path / "a.aaa").open("wb") as file:
        np.save(file, np.random.default_rng(0).poisson(100, (2, 16, 18, 3)).astype("u2"))
    outcomes = srr_core.run_files(tmp_path, tmp_path / "out", 2, prior="tikhonov")
    assert [outcome.files[0].name for outcome in outcomes] == ["a.ome.tif", "a_image2.ome.tif"]
    assert read_image(outcomes[1].files[0]).spacing == {"Z": 0.5, "Y": 0.05, "X": 0.05}


def test_a_missing_library_names_the_install_command(formats, tmp_path):
    (tmp_path / "b.bbb").write_text("b")
    with pytest.raises(SrrError, match="B needs absent_library; install it with: pip b"):
        read_image(tmp_path / "b.bbb")

import io
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

from srr_core import SrrError, degrade, read_grey, super_resolve
from srr_plugins import modelfile
from srr_plugins.modelfile import load_model, locate, save_model
from srr_plugins.priors.face.model import open_model


def npy(values):
    np.save(file := io.BytesIO(), np.frombuffer(values, "u1") if type(values) is bytes else values)
    return file.getvalue()


def written(path, **members):
    members = {"header": npy(b'{"format": 1, "kind": "gcrf"}'), **members}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in members.items():
            file.writestr(f"{name}.npy", content)
    return path


NINE = npy(np.arange(9, dtype="u1"))
BAD = {
    "infinite version": {"header": npy(b'{"format": 1e999, "kind": "gcrf"}')},
    "deep header": {"header": npy(b"[" * 10**6)},
    "no array": {"a": b"plain text"},
    "open quote": {"a": NINE.replace(b"'shape'", b"'shape ")},
    "claims terabytes": {"a": NINE.replace(b"(9,), }" + 13 * b" ", b"(99999999999999,), }")},
    "text": {"a": npy(np.array(["a"]))},
    "pickle": {"a": npy(np.array([{}]))},
}


@pytest.mark.parametrize("fault", BAD)
def test_a_malformed_model_is_refused(fault, tmp_path):
    with pytest.raises(SrrError, match="damaged"):
        load_model(written(tmp_path / "m.npz", **BAD[fault]), "gcrf")


def test_a_model_that_unpacks_to_too_much_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(modelfile, "MAX_BYTES", 10_000)
    with pytest.raises(SrrError, match="unpacks"):
        load_model(written(tmp_path / "m.npz", a=npy(np.zeros(10_000))), "gcrf")


@given(st.integers(0, 400), st.binary(max_size=3))
def test_a_damaged_file_is_refused_or_gives_its_own_numbers(tmp_path_factory, place, junk):
    path = written(tmp_path_factory.getbasetemp() / "m.npz", a=NINE)
    whole = path.read_bytes()
    path.write_bytes(whole[:place] + junk + whole[place + 1 :])
    try:
        arrays = load_model(path, "gcrf")[1]
    except SrrError as error:
        assert "m.npz" in str(error)
    else:
        assert all(array.tolist() == list(range(9)) for array in arrays.values())


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("texture_covariance", np.ravel),
        ("in_window", lambda points: points[:1]),
        ("texture", np.complex64),
        ("symmetric", np.atleast_1d),
        ("mean", np.zeros_like),
    ],
)
def test_an_appearance_model_whose_arrays_do_not_fit_is_refused(name, change, tmp_path):
    header, arrays = load_model(locate("london", "aam"), "aam")
    arrays |= {"updates": arrays["updates"][:1], name: change(arrays[name])}
    save_model(tmp_path / "m.npz", "aam", header, arrays)
    with pytest.raises(SrrError, match="do not fit"):
        open_model(tmp_path / "m.npz")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("updates", lambda updates: updates[:, 1:]),
        ("texture_axes", lambda axes: axes[1:]),
        ("mean", lambda points: points * 1e-6),
        ("modes", np.zeros_like),
        ("shape_covariance", np.zeros_like),
        ("shape_covariance", np.float16),
        ("roughness", lambda values: values * 1e30),
    ],
)
def test_an_appearance_model_that_cannot_be_fitted_is_named_as_damaged(name, change, tmp_path):
    header, arrays = load_model(locate("london", "aam"), "aam")
    save_model(tmp_path / "m.npz", "aam", header, arrays | {name: change(arrays[name])})
    portrait = degrade(read_grey(data.astronaut()[32:224, 128:320]), 6, noise=2, rng=0)
    prior = {"name": "face", "base": "tikhonov", "model": tmp_path / "m.npz"}
    with pytest.raises(SrrError, match=r"m\.npz is damaged"):
        super_resolve(portrait, 4, prior=prior)

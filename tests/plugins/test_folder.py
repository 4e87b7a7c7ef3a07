import hashlib

import numpy as np
import pytest
from PIL import Image
from skimage import data

import srr_core
from srr_core import SrrError
from srr_plugins.priors.clone.prior import NO_MATCH
from srr_plugins.registration.features import detect
from srr_plugins.sources import index

KNOWN = {"degradation": {"name": "camera", "blur": 0.3}, "noise": 1.5}
SCENE = data.camera()[60:260, 150:350]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SRR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(index, "_PIXELS", 20_000)
    (folder := tmp_path / "repository").mkdir()
    for name, image in {
        "a.png": data.coins(),
        "b.jpg": data.text(),
        "細胞 µ.png": SCENE.T[::-1],
    }.items():
        Image.fromarray(image).save(folder / name)
    return folder


@pytest.fixture
def looked_at(monkeypatch):
    names, read = [], index.read_reference
    monkeypatch.setattr(index, "read_reference", lambda path: names.append(path.name) or read(path))
    return names


def search(folder):
    return index.search(detect(SCENE.astype(np.float32), 5000), folder)[0]


def run(folder):
    observed = srr_core.degrade(SCENE[8:184, 12:188], 4, rng=0, **KNOWN)
    return srr_core.super_resolve(observed, 4, reference=folder, **KNOWN)


def test_the_search_finds_the_scene_and_names_unreadable_files(folder):
    (folder / "cut.png").write_bytes((folder / "a.png").read_bytes()[:200])
    result = run(folder)
    table = result.extras["search"].data
    assert table["file"][0] == "細胞 µ.png" and list(table["used"]) == [True, False, False]
    assert result.extras["trust"].data.mean() > 0.8
    digest = hashlib.sha256((folder / "細胞 µ.png").read_bytes()).hexdigest()
    assert srr_core.Recipe.from_toml(result.recipe.to_toml()).borrowed == {"細胞 µ.png": digest}
    assert "Detail was borrowed from 細胞 µ.png." in result.notices
    assert sum("cut.png" in notice for notice in result.notices) == 1

    (folder / "細胞 µ.png").unlink()
    assert NO_MATCH in run(folder).notices


def test_the_index_is_cached_and_follows_the_folder(folder, looked_at):
    before = search(folder)
    looked_at.clear()
    after = search(folder)
    assert not looked_at
    assert after == before and after[0][1] > 10

    Image.fromarray(data.page()).save(folder / "a.png")
    (folder / "b.jpg").rename(folder / "c.jpg")
    entries = search(folder)
    assert looked_at == ["a.png", "c.jpg"]
    assert len(entries) == len(list(index.cache_folder().glob("*/*"))) == 3
    assert len(list(folder.iterdir())) == 3


def test_a_damaged_or_unwritable_cache_only_costs_time(folder, monkeypatch):
    ranking = search(folder)
    for stored in index.cache_folder().glob("*/*"):
        stored.write_bytes(stored.read_bytes()[:100])
    assert search(folder) == ranking
    monkeypatch.setenv("SRR_CACHE", str(folder / "a.png"))
    assert search(folder) == ranking


def test_too_many_images_are_refused(folder, monkeypatch, looked_at):
    monkeypatch.setattr(index, "MAX_IMAGES", 2)
    with pytest.raises(SrrError, match="smaller folder"):
        run(folder)
    assert not looked_at

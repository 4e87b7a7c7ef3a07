"""A program that follows the manual of release 0.1.0 keeps working. `make.py` copied its own."""

import json
import os
from pathlib import Path

import doc_examples
import pytest
import typer
from dense import bicubic, photo, psnr

import srr_core
from srr_core import testing
from srr_core.cli import app

STORED = Path(__file__).parent / "0.1.0"
NAMES = json.loads((STORED / "names.json").read_text())


@pytest.fixture
def released_plugin(tmp_path_factory, monkeypatch):
    """Make the example plugin of that manual known by an entry point, as pip would."""
    record = tmp_path_factory.mktemp("site") / "srr_example-1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: srr-example\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text("[srr]\nexample = released_example\n")
    for folder in (record.parent, STORED / "manual"):
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    srr_core.registry.cache_clear()
    yield
    srr_core.registry.cache_clear()


@pytest.mark.parametrize("page", sorted(STORED.glob("manual/*.md")), ids=lambda page: page.name)
def test_its_programs_run(page, tmp_path, monkeypatch, request):
    doc_examples.run(
        page, tmp_path, monkeypatch, lambda: request.getfixturevalue("released_plugin")
    )


def test_its_names_are_public():
    assert not [name for name in NAMES["public"] if not hasattr(srr_core, name)]


def test_its_keywords_are_taken():
    unset = dict.fromkeys(NAMES["keywords"]) | {"prior": "tikhonov", "tile": "auto"}
    assert srr_core.super_resolve(photo()[:8, :8], 2, **unset).image.shape == (16, 16)


@pytest.mark.parametrize(("name", "options"), NAMES["commands"].items())
def test_its_commands_keep_their_options(name, options):
    command = typer.main.get_command(app).commands[name]
    assert set(options) <= {o for p in command.params for o in p.opts + p.secondary_opts}


@pytest.mark.parametrize(("component", "fields"), NAMES["components"].items())
def test_its_components_keep_their_parameters(component, fields):
    found = srr_core.registry().lookup(*component.split())
    assert set(fields) <= {parameter.name for parameter in srr_core.parameters(found)}


def test_the_four_components_of_its_plugin_work_together(released_plugin):
    truth = photo()
    seen = srr_core.degrade(truth, 2, degradation="tent", noise=5, rng=0)
    choices = {"degradation": "tent", "prior": "denoised", "solver": "heavy-ball", "noise": 5}
    source = {"name": "same-field", "picture": truth / 7 + 100}
    result = srr_core.super_resolve(seen, 2, reference=source, **choices)
    assert psnr(result.image, truth) > psnr(bicubic(seen, 2), truth) + 6


def test_each_component_of_its_plugin_passes_the_checks(released_plugin):
    from released_example import Denoised, HeavyBall, SameField, Tent

    for component in (Denoised(), Tent(), HeavyBall(), SameField(testing.scene())):
        testing.assert_sound(component)

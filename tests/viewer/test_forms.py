from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qtpy.QtCore import Qt

import srr_core
from napari_srr.forms.components import ComponentForm
from napari_srr.forms.editors import Number
from srr_core import (
    IDENTITY,
    Extra,
    FinePoints,
    Parameter,
    Picture,
    Points,
    Prepared,
    Prior,
    Recipe,
    SrrError,
    Term,
    parameter,
)  # fmt: skip


@dataclass(frozen=True)
class Stranger(Prior):
    """Has <b>one</b> of
    everything.

    Not this.
    """

    name = "stranger"

    weight: float = parameter(0.123456789012, doc="How <hard>.", least=0, most=5)
    count: int | None = None
    pair: tuple[float, float] = (1.0, 2.0)
    flag: bool = True
    maybe: bool | None = None
    word: str = "a"
    sort: Literal["x", "y"] = "y"
    sorts: tuple[Literal["x", "y"], ...] = ("x", "y")
    file: Path | None = None
    pictures: tuple[Picture, ...] = ()
    box: Points | None = None
    reference_box: Points | None = None
    marks: FinePoints | None = None
    inner: Prior | None = None

    def prepare(self, observation):
        shape = observation.grid.fine_shape
        marks = np.array([[10.0, 20], [30, 40]]) if self.marks is None else self.marks
        extras = {
            "marks": Extra("points", marks),
            "trust": Extra("map", np.full(shape, 0.5)),
            "guess": Extra("intensity", np.zeros(shape)),
            "numbers": Extra("table", {"a": [1, 2]}),
        }
        return Prepared(extras=extras, notices=["No <i>evidence</i>."])

    def terms(self, context):
        return [Term(IDENTITY, self.weight)]


@pytest.fixture
def widget(install, dock):
    install(Stranger)
    return dock(prior="stranger")


def test_a_strangers_prior_gets_a_form(widget, tmp_path):
    form = widget.form.prior.editors[0]
    assert form.summary.text() == "Has <b>one</b> of everything."
    assert form.summary.textFormat() == Qt.TextFormat.PlainText
    assert "How &lt;hard&gt;. At least 0 and at most 5." in form.form.editors["weight"].toolTip()
    assert widget.form.get().checked().prior == Stranger()
    inner = srr_core.registry().create("prior", ["welsch", "tikhonov"])
    other = Stranger(2e-9, 3, (4, 5), False, False, "b c", "x", ("y",), tmp_path, inner=inner)
    form.set(other)
    assert widget.form.get().checked().prior == other
    form.restore.click()
    assert widget.form.get().checked().prior == Stranger()


@pytest.mark.parametrize("kind", ["degradation", "prior", "solver", "source"])
def test_every_installed_component_shows_its_defaults(dock, kind):
    form = ComponentForm(Parameter(kind, kind), dock().events)
    for name, cls in srr_core.registry().classes(kind).items():
        form.box.setCurrentText(name)
        spec = form.get()
        for field in srr_core.parameters(cls):
            if not field.required:
                assert field.checked(spec[field.name], srr_core.registry().create) == field.default


def test_extras_become_layers_and_dragged_points_go_back(viewer, widget, run, image):
    source = viewer.add_image(image, name="a", scale=(2, 3), rotate=20)
    made, marks, trust, guess = run(widget)
    assert [type(layer).__name__ for layer in (marks, trust, guess)] == ["Points", "Image", "Image"]
    assert (trust.name, guess.contrast_limits) == ("a ×2 trust", source.contrast_limits)
    assert made.metadata["numbers"] == {"a": [1, 2]}
    assert "No <i>evidence</i>." in widget.notices.text() and widget.notices.isVisible()
    assert_allclose(marks.data_to_world(marks.data[0]), made.data_to_world((10, 20)))
    assert widget.form.get().prior["marks"] is None
    marks.data = marks.data + np.array([[1, 2], [0, 0]])
    widget.form.scale.set(4)
    assert_allclose(run(widget)[1].data, [[22.5, 44.5], [60.5, 80.5]])
    widget.chooser.set([viewer.add_image(image)])
    assert widget.form.get().prior["marks"] is None


def test_points_are_given_in_the_pixels_of_the_image_that_they_mark(viewer, widget, image):
    viewer.add_image(np.stack([image] * 3), scale=(1, 2, 2))
    sharp = viewer.add_image(image.T, translate=(0, 100))
    viewer.dims.set_point(0, 1)
    fields = widget.form.prior.editors[0].form.editors
    fields["pictures"].add(sharp)
    fields["box"].set(viewer.add_points([[1, 10, 20], [2, 8, 8]]))
    fields["reference_box"].set(viewer.add_points([[3, 52]], scale=(2, 2)))
    prior = widget.form.get().checked().prior
    assert_allclose([prior.box, prior.reference_box], [[[5, 10]], [[6, 4]]])
    assert_array_equal(prior.pictures, [image.T])
    viewer.dims.set_point(0, 2)
    assert_allclose(widget.form.get().prior["box"], [[4, 4]])


def test_a_recipe_passes_through_the_form_unchanged(dock):
    form = dock().form
    kernel = {"name": "kernel", "psf": np.ones((3, 3)), "grid": "output"}
    for recipe in [
        Recipe(
            (2, 3),
            kernel,
            {"gain": 0.5, "read": 1, "offset": -3},
            ["welsch", "gcrf"],
            "cg",
            nonnegative=True,
        ),
        Recipe(1.5, noise=np.ones((4, 4)), reference=np.eye(5), mask=np.eye(4) > 0),
        Recipe((2, 1, 1), ["camera", "bicubic"], [1, 2], fuse=7, volume=True, isotropic=True),
        Recipe(2, noise=0, reference={"name": "image", "images": np.eye(5)}),
    ]:
        form.load(Recipe.from_toml(recipe.to_toml()))
        assert form.get() == recipe
    with pytest.raises(SrrError, match="no parameter 'typo'"):
        form.load(Recipe(5, prior={"name": "welsch", "typo": 1}))
    assert form.get() == recipe


def test_numbers_as_people_type_them(viewer):
    def typed(text, count=1):
        editor = Number(Parameter("size", "float", optional=True, least=0, most=10, count=count))
        editor.line.setText(text)
        return editor

    assert [typed(text).get() for text in (" 1e-3 ", "", "auto")] == [0.001, None, None]
    assert [typed(text, 2).get() for text in ("1, 2", "1x2", "3")] == [(1, 2), (1, 2), (3, 3)]
    for text, count in [("0,5", 1), ("0,5", 2), ("two", 1), ("nan", 1), ("11", 1), ("1 2", 1)]:
        with pytest.raises(SrrError, match="size"):
            typed(text, count).get()
    editor = typed("")
    editor.suggest(8.0)
    for steps, expected in [(-1, 6.4), (1, 8), (1, 10), (1, 10)]:
        editor.box.stepBy(steps)
        assert editor.get() == expected


def test_a_face_shows_its_caveat_and_takes_corrected_landmarks(viewer, dock, run):
    from skimage import data

    viewer.add_image(srr_core.degrade(data.astronaut()[32:208, 136:312, 1], 4, noise=1, rng=0))
    widget = dock(prior={"name": "face", "base": "tikhonov"})
    widget.form.scale.set(4)
    assert "no evidence" in widget.form.prior.editors[0].summary.text()
    first, landmarks, *_ = run(widget)
    assert "no evidence" in widget.notices.text() and "drag" in widget.status.text()
    landmarks.data = landmarks.data + np.array([0, 1.5])
    second, corrected, *_ = run(widget)
    assert_allclose(corrected.data, landmarks.data, atol=0.01)
    assert not np.array_equal(first.data, second.data)

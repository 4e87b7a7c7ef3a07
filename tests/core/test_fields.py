"""The annotations that plugin authors write today."""

import sys
import types
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pytest
from scipy import ndimage

import srr_core
from srr_core import IDENTITY, Prior, Recipe, SrrError, Term, parameters, registry

type Weight = Annotated[float, "in units of the noise"]
type Pair[T] = tuple[T, T]


@dataclass(frozen=True)
class Modern(Prior):
    name = "modern"

    weight: Weight = 1.0
    limited: Annotated[int | None, range(5)] = None
    sides: Pair[int] = (1, 2)
    width: Literal["auto"] | float = "auto"
    order: Literal["1", "2"] = "1"
    mixed: tuple[int, float] = (1, 0.5)
    either: float | tuple[float, float] = 1.0
    label: str = "a"

    def terms(self, context):
        return []


@pytest.fixture
def modern():
    with registry().including(Modern):
        yield Recipe(2, prior="modern")


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("weight", "2", 2.0),
        ("limited", "3", 3),
        ("sides", "4", (4, 4)),
        ("width", "auto", "auto"),
        ("width", "1.5", 1.5),
        ("order", "2", "2"),
        ("mixed", "[2, 0.25]", (2, 0.25)),
        ("either", "[1, 2]", (1.0, 2.0)),
        ("label", "2", "2"),
    ],
)
def test_a_setting_arrives_in_the_fields_own_type(modern, key, text, value):
    recipe = modern.with_setting(f"prior.{key}", text).checked()
    again = Recipe.from_toml(recipe.to_toml()).checked()
    assert repr(getattr(recipe.prior, key)) == repr(getattr(again.prior, key)) == repr(value)


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("width", "wide", "a number or auto"),
        ("order", "3", "one of 1, 2"),
        ("mixed", "0.5", "whole"),
    ],
)
def test_a_wrong_setting_says_what_is_right(modern, key, text, message):
    with pytest.raises(SrrError, match=message):
        modern.with_setting(f"prior.{key}", text).checked()


@pytest.mark.parametrize("future", ["", "from __future__ import annotations"])
def test_names_for_type_checkers_only_do_no_harm(future, monkeypatch):
    module = types.ModuleType("typed_plugin")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    source = f"""{future}
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar
import srr_core
if TYPE_CHECKING:
    from pathlib import Path
    from torch import Tensor
@dataclass(frozen=True)
class Typed(srr_core.Prior):
    table: ClassVar[Tensor]
    model: Path | None = None
    start: Tensor | None = None
    strength: float = 1
"""
    exec(source, vars(module))
    found = [(p.name, p.type, p.optional) for p in parameters(module.Typed)]
    assert found == [("model", "path", True), ("strength", "float", False)]


@dataclass(frozen=True)
class Wrapper(Prior):
    name = "wrapper"

    denoise: object = ndimage.median_filter
    footprint: np.ndarray = field(default_factory=lambda: np.ones((1, 1), bool))

    def terms(self, context):
        return [Term(IDENTITY, 1.0, self.denoise(context.estimate, footprint=self.footprint))]


def test_an_instance_may_hold_functions_and_arrays(tmp_path):
    image = np.random.default_rng(0).normal(100, 3, (16, 16)).astype("f4")
    least, most = (
        srr_core.super_resolve(image, 2, prior=Wrapper(f, np.ones((3, 3), bool)))
        for f in (ndimage.minimum_filter, ndimage.maximum_filter)
    )
    assert least.image.mean() < 99 < 101 < most.image.mean()
    assert least.recipe != most.recipe
    srr_core.write_image(tmp_path / "a.tif", most.to_file())
    with registry().including(Wrapper), pytest.raises(SrrError, match="a Python object; give it"):
        srr_core.read_recipe(Path(tmp_path, "a.tif")).checked()

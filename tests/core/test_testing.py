import itertools
import os
import sys
import threading
from dataclasses import dataclass

import cloudpickle
import numpy as np
import pytest

from srr_core import (
    IDENTITY,
    Filter,
    Operator,
    Prepared,
    Prior,
    Sampler,
    Term,
    cubic_kernel,
    registry,
    testing,
    write_image,
)
from srr_plugins.degradations.bicubic import Bicubic
from srr_plugins.solvers.chebyshev import Chebyshev

BUILT_IN = [
    ("degradation", "camera"),
    ("degradation", {"name": "kernel", "psf": [[0, 1, 0], [1, 4, 3], [0, 2, 1]], "grid": "output"}),
    *[("prior", name) for name in ("gcrf", "tikhonov", "welsch", "lorentzian", "robust")],
    ("prior", {"name": "gcrf", "model": "linear"}),
    ("degradation", {"name": "kernel", "psf": np.ones((3, 3, 3)), "grid": "output"}),
    ("degradation", "bicubic"),
    ("source", {"name": "image", "images": testing.scene()}),
    *[("solver", name) for name in ("chebyshev", "gradient", "fft")],
]


@pytest.mark.parametrize(("kind", "spec"), BUILT_IN, ids=lambda value: str(value)[:40])
def test_built_ins_pass(kind, spec):
    testing.assert_sound(registry().create(kind, spec))


def test_cg_passes_but_for_the_tiles_of_a_volume():
    # Its step sizes are sums over the tile, and a volume takes more steps to converge.
    found = testing.examine(registry().create("solver", "cg"))
    assert {finding.check for finding in found if finding.fault} <= {"tiles 3-D"}


def test_a_component_may_name_a_file_in_any_folder(tmp_path):
    write_image(tmp_path / "psf.tif", np.ones((3, 3), np.float32))
    spec = {"name": "kernel", "psf": tmp_path / "psf.tif", "grid": "output"}
    testing.check_recipe(registry().create("degradation", spec))


class Wrapped(Operator):
    def __init__(self, inner, shift):
        self.inner, self.shift = inner, shift

    def forward(self, fine):
        return self.inner.forward(fine)

    def adjoint(self, coarse):
        return np.roll(self.inner.adjoint(coarse), self.shift, 1)


class Shifted(Bicubic):
    def operator(self, grid):
        return Wrapped(super().operator(grid), 1)


class Unbounded(Bicubic):
    def operator(self, grid):
        return Wrapped(super().operator(grid), 0)


class ShortSighted(Bicubic):
    def operator(self, grid):
        return Bicubic().operator(grid)

    def reach(self, scale):
        return 1, 1


class Timid(Chebyshev):
    def solve(self, problem, residual):
        return (change / 2 for change in super().solve(problem, residual))


class Rectified(Filter):
    """Not linear, so solvers, which see only the stencil, descend another energy."""

    def __call__(self, image):
        return np.abs(super().__call__(image))


@dataclass(frozen=True)
class NotLinear(Prior):
    name = "wrong"

    def terms(self, context):
        slope = Rectified([[-1, 1]])
        return [Term(slope, 1.0, slope(context.estimate))]


class TileMean(NotLinear):
    def terms(self, context):
        return [Term(IDENTITY, 0.1, np.full_like(context.estimate, context.estimate.mean()))]


class GreyLevels(NotLinear):
    def prepare(self, observation):
        return Prepared(values={"weight": 0.1 / observation.unit})

    def terms(self, context):
        return [Term(Filter([[-1, 1]]), context.prepared.values["weight"])]


class Homebound(GreyLevels):
    def prepare(self, observation):
        return Prepared(values={"weight": 1, "lock": threading.Lock()})


class Homesick(GreyLevels):
    def prepare(self, observation):
        return Prepared(values={"home": os.getpid()})

    def terms(self, context):
        return [Term(IDENTITY, 0.1 if context.prepared.values["home"] == os.getpid() else 1)]


class Asserting(NotLinear):
    def terms(self, context):
        raise AssertionError


class Negative(NotLinear):
    def terms(self, context):
        return [Term(IDENTITY, -0.1)]


class Dim(Bicubic):
    def operator(self, grid):
        return Sampler(
            grid,
            (cubic_kernel, lambda distance: cubic_kernel(distance) / 2),
            (2, 2),
            normalise=False,
        )


@dataclass(frozen=True)
class Forgetful(Prior):
    """Keeps a setting outside its fields."""

    name = "forgetful"
    made = itertools.count(1)

    def __post_init__(self):
        object.__setattr__(self, "weight", float(next(self.made)))

    def terms(self, context):
        return [Term(IDENTITY, self.weight)]


@pytest.mark.parametrize(
    ("check", "component", "fault"),
    [
        (testing.check_adjoint, Shifted(), "<Hx, y>"),
        (testing.check_reach, ShortSighted(), "sees"),
        (testing.check_reach, Dim(), "not 1"),
        (testing.check_bound, Unbounded(), "magnitude"),
        (testing.check_gradient, NotLinear(), "slope"),
        (testing.check_gradient, Negative(), "negative"),
        (testing.check_minimum, Timid(), "gradient"),
        (testing.check_tiles, TileMean(), "tiles differ"),
        (testing.check_units, GreyLevels(), "other units"),
        (testing.check_recipe, Forgetful(), "another result"),
        (testing.check_travel, Homesick(), "a worker gets another result"),
    ],
)
def test_each_check_catches_its_fault(check, component, fault, by_value):
    with pytest.raises(AssertionError, match=fault):
        check(component)


@pytest.fixture
def by_value():
    """Send this module's classes whole, as a notebook's are: a worker cannot import them."""
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    yield
    cloudpickle.unregister_pickle_by_value(sys.modules[__name__])


def test_an_error_without_words_is_no_pass():
    assert all(finding.fault for finding in testing.examine(Asserting()))


def test_a_bare_class_is_checked_and_what_cannot_travel_is_reported():
    faults = {finding.check: finding.fault for finding in testing.examine(Homebound)}
    assert "lock" in faults["travel"]
    assert not faults["recipe"]
    assert not faults["gradient"]


def test_a_claim_of_three_dimensions_is_checked():
    @dataclass(frozen=True)
    class Planar(Prior):
        name, dimensions = "planar", (2, 3)

        def terms(self, context):
            rows, cols = context.estimate.shape
            return [Term(IDENTITY, np.ones((rows, cols), np.float32))]

    found = {f.check: f.fault for f in itertools.islice(testing.examine(Planar), 5)}
    assert not found["gradient"] and "ValueError" in found["gradient 3-D"]

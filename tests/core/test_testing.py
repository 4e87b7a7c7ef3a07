from dataclasses import dataclass, replace

import numpy as np
import pytest

from srr_core import IDENTITY, Filter, Operator, Prepared, Prior, Term, registry, testing
from srr_plugins.degradations.bicubic import Bicubic
from srr_plugins.solvers.chebyshev import Chebyshev

BUILT_IN = [
    ("degradation", "camera"),
    ("degradation", {"name": "kernel", "psf": [[0, 1, 0], [1, 4, 3], [0, 2, 1]], "grid": "output"}),
    *[("prior", name) for name in ("gcrf", "tikhonov", "welsch", "lorentzian", "robust")],
    ("prior", {"name": "gcrf", "model": "linear"}),
    *[("solver", name) for name in ("chebyshev", "cg", "gradient", "fft")],
]


@pytest.mark.parametrize(("kind", "spec"), BUILT_IN, ids=str)
def test_built_ins_pass(kind, spec):
    testing.assert_sound(registry().create(kind, spec))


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


class Backwards(Filter):
    def adjoint(self, response):
        return self(response)


@dataclass(frozen=True)
class WrongAdjoint(Prior):
    name = "wrong"

    def terms(self, context):
        slope = Backwards([[-1, 1]])
        return [Term(slope, 1.0, slope(context.estimate))]


class TileMean(WrongAdjoint):
    def terms(self, context):
        return [Term(IDENTITY, 0.1, np.full_like(context.estimate, context.estimate.mean()))]


class GreyLevels(WrongAdjoint):
    def prepare(self, observation):
        return Prepared(values={"weight": 0.1 / observation.unit})

    def terms(self, context):
        return [Term(Filter([[-1, 1]]), context.prepared.values["weight"])]


class Homebound(GreyLevels):
    def prepare(self, observation):
        return replace(super().prepare(observation), values={"weight": 1, "local": lambda: 0})


class Impostor(GreyLevels):
    name = "tikhonov"


@pytest.mark.parametrize(
    ("check", "component", "fault"),
    [
        (testing.check_adjoint, Shifted(), "<Hx, y>"),
        (testing.check_reach, ShortSighted(), "sees"),
        (testing.check_bound, Unbounded(), "magnitude"),
        (testing.check_gradient, WrongAdjoint(), "slope"),
        (testing.check_minimum, Timid(), "gradient"),
        (testing.check_tiles, TileMean(), "tiles differ"),
        (testing.check_units, GreyLevels(), "other units"),
        (testing.check_recipe, Impostor(), "another result"),
    ],
)
def test_each_check_catches_its_fault(check, component, fault):
    with pytest.raises(AssertionError, match=fault):
        check(component)


def test_what_cannot_travel_and_what_is_not_registered_are_reported():
    faults = {finding.check: finding.fault for finding in testing.examine(Homebound())}
    assert "lambda" in faults["travel"]
    assert "no prior named 'wrong'" in faults["recipe"]
    assert not faults["gradient"]

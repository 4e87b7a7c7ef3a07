from dataclasses import dataclass

import numpy as np
import pytest
from dense import photo

import srr_core
from srr_core import IDENTITY, Prepared, Schedule, Term
from srr_plugins.priors.refinement import Refinement

KNOWN = {"degradation": {"name": "camera", "blur": 0.3}, "noise": 2}
OBSERVED = photo(64)[::2, ::2]
ROUNDS = []


@dataclass(frozen=True)
class Flatten(Refinement):
    """Pulls the first columns hard towards the image's level."""

    name = "flatten"
    columns: int = 0

    def borrow(self, observation):
        trust = np.zeros(observation.grid.fine_shape, np.float32)
        trust[:, : self.columns] = 1
        return Prepared(maps={"trust": trust})

    def own_schedule(self, observation, prepared):
        return Schedule(rounds=3)

    def refine(self, context, settled):
        ROUNDS.append(context.round)
        return [Term(IDENTITY, 1e4)]


def run(prior, image=OBSERVED, **options):
    ROUNDS.clear()
    return srr_core.super_resolve(image, 2, prior=prior, **KNOWN, **options)


@pytest.mark.parametrize("base", ["gcrf", "welsch", ["tikhonov", "lorentzian"]])
def test_the_result_is_the_bases_where_there_is_no_trust(base):
    alone = run(base).image
    base = srr_core.registry().create("prior", base)
    assert np.array_equal(run(Flatten(base)).image, alone)
    assert not ROUNDS

    refined = run(Flatten(base, 20)).image
    assert ROUNDS == [0, 1, 2]
    assert np.abs(refined - alone)[:, 20:].max() < 0.01
    assert np.ptp(refined[:, :20]) < 0.01 * np.ptp(alone[:, :20])


def test_refinements_nest():
    nested, once = run(Flatten(Flatten(None, 30), 10)).image, run(Flatten(None, 30)).image
    assert np.abs(nested - once)[:, 10:].max() < 0.01


def test_only_luma_is_refined():
    run(Flatten(None, 20), np.dstack([OBSERVED, OBSERVED.T, OBSERVED[::-1]]), color=True)
    assert ROUNDS == [0, 1, 2]


def test_borrowing_narrows_no_error_bar():
    refined, alone = (run(prior, uncertainty=True) for prior in (Flatten(None, 20), "gcrf"))
    assert np.array_equal(refined.uncertainty, alone.uncertainty)

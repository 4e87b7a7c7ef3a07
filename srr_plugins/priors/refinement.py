"""The common part of priors that improve on another prior's result where they can be trusted."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import srr_core
from srr_core import (
    IDENTITY,
    Context,
    Image,
    Observation,
    Prepared,
    Prior,
    Schedule,
    Term,
    as_image,
    parameter,
)

_HOLD = 0.02  # of the data's weight: the weight of the base's result where the trust is a half
MIN_TRUST = 1e-6


@dataclass(frozen=True)
class Refinement(Prior):
    """A prior that runs `base` first, then fades its terms into others by a trust map.

    A subclass writes `borrow` and `refine`, and perhaps `own_schedule`. Where the trust is 0 the
    result is the base's, and with no trust anywhere only the base's rounds run.
    """

    base: Prior | None = parameter(None, doc="The prior whose result is refined. By default, auto.")

    @abstractmethod
    def borrow(self, observation: Observation) -> Prepared:
        """Do the whole-image step, for a plane of intensities.

        `maps["trust"]` runs from 0 to 1, and may be left out if there is none.
        """

    @abstractmethod
    def refine(self, context: Context, base_result: Image) -> Sequence[Term]:
        """Return the terms that hold at full trust. `base_result` is the base's result.

        `context.round` counts this prior's own rounds from 0, and `context.state` is its own.
        """

    def own_schedule(self, observation: Observation, prepared: Prepared) -> Schedule:
        """Return the rounds and the reach to add to the base's. The steps stay the base's."""
        return Schedule()

    def prepare(self, observation: Observation) -> Prepared:
        """Prepare whatever is borrowed, and then the base."""
        base = self.base_prior()
        own = self.borrow(observation) if observation.role == "intensity" else Prepared()
        if own.degradation:
            observation = observation.seen_by(own.degradation)
        part = base.prepare(observation)
        trusted = "trust" in own.maps and bool(own.maps["trust"].any())
        return Prepared(
            maps=own.maps if trusted else {},
            values={**own.values, "base_rounds": base.schedule(observation, part).rounds},
            parts=[part],
            extras={**part.extras, **own.extras},
            notices=[*part.notices, *own.notices],
            degradation=part.degradation or own.degradation,
            files=[*part.files, *own.files],
        )

    def schedule(self, observation: Observation, prepared: Prepared) -> Schedule:
        """Return the base's schedule, lengthened if anything is trusted."""
        base = self.base_prior().schedule(observation, prepared.parts[0])
        if "trust" not in prepared.maps:
            return base
        own = self.own_schedule(observation, prepared)
        return Schedule(base.rounds + own.rounds, base.steps, base.reach + own.reach)

    def terms(self, context: Context) -> Sequence[Term]:
        """Return the base's terms in its rounds, and the blend after them."""
        state, own_round = context.state, context.round - context.prepared.values["base_rounds"]
        if own_round < 0:
            state["base_terms"] = terms = context.terms_of(self.base_prior(), 0)
            return terms

        base_result = state.setdefault("base_result", context.estimate)
        trust = as_image(context.prepared.maps["trust"])
        # A solve stops short of its minimum, so the base's terms alone would move its result on.
        odds = (1 - trust) / np.maximum(trust, MIN_TRUST)
        hold = Term(
            IDENTITY, as_image(odds * _HOLD / context.grid.area / context.noise**2), base_result
        )
        if not trust.any():
            context.finished = True
            return [hold]
        own = replace(context, round=own_round, state=state.setdefault("own", {}))
        terms = self.refine(own, base_result)
        context.estimate = as_image(context.estimate + trust * (own.estimate - context.estimate))
        return [hold, *_faded(state["base_terms"], 1 - trust), *_faded(terms, trust)]

    def uncertainty(self, context: Context) -> Image | None:
        """Return the base's: borrowed detail was not measured, so it narrows no error bar."""
        inner = context.part(0)
        inner.round = context.prepared.values["base_rounds"] - 1
        inner.estimate = context.state.get("base_result", context.estimate)
        return self.base_prior().uncertainty(inner)

    def shipped_files(self) -> Sequence[Path]:
        """Return the default prior's files if that is the base, since no field names it."""
        return () if self.base else self.base_prior().shipped_files()

    def base_prior(self) -> Prior:
        """Return `base`, or the default prior."""
        return self.base or srr_core.registry().create("prior", "auto")


def _faded(terms: Sequence[Term], share: Image) -> list[Term]:
    return [replace(term, weight=as_image(share * term.weight)) for term in terms]

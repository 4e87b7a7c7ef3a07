"""Priors made of other priors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from srr_core.context import Context, Observation, Prepared, Schedule
from srr_core.interfaces import Prior
from srr_core.model.arrays import Image, as_image
from srr_core.model.terms import IDENTITY, Term


@dataclass(frozen=True)
class SumPrior(Prior):
    """The sum of several priors. One with fewer rounds keeps its last terms."""

    name = "stack"
    dimensions = (2, 3)

    priors: tuple[Prior, ...]

    def prepare(self, observation: Observation) -> Prepared:
        """Prepare each prior."""
        parts = [prior.prepare(observation) for prior in self.priors]
        schedules = [
            p.schedule(observation, part) for p, part in zip(self.priors, parts, strict=True)
        ]
        return Prepared(
            values={"schedules": schedules},
            parts=parts,
            extras={name: extra for part in parts for name, extra in part.extras.items()},
            notices=[notice for part in parts for notice in part.notices],
            degradation=next(filter(None, (part.degradation for part in parts)), None),
            files=[file for part in parts for file in part.files],
        )

    def schedule(self, observation: Observation, prepared: Prepared) -> Schedule:
        """Return as much as the most demanding prior needs."""
        asks: list[Schedule] = prepared.values["schedules"]
        return Schedule(
            *(max(getattr(a, key) for a in asks) for key in ("rounds", "steps", "reach"))
        )

    def terms(self, context: Context) -> Sequence[Term]:
        """Return all the priors' terms."""
        latest: dict[int, Sequence[Term]] = context.state.setdefault("terms", {})
        for index, prior in enumerate(self.priors):
            if context.round < context.prepared.values["schedules"][index].rounds:
                latest[index] = context.terms_of(prior, index)
        return [term for terms in latest.values() for term in terms]


@dataclass(frozen=True)
class NonNegative(SumPrior):
    """Adds rounds that hold negative pixels at zero, so that their neighbours give up the flux.

    Merely clipping them would add light that was never measured.
    """

    def schedule(self, observation: Observation, prepared: Prepared) -> Schedule:
        """Return three more rounds."""
        base = super().schedule(observation, prepared)
        return replace(base, rounds=base.rounds + 3, reach=base.reach * 1.5)

    def terms(self, context: Context) -> Sequence[Term]:
        """Return the prior's terms and, once its own rounds are over, the hold."""
        terms, values = super().terms(context), context.prepared.values
        if context.floor is None or context.round < values["schedules"][0].rounds:
            return terms
        held = context.state["held"] = context.state.get("held", 0) + (
            (context.floor - context.estimate) / context.noise
        ).clip(0, 1)
        weight = as_image(4 * held / context.noise**2 / context.grid.area)
        return [*terms, Term(IDENTITY, weight, as_image(weight * 0 + context.floor))]

    def uncertainty(self, context: Context) -> Image | None:
        """Return the prior's own."""
        return self.priors[0].uncertainty(context.part(0))

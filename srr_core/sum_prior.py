"""Priors made of other priors."""

from collections.abc import Sequence
from dataclasses import dataclass

from srr_core.context import Context, Observation, Prepared, Schedule
from srr_core.interfaces import Prior
from srr_core.model.terms import Term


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

"""The loop at the heart of everything: ask the prior for terms, solve, repeat."""

from collections.abc import Iterator

from srr_core.context import Context, Schedule
from srr_core.interfaces import Prior, Solver
from srr_core.model.problem import Problem


def reconstruct(
    context: Context, prior: Prior, solver: Solver, schedule: Schedule
) -> Iterator[None]:
    """Improve `context.estimate`, pausing after each solver step so that the caller can stop."""
    for context.round in range(schedule.rounds):
        yield from _round(context, prior, solver, schedule.steps)
        if context.finished:
            return


def _round(context: Context, prior: Prior, solver: Solver, steps: int) -> Iterator[None]:
    # Its arrays are freed when it ends, so the next round reuses memory that is still in the cache.
    terms = prior.terms(context)
    if not context.finished:
        problem = Problem(context.data, terms, steps, context.estimate, context.floor)
        for change in solver.solve(problem, problem.residual(context.estimate)):  # noqa: B007
            yield
        context.estimate = context.estimate + change

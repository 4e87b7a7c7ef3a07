"""What `srr run` says of each image, and of a batch."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from srr_core.cli.terminal import say, warn

if TYPE_CHECKING:
    from srr_core import Estimate, Outcome


def tell(outcome: Outcome) -> None:
    """Print an image's files, estimates and notices, or why it failed."""
    if outcome.error:
        warn(f"error: {outcome.error}")
    if outcome.status != "written" or outcome.recipe is None:
        return
    lines = [f"{outcome.source} -> {', '.join(map(str, outcome.files))}"]
    estimates = outcome.recipe.estimates
    for number, estimate in enumerate(estimates):
        name = outcome.channel_names[number] if outcome.channel_names else f"channel {number + 1}"
        label = f"{name}: " if len(estimates) > 1 else ""
        lines.append(f"  {label}{_described(estimate)}{' (shared)' * outcome.shared}")
    say("\n".join([*lines, *(f"  note: {notice}" for notice in outcome.notices)]))


def summarise(outcomes: Sequence[Outcome]) -> bool:
    """Print the counts of a batch, and return whether nothing failed."""
    counts = Counter(outcome.status for outcome in outcomes)
    written, skipped, failed = counts["written"], counts["skipped"], counts["failed"]
    if len(outcomes) > 1 or skipped:
        say(f"{written} written, {skipped} done before, {failed} failed")
    return not failed


def _described(estimate: Estimate) -> str:
    noise = estimate.noise
    text = f"noise {estimate.unit:.3g}"
    if noise.gain:
        text += f" at {estimate.level:.5g}"
        text += f" (gain {noise.gain:.3g}, read {noise.read:.3g}, offset {noise.offset:.5g})"
    return ", ".join([text, *(f"{key} {_short(v)}" for key, v in estimate.degradation.items())])


def _short(value: Any) -> str:
    if isinstance(value, list | tuple):
        return " x ".join(map(_short, value))
    if getattr(value, "ndim", 0):
        return f"of shape {value.shape}"
    return f"{value:.3g}" if isinstance(value, float) else str(value)

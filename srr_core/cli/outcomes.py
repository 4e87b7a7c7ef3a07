"""What `srr run` says of each image, and of a batch."""

import json
import traceback
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from srr_core.cli.terminal import say, warn

if TYPE_CHECKING:
    from srr_core import Estimate, Outcome


def tell_error(outcome: Outcome, debug: bool) -> None:
    """Print why an image failed, if it did."""
    if outcome.error and debug:
        warn("".join(traceback.format_exception(outcome.error)))
    if outcome.error:
        warn(f"error: {outcome.error}")


def as_json(outcome: Outcome) -> str:
    """Return an outcome as one line of JSON."""
    estimates = []
    for number, estimate in enumerate(outcome.recipe.estimates if outcome.recipe else ()):
        name = outcome.channel_names[number] if outcome.channel_names else None
        # An array, such as a measured PSF, is in the recipe.
        fields = {k: v for k, v in estimate.degradation.items() if not getattr(v, "ndim", 0)}
        noise = {"sd": estimate.unit, "at": estimate.level, **asdict(estimate.noise)}
        estimates.append({"channel": name, "noise": noise, "degradation": fields})
    record = {
        "input": outcome.source,
        "outputs": outcome.files,
        "status": outcome.status,
        "estimates": estimates,
        "shared": outcome.shared,
        "notices": outcome.notices,
        "error": outcome.error,
        "seconds": round(outcome.seconds, 3),
    }
    text = json.dumps(record, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))
    return json.dumps(json.loads(text, parse_constant=lambda _: None))  # JSON has no infinity.


def tell(outcome: Outcome) -> None:
    """Print the files, estimates and notices of an image that was written."""
    if outcome.status != "written" or outcome.recipe is None:
        return
    lines = [f"{outcome.source} -> {', '.join(map(str, outcome.files))}"]
    estimates = outcome.recipe.estimates
    for number, estimate in enumerate(estimates):
        name = outcome.channel_names[number] if outcome.channel_names else f"channel {number + 1}"
        label = f"{name}: " if len(estimates) > 1 else ""
        lines.append(f"  {label}{_described(estimate)}{' (shared)' * outcome.shared}")
    say("\n".join([*lines, *(f"  note: {notice}" for notice in outcome.notices)]))


def summarise(outcomes: Sequence[Outcome]) -> None:
    """Print the counts of a batch."""
    counts = Counter(outcome.status for outcome in outcomes)
    written, skipped, failed = counts["written"], counts["skipped"], counts["failed"]
    if len(outcomes) > 1 or skipped:
        say(f"{written} written, {skipped} done before, {failed} failed")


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

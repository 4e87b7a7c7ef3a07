"""What `srr train` and the Train widget know about learning a prior."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, runtime_checkable

from srr_core.interfaces import Degradation
from srr_core.model.arrays import Array


@dataclass(frozen=True)
class Example:
    """One sharp grey image to learn from."""

    name: str
    image: Array
    path: Path | None = None
    """Its file, beside which a prior may look for annotations."""
    points: Array | None = None
    """Landmarks as rows of (row, column), when they come from a layer."""


@dataclass(frozen=True)
class Lesson:
    """A training job: what to learn from, for how long, and where the model goes."""

    examples: Sequence[Example]
    output: Path
    minutes: float = 10
    """The time budget, over all stretches. A checkpoint beside `output` resumes."""
    scale: float | None = None
    """The one scale to learn, or None for all."""
    degradation: Degradation | None = None
    """The one degradation to learn, or None for all."""
    noise: float | None = None
    """The noise to learn, in the examples' units, or None for all."""
    fresh: bool = False
    """Whether to start from nothing rather than from the prior's own model."""
    seed: int = 0


@dataclass(frozen=True)
class TrainingStep:
    """One report from a training run. The last has `done` 1 and says how the model compares."""

    done: float
    """The share of the work that is finished."""
    loss: float | None = None
    figures: Mapping[str, float] = field(default_factory=dict)
    """Validation scores, by names that include their units."""
    steps: int | None = None
    """How many optimiser steps the model has had, over all stretches, if it is trained in steps."""
    gain: float | None = None
    """In dB, by how much it beats the model that training started from, on held-out images."""

    @property
    def verdict(self) -> str:
        """The steps and the gain in words, as far as they are known."""
        said = [] if self.steps is None else [f"Trained for {self.steps:,} steps."]
        if self.gain is not None and self.gain >= 0.005:
            said.append(f"The model beats its start by {self.gain:.2f} dB on held-out images.")
        elif self.gain is not None:
            said.append(
                f"The model does not beat its start on held-out images ({self.gain:+.2f} dB)."
            )
        return " ".join(said)


@runtime_checkable
class Trainable(Protocol):
    """A prior that can learn a model file."""

    def train(self, lesson: Lesson) -> Iterator[TrainingStep]:
        """Learn, and write `lesson.output`. Closing the iterator stops and loses nothing."""

"""What all components share: a name, and fields that describe themselves."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar


class Component:
    """A frozen dataclass whose fields are the only description of its parameters.

    Recipes, `--set`, `srr plugins` and the napari form are all derived from the fields. The first
    line of the docstring is the summary that users see.
    """

    name: ClassVar[str]
    """What users call it."""

    kind: ClassVar[str]
    """Which interface it implements."""

    dimensions: ClassVar[tuple[int, ...]] = (2,)
    """What it serves: 2 for planes, 3 for volumes, or both."""

    def shipped_files(self) -> Sequence[Path]:
        """Return the package data that decides this component's results. Recipes hash it."""
        return ()


def parameter(
    default: Any = dataclasses.MISSING,
    *,
    doc: str,
    least: float | None = None,
    most: float | None = None,
) -> Any:
    """Declare a component's field, with a sentence for users and the range that it must lie in."""
    return dataclasses.field(default=default, metadata={"doc": doc, "least": least, "most": most})

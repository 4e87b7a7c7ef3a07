"""The settings of a batch: those that decide its results, and those that do not."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, cast

from srr_core.batch.provenance import settings_hash
from srr_core.io.image_file import ImageFile
from srr_core.io.writing import Guard
from srr_core.model.estimate import Estimate
from srr_core.pipeline.automatic import settled
from srr_core.pipeline.axes import described
from srr_core.pipeline.options import Metadata
from srr_core.recipe.recipe import Recipe

type Sharing = Literal["auto", "shared", "separate"]


@dataclass(frozen=True)
class Settings:
    """All that decides what a batch writes."""

    recipe: Recipe
    metadata: Metadata
    dtype: str | None
    estimates: Sharing
    group_by: str | None
    residual: bool
    extras: bool

    @cached_property
    def digest(self) -> str:
        """Text that differs whenever the settings, or the files that they name, do."""
        others = {key: value for key, value in vars(self).items() if key != "recipe"}
        return settings_hash(self.recipe.checked(), others)

    @property
    def always_shares(self) -> bool:
        """Whether an image takes its group's estimates even if its own noise differs."""
        return self.estimates == "shared" or bool(self.group_by)

    def described(self, image: ImageFile) -> ImageFile:
        """Return an image with what the user has said of it, in place of what its file says."""
        return described(image, self.metadata | {"channel_axis": "auto"})[0]

    def with_estimates(self, image: ImageFile, estimates: tuple[Estimate, ...]) -> Recipe:
        """Return the recipe for an image, with estimates that were made under these settings."""
        if not estimates:
            return self.recipe
        # They hold only with what "auto" stands for on this image.
        chosen = settled(self.recipe.checked(), *described(image, self.arguments))[0]
        return replace(chosen, estimates=estimates, versions=self.recipe.versions)

    @cached_property
    def fuses(self) -> int | str | None:
        """How many frames are fused, "all", or None."""
        return self.recipe.checked().fuse or None

    def result_axes(self, image: ImageFile) -> str:
        """Return the axes of an image's result."""
        fused = image.frame_axis() if self.fuses == "all" else None
        return "".join(letter for axis, letter in enumerate(image.axes) if axis != fused)

    @property
    def arguments(self) -> Metadata:
        """What `plan` must still be told of an image that is `described`."""
        kept = {k: v for k, v in self.metadata.items() if k in ("channel_axis", "saturation")}
        return cast("Metadata", kept)


@dataclass(frozen=True)
class Execution:
    """How results are made and what becomes of them, which does not change their content."""

    tile: Any
    workers: int
    client: Any
    overwrite: bool
    strict: bool
    guard: Guard

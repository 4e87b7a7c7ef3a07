"""The one list of a run's options, in three groups."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from srr_core.plugins import Spec
from srr_core.recipe.choices import check
from srr_core.recipe.recipe import Recipe


class Choices(TypedDict, total=False):
    """What decides the result. With the scale, these are the fields of a `Recipe`."""

    degradation: Spec
    noise: Any
    prior: Spec
    solver: Spec
    reference: Any
    fuse: int | str | None
    mask: Any
    nonnegative: bool | None
    remove_hot_pixels: bool | None
    uncertainty: bool | None
    volume: bool | None
    isotropic: bool | None


class Metadata(TypedDict, total=False):
    """What is known of the image. It overrides what a file, a layer or an xarray states."""

    axes: str | None
    color: bool | None
    channel_axis: int | str | None
    pixel_size: float | Sequence[float] | None
    saturation: float | None
    labels: bool | None
    optics: Sequence[Mapping[str, Any]] | None


class Parallelism(TypedDict, total=False):
    """How the work is shared out, which does not change the result."""

    tile: int | str | None
    workers: int | None


class Options(Choices, Metadata, Parallelism, total=False):
    """The keywords of `super_resolve`, which documents them."""

    recipe: Recipe | None


def split_options(scale: Any, options: Mapping[str, Any]) -> tuple[Recipe, Metadata, Parallelism]:
    """Sort a run's keywords into their groups. The recipe is still to be `checked`."""
    if unknown := [key for key in options if key not in Options.__annotations__]:
        raise TypeError(
            f"unknown argument {unknown[0]!r}; choose from {', '.join(Options.__annotations__)}"
        )

    def group(keys: type) -> Any:
        return {key: value for key, value in options.items() if key in keys.__annotations__}

    metadata, parallelism = group(Metadata), group(Parallelism)
    for values, key, kind, least in (
        (metadata, "channel_axis", "int", None),
        (metadata, "saturation", "float", None),
        (parallelism, "tile", "int", 1),
        (parallelism, "workers", "int", 1),
    ):
        if key in values and not (key in ("channel_axis", "tile") and values[key] == "auto"):
            values[key] = check(values[key], key, kind, least=least, optional=True)
    recipe = options.get("recipe") or Recipe()
    return recipe.changed(scale=scale, **group(Choices)), metadata, parallelism

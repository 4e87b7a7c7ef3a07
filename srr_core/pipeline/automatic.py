"""The choices that are left to the image: the degradation, planes or a volume, and the prior."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from srr_core.context import Sample
from srr_core.errors import SrrError
from srr_core.interfaces import Degradation
from srr_core.io.image_file import ImageFile
from srr_core.plugins import AUTO, registry
from srr_core.recipe.choices import MAX_SCALE, PerChannel
from srr_core.recipe.recipe import Recipe, is_auto


def facts(scale: tuple[float, ...], file: ImageFile, channel: int) -> Sample:
    """Return what is known of a channel without looking at its pixels."""
    size: tuple[float, ...] | None = file.pixel_size
    if size and file.z_step and len(scale) == 3:
        size = (file.z_step, *size)
    optics = file.optics[channel] if channel < len(file.optics) else {}
    return Sample((), (), scale, channel, size, optics)


def settled(
    recipe: Recipe, file: ImageFile, channel_axis: int | str | None = "auto"
) -> tuple[Recipe, list[str]]:
    """Return a checked recipe as it runs on this image, and notices about that.

    Its scale has three numbers if, and only if, the image is solved as a volume.
    """
    asked = recipe.as_asked()
    scale = tuple(asked.scale)
    made = recipe
    if is_auto("degradation", asked.degradation):
        stated = _from_optics(scale[-2:], file)
        # Estimates that hold optics also serve an image that does not state them.
        if stated or not recipe.estimates:
            made = _with(made, "degradation", stated or AUTO)
    notices = []
    if asked.isotropic:
        scale = isotropic_scale(scale, file)
    elif len(scale) == 2 and asked.volume is not False:
        z = file.z_axis
        stack = z is not None and z != channel_axis and file.pixels.shape[z] > 1
        stack = stack and asked.fuse in (None, 1)
        if asked.volume or (stack and _suits(made, (1.0, *scale), file)):
            lacking = _lacking(made, 3)
            if lacking and not asked.volume and _suits(made, scale, file):
                notices.append(f"The stack was solved plane by plane, as {lacking} is 2-D only.")
            else:
                scale = (1.0, *scale)
    if len(scale) == 3 and asked.volume is False:
        raise SrrError("a scale along z needs a volume, but volume is set to false")
    made = _with(made, "scale", scale)
    if is_auto("prior", asked.prior):
        default = registry().default("volume prior" if len(scale) == 3 else "prior")
        settings = asked.prior if isinstance(asked.prior, Mapping) else {}
        made = _with(made, "prior", {**settings, "name": made.solver.default_prior or default})
    if lacking := _lacking(made, len(scale), chosen=True):
        raise SrrError(
            f"{lacking} is for volumes only; give a z-stack with its optics or a 3-D PSF"
            if len(scale) == 2
            else f"{lacking} is 2-D only, and this is a volume; "
            + (
                "give the microscope's optics or a 3-D PSF"
                if is_auto("degradation", asked.degradation)
                and lacking.startswith("the degradation")
                else "choose another"
            )
            + ", or solve plane by plane, with no scale along z and volume set to false"
        )
    return made, notices


def _with(recipe: Recipe, key: str, value: Any) -> Recipe:
    """Return the recipe with one choice made for the user, less estimates that this outdates."""
    if value is getattr(recipe, key) or (key == "scale" and value == recipe.scale):
        return recipe
    asked = {key: getattr(recipe, key), **recipe.asked}
    made = replace(recipe, **{key: value}, asked=asked).checked()
    same = key == "prior" or made.recorded(key) == recipe.recorded(key)
    return made if same else made.without_estimates()


def _from_optics(scale: tuple[float, ...], file: ImageFile) -> Any:
    """Return the degradation for stated optics, or a list if only some channels state them."""
    if not file.optics or file.color:
        return None
    optical = registry().create("degradation", registry().default("optical degradation"))
    channels = range(file.sizes.get("C", 1))
    stated = [optical.suits(facts(scale, file, channel)) for channel in channels]
    if all(stated) or not any(stated):
        return optical if stated[0] else None
    return [optical if known else AUTO for known in stated]


def _suits(recipe: Recipe, scale: tuple[float, ...], file: ImageFile) -> bool:
    """Return whether each channel's degradation has all that it needs for these dimensions."""
    given = recipe.degradation
    parts: Sequence[Degradation] = (
        given.parts if isinstance(given, PerChannel) else [given] * file.sizes.get("C", 1)
    )
    return all(
        len(scale) in part.dimensions and part.suits(facts(scale, file, channel))
        for channel, part in enumerate(parts)
    )


def _lacking(recipe: Recipe, ndim: int, chosen: bool = False) -> str:
    """Name a component that does not serve `ndim`. A default prior counts once it is `chosen`."""
    to_come = (
        is_auto("prior", recipe.asked.get("prior")) and not chosen and recipe.reference is None
    )
    for part in recipe.components(prior=not to_come):
        if ndim not in part.dimensions:
            return f"the {part.kind} {part.name}"
    return ""


def isotropic_scale(scale: tuple[float, ...], file: ImageFile) -> tuple[float, ...]:
    """Return the scale with the factor along z that makes voxels as deep as they are wide."""
    if not (file.z_step and file.pixel_size):
        raise SrrError("isotropic voxels need the voxel's size; give pixel_size as (z, y, x)")
    z = round(file.z_step / file.pixel_size[1] * scale[-1], 6)
    if not 0.99 <= z <= MAX_SCALE:
        raise SrrError(
            f"isotropic voxels need a scale of {z:.3g} along z, which must lie between 1 and "
            f"{MAX_SCALE}; choose another scale for y and x, or give the scale as (z, y, x)"
        )
    return max(z, 1.0), *scale[-2:]

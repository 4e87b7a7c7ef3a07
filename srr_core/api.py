"""The public calls."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np

from srr_core.context import Sample
from srr_core.errors import SrrError
from srr_core.estimation.estimates import estimate_channel
from srr_core.fields import Missing
from srr_core.model.estimate import Estimate
from srr_core.pipeline.job import Job, Progress
from srr_core.pipeline.planes import Pixels, Planes, is_lazy
from srr_core.pipeline.result import Result
from srr_core.pipeline.sampling import channel_axis_of, frames, sample
from srr_core.plugins import Spec
from srr_core.recipe.choices import check, pair
from srr_core.recipe.recipe import Recipe
from srr_core.recipe.records import encode
from srr_core.runtime.blas import single_threaded
from srr_core.runtime.threads import default_workers

MAX_SHARED_PIXELS = 2**19


class Options(TypedDict, total=False):
    """The keywords of `super_resolve`, which documents them."""

    degradation: Spec
    noise: Any
    prior: Spec
    solver: Spec
    reference: Any
    color: bool | None
    mask: Any
    pixel_size: float | Sequence[float] | None
    uncertainty: bool | None
    nonnegative: bool | None
    remove_hot_pixels: bool | None
    channel_axis: int | str | None
    saturation: float | None
    optics: Sequence[Mapping[str, Any]] | None
    recipe: Recipe | None
    tile: int | str | None
    workers: int | None


def super_resolve(
    image: Any, scale: Any = None, *, progress: Progress | None = None, **options: Unpack[Options]
) -> Result:
    """Return the finer image that best explains `image`. All but the scale has a safe default.

    Parameters
    ----------
    image : array
        Its last two axes, colour aside, are the picture. Other axes are solved plane by plane.
        A dask or zarr array gives a lazy result, whose threads and progress are up to dask.
    scale : float or (float, float)
        From 1, which only deblurs and denoises, to 8. Each axis gets `ceil(n * scale)` pixels.
    progress : callable, optional
        Called with each `Step`. It cancels by raising.

    Other Parameters
    ----------------
    degradation, prior, solver : str, mapping or Component
        A name, {"name": ..., parameter: ...} or an instance. By default "camera", "gcrf" and
        "auto". Priors in a list are added.
    noise : "auto", float, array or mapping
        A standard deviation in the image's units, a map of them, or a camera's
        {"gain": ..., "read": ..., "offset": ...}.
    reference : array, file, folder, list or DataSource
        A sharp picture of the same thing, which lends detail where it agrees with `image`.
    color : bool
        Whether the last axis is RGB, RGBA or grey and alpha. Needed if it is 3 or 4 long.
    mask : array
        True where a pixel is valid. NaN is never valid.
    pixel_size : float or (float, float)
        Of the input, in micrometres.
    uncertainty : bool
        Whether to give error bars.
    nonnegative : bool
        Whether to allow no negative values.
    remove_hot_pixels : bool
        Whether to drop lone bright pixels.
    channel_axis : "auto", int or None
        The leading axis whose planes each get their own noise and blur. With None all planes
        share them. "auto" looks for an axis of up to 6 planes whose noise clearly differs.
    saturation : float
        The value at which pixels clip. By default, the largest of an integer type.
    optics : list of mappings
        For each channel, any of "numerical_aperture", "wavelength" (nm) and "mode".
    recipe : Recipe
        Choices, which other arguments override, and perhaps estimates to reuse.
    tile : "auto", int or None
        A tile's side in input pixels, or None for one piece.
    workers : int
        Threads. By default, one for each core.

    Examples
    --------
    >>> super_resolve(np.arange(12.0).reshape(3, 4), 2.5).image.shape
    (8, 10)
    """
    job = plan(image, scale, **options)
    return job.lazy() if is_lazy(image) else job.run(progress)


def plan(image: Any, scale: Any = None, **options: Unpack[Options]) -> Job:
    """Check the arguments of `super_resolve` and make its estimates, but solve nothing yet."""
    recipe, notices = _recipe(scale, options)
    tile = options.get("tile", "auto")
    tile = tile if tile == "auto" else check(tile, "tile", "int", least=1, optional=True)
    workers = check(options.get("workers"), "workers", "int", least=1, optional=True)
    planes = _planes(image, recipe, options)
    axis = channel_axis_of(planes, _axis(options), len(recipe.estimates))
    if not recipe.estimates:
        samples = [sample(planes, indices) for indices in frames(planes, axis)]
        recipe, told = _estimated(recipe, planes, samples, options)
        notices += told
    else:
        for channel, luma in enumerate(recipe.estimates[:: len(planes.to_components)]):
            notices += recipe.calibrated_degradation(luma).notices(_facts(recipe, channel, options))
    return Job(planes, recipe, axis, notices, tile, workers or default_workers())


def estimate(images: Iterable[Any], scale: Any = None, **options: Unpack[Options]) -> Recipe:
    """Return a recipe whose noise and blur are estimated from all `images` together.

    Results made with it stay comparable. The images are read one at a time, and must have the
    same channels. The options are those of `super_resolve`.
    """
    recipe = _recipe(scale, options)[0].without_estimates()
    planes, axis, stride = None, None, 1
    kept: list[list[list[Pixels]]] = []
    for number, image in enumerate(images):
        planes = _planes(image, recipe, options)
        axis = axis if number else channel_axis_of(planes, _axis(options), 0)
        if number % stride == 0:
            kept.append([sample(planes, indices) for indices in frames(planes, axis)])
        if len(kept) > 16:
            kept, stride = kept[::2], 2 * stride
    if planes is None or len({len(channels) for channels in kept}) > 1:
        raise SrrError("a shared estimate needs one or more images, all with the same channels")
    samples = [_thinned([p for part in parts for p in part]) for parts in zip(*kept, strict=True)]
    return _estimated(recipe, planes, samples, options)[0]


def _thinned(patches: list[Pixels]) -> list[Pixels]:
    count = max(len(patches) * MAX_SHARED_PIXELS // sum(p.bands[0].size for p in patches), 4)
    chosen = np.unique(np.linspace(0, len(patches) - 1, count).round().astype(int))
    return [patches[k] for k in chosen]


def _recipe(scale: Any, options: Options) -> tuple[Recipe, list[str]]:
    """Return the checked choices, and a notice if they were saved by other versions."""
    if unknown := [key for key in options if key not in Options.__annotations__]:
        raise TypeError(
            f"unknown argument {unknown[0]!r}; choose from {', '.join(Options.__annotations__)}"
        )
    saved = options.get("recipe") or Recipe()
    given: dict[str, Any] = {key: value for key, value in options.items() if key in vars(saved)}
    lazy = {key: given.pop(key) for key in ("mask", "noise") if is_lazy(given.get(key))}
    recipe = _checked(saved.changed(scale=scale, **given), lazy)
    stale = ", ".join(
        name for name, was in saved.versions.items() if recipe.versions.get(name, was) != was
    )
    notice = f"The recipe was made with another version of {stale}, so the result may differ."
    return recipe, [notice] if stale else []


def _checked(recipe: Recipe, lazy: Mapping[str, Any]) -> Recipe:
    """Check a recipe. A lazy mask or map is never read whole, so only its shape is recorded."""
    stand_ins: dict[str, Any] = {
        key: Missing(
            f"the recipe's {key} was a lazy array; give it again",
            {"array_shape": list(array.shape)},
        )
        for key, array in lazy.items()
    }
    if any(encode(getattr(recipe, key)) != encode(stand_ins[key]) for key in lazy):
        recipe = recipe.without_estimates()
    defaults = {key: getattr(Recipe, key) for key in lazy}
    return replace(replace(recipe, **defaults).checked(), **stand_ins)


def _axis(options: Options) -> int | str | None:
    axis = options.get("channel_axis", "auto")
    return axis if axis == "auto" else check(axis, "channel_axis", "int", optional=True)


def _planes(image: Any, recipe: Recipe, options: Options) -> Planes:
    noise: Any = recipe.noise if isinstance(recipe.noise, np.ndarray | Path) else None
    mask, noise = (
        options.get(key) if is_lazy(options.get(key)) else checked
        for key, checked in (("mask", recipe.mask), ("noise", noise))
    )
    saturation = check(options.get("saturation"), "saturation", "float", optional=True)
    return Planes(image, options.get("color"), mask, noise, saturation)


def _facts(recipe: Recipe, channel: int, options: Options) -> Sample:
    """Return what is known of a channel without looking at its pixels."""
    size, optics = options.get("pixel_size"), options.get("optics") or ()
    pixel_size = None if size is None else pair(size, "pixel_size", least=1e-9)
    return Sample(
        (), (), recipe.scale, channel, pixel_size, optics[channel] if channel < len(optics) else {}
    )


@single_threaded()
def _estimated(
    recipe: Recipe, planes: Planes, samples: Sequence[Sequence[Pixels]], options: Options
) -> tuple[Recipe, list[str]]:
    estimates: list[Estimate] = []
    notices: list[str] = []
    for channel, pixels in enumerate(samples):
        facts = _facts(recipe, channel, options)
        found, told = estimate_channel(pixels, recipe.noise, recipe.degradation, facts)
        estimates += found
        notices += told
    return replace(recipe, estimates=tuple(estimates)), notices

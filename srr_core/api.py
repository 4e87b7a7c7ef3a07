"""The public calls."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from srr_core.io.image_file import ImageFile
from srr_core.model.arrays import Array, is_lazy
from srr_core.pipeline.automatic import settled
from srr_core.pipeline.axes import described
from srr_core.pipeline.calibration import Source, calibrate, calibrate_together
from srr_core.pipeline.image import InputImage
from srr_core.pipeline.job import Job
from srr_core.pipeline.labels import labels_result
from srr_core.pipeline.options import Choices, Options, split_options
from srr_core.pipeline.result import Progress, Result
from srr_core.pipeline.series import channel_axis_beside_frames
from srr_core.recipe.recipe import Recipe

if TYPE_CHECKING:
    import dask.array


class _Xarray(Protocol):
    @property
    def coords(self) -> Any: ...


@overload
def super_resolve(
    image: Array, scale: Any = None, *, progress: Progress | None = None, **options: Unpack[Options]
) -> Result[NDArray[np.floating]]: ...
@overload
def super_resolve[A: _Xarray | dask.array.Array](
    image: A, scale: Any = None, *, progress: Progress | None = None, **options: Unpack[Options]
) -> Result[A]: ...
@overload
def super_resolve(
    image: Any, scale: Any = None, *, progress: Progress | None = None, **options: Unpack[Options]
) -> Result: ...
def super_resolve(
    image: Any, scale: Any = None, *, progress: Progress | None = None, **options: Unpack[Options]
) -> Result:
    """Return the finer image that best explains `image`. All but the scale has a safe default.

    Parameters
    ----------
    image : array, xarray, tensor, bioio image or ImageFile
        Unless its axes have names, the last two, colour aside, are the picture. Other axes are
        solved plane by plane, unless the stack is a volume.
        A dask or zarr array gives a lazy result, whose threads and progress are up to dask.
    scale : float, (y, x) or (z, y, x)
        From 1, which only deblurs and denoises, to 8. Each axis gets `ceil(n * scale)` pixels.
        With three numbers, the stack is one volume.
    progress : callable, optional
        Called with each `Step`. It cancels by raising.

    Other Parameters
    ----------------
    degradation, prior, solver : str, mapping or Component
        A name, {"name": ..., parameter: ...} or an instance. Each is "auto" by default: the
        degradation is then "microscope" where the optics are stated, and else "camera". Priors in
        a list are added, and degradations in a list are one for each channel.
    noise : "auto", float, array or mapping
        A standard deviation in the image's units, a map of them, or a camera's
        {"gain": ..., "read": ..., "offset": ...}. A list has a number or a camera for each channel.
    reference : array, file, folder, list or DataSource
        A sharp picture of the same thing, which lends detail where it agrees with `image`.
    fuse : "all" or int
        Make one image of all frames, on the first one's grid, or each frame from so many of its
        nearest. Frames lie along T, or along the one leading axis without a name.
    axes : str
        A letter for each axis, in any order, such as "TZCYX" or "YXS" (S is colour). By default,
        what the image states.
    color : bool
        Whether the last axis is RGB, RGBA or grey and alpha. Needed if it is 3 or 4 long.
    mask : array
        True where a pixel is valid. NaN is never valid.
    pixel_size : float, (y, x) or (z, y, x)
        Of the input, in micrometres.
    uncertainty : bool
        Whether to give error bars.
    nonnegative : bool
        Whether to allow no negative values.
    remove_hot_pixels : bool
        Whether to drop hot pixels.
    volume : bool
        Whether a stack is solved in 3-D. By default it is if the PSF has three axes, or if the z
        step and the optics are known and neighbouring planes share light.
    isotropic : bool
        Whether to solve a volume whose voxels are as deep as they are wide.
    channel_axis : "auto", int or None
        The axis whose planes each get their own noise and blur. With None all planes share them.
        "auto" takes the axis C, or an unnamed one of up to 6 planes whose noise clearly differs.
    saturation : float
        The value at which pixels clip. By default, the largest of an integer type.
    labels : bool
        Whether the values are object numbers, which are copied, in their own type. By default this
        is judged for integers if only the scale is chosen. `plan` always solves.
    optics : list of mappings
        For each channel, any of "numerical_aperture", "wavelength" (nm), "mode",
        "refractive_index" and "pinhole" (Airy units).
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
    recipe, metadata, _ = split_options(scale, options)
    file = described(image, metadata)[0]
    # Whoever makes a choice, or gives floats, wants intensities: a phantom is as flat as a mask.
    chosen = any(options.get(key) is not None for key in (*Choices.__annotations__, "recipe"))
    if file.labels or (not chosen and file.pixels.dtype.kind in "bui" and file.holds_labels()):
        return labels_result(file, recipe, stated=bool(metadata.get("labels")))
    job = plan(image, scale, **options)
    return job.lazy() if is_lazy(job.image.pixels) else job.run(progress)


def plan(image: Any, scale: Any = None, **options: Unpack[Options]) -> Job:
    """Check the arguments of `super_resolve` and make its estimates, but solve nothing yet."""
    given, metadata, parallelism = split_options(scale, options)
    recipe = given.checked()
    file, channel_axis = described(image, metadata)
    recipe, notices = settled(recipe, file, channel_axis)
    source = _source(file, channel_axis, recipe)
    calibration = calibrate(source, recipe)
    stale = ", ".join(n for n, was in given.versions.items() if recipe.versions.get(n, was) != was)
    if stale:
        notices.insert(
            0, f"The recipe was made with another version of {stale}, so the result may differ."
        )
    calibration = replace(calibration, notices=[*notices, *calibration.notices])
    return Job(source[0], source[1], calibration, **parallelism)


def estimate(images: Iterable[Any], scale: Any = None, **options: Unpack[Options]) -> Recipe:
    """Return a recipe whose noise and blur are estimated from all `images` together.

    Results made with it stay comparable. The images are read one at a time, and must have the
    same channels. The options are those of `super_resolve`.
    """
    given, metadata, _ = split_options(scale, options)
    recipe = given.checked().without_estimates()
    files = (described(image, metadata) for image in images)
    first = list(islice(files, 1))
    recipe = settled(recipe, *first[0])[0] if first else recipe
    return calibrate_together((_source(*each, recipe) for each in chain(first, files)), recipe)


def _source(file: ImageFile, channel_axis: int | str | None, recipe: Recipe) -> Source:
    if recipe.fuse:
        channel_axis = channel_axis_beside_frames(file, channel_axis)
    mapped = isinstance(recipe.noise, np.ndarray | Path) or is_lazy(recipe.noise)
    image = InputImage(file, recipe.mask, recipe.noise if mapped else None, len(recipe.scale))
    return file, image, channel_axis

"""What a run returns, and what it reports on the way."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from srr_core.context import Extra
from srr_core.io.image_file import ImageFile
from srr_core.model.grid import Grid
from srr_core.recipe.recipe import Recipe


@dataclass(frozen=True)
class Step:
    """How far a run has come. `done` reaches `total` only at the end."""

    done: int
    total: int
    note: str = ""
    """Why it waits, if there is a reason."""


type Progress = Callable[[Step], object]


@dataclass(frozen=True)
class Result[A = Any]:
    """A super-resolved image and all that is known about it.

    Its arrays have their axes in the input's order. They are xarrays for an xarray, dask arrays in
    a lazy result, and else NumPy's.
    """

    image: A
    """In the input's own units, and not clipped. It is float32, unless that would round the signal
    away, as on a large offset."""
    residual: A
    """`y - H x` in standard deviations of the noise, on the input grid. NaN where no data are."""
    uncertainty: A | None
    """A standard deviation for each output pixel, if asked for and the prior has one."""
    recipe: Recipe
    scale: tuple[float, ...]
    offset: tuple[float, ...]
    """The position in `image` on which the first input pixel is centred."""
    misfit: Any
    """The root mean square of `residual`. Up to about 1, the result explains the observation. It
    is a number, or a dask array in a lazy result."""
    extras: Mapping[str, Extra]
    """With leading axes, maps have them too, and points and tables get columns for them."""
    notices: Sequence[str]
    _file: ImageFile = field(repr=False)

    def to_file(self) -> ImageFile:
        """Return the image with its axes, spacing, optics and recipe, as `write_image` takes it."""
        return replace(self._file, recipe=self.recipe.to_toml())


def result_of(
    source: ImageFile,
    region: Grid,
    recipe: Recipe,
    arrays: tuple[Any, Any, Any],
    misfit: Any,
    extras: Mapping[str, Extra],
    notices: Sequence[str],
) -> Result:
    """Return the result for a region of `source`. `arrays` are image, residual and uncertainty."""
    image, residual, uncertainty = arrays
    origin = [at - span.start for at, span in zip(region.offset, region.owned, strict=True)]
    made = source.resampled(image, region.scale, origin)
    cropped = source.resampled(residual, [1.0] * region.ndim, [-s.start for s in region.spans])
    offset = tuple(
        at + span.start * scale
        for at, span, scale in zip(origin, region.spans, region.scale, strict=True)
    )
    if uncertainty is not None:
        uncertainty = replace(made, pixels=uncertainty).as_given()
    return Result(
        made.as_given(), cropped.as_given(), uncertainty, recipe, region.scale, offset,
        misfit, extras, notices, made,
    )  # fmt: skip

"""Noise and blur, estimated once for each channel, and what tiles derive from them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from srr_core.context import Sample
from srr_core.errors import SrrError
from srr_core.estimation.estimates import estimate_channel
from srr_core.interfaces import Degradation
from srr_core.io.image_file import ImageFile
from srr_core.model.estimate import Estimate
from srr_core.model.grid import Grid
from srr_core.model.pixels import Pixels
from srr_core.pipeline.automatic import facts
from srr_core.pipeline.axes import Index
from srr_core.pipeline.image import InputImage
from srr_core.pipeline.odd_planes import alike_planes
from srr_core.pipeline.sampling import (
    channel_axis_of,
    channel_planes,
    channel_samples,
    sample_of,
    thinned,
)
from srr_core.recipe.recipe import Recipe
from srr_core.runtime.blas import single_threaded
from srr_core.runtime.interrupts import uninterrupted

MAX_SAMPLED_IMAGES = 16
_ODD_PLANES = (
    "Some planes are much noisier or quieter than the rest, and got estimates of their own."
)

type Source = tuple[ImageFile, InputImage, int | str | None]
"""An image, its pixels, and the channel axis that is asked for."""


@dataclass(frozen=True, eq=False)
class Channel:
    """What all the frames of one channel share."""

    grid: Grid
    degradation: Degradation
    estimates: Sequence[Estimate]
    """One for each component: grey, or luma and two of chroma."""
    pixel_size: tuple[float, ...] | None = None
    odd_planes: Mapping[Index, Channel] = field(default_factory=dict)
    """If its planes disagree about the noise: what holds for each of them instead."""

    def of_plane(self, index: Index) -> Channel:
        """Return the channel with the estimates that hold for one plane."""
        return self.odd_planes.get(index, self)

    @cached_property
    def rim(self) -> tuple[int, ...]:
        """How many input pixels along a region's edge see past it.

        They get no weight, and a plane is padded by as many. So the scene beyond a border is
        solved for like any other, rather than taken to be a mirror image, which would ring.
        """
        return self.degradation.rim(self.grid)

    def halo(self, reach: float) -> tuple[int, ...]:
        """Return the margin of input pixels that a tile needs under a prior of this reach."""
        pairs = zip(self.grid.scale, self.rim, strict=True)
        return tuple(math.ceil(reach / scale) + rim for scale, rim in pairs)

    @cached_property
    def sharpest(self) -> float:
        """The least share of a point's peak that the PSF puts in a neighbour along y or x.

        This takes a column of `H`. The footprint is a row, which at a fractional scale has no
        samples one input pixel apart.
        """
        middle = [2 * rim + 2 for rim in self.rim]
        grid = self.grid.over(*(range(2 * place + 1) for place in middle))
        point = np.zeros(grid.fine_shape, np.float32)
        point[*(round(grid.centres(axis)[place]) for axis, place in enumerate(middle))] = 1
        seen = np.pad(self.degradation.operator(grid).forward(point), 1)
        *z, row, col = map(int, np.unravel_index(seen.argmax(), seen.shape))
        plane = seen[tuple(z)]
        lines = plane[row - 1 : row + 2, col], plane[row, col - 1 : col + 2]
        if np.min(lines) <= 0:
            return 0.0
        # The product of opposite neighbours hardly depends on where in its pixel the point lies.
        return math.sqrt(min(line[0] * line[2] for line in lines)) / float(lines[0][1])


@dataclass(frozen=True)
class Calibration:
    """What holds for all tiles of an image."""

    recipe: Recipe
    """Checked, and with its estimates."""
    channel_axis: int | None
    channels: Sequence[Channel]
    notices: Sequence[str]


def calibrate(source: Source, recipe: Recipe) -> Calibration:
    """Estimate noise and blur from a bounded sample, unless the recipe has its estimates."""
    file, image, axis = source
    axis = channel_axis_of(image, axis, recipe)
    if not recipe.estimates:
        recipe = _estimated(recipe, file, channel_samples(image, axis))
    elif image.rgb and image.dtype.kind == "f":
        _check_bands(channel_samples(image, None, 1)[0])
    grid = Grid.of(image.shape, recipe.scale, recipe.degradation.align)
    channels, notices = [], list[str]()
    pairs = zip(recipe.estimates_by_channel(image.bands), channel_planes(image, axis), strict=True)
    for number, (estimates, planes) in enumerate(pairs):
        own, known = recipe.of_channel(number), facts(recipe.scale, file, number)
        channel = Channel(
            grid, own.calibrated_degradation(estimates[0]), estimates, known.pixel_size
        )
        notices += estimates[0].notices or channel.degradation.notices(known)
        if odd := _odd_planes(channel, image, planes, own, known):
            notices.append(_ODD_PLANES)
        channels.append(replace(channel, odd_planes=odd))
    return Calibration(recipe, axis, channels, notices)


def _odd_planes(
    channel: Channel, image: InputImage, planes: Sequence[Index], recipe: Recipe, known: Sample
) -> dict[Index, Channel]:
    """Calibrate each group of alike planes by itself, if any disagrees with its channel's noise."""
    shared = channel.estimates[0]
    if shared.shape is None or len(groups := alike_planes(image, planes)) < 2:
        return {}
    own = [_estimates(sample_of(image, group), recipe, known) for group in groups]
    if all(shared.agrees_with(estimates[0], math.prod(image.shape)) for estimates in own):
        return {}
    channels = [
        replace(channel, degradation=recipe.calibrated_degradation(each[0]), estimates=each)
        for each in own
    ]
    return {plane: each for each, group in zip(channels, groups, strict=True) for plane in group}


def calibrate_together(sources: Iterable[Source], recipe: Recipe) -> Recipe:
    """Return the recipe with estimates from a sample of images, which are read one at a time."""
    file, axis, stride = None, None, 1
    kept: list[list[list[Pixels]]] = []
    for number, (file, image, asked) in enumerate(sources):  # noqa: B007
        axis = axis if number else channel_axis_of(image, asked, recipe)
        if number % stride == 0:
            kept.append(channel_samples(image, axis))
        if len(kept) > MAX_SAMPLED_IMAGES:
            kept, stride = kept[::2], 2 * stride
    if file is None or len({len(channels) for channels in kept}) > 1:
        raise SrrError("a shared estimate needs one or more images, all with the same channels")
    samples = [thinned([p for part in parts for p in part]) for parts in zip(*kept, strict=True)]
    return _estimated(recipe, file, samples)


def _estimated(recipe: Recipe, file: ImageFile, samples: Sequence[Sequence[Pixels]]) -> Recipe:
    estimates: list[Estimate] = []
    for channel, pixels in enumerate(samples):
        known = facts(recipe.scale, file, channel)
        estimates += _estimates(pixels, recipe.of_channel(channel), known)
    return replace(recipe, estimates=tuple(estimates))


@single_threaded()
@uninterrupted()  # It is brief, and the estimators import their libraries in it.
def _estimates(pixels: Sequence[Pixels], recipe: Recipe, known: Sample) -> list[Estimate]:
    _check_bands(pixels)
    (luma, *chroma), notices = estimate_channel(pixels, recipe.noise, recipe.degradation, known)
    return [replace(luma, notices=tuple(notices)), *chroma]


def _check_bands(sample: Sequence[Pixels]) -> None:
    """Refuse colour that has data but no complete pixel, such as a raw mosaic with NaN."""
    known = [np.isfinite(pixels.stored) for pixels in sample]
    if any(k.any() for k in known) and not any(k.all(0).any() for k in known):
        raise SrrError(
            "every pixel is NaN in some band, so none has a colour; "
            "solve the bands one by one, with channel_axis=-1 in place of color"
        )

"""napari's writer: layers as the channels of one OME-TIFF or OME-Zarr, with their recipe."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari.layers import Layer
from napari.utils.colormaps.standardize_color import rgb_to_hex

import srr_core
from napari_srr.layers.inputs import can_stack, channel_of, image_of, stacked
from srr_core import ImageFile, Recipe, SrrError


def write_layers(path: str, layers: Sequence[tuple[Any, dict[str, Any], str]]) -> list[str]:
    """Write layers to `path`. napari's dialog has already asked about replacing it."""
    try:
        image = merged([Layer.create(*layer) for layer in layers])
        srr_core.write_image(Path(path), image, overwrite=True)
    except SrrError as error:  # napari would take a ValueError to mean that no writer fits.
        raise OSError(str(error)) from error
    return [path]


def merged(layers: Sequence[Any]) -> ImageFile:
    """Return layers as one image, unread. Error bars follow the results, as further channels."""
    layers = sorted(layers, key=lambda layer: "recipe" not in layer.metadata)
    images = [_named(layer) for layer in layers]
    if len(images) > 1:
        images = [channel for image in images for channel in _channels(image)]
        if not can_stack(images):
            raise SrrError(
                "these layers differ in size, spacing or place, so one file cannot hold them as "
                "channels; save them apart"
            )
    recipes = [layer.metadata["recipe"] for layer in layers if "recipe" in layer.metadata]
    return replace(
        stacked(images, images[0].axes.startswith("T")),
        recipe=_recipe(recipes, images[0].recipe),
        stamp=None,
    )


def _named(layer: Any) -> ImageFile:
    image = image_of(layer)
    if image.color or image.channel_axis is not None or not hasattr(layer, "rgb"):
        return image
    colour = str(rgb_to_hex(layer.colormap.colors[-1:])[0])[:7].upper()
    return replace(
        image, channel_names=image.channel_names or (layer.name,), channel_colors=(colour,)
    )


def _channels(image: ImageFile) -> Iterator[ImageFile]:
    """Yield an image, or each of its colours or channels as one that is grey."""
    axis = len(image.axes) - 1 if image.color else image.channel_axis
    if axis is None:
        yield image
        return
    names = ("red", "green", "blue", "alpha") if image.color else image.channel_names
    for number in range(image.pixels.shape[axis]):
        channel = channel_of(image, axis, number)
        yield replace(channel, channel_names=names[number : number + 1])


def _recipe(recipes: Sequence[Recipe], stored: str | None) -> str | None:
    """Return one recipe with each channel's estimates, or what the layers' own file held."""
    if not recipes:
        return stored
    # The channels of one run share a recipe, which has the estimates of them all.
    first, *_ = recipes = list({id(recipe): recipe for recipe in recipes}.values())
    if any(recipe.without_estimates() != first.without_estimates() for recipe in recipes):
        raise SrrError(
            "these results were made with different settings, and a file holds one recipe; "
            "save them apart, or run them together"
        )
    return replace(first, estimates=sum((recipe.estimates for recipe in recipes), ())).to_toml()

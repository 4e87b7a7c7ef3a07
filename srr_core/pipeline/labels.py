"""The result of a mask or a label image, which is copied rather than solved for."""

from dataclasses import replace

import numpy as np

from srr_core.io.image_file import ImageFile
from srr_core.io.labels import enlarged_labels
from srr_core.model.arrays import is_lazy
from srr_core.model.grid import Grid
from srr_core.pipeline.automatic import isotropic_scale
from srr_core.pipeline.result import Result, result_of
from srr_core.recipe.recipe import Recipe


def copied_labels(image: ImageFile, recipe: Recipe) -> tuple[ImageFile, Grid, Recipe]:
    """Return the enlarged labels, with lazy pixels, their grid, and the checked recipe."""
    recipe = recipe.as_asked().without_estimates().checked()
    scale = isotropic_scale(recipe.scale, image) if recipe.isotropic else recipe.scale
    shape = (image.pixels.shape[image.z_axis or 0], *image.plane_shape)[-len(scale) :]
    grid = Grid.of(shape, scale, recipe.of_channel(0).degradation.align)
    return replace(enlarged_labels(image, grid), recipe=recipe.to_toml()), grid, recipe


def labels_result(image: ImageFile, recipe: Recipe, stated: bool) -> Result:
    """Return enlarged labels as a result, which is lazy for a lazy image."""
    image = image.inheriting(indices=None)  # The result has the axes that the caller gave.
    made, grid, recipe = copied_labels(image, recipe)
    pixels = made.as_dask(1024) if is_lazy(image.pixels) else np.asarray(made.pixels)
    arrays = pixels, np.broadcast_to(np.float32(0), image.pixels.shape), None
    notices = [] if stated else [labels_notice("labels=False")]
    return result_of(replace(image, labels=True), grid, recipe, arrays, 0.0, {}, notices)


def labels_notice(opt_out: str) -> str:
    """Say that an image was taken for labels, and how to say otherwise."""
    return (
        "This is a mask or a label image, so its values were copied to the nearest pixels. "
        f"If they are intensities, say {opt_out}."
    )

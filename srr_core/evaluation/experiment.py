"""A simulated experiment: degrade a sharp image, restore it in several ways, and report."""

import textwrap
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from srr_core.errors import SrrError
from srr_core.evaluation.compare import opaque, score, side_by_side
from srr_core.evaluation.simulation import degrade
from srr_core.evaluation.trials import Trial, compare_methods
from srr_core.io.image_file import ImageFile
from srr_core.io.reading import luma
from srr_core.model.arrays import Array
from srr_core.pipeline.result import Progress
from srr_core.plugins import Spec
from srr_core.recipe.recipe import Recipe

_COLUMNS = 4
_CAPTION = 32  # characters in a line


def run_experiment(
    sharp: ImageFile,
    camera: Recipe,
    priors: Sequence[Spec],
    *,
    seed: int = 0,
    blind: bool = False,
    progress: Progress | None = None,
) -> list[Trial]:
    """Return the truth, the observation, the baselines and each prior's result, all scored.

    The methods are told `camera`'s degradation and noise, unless `blind` has them estimated.
    """
    if sharp.axes not in ("YX", "YXS"):
        raise SrrError(f"the sharp image has the axes {sharp.axes}; give a single plane")
    seen = degrade(
        sharp.pixels, camera.scale, degradation=camera.degradation, noise=camera.noise,
        rng=seed, color=sharp.color, pixel_size=sharp.pixel_size,
    )  # fmt: skip
    if blind:  # Where the pixels lie is no estimate, and a shift would spoil every score.
        align = camera.degradation.align
        camera = Recipe(camera.scale).with_setting("degradation.align", align)
    size = sharp.pixel_size and tuple(np.multiply(sharp.pixel_size, camera.scale))
    rows, cols = map(range, seen.shape[:2])
    *trials, truth = compare_methods(
        seen, priors, (), rows, cols, truth=sharp.pixels, progress=progress,
        recipe=camera, color=sharp.color, pixel_size=size,
    )  # fmt: skip
    sides = zip(truth.image.shape[:2], seen.shape[:2], strict=True)
    enlarged = seen[np.ix_(*(np.arange(fine) * coarse // fine for fine, coarse in sides))]
    enlarged = opaque(enlarged, sharp.color)
    scores = score(truth.image, enlarged, color=enlarged.ndim == 3)
    return [replace(truth, name="original"), Trial("observation", enlarged, None, scores), *trials]


def in_grey(image: ImageFile) -> ImageFile:
    """Return an image's luma, in the image's own type, so that 8 bits keep their peak of 255."""
    if not image.color:
        return image
    grey, dtype = luma(image.pixels), image.pixels.dtype
    pixels = (grey if dtype.kind == "f" else grey.round()).astype(dtype)
    return replace(image, pixels=pixels, axes=image.axes[:-1])


def figure(trials: Sequence[Trial]) -> Array:
    """Return the trials as lettered panels, each with its PSNR and RMSE."""
    panels = {}
    for number, trial in enumerate(trials):
        found = trial.scores
        figures = f"\n{found.psnr:.2f} dB, RMSE {found.rmse:.4g}" if found else ""
        name = f"({np.base_repr(number + 10, 36).lower()}) {trial.name}"
        panels[textwrap.fill(name, _CAPTION) + figures] = trial.image
    return side_by_side(panels, color=trials[0].image.ndim == 3, columns=_COLUMNS)


def table(trials: Sequence[Trial]) -> list[list[str]]:
    """Return a header, and a row for each trial that has scores."""
    rows = [["method", "PSNR (dB)", "SSIM", "RMSE", "seconds"]]
    for trial in trials:
        if found := trial.scores:
            seconds = "" if trial.seconds is None else f"{trial.seconds:.3f}"
            figures = f"{found.psnr:.2f}", f"{found.ssim:.4f}", f"{found.rmse:.4g}"
            rows.append([trial.name, *figures, seconds])
    return rows

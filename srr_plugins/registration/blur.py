"""Measures the camera's blur by comparing the observation with a sharp reference."""

from dataclasses import replace

import numpy as np
from scipy import ndimage, optimize

from srr_core import Array, DataTerm, Grid, Image, Observation
from srr_plugins.degradations.camera import Camera
from srr_plugins.registration.alignment import MIN_PIXELS, Aligned, align
from srr_plugins.registration.windows import Window, smooth

_MAX_BLUR = 2.0  # input pixels
_PENALTY = 1.03


def measure_blur(
    reference: Image, coords: Array, grid: Grid, observation: Observation, camera: Camera
) -> Camera | None:
    """Return the camera that best turns `reference` into the pixels of `grid`, if any does.

    The reference's own blur cannot be told from the camera's, so the measure errs on the sharp
    side. One under half of the estimate means a soft reference, and is not used.
    """
    estimated = camera.blur or 0.0
    # What else was estimated of the PSF's shape stays only if it fits clearly better.
    shapes = {camera: _PENALTY, Camera(camera.blur, camera.align, camera.doubt): 1.0}
    # A wrong blur biases the flow and the tones, so these are fitted again.
    for attempt in range(3):
        data = observation.seen_by(camera).read(grid)
        aligned = align(reference, coords, data, observation.checkpoint, sharpen=False)
        if aligned is None:
            return None
        fits = {shape: _best_blur(aligned, data, shape) for shape in shapes}
        best = min(fits, key=lambda shape: shapes[shape] * fits[shape][0])
        before, camera = camera.blur or 0.0, fits[best][1]
        trusted = np.sum(aligned.trust * aligned.evidence)
        same_scene = trusted > max(0.4 * aligned.evidence.sum(), MIN_PIXELS)
        if attempt and abs((camera.blur or 0) ** 2 - before**2) < 0.02:
            break
    return camera if same_scene and (camera.blur or 0) >= estimated / 2 else None


def _best_blur(aligned: Aligned, data: DataTerm, camera: Camera) -> tuple[float, Camera]:
    """Return the least misfit of this camera with any blur, and the camera that has it."""
    weight = data.weight * ndimage.binary_erosion(aligned.present, iterations=3)
    window = Window(weight, 3)
    observed = window.detail(data.observed)

    def misfit(blur: float) -> float:
        operator = replace(camera, blur=blur).operator(data.grid)
        model = window.detail(operator.forward(aligned.image))
        cross, power = (smooth(weight * model * other, 6) for other in (observed, model))
        residual = observed - (cross + 1) / (power + 1) * model
        return float(np.log1p(smooth(weight * residual**2, 1)).sum())

    found = optimize.minimize_scalar(misfit, bounds=(0, _MAX_BLUR), options={"xatol": 0.005})
    return float(found.fun), replace(camera, blur=float(found.x))

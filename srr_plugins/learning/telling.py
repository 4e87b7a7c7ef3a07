"""What the prior is told about a simulated capture, which is at times a little off."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from srr_core import Array, Degradation, Estimate, NoiseShape
from srr_plugins.degradations.camera import Camera
from srr_plugins.learning.captures import Capture
from srr_plugins.learning.scenes import log_uniform


def told_optics(capture: Capture, rng: np.random.Generator) -> Degradation:
    """Return the degradation that is stated, or a camera that is yet to be estimated."""
    told = capture.optics if capture.psf_known else Camera()
    if isinstance(told, Camera) and told.blur and not capture.noise_known and rng.random() < 0.2:
        return Camera(told.blur + log_uniform(rng, 0.1, 1))
    return told


def told_noise(capture: Capture, rng: np.random.Generator) -> str | dict[str, float]:
    """Return the noise that is stated, or "auto"."""
    if not capture.noise_known:
        return "auto"
    sensor, error = capture.sensor, rng.lognormal(0, 0.12) if rng.random() < 0.15 else 1
    read = sensor.read or (log_uniform(rng, 0.06, 0.6) if rng.random() < 0.6 else 0)
    return {"gain": sensor.gain * error**2, "read": read * error}


def misjudged(estimate: Estimate, rng: np.random.Generator) -> Estimate:
    """Spoil an estimate of the noise, which is less exact for real cameras than simulated ones."""
    error, noise = rng.lognormal(-0.2, 0.35), estimate.noise
    numbers = (estimate.shape or NoiseShape()).numbers()
    kept = rng.uniform(0.3, 1.2) * rng.lognormal(0, 0.3, len(numbers))
    return replace(
        estimate,
        noise=replace(noise, gain=noise.gain * error**2, read=noise.read * error),
        unit=estimate.unit * error,
        shape=NoiseShape.from_numbers(numbers * kept),
    )


def holes(rng: np.random.Generator, shape: tuple[int, ...]) -> Array | None:
    """Return a mask that leaves out pixels or patches or, most often, None."""
    if rng.random() > 0.05:
        return None
    field = ndimage.gaussian_filter(rng.standard_normal(shape), rng.choice([0, 0, 1, 3]))
    return np.asarray(field > np.quantile(field, log_uniform(rng, 0.005, 0.4)))

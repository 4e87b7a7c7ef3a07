"""Sample data, from pictures that scikit-image bundles or from nothing."""

from typing import Any

type Sample = list[tuple[Any, dict[str, Any], str]]


def cameraman() -> Sample:
    """Return a photograph at half size and, hidden, the original to score against."""
    from skimage import data

    sharp = data.camera()
    return [_coarse("cameraman", sharp, 2, blur=0.3), _hidden("cameraman truth", sharp)]


def motorcycle() -> Sample:
    """Return the left view of a Middlebury stereo pair at quarter size, and the right one sharp."""
    from skimage import data

    left, right, _ = data.stereo_motorcycle()
    return [
        _coarse("motorcycle", left, 4),
        _hidden("motorcycle reference", right),
        _hidden("motorcycle truth", left),
    ]


def astronaut() -> Sample:
    """Return NASA's portrait of Eileen Collins at quarter size, and the original."""
    from skimage import data

    sharp = data.astronaut()
    return [_coarse("astronaut", sharp, 4), _hidden("astronaut truth", sharp)]


def burst() -> Sample:
    """Return eight shaken frames of a printed page at half size, and the original."""
    import numpy as np
    from scipy import ndimage
    from skimage import data

    sharp, shifts = data.page(), np.random.default_rng(1).uniform(-3, 3, (7, 2))
    frames = [ndimage.shift(sharp, shift, mode="mirror", output=float) for shift in shifts]
    seen, grid, kind = _coarse(
        "burst", np.stack([sharp, *frames]).clip(0, 255).astype(np.uint8), 2, blur=0.3
    )
    return [(seen, grid | {"axis_labels": ("t", "y", "x")}, kind), _hidden("burst truth", sharp)]


def filaments() -> Sample:
    """Return a calibrated time series of drifting filaments and spots, with shot noise."""
    import numpy as np
    from scipy import ndimage

    from srr_core import degrade

    rng, side, frames = np.random.default_rng(4), 512, 4
    turns = ndimage.gaussian_filter1d(rng.normal(0, 0.02, (40, 2000)), 40).cumsum(axis=1)
    headings = rng.uniform(0, 2 * np.pi, (40, 1)) + turns
    paths = rng.uniform(0, side, (2, 40, 1)) + 0.2 * np.cumsum(
        [np.sin(headings), np.cos(headings)], 2
    )
    layers: Sample = []
    for name, colour, places, light in [
        ("filaments", "green", paths, 300),
        ("vesicles", "magenta", paths[..., 100::400], 12_000),
    ]:
        sharp = np.empty((frames, side, side))
        for frame in sharp:
            places = places + rng.normal(0, 1, (2, 40, 1))
            frame[:] = np.histogramdd(places.reshape(2, -1).T, side, [(0, side)] * 2)[0] * light
        sharp = ndimage.gaussian_filter(sharp, (0, 0.8, 0.8)) + 110
        camera, noise = {"name": "camera", "blur": 0.6}, {"gain": 1, "read": 2, "offset": 100}
        seen = degrade(sharp, 2, degradation=camera, noise=noise, rng=rng).round().astype(np.uint16)
        style = {"name": name, "colormap": colour, "blending": "additive"}
        grid = {
            "scale": (1, 0.13, 0.13),
            "units": ("s", "um", "um"),
            "axis_labels": ("t", "y", "x"),
        }
        layers.append((seen, style | grid, "image"))
    return layers


def _coarse(name: str, sharp: Any, scale: int, blur: float = 0) -> tuple[Any, dict[str, Any], str]:
    from srr_core import ImageFile, degrade

    color = sharp.shape[-1] == 3
    camera = {"name": "camera", "blur": blur}
    seen = degrade(sharp, scale, degradation=camera, noise=1, rng=0, color=color)
    seen = ImageFile.of(seen, color=color).converted(sharp.dtype).pixels
    frames = sharp.ndim - 2 - color
    grid = {"scale": [1] * frames + [scale] * 2, "translate": [0] * frames + [(scale - 1) / 2] * 2}
    return seen, {"name": name, "rgb": color, **grid}, "image"


def _hidden(name: str, sharp: Any) -> tuple[Any, dict[str, Any], str]:
    return sharp, {"name": name, "visible": False}, "image"

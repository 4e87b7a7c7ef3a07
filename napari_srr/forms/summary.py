"""What the file states and what was estimated, in a few words."""

from collections.abc import Sequence
from typing import Any

from napari_srr.layers.inputs import length_text
from napari_srr.layers.planner import Plan
from srr_core import ImageFile

_OPTICS = {
    "mode": "{}",
    "numerical_aperture": "NA {}",
    "wavelength": "emission {} nm",
    "refractive_index": "immersion {}",
    "pinhole": "pinhole {} AU",
}
_STATED = {*_OPTICS, "pixel_size", "z_step", "doubt"}


def optics_text(images: Sequence[ImageFile]) -> str:
    """Return the optics and the spacing of some channels, with their units."""
    if not images:
        return ""
    parts, steps = [], images[0].spacing
    for key, template in _OPTICS.items():
        values = [_text(o[key]) for image in images for o in image.optics if key in o]
        if values:
            parts.append(template.format(" / ".join(dict.fromkeys(values))))
    sizes = [f"{a.lower()} {length_text(1000 * steps[a], 'nm')}" for a in "XYZ" if a in steps]
    sentences = [
        f"Found: {_listed(parts)}." if parts else "No optics found.",
        f"Pixels: {_listed(sizes)}." if sizes else "No pixel size.",
    ]
    return " ".join([*sentences, *images[0].notices])


def _listed(parts: Sequence[str]) -> str:
    return ", ".join(part.replace(" ", "\N{NO-BREAK SPACE}") for part in parts)


def estimates_text(plan: Plan) -> str:
    """Return how the layers will be solved, and each channel's noise and blur."""
    lines = []
    for source, job in zip(plan.sources, plan.jobs, strict=True):
        channels = job.calibration.channels
        for number, channel in enumerate(channels):
            luma, name = channel.estimates[0], "".join(source.image.channel_names[number:][:1])
            if len(channels) > 1:
                name = name or f"channel {number + 1}"
            parts = [f"noise {luma.unit:.3g}" + " (shot)" * bool(luma.noise.gain)]
            parts.append(channel.degradation.name + " in 3-D" * (job.grid.ndim == 3))
            parts += [
                f"{key.replace('_', ' ')} {_text(value)}"
                for key, value in luma.degradation.items()
                if key not in _STATED and isinstance(value, str | int | float | tuple | list)
            ]
            several = len(channels) > 1 or len(plan.jobs) > 1
            lines.append(f"{name or source.name}: " * several + _listed(parts))
    if not lines:
        return "A label image, which is enlarged without blending and needs no preview."
    return "Estimated" + (":\n" if len(lines) > 1 else " ") + "\n".join(lines)


def _text(value: Any) -> str:
    if isinstance(value, tuple | list):
        return " ".join(map(_text, value))
    return value if isinstance(value, str) else f"{float(f'{value:.3g}'):g}"

"""From layers to jobs, estimating no more often than need be."""

import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_srr.layers.geometry import pixel_size, pixels
from srr_core import Job, Recipe, SrrError, open_images, plan

_GLANCE = 4093  # values; a prime, so that they do not line up in a few columns


@dataclass(frozen=True, eq=False)
class LayerInput:
    """What a thread needs of a layer, which only the main thread may touch."""

    layer: Any
    name: str
    data: Any
    coarser: tuple[Any, ...]
    """The other levels of a multiscale layer."""
    color: bool
    pixel_size: tuple[float, float] | None
    path: Path | None
    channel: int | None
    """Which of its file's channels the layer is, if they were split."""
    glance: bytes
    """Some of the values. They betray an edit in place, of which napari tells nobody."""

    @classmethod
    def of(cls, layer: Any) -> LayerInput:
        """Return the layer as it is now."""
        data, path = pixels(layer), layer.metadata.get("path", layer.source.path)
        glance = b""
        if type(data) is np.ndarray and data.size:
            glance = data.flat[np.linspace(0, data.size - 1, _GLANCE).astype(int)].tobytes()
        return cls(
            layer,
            layer.name,
            data,
            tuple(layer.data[1:]) if layer.multiscale else (),
            bool(layer.rgb),
            pixel_size(layer),
            Path(path) if isinstance(path, str | Path) else None,
            layer.metadata.get("channel"),
            glance,
        )

    def same(self, other: LayerInput) -> bool:
        """Return whether estimates made of `other` hold for this."""
        facts = [(each.glance, each.pixel_size, each.color) for each in (self, other)]
        return self.data is other.data and facts[0] == facts[1]

    def facts(self) -> dict[str, Any]:
        """Return keywords for `plan`. What napari's reader drops comes from the file's header."""
        facts: dict[str, Any] = {"color": self.color, "pixel_size": self.pixel_size}
        with suppress(SrrError):
            for file in open_images(self.path)[:1] if self.path else ():
                shape, axis, optics = list(file.pixels.shape), file.channel_axis, file.optics
                if axis is not None and isinstance(self.channel, int):
                    del shape[axis]
                    axis, optics = None, optics[self.channel : self.channel + 1]
                found = (tuple(shape), file.pixels.dtype, file.color)
                if found == (self.data.shape, self.data.dtype, self.color):
                    facts["pixel_size"] = self.pixel_size or file.pixel_size
                    facts |= {"optics": optics, "saturation": file.saturation}
                    facts |= {} if axis is None and "Q" in file.axes else {"channel_axis": axis}
        return facts


@dataclass(frozen=True)
class _Planned:
    source: LayerInput
    choices: Recipe
    job: Job


class Planner:
    """Keeps each layer's latest job. Previews and runs share it, from their own threads."""

    def __init__(self) -> None:
        self._latest: dict[int, _Planned] = {}
        self._lock = threading.Lock()

    def job(self, source: LayerInput, choices: Recipe) -> Job:
        """Return the job for a whole layer: the same one, for as long as `choices` is."""
        with self._lock:
            latest = self._latest.get(id(source.layer))
            if latest and not source.same(latest.source):
                latest = None
            if not latest or latest.choices is not choices:
                latest = _Planned(source, choices, _planned(source, choices, latest))
                self._latest[id(source.layer)] = latest
            return latest.job

    def forget(self, layer: Any) -> None:
        """Drop what is known of a layer."""
        self._latest.pop(id(layer), None)


def _planned(source: LayerInput, choices: Recipe, latest: _Planned | None) -> Job:
    recipe = choices
    # `changed` cannot take a mask away, and estimates that were loaded are not this image's.
    if (
        latest
        and not (choices.estimates or latest.choices.estimates)
        and (choices.mask is None) == (latest.choices.mask is None)
    ):
        basis = {key: getattr(choices, key) for key in ("scale", "degradation", "noise", "mask")}
        recipe = replace(choices, estimates=latest.job.recipe.changed(**basis).estimates)
    return plan(source.data, recipe=recipe, **source.facts())


def estimates_of(job: Job) -> str:
    """Return a job's noise and blur in a line for each channel."""
    estimates = job.recipe.estimates[:: 3 if job.image.rgb else 1]
    lines = []
    for channel, estimate in enumerate(estimates):
        shot = " with shot noise" if estimate.noise.gain else ""
        parts = [f"noise {estimate.unit:.3g}{shot}"]
        for key, value in estimate.degradation.items():
            if key != "doubt" and isinstance(value, str | int | float | tuple | list):
                items = value if isinstance(value, tuple | list) else [value]
                shown = " ".join(v if isinstance(v, str) else f"{v:.3g}" for v in items)
                parts.append(f"{key.replace('_', ' ')} {shown}")
        lines.append(f"channel {channel}: " * (len(estimates) > 1) + ", ".join(parts))
    return "\n".join(lines)

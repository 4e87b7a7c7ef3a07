"""Checks of the choices that are not components: the scale, the noise and the reference."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

import numpy as np

from srr_core.errors import SrrError
from srr_core.fields import Parameter, parameters
from srr_core.interfaces import DataSource, Prior
from srr_core.model.estimate import Estimate
from srr_core.model.noise import NoiseModel
from srr_core.plugins import Spec, registry

MAX_SCALE = 8


def check(value: Any, name: str, kind: str, **rules: Any) -> Any:
    """Return one argument, checked as a component's field of that kind would be."""
    return Parameter(name, kind, **rules).checked(value, registry().create)


def pair(value: Any, name: str, **rules: Any) -> tuple[float, float]:
    """Return a number for each image axis, from one or two."""
    down, across = check(value, name, "float", count=2, **rules)
    return down, across


def checked_scale(scale: Any) -> tuple[float, float]:
    """Return the scale for each axis."""
    if scale is None:
        raise SrrError(f"give a scale, from 1 to {MAX_SCALE}")
    return pair(scale, "scale", least=1, most=MAX_SCALE)


def checked_noise(noise: Any) -> Any:
    """Return "auto", a standard deviation, a map of them or its file, or a model's mapping."""
    if isinstance(noise, NoiseModel):
        noise = asdict(noise)
    if isinstance(noise, Mapping):
        if not noise or not set(noise) <= {"gain", "read", "offset"}:
            raise SrrError(
                f"a noise model has gain, read and offset, not {', '.join(noise) or 'nothing'}"
            )
        return {
            key: check(value, f"the noise's {key}", "float", least=None if key == "offset" else 0)
            for key, value in noise.items()
        }
    if isinstance(noise, str) and not Path(noise).is_file():
        if noise != "auto":
            raise SrrError(f"noise must be 'auto', a number, or a map or its file, not {noise!r}")
        return noise
    if isinstance(noise, int | float | np.number):
        return check(noise, "noise", "float", least=0)
    return check(noise, "noise", "picture")


def checked_estimate(
    noise: Any, level: Any, unit: Any, contrast: Any, degradation: Any = (), smoothing: Any = 0
) -> Estimate:
    """Return the estimate that a recipe's table holds."""
    return Estimate(
        NoiseModel(**checked_noise(noise)),
        check(level, "level", "float"),
        check(unit, "unit", "float", least=1e-300),
        check(contrast, "contrast", "float", least=0),
        dict(degradation),
        pair(smoothing, "smoothing", least=0),
    )


def checked_reference(reference: Any) -> Any:
    """Return None, a data source, or a tuple of pictures or of one folder."""
    if reference is None or isinstance(reference, DataSource | Mapping):
        return check(reference, "reference", "source", optional=True)
    return check(reference, "reference", "picture", count=None)


def with_reference(prior: Prior, reference: Any) -> Prior:
    """Hand a checked reference to the prior if it takes a source, or to a cloner around it."""
    if reference is None:
        return prior
    source: Spec = reference
    if isinstance(reference, tuple):
        folder = len(reference) == 1 and isinstance(reference[0], Path) and reference[0].is_dir()
        source = (
            {"name": "folder", "folder": reference[0]}
            if folder
            else {"name": "image", "images": reference}
        )
    for parameter in parameters(type(prior)):
        if parameter.type == "source":
            cls, given = registry().unpack("prior", prior)
            lent = cls(**given | {parameter.name: registry().create("source", source)})
            return cast("Prior", lent)
    return registry().create("prior", {"name": "clone", "base": prior, "source": source})

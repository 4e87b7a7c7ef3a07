"""Checks of the choices that are not components: the scale, the noise and the reference."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NoReturn

from srr_core.errors import SrrError
from srr_core.fields import Parameter, parameters
from srr_core.interfaces import DataSource, Degradation, Prior
from srr_core.model.arrays import is_lazy
from srr_core.model.estimate import Estimate
from srr_core.model.grid import Grid
from srr_core.model.noise import NoiseModel, NoiseShape
from srr_core.plugins import AUTO, Spec, registry

MAX_SCALE = 8
_HIGH_WAVE = 2.1  # radians per pixel, typical of the high bands of `NoiseShape`


@dataclass(frozen=True)
class PerChannel(Degradation):
    """A degradation for each channel. `Recipe.of_channel` picks the one that runs."""

    name = "per channel"
    dimensions = (2, 3)

    parts: tuple[Degradation, ...]

    def __post_init__(self) -> None:
        if len({part.align for part in self.parts}) != 1:
            raise SrrError("give a degradation for each channel, all with the same alignment")
        object.__setattr__(self, "align", self.parts[0].align)

    def operator(self, grid: Grid) -> NoReturn:
        """Refuse, as there is one for each channel."""
        raise SrrError("a degradation for each channel has no single operator")

    def reach(self, scale: tuple[float, ...]) -> Any:
        """Return the widest reach."""
        return tuple(map(max, zip(*(part.reach(scale) for part in self.parts), strict=True)))


def check(value: Any, name: str, kind: str, **rules: Any) -> Any:
    """Return one argument, checked as a component's field of that kind would be."""
    return Parameter(name, kind, **rules).checked(value, registry().create)


def pair(value: Any, name: str, **rules: Any) -> tuple[float, float]:
    """Return a number for each image axis, from one or two."""
    y, x = check(value, name, "float", count=2, **rules)
    return y, x


def checked_scale(scale: Any) -> tuple[float, ...]:
    """Return the scale for y and x, or for z, y and x."""
    if scale is None:
        raise SrrError(f"give a scale, from 1 to {MAX_SCALE}")
    factors: tuple[float, ...] = check(scale, "scale", "float", count=None, least=1, most=MAX_SCALE)
    if not 1 <= len(factors) <= 3:
        raise SrrError(f"scale takes one number, (y, x) or (z, y, x), not {len(factors)} values")
    return factors * 2 if len(factors) == 1 else factors


def checked_fuse(fuse: Any) -> int | str | None:
    """Return "all", a number of frames, or None for frames that stay apart, as 1 also says."""
    if fuse is None or (isinstance(fuse, str) and fuse == "all"):
        return fuse
    if isinstance(fuse, bool) or not isinstance(fuse, Integral) or int(fuse) < 1:
        raise SrrError(f"fuse must be 'all' or a number of frames, not {fuse!r:.80}")
    return int(fuse) if int(fuse) > 1 else None


def checked_degradation(spec: Spec) -> Degradation:
    """Return one degradation, or from a list one for each channel."""
    spec = spec.parts if isinstance(spec, PerChannel) else spec
    if isinstance(spec, list | tuple):
        return PerChannel(tuple(registry().create("degradation", part) for part in spec))
    return registry().create("degradation", spec)


def checked_map(values: Any, name: str) -> Any:
    """Return None, an array or its file. A lazy array stays lazy, as it is read in parts."""
    return values if is_lazy(values) else check(values, name, "picture", optional=True)


def checked_intensity(value: Any, name: str, signed: bool = False) -> float:
    """Return a number in the image's units, such that the square of any ratio of two is finite."""
    most = 1e75
    number: float = check(value, name, "float", least=-most if signed else 0, most=most)
    if 0 < number < 1 / most and not signed:
        raise SrrError(f"{name} must be 0, or at least {1 / most:g}")
    return number


def checked_noise(noise: Any) -> Any:
    """Return "auto", a standard deviation, a map of them or its file, or a model's mapping.

    A list of numbers or models gives a tuple, with one for each channel.
    """
    single = (Real, Mapping, NoiseModel)
    if isinstance(noise, list | tuple) and noise and all(isinstance(n, single) for n in noise):
        return tuple(map(checked_noise, noise))
    if isinstance(noise, NoiseModel):
        noise = asdict(noise)
    if isinstance(noise, Mapping):
        if not noise or not set(noise) <= {"gain", "read", "offset"}:
            raise SrrError(
                f"a noise model has gain, read and offset, not {', '.join(noise) or 'nothing'}"
            )
        return {
            key: checked_intensity(value, f"the noise's {key}", signed=key == "offset")
            for key, value in noise.items()
        }
    if isinstance(noise, str) and noise == AUTO:
        return AUTO
    if isinstance(noise, Real):
        return checked_intensity(noise, "noise")
    values = checked_map(noise, "noise")
    if values is None or (isinstance(noise, str) and not values.is_file()):
        raise SrrError(f"noise must be 'auto', a number, or a map or its file, not {noise!r:.80}")
    return values


def checked_estimate(
    noise: Any, level: Any, unit: Any, contrast: Any, degradation: Any = (), notices: Any = (),
    shape: Any = None, floor: Any = None, background: Any = None, smoothing: Any = 0,
) -> Estimate:  # fmt: skip
    """Return the estimate that a recipe's table holds.

    In place of `shape`, format 1 has the variances of a Gaussian `smoothing` of the noise.
    """
    if any(variances := pair(smoothing, "smoothing", least=0)):
        y, x = (math.exp(-variance * _HIGH_WAVE**2 / 2) for variance in variances)
        shape = {"high_y": y, "high_x": x, "high_both": y * x}
    if shape is not None:
        shape = NoiseShape(**{k: check(v, k, "float", least=0) for k, v in dict(shape).items()})
    return Estimate(
        NoiseModel(**checked_noise(noise)),
        check(level, "level", "float"),
        check(unit, "unit", "float", least=1e-300),
        check(contrast, "contrast", "float", least=0),
        dict(degradation),
        check(notices, "notices", "str", count=None),
        shape,
        check(floor, "floor", "float", optional=True),
        check(background, "background", "float", optional=True),
    )


def checked_reference(reference: Any) -> Any:
    """Return None, a data source, or a tuple of pictures or of one folder."""
    if reference is None or isinstance(reference, DataSource | Mapping):
        return check(reference, "reference", "source", optional=True)
    return check(reference, "reference", "picture", count=None)


def with_reference(prior: Prior, reference: Any) -> Prior:
    """Hand a checked reference to the prior if it takes a source, or to a prior around it."""
    if reference is None:
        return prior
    source = reference
    if isinstance(reference, tuple):
        folder = len(reference) == 1 and isinstance(reference[0], Path) and reference[0].is_dir()
        name = registry().default("folder source" if folder else "image source")
        files = {"path": reference[0]} if folder else {"picture": reference}
        source = registry().create("source", _filled("source", name, files))
    outer: Spec
    outer, given = registry().default("reference prior"), {"prior": prior, "source": source}
    if any(parameter.type == "source" for parameter in parameters(type(prior))):
        outer, given = prior, {"source": source}
    return registry().create("prior", _filled("prior", outer, given))


def _filled(kind: str, spec: Spec, by_type: Mapping[str, Any]) -> Any:
    """Return a component in which the first field of each of these types has the given value."""
    cls, given = registry().unpack(kind, spec)
    for type_, value in by_type.items():
        given[next(p.name for p in parameters(cls) if p.type == type_)] = value
    return cls(**given)

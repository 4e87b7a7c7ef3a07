"""The choices of a run and, apart from them, its estimates. Saved as TOML."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from importlib import metadata
from itertools import batched
from pathlib import Path
from typing import Any

import tomli_w

from srr_core.component import Component, parameter
from srr_core.errors import SrrError
from srr_core.fields import COMPONENT_KINDS, parameters
from srr_core.interfaces import Degradation, Prior
from srr_core.model.estimate import Estimate
from srr_core.plugins import AUTO, DISTRIBUTION, Spec, registry
from srr_core.recipe import choices
from srr_core.recipe.choices import PerChannel
from srr_core.recipe.records import Decoder, encode, file_hash, parse

FORMAT = 2
MAX_PRIORS = 16
_ESTIMATED_FROM = ("scale", "degradation", "noise", "mask", "isotropic")
_AUTOMATIC = ("degradation", "prior")
_CHECKS: dict[str, Callable[[Any], Any]] = {
    "scale": choices.checked_scale,
    "fuse": choices.checked_fuse,
    "noise": choices.checked_noise,
    "reference": choices.checked_reference,
    "mask": partial(choices.checked_map, name="mask"),
    "degradation": choices.checked_degradation,
    "prior": lambda spec: registry().create("prior", spec),
    "solver": lambda spec: registry().create("solver", spec),
}


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that decides a result, besides the image. The fields are `super_resolve`'s arguments.

    With `estimates` it repeats a run; `without_estimates` repeats the choices on any image.
    """

    scale: Any = None
    degradation: Spec = AUTO
    noise: Any = AUTO
    prior: Spec = AUTO
    solver: Spec = AUTO
    reference: Any = None
    mask: Any = None
    nonnegative: bool = parameter(False, doc="Allow no values below zero.")
    remove_hot_pixels: bool = parameter(False, doc="Drop hot pixels, which are kept otherwise.")
    uncertainty: bool = parameter(False, doc="Also give each output pixel's standard deviation.")
    fuse: int | str | None = None
    volume: bool | None = parameter(
        None, doc="Whether a stack is solved in 3-D. With auto it is if its optics or PSF allow."
    )
    isotropic: bool = parameter(False, doc="Choose the scale along z that gives cubes.")
    estimates: tuple[Estimate, ...] = ()
    """One for each channel."""
    versions: Mapping[str, str] = field(default_factory=dict)
    """Of the packages and the shipped models that it ran with."""
    borrowed: Mapping[str, str] = field(default_factory=dict)
    """The SHA-256 of each file, of a folder that was searched, that lent detail to the result."""
    asked: Mapping[str, Any] = field(default_factory=dict)
    """What the user gave for the choices that have since been made for them, such as "auto"."""

    def changed(self, **given: Any) -> Recipe:
        """Return this recipe with other choices, less the estimates if those depend on them.

        A choice that is None stays as it is.
        """
        given = {key: value for key, value in given.items() if value is not None}
        made = replace(self, **given, asked={k: v for k, v in self.asked.items() if k not in given})
        return made if "estimates" in given else made.with_estimates_of(self)

    def with_estimates_of(self, other: Recipe) -> Recipe:
        """Return these choices with the estimates of `other`, or with none if those do not hold.

        They hold, for the same image, while the scale, degradation, noise and mask are the same.
        """
        mine, theirs = self.as_asked(), other.as_asked()
        # What both left to the image was chosen as in `other` when the estimates were made.
        alike = {key: getattr(mine, key) for key in other.asked if mine._same(theirs, key)}
        made = replace(self, **{k: getattr(other, k) for k in alike}, asked={**self.asked, **alike})
        if other.estimates and all(made._same(other, key) for key in _ESTIMATED_FROM):
            return replace(made, estimates=other.estimates)
        return self.without_estimates()

    def as_asked(self) -> Recipe:
        """Return the choices as the user gave them, with "auto" where they gave none."""
        return replace(self, **self.asked, asked={})

    def without_estimates(self) -> Recipe:
        """Return the choices alone."""
        return replace(self, estimates=())

    def with_setting(self, key: str, text: str) -> Recipe:
        """Return this recipe with one value set, as `--set prior.strength=2` does.

        `text` is read as a TOML value, or else as plain text. A number in `key` picks one of a
        list of priors, from 0.
        """
        head, *rest = key.split(".")
        if head not in _CHOICES:
            raise SrrError(f"there is no setting {head!r}; choose from {', '.join(_CHOICES)}")
        spec = getattr(self if self.estimates else self.as_asked(), head)
        return self.changed(**{head: _assigned(head, spec, rest, text)})

    def checked(self) -> Recipe:
        """Return this recipe with components in place of their names, and today's versions.

        Raises `SrrError` if any choice is wrong, or needs a file that is missing or has changed.
        """
        left = {key: spec for key in _AUTOMATIC if is_auto(key, spec := getattr(self, key))}
        made = replace(
            self, **{key: self._checked(key) for key in _CHOICES}, asked={**left, **self.asked}
        )
        versions = {DISTRIBUTION: metadata.version(DISTRIBUTION)}
        origins = registry().origins
        if sum(isinstance(part, Prior) for part in _parts([made.prior])) > MAX_PRIORS:
            raise SrrError(f"a run may have {MAX_PRIORS} priors at most")
        for part in made.components():
            if type(part) in origins:
                versions.update([origins[type(part)]])
            versions.update({path.name: file_hash(path)[:16] for path in part.shipped_files()})
        return replace(made, versions=versions, borrowed={})

    def components(self, prior: bool = True) -> list[Component]:
        """Return the components of a checked recipe, and those inside them."""
        parts = _parts((self.degradation, self.full_prior() if prior else None, self.solver))
        return [part for part in parts if isinstance(part, Component)]

    def files(self) -> list[Path]:
        """Return the files and folders that a checked recipe names, at any depth."""
        parts = _parts([getattr(self, key) for key in _CHOICES])
        return [part for part in parts if isinstance(part, Path)]

    def full_prior(self) -> Prior:
        """Return the prior of a checked recipe, with the reference worked in."""
        return choices.with_reference(self.prior, self.reference)

    def channel_count(self) -> int:
        """Return for how many channels a checked recipe lists its choices, or 0 if for none."""
        lists = [self.noise, getattr(self.degradation, "parts", None)]
        counts = {len(each) for each in lists if isinstance(each, tuple)}
        if len(counts) > 1:
            raise SrrError(
                "the noise and the degradation are given for different numbers of channels"
            )
        return max(counts, default=0)

    def of_channel(self, channel: int) -> Recipe:
        """Return a checked recipe with the noise and the degradation of one channel."""
        noise, degradation = self.noise, self.degradation
        return replace(
            self,
            noise=noise[channel] if isinstance(noise, tuple) else noise,
            degradation=degradation.parts[channel]
            if isinstance(degradation, PerChannel)
            else degradation,
        )

    def estimates_by_channel(self, components: int) -> list[tuple[Estimate, ...]]:
        """Return each channel's estimates: one, or three for the luma and chroma of colour."""
        return list(batched(self.estimates, components, strict=True))

    def calibrated_degradation(self, estimate: Estimate) -> Degradation:
        """Return the degradation of a checked recipe, with one channel's estimated fields."""
        cls, given = registry().unpack("degradation", self.degradation)
        if unknown := ", ".join(estimate.degradation.keys() - given.keys()):
            raise SrrError(
                f"the recipe's estimates set {unknown}, which the degradation {cls.name} "
                "lacks; use the recipe without its estimates"
            )
        return registry().create("degradation", replace(self.degradation, **estimate.degradation))

    def _checked(self, key: str) -> Any:
        value = getattr(self, key)
        if key in _CHECKS:
            return _CHECKS[key](value)
        switch = next(each for each in parameters(Recipe) if each.name == key)
        return switch.checked(value, registry().create)

    def _same(self, other: Recipe, key: str) -> bool:
        identical = getattr(self, key) is getattr(other, key)
        return identical or self.recorded(key) == other.recorded(key)

    def recorded(self, key: str) -> Any:
        """Return a choice as it would be saved, even if its file is not at hand."""
        if is_auto(key, getattr(self, key)):
            return encode(getattr(self, key))
        try:
            return encode(self._checked(key))
        except SrrError:
            return encode(getattr(self, key))

    def to_toml(self) -> str:
        """Return the recipe as text, which holds no local path.

        With estimates it names what ran. Without, what was left to the image still is.
        """
        source = self if self.estimates else self.as_asked()
        data = {"format": FORMAT, **{key: source.recorded(key) for key in _CHOICES}}
        match data["scale"]:
            case [y, x] if y == x:
                data["scale"] = y
        estimates = [asdict(e) | {"notices": e.notices or None} for e in self.estimates]
        records = {"estimates": estimates, "versions": self.versions, "borrowed": self.borrowed}
        return tomli_w.dumps(encode(data | {key: value or None for key, value in records.items()}))

    @classmethod
    def from_toml(
        cls,
        text: str,
        folders: Sequence[str | Path] = (".",),
        *,
        elsewhere: Sequence[Path] = (),
        trusted: bool = False,
    ) -> Recipe:
        """Read a recipe. The files that it names must lie within `folders`.

        Those whose hash it records may also lie `elsewhere`. A `trusted` one may name any path.
        """
        data = parse(text)
        version = data.pop("format", None)
        if type(version) is not int or not 0 < version < 2**16:
            raise SrrError(f"a recipe needs a first line of format = {FORMAT}, without quotes")
        if version > FORMAT:
            raise SrrError(
                f"the recipe has format {version}, newer than {FORMAT}; upgrade {DISTRIBUTION}"
            )
        if version == 1:  # It knew no volumes, and its default was one degradation for all images.
            data = {"degradation": registry().default("degradation"), "volume": False, **data}
        decoder = Decoder([Path(folder) for folder in folders], elsewhere, trusted)
        data = {key: decoder.decode(value, key) for key, value in data.items()}
        try:
            estimates = tuple(
                choices.checked_estimate(**table) for table in data.pop("estimates", ())
            )
            for estimate in estimates:
                choices.checked_intensity(estimate.unit, "unit")
                choices.checked_intensity(estimate.contrast, "contrast", signed=True)
            versions = {k: str(v) for k, v in dict(data.pop("versions", {})).items()}
            borrowed = {k: str(v) for k, v in dict(data.pop("borrowed", {})).items()}
        except (TypeError, ValueError) as error:
            raise SrrError(f"the recipe's estimates or versions are damaged: {error}") from error
        if unknown := [key for key in data if key not in _CHOICES]:
            raise SrrError(f"a recipe has no {unknown[0]!r}; it has {', '.join(_CHOICES)}")
        return cls(**data, estimates=estimates, versions=versions, borrowed=borrowed)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Recipe) and self.to_toml() == other.to_toml()


_CHOICES = [
    f.name
    for f in dataclasses.fields(Recipe)
    if f.name not in ("estimates", "versions", "borrowed", "asked")
]


def is_auto(key: str, spec: Spec) -> bool:
    """Return whether a choice is left to the image. Such a prior may have settings."""
    name = spec.get("name") if key == "prior" and isinstance(spec, Mapping) else spec
    return key in _AUTOMATIC and isinstance(name, str) and name == AUTO


def _parts(values: Sequence[Any]) -> Iterator[Any]:
    """Yield `values`, and all that their tuples and components hold."""
    for value in values:
        yield value
        if isinstance(value, tuple):
            yield from _parts(value)
        elif isinstance(value, Component):
            yield from _parts([getattr(value, p.name) for p in parameters(type(value))])


def _assigned(kind: str, spec: Any, path: Sequence[str], text: str) -> Any:
    """Return `spec` with the field at `path` set to what `text` says."""
    try:
        value = parse(f"value = {text}")["value"]
    except SrrError:
        value = text
    if not path:  # A label or a file may be called 2.
        return (
            text
            if kind in ("str", "path", "model") and not isinstance(value, str | list)
            else value
        )
    key, *rest = path
    if kind not in COMPONENT_KINDS:
        return {**(spec if isinstance(spec, Mapping) else {}), key: value}
    spec = getattr(spec, "priors", spec.parts if isinstance(spec, PerChannel) else spec or AUTO)
    if isinstance(spec, list | tuple):
        if key not in map(str, range(len(spec))):
            raise SrrError(f"there are {len(spec)} {kind}s; say which, as in {kind}.0.{key}")
        return [_assigned(kind, s, rest, text) if str(k) == key else s for k, s in enumerate(spec)]
    if key == "name":
        return value
    if kind == "degradation" and is_auto(kind, spec):  # The field tells which default is meant.
        names = map(registry().default, (kind, "optical degradation"))
        fields = {name: parameters(registry().lookup(kind, name)) for name in names}
        spec = next((name for name in fields if key in [p.name for p in fields[name]]), spec)
    cls, given = registry().unpack(kind, spec)
    inner = next((p.type for p in parameters(cls) if p.name == key), "")
    name = AUTO if kind == "prior" and is_auto(kind, spec) and inner != "model" else cls.name
    return {"name": name, **given, key: _assigned(inner, given.get(key), rest, text)}

"""A component's fields, described for forms and recipes, and checked when they are set."""

import dataclasses
import math
import numbers
import os
import reprlib
import sys
import types
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from srr_core import interfaces
from srr_core.component import Component
from srr_core.errors import SrrError
from srr_core.model import arrays

COMPONENT_KINDS = ("degradation", "prior", "solver", "source")
MAX_PATH = 4096
_SIMPLE = {bool: "bool", int: "int", float: "float", str: "str", Path: "path"}
_WANTED = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "str": "text",
    "path": "a file or folder",
    "model": "a name or a file",
    "picture": "an image or its file",
    "points": "points in input pixels, or their file",
    "fine points": "points in output pixels, or their file",
}
_ARRAYS = ("picture", "points", "fine points")
_UNIONS = {
    frozenset[str](): "choice",
    frozenset({"str", "path"}): "model",
    frozenset({"int", "float"}): "float",
}
_LARGEST = np.finfo(float).max.item()
_COUNTS = {1: "", 2: "one or a list of 2", None: "one or a list"}


@dataclass(frozen=True)
class Parameter:
    """One field of a component."""

    name: str
    type: str
    """One of "bool", "int", "float", "str", "choice", "path", "model" (a name or a file),
    "picture", "points" and "fine points", or the kind of component that it holds."""
    default: Any = None
    required: bool = False
    doc: str = ""
    least: float | None = None
    most: float | None = None
    choices: tuple[Any, ...] = ()
    """All that a "choice" takes. For another type, words that it takes too, such as "auto"."""
    optional: bool = False
    """Whether None is allowed."""
    count: int | None = 1
    """1 for a single value, else the length of its tuple, with None for any length."""
    items: tuple[Parameter, ...] = ()
    """Each item of a tuple that mixes whole and other numbers."""

    @property
    def limits(self) -> str:
        """The range in words, such as "at least 0 and at most 5", or nothing."""
        ends = (("at least", self.least), ("at most", self.most))
        return " and ".join(f"{words} {limit:g}" for words, limit in ends if limit is not None)

    @property
    def accepted(self) -> str:
        """What may be given, in words."""
        several = _COUNTS.get(self.count, f"a list of {self.count}")
        return "; ".join(
            filter(None, [self._one_accepted, self.limits, several, "required" * self.required])
        )

    @property
    def _one_accepted(self) -> str:
        words = ", ".join(map(str, self.choices))
        if self.type == "choice":
            return f"one of {words}"
        return " or ".join(filter(None, [_WANTED.get(self.type, f"a {self.type}"), words]))

    @property
    def spelt_default(self) -> str:
        """The default as `--set` takes it, or nothing if there is none."""
        return "" if self.default is None else _spelt(self.default)

    def checked(self, value: Any, create: Callable[[str, Any], Component]) -> Any:
        """Return `value` as the field's own type. `create` makes a component from a spec."""
        if value is None and self.optional:
            return None
        if self.count == 1 or self.type == "object":
            return self._one(value, create)
        if isinstance(value, np.ndarray) and self.type in ("bool", "int", "float", "str"):
            value = value.tolist()
        values = value if isinstance(value, list | tuple) else [value]
        if self.count == 2 and values is not value:
            values = [value, value]  # One value serves both axes.
        if self.count not in (None, len(values)):
            raise SrrError(f"{self.name} takes {self.count} values, not {len(values)}")
        pairs = zip(self.items or [self] * len(values), values, strict=True)
        return tuple(parameter._one(item, create) for parameter, item in pairs)

    def _one(self, value: Any, create: Callable[[str, Any], Component]) -> Any:
        if isinstance(value, Missing):
            raise SrrError(value.reason)
        if self.type == "object":
            return value
        if self.type in COMPONENT_KINDS:
            return create(self.type, value)
        if self.choices and isinstance(value, str | numbers.Real):
            # Spelling counts too, as the command line does not tell 2 from "2".
            equal = [choice for choice in self.choices if choice == value]
            if found := equal or [c for c in self.choices if _spelt(c) == _shown(value).lower()]:
                return found[0]
        if self.type == "choice":
            raise self._refusal(value, self._one_accepted)
        if self.type in ("int", "float"):
            return self._number(value)
        if self.type in ("bool", "str"):
            if not isinstance(value, str if self.type == "str" else bool | np.bool_):
                raise self._refusal(value, _WANTED[self.type])
            return str(value) if self.type == "str" else bool(value)
        return self._file_or_array(value)

    def _file_or_array(self, value: Any) -> Any:
        if isinstance(value, str | os.PathLike):
            path = value.path() if isinstance(value, UntrustedText) else Path(value)
            if self.type == "model" and isinstance(value, str) and not path.is_file():
                return value
            # Reading a device or a pipe may never end.
            special = path.exists() and not (path.is_file() or path.is_dir())
            if special or "\0" in str(path) or len(str(path)) > MAX_PATH:
                raise self._refusal(value, "an ordinary file or folder")
            return path
        if self.type in ("path", "model"):
            raise self._refusal(value, "a file name")
        try:
            array = np.asarray(value)
        except ValueError:
            raise self._refusal(value, "an array whose rows are of one length") from None
        if array.dtype.kind not in "buif" or not array.ndim:
            raise self._refusal(value, "an array of numbers or a file name")
        return array

    def _number(self, value: Any) -> float:
        real = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if not real or not _finite(value) or (self.type == "int" and value % 1):
            raise self._refusal(value, self._one_accepted)
        too_low = self.least is not None and value < self.least
        if too_low or (self.most is not None and value > self.most):
            raise self._refusal(value, self.limits)
        return int(value) if self.type == "int" else float(value)

    def _refusal(self, value: Any, wanted: str) -> SrrError:
        return SrrError(f"{self.name} must be {wanted}, not {_shown(value)}")


def _finite(value: Any) -> bool:
    return abs(value) <= _LARGEST if isinstance(value, int) else math.isfinite(value)


def _shown(value: Any) -> str:
    huge = isinstance(value, int) and abs(value) > _LARGEST  # Python refuses to spell some.
    return "a number so large" if huge else " ".join(reprlib.repr(value).split())[:40]


@dataclass(frozen=True)
class Missing:
    """Stands in a recipe for a file or an array that is not at hand. Using it is an error."""

    reason: str
    record: dict[str, Any]
    """What the recipe said of it."""


class UntrustedText(str):
    """Text from a recipe that somebody else may have written.

    Taken for a file's name, it is looked for in `folders` and may not lead out of them.
    """

    folders: Sequence[Path] = ()

    def path(self) -> Path:
        """Return the file or folder that this names, which need not exist."""
        inside = [
            folder / self
            for folder in self.folders
            if "\0" not in self
            and not Path(self).anchor  # On Windows, even resolving a share's name connects to it.
            and (folder / self).resolve().is_relative_to(folder.resolve())
        ]
        if not inside:
            raise SrrError(
                f"the recipe names {self!r:.80}, which lies outside its own folder; "
                "if that file is meant, give it yourself"
            )
        return next((path for path in inside if path.exists()), inside[0])


def parameters(cls: type) -> tuple[Parameter, ...]:
    """Describe those fields of a dataclass that recipes, `--set` and forms can set.

    Others, such as functions, keep their defaults unless an instance is given.
    """
    return tuple(p for p in all_fields(cls) if p.type != "object")


def all_fields(cls: type) -> tuple[Parameter, ...]:
    """Do as `parameters`, and list the other fields with the type "object"."""
    return _described(typing.cast("typing.Hashable", cls))


@cache
def _described(cls: Any) -> tuple[Parameter, ...]:
    if not dataclasses.is_dataclass(cls):
        raise SrrError(f"{cls.__name__} is not a dataclass")
    return tuple(_describe(cls, field) for field in dataclasses.fields(cls) if field.init)


def _describe(cls: Any, field: dataclasses.Field[Any]) -> Parameter:
    factory = field.default_factory
    default = factory() if callable(factory) else field.default
    # A class that was sent to another process by value holds a copy of the sentinel.
    required = isinstance(default, type(dataclasses.MISSING))
    told = {key: field.metadata[key] for key in ("doc", "least", "most") if key in field.metadata}
    made = Parameter(field.name, "object", None if required else default, required, **told)
    return _typed(made, _hint(cls, field))


def _hint(cls: type, field: dataclasses.Field[Any]) -> Any:
    """Evaluate one field's annotation. The class's others may name what was never imported."""
    owner = next(c for c in cls.__mro__[::-1] if _declares(c, field))
    # The names that matter here are known even if they were imported under TYPE_CHECKING.
    known = {"Path": Path, "Literal": Literal, **vars(arrays), **vars(interfaces), **vars(owner)}
    module = getattr(sys.modules.get(owner.__module__), "__dict__", {})
    holder = types.SimpleNamespace(__annotations__={"field": field.type})
    try:
        return typing.get_type_hints(holder, {}, known | module, include_extras=True)["field"]
    except NameError, AttributeError, TypeError:
        return object


def _declares(cls: type, field: dataclasses.Field[Any]) -> bool:
    return getattr(cls, "__dataclass_fields__", {}).get(field.name) is field


def _typed(parameter: Parameter, hint: Any) -> Parameter:
    """Fill in what an annotation says. One that is not understood leaves the type "object"."""
    members = _members(hint)
    parameter = replace(parameter, optional=type(None) in members)
    members = [member for member in members if member is not type(None)]
    if tuples := [typing.get_args(m) for m in members if typing.get_origin(m) is tuple]:
        # Such a field takes a single value too, so a union with that adds nothing.
        counts = {None if items[-1:] == (...,) else len(items) for items in tuples}
        items = [_typed(parameter, item) for each in tuples for item in each if item is not ...]
        kinds = {(item.type, item.choices, item.count) for item in items}
        mixed = kinds == {("int", (), 1), ("float", (), 1)} and len(tuples) == 1
        if (len(kinds) != 1 and not mixed) or items[0].count != 1 or counts == {1}:
            return parameter
        return replace(
            parameter,
            type="float" if mixed else items[0].type,
            choices=items[0].choices,
            count=counts.pop() if len(counts) == 1 else None,
            items=tuple(items) if mixed else (),
        )
    words = [typing.get_args(m) for m in members if typing.get_origin(m) is Literal]
    choices = tuple(word for each in words for word in each if word is not None)
    others = frozenset(_kind(m) for m in members if typing.get_origin(m) is not Literal)
    kind = next(iter(others)) if len(others) == 1 else _UNIONS.get(others, "object")
    optional = parameter.optional or any(None in each for each in words)
    return replace(parameter, type=kind, choices=choices, optional=optional)


def _kind(hint: Any) -> str:
    if typing.get_origin(hint) is Annotated:
        return str(hint.__metadata__[0])
    if isinstance(hint, type) and issubclass(hint, Component):
        return getattr(hint, "kind", "object")
    return _SIMPLE.get(hint, "object") if isinstance(hint, type) else "object"


def _members(hint: Any) -> list[Any]:
    """Return the alternatives of a type, without aliases and without other libraries' notes."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if isinstance(hint, typing.TypeAliasType):
        return _members(hint.__value__)
    if isinstance(origin, typing.TypeAliasType):
        return _members(origin.__value__[arguments])
    if isinstance(hint, typing.NewType):
        return _members(hint.__supertype__)
    if origin is Annotated and not (isinstance(arguments[1], str) and arguments[1] in _ARRAYS):
        return _members(arguments[0])
    if origin in (types.UnionType, typing.Final):
        return [member for part in arguments for member in _members(part)]
    return [hint]


def _spelt(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{','.join(map(_spelt, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(getattr(value, "name", value))

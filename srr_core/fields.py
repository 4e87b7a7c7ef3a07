"""A component's fields, described for forms and recipes, and checked when they are set."""

import dataclasses
import math
import numbers
import os
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from srr_core.component import Component
from srr_core.errors import SrrError

COMPONENT_KINDS = ("degradation", "prior", "solver", "source")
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
    optional: bool = False
    """Whether None is allowed."""
    count: int | None = 1
    """1 for a single value, else the length of its tuple, with None for any length."""

    @property
    def limits(self) -> str:
        """The range in words, such as "at least 0 and at most 5", or nothing."""
        ends = (("at least", self.least), ("at most", self.most))
        return " and ".join(f"{words} {limit:g}" for words, limit in ends if limit is not None)

    @property
    def accepted(self) -> str:
        """What may be given, in words."""
        one = _WANTED.get(self.type, f"a {self.type}")
        if self.choices:
            one = "one of " + ", ".join(map(str, self.choices))
        several = _COUNTS.get(self.count, f"a list of {self.count}")
        return "; ".join(filter(None, [one, self.limits, several, "required" * self.required]))

    @property
    def spelt_default(self) -> str:
        """The default as `--set` takes it, or nothing if there is none."""
        return "" if self.default is None else _spelt(self.default)

    def checked(self, value: Any, create: Callable[[str, Any], Component]) -> Any:
        """Return `value` as the field's own type. `create` makes a component from a spec."""
        if value is None and self.optional:
            return None
        if self.count == 1:
            return self._one(value, create)
        if isinstance(value, np.ndarray) and self.type in ("bool", "int", "float", "str"):
            value = value.tolist()
        values = value if isinstance(value, list | tuple) else [value]
        if self.count == 2 and values is not value:
            values = [value, value]  # One value serves both axes.
        if self.count not in (None, len(values)):
            raise SrrError(f"{self.name} takes {self.count} values, not {len(values)}")
        return tuple(self._one(item, create) for item in values)

    def _one(self, value: Any, create: Callable[[str, Any], Component]) -> Any:
        if isinstance(value, Missing):
            raise SrrError(value.reason)
        if self.type in COMPONENT_KINDS:
            return create(self.type, value)
        if self.type == "choice":
            if isinstance(value, np.ndarray) or value not in self.choices:
                raise self._refusal(value, "one of " + ", ".join(map(str, self.choices)))
            return value
        if self.type in ("int", "float"):
            return self._number(value)
        if self.type in ("bool", "str"):
            if not isinstance(value, str if self.type == "str" else bool | np.bool_):
                raise self._refusal(value, _WANTED[self.type])
            return str(value) if self.type == "str" else bool(value)
        return self._file_or_array(value)

    def _file_or_array(self, value: Any) -> Any:
        if isinstance(value, str | os.PathLike):
            named = self.type == "model" and isinstance(value, str) and not Path(value).is_file()
            return value if named else Path(value)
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
        if not real or not math.isfinite(value) or (self.type == "int" and value != int(value)):
            raise self._refusal(value, _WANTED[self.type])
        too_low = self.least is not None and value < self.least
        if too_low or (self.most is not None and value > self.most):
            raise self._refusal(value, self.limits)
        return int(value) if self.type == "int" else float(value)

    def _refusal(self, value: Any, wanted: str) -> SrrError:
        shown = " ".join(repr(value).split())
        return SrrError(f"{self.name} must be {wanted}, not {shown[:40]}")


@dataclass(frozen=True)
class Missing:
    """Stands in a recipe for a file or an array that is not at hand. Using it is an error."""

    reason: str
    record: dict[str, Any]
    """What the recipe said of it."""


def parameters(cls: type[Component]) -> tuple[Parameter, ...]:
    """Describe the fields of a component's class."""
    return _described(typing.cast("typing.Hashable", cls))


@cache
def _described(cls: Any) -> tuple[Parameter, ...]:
    if not dataclasses.is_dataclass(cls):
        raise SrrError(f"{cls.__name__} is not a dataclass")
    hints = typing.get_type_hints(cls, include_extras=True)
    return tuple(
        _describe(field, hints[field.name]) for field in dataclasses.fields(cls) if field.init
    )


def _describe(field: dataclasses.Field[Any], hint: Any) -> Parameter:
    members = _members(hint)
    optional = type(None) in members
    members = [member for member in members if member is not type(None)]
    length: int | None = 1
    if typing.get_origin(members[0]) is tuple:
        items = typing.get_args(members[0])
        length, members = None if items[-1] is Ellipsis else len(items), _members(items[0])
    first, choices = members[0], ()
    if set(members) == {str, Path}:
        kind = "model"
    elif typing.get_origin(first) is Annotated:
        kind = first.__metadata__[0]
    elif typing.get_origin(first) is Literal:
        kind, choices = "choice", typing.get_args(first)
    elif len(members) == 1 and isinstance(first, type) and issubclass(first, Component):
        kind = first.kind
    elif len(members) == 1 and first in _SIMPLE:
        kind = _SIMPLE[first]
    else:
        raise SrrError(f"the field {field.name} has the type {hint}, which recipes cannot hold")
    factory = field.default_factory
    default = factory() if callable(factory) else field.default
    # A class that was sent to another process by value holds a copy of the sentinel.
    required = isinstance(default, type(dataclasses.MISSING))
    told = {key: field.metadata[key] for key in ("doc", "least", "most") if key in field.metadata}
    return Parameter(
        field.name, kind, None if required else default, required,
        choices=choices, optional=optional, count=length, **told,
    )  # fmt: skip


def _spelt(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{','.join(map(_spelt, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(getattr(value, "name", value))


def _members(hint: Any) -> list[Any]:
    """Return the alternatives of a type, with `type` aliases replaced by what they stand for."""
    if isinstance(hint, typing.TypeAliasType):
        return _members(hint.__value__)
    if isinstance(hint, types.UnionType):
        return [member for part in typing.get_args(hint) for member in _members(part)]
    return [hint]

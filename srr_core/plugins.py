"""The registry: every installed component, by kind and name."""

import inspect
import reprlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from typing import Any, Literal, overload

import pluggy

from srr_core import hooks
from srr_core.component import Component
from srr_core.errors import SrrError
from srr_core.fields import COMPONENT_KINDS, all_fields
from srr_core.interfaces import DataSource, Degradation, Prior, Solver
from srr_core.runtime.interrupts import uninterrupted
from srr_core.sum_prior import SumPrior

DISTRIBUTION = "napari-srr"
AUTO = "auto"

type Spec = Any
"""A component's name, a mapping of "name" and parameters, or an instance. Priors may be a list."""


class Registry:
    """Components by kind and name. A plugin's fault is noted in `faults` and harms no other."""

    def __init__(self) -> None:
        self.faults: list[str] = []
        self.formats: list[Any] = []
        """Each plugin's `FileFormat`s."""
        self.origins: dict[type[Component], tuple[str, str]] = {}
        """The name and version of the distribution that brought each class."""
        self.presets: dict[str, Mapping[str, Any]] = {}
        """The protocols of `srr trial`."""
        self._defaults: dict[str, str] = {}
        self._fusions: list[Callable[..., Any]] = []
        self._classes: dict[str, dict[str, type[Component]]] = {
            kind: {} for kind in COMPONENT_KINDS
        }

    def load_entry_points(self) -> None:
        """Add every installed plugin, ours first so that no other can take a built-in name."""
        found = [
            (entry.dist.name if entry.dist else entry.name, entry.name, entry)
            for entry in metadata.entry_points(group="srr")
        ]
        for name, _, entry in sorted(found, key=lambda item: (item[0] != DISTRIBUTION, *item[:2])):
            try:
                self.add(entry.load(), name, entry.dist.version if entry.dist else "")
            except (Exception, SystemExit) as error:
                fault = f"the plugin {name} failed to load: {error!r}"
                if name == DISTRIBUTION:  # As for lack of memory. The next call tries again.
                    raise SrrError(fault.replace("the plugin ", "", 1)) from error
                self.faults.append(fault)

    def add(self, plugin: object, name: str, version: str = "") -> None:
        """Add the components of a module or object that implements the hook `srr_components`."""
        # A manager to each plugin tells whose classes are whose, and keeps failures apart.
        manager = pluggy.PluginManager("srr")
        manager.add_hookspecs(hooks)
        manager.register(plugin, name)
        manager.check_pending()
        lists, formats = manager.hook.srr_components(), manager.hook.srr_formats()
        self.formats += [found for each in formats for found in each]
        self._fusions += manager.hook.srr_fusion()
        for defaults in manager.hook.srr_defaults():
            self._defaults = {**defaults, **self._defaults}
        for presets in manager.hook.srr_presets():
            self.presets = {**presets, **self.presets}
        if not (lists or formats):
            raise SrrError("it has no function srr_components marked with srr_core.hookimpl")
        for cls in lists[0] if lists else ():
            try:
                self._admit(cls)
                self.origins[cls] = (name, version)
            except SrrError as error:
                self.faults.append(f"the plugin {name} was left out in part: {error}")

    def _admit(self, cls: Any) -> None:
        if not (
            isinstance(cls, type) and issubclass(cls, Degradation | Prior | Solver | DataSource)
        ):
            raise SrrError(f"{cls!r} is not a Degradation, Prior, Solver or DataSource class")
        if not isinstance(getattr(cls, "name", None), str):
            raise SrrError(f"{cls.__name__} has no name")
        if inspect.isabstract(cls):
            raise SrrError(f"{cls.__name__} lacks {', '.join(sorted(cls.__abstractmethods__))}")
        if taken := self._classes[cls.kind].get(cls.name):
            raise SrrError(f"the {cls.kind} name '{cls.name}' is taken by {self.origins[taken][0]}")
        if unset := [p.name for p in all_fields(cls) if p.type == "object" and p.required]:
            raise SrrError(
                f"no recipe can hold the field {cls.__name__}.{unset[0]}; give it a default, or a "
                "type that recipes know, imported outside TYPE_CHECKING"
            )
        self._classes[cls.kind][cls.name] = cls

    @contextmanager
    def including(self, cls: type[Component]) -> Iterator[None]:
        """Let a class be known by its name for a while, whether or not it is installed."""
        before = self._classes[cls.kind]
        self._classes[cls.kind] = before | {cls.name: cls}
        try:
            yield
        finally:
            self._classes[cls.kind] = before

    def classes(self, kind: str) -> dict[str, type[Component]]:
        """Return the classes of one kind: "degradation", "prior", "solver" or "source"."""
        return dict(self._classes[kind])

    def default(self, role: str) -> str:
        """Return the name of the component that serves as `role`, such as "prior", by default."""
        if role not in self._defaults:
            raise SrrError(f"no {role} is the default; name one")
        return self._defaults[role]

    def fusion(self) -> Callable[..., Any]:
        """Return what registers frames. The first plugin to offer that serves."""
        if not self._fusions:
            raise SrrError("no installed plugin can fuse frames")
        return self._fusions[0]

    def lookup(self, kind: str, name: Any) -> type[Component]:
        """Return the class that has this name, or the default one for "auto"."""
        name = self.default(kind) if isinstance(name, str) and name == AUTO else name
        if not isinstance(name, str) or name not in self._classes[kind]:
            faults = "".join(f"; {fault}" for fault in self.faults)
            names = ", ".join(self._classes[kind])
            raise SrrError(
                f"there is no {kind} named {reprlib.repr(name)}; choose from {names}{faults}"
            )
        return self._classes[kind][name]

    @overload
    def create(self, kind: Literal["degradation"], spec: Spec) -> Degradation: ...
    @overload
    def create(self, kind: Literal["prior"], spec: Spec) -> Prior: ...
    @overload
    def create(self, kind: Literal["solver"], spec: Spec) -> Solver: ...
    @overload
    def create(self, kind: Literal["source"], spec: Spec) -> DataSource: ...
    @overload
    def create(self, kind: str, spec: Spec) -> Component: ...
    def create(self, kind: str, spec: Spec) -> Component:
        """Return the component that `spec` describes, with its parameters checked."""
        if kind == "prior" and isinstance(spec, list | tuple) and spec:
            return self.create(kind, spec[0] if len(spec) == 1 else SumPrior(tuple(spec)))
        cls, given = self.unpack(kind, spec)
        known = {parameter.name: parameter for parameter in all_fields(cls)}
        try:
            if unknown := [key for key in given if key not in known]:
                raise SrrError(
                    f"there is no parameter {unknown[0]!r}; it has {', '.join(known) or 'none'}"
                )
            if absent := [p for p in known.values() if p.required and p.name not in given]:
                raise SrrError(f"{absent[0].name} must be given. {absent[0].doc}".strip())
            return cls(
                **{key: known[key].checked(value, self.create) for key, value in given.items()}
            )
        except SrrError as error:
            raise SrrError(f"{kind} {cls.name}: {error}") from None

    def unpack(self, kind: str, spec: Spec) -> tuple[type[Component], dict[str, Any]]:
        """Return a spec's class and the parameters that it gives, unchecked."""
        if isinstance(spec, Component) and spec.kind == kind:
            return type(spec), {p.name: getattr(spec, p.name) for p in all_fields(type(spec))}
        given = dict(spec) if isinstance(spec, Mapping) else {"name": spec}
        if "name" not in given:
            raise SrrError(
                f"the {kind} lacks its name; choose from {', '.join(self._classes[kind])}"
            )
        return self.lookup(kind, given.pop("name")), given


@cache
def registry() -> Registry:
    """Return the registry of everything that is installed."""
    found = Registry()
    with uninterrupted():
        found.load_entry_points()
    return found

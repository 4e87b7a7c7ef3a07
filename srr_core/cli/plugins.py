"""`srr plugins`."""

import inspect
import textwrap
from typing import Annotated, Any

from typer import Argument, Exit

import srr_core
from srr_core.cli.options import Settings, with_settings
from srr_core.cli.terminal import say, warn
from srr_core.errors import SrrError


def plugins(
    words: Annotated[
        list[str] | None,
        Argument(
            metavar="[check] [NAME]",
            help="A component or a kind, to describe in full. `check NAME` tests a component.",
            show_default=False,
        ),
    ] = None,
    settings: Settings = None,
) -> None:
    """List, describe or check degradations, priors, solvers and sources."""
    match words or []:
        case ["check", name]:
            _check(name, settings or [])
        case [] | [_] if words != ["check"] and not settings:
            _describe(words[0] if words else None)
        case _:
            raise SrrError("say `srr plugins [NAME]` or `srr plugins check NAME [--set KEY=VALUE]`")


def _named(name: str | None) -> list[type[srr_core.Component]]:
    """Return the classes of this name or kind, or all."""
    from srr_core.fields import COMPONENT_KINDS

    registry = srr_core.registry()
    every = [cls for kind in COMPONENT_KINDS for cls in registry.classes(kind).values()]
    shown = [cls for cls in every if name in (None, cls.name, cls.kind, f"{cls.kind}s")]
    for fault in registry.faults:
        warn(f"warning: {fault}")
    if not shown:
        names = ", ".join(cls.name for cls in every)
        raise SrrError(f"there is no component named {name!r}; choose from {names}")
    return shown


def _check(name: str, settings: list[str]) -> None:
    from srr_core.testing import examine

    faults = 0
    for cls in _named(name):
        # In a recipe, a source's place is the reference.
        place = "reference" if cls.kind == "source" else cls.kind
        own = [f"{place}.{setting.removeprefix(f'{cls.kind}.')}" for setting in settings]
        spec = getattr(
            with_settings(srr_core.Recipe().changed(**{place: {"name": cls.name}}), own), place
        )
        say(f"{cls.kind} {cls.name}")
        for finding in examine(srr_core.registry().create(cls.kind, spec)):
            say(f"  {finding.check:<10} {f'FAILS: {finding.fault}' if finding.fault else 'ok'}")
            faults += bool(finding.fault)
    if faults:
        raise Exit(1)


def _describe(name: str | None) -> None:
    shown: list[Any] = _named(name)
    registry = srr_core.registry()
    for index, cls in enumerate(shown):
        if not index or cls.kind != shown[index - 1].kind:
            say("\n" * bool(index) + f"{cls.kind}s")
        summary = (inspect.getdoc(cls) or "").partition("\n")[0]
        owner = registry.origins[cls][0]
        say(f"  {cls.name:<12} {summary}" + f" (from {owner})" * (owner != "napari-srr"))
        fields = srr_core.parameters(cls)
        if name is None and fields:
            say(_wrapped(", ".join(f"{field.name}{_default(field)}" for field in fields), 15))
        for field in fields if name else ():
            say(f"    {field.name}{_default(field)}  ({field.accepted})")
            if field.doc:
                say(_wrapped(field.doc, 8))
    if name is None:
        say("\n`srr plugins NAME` describes the parameters; `--set prior.KEY=VALUE` sets one.")


def _default(field: srr_core.Parameter) -> str:
    return field.spelt_default and f"={field.spelt_default}"


def _wrapped(text: str, indent: int) -> str:
    return textwrap.fill(text, 100, initial_indent=" " * indent, subsequent_indent=" " * indent)

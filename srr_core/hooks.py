"""The hooks by which a package hands over its components and file formats."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pluggy

from srr_core.component import Component

hookimpl = pluggy.HookimplMarker("srr")
"""Marks the hooks below in a module that an entry point of the group "srr" names."""


@pluggy.HookspecMarker("srr")
def srr_components() -> Iterable[type[Component]]:  # type: ignore[empty-body]
    """Return the plugin's degradation, prior, solver and data source classes."""


@pluggy.HookspecMarker("srr")
def srr_formats() -> Iterable[Any]:  # type: ignore[empty-body]
    """Return a `FileFormat` for each kind of file that the plugin reads."""


@pluggy.HookspecMarker("srr")
def srr_fusion() -> Callable[..., Any]:  # type: ignore[empty-body]
    """Return what registers frames for `fuse`: see `srr_core.pipeline.series`."""


@pluggy.HookspecMarker("srr")
def srr_defaults() -> Mapping[str, str]:  # type: ignore[empty-body]
    """Return, by role, the component that serves when the user names none.

    The first answer for a role stands, and the built-in components answer first.
    """


@pluggy.HookspecMarker("srr")
def srr_presets() -> Mapping[str, Mapping[str, Any]]:  # type: ignore[empty-body]
    """Return, by name, protocols for `srr trial`: a scale, degradation, noise and priors."""

"""The hook by which a package hands over its components."""

from collections.abc import Iterable

import pluggy

from srr_core.component import Component

hookimpl = pluggy.HookimplMarker("srr")
"""Marks `srr_components` in a module that an entry point of the group "srr" names."""


@pluggy.HookspecMarker("srr")
def srr_components() -> Iterable[type[Component]]:  # type: ignore[empty-body]
    """Return the plugin's degradation, prior, solver and data source classes."""

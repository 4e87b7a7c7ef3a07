"""How hot loops are compiled, and what the user is told meanwhile."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
from numba.core import event


class _Compiling(event.Listener):
    """Says, once, why the first run waits. Loading from the cache is not compiling."""

    depth, said = 0, False

    def on_start(self, _: event.Event) -> None:
        self.depth += 1
        if not self.said:
            self.said = True
            logging.getLogger("srr_core").warning(_WAITING)

    def on_end(self, _: event.Event) -> None:
        self.depth -= 1


_WAITING = "Compiling for this computer. That takes some seconds, on first use only."
_COMPILING = _Compiling()
event.register("numba:compile", _COMPILING)


def compiling_note() -> str:
    """Return a sentence for the user while a loop is being compiled, and else nothing."""
    return _WAITING if _COMPILING.depth else ""


def compiled[F: Callable[..., Any]](function: F) -> F:
    """Compile a hot loop: cached on disk, vectorised, and free of the interpreter's lock."""
    flags = {"contract", "reassoc", "arcp", "nsz"}
    loop: Any = numba.njit(function, nogil=True, fastmath=flags, error_model="numpy")
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        loop.enable_caching()
    return cast("F", loop)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Mark a part of a compiled loop, which is written out wherever it is called."""
    return cast("F", numba.njit(function, inline="always"))

"""How hot loops are compiled, and what the user is told meanwhile."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, cast

import numba

# Numba imports a submodule of this at its first call, on whichever thread that is. Had another
# thread begun to import the package itself by then, each would wait for the other.
import scipy.linalg  # noqa: F401
from numba.core import caching

_NOTE = "Compiling for this computer. That takes some seconds, on first use only."
_FunctionCache: Any = caching.FunctionCache  # It has no types.
_compiling: set[_Cache] = set()


class _Cache(_FunctionCache):  # type: ignore[misc]
    """A disk cache whose faults cost a compilation, where Numba's own would end the run."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        loaded = None
        try:
            loaded = super().load_overload(sig, target_context)
        except Exception:  # A damaged pickle may raise anything.
            with suppress(OSError):
                self.flush()
        if loaded is None:
            _compiling.add(self)
            _announce()
        return loaded

    def save_overload(self, sig: Any, data: Any) -> None:
        _compiling.discard(self)
        with suppress(Exception):  # Saving reads the index too, which may be damaged.
            super().save_overload(sig, data)


@cache
def _announce() -> None:
    logging.getLogger("srr_core").warning(_NOTE)


def compiling_note() -> str:
    """Return a sentence for the user while a loop is being compiled, and else nothing."""
    return _NOTE if _compiling else ""


def compiled[F: Callable[..., Any]](function: F) -> F:
    """Compile a hot loop: cached on disk, vectorised, and free of the interpreter's lock."""
    flags = {"contract", "reassoc", "arcp", "nsz"}
    loop: Any = numba.njit(function, nogil=True, fastmath=flags, error_model="numpy")
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        loop._cache = _Cache(function)  # As `enable_caching` does, which takes no other class.
    return cast("F", loop)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Mark a part of a compiled loop, which is written out wherever it is called."""
    return cast("F", numba.njit(function, inline="always"))

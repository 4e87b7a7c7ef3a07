"""Keeps linear algebra on the caller's thread.

The matrices here are small, and NumPy and SciPy each bring a pool of BLAS threads. Taking turns,
the two pools spin against each other, which on a busy machine is many times slower than one thread.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_LOCK, _LIMIT = threading.Lock(), ExitStack()
_users = 0


@contextmanager
def single_threaded() -> Iterator[None]:
    """Limit BLAS to one thread. The limit is the whole process's, so the last to leave lifts it."""
    global _users
    with _LOCK:
        if not _users:
            _LIMIT.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _LOCK:
            _users -= 1
            if not _users:
                _LIMIT.close()


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  # The controller only knows libraries that are loaded.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()

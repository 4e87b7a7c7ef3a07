"""Keeping the matrix libraries' own threads out of the way of ours."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_LOCK, _LIMIT = threading.Lock(), ExitStack()
_users = 0


@contextmanager
def single_threaded() -> Iterator[None]:
    """Limit BLAS to one thread. The limit is the whole process's, so the last to leave lifts it.

    NumPy and SciPy each bring a pool of threads, which spin for about 0.1 s after a product. With
    small matrices, that takes more from the other pool and from the tiles than it gains.
    """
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

"""Keeping the matrix libraries' own threads out of the way of ours."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_HELD = threading.Lock()


@contextmanager
def single_threaded() -> Iterator[None]:
    """Limit the whole process's BLAS to one thread, unless another caller does so already.

    NumPy and SciPy each bring a pool of threads, which spin for about 0.1 s after a product. With
    small matrices, that takes more from the other pool and from the tiles than it gains.
    """
    with ExitStack() as undo:
        # threadpoolctl lets only the thread that set a limit lift it, so it is never handed on.
        if _HELD.acquire(blocking=False):
            undo.callback(_HELD.release)
            undo.enter_context(_controller().limit(limits=1, user_api="blas"))
        yield


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  # The controller only knows libraries that are loaded.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()

"""Keeping the matrix libraries' own threads out of the way of ours."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  # threadpoolctl only finds libraries that are loaded.
from threadpoolctl import ThreadpoolController


@contextmanager
def single_threaded() -> Iterator[None]:
    """Limit BLAS to one thread, until the last caller that asked for that has left.

    NumPy and SciPy each bring a pool of threads, which spin for about 0.1 s after a product. With
    small matrices, that takes more from the other pool and from the tiles than it gains.
    """
    with _PROCESS_LIMIT, _libraries("openmp", "intel", "gnu", "tbb").limit(limits=1):
        yield


class _ProcessLimit:
    """Counts the holders of the limit on those libraries that have one pool for all threads."""

    def __init__(self) -> None:
        self._lock, self._holders = threading.Lock(), 0
        self._limiter: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                shared = _libraries("pthreads", "windows")
                self._limiter = shared.limit(limits=1)
                # threadpoolctl obeys only the thread that set a limit, until that thread leaves a
                # `with` block. The last holder may be another thread.
                with shared.limit(limits=1):
                    pass
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                with self._limiter:  # Leaving it restores the user's limits.
                    pass


_PROCESS_LIMIT = _ProcessLimit()


@cache
def _libraries(*threading_layers: str) -> Any:
    blas = ThreadpoolController().select(user_api="blas")
    return blas.select(threading_layer=list(threading_layers))

"""The threads of a whole-image step."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

from srr_core import Observation

_Item = TypeVar("_Item")
_Outcome = TypeVar("_Outcome")

_LOCK, _LIMIT = threading.Lock(), ExitStack()
_users = 0


def in_parallel(
    function: Callable[[_Item], _Outcome], items: Sequence[_Item], observation: Observation
) -> Iterator[_Outcome]:
    """Do as `map`, on the threads that this plane may use, until the run is cancelled."""

    def call(item: _Item) -> _Outcome:
        observation.checkpoint()
        return function(item)

    if min(len(items), observation.workers) < 2:
        yield from map(call, items)
    else:
        with single_threaded(), ThreadPoolExecutor(observation.workers, "srr") as pool:
            yield from pool.map(call, items)


@contextmanager
def single_threaded() -> Iterator[None]:
    """Limit BLAS to one thread. The limit is the whole process's, so the last to leave lifts it.

    The matrices here are small, and NumPy and SciPy each bring a pool of BLAS threads. Taking
    turns, the two pools spin against each other, which can be many times slower than one thread.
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

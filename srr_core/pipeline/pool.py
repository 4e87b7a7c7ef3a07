"""A pool of threads for tasks that can be stopped, and that may give rise to more tasks."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait

import numpy as np
import psutil

from srr_core.runtime.blas import single_threaded

type Task = Generator[None, None, "Iterable[Task] | None"]
"""Work that yields wherever it may be dropped, and returns the tasks that follow from it."""

_PATIENCE = 0.05  # seconds between reports
_RETAINED = 2**24  # bytes
_THREAD = threading.local()


def default_workers() -> int:
    """Return how many cores this process may use."""
    process = psutil.Process()
    allowed = (
        len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    )
    return int(min(allowed or 1, psutil.cpu_count(logical=False) or allowed or 1))


def checkpoint() -> Callable[[], None]:
    """Return a call that raises, on any thread, once the calling task has been stopped."""
    stopped = getattr(_THREAD, "stopped", None)

    def check() -> None:
        if stopped and stopped.is_set():
            raise CancelledError

    return check


def work(tasks: Iterator[Task], workers: int) -> Generator[None]:
    """Run all tasks, yielding now and then on the caller's thread. Closing stops them.

    Tasks that follow from others go first, and few wait at a time, so memory stays bounded.
    """
    stopped = threading.Event()
    # Once it has seen so large a block freed, glibc keeps the memory of each tile's arrays for the
    # next. Else it hands that back to the system, and a third of the time goes into page faults.
    np.empty(_RETAINED, np.uint8)

    @single_threaded()
    def run(task: Task) -> Iterable[Task]:
        _THREAD.stopped = stopped
        try:
            while not stopped.is_set():
                next(task)
        except StopIteration as end:
            return end.value or ()
        return ()

    pool = ThreadPoolExecutor(workers, "srr")
    following: deque[Task] = deque()
    running: set[Future[Iterable[Task]]] = set()
    try:
        while True:
            while len(running) <= workers and (
                task := following.popleft() if following else next(tasks, None)
            ):
                running.add(pool.submit(run, task))
            if not running:
                return
            finished, running = wait(running, _PATIENCE, FIRST_COMPLETED)
            for future in finished:
                following.extend(future.result())
            yield
    finally:
        stopped.set()
        pool.shutdown(wait=False, cancel_futures=True)

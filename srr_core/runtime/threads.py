"""Work on several threads, and the one way to cancel it."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait

import psutil

type Task = Callable[[], Iterable[Task] | None]
"""Work for one thread, which returns the tasks that follow from it."""

_REPORT_INTERVAL = 0.05  # seconds


class Cancellation:
    """A token with which one thread asks others to stop. It is cancelled if its `parent` is."""

    def __init__(self, parent: Cancellation | None = None) -> None:
        self._event, self._parent = threading.Event(), parent

    def cancel(self) -> None:
        """Make every later `check` raise."""
        self._event.set()

    @property
    def cancelled(self) -> bool:
        """Whether the work should stop."""
        return self._event.is_set() or (self._parent is not None and self._parent.cancelled)

    def check(self) -> None:
        """Raise `concurrent.futures.CancelledError` if the work should stop."""
        if self.cancelled:
            raise CancelledError


def default_workers() -> int:
    """Return how many physical cores this process may use."""
    allowed = os.process_cpu_count() or 1
    return int(min(allowed, psutil.cpu_count(logical=False) or allowed))


def run_tasks(tasks: Iterator[Task], workers: int, cancellation: Cancellation) -> Generator[None]:
    """Run all tasks, yielding now and then on the caller's thread. Its end cancels the token.

    Tasks that follow from others go first, and few wait at a time, so memory stays bounded.
    """
    pool = ThreadPoolExecutor(workers, "srr")
    following: deque[Task] = deque()
    running: set[Future[Iterable[Task] | None]] = set()
    try:
        while True:
            while len(running) <= workers and (
                task := following.popleft() if following else next(tasks, None)
            ):
                running.add(pool.submit(task))
            if not running:
                return
            finished, running = wait(running, _REPORT_INTERVAL, FIRST_COMPLETED)
            for future in finished:
                following.extend(future.result() or ())
            yield
    finally:
        cancellation.cancel()
        pool.shutdown(wait=False, cancel_futures=True)

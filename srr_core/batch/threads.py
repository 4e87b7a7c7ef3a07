"""Running several jobs at once, while the caller's own thread hears of their progress."""

import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import partial
from typing import Any

type Report = Callable[[Any], None]


def run_together(
    jobs: Sequence[Callable[[Report], None]], workers: int, listen: Callable[[int, Any], None]
) -> None:
    """Call each job with a function that passes its news, with the job's index, to `listen`.

    `listen` runs on the calling thread. If it raises, or on Ctrl-C, running jobs stop at their
    next report and the others never start.
    """
    news: queue.SimpleQueue[tuple[int, Any]] = queue.SimpleQueue()
    stopped = threading.Event()

    def report(index: int, item: Any) -> None:
        if stopped.is_set():
            raise CancelledError
        news.put((index, item))

    pool = ThreadPoolExecutor(workers)
    try:
        for index, job in enumerate(jobs):
            future = pool.submit(job, partial(report, index))
            future.add_done_callback(lambda finished: news.put((-1, finished)))
        running = len(jobs)
        while running:
            index, item = news.get()
            if isinstance(item, Future):
                item.result()
                running -= 1
            else:
                listen(index, item)
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)

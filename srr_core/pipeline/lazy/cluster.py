"""Running a graph on this machine's threads or on a dask cluster, with progress on the way."""

import contextlib
import queue
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from srr_core.errors import SrrError
from srr_core.pipeline.result import Progress, Step

_REPORT_INTERVAL = 0.5  # seconds
_CONNECTING = 10  # seconds


@contextlib.contextmanager
def connection(scheduler: Any) -> Iterator[Any]:
    """Give the client for an address or a client, or else the active one, or else None."""
    if not isinstance(scheduler, str):
        yield scheduler or _active_client()
        return
    if not scheduler:  # Given no address, a client would start a cluster and open ports.
        raise SrrError("the scheduler's address is empty; give one such as tcp://HOST:8786")
    try:
        from distributed import Client
    except ImportError:
        raise SrrError("a cluster needs dask's distributed: install napari-srr[cluster]") from None
    try:
        client = Client(scheduler, timeout=_CONNECTING, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SrrError(
            f"no dask scheduler answers at {scheduler} ({error}); check the address"
        ) from None
    with client:
        yield client


def _active_client() -> Any:
    if distributed := sys.modules.get("distributed"):
        with contextlib.suppress(ValueError):
            return distributed.default_client()
    return None


def compute(
    graph: Any, keys: Sequence[Any], client: Any, workers: int, progress: Progress
) -> list[Any]:
    """Return the values of `keys`. `progress` is called on this thread, and cancels by raising."""
    if client is not None:
        return _on_cluster(graph, keys, client, progress)
    import dask.threaded

    waiting = set(keys)

    def finished(key: Any, *_: Any) -> None:
        waiting.discard(key)
        progress(Step(len(keys) - len(waiting), len(keys)))

    callbacks: list[tuple[Callable[..., None] | None, ...]] = [(None, None, None, finished, None)]
    with ThreadPoolExecutor(workers, "srr") as pool:
        return list(dask.threaded.get(graph, list(keys), pool=pool, callbacks=callbacks))


def _on_cluster(graph: Any, keys: Sequence[Any], client: Any, progress: Progress) -> list[Any]:
    futures = client.get(graph, list(keys), sync=False)
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for future in futures:
        future.add_done_callback(finished.put)
    done = 0
    try:
        while done < len(futures):
            try:
                future, note = finished.get(timeout=_REPORT_INTERVAL), ""
                if future.status != "finished":
                    _result(future)
                done += 1
            except queue.Empty:
                note = "" if client.nthreads() else "waiting for the cluster's workers"
            progress(Step(done, len(futures), note))
        return list(client.gather(futures))
    finally:
        if client.status == "running":
            client.cancel(futures)


def _result(future: Any) -> None:
    """Raise what went wrong with a task. One that was only lost is waited for."""
    from distributed import KilledWorker

    if future.cancelled():
        raise SrrError("the cluster dropped the run; start it again, and it goes on from here")
    try:
        future.result()
    except KilledWorker as error:
        raise SrrError(
            "several workers died on one chunk; give each more memory, or fewer threads"
        ) from error

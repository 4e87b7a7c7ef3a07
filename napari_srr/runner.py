"""Work off the main thread that can be dropped at any moment."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_srr.forms import controls
from srr_core import Cancellation

type Report = Callable[[Any], None]
"""Passes a message to the main thread. It raises once the work has been cancelled."""

_POLL = 8  # milliseconds


class Runner(QObject):
    """Runs one piece of work at a time. New work drops the old, whose reports are ignored.

    The thread touches no Qt object, not even to emit a signal, so a panel may vanish under it.
    """

    reported = Signal(object)
    failed = Signal(object)
    busy_changed = Signal(bool)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._task: _Task | None = None
        self._done: Callable[[Any], object] | None = None
        self._latest: _Task | None = None
        self._thread: threading.Thread | None = None
        self._timer = controls.timer(self, _POLL, self._poll)
        self._deleted = deleted = Cancellation()
        self.destroyed.connect(lambda: deleted.cancel())

    @property
    def busy(self) -> bool:
        """Whether a result is awaited."""
        return self._task is not None

    @property
    def working(self) -> bool:
        """Whether the thread is alive, as it is for a moment after `cancel`."""
        return self._thread is not None and self._thread.is_alive()

    @property
    def late_error(self) -> Exception | None:
        """What the latest work raised while it wound up after `cancel`, if anything."""
        return self._latest.error if self._latest else None

    def start[T](self, work: Callable[[Report], T], done: Callable[[T], object]) -> None:
        """Call `work` on a thread, and then `done` with its result on this one."""
        if self._task:
            self._task.cancellation.cancel()
        self._task = self._latest = _Task(self._deleted)
        self._done = done
        run = partial(self._task.run, work, self._thread)
        self._thread = threading.Thread(target=run, name="srr panel")
        self._thread.start()
        self._timer.start()
        self.busy_changed.emit(True)

    def cancel(self) -> None:
        """Drop the work. It ends at its next report."""
        if self._task:
            self._task.cancellation.cancel()
            self._task = self._done = None  # The latter holds on to layers.
            self._timer.stop()
            self.busy_changed.emit(False)

    def _poll(self) -> None:
        while self._task and (done := self._done) and not self._task.messages.empty():
            kind, item = self._task.messages.get()
            if kind == "report":
                self.reported.emit(item)
                continue
            self.cancel()
            try:
                (done if kind == "result" else self.failed.emit)(item)
            except Exception as error:
                self.failed.emit(error)


class _Task:
    def __init__(self, deleted: Cancellation) -> None:
        self.messages: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self.cancellation = Cancellation(deleted)
        self.error: Exception | None = None

    def run(self, work: Callable[[Report], Any], earlier: threading.Thread | None) -> None:
        # Dropped work ends first, so that a burst of changes cannot pile up threads that compute.
        if earlier:
            earlier.join()
        try:
            self._check()
            self.messages.put(("result", work(self._report)))
        except CancelledError:
            pass
        except Exception as error:
            self.error = error
            self.messages.put(("error", error))

    def _check(self) -> None:
        if not threading.main_thread().is_alive():  # Python is waiting for this thread to exit.
            self.cancellation.cancel()
        self.cancellation.check()

    def _report(self, item: Any) -> None:
        self._check()
        self.messages.put(("report", item))

"""What all the docked widgets share: one button, progress, messages, and a safe end."""

import logging
import re
from collections.abc import Callable, Iterable
from typing import Any

import napari
from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtWidgets import QFrame, QProgressBar, QScrollArea, QSizePolicy, QStackedWidget, QWidget

from napari_srr.forms import controls
from napari_srr.layers.events import ViewerEvents
from napari_srr.layers.inserting import guard_removals
from napari_srr.runner import Runner
from srr_core import SrrError, Step

NAPARI = (0, 10)
_WIDTH = 340


class Panel(QScrollArea):
    """A docked widget that runs one thing at a time. Subclasses write `run`."""

    def __init__(self, viewer: Any, verb: str, tip: str, stop: str = "Cancel") -> None:
        if tuple(map(int, re.findall(r"\d+", napari.__version__)[:2])) < NAPARI:
            raise SrrError(
                f"SRR needs napari {'.'.join(map(str, NAPARI))} or later, and this is "
                f"{napari.__version__}; upgrade it with: pip install 'napari-srr[gui]'"
            )
        super().__init__()
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(_WIDTH - 30)
        self.events, self.runner = ViewerEvents(viewer, self), Runner(self)
        self.viewer = self.events.viewer
        guard_removals(self.viewer)
        self.in_use: list[Any] = []
        """The layers whose removal ends the run."""
        self.run_button = controls.button(verb, tip, lambda: self.attempt(self.run))
        self.run_button.setStyleSheet("QPushButton { font-weight: bold; padding: 6px }")
        self.cancel_button = controls.button(stop, "", self.cancel)
        self.progress = QProgressBar()
        self.progress.setAlignment(Qt.AlignmentFlag.AlignCenter)
        # Qt redraws the window at each new value, so a burst of steps would stall it.
        self._done = 0
        self._mover = controls.timer(self, 150, lambda: self.progress.setValue(self._done))
        self.action = QStackedWidget()
        self.action.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self.action.addWidget(self.run_button)
        self.action.addWidget(controls.row(self.progress, self.cancel_button))
        self.status, self.notices = controls.Note(), controls.Note()
        self.runner.busy_changed.connect(self._on_busy)
        self.runner.reported.connect(self.show_progress)
        self.runner.failed.connect(self.fail)
        self.events.removed.connect(self._on_removed)
        self.events.input_changed.connect(self.forget_error)

    def arrange(self, *widgets: QWidget) -> None:
        """Fill the panel from the top down."""
        content = QWidget()
        layout = controls.column(content, *widgets)
        layout.setContentsMargins(8, 6, 8, 6)
        layout.setSpacing(7)
        layout.addStretch()
        self.setWidget(content)

    def run(self) -> None:
        """Gather the arguments and start the work."""
        raise NotImplementedError

    def attempt(self, action: Callable[[], object]) -> None:
        """Do what users asked for, or tell them why not."""
        self.status.display("")
        try:
            action()
        except Exception as error:
            self.fail(error)

    def cancel(self) -> None:
        """Drop the run."""
        self.runner.cancel()
        self.status.display("Cancelled.")

    def fail(self, error: Exception, *, scroll: bool = True) -> None:
        """Show an error and, unless users are in the middle of typing, bring it into view."""
        self.status.display(_sentence(error), "error")
        if scroll:
            self.ensureWidgetVisible(self.status)

    def forget_error(self) -> None:
        """Take away any error, as its cause is gone."""
        if self.status.tone == "error":
            self.status.display("")

    def notify(self, notices: Iterable[str]) -> None:
        """Show a result's notices."""
        self.notices.display("\n\n".join(dict.fromkeys(notices)), "notice")

    def show_progress(self, update: Any) -> None:
        """Show a step of the work."""
        if isinstance(update, Step):
            self._done = 100 * update.done // update.total
            if update.note != self.status.text():
                self.status.display(update.note)

    def shut_down(self) -> None:
        """End all work, as the panel has been closed."""
        for runner in self.findChildren(Runner):
            runner.cancel()
        self.events.close()

    def sizeHint(self) -> QSize:
        """Ask for a width that fits the forms."""
        return QSize(_WIDTH, 600)

    def event(self, event: QEvent) -> bool:
        """Notice the end. napari closes a docked widget by taking it from its parent."""
        orphaned = event.type() == QEvent.Type.ParentChange and self.parent() is None
        if orphaned or event.type() == QEvent.Type.Close:
            self.shut_down()
        return bool(super().event(event))

    def _on_busy(self, busy: bool) -> None:
        self._done = 0
        self.progress.setValue(0)
        if busy:
            self._mover.start()
        else:
            self._mover.stop()
        self.action.setCurrentIndex(int(busy))

    def _on_removed(self, layer: Any) -> None:
        if layer in self.in_use:
            self.in_use = []
            if self.runner.busy:
                self.runner.cancel()
                self.status.display(f"Stopped, because {layer.name} was removed.")


def _sentence(error: BaseException) -> str:
    """Return an error as users should read it. One that is not their fault is logged too."""
    if isinstance(error, MemoryError):
        return "There is not enough memory. Crop the image or lower the scale."
    if isinstance(error, SrrError | OSError):
        text = " ".join(str(error).split()).rstrip(".")
        first, _, _ = text.partition(" ")
        return f"{text[0].upper() + text[1:] if first.rstrip(':').isalpha() else text}."
    logging.getLogger(__package__).error("A panel's work failed", exc_info=error)
    return f"This failed unexpectedly: {error!r}. The terminal shows where."

"""Tables: those among a result's extras, and the scores of a comparison."""

from collections.abc import Mapping, Sequence
from typing import Any

from magicgui.widgets import Table
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QGridLayout, QLabel, QWidget

from napari_srr.forms import controls
from srr_core import Trial

MAX_ROWS = 500


class _Grid(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._cells = QGridLayout(self)
        self._cells.setContentsMargins(0, 0, 0, 0)
        self._cells.setSpacing(2)
        self._cells.setColumnStretch(0, 1)

    def _clear(self) -> None:
        while item := self._cells.takeAt(0):
            if widget := item.widget():
                widget.hide()
                widget.deleteLater()


class ExtraTables(_Grid):
    """A result's tables, each in a fold."""

    def show_tables(self, tables: Mapping[str, Any]) -> None:
        """Replace the tables."""
        self._clear()
        for row, (name, columns) in enumerate(tables.items()):
            if columns:
                table = Table({str(k): list(v)[:MAX_ROWS] for k, v in columns.items()})
                table.read_only, table.min_height = True, 160
                count = len(next(iter(columns.values())))
                fold = controls.Fold(name.capitalize(), table.native)
                fold.describe(f"the first {MAX_ROWS} of {count} rows" * (count > MAX_ROWS))
                self._cells.addWidget(fold, row, 0)


class Scoreboard(_Grid):
    """Each method's time and scores, beside the colour of its curve."""

    def show_trials(
        self, trials: Sequence[Trial], colours: Sequence[str], more: Mapping[str, Sequence[str]]
    ) -> None:
        """Replace the rows. `more` are further columns, and an empty one is left out."""
        self._clear()
        for row, (trial, colour) in enumerate(zip(trials, colours, strict=True), 1):
            name = QLabel(trial.name, textFormat=Qt.TextFormat.PlainText)
            name.setMinimumWidth(1)  # A long name must not widen the dock.
            controls.explain(name, trial.name)
            name.setStyleSheet(f"border-left: 8px solid {colour}; border-radius: 0")
            self._cells.addWidget(name, row, 0)
        columns = {
            "Time, s": [f"{t.seconds:.2f}" for t in trials if t.seconds is not None],
            "PSNR": [f"{t.scores.psnr:.2f}" for t in trials if t.scores],
            "SSIM": [f"{t.scores.ssim:.3f}" for t in trials if t.scores],
            **more,
        }
        self.columns = {title: texts for title, texts in columns.items() if texts}
        for column, (title, texts) in enumerate(self.columns.items(), 1):
            for row, text in enumerate([title, *texts]):
                self._cells.addWidget(QLabel(text), row, column, Qt.AlignmentFlag.AlignRight)

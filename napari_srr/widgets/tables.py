"""Tables: those among a result's extras, and the scores of a comparison."""

from collections.abc import Sequence

from magicgui.widgets import Table
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QGridLayout, QLabel, QWidget

from napari_srr.forms import controls
from srr_core import Result, Trial

MAX_ROWS = 500


class _Grid(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._cells = QGridLayout(self)
        self._cells.setContentsMargins(0, 0, 0, 0)
        self._cells.setVerticalSpacing(2)
        self._cells.setColumnStretch(0, 1)

    def _clear(self) -> None:
        while item := self._cells.takeAt(0):
            if widget := item.widget():
                widget.hide()
                widget.deleteLater()


class Extras(_Grid):
    """A result's tables, each in a fold."""

    def show_result(self, result: Result) -> None:
        """Replace the tables."""
        self._clear()
        for row, (name, extra) in enumerate(result.extras.items()):
            if extra.kind == "table" and extra.data:
                table = Table({str(k): list(v)[:MAX_ROWS] for k, v in extra.data.items()})
                table.read_only, table.min_height = True, 160
                count = len(next(iter(extra.data.values())))
                fold = controls.Fold(name.capitalize(), table.native)
                fold.describe(f"the first {MAX_ROWS} of {count} rows" * (count > MAX_ROWS))
                self._cells.addWidget(fold, row, 0)


class Scoreboard(_Grid):
    """Each method's time and scores, beside the colour of its curve."""

    def show_trials(self, trials: Sequence[Trial], colours: Sequence[str]) -> None:
        """Replace the rows."""
        self._clear()
        self._fill(0, ["Time", "PSNR", "SSIM"] if trials[0].scores else ["Time"])
        for row, (trial, colour) in enumerate(zip(trials, colours, strict=True), 1):
            name = QLabel(trial.name, textFormat=Qt.TextFormat.PlainText)
            name.setStyleSheet(f"border-left: 8px solid {colour}; border-radius: 0")
            self._cells.addWidget(name, row, 0)
            texts = [] if trial.seconds is None else [f"{trial.seconds * 1000:.0f} ms"]
            if scores := trial.scores:
                texts += [f"{scores.psnr:.2f}", f"{scores.ssim:.3f}"]
            self._fill(row, texts)

    def _fill(self, row: int, texts: list[str]) -> None:
        for column, text in enumerate(texts, 1):
            self._cells.addWidget(QLabel(text), row, column, Qt.AlignmentFlag.AlignRight)

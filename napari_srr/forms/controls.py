"""Small pieces of interface that all panels share."""

import html
from collections.abc import Callable
from pathlib import Path

from qtpy.QtCore import QEvent, QObject, Qt, QTimer
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import (
    QApplication,
    QBoxLayout,
    QComboBox,
    QFileDialog,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

RULE = "rgba(128, 128, 128, 70)"
_STRIPES = {"notice": "#e3b617", "error": "#e5484d"}


class Note(QLabel):
    """A wrapped paragraph of plain text, which takes no room while it is empty."""

    def __init__(self, text: str = "", tone: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        self.setMinimumWidth(1)  # A long file name must not widen the dock.
        self.tone = ""
        self.display(text, tone)

    def display(self, text: str, tone: str = "") -> None:
        """Show `text`: plainly, or with the tone "hint", "notice" or "error"."""
        self.setText(text)
        if tone != self.tone:
            stripe = f"border-left: 3px solid {_STRIPES.get(tone)}; border-radius: 0; padding: 2px"
            style = stripe if tone in _STRIPES else "color: #8d949e" if tone else ""
            self.setStyleSheet(f"QLabel {{ {style} }}")
        self.tone = tone
        if self.parent() or not text:  # Without a parent it would open as a window.
            self.setVisible(bool(text))
            settle(self)


class Dropdown(QComboBox):
    """A combo box that no entry widens, and that scrolling past does not change."""

    def __init__(self) -> None:
        super().__init__()
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(6)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)

    def wheelEvent(self, event: QWheelEvent) -> None:
        """Leave the wheel to the panel."""
        event.ignore()


class Fold(QWidget):
    """A section that opens on a click, and whose heading says what is chosen inside."""

    def __init__(self, title: str, *content: QWidget, indent: int = 12) -> None:
        super().__init__()
        self._title, self._choice = title, ""
        self.heading = QPushButton()
        self.heading.setCheckable(True)
        self.heading.setStyleSheet(
            "QPushButton, QPushButton:checked { text-align: left; background: transparent;"
            f" border-top: 1px solid {RULE}; border-radius: 0; padding: 6px 0 2px }}"
        )
        self.heading.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.heading.toggled.connect(self._update)
        self._body = QWidget()
        self._layout = column(self._body, *content)
        self._layout.setContentsMargins(indent, 0, 0, 4)
        column(self, self.heading, self._body)
        self._update()

    def add(self, widget: QWidget) -> None:
        """Put one more widget inside, at the end."""
        self._layout.addWidget(widget)

    def describe(self, choice: str) -> None:
        """Put the present choice in the heading."""
        self._choice = choice
        self._update()

    def _update(self) -> None:
        opened = self.heading.isChecked()
        text = f"{self._title}:  {self._choice}" if self._choice else self._title
        self.heading.setText(f"{'▾' if opened else '▸'}  {text}".replace("&", "&&"))
        if self._body.isHidden() == opened or not self.isVisible():
            self._body.setVisible(opened)
            settle(self)


def settle(widget: QWidget) -> None:
    """Lay a changed widget out now. Qt would take a frame for each level, squashed meanwhile."""
    parent = widget.parentWidget()
    if parent is not None and parent.isVisible():
        QApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)
        settle(parent)


def column(owner: QWidget, *widgets: QWidget) -> QBoxLayout:
    """Lay `widgets` out in `owner` from the top down."""
    return _filled(QVBoxLayout(owner), widgets)


def row(*widgets: QWidget) -> QWidget:
    """Return `widgets` side by side."""
    owner = QWidget()
    _filled(QHBoxLayout(owner), widgets)
    return owner


def _filled(layout: QBoxLayout, widgets: tuple[QWidget, ...]) -> QBoxLayout:
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(5)
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def button(text: str, tip: str, action: Callable[[], object]) -> QPushButton:
    """Return a button. One whose text is a single sign is square."""
    made = QPushButton(text)
    explain(made, tip)
    made.clicked.connect(lambda: action())
    if len(text) == 1:
        made.setFixedWidth(24)
        made.setAccessibleName(tip)
    return made


def timer(
    parent: QObject, milliseconds: int, action: Callable[[], object], *, once: bool = False
) -> QTimer:
    """Return a timer that is not yet running."""
    made = QTimer(parent, singleShot=once, interval=milliseconds)
    made.timeout.connect(action)
    return made


def explain(widget: QWidget, text: str) -> None:
    """Set a tooltip."""
    widget.setToolTip(tooltip(text))


def tooltip(text: str) -> str:
    """Return `text` as a tooltip that wraps, and in which markup is mere text."""
    return f"<p>{html.escape(text)}</p>" if text else ""


def ask_path(
    parent: QWidget, mode: str, title: str, name: str = "", kinds: str = ""
) -> Path | None:
    """Ask for a file to "open", a name to "save" under, or a "folder"."""
    if mode == "folder":
        answer = QFileDialog.getExistingDirectory(parent, title, name)
    else:
        dialog = QFileDialog.getOpenFileName if mode == "open" else QFileDialog.getSaveFileName
        answer = dialog(parent, title, name, kinds)[0]
    return Path(answer) if answer else None

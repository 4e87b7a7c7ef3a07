"""Editors for plain values: switches, choices, text, numbers and paths."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from magicgui import widgets
from qtpy.QtCore import QSignalBlocker, Qt, Signal
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import QAbstractSpinBox, QLabel, QMenu, QSizePolicy, QSlider, QWidget

from napari_srr.forms import controls
from srr_core import Parameter, SrrError, registry

AUTO = "auto"
"""What users see for a field that is None."""
_TICKS = 8  # of a slider, to each side of its middle


class Editor(QWidget):
    """Shows one value and lets users change it."""

    changed = Signal()

    wide = False
    """Whether it needs a form's whole width."""

    def get(self) -> Any:
        """Return the value, or None if there is none. Raises `SrrError` if it is not valid."""
        raise NotImplementedError

    def set(self, value: Any) -> None:
        """Show `value`."""
        raise NotImplementedError


class Plain(Editor):
    """A switch, a choice or a line of text, as magicgui draws it."""

    def __init__(self, parameter: Parameter, label: str) -> None:
        super().__init__()
        self._parameter = parameter
        self.control: Any
        if parameter.type == "str":
            self.control = widgets.LineEdit()
        elif parameter.type == "bool" and not parameter.optional:
            self.control, self.wide = widgets.CheckBox(text=label), True
        else:
            choices = [(str(c), c) for c in parameter.choices] or [("yes", True), ("no", False)]
            blank = AUTO if parameter.optional else "choose…"
            unset = [(blank, None)] * (parameter.optional or parameter.required)
            self.control = widgets.ComboBox(choices=unset + choices)
            self.control.native.wheelEvent = QWheelEvent.ignore
        self.control.changed.connect(self._on_changed)
        controls.column(self, self.control.native)

    def get(self) -> Any:
        """Return the value."""
        value = self.control.value
        return None if value == "" and self._parameter.optional else value

    def set(self, value: Any) -> None:
        """Show `value`."""
        if value is not None:
            value = self._parameter.checked(value, registry().create)
        blank = {"str": "", "bool": None if self._parameter.optional else False}
        self.control.value = blank.get(self._parameter.type) if value is None else value

    def _on_changed(self) -> None:
        self.changed.emit()


class Number(Editor):
    """One number or several, of any size and precision. Emptied, it is auto.

    Qt's own spin boxes round to fixed decimals and cannot be empty.
    """

    def __init__(self, parameter: Parameter, step: float | None = None) -> None:
        super().__init__()
        self.parameter = parameter
        self._estimate: list[float] = []
        self._step = step or (1 if parameter.type == "int" else None)
        self.box = _Box(self)
        self.line = self.box.lineEdit()
        self.line.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.box.editingFinished.connect(self._commit)
        self._committed = ""
        self.suggest(None)
        controls.column(self, self.box)

    def suggest(self, estimate: Any) -> None:
        """Show what is used while the field is auto. Stepping starts from there."""
        self._estimate = [] if estimate is None else [float(f"{v:.3g}") for v in np.ravel(estimate)]
        shown = f"{AUTO}: {_written(self._estimate)}" if self._estimate else AUTO
        self.line.setPlaceholderText(shown if self.parameter.optional else "")

    def get(self) -> Any:
        """Return the number, or a tuple of them."""
        parameter, text = self.parameter, self.line.text().strip()
        if text in ("", AUTO) and (parameter.optional or parameter.required):
            return None
        if text in parameter.choices:
            return text
        if re.search(r"\d,\d", text):
            raise SrrError(
                f"{parameter.name} is unclear as {text!r}; write decimals with a point, "
                "and put a space between numbers"
            )
        try:
            values = [float(word) for word in re.split(r"[\s,;x×]+", text) if word]
        except ValueError:
            raise SrrError(f"{parameter.name} must be a number, not {text!r}") from None
        if len(values) == 1:
            values *= parameter.count or 1
        if parameter.count == 1 and len(values) != 1:
            raise SrrError(f"{parameter.name} takes one number, not {len(values)}")
        return parameter.checked(values[0] if parameter.count == 1 else values, registry().create)

    def set(self, value: Any) -> None:
        """Show `value`."""
        values = value if isinstance(value, list | tuple) else [] if value is None else [value]
        self.line.setText(_written(values))
        self._commit()

    def step(self, steps: int) -> None:
        """Go up or down within the range: by a fixed step if there is one, else by a quarter."""
        try:
            value = self.get()
        except SrrError:
            return
        parameter, stepped = self.parameter, []
        unset = value is None or isinstance(value, str)
        for old in np.ravel(self._estimate or parameter.least or 0 if unset else value):
            change = self._step or (abs(old) * (0.25 if steps * old > 0 else 0.2) or 0.1)
            new = old + steps * change
            new = new if self._step else float(f"{new:.2g}")
            stepped.append(float(np.clip(round(new, 12), parameter.least, parameter.most)))
        self.set(stepped)

    def _commit(self) -> None:
        if self.line.text() != self._committed:
            self._committed = self.line.text()
            try:
                self.get()
                self.box.setStyleSheet("")
            except SrrError:
                self.box.setStyleSheet("QAbstractSpinBox { border: 1px solid #e5484d }")
            self.changed.emit()


def _written(values: Any) -> str:
    return ", ".join(str(value).removesuffix(".0") for value in values)


class _Box(QAbstractSpinBox):
    def __init__(self, number: Number) -> None:
        super().__init__()
        self._number = number
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)

    def stepEnabled(self) -> QAbstractSpinBox.StepEnabledFlag:
        return self.StepEnabledFlag.StepUpEnabled | self.StepEnabledFlag.StepDownEnabled

    def stepBy(self, steps: int) -> None:
        self._number.step(steps)

    def wheelEvent(self, event: QWheelEvent) -> None:
        if self.hasFocus():
            super().wheelEvent(event)
        else:
            event.ignore()


class Slider(Editor):
    """A logarithmic slider that shows and changes whichever `Number` it is bound to."""

    def __init__(self) -> None:
        super().__init__()
        self._number: Number | None = None
        self.slider, self.label = QSlider(Qt.Orientation.Horizontal), QLabel()
        self.slider.setRange(-_TICKS, _TICKS)
        self.slider.wheelEvent = QWheelEvent.ignore  # type: ignore[method-assign]
        self.slider.valueChanged.connect(self._on_moved)
        self.restore = controls.button("↺", "Restore the default", lambda: self.set(None))
        self.label.setMinimumWidth(40)
        controls.column(self, controls.row(self.slider, self.label, self.restore))

    def bind(self, number: Number | None) -> None:
        """Show the present value of `number`."""
        self._number = number
        self.setEnabled(number is not None)
        with suppress(SrrError), QSignalBlocker(self.slider):
            value, (middle, reach) = self.get(), self._range
            value = None if isinstance(value, str) else value
            self.slider.setValue(round(_TICKS * math.log((value or middle) / middle, reach)))
            self.label.setText(f"{value:.2g}" if value else AUTO)

    def get(self) -> Any:
        """Return the number."""
        return self._number and self._number.get()

    def set(self, value: Any) -> None:
        """Change the number, or restore its default."""
        if self._number:
            field = self._number.parameter
            self._number.set(
                float(np.clip(value, field.least, field.most)) if value else field.default
            )

    @property
    def _range(self) -> tuple[float, float]:
        """The middle, and the factor from it to each end. With no default it must reach far."""
        default = self._number and self._number.parameter.default
        return (default, 4) if default and not isinstance(default, str) else (0.1, 100)

    def _on_moved(self, tick: int) -> None:
        middle, reach = self._range
        self.set(float(f"{middle * reach ** (tick / _TICKS):.2g}"))


class Location(Editor):
    """A path, typed or picked, or the name of a shipped model.

    The parameter's `choices` may narrow the dialog to one of "open", "save" and "folder".
    """

    def __init__(self, parameter: Parameter) -> None:
        super().__init__()
        self._parameter, self._shown = parameter, ""
        self._held: Any = None
        self._modes = parameter.choices or ("open",) + ("folder",) * (parameter.type == "path")
        self.control = widgets.LineEdit()
        self.control.native.editingFinished.connect(self.changed)
        self._browse = controls.button("…", "Browse", self._offer)
        controls.column(self, controls.row(self.control.native, self._browse))

    def get(self) -> Any:
        """Return a path or a name."""
        if self.control.value == self._shown:
            return self._held
        # File managers copy a path with quotes around it.
        text = self.control.value.strip().strip("\"'")
        path = Path(text).expanduser()
        named = self._parameter.type == "model" and not path.is_file()
        return None if not text else text if named else path

    def set(self, value: Any) -> None:
        """Show `value`, which may be a recipe's note of a file that is missing."""
        self._held = value
        self._shown = str(value or "") if isinstance(value, str | Path | None) else "(missing)"
        self.control.value = self._shown
        self.changed.emit()

    def _offer(self) -> None:
        if len(self._modes) == 1:
            self._ask(self._modes[0])
            return
        menu = QMenu(self)
        menu.addAction("File…", lambda: self._ask("open"))
        menu.addAction("Folder…", lambda: self._ask("folder"))
        menu.popup(self._browse.mapToGlobal(self._browse.rect().bottomLeft()))

    def _ask(self, mode: str) -> None:
        if path := controls.ask_path(self, mode, self._parameter.doc, self.control.value):
            self.set(path)

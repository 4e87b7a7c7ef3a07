"""A small line plot, and a picture on which to draw the line that a profile follows."""

from collections.abc import Mapping

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from srr_core import Array

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#f0e442", "#d55e00", "#0072b2")
GREY = "#8d949e"
MAX_POINTS = 1500


class Plot(QWidget):
    """Curves on shared axes, each given by its colour."""

    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(170)
        self._x_label = ""
        self.curves: dict[str, tuple[str, Array]] = {}

    def draw(self, curves: Mapping[str, tuple[str, Array]], x_label: str = "") -> None:
        """Show named curves: each a colour, and rows of (x, y)."""
        self.curves, self._x_label = dict(curves), x_label
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        """Draw the frame, its limits and the curves."""
        finite = [(c, rows[np.isfinite(rows).all(axis=1)]) for c, rows in self.curves.values()]
        points = np.concatenate([np.empty((0, 2)), *(rows for _, rows in finite)])
        if not len(points):
            return
        low, high = points.min(axis=0), points.max(axis=0)
        ticks = [f"{high[1]:.4g}", f"{low[1]:.4g}"]
        line = self.fontMetrics().height()
        left = max(map(self.fontMetrics().horizontalAdvance, ticks))
        frame = QRectF(left + 6, 2, self.width() - left - 8, self.height() - line - 6)
        beside, below = QRectF(0, 0, left, frame.bottom()), frame.translated(0, line + 2)
        align = Qt.AlignmentFlag
        painter = QPainter(self)
        painter.setPen(QColor(GREY))
        painter.drawRect(frame)
        painter.drawText(beside, align.AlignRight | align.AlignTop, ticks[0])
        painter.drawText(beside, align.AlignRight | align.AlignBottom, ticks[1])
        painter.drawText(below, align.AlignLeft | align.AlignBottom, f"{low[0]:.0f}")
        painter.drawText(below, align.AlignHCenter | align.AlignBottom, self._x_label)
        painter.drawText(below, align.AlignRight | align.AlignBottom, f"{high[0]:.0f}")
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for colour, rows in finite:
            shares = (rows[:: len(rows) // MAX_POINTS + 1] - low) / np.where(
                high > low, high - low, 1
            )
            places = (frame.left(), frame.bottom() - 3) + shares * (
                frame.width(),
                6 - frame.height(),
            )
            painter.setPen(QPen(QColor(colour), 1.4))
            painter.drawPolyline(QPolygonF([QPointF(x, y) for x, y in places.tolist()]))
        painter.end()


class LinePicker(QWidget):
    """A thumbnail with one line on it, which a drag replaces."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(130)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self._picture = QImage()
        self.ends = np.zeros((2, 2))
        """Each as (row, column) in the image."""

    def show_image(self, grey: Array) -> None:
        """Show an image, with a line across its middle."""
        known = grey[np.isfinite(grey)]
        low, high = np.quantile(known, (0.001, 0.999)) if known.size else (0, 1)
        shown = np.nan_to_num((grey - low) / (high - low or 1) * 255).clip(0, 255).astype(np.uint8)
        height, width = shown.shape
        self._picture = QImage(
            shown.tobytes(), width, height, width, QImage.Format.Format_Grayscale8
        ).copy()
        reach = min((width - 1) // 2, 48)
        self.ends = np.array(
            [(height // 2, (width - 1) // 2 + side * reach) for side in (-1, 1)], float
        )
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        """Draw the picture and the line, with a dot where it starts."""
        if self._picture.isNull():
            return
        zoom, corner = self._fit()
        painter = QPainter(self)
        painter.setRenderHints(
            QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform
        )
        painter.drawImage(
            QRectF(QPointF(*corner[::-1]), self._picture.size().toSizeF() * zoom), self._picture
        )
        start, end = (QPointF(*place[::-1]) for place in (self.ends + 0.5) * zoom + corner)
        painter.setPen(QPen(QColor("#ffd23f"), 2))
        painter.drawLine(start, end)
        painter.drawEllipse(start, 2, 2)
        painter.end()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        """Begin a line."""
        self.ends[0] = self._pixel(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        """Move its end."""
        self.ends[1] = self._pixel(event)
        self.update()
        self.changed.emit()

    mouseReleaseEvent = mouseMoveEvent

    def _fit(self) -> tuple[float, Array]:
        room, size = (np.array([each.height(), each.width()]) for each in (self, self._picture))
        zoom = float((room / size).min())
        return zoom, (room - size * zoom) / 2

    def _pixel(self, event: QMouseEvent) -> Array:
        zoom, corner = self._fit()
        place = (np.array([event.position().y(), event.position().x()]) - corner) / zoom - 0.5
        return np.asarray(place.clip(0, (self._picture.height() - 1, self._picture.width() - 1)))

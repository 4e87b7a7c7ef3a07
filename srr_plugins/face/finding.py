"""Finds the objects in a plane, fits each, and keeps those that the pixels support."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import numpy as np

from srr_core import Array, SrrError
from srr_plugins.face.cascade import MOST_PIXELS
from srr_plugins.face.detection import detect
from srr_plugins.face.fitting import LostError, refine, start, support
from srr_plugins.face.model import Model
from srr_plugins.face.shapes import as_pairs, as_points, extent, is_shape
from srr_plugins.face.texture import Posterior
from srr_plugins.face.view import Plane
from srr_plugins.landmarks import read_landmarks

_FEW_WINDOWS = 10  # past these, a window that no other confirms is not worth a fit
_MOST_SCATTER, _SCATTER_COST = 0.05, 120
_BAR = 6.5  # for the support, plus the detector's votes or a user's box, less the scatter
_BOX_CREDIT, _LANDMARK_CREDIT = 1.5, 3.5


class Finder:
    """Collects the fits of one model to one plane. Each `at_` or `in_` method adds to `found`."""

    def __init__(self, model: Model, plane: Plane, steps: int) -> None:
        self._model, self._plane, self._steps = model, plane, steps
        self.found: list[Posterior] = []

    def at_landmarks(self, landmarks: Array | Path) -> int:
        """Take landmarks on the output grid as they are. Returns how many objects they mark."""
        kept, grid = self._model.kept, self._plane.grid
        points = _given(landmarks, grid.fine_shape, "landmarks")
        if len(points) % kept.sum() == 0:
            shapes = points.reshape(-1, kept.sum())
        elif len(points) % len(kept) == 0:
            shapes = points.reshape(-1, len(kept))[:, kept]
        else:
            raise SrrError(
                f"This model takes {kept.sum()} landmarks for each object, but {len(points)} were "
                "given: move points, and neither add nor delete any."
            )
        for shape in shapes:
            if not is_shape(shape):
                raise SrrError("The landmarks enclose no area: start from those of a result.")
            with suppress(LostError):
                view = self._plane.view(shape, MOST_PIXELS)
                if support(self._model.appearance, view, shape) + _LANDMARK_CREDIT > _BAR:
                    self.found.append(refine(self._model.appearance, view, shape, 0))
        return len(shapes)

    def in_boxes(self, boxes: Array | Path) -> int:
        """Fit one object between each two corners, in input pixels. Returns how many boxes."""
        grid, mean = self._plane.grid, as_pairs(self._model.appearance.mean)
        corners = as_pairs(_given(boxes, grid.shape, "box")) * grid.scale + grid.offset
        if len(corners) % 2 or not (corners[::2] - corners[1::2]).all():
            raise SrrError("A box is two opposite corners, as [[top, left], [bottom, right]].")
        for box in corners.reshape(-1, 2, 2):
            self._best(_boxed(mean, box), _BOX_CREDIT)
        return len(corners) // 2

    def in_image(self) -> None:
        """Fit one object that fills the image, or lies where it did in the training images."""
        sides = np.array(self._plane.grid.fine_shape)
        usual = as_points(as_pairs(self._model.in_image) * sides - 0.5)
        filling = _boxed(as_pairs(self._model.appearance.mean), np.array([0 * sides, sides]) - 0.5)
        self._best([usual, *filling], 0)

    def in_windows(self) -> None:
        """Fit wherever the face detector responds."""
        grid = self._plane.grid
        if not len(self._model.in_window):
            raise SrrError(
                "This model was trained as 'aam': use it with that prior, or give a box."
            )
        windows = detect(self._plane.read(grid.rows, grid.cols)[0], grid.scale)
        for rank, window in enumerate(windows):
            guess = complex(*grid.offset) + window.centre + window.turn * self._model.in_window
            if (window.votes > 1 or rank < _FEW_WINDOWS) and not self._taken(guess):
                self._best([guess], 1.5 * np.log1p(window.votes))

    def _best(self, guesses: list[Array], credit: float) -> None:
        """Follow the guess whose restarts agree best, and keep its fit if the pixels support it."""
        starts, model = [], self._model
        for guess in guesses:
            with suppress(LostError):
                starts.append(start(model, self._plane, guess))
        best = min(starts, key=lambda found: found.scatter, default=None)
        if best is None or best.scatter > _MOST_SCATTER:
            return
        with suppress(LostError):
            coarse = best.reconstruction
            points = coarse.points(coarse.coupled()[0])
            bar = _BAR - credit + _SCATTER_COST * best.scatter
            if self._taken(points) or support(model.appearance, coarse.view, points) < bar:
                return
            anchor = coarse.shape_evidence.precision
            self.found.append(refine(model.appearance, coarse.view, points, self._steps, anchor))

    def _taken(self, points: Array) -> bool:
        """Return whether an object that was already found lies here."""
        others = (fit.sight.points for fit in self.found)
        return any(
            abs(other.mean() - points.mean()) < 0.5 * max(extent(other), extent(points))
            for other in others
        )


def _given(points: Array | Path, shape: tuple[int, int], name: str) -> Array:
    pairs = read_landmarks(points, shape) if isinstance(points, Path) else np.asarray(points, float)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not len(pairs) or not np.isfinite(pairs).all():
        raise SrrError(f"'{name}' takes rows of (row, column), all finite.")
    if (np.abs(pairs / shape - 0.5) > 1.5).any():
        grid = "input" if name == "box" else "output"
        raise SrrError(f"'{name}' lies far outside the image: count in {grid} pixels.")
    return as_points(pairs)


def _boxed(mean: Array, box: Array) -> list[Array]:
    """Return the mean shape in the middle of a box, which may be tight or loose."""
    centred = as_points(mean - (mean.min(0) + mean.max(0)) / 2)
    size = np.sqrt(np.prod(np.ptp(box, axis=0) / np.ptp(mean, axis=0)))
    return [as_points(box.mean(0)) + share * size * centred for share in (1, 0.75, 0.55)]

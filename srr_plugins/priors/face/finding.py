"""Finds the objects in a plane, fits each, and keeps those that the pixels support."""

import math
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from srr_core import Array, Extra, SrrError
from srr_plugins.blocks import read_plane
from srr_plugins.landmarks import given_points
from srr_plugins.priors.face.cascade import MAX_PIXELS
from srr_plugins.priors.face.detection import Window, detect
from srr_plugins.priors.face.fitting import (
    MAX_SUPPORT,
    DivergedError,
    fit_coarse,
    reconstructed,
    refine,
    support,
)
from srr_plugins.priors.face.model import Model
from srr_plugins.priors.face.shapes import as_pairs, as_points, extent, is_shape
from srr_plugins.priors.face.texture import Posterior
from srr_plugins.priors.face.view import ViewSource

MAX_SCATTER, _SCATTER_COST = 0.05, 120
_THRESHOLD = 6.5  # for the support, plus the detector's votes or a user's box, less the scatter
_BOX_CREDIT, _LANDMARK_CREDIT = 1.5, 3.5
_FREE_TRIES = 4  # failed fits, past which the threshold rises: many tries find a face in anything
_MAX_BATCH = 16


class Finder:
    """Fits one model to one plane. Each `at_` or `in_` method hands its fits to `use`.

    A fit holds megabytes, so only its landmarks and coefficients are kept.
    """

    def __init__(
        self,
        model: Model,
        plane: ViewSource,
        steps: int,
        use: Callable[[Posterior, ViewSource], object],
    ) -> None:
        self._model, self._plane, self._steps, self._use = model, plane, steps, use
        self.found: list[Array] = []
        self._textures: list[Array] = []
        self._middles, self._extents = np.empty(0, complex), np.empty(0)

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
            with suppress(DivergedError):
                view = self._plane.view(shape, MAX_PIXELS)
                if support(self._model.appearance, view, shape) + _LANDMARK_CREDIT > _THRESHOLD:
                    self._keep(refine(self._model.appearance, view, shape, 0))
        return len(shapes)

    def in_boxes(self, boxes: Array | Path) -> int:
        """Fit one object between each two corners, in input pixels. Returns how many boxes."""
        grid, mean = self._plane.grid, as_pairs(self._model.appearance.mean)
        corners = as_pairs(_given(boxes, grid.shape, "box")) * grid.scale + grid.offset
        if len(corners) % 2 or not (corners[::2] - corners[1::2]).all():
            raise SrrError("A box is two opposite corners, as [[top, left], [bottom, right]].")
        for box in corners.reshape(-1, 2, 2):
            if fit := self._best(_boxed(mean, box), _BOX_CREDIT):
                self._keep(fit)
        return len(corners) // 2

    def in_image(self) -> None:
        """Fit one object that fills the image, or lies where it did in the training images."""
        sides = np.array(self._plane.grid.fine_shape)
        usual = as_points(as_pairs(self._model.in_image) * sides - 0.5)
        filling = _boxed(as_pairs(self._model.appearance.mean), np.array([0 * sides, sides]) - 0.5)
        if fit := self._best([usual, *filling], 0):
            self._keep(fit)

    def in_windows(self) -> None:
        """Fit wherever the face detector responds."""
        grid, observation = self._plane.grid, self._plane.observation
        if not len(self._model.in_window):
            raise SrrError(
                "This model was trained as 'aam': use it with that prior, or give a box."
            )
        each, failed = observation.map, 0

        def guess(window: Window) -> Array:
            middle = complex(*grid.offset) + window.centre
            return np.asarray(middle + window.turn * self._model.in_window)

        def fitted(window: Window) -> Posterior | None:
            penalty = 0.8 * math.log(max(failed / _FREE_TRIES, 1))
            return self._best([guess(window)], 1.5 * math.log1p(window.votes) - penalty)

        # The more fits have failed, the more votes a window needs. Faces mostly get 10 to 40, and
        # clutter 1 or 2.
        windows = (
            window
            for window in detect(read_plane(observation)[0], grid.scale, each)
            if window.votes**3 + _FREE_TRIES > failed and not self._taken(guess(window))
        )
        # In clutter, several are fitted at once. How many does not depend on the threads.
        while batch := list(islice(windows, min(1 + failed // _FREE_TRIES, _MAX_BATCH))):
            for fit in list(each(fitted, batch)):
                failed += not fit
                if fit and not self._taken(fit.operator.points):
                    self._keep(fit)

    def extras(self) -> dict[str, Extra]:
        """Return the landmarks of all objects, and their coefficients in standard deviations."""
        subspaces = self._model.subspaces
        table: dict[str, list[object]] = {"object": [], "subspace": [], "index": [], "value": []}
        for number, (points, texture) in enumerate(zip(self.found, self._textures, strict=True)):
            shape = self._model.appearance.shape_coefficients(points)
            joint = np.r_[shape, texture] @ subspaces.joint_axes / subspaces.joint_spreads
            for name, values in (("shape", shape), ("texture", texture), ("joint", joint)):
                table["object"] += [number] * len(values)
                table["subspace"] += [name] * len(values)
                table["index"] += range(len(values))
                table["value"] += values.tolist()
        landmarks = Extra("points", as_pairs(np.concatenate(self.found)))
        return {"landmarks": landmarks, "coefficients": Extra("table", table)}

    def _best(self, guesses: list[Array], credit: float) -> Posterior | None:
        """Follow the guess whose restarts agree best, and fit it if the pixels support that."""
        model, fits = self._model, []
        most_scatter = min(MAX_SCATTER, (MAX_SUPPORT + credit - _THRESHOLD) / _SCATTER_COST)
        for guess in guesses:
            with suppress(DivergedError):
                fits.append(fit_coarse(model, self._plane, guess, most_scatter))
        for landmarks, scatter in sorted(fits, key=lambda fit: fit[1]):
            with suppress(DivergedError):
                coarse = reconstructed(model, self._plane, landmarks)
                points = coarse.points(coarse.coupled()[0])
                threshold = _THRESHOLD - credit + _SCATTER_COST * scatter
                if (
                    self._taken(points)
                    or support(model.appearance, coarse.view, points) < threshold
                ):
                    return None
                anchor = coarse.shape_evidence.precision
                return refine(model.appearance, coarse.view, points, self._steps, anchor)
        return None

    def _keep(self, fit: Posterior) -> None:
        points = fit.operator.points
        self.found.append(points)
        self._textures.append(self._model.appearance.texture_coefficients(fit.texture))
        self._middles = np.append(self._middles, points.mean())
        self._extents = np.append(self._extents, extent(points))
        self._use(fit, self._plane)

    def _taken(self, points: Array) -> bool:
        """Return whether an object that was already found lies here."""
        apart = np.abs(self._middles - points.mean())
        return bool(np.any(apart < 0.5 * np.maximum(self._extents, extent(points))))


def _given(points: Array | Path, shape: tuple[int, ...], name: str) -> Array:
    pairs = given_points(points, shape, name)
    if (np.abs(pairs / shape - 0.5) > 1.5).any():
        grid = "input" if name == "box" else "output"
        raise SrrError(f"'{name}' lies far outside the image: count in {grid} pixels.")
    return as_points(pairs)


def _boxed(mean: Array, box: Array) -> list[Array]:
    """Return the mean shape in the middle of a box, which may be tight or loose."""
    centred = as_points(mean - (mean.min(0) + mean.max(0)) / 2)
    size = np.sqrt(np.prod(np.ptp(box, axis=0) / np.ptp(mean, axis=0)))
    return [as_points(box.mean(0)) + share * size * centred for share in (1, 0.75, 0.55)]

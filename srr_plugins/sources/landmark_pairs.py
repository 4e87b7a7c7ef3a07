"""A rough warp from landmarks that the user placed on both images."""

from __future__ import annotations

import csv
import os
from pathlib import Path

import numpy as np
from scipy.interpolate import RBFInterpolator

from srr_core import Array, Points, SrrError
from srr_plugins.landmarks import read_landmarks
from srr_plugins.sources.warp import inside, interpolate

_COLUMNS = "row", "column", "reference_row", "reference_column"
_MOST_LANDMARKS = 2000


def read_pairs(path: Path) -> tuple[Array, Array]:
    """Return the points on the input and on the reference, from a CSV file of four columns."""
    try:
        lines = path.read_text("utf-8-sig", "replace").strip().splitlines() or [""]
        # Spreadsheets save the same table with other separators.
        table = csv.reader(lines, delimiter=max(",;\t", key=lines[0].count))
        header, *rows = ([cell.strip().lower() for cell in row] for row in table)
    except (OSError, csv.Error) as error:
        raise SrrError(f"{path.name} cannot be read: {error}.") from None
    if any(header.count(name) != 1 for name in _COLUMNS):
        raise SrrError(f"{path.name} must be UTF-8 text with the header {','.join(_COLUMNS)}.")
    pairs = []
    for number, row in enumerate(rows, 2):
        if not any(row):
            continue
        try:
            cells = dict(zip(header, row, strict=True))
            pairs.append([float(cells[name].replace(",", ".")) for name in _COLUMNS])
        except ValueError:
            raise SrrError(
                f"{path.name}: line {number} must give a number in each column."
            ) from None
    here, there = np.hsplit(np.reshape(pairs, (-1, 4)), 2)
    return here, there


def landmarks(points: Points, shape: tuple[int, ...], image: str | None, field: str) -> Array:
    """Return the checked points of one image, which has this shape and perhaps a file name."""
    if isinstance(points, str | os.PathLike):
        points = read_landmarks(points, shape, image)
    points = np.asarray(points, float)
    if points.ndim != 2 or points.shape[1] != 2 or not np.isfinite(points).all():
        raise SrrError(f"{field} must be rows of (row, column), all finite, not {points.shape}.")
    if not 3 <= len(points) <= _MOST_LANDMARKS:
        raise SrrError(f"{field} holds {len(points)} landmarks. Give from 3 to {_MOST_LANDMARKS}.")
    if np.linalg.svd(points - points.mean(0), compute_uv=False)[1] < 0.5:
        raise SrrError(f"{field} all lie on one line. Add a landmark beside it.")
    if inside(points.T, shape).mean() < 0.75:
        raise SrrError(
            f"Many of {field} lie outside their image of {shape[0]} x {shape[1]}. "
            "Give them as (row, column), in that image's own pixels."
        )
    return points


def through(here: Array, there: Array, pixels: Array) -> Array:
    """Return where a thin-plate spline from `here` to `there` takes a lattice of `pixels`."""
    if len(here) != len(there):
        raise SrrError(
            f"There are {len(here)} points but {len(there)} reference_points. "
            "Give the same landmarks in the same order."
        )
    # The smoothing allows for clicks that are a little off, and for points that coincide.
    spline = RBFInterpolator(here, there, smoothing=10)
    step = max(min(pixels.shape[1:]) // 100, 1)
    knots = pixels[:, ::step, ::step]
    mapped = spline(knots.reshape(2, -1).T).T.reshape(knots.shape)
    return np.array([interpolate(part, *(pixels - pixels[:, :1, :1]) / step) for part in mapped])

"""Where faces may be. This is the only part of the package that knows of faces.

It runs the cascade of local binary patterns that scikit-image bundles, with a compiled loop of its
own, which is fast enough to search three angles and says how many windows agree.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from xml.etree import ElementTree

import numpy as np
from scipy import ndimage

from srr_core import Array, compiled
from srr_plugins.face.mesh import lattice, sample

_WINDOW = 24  # the side that the cascade was trained on
_SMALLEST = 13.5  # input pixels across the smallest window
_PER_OCTAVE = 4
_ROLLS = 0, -0.4, 0.4
_BLOCK = 256
_PROMISING = 3  # stages after which a window's neighbours are tried as well


@dataclass(frozen=True)
class Window:
    """A square that may hold a face: the point `u` of a unit square lies at `centre + turn * u`."""

    centre: complex
    turn: complex
    votes: int


def detect(image: Array, scale: tuple[float, float] = (1, 1)) -> list[Window]:
    """Return likely windows, best first, in a plane whose pixels lie `scale` apart."""
    level = ndimage.gaussian_filter((image - image.mean()).astype(np.float32), 0.5)
    sides, pitch = np.array(image.shape) * scale, np.array(scale, float)
    centres, turns = [], []
    for index in itertools.count():
        side = _SMALLEST * max(scale) * 2 ** (index / _PER_OCTAVE)
        if side > 1.25 * sides.min() or min(level.shape) < 2:
            break
        if side / _WINDOW > 2 * pitch.max():
            level, pitch = ndimage.gaussian_filter(level, 0.9)[::2, ::2].copy(), 2 * pitch
        for roll in _ROLLS:
            for found in _search(level, pitch, side / _WINDOW * np.exp(1j * roll)):
                centres += found.tolist()
                turns += [side * np.exp(1j * roll)] * len(found)
    return _merged(np.array(centres, complex), np.array(turns, complex))


def _search(level: Array, pitch: Array, step: complex) -> Iterator[Array]:
    """Yield the centres of the windows that pass, on a lattice whose rows lie `step` apart."""
    far = (np.array(level.shape) - 1) * pitch
    corners = np.array([0, far[0], 1j * far[1], complex(*far)]) / step
    border = 3  # a tight crop cuts into the window
    top, left = math.floor(corners.real.min()) - border, math.floor(corners.imag.min()) - border
    bottom, right = int(corners.real.max()) + border + 2, int(corners.imag.max()) + border + 2
    for row, col in itertools.product(
        range(top, bottom - _WINDOW + 1, _BLOCK), range(left, right - _WINDOW + 1, _BLOCK)
    ):
        shape = min(_BLOCK + _WINDOW - 1, bottom - row), min(_BLOCK + _WINDOW - 1, right - col)
        places = ((lattice(shape) + complex(row, col)) * step).astype(np.complex64)
        middles = places[_WINDOW // 2 : 1 - _WINDOW // 2, _WINDOW // 2 : 1 - _WINDOW // 2]
        room = _WINDOW / 3 * abs(step)
        wanted = (np.abs(middles.real - far[0] / 2) < far[0] / 2 - room) & (
            np.abs(middles.imag - far[1] / 2) < far[1] / 2 - room
        )
        if wanted.any():
            block = sample(level, places.real / pitch[0] + 1j * (places.imag / pitch[1]))
            sums = np.pad(block.cumsum(0, float).cumsum(1), ((1, 0), (1, 0)))
            yield middles[_passing(sums, wanted, *_cascade())] - step * (0.5 + 0.5j)


def _merged(centres: Array, turns: Array) -> list[Window]:
    """Average windows that nearly coincide."""
    from scipy.spatial import KDTree

    pairs = np.c_[centres.real, centres.imag]
    near = KDTree(pairs).query_ball_point(pairs, 0.2 * np.abs(turns)) if len(pairs) else []
    groups = [
        np.array(group)[np.abs(np.log(np.abs(turns[group] / turn))) < 0.4]
        for group, turn in zip(near, turns, strict=True)
    ]
    free, windows = np.ones(len(centres), bool), []
    for index in np.argsort([-len(group) for group in groups], kind="stable"):
        if free[index]:
            group = groups[index][free[groups[index]]]
            free[group] = False
            turn = np.exp(np.log(turns[group]).mean())
            windows.append(Window(complex(centres[group].mean()), complex(turn), len(group)))
    return sorted(windows, key=lambda window: -window.votes)


@cache
def _cascade() -> tuple[Array, Array, Array, Array]:
    """Return each test's cell and its score for each pattern, and each stage's end and bar."""
    from skimage.data import lbp_frontal_face_cascade_filename

    tree = ElementTree.parse(lbp_frontal_face_cascade_filename())

    def numbers(name: str) -> Array:
        return np.array([(node.text or "").split() for node in tree.iter(name)], float)

    nodes, leaves = numbers("internalNodes").astype(np.int64), numbers("leafValues")
    patterns = np.arange(256)
    members = nodes[:, 3:][:, patterns >> 5] >> (patterns & 31) & 1
    ends = np.cumsum([len(stage) for stage in tree.iter("weakClassifiers")])
    return (
        numbers("rect").astype(np.int64)[nodes[:, 2]],
        np.where(members, leaves[:, :1], leaves[:, 1:]),
        ends,
        numbers("stageThreshold").ravel() - 1e-5,
    )


@compiled
def _passing(
    sums: Array, wanted: Array, cells: Array, scores: Array, ends: Array, bars: Array
) -> Array:
    height, width = wanted.shape
    passed = np.zeros((height, width), np.bool_)
    for top in range(0, height, 2):
        for left in range(0, width, 2):
            for turn in range(4):
                row, col = top + turn // 2, left + turn % 2
                if row < height and col < width and wanted[row, col]:
                    stages = _stages(sums, row, col, cells, scores, ends, bars)
                    passed[row, col] = stages == len(ends)
                    if turn == 0 and stages < _PROMISING:
                        break
    return passed


@compiled
def _stages(
    sums: Array, row: int, col: int, cells: Array, scores: Array, ends: Array, bars: Array
) -> int:
    test = 0
    for stage in range(len(ends)):
        total = 0.0
        while test < ends[stage]:
            x, y, w, h = col + cells[test, 0], row + cells[test, 1], cells[test, 2], cells[test, 3]
            middle, pattern = _area(sums, y + h, x + w, h, w), 0
            # Clockwise from the top left, which gives the highest bit.
            for i, j in ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0)):
                pattern = 2 * pattern + (_area(sums, y + i * h, x + j * w, h, w) >= middle)
            total += scores[test, pattern]
            test += 1
        if total < bars[stage]:
            return stage
    return len(ends)


@compiled
def _area(sums: Array, row: int, col: int, height: int, width: int) -> float:
    top, left = np.uint64(row), np.uint64(col)
    bottom, right = np.uint64(row + height), np.uint64(col + width)
    return float(sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left])

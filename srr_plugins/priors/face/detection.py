"""Where faces may be. This is the only part of the package that knows of faces.

It runs the cascade of local binary patterns that scikit-image bundles. `skimage.feature.Cascade`
takes three times as long for one angle as this loop for three, and does not count the votes.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from xml.etree import ElementTree

import numpy as np
from scipy import ndimage

from srr_core import Array, compiled
from srr_plugins.priors.face.mesh import interpolated, lattice

_WINDOW = 24  # the side that the cascade was trained on
_SMALLEST = 13.5  # input pixels across the smallest window
_PER_OCTAVE = 4
_ROLLS = 0, -0.4, 0.4
_BLOCK = 192  # windows along the side of a block, whose sums stay in the cache
_STRIDE = _BLOCK + _WINDOW
_u = np.uint64
_PROMISING = 3  # stages after which a window's neighbours are tried as well


@dataclass(frozen=True)
class Window:
    """A square that may hold a face: the point `u` of a unit square lies at `centre + turn * u`."""

    centre: complex
    turn: complex
    votes: int


def detect(
    image: Array, scale: tuple[float, ...] = (1, 1), each: Callable[..., Iterable[Array]] = map
) -> list[Window]:
    """Return likely windows, best first, in a plane whose pixels lie `scale` apart.

    `each` does as `map`, perhaps on several threads.
    """
    centres, turns = [], []
    for level, pitch, side in _levels(image, scale):
        for roll in _ROLLS:
            turn = side * np.exp(1j * roll)
            rows, cols = _span(level, pitch, turn / _WINDOW)
            strip = partial(_search, level, pitch, turn / _WINDOW, rows, cols)
            for found in each(strip, range(*rows, _BLOCK)):
                centres += found.tolist()
                turns += [turn] * len(found)
    return _merged(np.array(centres, complex), np.array(turns, complex))


def _levels(image: Array, scale: tuple[float, ...]) -> Iterator[tuple[Array, Array, float]]:
    """Yield each side of a window, with the image shrunk to suit it and its pixels' distance."""
    level = ndimage.gaussian_filter((image - image.mean()).astype(np.float32), 0.5)
    sides, pitch = np.array(image.shape) * scale, np.array(scale, float)
    for index in itertools.count():
        side = _SMALLEST * max(scale) * 2 ** (index / _PER_OCTAVE)
        if side > 1.25 * sides.min() or min(level.shape) < 2:
            return
        if side / _WINDOW > 2 * pitch.max():
            level, pitch = ndimage.gaussian_filter(level, 0.9)[::2, ::2].copy(), 2 * pitch
        yield level, pitch, side


def _span(level: Array, pitch: Array, step: complex) -> list[tuple[int, int]]:
    """Return the range of windows' top left corners, on a lattice whose rows lie `step` apart."""
    height, width = (np.array(level.shape) - 1) * pitch
    corners = np.array([0, height, 1j * width, complex(height, width)]) / step
    border = 3  # a tight crop cuts into the window
    return [
        (math.floor(axis.min()) - border, int(axis.max()) + border + 3 - _WINDOW)
        for axis in (corners.real, corners.imag)
    ]


def _search(
    level: Array, pitch: Array, step: complex, rows: tuple[int, int], cols: tuple[int, int],
    top: int,
) -> Array:  # fmt: skip
    """Return the centres of the windows that pass, in the strip of blocks from the row `top`."""
    sums, found = np.zeros(_STRIDE**2), [np.empty(0, complex)]
    middle = complex(*(np.array(level.shape) - 1) * pitch) / 2
    corners, scores, ends, thresholds = _cascade()

    def within(windows: Array, room: float) -> Array:
        """Keep the windows whose centres lie `room` points of the lattice inside the image."""
        apart = (windows + _WINDOW / 2 * (1 + 1j)) * step - middle
        inward = np.minimum(middle.real - np.abs(apart.real), middle.imag - np.abs(apart.imag))
        return np.asarray(windows[inward > room * abs(step)])

    def passing(windows: Array, stages: int) -> Array:
        starts = ((windows.real - top) * _STRIDE + windows.imag - left).astype(np.uint64)
        return np.asarray(
            windows[_passing(sums, starts, corners, scores, ends[:stages], thresholds)]
        )

    for left in range(*cols, _BLOCK):
        height = (min(_BLOCK, rows[1] - top) + 1) // 2
        width = (min(_BLOCK, cols[1] - left) + 1) // 2
        windows = within(2 * lattice((height, width)) + complex(top, left), _WINDOW / 3 - 1.5)
        if len(windows):
            _integrate(level, pitch, step, complex(top, left), 2 * height, 2 * width, sums)
            windows = passing(windows, _PROMISING)[:, None] + [0, 1, 1j, 1 + 1j]
            found.append(passing(within(windows, _WINDOW / 3), len(ends)))
    return np.asarray((np.concatenate(found) + (_WINDOW - 1) / 2 * (1 + 1j)) * step)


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
    """Return the tests' corners and scores by pattern, and each stage's end and threshold."""
    from skimage.data import lbp_frontal_face_cascade_filename

    tree = ElementTree.parse(lbp_frontal_face_cascade_filename())

    def numbers(name: str) -> Array:
        return np.array([(node.text or "").split() for node in tree.iter(name)], float)

    nodes, leaves = numbers("internalNodes").astype(np.int64), numbers("leafValues")
    patterns = np.arange(256)
    members = nodes[:, 3:][:, patterns >> 5] >> (patterns & 31) & 1
    ends = np.cumsum([len(stage) for stage in tree.iter("weakClassifiers")])
    # A test has 3 x 3 cells. Their corners are offsets into a block's flattened sums.
    left, top, width, height = numbers("rect")[nodes[:, 2]].T[..., None]
    y, x = np.divmod(np.arange(16), 4)
    return (
        ((top + y * height) * _STRIDE + left + x * width).astype(np.uint64).reshape(-1, 4, 4),
        np.where(members, leaves[:, :1], leaves[:, 1:]),
        ends,
        numbers("stageThreshold").ravel() - 1e-5,
    )


@compiled
def _integrate(
    level: Array, pitch: Array, step: complex, first: complex, height: int, width: int, sums: Array
) -> None:
    """Sample a block of the lattice, and sum what lies above and left of each of its points."""
    y, x = 1 / pitch[0], 1 / pitch[1]
    for i in range(height + _WINDOW - 1):
        total = 0.0
        for j in range(width + _WINDOW - 1):
            place = (first + complex(i, j)) * step
            total += interpolated(level, place.real * y, place.imag * x)
            sums[_u((i + 1) * _STRIDE + j + 1)] = sums[_u(i * _STRIDE + j + 1)] + total


@compiled
def _passing(
    sums: Array, starts: Array, corners: Array, scores: Array, ends: Array, thresholds: Array
) -> Array:
    """Return the indices of the windows at `starts` that pass the stages with these `ends`."""

    def cells(at: int, line: Array) -> tuple[float, float, float]:
        """Return the sums of all that lies above one line of a test, in its three columns."""
        a, b, c, d = sums[at + line[0]], sums[at + line[1]], sums[at + line[2]], sums[at + line[3]]
        return b - a, c - b, d - c

    alive, totals, count = np.arange(len(starts)), np.empty(len(starts)), len(starts)
    for stage in range(len(ends)):
        totals[:count] = 0
        for test in range(ends[stage - 1] if stage else 0, ends[stage]):
            first, second, third, fourth = corners[test]
            for k in range(count):
                at = starts[_u(alive[k])]
                p, q = cells(at, first), cells(at, second)
                r, s = cells(at, third), cells(at, fourth)
                middle = r[1] - q[1]
                # Clockwise from the top left, which gives the highest bit.
                pattern = 128 * (q[0] - p[0] >= middle) + 64 * (q[1] - p[1] >= middle)
                pattern += 32 * (q[2] - p[2] >= middle) + 16 * (r[2] - q[2] >= middle)
                pattern += 8 * (s[2] - r[2] >= middle) + 4 * (s[1] - r[1] >= middle)
                pattern += 2 * (s[0] - r[0] >= middle) + (r[0] - q[0] >= middle)
                totals[k] += scores[test, _u(pattern)]
        tried, count = count, 0
        for k in range(tried):
            alive[count] = alive[k]
            count += totals[k] >= thresholds[stage]
    return alive[:count]

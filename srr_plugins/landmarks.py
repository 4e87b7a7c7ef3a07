"""Reads landmark files: `.pts`, `.tem`, `.asf`, `.tps` and napari's points CSV."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Sequence
from pathlib import Path, PureWindowsPath
from typing import TypeAlias

import numpy as np

from srr_core import Array, SrrError

SUFFIXES = (".pts", ".tem", ".asf", ".tps", ".csv")
_LARGEST_FILE = 64 << 20
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?", re.ASCII)
_GROUPED = re.compile(r"[1-9]\d{0,2},\d{3}")

_Line: TypeAlias = tuple[int, str]
"""A line's number and its text."""


def read_landmarks(
    path: Path | str, shape: Sequence[int] | None = None, image: str | None = None
) -> Array:
    """Return the landmarks in a file as rows of (row, column), counted from 0.

    Parameters
    ----------
    path
        The file. Its suffix gives the format.
    shape
        The height and width of the image. `.asf` and `.tps` files cannot be read without them.
    image
        The image's file name, which picks its specimen from a `.tps` file of several.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise SrrError(f"{path.name} is no landmark file: use one of {', '.join(SUFFIXES)}.")
    if suffix == ".tps":
        return read_specimens(path).points(image, _needed(shape, path)[0])
    reader: Callable[[list[_Line]], Array] = _READERS[suffix]
    try:
        points = reader(_lines(path))
    except _Fault as fault:
        raise SrrError(f"{path.name}: {fault}") from None
    return points * _needed(shape, path) if suffix == ".asf" else points


class Specimens:
    """The records of a `.tps` file, by the stem of the image that each names."""

    def __init__(self, name: str, records: dict[str, list[list[_Line]]]) -> None:
        self._name, self._records = name, records

    def __contains__(self, image: str) -> bool:
        return _stem(image) in self._records

    def points(self, image: str | None, height: int) -> Array:
        """Return the landmarks of `image`, or of the file's only specimen."""
        found = self._records.get(_stem(image or ""), [])
        if not found and len(self._records) == 1 and (image is None or "" in self._records):
            (found,) = self._records.values()
        if len(found) != 1:
            wanted = f"IMAGE={image}" if image else "specimen"
            count = len(found) if image else sum(map(len, self._records.values()))
            raise SrrError(f"{self._name} must hold one {wanted}, but holds {count}.")
        (number, head), *body = found[0]
        try:
            points = _counted((number, head.partition("=")[2]), body)
        except _Fault as fault:
            raise SrrError(f"{self._name}: {fault}") from None
        # tpsDig marks a landmark that could not be placed as -1 -1.
        for index in np.flatnonzero((points == -1).all(1)):
            raise SrrError(f"{self._name}: line {body[index][0]} marks a missing point; place it.")
        points[:, 0] = height - points[:, 0]
        return points


def read_specimens(path: Path) -> Specimens:
    """Split a `.tps` file into its specimens, so that a long one is read only once."""
    records: list[list[_Line]] = []
    for line in _lines(path):
        if re.match(r"LM\s*=", line[1], re.IGNORECASE):
            records.append([])
        if records:
            records[-1].append(line)
    if not records:
        raise SrrError(f"{path.name} has no line LM=count: save two-dimensional points as UTF-8.")
    named: dict[str, list[list[_Line]]] = {}
    for record in records:
        keys = (text.partition("=") for _, text in record)
        names = [value.strip() for key, _, value in keys if key.strip().upper() == "IMAGE"]
        named.setdefault(_stem(names[0]) if names else "", []).append(record)
    return Specimens(path.name, named)


class _Fault(Exception):
    """What is wrong with a file, before its name is put in front."""


def _stem(image: str) -> str:
    return PureWindowsPath(image).stem.casefold()


def _needed(shape: Sequence[int] | None, path: Path) -> tuple[int, int]:
    if shape is None:
        raise SrrError(f"{path.name} depends on its image's size: give that, or use a .pts file.")
    return shape[0], shape[1]


def _lines(path: Path) -> list[_Line]:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise SrrError(f"{path.name} is over 64 MB, too large for a landmark file.")
        text = path.read_text("utf-8-sig", "replace")
    except OSError as error:
        raise SrrError(f"{path.name} cannot be read: {error.strerror}.") from None
    if "\0" in text:
        raise SrrError(f"{path.name} is not UTF-8 text: save it again as UTF-8.")
    lines = enumerate((line.strip() for line in text.split("\n")), 1)
    return [(number, line) for number, line in lines if line and line[0] != "#"]


def _point(line: _Line, cells: Sequence[str]) -> list[float]:
    if len(cells) != 2 or not all(_NUMBER.fullmatch(cell.strip()) for cell in cells):
        raise _Fault(f"line {line[0]} should give two coordinates, not {line[1][:40]!r}.")
    return [float(cell.replace(",", ".")) for cell in cells]


def _counted(head: _Line, body: list[_Line], cells: slice = slice(None)) -> Array:
    """Read as many lines of "x y" as `head` announces, and return them as (y, x)."""
    count = head[1].strip()
    if not re.fullmatch(r"[1-9][0-9]{0,6}", count):
        raise _Fault(f"line {head[0]} should give the number of points, not {count[:40]!r}.")
    rows = [line[1].split()[cells] for line in body[: int(count) + 1]]
    rows += [[]] * (len(rows) <= int(count))
    *wanted, after = rows
    points = [_point(line, row) for line, row in zip(body, wanted, strict=False)]
    more = len(after) == 2 and all(map(_NUMBER.fullmatch, after))
    if len(points) < int(count) or more:
        raise _Fault(
            f"line {head[0]} announces {count} points, but {'more' if more else 'fewer'} follow."
        )
    return np.array(points)[:, ::-1].copy()


def _tem(lines: list[_Line], cells: slice = slice(None)) -> Array:
    if not lines:
        raise _Fault("it is empty.")
    return _counted(lines[0], lines[1:], cells)


def _pts(lines: list[_Line]) -> Array:
    bare = [(number, text.strip("{} \t")) for number, text in lines]
    for index, (number, text) in enumerate(bare):
        if found := re.match(r"n_points\s*:(.*)", text, re.IGNORECASE):
            return _counted((number, found[1]), [line for line in bare[index + 1 :] if line[1]]) - 1
    raise _Fault("it has no line n_points: count.")


def _csv(lines: list[_Line]) -> Array:
    start = next((i for i, (_, text) in enumerate(lines) if re.search("(?i)axis.?0", text)), None)
    if start is None:
        raise _Fault("it has no column axis-0: save a Points layer from napari.")
    # Spreadsheets save the same table with other separators.
    separator = max(",;\t|", key=lines[start][1].count)
    lines = lines[start:]
    try:
        header, *rows = (
            next(csv.reader([text], delimiter=separator, skipinitialspace=True))
            for _, text in lines
        )
    except csv.Error as error:
        raise _Fault(f"{error}.") from None
    names = [re.sub(r"^axis.?(\d)$", r"axis-\1", name.strip().lower()) for name in header]
    axes = sorted(name for name in names if re.fullmatch(r"axis-\d", name))
    if len(axes) < 2 or len(set(axes)) < len(axes) or "shape-type" in names:
        raise _Fault("it needs the columns axis-0 and axis-1 of a Points layer, once each.")
    points = []
    for line, row in zip(lines[1:], rows, strict=True):
        if any(cell.strip() for cell in row[len(names) :]):
            raise _Fault(f"line {line[0]} has more cells than the header.")
        if any(cell.strip() for cell in row):
            cells = dict(zip(names, row, strict=False))
            if not _NUMBER.fullmatch(cells.get("index", "0").strip()):
                raise _Fault(f"line {line[0]} has no index, so it is no point: remove it.")
            if separator == "," and any(_GROUPED.fullmatch(cells.get(axis, "")) for axis in axes):
                raise _Fault(f"line {line[0]} has a comma that may mark thousands: remove it.")
            points.append(_point(line, [cells.get(axis, "") for axis in axes[-2:]]))
    if not points:
        raise _Fault("it holds no points.")
    return np.array(points)


_READERS: dict[str, Callable[[list[_Line]], Array]] = {
    ".pts": _pts,
    ".tem": _tem,
    ".asf": lambda lines: _tem(lines, slice(2, 4)),
    ".csv": _csv,
}

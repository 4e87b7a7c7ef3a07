"""Reads landmark files: `.pts`, `.tem`, `.asf`, `.tps` and napari's points CSV."""

import csv
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

import numpy as np

from srr_core import Array, Points, SrrError

SUFFIXES = (".pts", ".tem", ".asf", ".tps", ".csv")
_PAIR_COLUMNS = "row", "column", "reference_row", "reference_column"
_LARGEST_FILE = 64 << 20
_NUMBER = re.compile(r"[-+]?(\d{1,12}([.,]\d*)?|[.,]\d+)([eE](-\d{1,3}|\+?0*\d))?", re.ASCII)
_GROUPED = re.compile(r"[1-9]\d{0,2},\d{3}")

type _Line = tuple[int, str]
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
    with _naming(path.name):
        points = _READERS[suffix](_lines(path, suffix == ".csv"))
    return points * _needed(shape, path) if suffix == ".asf" else points


def given_points(
    points: Points, shape: Sequence[int], field: str, image: str | None = None
) -> Array:
    """Return the rows of (row, column) in a component's field, which holds an array or a file."""
    if isinstance(points, str | os.PathLike):
        return read_landmarks(points, shape, image)
    pairs = np.asarray(points, float)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not len(pairs) or not np.isfinite(pairs).all():
        raise SrrError(f"'{field}' takes rows of (row, column), all finite.")
    return pairs


def read_pairs(path: Path) -> list[Array]:
    """Return the points on the input and on the reference, from a CSV file of four columns."""
    with _naming(path.name):
        fault = _Fault(f"it needs the header {','.join(_PAIR_COLUMNS)}.")
        table = _Table(_lines(path, table=True), "reference_row", fault)
        if any(table.names.count(name) != 1 for name in _PAIR_COLUMNS):
            raise fault
        return [table.points(_PAIR_COLUMNS[:2]), table.points(_PAIR_COLUMNS[2:])]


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
        with _naming(self._name):
            points = _counted((number, head.partition("=")[2]), body)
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


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except (_Fault, csv.Error) as fault:
        raise SrrError(f"{name}: {fault}") from None


def _stem(image: str) -> str:
    return PureWindowsPath(image).stem.casefold()


def _needed(shape: Sequence[int] | None, path: Path) -> tuple[int, int]:
    if shape is None:
        raise SrrError(f"{path.name} depends on its image's size: give that, or use a .pts file.")
    return shape[0], shape[1]


def _lines(path: Path, table: bool = False) -> list[_Line]:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise SrrError(f"{path.name} is over 64 MB, too large for a landmark file.")
        text = path.read_text("utf-8-sig", "replace")
    except OSError as error:
        raise SrrError(f"{path.name} cannot be read: {error.strerror}.") from None
    if "\0" in text:
        raise SrrError(f"{path.name} is not UTF-8 text: save it again as UTF-8.")
    lines = enumerate((line.strip() for line in text.split("\n")), 1)
    # In a table, "#" also starts a spreadsheet's error values, such as #DIV/0! and #N/A.
    comment = re.compile(r"#(\s|$)" if table else "#")
    return [(number, line) for number, line in lines if line and not comment.match(line)]


def _point(line: _Line, cells: Sequence[str]) -> list[float]:
    if len(cells) != 2 or not all(_NUMBER.fullmatch(cell) for cell in cells):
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


class _Table:
    """The lines of a CSV file from its header on, which is the first that matches `mark`."""

    def __init__(self, lines: list[_Line], mark: str, fault: _Fault) -> None:
        start = next((i for i, line in enumerate(lines) if re.search(mark, line[1].lower())), None)
        if start is None:
            raise fault
        # Spreadsheets save the same table with other separators.
        self._separator = max(",;\t|", key=lines[start][1].count)
        self._body = lines[start + 1 :]
        names = (name.lower() for name in self._cells(lines[start]))
        self.names = [re.sub(r"^axis.?(\d)$", r"axis-\1", name) for name in names]

    def points(self, columns: Sequence[str]) -> Array:
        """Return the numbers in two columns."""
        points = []
        for line in self._body:
            if not any(row := self._cells(line)):
                continue
            if any(row[len(self.names) :]):
                raise _Fault(f"line {line[0]} has more cells than the header.")
            cells = dict(zip(self.names, row, strict=False))
            if not _NUMBER.fullmatch(cells.get("index", "0")):
                raise _Fault(f"line {line[0]} has no index, so it is no point: remove it.")
            pair = [cells.get(column, "") for column in columns]
            if self._separator == "," and any(map(_GROUPED.fullmatch, pair)):
                raise _Fault(f"line {line[0]} has a comma that may mark thousands: remove it.")
            points.append(_point(line, pair))
        if not points:
            raise _Fault("it holds no points.")
        return np.array(points)

    def _cells(self, line: _Line) -> list[str]:
        row = next(csv.reader([line[1]], delimiter=self._separator, skipinitialspace=True))
        return [cell.strip() for cell in row]


def _csv(lines: list[_Line]) -> Array:
    fault = _Fault("it needs the columns axis-0 and axis-1 of a napari Points layer, once each.")
    table = _Table(lines, "axis.?0", fault)
    axes = sorted(name for name in table.names if re.fullmatch(r"axis-\d", name))
    if len(axes) < 2 or len(set(axes)) < len(axes) or "shape-type" in table.names:
        raise fault
    return table.points(axes[-2:])


_READERS: dict[str, Callable[[list[_Line]], Array]] = {
    ".pts": _pts,
    ".tem": _tem,
    ".asf": lambda lines: _tem(lines, slice(2, 4)),
    ".csv": _csv,
}

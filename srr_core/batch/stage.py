"""The folder in which a streamed result grows, and the task that adds one chunk to it.

The folder holds bare arrays under another name than the result's, so no reader takes it for one.
"""

import contextlib
import errno
import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from srr_core.errors import SrrError
from srr_core.io.casting import stored_as
from srr_core.io.pyramid import Pyramid
from srr_core.io.writing import unfinished
from srr_core.pipeline.axes import Index
from srr_core.pipeline.lazy.chunks import Chunk, Layout

_FORMAT = 1


class Stage:
    """The unfinished run for one output. `identity` differs whenever its content would."""

    def __init__(self, output: Path, identity: str, overwrite: bool) -> None:
        self.home = unfinished(output)
        key = hashlib.sha256(f"{_FORMAT} {identity}".encode()).hexdigest()[:24]
        # A run that is replaced while it still goes on then writes into no other's arrays.
        self.folder = self.home / f"srr-{key}"
        self.done = self.folder / "done"
        self._others = [path for path in self.home.glob("srr-*") if path != self.folder]
        if not overwrite and any(any(path.glob("done/*")) for path in self._others):
            raise SrrError(
                f"{self.home} holds an unfinished run of another input or other settings; "
                "repeat that run, or discard it with --overwrite"
            )

    def begin(self) -> None:
        """Make the folder, in place of any other run's."""
        for path in self._others:
            shutil.rmtree(path)
        self.done.mkdir(parents=True, exist_ok=True)

    def publish(self, name: str, path: Path) -> None:
        """Give a finished subfolder its final place, which another may hold until then."""
        for leftover in (self.folder / name).rglob("*.partial"):  # Of writes that were killed.
            leftover.unlink()
        if path.exists():
            old = self.folder / f"{name}-replaced"
            shutil.rmtree(old, ignore_errors=True)
            path.rename(old)
        (self.folder / name).rename(path)

    def clear(self) -> None:
        """Remove the run's folder, and nothing that somebody else put beside it."""
        shutil.rmtree(self.folder)
        with contextlib.suppress(OSError):
            self.home.rmdir()


@dataclass(frozen=True)
class Sink:
    """Where the tasks of a run write. No two chunks share a file."""

    done: Path
    layout: Layout
    pyramids: Mapping[str, Pyramid]
    """By the name of the `Chunk`'s field that each holds."""
    top: int | None
    """Where the image's integers saturate, if below their type's limit."""

    def note_of(self, place: Index) -> Path:
        """Return the file that says that a chunk is done, and what was found in it."""
        return self.done / ".".join(map(str, place))


def write_chunk(sink: Sink, place: Index, solve: Callable[[], Chunk]) -> dict[str, Any]:
    """Solve and store one chunk, unless an earlier run did. Return what the report needs of it."""
    # After a power cut, a note may have reached the disk and its chunk not, so it is read back.
    with contextlib.suppress(Exception):  # Each codec reports damage in its own way.
        note: dict[str, Any] = json.loads(sink.note_of(place).read_bytes())
        if note["checksums"] == [pyramid.checksum(place) for pyramid in sink.pyramids.values()]:
            return note
    chunk = solve()
    dtype = sink.pyramids["image"].levels[0].dtype
    spans, scale, color = (
        sink.layout.fine(place),
        sink.layout.grid.scale,
        bool(sink.layout.axes.samples),
    )
    pixels, clipped = stored_as(chunk.image, dtype, sink.top, spans, scale, color)
    parts = vars(chunk) | {"image": pixels}
    note = {
        "tally": chunk.statistics,
        "notices": list(chunk.notices),
        "clipped": clipped * pixels.size,
        "gaps": bool(np.isnan(chunk.image.min())),
        "checksums": [],
    }
    with storing(sink.done.parent.parent):
        for name, pyramid in sink.pyramids.items():
            values = np.full_like(chunk.image, np.nan) if parts[name] is None else parts[name]
            note["checksums"].append(pyramid.put(place, values))
        sink.note_of(place).write_text(json.dumps(note))
    return note


@contextlib.contextmanager
def storing(path: Path) -> Iterator[None]:
    """Say plainly why `path` cannot be written."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise SrrError(
                f"the disk that holds {path} is full; make room and run the same command, "
                "which goes on from the finished chunks"
            ) from None
        raise SrrError(f"cannot write {path}: {error.strerror or error}") from error

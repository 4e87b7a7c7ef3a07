"""The files of one result: the image, its companions, and what they may replace."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from srr_core.batch.names import MEASUREMENTS, beside
from srr_core.batch.provenance import Stamp
from srr_core.context import Extra
from srr_core.errors import SrrError
from srr_core.io.finding import named_zarr
from srr_core.io.formats import split_name, writable_format
from srr_core.io.image_file import ImageFile
from srr_core.io.reading import record_of, stamp_of
from srr_core.io.writing import Guard, as_csv, check_free, storing, write_image, write_text
from srr_core.model.arrays import as_image

type Content = ImageFile | str | Callable[[Path, str], None]
"""An image, a table's text, or a function that writes a path with a stamp."""


@dataclass(frozen=True)
class Outputs:
    """Where a result goes. Its user must hold the lock of `path`."""

    path: Path
    stamp: Stamp
    overwrite: bool
    guard: Guard

    def ending(self, measurement: str) -> str:
        """Return how the name of the residual or the uncertainty ends."""
        if named_zarr(self.path):
            return f"{measurement}.ome.zarr"
        return measurement + (self.path.suffix if writable_format(self.path) else ".tif")

    def check(self, endings: Iterable[str]) -> None:
        """Refuse companions that would replace anything but those of an earlier result."""
        earlier = Stamp.parse(stamp_of(self.path))
        for ending in endings:
            self.guard.check([path := beside(self.path, ending)])
            if path.suffix == ".csv":  # A table has no stamp, and an equal one is left alone.
                continue
            found = record_of(path)
            if "recipe" in found and ending not in earlier.companions:
                raise SrrError(f"{path} is the result of another image; choose another name")
            again = Stamp.parse(found.get("stamp")).run == self.stamp.run
            check_free(path, self.overwrite or again, only_ours=True)

    def write(
        self, result: Content, companions: Mapping[str, Content], noticed: bool,
        heartbeat: Callable[[], object],
    ) -> tuple[Path, ...]:  # fmt: skip
        """Write the result last, so that its presence means that its companions are there."""
        self.check(companions)
        earlier = Stamp.parse(stamp_of(self.path))
        stamp = str(replace(self.stamp, companions=tuple(companions), noticed=noticed))
        paths = {beside(self.path, ending): ending for ending in companions}
        for path, content in (*zip(paths, companions.values(), strict=True), (self.path, result)):
            if isinstance(content, str):
                ours = paths[path] in earlier.companions
                if path.exists() and not ours and path.read_bytes() != content.encode():
                    raise SrrError(f"{path} exists and is no result of srr; move it")
                write_text(path, content, overwrite=True)
                continue
            if path == self.path and earlier.run:
                self._remove_companions(earlier, set(companions))
            if isinstance(content, ImageFile):
                write_image(path, replace(content, stamp=stamp), overwrite=True, progress=heartbeat)
            else:
                content(path, stamp)
        return (self.path, *paths)

    def _remove_companions(self, earlier: Stamp, kept: set[str]) -> None:
        """Remove what went with the earlier result, and would pass for a part of the new one."""
        # A stamp of 0.1.0 lists no companions.
        for ending in {*earlier.companions, *map(self.ending, MEASUREMENTS)} - kept:
            path = beside(self.path, ending)
            if path.suffix == ".csv" or Stamp.parse(stamp_of(path)).run == earlier.run:
                self.guard.check([path])
                with storing(path):
                    if path.is_dir():
                        from srr_core.io.staging import remove_zarr

                        remove_zarr(path)
                    else:
                        path.unlink(missing_ok=True)


def check_result(path: Path, overwrite: bool, why: str) -> None:
    """Refuse to write a result in place of anything but an earlier one."""
    check_free(path, overwrite, why, only_ours=True)
    found = record_of(path)
    if "recipe" not in found and len(found.get("stamp", "").split()) >= 4:
        stem = split_name(path)[0].rpartition(".")[0]
        raise SrrError(f"{path} goes with the result {stem}; choose another name")


def extra_files(made: ImageFile, extras: Mapping[str, Extra]) -> dict[str, Content]:
    """Return a file's ending and content for each of the prior's extras."""
    files: dict[str, Content] = {}
    for name, extra in extras.items():
        word = re.sub(r"\W+", "-", name)
        if extra.kind == "table":
            files[f"{word}.csv"] = _csv(extra.data)
        elif extra.kind == "points":  # As napari saves and opens a Points layer.
            axes = {f"axis-{axis}": column for axis, column in enumerate(extra.data.T)}
            files[f"{word}.csv"] = _csv({"index": range(len(extra.data)), **axes})
        else:
            files[f"{word}.tif"] = made.measurement(as_image(extra.data))
    return files


def _csv(columns: Mapping[str, Sequence[Any]]) -> str:
    return as_csv([list(columns), *zip(*columns.values(), strict=True)])

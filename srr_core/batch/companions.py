"""The files beside a result: its residual, its error bars, and the prior's extras."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from srr_core.batch.items import Settings
from srr_core.batch.names import beside
from srr_core.context import Extra
from srr_core.io.image_file import ImageFile
from srr_core.model.arrays import as_image
from srr_core.pipeline.result import Result


def companions(
    output: Path, coarse: ImageFile, fine: ImageFile, result: Result, settings: Settings
) -> Iterator[tuple[Path, ImageFile | str]]:
    """Yield each file that goes beside a result which is in memory."""
    if settings.residual:
        yield beside(output, "residual.tif"), coarse.measurement(result.residual)
    if result.uncertainty is not None:
        yield beside(output, "uncertainty.tif"), fine.measurement(result.uncertainty)
    yield from extra_files(output, fine, result.extras if settings.extras else {})


def extra_files(
    output: Path, fine: ImageFile, extras: Mapping[str, Extra]
) -> Iterator[tuple[Path, ImageFile | str]]:
    """Yield a file for each of the prior's extras."""
    for name, extra in extras.items():
        word = re.sub(r"\W+", "-", name)
        if extra.kind == "table":
            yield beside(output, f"{word}.csv"), _csv(extra.data)
        elif extra.kind == "points":  # As napari saves and opens a Points layer.
            axes = {f"axis-{axis}": column for axis, column in enumerate(extra.data.T)}
            yield beside(output, f"{word}.csv"), _csv({"index": range(len(extra.data)), **axes})
        else:
            yield beside(output, f"{word}.tif"), fine.measurement(as_image(extra.data))


def _csv(columns: Mapping[str, Iterable[Any]]) -> str:
    def inert(cell: Any) -> Any:
        """Keep a spreadsheet from running text, such as a file's name, as a formula."""
        risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{cell}" if risky else cell

    text = io.StringIO()
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    csv.writer(text).writerows([inert(cell) for cell in row] for row in rows)
    return text.getvalue()

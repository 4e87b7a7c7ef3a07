"""Where each result of a batch goes, so that no two collide."""

import itertools
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from srr_core.io.finding import named_zarr
from srr_core.io.formats import INSTRUMENT_SUFFIXES, TIFF_SUFFIXES, plugin_format, split_name

MEASUREMENTS = ("residual", "uncertainty")
_CHANNEL_IN_NAME = re.compile(
    r"""
    (?<=_)w\d(?=[\dA-F]{8}-|[^\d]|$)    # MetaMorph, ImageXpress: A01_s1_w2
    | (?<![a-z])ch(?:annel)?[_ ]?\d+    # Harmony, Leica, Olympus: r01c01f01p01-ch2sk1
    | ^C\d(?=-)                         # Fiji: C2-cells
    | (?<=Z\d\d)C\d\d$                  # Yokogawa: T0001F001L01A01Z01C02
    | (?<=f\d\d)d\d$                    # Cellomics: A01f00d1
    | (?-i:(?<=[_\d])c\d)(?![\da-z])    # ZEN, NIS-Elements: cells_c2
    | (?<![a-z])(?:dapi|hoechst|e?[gcyr]fp|fitc|tritc|cy[357]|mcherry|brightfield)(?![a-z])
    """,
    re.IGNORECASE | re.VERBOSE,
)


def channel_in_name(path: Path) -> str:
    """Return the part of a name that says which channel a file holds, or nothing."""
    return "".join(_CHANNEL_IN_NAME.findall(split_name(path)[0])[-1:]).lower()


def beside(result: Path, ending: str) -> Path:
    """Return the name of a file that goes with `result`, such as cells.residual.tif."""
    return result.with_name(f"{split_name(result)[0]}.{ending}")


def result_paths(sources: Sequence[Path], tiff: Sequence[bool], folder: Path) -> list[Path]:
    """Name a result in `folder` for each source, as a TIFF where `tiff` says so and else a PNG.

    Results keep their sources' stems. If sources in different folders share one, all results go
    into subfolders like theirs. If sources in one folder do, the first to keep its format keeps
    the stem, and the others add their old suffix (a_jpg.png) and if need be a number. So does
    a.residual.tif beside a.tif, whose residual has that name.
    """
    stems = [split_name(source)[0] for source in sources]
    homes = [Path(os.path.abspath(source.parent)) for source in sources]  # noqa: PTH100
    places = {(_folded(stem), home) for stem, home in zip(stems, homes, strict=True)}
    folders = [folder] * len(sources)
    if len(places) > len({stem for stem, _ in places}):
        levels = zip(*(home.parts for home in homes), strict=False)
        common = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))
        folders = [folder.joinpath(*home.parts[max(common, 1) :]) for home in homes]
    suffixes = [_suffix(source, as_tiff) for source, as_tiff in zip(sources, tiff, strict=True)]
    wanted = [place / stem for place, stem in zip(folders, stems, strict=True)]
    demand = Counter(_folded(base) for base in wanted)
    taken = {f"{name}.{word}" for name in demand for word in MEASUREMENTS}
    paths = []
    for source, base, suffix in zip(sources, wanted, suffixes, strict=True):
        first, converted = str(base), not source.name.lower().endswith(suffix.lower())
        if _folded(base) in taken or (converted and demand[_folded(base)] > 1):
            first += f"_{source.suffix[1:]}"
        name, number = first, 1
        # A made-up name also avoids every name that another source has a better claim to.
        while _folded(name) in taken or (name != str(base) and _folded(name) in demand):
            number += 1
            name = f"{first}_{number}"
        taken.add(_folded(name))
        paths.append(Path(name + suffix))
    return paths


def _suffix(source: Path, tiff: bool) -> str:
    if named_zarr(source):
        return split_name(source)[1]
    if found := plugin_format(source):
        return found.suffixes[0] if found.write else ".ome.tif"
    if source.suffix.lower() in INSTRUMENT_SUFFIXES:
        return ".ome.tif"
    if not tiff:
        return ".png"
    return split_name(source)[1] if source.suffix.lower() in TIFF_SUFFIXES else ".tif"


def _folded(name: str | Path) -> str:
    """Return `name` as the file systems of macOS and Windows compare it."""
    return unicodedata.normalize("NFC", str(name)).casefold()

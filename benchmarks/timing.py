"""Time each prior, degradation, solver and source through the API, the command and the widget.

    xvfb-run -a -s "-screen 0 1400x900x24" python benchmarks/timing.py  # or on a real display

`--quick` takes about two minutes, and the whole half an hour. Each cell runs in a new process,
with Numba's cache full and the index of reference folders empty. Figures are saved as they come.
A run of some rows, sizes or interfaces replaces only those.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import timing_tables
from timing_cases import SIZES, TRAINED, components, is_quick, specials
from timing_inputs import make

FORMAT = 1
_HUNG = 600  # seconds after which a cell is given up
INTERFACES = ("API", "command", "widget")
_CHILD = Path(__file__).resolve().with_name("timing_cell.py")


def measure(folder, interface, arguments, empty=()):
    """Return one cell's figures. The variables in `empty` point to caches with nothing in them."""
    with tempfile.TemporaryDirectory() as scratch:
        caches = {name: f"{scratch}/{name}" for name in ("SRR_CACHE", *empty)}
        try:
            ended = subprocess.run(
                [sys.executable, _CHILD, interface, json.dumps(arguments)],
                cwd=folder,
                env=os.environ | caches | {"NAPARI_CONFIG": f"{scratch}/napari.yaml"},
                capture_output=True,
                text=True,
                timeout=_HUNG,
            )
        except subprocess.TimeoutExpired:
            return {"outcome": f"over {_HUNG}"}
    if not ended.stdout.endswith("}\n"):
        why = ended.stderr.strip().rpartition("\n")[2]
        return {"outcome": "failed", "why": f"status {ended.returncode}: {why}"}
    return json.loads(ended.stdout.splitlines()[-1]) | {"compiled": "Compiling" in ended.stderr}


def _cell(case, interface):
    arguments = {"image": case.image, "options": case.options, "once": case.once}
    return (case.row, case.size, interface), filter(None, (case.image, case.needs)), [arguments]


def expected(known, row, size):
    """Return the seconds that a row should take, going by the API at this size or the last."""
    for side in (size, SIZES[1]):
        if times := known.get((row, side, "API"), {}).get("wall"):
            return min(times) * (size / side) ** 2
    return 0


def cells(known):
    """Yield each cell's row, size and interface, the files that it needs, and what `measure` takes.

    The API goes first, and fills Numba's cache for the others. The largest inputs come last: the
    default prior, and then the quickest first, so that a time limit costs the fewest cells.
    """
    small, medium, large = map(components, SIZES)
    yield from (
        _cell(case, interface)
        for case in (*small, *medium, *specials())
        for interface in INTERFACES
    )
    first = {"image": "grey-256.png", "options": {"scale": 2}, "once": True}
    yield ("First use", 256, "command"), [first["image"]], [first, ["NUMBA_CACHE_DIR"]]
    for row, prior in TRAINED.items():
        lesson = {"prior": prior, "images": "references-512", "seconds": 5}
        yield (row, 512, "training"), [lesson["images"]], [lesson]
    default = large.pop(0)
    yield from (_cell(default, interface) for interface in INTERFACES)
    for interfaces in (INTERFACES[:1], INTERFACES[1:]):
        large.sort(key=lambda case: expected(known, case.row, case.size))
        yield from (_cell(case, interface) for case in large for interface in interfaces)


def run(known, given):
    """Measure the cells that the arguments choose, and save each."""
    start, filters = time.perf_counter(), (given.rows, given.sizes, given.interfaces)
    given.results.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        for key, needs, arguments in cells(known):
            if any(
                chosen and part not in chosen for part, chosen in zip(key, filters, strict=True)
            ):
                continue
            if given.quick and not is_quick(*key):
                continue
            if given.missing and "wall" in known.get(key, ()):
                continue
            if time.perf_counter() - start + expected(known, *key[:2]) > 60 * given.minutes:
                figures = known.get(key, {"outcome": "not run"})
            else:
                for name in needs:
                    make(Path(folder, name))
                figures = measure(folder, key[2], *arguments)
                if figures.get("compiled"):
                    figures = measure(folder, key[2], *arguments)
            known[key] = figures
            given.results.write_text(json.dumps({"format": FORMAT, "cells": list(known.items())}))
            said = figures.get("why") or timing_tables.cell(figures, "wall")
            print(f"{time.perf_counter() - start:5.0f} s", *key, said, sep=" | ", file=sys.stderr)


def main():
    """Run the chosen cells, and print all that are known."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    rows = dict.fromkeys(key[0] for key, _, _ in cells({}))
    parser.add_argument("--results", type=Path, default=Path("timing.json"))
    parser.add_argument("--rows", nargs="+", choices=rows, metavar="ROW", help="as in the tables")
    parser.add_argument("--sizes", nargs="+", type=int, help="sides of the input")
    parser.add_argument("--interfaces", nargs="+", choices=(*INTERFACES, "training"))
    parser.add_argument("--quick", action="store_true", help="each feature once, at one size")
    parser.add_argument("--missing", action="store_true", help="skip the cells that have a time")
    parser.add_argument("--minutes", type=float, default=30, help="skip what would end later")
    parser.add_argument("--print", action="store_true", help="run nothing")
    parser.add_argument("--cpu", action="store_true", help="print CPU time, not wall time")
    given = parser.parse_args()
    saved = json.loads(given.results.read_text()) if given.results.exists() else {"format": FORMAT}
    if saved.get("format") != FORMAT:
        parser.error(f"{given.results} has another format; name a new file")
    known = {tuple(key): figures for key, figures in saved.get("cells", ())}
    if not given.print:
        run(known, given)
    print(timing_tables.report(known, INTERFACES, "cpu" if given.cpu else "wall"))


if __name__ == "__main__":
    main()

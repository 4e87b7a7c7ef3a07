"""Microscope makers' files and FITS, through the libraries of the extra `formats`.

A format's module, and its library, are imported only when a file of that format is opened.
"""

import importlib
from functools import partial
from typing import Any

from srr_core import FileFormat

_INSTALL = 'pip install "napari-srr[formats]"'


def _call(module: str, function: str, *arguments: Any) -> Any:
    return getattr(importlib.import_module(f"{__name__}.{module}"), function)(*arguments)


def _format(name: str, module: str, *suffixes: str, writes: bool = False) -> FileFormat:
    write = partial(_call, module, "write") if writes else None
    return FileFormat(name, suffixes, partial(_call, module, "read"), write, _INSTALL)


FORMATS = [
    _format("CZI", "czi", ".czi"),
    _format("LSM", "lsm", ".lsm"),
    _format("ND2", "nikon", ".nd2"),
    _format("LIF", "lif", ".lif"),
    _format("DeltaVision", "deltavision", ".dv", ".r3d"),
    _format("MRC", "ccpem", ".mrc", ".mrcs"),
    _format("FITS", "fits", ".fits", ".fit", ".fts", ".fits.fz", ".fits.gz", writes=True),
]

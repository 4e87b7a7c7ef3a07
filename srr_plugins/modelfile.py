"""The file that holds a trained model: NumPy's zip of arrays, with a JSON header among them.

Nothing in it is ever unpickled.
"""

import json
import zipfile
import zlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from srr_core import Array, SrrError

FORMAT = 1
SHIPPED = Path(__file__).parent / "models"


def locate(model: str | Path, kind: str) -> Path:
    """Return the file of a shipped model of this kind, given its name, or of a user's own."""
    shipped = _shipped(kind)
    if isinstance(model, str) and model in shipped:
        return shipped[model]
    if not Path(model).is_file():
        names = ", ".join(sorted(shipped))
        raise SrrError(f"There is no model '{model}'. Give a model file, or one of: {names}.")
    return Path(model)


@cache
def _shipped(kind: str) -> dict[str, Path]:
    return {path.stem.removeprefix(f"{kind}-"): path for path in SHIPPED.glob(f"{kind}-*.npz")}


def save_model(
    path: Path, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    """Write a model, so that `path` is at all times either the old file or the whole new one."""
    text = json.dumps({"format": FORMAT, "kind": kind, **header})
    partial = path.with_name(f".{path.name}.partial")
    entries: dict[str, Any] = {"header": np.frombuffer(text.encode(), np.uint8), **arrays}
    try:
        with partial.open("wb") as file:
            np.savez_compressed(file, **entries)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def load_model(path: Path, kind: str, prefix: str = "") -> tuple[dict[str, Any], dict[str, Array]]:
    """Return a model's header, and those of its arrays whose names start with `prefix`."""
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as file:
            header = json.loads(file["header"].tobytes())
            version, found = int(header["format"]), header["kind"]
            arrays = {
                name.removeprefix(prefix): file[name] for name in file if name.startswith(prefix)
            }
    except (
        OSError,
        ValueError,
        KeyError,
        TypeError,
        EOFError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise SrrError(f"{path.name} is damaged, or is not a model file ({error}).") from error
    if version > FORMAT:
        raise SrrError(
            f"{path.name} has model format {version}, and this version reads up to {FORMAT}. "
            "Upgrade napari-srr."
        )
    if found != kind:
        raise SrrError(f"{path.name} is a {found} model, not a {kind} model.")
    arrays.pop("header", None)
    return header, arrays

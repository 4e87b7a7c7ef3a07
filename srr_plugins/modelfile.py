"""The file that holds a trained model: NumPy's zip of arrays, with a JSON header among them.

Nothing in it is ever unpickled.
"""

import json
import tempfile
import zipfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from srr_core import Array, SrrError

FORMAT = 1
MAX_BYTES = 1 << 30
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
    entries: dict[str, Any] = {"header": np.frombuffer(text.encode(), np.uint8), **arrays}
    with tempfile.TemporaryDirectory(".partial", ".", path.parent) as folder:
        np.savez_compressed(partial := Path(folder, "model.npz"), **entries)
        partial.replace(path)


def load_model(path: Path, kind: str, prefix: str = "") -> tuple[dict[str, Any], dict[str, Array]]:
    """Return a model's header, and those of its arrays whose names start with `prefix`."""
    try:
        with zipfile.ZipFile(path) as file:
            if sum(member.file_size for member in file.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to over {MAX_BYTES >> 30} GB")
            header = json.loads(_array(file, "header.npy").tobytes())
            version, found = int(header["format"]), header["kind"]
            arrays = {
                name.removeprefix(prefix).removesuffix(".npy"): _array(file, name)
                for name in file.namelist()
                if name.startswith(prefix) and name != "header.npy"
            }
    except Exception as error:  # zipfile, NumPy and json raise a dozen kinds between them.
        raise SrrError(f"{path.name} is damaged, or is not a model file ({error}).") from error
    if version > FORMAT:
        raise SrrError(
            f"{path.name} has model format {version}, and this version reads up to {FORMAT}. "
            "Upgrade napari-srr."
        )
    if found != kind:
        raise SrrError(f"{path.name} is a {found!s:.40} model, not a {kind} model.")
    return header, arrays


def _array(file: zipfile.ZipFile, name: str) -> Array:
    with file.open(name) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
    if array.dtype.kind not in "biufc":
        raise ValueError(f"{name!r:.40} holds no numbers")
    return array

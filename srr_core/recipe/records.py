"""How a recipe writes down components, files and arrays, and how it finds them again.

Small arrays are embedded. Files and large arrays are named by their hash, never by a local path.
"""

import hashlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from srr_core.component import Component
from srr_core.errors import SrrError
from srr_core.fields import Missing, parameters
from srr_core.model.arrays import is_lazy
from srr_core.recipe.choices import PerChannel
from srr_core.sum_prior import SumPrior

MAX_EMBEDDED = 129 * 129


def encode(value: Any) -> Any:
    """Return `value` as plain TOML data. TOML has no None, so keys that hold it are left out."""
    if type(value) is SumPrior:
        return encode(value.priors)
    if type(value) is PerChannel:
        return encode(value.parts)
    if is_lazy(value):
        return {"array_shape": list(value.shape)}
    if isinstance(value, Component):
        fields = {p.name: getattr(value, p.name) for p in parameters(type(value))}
        # Leaving None out would bring back a default that is something else.
        opened = [
            p.name
            for p in parameters(type(value))
            if fields[p.name] is None and p.default is not None
        ]
        return encode({"name": value.name, **fields, "left_open": opened or None})
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    if isinstance(value, Missing):
        return value.record
    if isinstance(value, Path):
        if value.is_dir():
            return {"directory": value.resolve().name}
        return {"file": value.name, "sha256": file_hash(value)}
    if isinstance(value, np.ndarray):
        if value.size <= MAX_EMBEDDED:
            return {"array": value.tolist(), "dtype": value.dtype.name}
        digest = hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()
        return {"array_shape": list(value.shape), "sha256": digest}
    return value.item() if isinstance(value, np.generic) else value


def decode(value: Any, folders: Sequence[Path], place: str) -> Any:
    """Undo `encode`, looking for files in `folders`. `place` names the value in messages."""
    if isinstance(value, list):
        return [decode(item, folders, place) for item in value]
    if not isinstance(value, dict):
        return value
    if "name" not in value:
        if "array" in value:
            try:
                return np.array(value["array"], value.get("dtype", float))
            except (ValueError, TypeError, OverflowError) as error:
                raise SrrError(f"the recipe's {place} is not a proper array: {error}") from error
        if "array_shape" in value:
            return Missing(
                f"the recipe's {place} was an array too large to store; give it again", value
            )
        if "file" in value or "directory" in value:
            return _find(value, folders, place)
    opened = dict.fromkeys(value.get("left_open", ()))
    return opened | {
        k: decode(v, folders, f"{place}.{k}") for k, v in value.items() if k != "left_open"
    }


def _find(record: dict[str, Any], folders: Sequence[Path], place: str) -> Path | Missing:
    name = str(record.get("file", record.get("directory")))
    test = Path.is_file if "file" in record else Path.is_dir
    found = [folder / name for folder in folders if test(folder / name)]
    for path in found:
        if "sha256" not in record or record["sha256"] == file_hash(path):
            return path
    fault = "has changed since the recipe was saved" if found else "is missing"
    fix = "Put the original beside the recipe, or give the file again."
    return Missing(f"the recipe's {place}, {name}, {fault}. {fix}", record)


def file_hash(path: Path) -> str:
    """Return a file's SHA-256."""
    try:
        status = path.stat()
        return _hash(path.resolve(), status.st_mtime_ns, status.st_size)
    except OSError as error:
        raise SrrError(f"cannot read {path}: {error.strerror}") from error


@lru_cache(64)
def _hash(path: Path, modified: int, size: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

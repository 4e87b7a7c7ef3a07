"""How a recipe writes down components, files and arrays, and how it finds them again.

Small arrays are embedded. Files and large arrays are named by their hash, never by a local path.
"""

import hashlib
import re
import stat
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from srr_core.component import Component
from srr_core.errors import SrrError
from srr_core.fields import Missing, UntrustedText, all_fields
from srr_core.model.arrays import is_lazy
from srr_core.recipe.choices import PerChannel
from srr_core.sum_prior import SumPrior

MAX_EMBEDDED = 129 * 129
MAX_LENGTH = 2**25
MAX_DEPTH = 16
_MAX_COUNTS = {",": 1_000_000, "=": 100_000, "[": 100_000}
# The parser's memory grows with the square of the number of parts in a dotted key.
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_LONG_KEY = re.compile(rf"^[ \t\[]*+(?:{_KEY_PART}[ \t]*+\.[ \t]*+){{{MAX_DEPTH}}}", re.MULTILINE)
_TOO_DEEP = f"the recipe is nested more than {MAX_DEPTH} deep"


def encode(value: Any) -> Any:
    """Return `value` as plain TOML data. TOML has no None, so keys that hold it are left out."""
    if type(value) is SumPrior:
        return encode(value.priors)
    if type(value) is PerChannel:
        return encode(value.parts)
    if isinstance(value, Component):
        return encode(_table(value))
    if isinstance(value, Mapping):
        return {_text(key): encode(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    if isinstance(value, Missing):
        return value.record
    if isinstance(value, Path):
        if value.is_dir():
            return {"directory": _text(value.resolve().name)}
        return {"file": _text(value.name), "sha256": file_hash(value)}
    if is_lazy(value):
        return {"array_shape": list(value.shape)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "buif":
        if value.size <= MAX_EMBEDDED:
            return {"array": value.tolist(), "dtype": value.dtype.name}
        digest = hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()
        return {"array_shape": list(value.shape), "sha256": digest}
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str):
        return _text(value)
    return value if isinstance(value, int | float | None) else _object_record(value)


def _table(component: Component) -> dict[str, Any]:
    fields = [(p, getattr(component, p.name)) for p in all_fields(type(component))]
    table = {p.name: value for p, value in fields if p.type != "object" or value is not p.default}
    # Leaving None out would bring back a default that is something else.
    unset = [p.name for p, value in fields if value is None and p.default is not None]
    return {"name": component.name, **table, "left_open": unset or None}


def _text(value: object) -> str:
    """Spell out what UTF-8 cannot hold, such as a file name's bytes in another encoding."""
    return str(value).encode(errors="backslashreplace").decode()


def _object_record(value: object) -> dict[str, str]:
    """Name a function or the like. The hash only tells whether two runs had the same one."""
    import cloudpickle

    try:
        digest = hashlib.sha256(cloudpickle.dumps(value)).hexdigest()
    except Exception:  # Each object refuses in its own way.
        digest = f"{id(value):x}"
    return {"object": getattr(value, "__qualname__", type(value).__name__), "sha256": digest}


def parse(text: str) -> dict[str, Any]:
    """Return the TOML of a recipe, or refuse quickly what no recipe would hold."""
    if len(text) > MAX_LENGTH or any(text.count(c) > most for c, most in _MAX_COUNTS.items()):
        raise SrrError("the recipe is too large; keep large arrays in files beside it")
    if _LONG_KEY.search(text):
        raise SrrError(_TOO_DEEP)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise SrrError(_TOO_DEEP) from None
    except ValueError as error:
        raise SrrError(f"the recipe is not valid TOML: {error}") from error


@dataclass(frozen=True)
class Decoder:
    """Undoes `encode`. The arguments are those of `Recipe.from_toml`."""

    folders: Sequence[Path]
    elsewhere: Sequence[Path]
    trusted: bool

    def decode(self, value: Any, place: str, depth: int = 0) -> Any:
        """Return what `value` stands for. `place` names it in messages."""
        if depth > MAX_DEPTH:
            raise SrrError(_TOO_DEEP)
        if isinstance(value, list):
            return [self.decode(item, place, depth + 1) for item in value]
        if isinstance(value, str):
            return value if self.trusted else self._untrusted(value)
        if isinstance(value, int) and value.bit_length() > 64:
            raise SrrError(f"the recipe's {place} holds a number of more than 64 bits")
        if not isinstance(value, dict):
            return value
        if "name" not in value and "array" in value:
            return _array(value, place)
        table = {key: self.decode(v, f"{place}.{key}", depth + 1) for key, v in value.items()}
        if "name" not in value:
            if "array_shape" in value or "object" in value:
                what = "a Python object" if "object" in value else "an array too large to store"
                return Missing(f"the recipe's {place} was {what}; give it again", value)
            if "file" in value or "directory" in value:
                return self._find(value, place)
        unset = table.pop("left_open", [])
        if not (isinstance(unset, list) and all(isinstance(key, str) for key in unset)):
            raise SrrError(f"the recipe's {place}.left_open must be a list of names")
        return dict.fromkeys(unset) | table

    def _untrusted(self, text: str) -> UntrustedText:
        made = UntrustedText(text)
        made.folders = self.folders
        return made

    def _find(self, record: dict[str, Any], place: str) -> Path | Missing:
        name, digest = str(record.get("file", record.get("directory"))), record.get("sha256")
        if self.trusted or (digest and "file" in record and Path(name).name == name):
            # Whoever knew a file's hash had the file, so finding it discloses nothing.
            paths = [_spelt_as(name, folder) for folder in (*self.folders, *self.elsewhere)]
        else:
            paths = [self._untrusted(name).path()]
        found = list(filter(Path.is_file if "file" in record else Path.is_dir, paths))
        for path in found:
            if digest is None or digest == file_hash(path):
                return path
        fault = "has changed since the recipe was saved" if found else "is missing"
        fix = "Put the original beside the recipe, or give the file again."
        return Missing(f"the recipe's {place}, {name:.200}, {fault}. {fix}", record)


def _spelt_as(name: str, folder: Path) -> Path:
    """Undo `_text` for a file's name."""
    return folder / re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda match: chr(int(match[1], 16)), name)


def _array(record: Mapping[str, Any], place: str) -> Any:
    try:
        dtype = record.get("dtype", "float64")
        if not re.fullmatch(r"bool|(u?int|float)\d*|[<>]?[uif]\d", dtype):
            raise ValueError("it must hold numbers")
        with np.errstate(over="raise"):
            return np.array(record["array"], dtype)
    except (ValueError, TypeError, ArithmeticError) as error:
        raise SrrError(f"the recipe's {place} is not a proper array: {error!s:.100}") from error


def file_hash(path: Path) -> str:
    """Return a file's SHA-256."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise SrrError(f"cannot read {path}: it is not an ordinary file")
        return _hash(path.resolve(), status.st_mtime_ns, status.st_size)
    except OSError as error:
        raise SrrError(f"cannot read {path}: {error.strerror}") from error


@lru_cache(64)
def _hash(path: Path, modified: int, size: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

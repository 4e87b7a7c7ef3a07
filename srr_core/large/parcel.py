"""What every task of a run needs, wrapped so that it travels to each worker once."""

import ctypes
import io
import os
import pickle
import platform
import socket
import tempfile
import threading
import uuid
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
import numpy as np

from srr_core.errors import SrrError
from srr_core.plugins import registry

_T = TypeVar("_T")
_OPENING = threading.Lock()
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


class Parcel[T]:
    """Holds `content`. Sent to another process, it stays sealed until a task opens it.

    So the scheduler needs no plugin, and a worker that lacks one can say which. `files` travel
    inside it. Any other path must be there for the worker too. It is never stored.
    """

    def __init__(self, content: _T, files: Collection[Path], versions: Mapping[str, str]) -> None:
        self.token = uuid.uuid4().hex
        self._content: _T | None = content
        self._files, self._sealed = set(files), b""
        packages = {name for name, _ in registry().origins.values()}
        self._versions = {name: version for name, version in versions.items() if name in packages}
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def open(self) -> _T:
        """Return the content."""
        with _OPENING:
            if self._content is None:
                self._content = self._unsealed()
                _keep_freed_memory()
            return self._content

    def _unsealed(self) -> _T:
        worker, installed = socket.gethostname(), dict(registry().origins.values())
        for name, version in self._versions.items():
            if installed.get(name, version) != version:
                raise SrrError(
                    f"a worker on {worker} has {name} {installed[name]}, and this run uses "
                    f"{version}; install the same version there"
                )
        self._folder = tempfile.TemporaryDirectory(prefix="srr-")
        try:
            content: _T = _Opener(self._sealed, Path(self._folder.name)).load()
        except (ImportError, AttributeError) as error:
            lacking = ", ".join(name for name in self._versions if name not in installed)
            what = f"the plugin {lacking}" if lacking else "code that this run uses"
            raise SrrError(
                f"a worker on {worker} lacks {what} ({error}); install it on every worker"
            ) from None
        return content

    def __getstate__(self) -> dict[str, Any]:
        if not self._sealed:
            buffer = io.BytesIO()
            _Sealer(buffer, self._files).dump(self._content)
            self._sealed = buffer.getvalue()
        return vars(self) | {"_content": None, "_files": set(), "_folder": None}

    def __dask_tokenize__(self) -> str:
        return self.token


def _keep_freed_memory() -> None:
    """Give a worker the limits that glibc would reach by itself, unless its owner chose others.

    Under dask's default, each of a tile's temporary arrays goes back to the system and is faulted
    in again, which takes half as long as solving.
    """
    if os.environ.get("MALLOC_TRIM_THRESHOLD_") == "65536" and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)


class _Sealer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, buffer: io.BytesIO, files: set[Path]) -> None:
        super().__init__(buffer)
        self._records = {path: (k, path.name, path.read_bytes()) for k, path in enumerate(files)}

    def persistent_id(self, value: object) -> object:
        if not isinstance(value, Path):
            return None
        # A worker has another working folder.
        return self._records.get(value) or (str(value.absolute()), value.exists())

    def reducer_override(self, value: Any) -> Any:
        if type(value) is np.ndarray and value.size and 0 in value.strides:
            # One mask that is spread over all planes would be sent once for each of them.
            once = value[tuple(slice(None if stride else 1) for stride in value.strides)]
            return np.broadcast_to, (once.copy(), value.shape)
        return super().reducer_override(value)


class _Opener(pickle.Unpickler):
    def __init__(self, sealed: bytes, folder: Path) -> None:
        super().__init__(io.BytesIO(sealed))
        self._folder = folder

    def persistent_load(self, record: tuple[Any, ...]) -> Path:
        if len(record) == 3:
            number, name, content = record
            path: Path = self._folder / f"{number}" / name
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content)
            return path
        path, existed = Path(record[0]), record[1]
        # Zarr would read a folder that is not there as zeros.
        if existed and not path.exists():
            raise SrrError(
                f"a worker on {socket.gethostname()} cannot see {path}; "
                "put it on a drive that all workers have, under the same path"
            )
        return path

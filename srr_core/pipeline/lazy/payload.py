"""What every task of a run needs, wrapped so that it travels to each worker once."""

import io
import pickle
import shutil
import socket
import tempfile
import threading
import uuid
import weakref
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from srr_core.errors import SrrError
from srr_core.plugins import registry

_OPENING = threading.Lock()


class Payload[T]:
    """Holds `content`. Sent to another process, it stays pickled until a task opens it.

    So the scheduler needs no plugin, and a worker that lacks one can say which. `files` travel
    inside it. Any other path must be there for the worker too. It is never stored.
    """

    def __init__(self, content: T, files: Collection[Path], versions: Mapping[str, str]) -> None:
        self.token = uuid.uuid4().hex
        self._content: T | None = content
        self._files, self._pickled = set(files), b""
        packages = {name for name, _ in registry().origins.values()}
        self._versions = {name: version for name, version in versions.items() if name in packages}

    def open(self) -> T:
        """Return the content."""
        with _OPENING:
            if self._content is None:
                self._content = self._unpickled()
            return self._content

    def _unpickled(self) -> T:
        worker, installed = socket.gethostname(), dict(registry().origins.values())
        for name, version in self._versions.items():
            if installed.get(name, version) != version:
                raise SrrError(
                    f"a worker on {worker} has {name} {installed[name]}, and this run uses "
                    f"{version}; install the same version there"
                )
        try:
            content: T = _Unpickler(self._pickled, self._folder).load()
        except (ImportError, AttributeError) as error:
            lacking = ", ".join(name for name in self._versions if name not in installed)
            what = f"the plugin {lacking}" if lacking else "code that this run uses"
            raise SrrError(
                f"a worker on {worker} lacks {what} ({error}); install it on every worker"
            ) from None
        return content

    def _folder(self) -> Path:
        """Return a new folder that lasts as long as this payload."""
        folder = tempfile.mkdtemp(prefix="srr-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)

    def __getstate__(self) -> dict[str, Any]:
        if not self._pickled:
            buffer = io.BytesIO()
            _Pickler(buffer, self._files).dump(self._content)
            self._pickled = buffer.getvalue()
        return vars(self) | {"_content": None, "_files": set()}

    def __dask_tokenize__(self) -> str:
        return self.token


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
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


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, new_folder: Callable[[], Path]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._new_folder = new_folder
        self._unpacked: dict[int, Path] = {}

    def persistent_load(self, record: tuple[Any, ...]) -> Path:
        if len(record) == 3:
            number, name, content = record
            if number not in self._unpacked:
                self._unpacked[number] = self._new_folder() / name
                self._unpacked[number].write_bytes(content)
            return self._unpacked[number]
        path, existed = Path(record[0]), record[1]
        # Zarr would read a folder that is not there as zeros.
        if existed and not path.exists():
            raise SrrError(
                f"a worker on {socket.gethostname()} cannot see {path}; "
                "put it on a drive that all workers have, under the same path"
            )
        return path

"""The networks of a model file, as ONNX Runtime sessions.

Nothing else in the project imports ONNX Runtime, so that its telemetry is always off.
"""

import os
import threading
from contextlib import nullcontext
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from srr_core import Array, SrrError
from srr_plugins.modelfile import load_model, locate

# Read once, when the library initialises. Without it, the library stores a device identifier
# and queues events for upload.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

_CPU, _DIRECTML = "CPUExecutionProvider", "DmlExecutionProvider"
_GPUS = ("CUDAExecutionProvider", _DIRECTML, "CoreMLExecutionProvider")
_OPENING = threading.Lock()


class Networks:
    """The networks of one model file, by name. Many threads may run them at once."""

    def __init__(self, path: Path, kind: str, device: str) -> None:
        self.header, graphs = load_model(path, kind, "graphs/")
        self._damaged = f"{path.name} is damaged: its networks do not load."
        provider = _gpu_provider() if device == "gpu" else _CPU
        # DirectML allows one call of `run` at a time.
        self._running = threading.Lock() if provider == _DIRECTML else nullcontext()
        try:
            self._sessions = {
                name: _session(graph.tobytes(), provider) for name, graph in graphs.items()
            }
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise SrrError(self._damaged if provider == _CPU else _unusable(provider)) from error
        # A provider whose libraries are missing is dropped with no more than a line in the log.
        if any(provider not in session.get_providers() for session in self._sessions.values()):
            raise SrrError(_unusable(provider))

    def __contains__(self, name: str) -> bool:
        return name in self._sessions

    def run(self, name: str, /, **inputs: Array) -> list[Array]:
        """Run one network on those of `inputs` that it reads."""
        session = self._sessions.get(name)
        if session is None or not all(i.name in inputs for i in session.get_inputs()):
            raise SrrError(self._damaged)
        with self._running:
            return list(session.run(None, {i.name: inputs[i.name] for i in session.get_inputs()}))


def open_networks(model: str | Path, kind: str, device: str = "cpu") -> Networks:
    """Return a model, which each process loads once for as long as its file stays the same."""
    path = locate(model, kind)
    with _OPENING:
        return _cached(path, path.stat().st_mtime_ns, kind, device)


@lru_cache(4)
def _cached(path: Path, modified: int, kind: str, device: str) -> Networks:
    return Networks(path, kind, device)


@cache
def _runtime() -> Any:
    """Import ONNX Runtime and set it up."""
    import onnxruntime as ort

    ort.disable_telemetry_events()  # for a process in which other code initialised it first
    # One arena for all sessions. With one each, a run would hold four times the memory.
    arena = ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    ort.create_and_register_allocator(
        ort.OrtMemoryInfo("Cpu", arena, 0, ort.OrtMemType.DEFAULT), None
    )
    return ort


def _session(graph: bytes, provider: str) -> Any:
    options = _runtime().SessionOptions()
    # Tiles are what runs in parallel, so each session keeps to its caller's thread.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # it would keep a plan for each size of tile
    options.add_session_config_entry("session.use_env_allocators", "1")
    # A graph may name files that hold its tensors, by default in the working folder. They must lie
    # inside this "folder", which is a device, so that none can be read.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", os.devnull
    )
    return _runtime().InferenceSession(graph, options, [provider], enable_fallback=0)


def _gpu_provider() -> str:
    for provider in _GPUS:
        if provider in _runtime().get_available_providers():
            return provider
    raise SrrError(
        "This ONNX Runtime has no GPU provider. Install onnxruntime-gpu in place of "
        "onnxruntime, or set the prior's device to 'cpu'."
    )


def _unusable(provider: str) -> str:
    return (
        f"ONNX Runtime could not start its {provider}. Check the GPU's driver and libraries, "
        "or set the prior's device to 'cpu'."
    )

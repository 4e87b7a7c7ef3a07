"""The networks of a model file, ready to run in ONNX Runtime."""

import threading
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from srr_core import Array, SrrError
from srr_plugins.modelfile import load_model, locate

_GPU_PROVIDERS = ("CUDAExecutionProvider", "DmlExecutionProvider", "CoreMLExecutionProvider")
_OPENING = threading.Lock()


class Graphs:
    """The graphs of one model file. Many threads may run them at once."""

    def __init__(self, path: Path, kind: str, device: str) -> None:
        import onnxruntime

        self.header, graphs = load_model(path, kind, "graphs/")
        self._damaged = f"{path.name} is damaged: its networks do not load."
        providers = _providers(device)
        options = onnxruntime.SessionOptions()
        # Tiles are what runs in parallel, so each graph keeps to its caller's thread.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        _share_memory()
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.enable_mem_pattern = False  # it would keep a plan for each size of tile
        try:
            self._sessions: dict[str, Any] = {
                name: onnxruntime.InferenceSession(graph.tobytes(), options, providers)
                for name, graph in graphs.items()
            }
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise SrrError(self._damaged) from error

    def __contains__(self, graph: str) -> bool:
        return graph in self._sessions

    def run(self, graph: str, **inputs: Array) -> list[Array]:
        """Run one graph on those of `inputs` that it reads."""
        if graph not in self:
            raise SrrError(self._damaged)
        session = self._sessions[graph]
        return list(session.run(None, {i.name: inputs[i.name] for i in session.get_inputs()}))


def _providers(device: str) -> list[str]:
    import onnxruntime

    found = [name for name in _GPU_PROVIDERS if name in onnxruntime.get_available_providers()]
    if device == "gpu" and not found:
        raise SrrError(
            "This ONNX Runtime has no GPU provider. Install onnxruntime-gpu in place of "
            "onnxruntime, or set the prior's device to 'cpu'."
        )
    return [*(found[:1] if device == "gpu" else ()), "CPUExecutionProvider"]


@cache
def _share_memory() -> None:
    """Give all graphs one arena. With one each, a run would hold four times the memory."""
    import onnxruntime as ort

    memory = ort.OrtMemoryInfo(
        "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    )
    ort.create_and_register_allocator(memory, None)


def open_graphs(model: str | Path, kind: str, device: str = "cpu") -> Graphs:
    """Return a model, which each process loads once for as long as its file stays the same."""
    path = locate(model, kind)
    with _OPENING:
        return _cached(path, path.stat().st_mtime_ns, kind, device)


@lru_cache(4)
def _cached(path: Path, modified: int, kind: str, device: str) -> Graphs:
    return Graphs(path, kind, device)

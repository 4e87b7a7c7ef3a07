import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from srr_core import SrrError
from srr_plugins import networks
from srr_plugins.modelfile import save_model

RUN = "srr_core.super_resolve(np.random.default_rng(0).random((16, 16)), 2)"
ON_A_WORKER = """
if __name__ == "__main__":
    import dask.array, distributed
    with distributed.Client(n_workers=1, threads_per_worker=1, dashboard_address=None):
        image = dask.array.from_array(np.random.default_rng(0).random((16, 16)))
        srr_core.super_resolve(image, 2, noise=0.1).image.compute()
"""


@pytest.mark.parametrize("program", [RUN, ON_A_WORKER], ids=["here", "on a worker"])
def test_a_run_leaves_no_telemetry_in_an_empty_home(program, tmp_path):
    home, script = tmp_path / "home", tmp_path / "run.py"
    home.mkdir()
    script.write_text(f"import numpy as np, srr_core\n{program}")
    # ONNX Runtime also keeps quiet where it sees the variables of a CI service.
    kept = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    folders = dict.fromkeys(("HOME", "USERPROFILE", "LOCALAPPDATA"), str(home))
    subprocess.run([sys.executable, script], env=kept | folders, check=True)
    assert [path for path in home.rglob("*") if path.is_file()] == []


def constant_model(path, tensor, as_node):
    """Write a model whose one network returns `tensor`."""
    from onnx import helper

    nodes = [helper.make_node("Constant", [], ["values"], value=tensor)] if as_node else []
    nodes.append(helper.make_node("Identity", ["values"], ["out"]))
    output = helper.make_tensor_value_info("out", tensor.data_type, [4])
    graph = helper.make_graph(nodes, "g", [], [output], [] if as_node else [tensor])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    save_model(path, "gcrf", {}, {"graphs/0": np.frombuffer(model.SerializeToString(), np.uint8)})
    return path


@pytest.mark.parametrize("as_node", [False, True])
@pytest.mark.parametrize("location", ["notes.bin", "{}/notes.bin", "../..{}/notes.bin"])
def test_a_model_cannot_read_external_data(location, as_node, tmp_path, monkeypatch):
    onnx = pytest.importorskip("onnx")
    monkeypatch.chdir(tmp_path)
    tensor = onnx.numpy_helper.from_array(np.arange(4, dtype=np.uint8), "values")
    whole = networks.open_networks(constant_model(tmp_path / "a.npz", tensor, as_node), "gcrf")
    assert whole.run("0")[0].tolist() == [0, 1, 2, 3]
    (tmp_path / "notes.bin").write_bytes(tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, location.format(tmp_path))
    tensor.ClearField("raw_data")
    with pytest.raises(SrrError, match="damaged"):
        networks.open_networks(constant_model(tmp_path / "b.npz", tensor, as_node), "gcrf")


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_gpu_provider_that_does_not_start_is_an_error(monkeypatch):
    monkeypatch.setattr(networks, "_gpu_provider", lambda: "CUDAExecutionProvider")
    if "CUDAExecutionProvider" in networks._runtime().get_available_providers():
        pytest.skip("this ONNX Runtime has CUDA")
    with pytest.raises(SrrError, match="could not start its CUDA"):
        networks.Networks(networks.locate("default", "clone"), "clone", "gpu")


def test_directml_runs_one_call_at_a_time(monkeypatch):
    class Session:
        together = threading.Barrier(2, timeout=0.2)
        get_inputs = list

        def get_providers(self):
            return ["DmlExecutionProvider"]

        def run(self, *_):
            try:
                self.together.wait()
            except threading.BrokenBarrierError:
                return ["alone"]
            return ["together"]

    monkeypatch.setattr(networks, "_gpu_provider", lambda: "DmlExecutionProvider")
    monkeypatch.setattr(networks, "_session", lambda *_: Session())
    model = networks.Networks(networks.locate("default", "clone"), "clone", "gpu")
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(model.run, ["weigher"] * 2)) == [["alone"]] * 2

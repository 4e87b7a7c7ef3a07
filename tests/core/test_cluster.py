"""One cluster of two worker processes, on loopback only, serves all of these tests."""

import logging
import os
import signal
from dataclasses import dataclass
from pathlib import Path

import cloudpickle
import dask.array as da
import numpy as np
import psutil
import pytest
import tifffile
import zarr
from skimage import data

import srr_core
from srr_core import SrrError, parameter, read_image, run_files
from srr_core.cli import main
from srr_plugins.priors.robust import Tikhonov

distributed = pytest.importorskip("distributed")
IMAGE = data.camera()[100:170, 200:290]
QUICK = {"degradation": "bicubic", "noise": 2.0, "tile": 20}


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "silence_logs": logging.CRITICAL}
    ports = {"host": "127.0.0.1", "dashboard_address": None}
    # The scheduler serves a health page even so, which is given a free port on loopback.
    ports["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(**options, **ports) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # The workers stay in another folder.
    zarr.create_array("in.zarr", data=IMAGE, chunks=(32, 32))
    return "in.zarr"


def test_a_lazy_result_runs_on_the_active_client(client):
    image = da.from_array(IMAGE, 40)
    with client.as_current():
        lazy = srr_core.super_resolve(client.persist(image), 2, prior="tikhonov", **QUICK)
        result = lazy.image.compute()
    whole = srr_core.super_resolve(IMAGE, 2, prior="tikhonov", **QUICK | {"tile": None})
    np.testing.assert_allclose(result, whole.image, atol=0.5, rtol=0)


def test_the_command_takes_an_address(client, source):
    options = ["--scale", "2", "--prior", "tikhonov", "--noise", "2", "--degradation", "bicubic"]
    with distributed.get_task_stream(client) as tasks:
        assert (
            main(["run", source, "-o", "a.png", *options, "--scheduler", client.scheduler.address])
            == 0
        )
    assert tasks.data
    assert main(["run", source, "-o", "b.png", *options]) == 0
    np.testing.assert_allclose(read_image("a.png").pixels, 1.0 * read_image("b.png").pixels, atol=1)


def test_workers_read_a_tiff_and_its_mask_themselves(client, source, monkeypatch):
    monkeypatch.setattr("srr_core.io.reading.MAX_LOADED", 0)
    mask = np.indices(IMAGE.shape).sum(0) % 7 > 0
    for name, pixels in (("in.tif", IMAGE), ("mask.tif", mask.astype("u1"))):
        tifffile.imwrite(name, pixels, tile=(32, 32), compression="zlib")
    options = {"prior": "tikhonov", **QUICK}
    run_files("in.tif", "out.tif", 2, mask="mask.tif", dtype="float32", scheduler=client, **options)
    whole = srr_core.super_resolve(IMAGE, 2, mask=mask, **options)
    np.testing.assert_allclose(read_image("out.tif").pixels, whole.image, atol=0.5, rtol=0)


def test_a_components_file_reaches_each_worker_once(client, source, tmp_path):
    @dataclass(frozen=True)
    class Modelled(Tikhonov):
        """Notes which copy of its model each process uses."""

        model: Path = parameter(None, doc="A file.")

        def terms(self, context):
            assert self.model.read_text() == "weights"
            with open(log, "a") as file:  # noqa: PTH123
                print(os.getpid(), self.model, file=file)
            return Tikhonov.terms(self, context)

    log = str(tmp_path / "log")
    Path("model.txt").write_text("weights")
    prior = Modelled(model=Path("model.txt"))
    with distributed.Client(client.scheduler.address):  # It becomes the active one.
        assert run_files(source, "out.zarr", 2, prior=prior, **QUICK)[0].error is None
    uses = dict(line.split(" ", 1)[::-1] for line in Path(log).read_text().splitlines())
    assert len(uses) == len(set(uses.values())) and str(os.getpid()) not in uses.values()
    assert not any(path.startswith(str(tmp_path)) for path in uses)


def test_a_worker_that_lacks_a_plugin_says_which(client, source, tmp_path, monkeypatch):
    (tmp_path / "srr_rare.py").write_text(
        "import dataclasses, srr_core\n"
        "from srr_plugins.priors.robust import Welsch\n"
        "@dataclasses.dataclass(frozen=True)\n"
        "class Rare(Welsch):\n"
        "    name, _norm = 'rare', 'welsch'\n"
        "@srr_core.hookimpl\n"
        "def srr_components():\n"
        "    return [Rare]\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    import srr_rare

    try:
        srr_core.registry().add(srr_rare, "srr-rare-prior", "1.0")
        outcome = run_files(source, "out.zarr", 2, prior="rare", scheduler=client, **QUICK)[0]
    finally:
        srr_core.registry.cache_clear()
    assert "lacks the plugin srr-rare-prior" in str(outcome.error)
    assert not Path("out.zarr").exists()


def test_a_worker_that_cannot_see_the_input_says_so(client, source):
    lazy = srr_core.super_resolve(zarr.open_array(source), 2, prior="tikhonov", **QUICK)
    sent = cloudpickle.dumps(lazy.image)
    Path(source).rename("elsewhere.zarr")
    with pytest.raises(SrrError, match=r"cannot see .*in\.zarr"):
        client.compute(cloudpickle.loads(sent)).result()


def test_a_worker_may_be_killed_in_mid_run(client, source, tmp_path):
    @dataclass(frozen=True)
    class Fatal(Tikhonov):
        """Kills the first worker that reaches the middle of the image."""

        def terms(self, context):
            if 35 in context.grid.rows and not os.path.exists(mark):  # noqa: PTH110
                with open(mark, "x"):  # noqa: PTH123
                    os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
            return Tikhonov.terms(self, context)

    mark, before = str(tmp_path / "killed"), set(client.run(os.getpid).values())
    options = {"prior": Fatal(), "dtype": "float32", "scheduler": client, **QUICK}
    assert run_files(source, "out.zarr", 2, **options)[0].error is None
    assert sum(map(psutil.pid_exists, before)) == 1
    whole = srr_core.super_resolve(IMAGE, 2, prior="tikhonov", **QUICK | {"tile": None})
    np.testing.assert_allclose(read_image("out.zarr").pixels, whole.image, atol=0.5, rtol=0)


def test_an_empty_address_starts_no_cluster(source):
    with pytest.raises(SrrError, match="address is empty"):
        run_files(source, "out.zarr", 2, scheduler="")

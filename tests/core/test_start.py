"""The first call in a fresh process."""

import os
import signal
import subprocess
import sys
import textwrap
from importlib import metadata

import pytest

import srr_core
from srr_core.runtime import memory


def run(code, **options):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True, **options
    )
    assert not done.returncode, done.stderr
    return done


def test_many_threads_may_make_the_first_call_and_agree():
    run("""
        import sys, numpy as np, srr_core
        from concurrent.futures import ThreadPoolExecutor
        image = np.random.default_rng(0).normal(100, 9, (16, 16))
        srr_core.compiled
        assert "scipy.linalg" in sys.modules  # Before Numba can import a part of it.
        with ThreadPoolExecutor(8) as pool:
            images = list(pool.map(lambda _: srr_core.super_resolve(image, 2).image, range(8)))
        assert all(np.array_equal(each, images[0]) for each in images)
    """)


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
def test_ctrl_c_during_the_imports_spoils_no_later_call():
    run("""
        import signal, sys, srr_core
        signal.signal(signal.SIGINT, signal.default_int_handler)
        class Interrupter:
            def find_spec(self, name, *_):
                if name == "numpy._core.numeric":
                    sys.meta_path.remove(self)
                    signal.raise_signal(signal.SIGINT)
        sys.meta_path.insert(0, Interrupter())
        try:
            srr_core.super_resolve
            sys.exit("the interrupt was lost")
        except KeyboardInterrupt:
            assert "srr_core.api" in sys.modules
        assert srr_core.super_resolve([[1, 2]], 2, prior="tikhonov").image.shape == (2, 4)
    """)


def test_faults_of_the_compilers_cache_cost_only_a_compilation(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.core.config.CACHE_DIR", str(tmp_path))

    def double(x):
        return 2 * x

    def compilations():
        loop = srr_core.compiled(double)
        assert loop(2) == 4
        return loop.stats.cache_misses.total()

    assert (compilations(), compilations()) == (1, 0)
    for pattern in ("*.nbi", "*.nbc"):
        (file,) = tmp_path.rglob(pattern)
        os.truncate(file, file.stat().st_size // 2)
        assert (compilations(), compilations()) == (1, 0)
    (index,) = tmp_path.rglob("*.nbi")
    index.unlink()
    index.mkdir()  # Now it can be neither read nor written.
    assert (compilations(), compilations()) == (1, 1)


def test_a_failed_import_of_the_built_ins_is_named_as_that(monkeypatch):
    def load(entry):
        raise ImportError("failed to map segment from shared object")

    monkeypatch.setattr(metadata.EntryPoint, "load", load)
    with pytest.raises(srr_core.SrrError, match=r"^napari-srr failed to load.*map segment"):
        type(srr_core.registry())().load_entry_points()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_the_memory_budget_knows_the_containers_limit_and_the_processs_own(tmp_path, monkeypatch):
    run("""
        import psutil, resource, srr_core
        free_memory = srr_core.free_memory
        limit = psutil.Process().memory_info().vms + 10**8
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        assert 0 < free_memory() <= 10**8
    """)
    (tmp_path / "limit").write_text("1000\n")
    monkeypatch.setattr(memory, "_CONTAINER_LIMITS", [tmp_path / "limit"])
    assert memory.free_memory() == 0


def test_the_version_is_the_distributions():
    assert srr_core.__version__ == metadata.version("napari-srr")

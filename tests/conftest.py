import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

import srr_core

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def scratch_environment(tmp_path_factory):
    """Install docs/example-plugin into a new environment that borrows this one's packages."""
    home = tmp_path_factory.mktemp("environment")
    venv.create(home, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", {"base": home, "platbase": home})
    python, site = Path(paths["scripts"], Path(sys.executable).name), Path(paths["purelib"])
    ours = sysconfig.get_path("purelib")
    (site / "borrowed.pth").write_text(f"import site; site.addsitedir({ours!r})")
    install = ["pip", "install", "--offline", "--no-cache", "--no-deps", "--no-build-isolation"]
    example = Path(__file__).parents[1] / "docs" / "example-plugin"
    subprocess.run([sys.executable, "-m", "uv", *install, "--python", python, example], check=True)
    return SimpleNamespace(python=python, site=site)


@pytest.fixture
def example_plugin(scratch_environment, monkeypatch):
    """Let this process, and those that it starts, find the installed example by its entry point."""
    monkeypatch.syspath_prepend(scratch_environment.site)
    monkeypatch.setenv("PYTHONPATH", str(scratch_environment.site), prepend=os.pathsep)
    srr_core.registry.cache_clear()
    yield
    srr_core.registry.cache_clear()

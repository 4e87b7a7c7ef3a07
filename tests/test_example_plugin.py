import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

EXAMPLE = Path(__file__).parents[1] / "docs" / "example-plugin"
USE = """
import numpy as np
from skimage import data
import srr_core as srr
from srr_core import testing

truth = data.camera()[90:186, 200:296].astype(float)
seen = srr.degrade(truth, 2, degradation="tent", noise=5, rng=0)
choices = {"degradation": "tent", "prior": "median", "solver": "heavy-ball", "noise": 5}
result = srr.super_resolve(seen, 2, **choices)
plain = srr.enlarge(seen, srr.Grid.of(seen.shape, 2))
assert np.std(result.image - truth) < np.std(plain - truth)
assert 'srr-example = "1.0"' in result.recipe.to_toml()
helped = srr.super_resolve(seen, 2, reference={"name": "aligned", "picture": truth}, **choices)
assert np.std(helped.image - truth) < np.std(result.image - truth) / 2
for kind in ("degradation", "prior", "solver"):
    testing.assert_sound(srr.registry().create(kind, choices[kind]))
"""


def test_the_example_builds_installs_and_passes_the_checks(tmp_path):
    (wheel,) = WheelBuilder(str(EXAMPLE)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")

    def run(*arguments):
        found = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        done = subprocess.run(
            [sys.executable, *arguments], env=found, capture_output=True, text=True
        )
        assert not done.returncode, done.stderr
        return done.stdout

    listed = run("-m", "srr_core.cli", "plugins")
    assert all(name in listed for name in ("median", "tent", "heavy-ball", "aligned"))
    run("-c", USE)

"""Measure runs that do not fit in memory: their peak, their speed, and their gain from a cluster.

    python benchmarks/large.py [--prior tikhonov] [--sides 4096 16384] [--folder FOLDER]

Each input is a uint16 zarr of a noisy photograph, repeated, and is enlarged twice into an
OME-Zarr with a pyramid. Each measurement has a process of its own. The files are removed.
"""

import argparse
import json
import logging
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SCALE, CHUNK = 2, 1024


def make(folder, prior, *sides):
    """Write the inputs, and the estimates that all runs share so that they do like work."""
    import numpy as np
    import zarr
    from scipy import ndimage
    from skimage import data

    import srr_core

    scene = ndimage.zoom(data.camera().astype(np.float32), CHUNK / 512, order=1)
    tile = np.random.default_rng(0).normal(1000 + 8 * scene, 40).astype(np.uint16)
    for side in {*map(int, sides), 256}:
        options = {"shape": (side, side), "chunks": tile.shape, "dtype": tile.dtype}
        array = zarr.create_array(folder / f"{side}.zarr", **options)
        for top in range(0, side, CHUNK):
            array[top : top + CHUNK] = np.tile(tile, -(-side // CHUNK))[: side - top, :side]
    recipe = srr_core.super_resolve(tile, SCALE, prior=prior).recipe
    srr_core.write_recipe(folder / "recipe.toml", recipe)


def timed(call):
    """Return the wall and CPU seconds of a call."""
    start = time.perf_counter(), time.process_time()
    call()
    return {"wall": time.perf_counter() - start[0], "cpu": time.process_time() - start[1]}


def run(folder, side, **options):
    """Do as `srr run` does, and remove the result."""
    import srr_core

    def call():
        (outcome,) = srr_core.run_files(folder / f"{side}.zarr", out, recipe=recipe, **options)
        if outcome.error:
            raise outcome.error

    out, recipe = folder / "out.ome.zarr", srr_core.read_recipe(folder / "recipe.toml")
    times = timed(call)
    shutil.rmtree(out)
    return times


def streamed(folder, side):
    """Time one file, with reading and writing, but without the imports."""
    run(folder, 256)
    return run(folder, side)


def in_memory(folder, side):
    """Time an array that is already loaded, and write nothing."""
    import zarr

    import srr_core

    image = zarr.open_array(folder / f"{side}.zarr")[...]
    recipe = srr_core.read_recipe(folder / "recipe.toml")
    srr_core.super_resolve(image[:256, :256], recipe=recipe)
    return timed(lambda: srr_core.super_resolve(image, recipe=recipe))


def cluster(folder, side):
    """Time two single-threaded worker processes on loopback, and then one of them."""
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "silence_logs": logging.CRITICAL}
    ports = {"host": "127.0.0.1", "dashboard_address": None}
    ports["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options, **ports) as workers, Client(workers) as client:
        run(folder, 256, tile=64)
        two = run(folder, side)["wall"]
        client.retire_workers(list(client.nthreads())[:1])
        assert len(client.nthreads()) == 1
        return {"two": two, "one": run(folder, side)["wall"]}


def main():
    """Print the figures."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--prior", default="tikhonov")
    parser.add_argument("--sides", type=int, nargs=2, default=(4096, 16384), metavar="N")
    parser.add_argument("--cluster-side", type=int, default=4096, help="0 leaves the cluster out")
    parser.add_argument("--folder", type=Path, help="where the files go; 2 GB at the default sizes")
    parser.add_argument("--part", nargs="+", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.part:
        found = globals()[given.part[0]](given.folder, *given.part[1:]) or {}
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(json.dumps(found | {"peak": peak * (1 if sys.platform == "darwin" else 1024)}))
        return

    def measure(*part):
        options = ["--folder", folder, "--part", *map(str, part)]
        output = subprocess.check_output([sys.executable, __file__, *options])
        return json.loads(output.splitlines()[-1])

    def show(part, side):
        found, megapixels = measure(part, side), (SCALE * side) ** 2 / 1e6
        found["speed"] = megapixels / found["wall"]
        print(
            f"{part:9} {side:6} x {side:<6} {found['wall']:6.1f} s {found['speed']:6.2f} MP/s"
            f" {found['cpu'] / megapixels:6.3f} CPU s/MP   peak {found['peak'] / 1e6:5.0f} MB",
            flush=True,
        )
        return found

    with tempfile.TemporaryDirectory(dir=given.folder) as folder:
        print(f"prior {given.prior}, scale {SCALE}; MP are megapixels of the result")
        measure("make", given.prior, *given.sides, given.cluster_side or 256)
        memory = show("in_memory", given.sides[0])
        small, large = (show("streamed", side) for side in given.sides)
        print(f"peak: {large['peak'] / 1e9:.2f} GB (aim: under 1.5)")
        print(f"peak, large over small: {large['peak'] / small['peak']:.2f} (aim: 1.2 or less)")
        print(f"speed, large over in memory: {large['speed'] / memory['speed']:.2f} (aim: 0.8)")
        if given.cluster_side:
            found = measure("cluster", given.cluster_side)
            print(
                f"one worker {found['one']:.1f} s, two {found['two']:.1f} s: "
                f"{found['one'] / found['two']:.2f} times as fast (aim: 1.7)"
            )


if __name__ == "__main__":
    main()

"""Measure runs that do not fit in memory: their peak, their speed, and their gain from a cluster.

    python benchmarks/large.py [--only memory|tikhonov|gcrf ...] [--folder FOLDER]

"memory" streams up to a gigapixel result with tikhonov, and a prior's name compares one worker
with two. Each input is a uint16 zarr of a noisy photograph, repeated, and is enlarged twice into
an OME-Zarr with a pyramid. Each measurement has a fresh process. The files are removed.
"""

import argparse
import logging
import multiprocessing
import os
import resource
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import srr_core

SCALE, CHUNK, WARM_UP = 2, 1024, 256
CLUSTER_SIDES = {"tikhonov": 8192, "gcrf": 2048}
# As the manual advises. By default, these two take about 3% of a core in each process.
UNWATCHED = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
}


def make(folder, prior, sides):
    """Write the inputs, and the estimates that all runs share so that they do like work."""
    import numpy as np
    import zarr
    from scipy import ndimage
    from skimage import data

    scene = ndimage.zoom(data.camera().astype(np.float32), CHUNK / 512, order=1)
    tile = np.random.default_rng(0).normal(1000 + 8 * scene, 40).astype(np.uint16)
    for side in sides:
        options = {"shape": (side, side), "chunks": tile.shape, "dtype": tile.dtype}
        array = zarr.create_array(folder / f"{side}.zarr", overwrite=True, **options)
        for top in range(0, side, CHUNK):
            array[top : top + CHUNK] = np.tile(tile, -(-side // CHUNK))[: side - top, :side]
    recipe = srr_core.plan(tile, SCALE, prior=prior).recipe
    srr_core.write_recipe(folder / "recipe.toml", recipe, overwrite=True)


def timed(call):
    """Return the wall and CPU seconds of a call, and the process's peak memory so far."""
    start = time.perf_counter(), time.process_time()
    call()
    wall, cpu = time.perf_counter() - start[0], time.process_time() - start[1]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"wall": wall, "cpu": cpu, "peak": peak * (1 if sys.platform == "darwin" else 1024)}


def run(folder, side):
    """Do as `srr run` does, and remove the result."""

    def call():
        (outcome,) = srr_core.run_files(folder / f"{side}.zarr", out, recipe=recipe)
        if outcome.error:
            raise outcome.error

    out, recipe = folder / "out.ome.zarr", srr_core.read_recipe(folder / "recipe.toml")
    found = timed(call)
    shutil.rmtree(out)
    return found


def streamed(folder, side):
    """Time one file, with reading and writing, but without the imports."""
    run(folder, WARM_UP)
    return run(folder, side)


def in_memory(folder, side):
    """Time an array that is already loaded, and write nothing."""
    image = srr_core.read_image(folder / f"{side}.zarr").pixels
    recipe = srr_core.read_recipe(folder / "recipe.toml")
    srr_core.super_resolve(image[:WARM_UP, :WARM_UP], recipe=recipe)
    return timed(lambda: srr_core.super_resolve(image, recipe=recipe))


def on_cluster(folder, side, settings):
    """Time two warm, single-threaded worker processes on loopback, and then one of them."""
    import dask
    from distributed import Client, LocalCluster

    def measured():
        before = client.run(time.process_time)
        found = run(folder, side)
        after = client.run(time.process_time)
        return found | {"workers": [after[worker] - before[worker] for worker in after]}

    dask.config.set(settings)
    os.environ.update(MALLOC_TRIM_THRESHOLD_=str(64 << 20), MALLOC_MMAP_THRESHOLD_=str(32 << 20))
    options = {"n_workers": 2, "threads_per_worker": 1, "silence_logs": logging.CRITICAL}
    ports = {"host": "127.0.0.1", "dashboard_address": None}
    ports["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options, **ports) as workers, Client(workers) as client:
        run(folder, side // 2)  # Imports, models, compiled loops, and the memory for a chunk.
        two = measured()
        client.retire_workers(list(client.nthreads())[:1])
        assert len(client.nthreads()) == 1
        return two, measured()


def afresh(function, *arguments):
    """Call a function in a new process, whose peak memory is then its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def show_memory(folder, sides):
    """Print the peak and the speed of a small and a large streamed run."""

    def show(how, side):
        found, megapixels = afresh(how, folder, side), (SCALE * side) ** 2 / 1e6
        found["speed"] = megapixels / found["wall"]
        print(
            f"  {how.__name__:9} {side:6} x {side:<6} {found['wall']:6.1f} s"
            f" {found['speed']:6.2f} MP/s {found['cpu'] / megapixels:6.3f} CPU s/MP"
            f"   peak {found['peak'] / 1e6:5.0f} MB"
        )
        return found

    print(f"tikhonov at x{SCALE}; MP are megapixels of the result")
    afresh(make, folder, "tikhonov", {*sides, WARM_UP})
    before = show(in_memory, sides[0])
    small, large = map(partial(show, streamed), sides)
    # A shared machine's speed drifts, so the short run is timed on both sides of the long one.
    memory = (before["speed"] + show(in_memory, sides[0])["speed"]) / 2
    print(f"  peak: {large['peak'] / 1e9:.2f} GB (aim: under 1.5)")
    print(f"  peak, large over small: {large['peak'] / small['peak']:.2f} (aim: 1.2 or less)")
    print(f"  speed, large over in memory: {large['speed'] / memory:.2f} (aim: 0.8)")


def show_cluster(folder, prior, settings):
    """Print what a second worker gains, and where the CPU time goes."""
    side = CLUSTER_SIDES[prior]
    print(f"{prior} at x{SCALE} on a cluster, {side} x {side}")
    afresh(make, folder, prior, {side, side // 2})
    two, one = afresh(on_cluster, folder, side, settings)
    for name, found in (("one worker", one), ("two workers", two)):
        workers = " + ".join(f"{seconds:.1f}" for seconds in found["workers"])
        print(
            f"  {name:11} {found['wall']:5.1f} s; "
            f"CPU s: workers {workers}, scheduler and client {found['cpu']:.1f}"
        )
    print(f"  two are {one['wall'] / two['wall']:.2f} times as fast (aim: 1.7)")


def main():
    """Print the figures."""
    parts = ("memory", *CLUSTER_SIDES)
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--sides", type=int, nargs=2, default=(4096, 16384), metavar="N")
    parser.add_argument("--watched", action="store_true", help="leave dask's profiler and tick on")
    parser.add_argument("--folder", type=Path, help="where the files go; 2 GB at the default sizes")
    given = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for part in given.only:
        with tempfile.TemporaryDirectory(dir=given.folder) as folder:
            if part == "memory":
                show_memory(Path(folder), given.sides)
            else:
                show_cluster(Path(folder), part, {} if given.watched else UNWATCHED)


if __name__ == "__main__":
    main()

"""The peak memory of `srr run` on a generated z-stack, from OME-Zarr to OME-Zarr.

python benchmarks/volume_memory.py FOLDER [--shape 64 4096 4096] [--mode widefield]

The default is one gigavoxel, which needs 5 GB of disk. Other options go to `srr run`.
"""

import argparse
import math
import subprocess
import sys
import time
from pathlib import Path

import dask.array as da
import numpy as np
import psutil
from scipy import ndimage

import srr_core


def spots(block: np.ndarray, block_id: tuple[int, ...] = (0,)) -> np.ndarray:
    """Return one chunk of blurred spots with shot noise."""
    rng = np.random.default_rng(block_id)
    points = (rng.random(block.shape, np.float32) < 3e-4) * np.float32(5e3)
    return rng.poisson(ndimage.gaussian_filter(points, (0, 1.6, 1.6)) + 10).astype(np.uint16)


def main() -> None:
    """Write the stack, solve it in another process, and print what that took."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shape", type=int, nargs=3, default=(64, 4096, 4096))
    parser.add_argument("--mode", default="widefield")
    parser.add_argument("--workers", default="2")
    given, others = parser.parse_known_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    source, output = given.folder / "stack.ome.zarr", given.folder / "solved.ome.zarr"
    pixels = da.empty(given.shape, chunks=(1, 1024, 1024)).map_blocks(spots, meta=np.empty(0, "u2"))
    image = srr_core.ImageFile.of(pixels, "ZYX", pixel_size=(0.25, 0.1, 0.1))
    srr_core.write_image(source, image)

    optics = {"mode": given.mode, "numerical_aperture": 1.3, "wavelength": 520}
    settings = [f"--set=degradation.{key}={value}" for key, value in optics.items()]
    command = [sys.executable, "-m", "srr_core.cli", "run", source, "-o", output, "--scale", "1"]
    began, peak, used = time.monotonic(), 0, 0.0
    with psutil.Popen([*command, *settings, *others, "--workers", given.workers]) as run:
        while run.poll() is None:
            peak, used = max(peak, run.memory_info().rss), sum(run.cpu_times()[:2])
            time.sleep(0.05)
    if run.returncode:
        raise subprocess.CalledProcessError(run.returncode, command)
    print(
        f"{math.prod(given.shape) / 1e6:.0f} megavoxels: {peak / 1e9:.2f} GB at the peak, "
        f"{time.monotonic() - began:.0f} s, {used:.0f} s of CPU"
    )


if __name__ == "__main__":
    main()

"""Quality against time beside scikit-image, PyProximal, DeepInverse and SCICO, in one run.

    pip install -r benchmarks/peers/requirements.txt
    python benchmarks/peers [FOLDER] --plot peers.svg

Each peer gets the settings that score best on these very images, with no more steps than that
needs; ours keep their defaults. All may use every core. Times are for one output megapixel, after
a first run that compiles. Without a folder, the images are scikit-image's samples.
"""

import argparse
import importlib
import sys
import time
from functools import partial

import numpy as np
from chart import draw
from protocol import observe
from skimage import data

import srr_core

LIBRARIES = ("skimage", "pyproximal", "deepinv", "scico", "srr")
_CLOSE = 0.015  # dB that are not worth more steps


def quality(restore, truths):
    """Return the mean PSNR, without a border of 4 pixels."""
    errors = [(restore(observe(x)).clip(0, 255) - x)[4:-4, 4:-4] for x in truths]
    return np.mean([10 * np.log10(255**2 / np.mean(e**2)) for e in errors])


def tuned(method, truths):
    """Return the best setting among those as cheap as the first that comes close, and its PSNR."""
    scores = []
    for setting in method.settings:
        scores.append(quality(partial(method.restore, **setting), truths))
        print(f"{method.name} {setting}: {scores[-1]:.3f} dB", file=sys.stderr)
    tried = list(zip(method.settings, scores, strict=True))
    steps = min(setting.get("steps", 0) for setting, score in tried if score > max(scores) - _CLOSE)
    return max((t for t in tried if t[0].get("steps", 0) == steps), key=lambda t: t[1])


def seconds(restore, seen):
    """Return the wall and CPU time of the quickest of several runs."""
    runs = []
    while len(runs) < 3 or sum(wall for wall, _ in runs[1:]) < 2:
        wall, cpu = time.perf_counter(), time.process_time()
        restore(seen)
        runs.append((time.perf_counter() - wall, time.process_time() - cpu))
    return min(runs)


def main():
    """Print the table, and draw the plot."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", help="of sharp 8-bit images")
    parser.add_argument("--plot", help="an SVG or PNG file to write")
    parser.add_argument("--only", nargs="+", choices=LIBRARIES, default=LIBRARIES)
    given = parser.parse_args()
    modules = {name: importlib.import_module(f"with_{name}") for name in given.only}
    samples = [x.astype(float) for x in (data.camera(), data.brick(), data.grass(), data.moon())]
    files = srr_core.find_images([given.folder]) if given.folder else []
    truths = [srr_core.read_grey(path).astype(float) for path in files] or samples
    truths = [x[: len(x) // 2 * 2, : x.shape[1] // 2 * 2] for x in truths]
    megapixel = observe(np.block([samples[:2], samples[2:]])[:1000, :1000])
    print("| Method | dB | Wall s | CPU s | Settings |\n| --- | --- | --- | --- | --- |")
    points = []
    for library, module in modules.items():
        for method in module.METHODS:
            setting, score = tuned(method, truths)
            wall, cpu = seconds(partial(method.restore, **setting), megapixel)
            chosen = ", ".join(f"{key} {value}" for key, value in setting.items())
            print(
                f"| {method.name} | {score:.2f} | {wall:.3f} | {cpu:.3f} | {chosen} |", flush=True
            )
            points.append((method.name, wall, score, library == "srr"))
    if given.plot:
        draw(points, given.plot)


if __name__ == "__main__":
    main()

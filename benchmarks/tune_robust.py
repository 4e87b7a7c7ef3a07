"""Fit the defaults of a robust prior to sharp photographs, and print them.

python benchmarks/tune_robust.py FOLDER tikhonov welsch lorentzian l1
"""

import sys

import numpy as np
from scipy import optimize

import srr_core
from srr_plugins.priors.robust import TUNINGS, Law, Tuning

SIDE = 144
CAMERAS = [  # scale, blur in input pixels, noise in grey levels
    (2, 0.4, 10),
    (2, 0.4, 10),
    (2, 0.4, 10),
    (2, 0.2, 1),
    (2, 0.5, 3),
    (2, 0.3, 25),
    (4, 0.4, 1.5),
    (4, 0.2, 12),
    (3, 0.4, 5),
    (1, 1.4, 3),
]


def cases(folder):
    """Yield truths, each with its observation and a recipe that knows the camera."""
    for number, path in enumerate(srr_core.find_images([folder])[::3]):
        scale, blur, noise = CAMERAS[number % len(CAMERAS)]
        # Shrunk, so that a small crop holds as much variety as a whole picture does.
        image = srr_core.degrade(srr_core.read_grey(path), 2.5, degradation="bicubic")
        top, left = (np.array(image.shape) - SIDE) // 2
        truth = image[top : top + SIDE, left : left + SIDE]
        camera = {"name": "camera", "blur": blur}
        seen = srr_core.degrade(truth, scale, degradation=camera, noise=noise, rng=number)
        job = srr_core.plan(seen, scale, degradation=camera, noise=noise, prior="tikhonov")
        yield truth, seen, job.recipe


def tuning(v):
    """Return the tuning that a vector of logarithms and exponents stands for."""
    e = np.exp(v)
    return Tuning(Law(e[0], v[1], v[2]), Law(e[3], v[4], v[5]), e[6], e[7], e[8])


def fit(name, examples):
    """Maximise the mean PSNR."""
    prior = {"name": "robust", "norm": name} if name == "l1" else name

    def loss(vector):
        TUNINGS[name] = tuning(vector)
        errors = [
            np.mean((srr_core.super_resolve(seen, recipe=recipe, prior=prior).image - truth) ** 2)
            for truth, seen, recipe in examples
        ]
        return np.mean(10 * np.log10(np.add(errors, 4) / 255**2))

    t = TUNINGS[name]
    laws = [[np.log(law.typical), law.by_contrast, law.by_scale] for law in (t.strength, t.half)]
    start = np.array([*laws[0], *laws[1], *np.log([t.second, t.diagonal, t.opening])])
    before = loss(start)
    options = {"initial_tr_radius": 0.3, "maxfev": 50}
    best = optimize.minimize(loss, start, method="COBYQA", options=options)
    with np.printoptions(legacy="1.25"):
        print(f"{name}: {-before:.3f} to {-best.fun:.3f} dB, {tuning(best.x)}", flush=True)


if __name__ == "__main__":
    found = list(cases(sys.argv[1]))
    for norm in sys.argv[2:]:
        fit(norm, found)

"""Measures appearance models on examples that were left out of their training.

    python benchmarks/faces.py --london FOLDER --wings FOLDER --models SCRATCH

Each folder is split into five folds, and each fold is measured with a model of the other four.
Images are shrunk 8 times by a plain sensor, and scored inside the hull of their landmarks.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import faces_rivals as rivals
import numpy as np
from PIL import Image
from reference import as_seen

import srr_core
from srr_core import Array, Example, Grid
from srr_plugins.degradations.camera import Camera
from srr_plugins.priors.face.annotations import annotate
from srr_plugins.priors.face.augmentation import Specimen
from srr_plugins.priors.face.detection import detect
from srr_plugins.priors.face.fitting import fit_coarse, reconstructed
from srr_plugins.priors.face.mesh import lattice, sample
from srr_plugins.priors.face.model import Model, open_model
from srr_plugins.priors.face.shapes import as_pairs, as_points, depth, pose
from srr_plugins.priors.face.view import ViewSource

SCALE, NOISES, FOLDS, SIDE = 8, (2, 18), 5, 360
SENSOR = Camera(blur=0)
Scores = defaultdict[tuple[str, str, int], list[float]]


def left_out(
    folder: Path, prior: str, options: argparse.Namespace
) -> Iterator[tuple[Example, Path]]:
    """Yield each example of the chosen folds, with a model that has not seen it."""
    examples = [
        Example(path.name, srr_core.read_grey(path), path) for path in sorted(folder.glob("*.jpg"))
    ]
    examples = [
        replace(example, points=as_pairs(points))
        for example, points in zip(examples, annotate(examples), strict=True)
    ]
    for fold in range(options.folds):
        model = options.models / f"{prior}-{fold}.npz"
        if not model.exists():
            others = [example for i, example in enumerate(examples) if i % FOLDS != fold]
            list(srr_core.train(prior, others, model, minutes=options.minutes))
        yield from ((example, model) for example in examples[fold::FOLDS])


def portrait(image: Array, points: Array) -> tuple[Array, Array]:
    """Return a square crop, two thirds of which the face spans, and the landmarks in it."""
    pairs = as_pairs(points)
    side = 1.5 * np.ptp(pairs, axis=0).max()
    top, left = (pairs.min(0) + pairs.max(0) - side) / 2 + 0.5
    box = np.array([left, top, left + side, top + side]) + 200
    padded = Image.fromarray(np.pad(image.astype(np.float32), 200, "edge"))
    crop = padded.resize((SIDE, SIDE), Image.Resampling.LANCZOS, tuple(box))
    return np.asarray(crop), (points - complex(top - 0.5, left - 0.5)) * SIDE / side - (0.5 + 0.5j)


def psnr(image: Array, truth: Array, points: Array) -> float:
    """Return the PSNR inside the hull of the landmarks."""
    misses = (image.clip(0, 255) - truth)[depth(lattice(truth.shape), points) > 0]
    return float(10 * np.log10(255**2 / np.mean(misses**2)))


def measure(
    scores: Scores, truth: Array, points: Array, noise: int, runs: dict[str, dict[str, Any]]
) -> tuple[Array, dict[str, Any]]:
    """Degrade one image, and score bicubic, the default prior and each of `runs` on it."""
    seed = len(scores["Bicubic", "dB", noise])
    observed = srr_core.degrade(truth, SCALE, degradation=SENSOR, noise=noise, rng=seed)
    bicubic = srr_core.enlarge(observed, Grid.of(observed.shape, SCALE))
    scores["Bicubic", "dB", noise].append(psnr(bicubic, truth, points))
    results = {}
    for name, choices in ({"Default prior": {}} | runs).items():
        began = time.process_time()
        results[name] = result = srr_core.super_resolve(
            observed, SCALE, degradation=SENSOR, noise=noise, workers=1, **choices
        )
        scores[name, "CPU s", noise].append(time.process_time() - began)
        scores[name, "dB", noise].append(psnr(result.image, truth, points))
        if choices:
            scores[name, "found", noise].append("landmarks" in result.extras)
    return observed, results


def compare(
    scores: Scores,
    model: Model,
    observed: Array,
    noise: int,
    truth: Array,
    points: Array,
    ours: Any,
) -> None:
    """Score the landmarks and coefficients of the prior, the thesis's variants and its rivals."""
    fine, grid = model.appearance, Grid.of(observed.shape, SCALE)
    specimen = Specimen.cut(truth, points, 112)
    places = fine.mesh.carrier(lattice(fine.texture.shape).ravel()) @ specimen.points
    texture = fine.texture_coefficients(sample(specimen.image, places).reshape(fine.texture.shape))

    table = ours.extras["coefficients"].data
    chosen = (np.array(table["subspace"]) == "texture") & (np.array(table["object"]) == 0)
    fitted = as_points(ours.extras["landmarks"].data[: len(points)])
    turn, shift = pose(fitted, fine.mean)
    estimates = {
        "face": (fitted, np.array(table["value"])[chosen]),
        "Mean shape and texture": (turn * fine.mean + shift, 0 * texture),
    }
    guess = turn * fine.mean + shift
    for window in detect(observed, grid.scale)[:1]:
        found = complex(*grid.offset) + window.centre + window.turn * model.in_window
        guess = found if np.abs(found - guess).mean() < 0.1 * SIDE else guess
    seen = as_seen(observed, SCALE, {"degradation": SENSOR, "noise": noise})
    plane = ViewSource(seen)
    coarse = reconstructed(model, plane, fit_coarse(model, plane, guess, np.inf)[0])
    for name, method in rivals.METHODS.items():
        estimates[name] = method(coarse)
        image = seen.level + seen.unit * rivals.synthesise(coarse, estimates[name], grid)
        scores[name, "dB", noise].append(psnr(image, truth, points))
    for name, estimate in estimates.items():
        error = np.abs(estimate[0] - points).mean() / abs(points[0] - points[1])
        errors = [error, *rivals.coefficient_errors(fine, estimate, (points, texture))]
        for column, value in zip(("landmarks", "shape", "texture"), errors, strict=True):
            scores[name, column, noise].append(value)


def london(options: argparse.Namespace) -> Scores:
    """Measure `face`, `mean-face` and the thesis's comparisons on portraits."""
    scores: Scores = defaultdict(list)
    for example, path in left_out(options.london, "face", options):
        model = open_model(path)
        assert example.points is not None
        truth, points = portrait(example.image, as_points(example.points)[model.kept])
        runs = {"face": {"prior": {"name": "face", "model": path}}}
        if not options.quick:
            source = {"name": "mean-face", "model": path}
            runs["mean-face"] = {"prior": {"name": "clone", "source": source}}
        for noise in NOISES:
            observed, results = measure(scores, truth, points, noise, runs)
            if "landmarks" in results["face"].extras:
                compare(scores, model, observed, noise, truth, points, results["face"])
    return scores


def wings(options: argparse.Namespace) -> Scores:
    """Measure `aam` on whole images of wings, and count the faces that `face` finds there."""
    scores: Scores = defaultdict(list)
    for example, path in left_out(options.wings, "aam", options):
        assert example.points is not None
        runs = {"aam": {"prior": {"name": "aam", "model": path}}, "face": {"prior": "face"}}
        for noise in NOISES:
            measure(scores, example.image, as_points(example.points), noise, runs)
    return scores


def _summary(values: list[float], column: str) -> str:
    if column == "found":
        return str(sum(values))
    middle = np.median(values) if column == "CPU s" else np.mean(values)
    return f"{middle:.4f}" if column == "landmarks" else f"{middle:.2f}"


def report(scores: Scores) -> None:
    """Print a table with the mean of each score, or for times the median, at each noise."""
    names, columns = (list(dict.fromkeys(key[axis] for key in scores)) for axis in (0, 1))
    print(f"\n{len(scores['Bicubic', 'dB', NOISES[0]])} images; noise {NOISES[0]} / {NOISES[1]}\n")
    print("| Method |", " | ".join(columns), "|\n|" + " --- |" * (len(columns) + 1))
    for name in names:
        cells = [
            " / ".join(
                _summary(values, column)
                for noise in NOISES
                if (values := scores.get((name, column, noise)))
            )
            for column in columns
        ]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


def main() -> None:
    """Run the parts whose folders are given."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--london", type=Path, help="the Face Research Lab London Set, with .tem files"
    )
    parser.add_argument("--wings", type=Path, help="images of any other object, with landmarks")
    parser.add_argument(
        "--models", type=Path, required=True, help="where the folds' models are kept"
    )
    parser.add_argument("--folds", type=int, default=FOLDS, choices=range(1, FOLDS + 1))
    parser.add_argument("--minutes", type=float, default=0.5, help="each model's training budget")
    parser.add_argument("--quick", action="store_true", help="leave out mean-face")
    options = parser.parse_args()
    if options.london:
        report(london(options))
    if options.wings:
        report(wings(options))


if __name__ == "__main__":
    main()

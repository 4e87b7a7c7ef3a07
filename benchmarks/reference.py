"""Measure reference cloning: gains, the cost of alignment, the folder search, and faces.

    python benchmarks/reference.py --pairs PAIRS [--photos PHOTOS] [--faces LONDON] [--picture FILE]

PAIRS holds NAME_truth.png and NAME_reference.png, two views of one scene. PHOTOS holds unrelated
images: with it, the search is measured in place of the gains. LONDON holds portraits with `.tem`
landmarks. Times are CPU seconds.
"""

import argparse
import os
import shutil
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

import srr_core
from srr_plugins.landmarks import read_landmarks
from srr_plugins.priors.clone.prior import Clone
from srr_plugins.registration.features import Features
from srr_plugins.sources import index
from srr_plugins.sources.image import ImageSource
from srr_plugins.sources.matching import Matcher

SCALE = 4
CAMERA = {"degradation": {"name": "camera", "blur": 0.28}, "noise": 2}
FORMS = "learned", "robust"


@dataclass(frozen=True)
class Spy(srr_core.DataSource):
    """Keeps the observation as a data source sees it."""

    name = "spy"
    seen = []  # noqa: RUF012

    def lend(self, observation):
        """Lend nothing."""
        self.seen[:] = [observation]
        return srr_core.Loan(*np.zeros((2, *observation.grid.fine_shape), np.float32))


def observe(path):
    """Return an image cut to whole input pixels, and its observation."""
    truth = srr_core.read_grey(path)
    truth = truth[: len(truth) // SCALE * SCALE, : truth.shape[1] // SCALE * SCALE]
    return truth, srr_core.degrade(truth, SCALE, rng=0, **CAMERA)


def psnr(observed, truth, where=np.s_[4:-4, 4:-4], **options):
    """Return the score of one run."""
    image = srr_core.super_resolve(observed, SCALE, workers=1, **CAMERA, **options).image
    return 10 * np.log10(255**2 / np.mean((image.clip(0, 255) - truth)[where] ** 2))


def as_seen(observed, scale=SCALE, known=CAMERA):
    """Return the `Observation` of an image."""
    srr_core.plan(observed, scale, reference=Spy(), workers=1, **known).plane(())
    return Spy.seen[0]


def timed(function, *arguments):
    """Return what a call returns, and its CPU seconds."""
    began = time.process_time()
    return function(*arguments), time.process_time() - began


def reference_of(truth):
    """Return the other file of a pair."""
    return truth.with_name(truth.name.replace("_truth", "_reference"))


@srr_core.single_threaded()  # As in a run. Idle BLAS threads would count as CPU time.
def pairs(truths):
    """Print each pair's gains, and the time to align it and to rule out another's reference."""
    print("pair: base dB, learned gain, robust gain, alignment s/MP, unrelated s/MP")
    rows = []
    for path, other in zip(truths, [truths[-1], *truths], strict=False):
        (truth, observed), reference = observe(path), reference_of(path)
        base = psnr(observed, truth)
        scores = [psnr(observed, truth, prior=Clone(form=f), reference=reference) for f in FORMS]
        priors = [Clone(source=ImageSource((p,))) for p in (reference, reference_of(other))]
        times = [timed(prior.borrow, as_seen(observed))[1] / truth.size * 1e6 for prior in priors]
        rows.append([base, *np.subtract(scores, base), *times])
        print(path.stem.removesuffix("_truth"), np.round(rows[-1], 2), flush=True)
    print("mean", np.round(np.mean(rows, 0), 2))


@srr_core.single_threaded()
def search(truths, photos):
    """Print what the search puts first, and how long it takes."""
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SRR_CACHE"], folder = scratch, Path(scratch, "images")
        folder.mkdir()
        for path in [*srr_core.find_images(photos), *map(reference_of, truths)]:
            shutil.copy(path, folder)
        (entries, _), seconds = timed(index.search, Features.joined([]), folder)
        print(f"indexed {len(entries)} images in {seconds:.0f} s")
        for path in truths:
            scene = Matcher(as_seen(observe(path)[1]))
            (order, _), seconds = timed(lambda s: index.search(s.features(), folder), scene)
            (first, votes), (_, second) = order[:2]
            print(f"{path.name}: {first.name}, {votes} to {second} matches, {seconds:.2f} s")


def portrait(landmarks, side):
    """Return a square of `side` pixels around an annotated face, and the landmarks in it."""
    points = read_landmarks(landmarks)
    width = 1.1 * np.ptp(points, axis=0).max()
    top, left = corner = (points.min(0) + points.max(0) - width) / 2
    image = Image.fromarray(srr_core.read_grey(landmarks.with_suffix(".jpg")))
    box = left, top, left + width, top + width
    square = image.resize((side, side), Image.Resampling.LANCZOS, box)
    return np.asarray(square), (points + 0.5 - corner) * side / width - 0.5


def faces(folder, count=10, side=360):
    """Print the gain inside each face when it is cloned from the next person's."""
    from scipy.spatial import Delaunay

    files = sorted(folder.glob("*.tem"))
    step, gains = max(len(files) // count, 1), []
    for own, other in list(zip(files[::step], files[1::step], strict=False))[:count]:
        (truth, here), (reference, there) = portrait(own, side), portrait(other, side)
        observed = srr_core.degrade(truth, SCALE, rng=0, **CAMERA)
        face = Delaunay(here).find_simplex(np.moveaxis(np.indices(truth.shape), 0, -1)) >= 0
        source = ImageSource((reference,), (here + 0.5) / SCALE - 0.5, there)
        scores = [psnr(observed, truth, face, prior=Clone(form=f), reference=source) for f in FORMS]
        gains.append(np.subtract(scores, psnr(observed, truth, face)))
        print(own.stem, "from", other.stem, "learned, robust:", gains[-1].round(3), flush=True)
    print("mean", np.mean(gains, 0).round(3), "least", np.min(gains, 0).round(3))


def picture(file):
    """Draw the manual's picture: bicubic, no reference, cloned, and trust."""
    from skimage import data

    left, right, _ = data.stereo_motorcycle()
    observed = srr_core.degrade(srr_core.read_grey(left[:, :740]), SCALE, rng=0, **CAMERA)
    alone, cloned = (
        srr_core.super_resolve(observed, SCALE, reference=r, **CAMERA) for r in (None, right)
    )
    bicubic = srr_core.enlarge(observed, srr_core.Grid.of(observed.shape, SCALE))
    images = bicubic, alone.image, cloned.image, 255 * cloned.extras["trust"].data
    a, b, c, d = (np.pad(image[130:400, 200:600], 2, constant_values=255) for image in images)
    Image.fromarray(np.block([[a, b], [c, d]]).clip(0, 255).astype(np.uint8)).save(file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--pairs", "--photos", "--faces", "--picture"):
        parser.add_argument(name, type=Path)
    given = parser.parse_args()
    if given.pairs:
        found = sorted(given.pairs.glob("*_truth.png"))
        if given.photos:
            search(found, given.photos)
        else:
            pairs(found)
    if given.faces:
        faces(given.faces)
    if given.picture:
        picture(given.picture)

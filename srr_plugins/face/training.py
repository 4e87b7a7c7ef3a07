"""Trains an appearance model from annotated images. Every step is a closed form."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from srr_core import Array, Lesson, SrrError, TrainingStep
from srr_plugins.face import learning
from srr_plugins.face.annotations import annotate
from srr_plugins.face.appearance import SIZE
from srr_plugins.face.cascade import CoarseFrame, learn_update, scattered
from srr_plugins.face.model import Model
from srr_plugins.face.rehearsal import Specimen, rehearse
from srr_plugins.face.shapes import aligned, extent, mirror_partners, pose, procrustes_mean

_FOLDS, _STAGES, _STARTS = 4, 4, 3
_VIEWS_A_MINUTE, _FEWEST_VIEWS, _MOST_VIEWS = 6000, 240, 6000
_MOST_EXAMPLES = 2000
_EARS_NECK_HAIR = np.r_[115:125, 145:158, 183:185]  # in the 189 points of .tem templates


def train(lesson: Lesson, faces: bool) -> Iterator[TrainingStep]:
    """Write a model for every scale and camera. `faces` asks that the detector can start it."""
    examples, random = lesson.examples, np.random.default_rng(lesson.seed)
    if len(examples) > _MOST_EXAMPLES:
        raise SrrError(f"A model takes up to {_MOST_EXAMPLES} images, not {len(examples)}.")
    shapes = annotate(examples)
    kept = np.ones(shapes.shape[1], bool)
    if faces and len(kept) == 189:
        kept[_EARS_NECK_HAIR] = False
    shapes = shapes[:, kept]
    mean = procrustes_mean(shapes)
    _check_order(lesson, shapes, mean)

    specimens = []
    for example, points in zip(examples, shapes, strict=True):
        specimens.append(Specimen.cut(example.image, points, SIZE))
        yield TrainingStep(0.1 * len(specimens) / len(examples))
    in_window = learning.learn_window(specimens[:40]) if faces else np.empty(0, complex)
    if faces and not len(in_window):
        raise SrrError("The detector finds no faces in most of these images: train 'aam' instead.")
    folds = np.arange(len(specimens)) % _FOLDS
    if (partners := mirror_partners(mean)) is not None:
        specimens += [specimen.mirrored(partners) for specimen in specimens]
        folds = np.tile(folds, 2)
    appearance, textures, spanned = learning.learn_appearance(
        specimens, folds, partners is not None
    )
    frame = CoarseFrame(appearance)

    # The budget sets a count, and no clock is read, so that a seed repeats a model.
    count = int(np.clip(lesson.minutes * _VIEWS_A_MINUTE, _FEWEST_VIEWS, _MOST_VIEWS))
    owners = np.resize(random.permutation(len(specimens)), count)
    views, truths = [], np.empty((count, len(mean)), complex)
    for index, owner in enumerate(owners):
        view, truths[index] = rehearse(specimens[owner], random)
        views.append(view)
        if index % 100 == 0:
            yield TrainingStep(0.15 + 0.25 * index / count)

    aims, sizes = frame.coarsen(truths), np.abs(pose(truths, appearance.mean)[0]) * SIZE
    points, updates = scattered(frame, aims, _STARTS, 1, random), []
    for stage in range(_STAGES):
        update, points = learn_update(frame, views, points, aims, folds[owners])
        updates.append(update)
        misses = np.abs(points - aims[:, None]).mean(2) / sizes
        yield TrainingStep(0.4 + 0.5 * (stage + 1) / _STAGES, float(misses.mean()))

    found = np.flatnonzero(misses[:, 0] <= np.quantile(misses[:, 0], 0.9))
    relation = learning.learn_shape_relation(appearance, frame, points[found, 0], truths[found])
    clean = sorted(found, key=lambda index: views[index].variance[0, 0])[: len(found) // 3]
    coefficients = np.c_[
        [appearance.shape_coefficients(specimen.points) for specimen in specimens],
        [appearance.texture_coefficients(texture) for texture in textures],
    ]
    cases = [(views[index], points[index, 0], spanned[owners[index]]) for index in clean[:600]]
    subspaces = learning.learn_subspaces(appearance, frame, relation, coefficients, cases)

    turns, shifts = pose(shapes, mean)
    sides = np.array([example.image.shape for example in examples])
    placed = np.abs(turns) * mean + shifts + (0.5 + 0.5j)
    in_image = np.mean(placed.real / sides[:, :1] + 1j * placed.imag / sides[:, 1:], 0)
    model = Model(appearance, subspaces, np.array(updates), kept, in_image, in_window)
    model.save(lesson.output, {"examples": len(examples), "views": count, "seed": lesson.seed})
    figures = {
        "coarse landmark error on left-out images, % of the object": 100 * np.median(misses),
        "the same for the mean shape in its best pose": 100
        * np.median(np.abs(aligned(aims, frame.mean) - frame.mean).mean(1) / SIZE),
    }
    yield TrainingStep(1, float(misses.mean()), {name: float(x) for name, x in figures.items()})


def _check_order(lesson: Lesson, shapes: Array, mean: Array) -> None:
    """Name an example that is mirrored or numbered differently, since it would spoil the model."""
    turns, shifts = pose(shapes, mean)
    sizes = np.array([extent(points) for points in shapes])
    misses = np.abs(turns * mean + shifts - shapes).mean(1) / sizes
    if misses.max() > max(0.2, 4 * np.median(misses)) or np.median(misses) > 0.25:
        raise SrrError(
            f"The landmarks of {lesson.examples[misses.argmax()].name} have another shape than the "
            "rest: number them in the same order, and flip the image if it is mirrored."
        )

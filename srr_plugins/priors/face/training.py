"""Trains an appearance model from annotated images. Every step is a closed form."""

from collections.abc import Generator, Iterator, Sequence

import numpy as np

from srr_core import Array, Lesson, SrrError, TrainingStep
from srr_plugins.priors.face import learning
from srr_plugins.priors.face.annotations import annotate
from srr_plugins.priors.face.appearance import SIZE, Appearance
from srr_plugins.priors.face.augmentation import Specimen, augment
from srr_plugins.priors.face.cascade import CoarseFrame, learn_update, scattered
from srr_plugins.priors.face.model import Model
from srr_plugins.priors.face.shapes import aligned, extent, mirror_partners, pose, procrustes_mean
from srr_plugins.priors.face.view import View

_FOLDS, _STAGES, _STARTS = 4, 4, 3
_VIEWS_A_MINUTE, _FEWEST_VIEWS, MAX_VIEWS = 6000, 240, 6000
MAX_EXAMPLES = 2000
_EARS_NECK_HAIR = np.r_[115:125, 145:158, 183:185]  # in the 189 points of .tem templates


def train(lesson: Lesson, faces: bool) -> Iterator[TrainingStep]:
    """Write a model for every scale and camera. `faces` asks that the detector can start it."""
    examples, random = lesson.examples, np.random.default_rng(lesson.seed)
    if len(examples) > MAX_EXAMPLES:
        raise SrrError(f"A model takes up to {MAX_EXAMPLES} images, not {len(examples)}.")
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
    count = int(np.clip(lesson.minutes * _VIEWS_A_MINUTE, _FEWEST_VIEWS, MAX_VIEWS))
    owners = np.resize(random.permutation(len(specimens)), count)
    views, truths = yield from _augmented([specimens[owner] for owner in owners], random)
    updates, fitted, misses = yield from _cascade(
        appearance, frame, views, truths, folds[owners], random
    )

    found = np.flatnonzero(misses[:, 0] <= np.quantile(misses[:, 0], 0.9))
    relation = learning.learn_shape_relation(appearance, frame, fitted[found], truths[found])
    clean = sorted(found, key=lambda index: views[index].variance[0, 0])[: len(found) // 3]
    coefficients = np.c_[
        [appearance.shape_coefficients(specimen.points) for specimen in specimens],
        [appearance.texture_coefficients(texture) for texture in textures],
    ]
    cases = [(views[index], fitted[index], spanned[owners[index]]) for index in clean[:600]]
    subspaces = learning.learn_subspaces(appearance, frame, relation, coefficients, cases)

    model = Model(appearance, subspaces, updates, kept, _in_image(lesson, shapes, mean), in_window)
    model.save(lesson.output, {"examples": len(examples), "views": count, "seed": lesson.seed})
    rigid = np.abs(aligned(frame.coarsen(truths), frame.mean) - frame.mean).mean(1) / SIZE
    figures = {
        "coarse landmark error on left-out images, % of the object": 100 * float(np.median(misses)),
        "the same for the mean shape in its best pose": 100 * float(np.median(rigid)),
    }
    yield TrainingStep(1, float(misses.mean()), figures)


def _augmented(
    specimens: Sequence[Specimen], random: np.random.Generator
) -> Generator[TrainingStep, None, tuple[list[View], Array]]:
    """Return a degraded view of each specimen, and its true landmarks."""
    augmented = []
    for index, specimen in enumerate(specimens):
        augmented.append(augment(specimen, random))
        if index % 100 == 0:
            yield TrainingStep(0.15 + 0.25 * index / len(specimens))
    return [view for view, _ in augmented], np.array([truth for _, truth in augmented])


def _cascade(
    appearance: Appearance, frame: CoarseFrame, views: Sequence[View], truths: Array,
    folds: Array, random: np.random.Generator,
) -> Generator[TrainingStep, None, tuple[Array, Array, Array]]:  # fmt: skip
    """Return the updates, where each view's first start ends, and how far all starts miss."""
    aims, sizes = frame.coarsen(truths), np.abs(pose(truths, appearance.mean)[0]) * SIZE
    points, updates = scattered(frame, aims, _STARTS, 1, random), []
    for stage in range(_STAGES):
        update, points = learn_update(frame, views, points, aims, folds)
        updates.append(update)
        misses = np.abs(points - aims[:, None]).mean(2) / sizes
        yield TrainingStep(0.4 + 0.5 * (stage + 1) / _STAGES, float(misses.mean()))
    return np.array(updates), points[:, 0], misses


def _in_image(lesson: Lesson, shapes: Array, mean: Array) -> Array:
    """Return the mean shape in its usual place and size, as shares of the image's sides."""
    turns, shifts = pose(shapes, mean)
    sides = np.array([example.image.shape for example in lesson.examples])
    placed = np.abs(turns) * mean + shifts + (0.5 + 0.5j)
    return np.asarray(np.mean(placed.real / sides[:, :1] + 1j * placed.imag / sides[:, 1:], 0))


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

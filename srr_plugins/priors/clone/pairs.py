"""Makes a sharp scene and a second, imperfect picture of it from one training image."""

import io
from dataclasses import dataclass

import numpy as np
import PIL.Image
from scipy import ndimage

from srr_core import Array, Image, as_image
from srr_plugins.registration.features import resizing
from srr_plugins.registration.warp import resized, sampled
from srr_plugins.registration.windows import smooth


@dataclass(frozen=True)
class Pair:
    """A scene, a reference, and the homography from the scene's pixels to the reference's."""

    scene: Image
    reference: Image
    matrix: Array


def make_pair(image: Image, other: Image, side: int, rng: np.random.Generator) -> Pair:
    """Return two views of part of `image`, whose values lie in 0..1.

    They differ in viewpoint, parallax, exposure, sharpness, noise and compression. Things cut
    from `other` stand in front, in both views or in only one.
    """
    # Both views are drawn finer than their pixels, so that each has its own aliasing.
    finer = float(np.clip(min(image.shape) / side / 1.2, 1, rng.uniform(1.2, 2)))
    size = round(side * finer)
    matrix = _viewpoint(size, rng)
    zoom = float(np.clip(np.exp(rng.normal(0, 0.25)), 0.45, finer))
    wide = np.indices((round(1.3 * size),) * 2, float)
    *seen, depth = np.tensordot(np.linalg.inv(matrix), [*wide, np.ones_like(wide[0])], 1)
    there = np.array(seen) / depth
    there += (
        rng.choice([0.1, 0.5, 3]) * finer * np.array([_field(depth.shape, 5, rng) for _ in "yx"])
    )

    corner = _corner(image, size, rng)
    views = [np.indices((size, size), np.float32), as_image(there)]
    scene, reference = (_look(image, view + corner) for view in views)
    for _ in range(rng.choice([0, 0, 4, 10, 20])):
        _add_thing([scene, reference], views, other if rng.random() < 0.5 else image, finer, rng)
    if rng.random() < 0.3:
        # Foliage and water move between two pictures.
        stirred = there + finer * rng.uniform(0.5, 3) * np.array(
            [_field(depth.shape, 40, rng) for _ in "yx"]
        )
        reference = np.where(
            _field(depth.shape, 4, rng) > 0.4, _look(image, stirred + corner), reference
        )
    if (kind := rng.random()) < 0.1:
        # Another thing of the same kind shares only its broad shapes, and an unrelated one nothing.
        source, width = (image, finer * rng.uniform(3, 8)) if kind > 0.02 else (other, size / 8)
        difference = _look(source, there + _corner(source, size, rng)) - reference
        reference = reference + difference - smooth(difference, round(width))

    scene = _photograph(
        scene, side / size, float(rng.choice([0, 0, 0.5])), float(rng.choice([0, 0.006])), rng
    )
    lit = np.maximum(reference, 0) ** np.exp(rng.normal(0, 0.25))
    lit *= np.exp(rng.normal(-0.15, 0.25) + rng.choice([0.02, 0.15]) * _field(lit.shape, 5, rng))
    blur = rng.choice([0, 0, 0.5, 0.7, 1, 3]) * rng.uniform(0.6, 1.2)
    reference = _photograph(lit, zoom / finer, blur, 0.02 * rng.random() ** 2, rng)
    outer = resizing(np.divide(reference.shape, lit.shape))
    inner = resizing(np.full(2, size / side))
    return Pair(scene, _stored(reference, rng), outer @ matrix @ inner)


def _viewpoint(size: int, rng: np.random.Generator) -> Array:
    """Return a turn, a slant and some perspective, from a square to one 1.3 times as wide."""
    angle = rng.normal(0, 0.3)
    matrix = np.eye(3)
    matrix[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    matrix[:2, :2] += rng.normal(0, 0.06, (2, 2))
    matrix[2, :2] = rng.normal(0, 0.06 / size, 2)
    before, after = np.eye(3), np.eye(3)
    before[:2, 2], after[:2, 2] = -size / 2, size * rng.normal(0.65, 0.06, 2)
    return after @ matrix @ before


def _add_thing(
    pictures: list[Image], views: list[Array], source: Image, finer: float, rng: np.random.Generator
) -> None:
    """Paint an ellipse of `source` into the pictures, with a parallax of its own."""
    size = len(pictures[0])
    centre, corner = rng.uniform(0, size, (2, 1, 1)), _corner(source, size, rng)
    radii = size * np.exp(rng.uniform(np.log(0.015), np.log(0.25), 2))
    turn = np.exp(2j * np.pi * rng.random())
    shifts = [0, rng.normal(0, rng.choice([1, 5]) * finer, (2, 1, 1))]
    absent = rng.integers(5)
    for index, (picture, view, shift) in enumerate(zip(pictures, views, shifts, strict=True)):
        if index != absent:
            rows, cols = view + shift - centre
            near = np.maximum(np.abs(rows), np.abs(cols)) < radii.max() + 2
            along = (rows[near] + 1j * cols[near]) * turn
            distance = np.hypot(along.real / radii[0], along.imag / radii[1])
            cover = np.clip((1 - distance) * radii.min() + 0.5, 0, 1)
            picture[near] += cover * (
                _look(source, (view + shift + corner)[:, near]) - picture[near]
            )


def _photograph(
    light: Array, factor: float, blur: float, noise: float, rng: np.random.Generator
) -> Image:
    """Return `light` on coarser pixels, blurred or sharpened, with correlated noise."""
    image = resized(ndimage.gaussian_filter(light, blur / factor), factor)[0]
    if rng.random() < 0.25:
        image += rng.uniform(0, 1) * (image - ndimage.gaussian_filter(image, 1))
    noise_floor = ndimage.gaussian_filter(rng.standard_normal(image.shape), rng.uniform(0, 0.7))
    return as_image(image + noise * noise_floor / noise_floor.std())


def _stored(image: Image, rng: np.random.Generator) -> Image:
    """Return `image` as it comes back from an 8-bit file, which may be a JPEG."""
    picture = PIL.Image.fromarray(np.round(255 * image.clip(0, 1)).astype(np.uint8))
    if rng.random() < 0.3:
        file = io.BytesIO()
        picture.save(file, "JPEG", quality=int(rng.integers(50, 96)))
        return as_image(np.asarray(PIL.Image.open(file)) / 255)
    return as_image(np.asarray(picture) / 255)


def _look(image: Image, places: Array) -> Image:
    """Return `image` at `places`, mirrored as often as needed."""
    rows, cols = (n - np.abs(p % (2 * n) - n) for p, n in zip(places, image.shape, strict=True))
    return sampled(image, rows, cols)


def _corner(image: Image, size: int, rng: np.random.Generator) -> Array:
    return as_image(rng.integers(0, np.maximum(np.subtract(image.shape, size), 1))[:, None, None])


def _field(shape: tuple[int, ...], cells: int, rng: np.random.Generator) -> Image:
    """Return a smooth random square of about unit size, with `cells` bumps along a side."""
    return resized(rng.standard_normal((cells, cells)), shape[0] / cells)[0]

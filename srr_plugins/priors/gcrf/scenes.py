"""Sharp patches to learn from: crops of the user's images, and drawn ones that photographs lack."""

import string
from collections.abc import Sequence

import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from srr_core import Array, Image, as_image, mirrored

RANGE = 255
"""Examples are stretched to this range, so that one set of noise levels suits them all."""


def log_uniform(rng: np.random.Generator, least: float, most: float) -> float:
    """Draw a number whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(least), np.log(most))))


class Album:
    """Random crops of some images, flipped and turned, and resized too if `zoom` is set."""

    def __init__(self, images: Sequence[Array], zoom: bool) -> None:
        self._zoom = zoom
        self._images: list[tuple[Array, float]] = []
        chances = []
        for image in images:
            unit = (
                float(np.ptp(np.percentile(image[::2, ::2], (0.05, 99.95))) or np.ptp(image))
                / RANGE
            )
            picture = Pillow.fromarray(as_image((image - image.min()) / unit))
            for factor, chance in ((1, 0.55), (0.7, 0.25), (0.45, 0.2)) if zoom else ((1, 1),):
                size = [max(1, round(side * factor)) for side in picture.size]
                resized = picture.resize((size[0], size[1]), Pillow.Resampling.BICUBIC)
                self._images.append((np.asarray(resized), unit))
                chances.append(chance * min(image.size, 1e6) ** 0.5)
        self._chances = np.cumsum(chances) / sum(chances)

    def patch(self, rng: np.random.Generator, side: int) -> tuple[Image, float]:
        """Return a crop, more often a busy one, and the size of its unit in the image's own."""
        image, unit = self._images[int(np.searchsorted(self._chances, rng.random()))]
        turned = self._zoom and rng.random() < 0.3
        crops = [_crop(image, rng, 2 * side if turned else side) for _ in range(rng.integers(1, 4))]
        crop = max(crops, key=lambda c: float(np.abs(np.diff(c[::3, ::3])).mean()))
        if turned:
            step = rng.uniform(0.75, 1.25) if rng.random() < 0.85 else rng.uniform(0.25, 0.75)
            angle = rng.uniform(0, np.pi / 2)
            a, b = step * np.cos(angle), step * np.sin(angle)
            matrix = (a, b, side - (a + b) * side / 2, -b, a, side - (a - b) * side / 2)
            picture = Pillow.fromarray(as_image(crop))
            crop = np.asarray(
                picture.transform(
                    (side, side), Pillow.Transform.AFFINE, matrix, Pillow.Resampling.BICUBIC
                )
            )
        crop = np.rot90(crop, int(rng.integers(4)))
        return as_image(crop.T if rng.random() < 0.5 else crop), unit


def _crop(image: Array, rng: np.random.Generator, side: int) -> Array:
    top, left = (int(rng.integers(max(n - side, 0) + 1)) for n in image.shape)
    if min(image.shape) >= side:
        return image[top : top + side, left : left + side]
    span = np.arange(side)
    rows, cols = mirrored(top + span, image.shape[0]), mirrored(left + span, image.shape[1])
    return np.asarray(image[np.ix_(rows, cols)])


def drawing(rng: np.random.Generator, side: int) -> Image:
    """Return lines, shapes and letters, either antialiased or of one bit."""
    fine = int(rng.choice([1, 3, 3]))
    size, two_tone = side * fine, rng.random() < 0.5
    picture = Pillow.new("L", (size, size), 0 if two_tone else int(rng.integers(256)))
    pen = ImageDraw.Draw(picture)
    pen.fontmode = "1"
    for _ in range(rng.integers(2, 14)):
        tone = 255 if two_tone else int(rng.integers(256))
        (left, right), (top, bottom) = np.sort(rng.uniform(-0.3, 1.3, (2, 2)) * size)
        width, kind = round(log_uniform(rng, 1, 5) * fine), rng.integers(4)
        if kind == 0:
            pen.ellipse((left, top, right, bottom), None if two_tone else tone, tone, width)
        elif kind == 1:
            letters = "".join(rng.choice(list(string.ascii_letters + string.digits), 10))
            pen.text(
                (left, top), letters, tone, ImageFont.load_default(int(rng.integers(9, 30)) * fine)
            )
        else:
            ends, gap = rng.uniform(0, size, 4), width * rng.uniform(1.6, 4)
            across = np.array([ends[3] - ends[1], ends[0] - ends[2]])
            for k in range(1 if kind == 2 else rng.integers(3, 12)):
                pen.line(
                    (ends + np.tile(across, 2) * k * gap / np.hypot(*across)).tolist(), tone, width
                )
    patch = np.asarray(picture.reduce(fine), np.float32)
    return as_image(np.rot90(patch if rng.random() < 0.5 else 255 - patch, int(rng.integers(4))))


def puncta(rng: np.random.Generator, side: int) -> Image:
    """Return a few Gaussian spots of similar size on zeros, the brightest of height about 1."""
    count, width = int(log_uniform(rng, 2, 24)), log_uniform(rng, 0.45, 2.4)
    width *= 2.5 if rng.random() < 0.08 else 1
    distances = np.arange(side) - rng.uniform(0, side, (2, count, 1))
    rows, cols = np.exp(-((distances / (width * rng.uniform(0.9, 1.15, (count, 1)))) ** 2) / 2)
    heights = np.exp(-rng.uniform(0, log_uniform(rng, 0.1, 2), (count, 1)))
    return as_image((rows * heights).T @ cols)

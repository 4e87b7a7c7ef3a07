"""Sharp scenes to learn from: crops of the user's images, and generated ones."""

import math
import string
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont
from scipy import ndimage, special

from srr_core import FROM_RGB, Array, Image, as_image, mirrored

RANGE = 255
"""Examples are stretched to this range, so that one set of noise levels suits them all."""

_PAGES = 400


def log_uniform(rng: np.random.Generator, least: float, most: float) -> float:
    """Draw a number whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(least), np.log(most))))


class Dataset:
    """Random crops of some images, flipped and turned, and resized too if `zoom` is set."""

    def __init__(self, images: Sequence[Array], zoom: bool) -> None:
        self._zoom = zoom
        self._images: list[tuple[Array, float]] = []
        chances = []
        for image in images:
            extent = np.ptp(np.percentile(image[::2, ::2], (0.05, 99.95))) or np.ptp(image)
            unit = float(extent) / RANGE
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
        turned = self._zoom and rng.random() < 0.3 and min(image.shape) > 1.5 * side
        crops = [crop(image, rng, side * (2 + turned) // 2) for _ in range(rng.integers(1, 4))]
        patch = max(crops, key=lambda c: float(np.abs(np.diff(c[::3, ::3])).mean()))
        if turned:
            step, angle = rng.uniform(0.75, 1.05), rng.uniform(0, np.pi / 2)
            a, b, middle = step * np.cos(angle), step * np.sin(angle), len(patch) / 2
            matrix = (a, b, middle - (a + b) * side / 2, -b, a, middle - (a - b) * side / 2)
            picture = Pillow.fromarray(as_image(patch)).transform(
                (side, side), Pillow.Transform.AFFINE, matrix, Pillow.Resampling.BICUBIC
            )
            patch = np.asarray(picture)
        patch = np.rot90(patch, int(rng.integers(4)))
        return as_image(patch.T if rng.random() < 0.5 else patch), unit


def recoloured(rng: np.random.Generator, scene: Image) -> Image:
    """Return an RGB scene in other colours, which make up for the small number of photographs."""
    bands = scene[..., rng.permutation(3)] if rng.random() < 0.4 else scene
    components = bands @ as_image(FROM_RGB.T * [1, *[rng.uniform(0.7, 1.5)] * 2])
    # Most photographs have less chroma detail than lossless, shrunken ones.
    if rng.random() < 0.4:
        components[..., 1:] = ndimage.gaussian_filter(
            components[..., 1:], rng.uniform(0.4, 1.6), axes=(0, 1), truncate=2.5
        )
    gain = log_uniform(rng, 0.25, 1) if rng.random() < 0.3 else 1
    bands = gain * components @ np.linalg.inv(FROM_RGB).T + (1 - gain) * RANGE * rng.random() ** 2
    return as_image(bands.clip(0, RANGE))


def crop(image: Array, rng: np.random.Generator, side: int) -> Array:
    """Return a random square of an image, which is mirrored if it is too small."""
    top, left = (int(rng.integers(max(n - side, 0) + 1)) for n in image.shape[:2])
    if min(image.shape[:2]) >= side:
        return image[top : top + side, left : left + side]
    span = np.arange(side)
    rows, cols = mirrored(top + span, image.shape[0]), mirrored(left + span, image.shape[1])
    return np.asarray(image[np.ix_(rows, cols)])


def drawing(rng: np.random.Generator, side: int) -> Image:
    """Return lines and shapes, either antialiased or of one bit."""
    fine = int(rng.choice([1, 3, 3]))
    size, two_tone = side * fine, rng.random() < 0.5
    picture = Pillow.new("L", (size, size), 0 if two_tone else int(rng.integers(256)))
    pen = ImageDraw.Draw(picture)
    for _ in range(int(rng.integers(2, 14)) * max(side // 72, 1)):
        tone = 255 if two_tone else int(rng.integers(256))
        (left, right), (top, bottom) = np.sort(rng.uniform(-0.3, 1.3, (2, 2)) * size)
        width, kind = round(log_uniform(rng, 1, 5) * fine), rng.integers(4)
        if kind < 2:
            shape = pen.ellipse if kind else pen.rectangle
            shape((left, top, right, bottom), None if two_tone else tone, tone, width)
            continue
        ends, gap = rng.uniform(0, size, 4), width * rng.uniform(1.6, 4)
        across = np.tile([ends[3] - ends[1], ends[0] - ends[2]], 2)
        for k in range(1 if kind == 2 else rng.integers(3, 12)):
            pen.line((ends + across * k * gap / np.hypot(*across[:2])).tolist(), tone, width)
    patch = np.asarray(picture.reduce(fine), np.float32)
    return as_image(np.rot90(patch if rng.random() < 0.5 else 255 - patch, int(rng.integers(4))))


def shaded_drawing(rng: np.random.Generator, side: int) -> Image:
    """Return sharp shapes that are filled with smooth shades, or with plain white or black."""
    shapes = as_image(drawing(rng, side) / RANGE)
    if rng.random() < 0.5:
        shapes = as_image(_field(rng, side, side / rng.uniform(3, 8)) > 0)
    fields = (_field(rng, side, log_uniform(rng, 8, 60)) for _ in range(2))
    inside, outside = ((120 + rng.uniform(5, 60) * field).clip(0, RANGE) for field in fields)
    return as_image(shapes * inside + (1 - shapes) * (outside, 0, RANGE)[rng.integers(3)])


def matrix_code(rng: np.random.Generator, side: int, cell: int) -> Image:
    """Return squares of random tones, as in a barcode or a speckle target. It is not noise."""
    tones = int(rng.choice([2, 2, 256]))
    cells = rng.integers(tones, size=(side // cell + 1,) * 2) * RANGE / (tones - 1)
    return as_image(cells.repeat(cell, 0).repeat(cell, 1)[:side, :side])


def print_page(rng: np.random.Generator, side: int) -> Image:
    """Return lines of random letters, in one of the typefaces that this computer has."""
    ink = crop(_page(int(rng.integers(_PAGES))), rng, side) / np.float32(255)
    if rng.random() < 0.1:
        ink = np.rot90(ink, int(rng.integers(4)))
    dark, light = rng.uniform(0, 70), rng.uniform(170, 255)
    pen, paper = (dark, light) if rng.random() < 0.8 else (light, dark)
    return as_image(paper + (pen - paper) * ink)


@cache
def _page(seed: int) -> Array:
    rng, page = np.random.default_rng(seed), Pillow.new("L", (400, 400))
    size, files = log_uniform(rng, 12, 36), _font_files()
    font = ImageFont.load_default(size)
    if files and rng.random() < 0.95:
        font = ImageFont.truetype(files[rng.integers(len(files))], size)
    letters = list(string.ascii_lowercase * 4 + string.ascii_uppercase + string.digits * 2 + ".,-")
    for top in np.arange(0, 400, size * rng.uniform(1.1, 1.8)):
        words = ("".join(rng.choice(letters, rng.integers(1, 9))) for _ in range(int(180 / size)))
        ImageDraw.Draw(page).text((rng.uniform(-9, 0), top), " ".join(words), 255, font)
    return np.asarray(page)


@cache
def _font_files() -> list[Path]:
    folders = map(Path, ("/usr/share/fonts", "/System/Library/Fonts", "C:/Windows/Fonts"))
    return sorted(path for folder in folders for path in folder.rglob("*.[ot]tf"))


def fluorescence(rng: np.random.Generator, side: int) -> Image:
    """Return light on a dark ground: puncta, fibres or cells, alone or mixed, at times in haze."""
    light = np.zeros((side, side), np.float32)
    for kind in rng.choice(3, rng.choice([1, 1, 2, 3]), replace=False):
        part = (puncta, _fibres, _cells)[kind](rng, side)
        peak = float(np.quantile(part[::2, ::2], 0.999))
        light += part * (log_uniform(rng, 0.15, 1) / max(peak, 1e-3))
    if rng.random() < 0.5:
        haze = np.exp(_field(rng, side, log_uniform(rng, 8, 50)) * rng.uniform(0.2, 1))
        light += log_uniform(rng, 0.01, 0.2) * haze
    return light


def puncta(rng: np.random.Generator, side: int, magnitudes: float = 0) -> Image:
    """Return Gaussian spots of similar size. With `magnitudes`, they are stars of such a range."""
    count = math.ceil(side**2 * log_uniform(rng, 1e-4, 1e-3 if magnitudes else 5e-3))
    width = log_uniform(rng, 0.3, 1.5) if magnitudes else log_uniform(rng, 0.4, 2.4)
    distances = np.arange(side) - rng.uniform(0, side, (2, count, 1))
    squares = (distances / (width * rng.uniform(0.9, 1.15, (count, 1)))) ** 2
    rows, cols = np.exp(-np.minimum(squares, 80) / 2, dtype=np.float32)
    heights = np.exp(-rng.uniform(0, magnitudes or log_uniform(rng, 0.1, 2), (count, 1)))
    return as_image((rows * as_image(heights)).T @ cols)


def _fibres(rng: np.random.Generator, side: int) -> Image:
    count, length = math.ceil(side * log_uniform(rng, 0.01, 0.25)), int(log_uniform(rng, 60, 900))
    turns = rng.normal(0, log_uniform(rng, 0.004, 0.07), (count, length)).cumsum(1)
    headings = rng.uniform(0, 7) + rng.normal(0, log_uniform(rng, 0.2, 9), (count, 1)) + turns
    steps = np.stack([np.cos(headings), np.sin(headings)]) / 2
    places = (steps.cumsum(2) + rng.uniform(0, side, (2, count, 1))).reshape(2, -1)
    brightness = np.repeat(rng.lognormal(0, 0.5, count), length)
    # Each point is shared among its four nearest pixels, so that slanted fibres have no steps.
    corners, light = np.floor(places).astype(int), np.zeros(side**2)
    for corner in np.ndindex(2, 2):
        near = corners + np.reshape(corner, (2, 1))
        shares = np.prod(1 - np.abs(places - near), 0) * brightness
        light += np.bincount(near[0] % side * side + near[1] % side, shares, side**2)
    return as_image(ndimage.gaussian_filter(light.reshape(side, side), log_uniform(rng, 0.4, 1.8)))


def _cells(rng: np.random.Generator, side: int) -> Image:
    size = log_uniform(rng, 4, 30)
    distance = (_field(rng, side, size) - rng.uniform(0, 1.2)) * size / log_uniform(rng, 0.5, 3)
    body = special.expit(2 * distance) if rng.random() < 0.7 else np.exp(-(distance**2).clip(0, 40))
    texture = _field(rng, side, log_uniform(rng, 1.2, 5)) + _field(rng, side, size / 2)
    return as_image(body * np.exp(texture * rng.uniform(0.03, 0.35)))


def _field(rng: np.random.Generator, side: int, sigma: float) -> Image:
    """Return a smooth Gaussian random field of variance about 1."""
    knots = np.arange(-2 * sigma, side + 2 * sigma, sigma * 1.2)
    squares = np.minimum(((np.arange(side)[:, None] - knots) / sigma) ** 2, 40)
    basis = as_image(np.exp(-squares / 2) * 0.82)
    return as_image(basis @ rng.standard_normal((len(knots),) * 2, np.float32) @ basis.T)

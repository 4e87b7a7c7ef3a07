"""Annotated examples, and degraded views of them under other conditions than they were taken in."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from srr_core import Array
from srr_plugins.priors.face.mesh import lattice, sample
from srr_plugins.priors.face.shapes import as_pairs, as_points, depth, extent
from srr_plugins.priors.face.view import View


@dataclass(frozen=True)
class Specimen:
    """One example, cut out and shrunk, with mean 0 and contrast 1 inside its outline."""

    image: Array
    points: Array
    ground: Array
    """1 outside the outline and 0 inside, with a soft edge."""

    @classmethod
    def cut(cls, image: Array, points: Array, size: float) -> Specimen:
        """Cut out the object at `points`, so that its extent is `size`."""
        step = extent(points) / size
        pairs = as_pairs(points)
        first = pairs.min(0) - 0.5 * size * step
        shape = tuple((np.ptp(pairs, axis=0) / step + size).astype(int))
        top, left = np.clip(first - step, 0, np.array(image.shape) - 2).astype(int)
        bottom, right = (first + (np.array(shape) + 1) * step).astype(int) + 2
        window = np.asarray(image[top:bottom, left:right], float)
        window = ndimage.gaussian_filter(
            window - window.mean(), 0.35 * np.sqrt(max(step**2 - 1, 0))
        )
        small = sample(window, lattice(shape) * step + as_points(first) - complex(top, left))
        points = (points - as_points(first)) / step
        depths = depth(lattice(shape), points)
        inside = small[depths > 0]
        return cls(
            (small - inside.mean()) / max(inside.std(), 1e-30), points, np.clip(-depths / 2, 0, 1)
        )

    def mirrored(self, partners: Array) -> Specimen:
        """Return the mirror image, whose landmarks change places with their `partners`."""
        points = self.points[partners].conj() + 1j * (self.image.shape[1] - 1)
        return Specimen(self.image[:, ::-1].copy(), points, self.ground[:, ::-1].copy())


def augment(specimen: Specimen, random: np.random.Generator) -> tuple[View, Array]:
    """Return a view with random pose, shape, light, background, blur and noise, and landmarks."""
    size, middle = random.uniform(12, 30), specimen.points.mean()
    own, zoom = extent(specimen.points), 3
    turn = own / size * np.exp(1j * random.normal(0, 0.2))
    skew, bend = (
        as_points(random.normal(0, spread, (count, 2))) for spread, count in ((0.025, 1), (0.03, 3))
    )
    bulge = complex(*random.normal(0, 0.025, 2))

    def distortion(places: Array) -> Array:
        # The bulge shifts the middle against the outline, as a turn of the head does.
        u = (places - middle) / own
        fall = np.exp(-4 * np.abs(u) ** 2)
        return np.asarray(
            own * (skew * u.conj() + fall * (bulge + 2 * (bend[0] * u.real + bend[1] * u.imag)))
        )

    truth = specimen.points
    for _ in range(4):
        truth = specimen.points - distortion(truth)
    truth = (truth - middle) / turn
    first = as_pairs(truth).min(0) - 0.45 * size - random.random(2)
    shape = tuple((np.ptp(as_pairs(truth), axis=0) + 0.9 * size + 2).astype(int))
    cells = (lattice((shape[0] * zoom, shape[1] * zoom)) - (1 + 1j)) / zoom + as_points(first)
    places = (cells * turn + middle).astype(np.complex64)
    places += distortion(places)
    image = sample(specimen.image, places)

    def field(cells_across: int) -> Array:
        knots = random.normal(size=(cells_across + 1, cells_across + 1))
        return sample(knots, lattice(image.shape) * (cells_across / max(image.shape)))

    image = (image + 3.5).clip(0.05) ** random.uniform(0.6, 1.6)
    light = random.uniform(0, 0.35) * field(2) + random.uniform(0, 0.12) * field(6)
    image *= np.exp(light)
    ground = sample(specimen.ground, places)
    inside = image[ground == 0]
    image = (image - inside.mean()) / max(inside.std(), 1e-6)
    if random.random() < 0.7:
        other = random.normal(-0.7, 1.5) + random.uniform(0, 1.2) * field(
            int(random.integers(3, 14))
        )
        image += ground * (1.2 + field(4)).clip(0, 1) * (other - image)
    blur = random.uniform(-0.4, 0.7)
    if blur > 0:
        image = ndimage.gaussian_filter(image, blur * zoom)
    values = image.reshape(shape[0], zoom, shape[1], zoom).mean((1, 3))
    noise = 0.02 + 0.7 * random.random() ** 2
    values += noise * random.standard_normal(shape, np.float32)
    taps = np.pad(np.full(zoom, 1 / zoom), 3 * (blur > 0))
    taps = ndimage.gaussian_filter1d(taps, max(blur * zoom, 0.01))
    footprint = np.outer(taps, taps).astype(np.float32)
    return View(
        values, np.broadcast_to(noise**2, shape), 0j, (1, 1), footprint, zoom
    ), truth - as_points(first)

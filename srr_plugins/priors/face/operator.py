"""The warped forward operator, from a shape-free texture to the observed pixels (5.24)."""

import numpy as np

from srr_core import Array, compiled
from srr_plugins.priors.face.appearance import MARGIN, Appearance
from srr_plugins.priors.face.mesh import corner, sample
from srr_plugins.priors.face.view import View


class WarpedOperator:
    """The product `H V_H` for one shape: warp a texture into the image, then blur and sample it.

    It covers the measured pixels that lie inside the outline or within `margin` texels of it.
    """

    def __init__(
        self, model: Appearance, view: View, points: Array, margin: float = MARGIN
    ) -> None:
        self.model, self.view, self.points = model, view, points
        vertices = model.mesh.lift @ points
        self._triangle, self._shares, self.places = model.mesh.locate(
            view.cells(vertices), view.canvas
        )
        self.covered = self._triangle >= 0
        """Which cells of the canvas the mesh covers. `places` are their points in the frame."""
        triangle, _, places = model.mesh.locate(view.pixels(vertices), view.values.shape)
        depths = sample(model.depth, places)
        self.used = (triangle >= 0) & (depths > -margin) & np.isfinite(view.variance)
        self.rows, self.cols = (np.ascontiguousarray(axis) for axis in np.nonzero(self.used))
        self.centres, self.depths = places[self.used], depths[self.used]
        """Where each used pixel lies in the frame, and how far inside the outline."""

    def observe(self, layers: Array) -> Array:
        """Return what each used pixel would measure of each layer, the frame's last axis."""
        view, out = self.view, np.zeros((len(self.rows), layers.shape[2]), np.float32)
        numbers = np.full(self.used.shape, -1)
        numbers[self.used] = np.arange(len(out))
        _observe(layers, self.covered, self.places, view.footprint, view.zoom, numbers, out)
        return out

    def slopes(self, texture: Array, motions: Array) -> Array:
        """Return how fast each used pixel changes under each column of motions of the landmarks."""
        view, mesh = self.view, self.model.mesh
        dy, dx = np.gradient(sample(texture, self.places))
        flow = -view.zoom * (dy / view.pitch[0] + 1j * (dx / view.pitch[1]))
        flow[sample(self.model.depth, self.places) < -MARGIN] = 0
        by_vertex = np.zeros((len(self.rows), len(mesh.vertices)), np.complex64)
        _slopes(
            flow.astype(np.complex64), self._triangle, self._shares, mesh.triangles,
            view.footprint, self.rows * view.zoom, self.cols * view.zoom, by_vertex,
        )  # fmt: skip
        lifted = (mesh.lift @ motions).astype(np.complex64)
        pairs = np.stack([lifted.real, lifted.imag], 1).reshape(-1, motions.shape[1])
        return np.asarray(by_vertex.view(np.float32) @ pairs)

    def scatter(self, values: Array) -> Array:
        """Return an image of the view that holds one value for each used pixel, and 0 elsewhere."""
        image = np.zeros(self.used.shape, np.float32)
        image[self.used] = values
        return image

    def gather(self, points: Array) -> Array:
        """Return `W_L`, the matrix that interpolates the used pixels linearly at `points`."""
        pixels = self.view.pixels(points)[:, None].astype(np.complex64)
        y, x = (
            np.maximum(1 - np.abs(place - np.arange(side, dtype=np.float32)), 0)
            for place, side in zip((pixels.real, pixels.imag), self.used.shape, strict=True)
        )
        weights = y[:, self.rows] * x[:, self.cols]
        return np.asarray(weights / np.maximum(weights.sum(1, keepdims=True), 1e-6))


@compiled
def _observe(
    layers: Array, covered: Array, places: Array, footprint: Array, zoom: int,
    numbers: Array, out: Array,
) -> None:  # fmt: skip
    """Interpolate each cell once, and add it to all used pixels that see it, by their `numbers`."""
    cell, totals = np.empty(layers.shape[2], np.float32), np.zeros(len(out))
    ys, xs = np.nonzero(covered)
    for n in range(len(ys)):
        y, x = ys[n], xs[n]
        row, fy = corner(places[y, x].real, layers.shape[0])
        col, fx = corner(places[y, x].imag, layers.shape[1])
        a, b = np.float32((1 - fy) * (1 - fx)), np.float32((1 - fy) * fx)
        c, d = np.float32(fy * (1 - fx)), np.float32(fy * fx)
        p, q = layers[row, col], layers[row, col + 1]
        r, s = layers[row + 1, col], layers[row + 1, col + 1]
        for k in range(len(cell)):
            cell[k] = a * p[k] + b * q[k] + c * r[k] + d * s[k]
        top, left = (y - footprint.shape[0]) // zoom + 1, (x - footprint.shape[1]) // zoom + 1
        for i in range(max(top, 0), min(y // zoom + 1, numbers.shape[0])):
            for j in range(max(left, 0), min(x // zoom + 1, numbers.shape[1])):
                pixel = numbers[i, j]
                if pixel >= 0:
                    tap = footprint[y - i * zoom, x - j * zoom]
                    totals[pixel] += tap
                    for k in range(len(cell)):
                        out[pixel, k] += tap * cell[k]
    for pixel in range(len(out)):
        share = np.float32(1 / max(totals[pixel], 0.1))
        for k in range(len(cell)):
            out[pixel, k] *= share


@compiled
def _slopes(
    flow: Array, triangle: Array, shares: Array, triangles: Array, footprint: Array,
    tops: Array, lefts: Array, out: Array,
) -> None:  # fmt: skip
    for pixel in range(len(tops)):
        for i in range(footprint.shape[0]):
            for j in range(footprint.shape[1]):
                row, col = tops[pixel] + i, lefts[pixel] + j
                if triangle[row, col] >= 0:
                    change = flow[row, col] * footprint[i, j]
                    for k in range(3):
                        out[pixel, triangles[triangle[row, col], k]] += change * shares[row, col, k]

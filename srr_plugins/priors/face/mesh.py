"""Piecewise-affine warps between an image and the frame in which all examples share one shape."""

import numpy as np
from scipy.spatial import Delaunay

from srr_core import Array, compiled
from srr_plugins.priors.face.shapes import as_pairs, extent, nearness, pose, spread_out

_u = np.uint64  # which spares compiled loops a test for negative indices


class Mesh:
    """Triangles over a mean shape and out to the edges of its frame.

    The vertices on the edges follow the landmarks, so the warp also covers what surrounds the
    object, and pixels whose PSF leaves the outline need no special case.
    """

    def __init__(self, mean: Array, frame: tuple[int, int]) -> None:
        size = extent(mean)
        # Landmarks that coincide, such as those of closed lips, would make triangles of no area.
        inner = spread_out(mean, len(mean), 0.015 * size)
        y, x = np.meshgrid(*[np.linspace(-1, side, 5) for side in frame], indexing="ij")
        edge = (y + 1j * x)[np.pad(np.zeros((3, 3), bool), 1, constant_values=True)]
        self.vertices = np.concatenate([mean[inner], edge])
        self._delaunay = Delaunay(as_pairs(self.vertices))
        self.triangles = self._delaunay.simplices.astype(np.int64)

        identity = np.eye(len(mean))
        turn, shift = pose(identity, mean)
        follow = nearness(edge, mean, 0.2 * size) + 1e-30
        follow /= follow.sum(1, keepdims=True)
        bending = identity - (turn * mean + shift).T
        self.lift = np.concatenate([identity[inner], (turn * edge + shift).T + follow @ bending])
        """The matrix that turns landmarks into vertices."""

    def carrier(self, places: Array) -> Array:
        """Return the matrix that turns landmarks into where `places` of the frame then lie."""
        pairs = as_pairs(places)
        found = self._delaunay.find_simplex(pairs)
        affine = self._delaunay.transform[found]
        shares = np.einsum("nij,nj->ni", affine[:, :2], pairs - affine[:, 2])
        weights = np.zeros((len(places), len(self.vertices)), np.float32)
        np.put_along_axis(weights, self.triangles[found], np.c_[shares, 1 - shares.sum(1)], 1)
        return np.asarray(weights @ self.lift.astype(np.complex64))

    def locate(self, vertices: Array, shape: tuple[int, int]) -> tuple[Array, Array, Array]:
        """Find each pixel of an image in the frame, given the vertices in that image.

        Returns
        -------
        triangle
            The index of each pixel's triangle, or -1 outside the mesh.
        shares
            Its three barycentric coordinates.
        places
            Its point in the frame.
        """
        triangle = np.full(shape, -1, np.int64)
        shares, places = np.zeros((*shape, 3), np.float32), np.zeros(shape, np.complex64)
        _rasterise(
            vertices.astype(complex), self.vertices, self.triangles, triangle, shares, places
        )
        return triangle, shares, places


@compiled
def _rasterise(
    vertices: Array, homes: Array, triangles: Array, triangle: Array, shares: Array, places: Array
) -> None:
    height, width = triangle.shape
    for index in range(len(triangles)):
        i, j, k = triangles[index, 0], triangles[index, 1], triangles[index, 2]
        a, b, c = vertices[i], vertices[j], vertices[k]
        first, second = b - a, c - a
        area = first.real * second.imag - first.imag * second.real
        if not 1e-9 < abs(area) < 1e18:
            continue
        top = max(min(a.real, b.real, c.real), 0)
        bottom = min(max(a.real, b.real, c.real), height - 1)
        left = max(min(a.imag, b.imag, c.imag), 0)
        right = min(max(a.imag, b.imag, c.imag), width - 1)
        for row in range(int(np.ceil(top)), int(np.floor(bottom)) + 1):
            for col in range(int(np.ceil(left)), int(np.floor(right)) + 1):
                y, x = row - a.real, col - a.imag
                u = (y * second.imag - x * second.real) / area
                v = (x * first.real - y * first.imag) / area
                if u > -1e-6 and v > -1e-6 and u + v < 1 + 1e-6:
                    triangle[row, col] = index
                    shares[row, col, 0], shares[row, col, 1], shares[row, col, 2] = 1 - u - v, u, v
                    places[row, col] = (1 - u - v) * homes[i] + u * homes[j] + v * homes[k]


@compiled
def corner(place: float, size: int) -> tuple[int, float]:
    """Return the pixel before a place on an axis of two or more, and the share of the next."""
    place = min(place, size - 1.0) if place > 0 else 0.0
    before = min(int(place), size - 2)
    return before, place - before


def sample(image: Array, places: Array) -> Array:
    """Interpolate an image of at least 2 x 2 linearly at points, repeating its edges outwards."""
    out = np.empty(places.shape, np.float32)
    flat = np.ascontiguousarray(places, np.complex64).ravel()
    _sample(np.ascontiguousarray(image, np.float32), flat, out.ravel())
    return out


@compiled
def _sample(image: Array, places: Array, out: Array) -> None:
    for index in range(len(places)):
        out[index] = interpolated(image, places[index].real, places[index].imag)


@compiled
def interpolated(image: Array, place_y: float, place_x: float) -> float:
    """Do as `sample` at one point, for compiled callers."""
    row, y = corner(place_y, image.shape[0])
    col, x = corner(place_x, image.shape[1])
    top, bottom, left, right = _u(row), _u(row + 1), _u(col), _u(col + 1)
    upper = image[top, left] + x * (image[top, right] - image[top, left])
    lower = image[bottom, left] + x * (image[bottom, right] - image[bottom, left])
    return float(upper + y * (lower - upper))


def lattice(shape: tuple[int, ...]) -> Array:
    """Return the point of each pixel of an image."""
    return np.arange(shape[0])[:, None] + 1j * np.arange(shape[1])

"""The fine model: how the shape and the shape-free texture of an object vary (5.9, 5.10)."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from srr_core import Array
from srr_plugins.priors.face.mesh import Mesh, lattice
from srr_plugins.priors.face.shapes import aligned, as_pairs, as_points, depth, extent

SIZE = 112
"""The extent of the mean shape in the frame, in texels."""

MARGIN = 0.13 * SIZE
"""How far past the outline the model reaches."""


def framed(mean: Array) -> tuple[Array, tuple[int, int]]:
    """Scale a mean shape into the middle of a frame, and return it with the frame's shape."""
    pairs = as_pairs(mean) * SIZE / extent(mean)
    y, x = (math.ceil(side + 2 * MARGIN) + 4 for side in np.ptp(pairs, axis=0))
    middle = (pairs.min(0) + pairs.max(0)) / 2
    return as_points(pairs - middle + np.array([y - 1, x - 1]) / 2), (y, x)


def emphasis(depths: Array) -> Array:
    """Return the weight of each texel in projections: what surrounds the object counts little."""
    return np.interp(depths, [-MARGIN - 4, -MARGIN - 3, -2, 4], [0, 0.1, 0.2, 1]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Appearance:
    """Principal components of shape and texture, in a frame where the object has its mean shape."""

    mean: Array
    """The landmarks, as points of the frame."""
    modes: Array
    """Landmarks by modes. Each mode is one standard deviation, so coefficients have variance 1."""
    texture: Array
    """The mean texture. Inside the outline, examples have mean 0 and contrast 1."""
    basis: Array
    """Rows by columns by components, each one standard deviation."""
    roughness: Array
    """The standard deviation of what the basis misses in examples that were left out of it."""
    symmetric: bool

    @cached_property
    def mesh(self) -> Mesh:
        """The triangles that warp the frame."""
        return Mesh(self.mean, self.texture.shape)

    @cached_property
    def depth(self) -> Array:
        """How far each texel lies inside the outline."""
        return depth(lattice(self.texture.shape), self.mean)

    @cached_property
    def layers(self) -> Array:
        """The basis, then the mean texture, then a mask of the surroundings."""
        outside = ndimage.gaussian_filter((self.depth < 0).astype(np.float32), 0.8)
        return np.ascontiguousarray(np.dstack([self.basis, self.texture, outside]), np.float32)

    @cached_property
    def spanning(self) -> Array:
        """The basis, then the mean texture."""
        return np.ascontiguousarray(self.layers[..., :-1])

    def shape(self, coefficients: Array) -> Array:
        """Return the landmarks in the frame that have these coefficients."""
        return np.asarray(self.mean + self.modes @ coefficients)

    def shape_coefficients(self, points: Array) -> Array:
        """Project landmarks in any pose onto the modes."""
        lengths = np.sum(np.abs(self.modes) ** 2, 0)
        return np.asarray(
            ((aligned(points, self.mean) - self.mean) @ self.modes.conj()).real / lengths
        )

    def texture_coefficients(self, texture: Array) -> Array:
        """Project a shape-free texture of any exposure onto the basis."""
        inside = texture[self.depth > 0]
        deviation = (texture - inside.mean()) / max(inside.std(), 1e-12) - self.texture
        weighted = (deviation * emphasis(self.depth) ** 2).astype(np.float32)
        return np.asarray(np.tensordot(weighted, self.basis, 2) / self.lengths)

    @cached_property
    def lengths(self) -> Array:
        """The squared length of each component, as projections weigh its texels."""
        return np.tensordot(emphasis(self.depth) ** 2, self.basis**2, 2).clip(1e-12)

"""The thesis's reconstruction in subspaces: from coarse coefficients to fine ones (5.2.2 to 5.2.4).

Fine coefficients have variance 1, so their own priors are identity matrices.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from srr_core import Array
from srr_plugins.priors.face.appearance import Appearance
from srr_plugins.priors.face.cascade import CoarseFrame
from srr_plugins.priors.face.operator import WarpedOperator
from srr_plugins.priors.face.shapes import as_real, pose
from srr_plugins.priors.face.view import View

_SHRINKAGE = 0.7  # of the joint covariance towards independence, for want of examples


@dataclass(frozen=True)
class Evidence:
    """A likelihood of fine coefficients `x`: `exp(information' x - x' precision x / 2)`."""

    precision: Array
    information: Array

    @classmethod
    def of(cls, coarse: Array, operator: Array, covariance: Array) -> Evidence:
        """Return the likelihood for `coarse = operator x + error`, in the form of (5.34)."""
        weighted = np.linalg.solve(covariance, operator)
        return cls(operator.T @ weighted, coarse @ weighted)

    def alone(self) -> Array:
        """Return the most probable coefficients under their own prior: (5.21) or (5.29)."""
        return np.linalg.solve(self.precision + np.eye(len(self.information)), self.information)


@dataclass(frozen=True, eq=False)
class Subspaces:
    """The coarse model, and how it follows from the fine one."""

    decimation: Array
    """`H_X` of (5.13): each coarse landmark as a weighted mean of the fine ones around it."""
    shape_axes: Array
    """`N_L`, for landmarks laid out by `as_real`."""
    shape_bias: Array
    shape_covariance: Array
    """The mean and covariance of the error in coarse shape coefficients (5.18, 5.19)."""
    texture_axes: Array
    """`M_L`, over the coarse texels inside the outline."""
    texture_bias: Array
    texture_covariance: Array
    """The same for coarse texture coefficients, without the noise (5.27, 5.28)."""
    joint_axes: Array
    joint_spreads: Array
    """The principal components of fine shape and texture coefficients together (5.31)."""

    @cached_property
    def joint_precision(self) -> Array:
        """The one prior of shape and texture, which (5.30) counts twice."""
        shared = (self.joint_axes * self.joint_spreads**2) @ self.joint_axes.T
        spreads = np.sqrt(np.maximum(shared.diagonal(), 1))
        correlation = (1 - _SHRINKAGE) * shared / np.outer(spreads, spreads)
        np.fill_diagonal(correlation, 1)
        return np.linalg.inv(correlation)


def coarse_texture(
    operator: WarpedOperator, frame: CoarseFrame, layers: Array
) -> tuple[Array, Array, Array]:
    """Return `G_L`, `H_G` times each layer, and the matrix that carries white noise into `G_L`.

    `G_L` is in the model's units, by its regression on the last layer, the mean texture.
    """
    gather = operator.gather(frame.inner_carrier @ operator.points)
    seen, observed = gather @ operator.observe(layers), gather @ operator.view.values[operator.used]
    known = np.c_[seen[:, -1], gather.sum(1)]
    gain, level = np.linalg.lstsq(known, observed)[0]
    gain = max(gain, 0.3 * np.std(observed - level * known[:, 1]), 1e-6)
    noise = gather * (np.sqrt(operator.view.variance[operator.used]) / gain).astype(np.float32)
    return (observed - level * known[:, 1]) / gain, seen, noise


class Reconstruction:
    """The fine shape and texture of one object, given its coarse landmarks in a view."""

    def __init__(
        self, model: Appearance, frame: CoarseFrame, subspaces: Subspaces, view: View, coarse: Array
    ) -> None:
        self.model, self.frame, self.subspaces, self.view = model, frame, subspaces, view
        self._turn, self._shift = pose(coarse, frame.mean)
        bends = as_real((coarse - self._shift) / self._turn - subspaces.decimation @ model.mean)
        operator = as_real((subspaces.decimation @ model.modes).T) @ subspaces.shape_axes
        self.shape_evidence = Evidence.of(
            bends @ subspaces.shape_axes - subspaces.shape_bias,
            operator.T,
            subspaces.shape_covariance,
        )

    def points(self, shape: Array) -> Array:
        """Return the fine landmarks in the image, for fine shape coefficients."""
        return np.asarray(self._turn * self.model.shape(shape) + self._shift)

    def texture_evidence(self, shape: Array) -> Evidence:
        """Return what the coarse texture says, with `H_G` made for this shape (Procedure 2)."""
        operator = WarpedOperator(self.model, self.view, self.points(shape))
        observed, seen, noise = coarse_texture(operator, self.frame, self.model.spanning)
        return self.project(observed - seen[:, -1], seen[:, :-1], noise)

    def project(self, deviation: Array, operator: Array, noise: Array) -> Evidence:
        """Carry `deviation = operator t + noise` into the coarse subspace (5.25)."""
        axes = self.subspaces.texture_axes
        noise = axes.T @ noise
        return Evidence.of(
            deviation @ axes - self.subspaces.texture_bias,
            axes.T @ operator,
            self.subspaces.texture_covariance + noise @ noise.T,
        )

    def coupled(
        self, rounds: int = 1, texture_evidence: Callable[[Array], Evidence] | None = None
    ) -> tuple[Array, Array]:
        """Return shape and texture coefficients that are most probable together (Procedure 3).

        For one `H_G` the energy (5.34) is quadratic, so a solve takes the place of the descent.
        """
        shape = self.shape_evidence.alone()
        count = len(shape)
        for _ in range(rounds):
            evidence = (texture_evidence or self.texture_evidence)(shape)
            precision = self.subspaces.joint_precision.copy()
            precision[:count, :count] += self.shape_evidence.precision
            precision[count:, count:] += evidence.precision
            both = np.linalg.solve(
                precision, np.r_[self.shape_evidence.information, evidence.information]
            )
            shape, texture = both[:count], both[count:]
        return shape, texture

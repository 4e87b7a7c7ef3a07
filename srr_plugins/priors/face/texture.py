"""The texture that observed pixels support, once the shape is given.

This is (5.29) with a wider prior. A hundred examples do not span a stranger as a whole, but they do
span each part: so the coefficients of the basis may drift across the object. Lighting, and detail
that the basis lacks, are added as random fields. All of it is Gaussian, so the posterior comes from
one Cholesky factor with a row for each observed pixel.
"""

from functools import cached_property

import numpy as np
from scipy import linalg

from srr_core import Array, compiled
from srr_plugins.priors.face.fields import Fields
from srr_plugins.priors.face.mesh import lattice, sample
from srr_plugins.priors.face.operator import WarpedOperator

# Lengths are in texels, and amplitudes in units of the object's contrast.
_HELD = 0.15  # the variance of a coefficient that holds everywhere
_WIDE, _NARROW = (0.7, 25), (0.5, 11)  # more variance, and how far it holds
_MIRRORED = 0.6  # how much one side of a symmetric object says of the other
_GAIN, _GROUND = 0.3, 1.1  # drift of the mean texture's strength, and of the surroundings' level
_FLOOR = 0.02  # the least standard deviation of a pixel's error
_NODE = 6  # between the places at which the drifting coefficients are evaluated
_f = np.float32


class Regression:
    """Pixels as a level, plus optionally a multiple of a pattern, plus correlated Gaussian errors.

    Parameters
    ----------
    operator
        Which pixels.
    covariance
        The lower triangle of their covariance without noise, for a contrast of 1. It is used up.
    contrast
        The amplitude of everything but the noise.
    pattern
        What each pixel would measure of the pattern, if there is one.
    gain
        The pattern's multiple, in units of the contrast. By default it is estimated.
    """

    def __init__(
        self,
        operator: WarpedOperator,
        covariance: Array,
        contrast: float,
        pattern: Array | None = None,
        gain: float | None = None,
    ) -> None:
        self.operator, self.contrast = operator, contrast
        values = operator.view.values[operator.used]
        variance = operator.view.variance[operator.used]
        self._noise = (variance / contrast**2 + _FLOOR**2).astype(np.float32)
        covariance[np.diag_indices(len(values))] += self._noise
        self._factor = linalg.cholesky(covariance.T, overwrite_a=True, check_finite=False)
        target, free = (values - values.mean()) / contrast, np.ones((len(values), 1))
        if pattern is not None:
            target, free = (
                (target, np.c_[free, pattern]) if gain is None else (target - gain * pattern, free)
            )
        self._free, spans = np.linalg.qr(self.whiten(free))
        whitened = self.whiten(target)
        scores = self._free.T @ whitened
        offset, *gains = np.linalg.lstsq(spans, scores)[0]
        self.level = float(values.mean() + contrast * offset)
        self.gain = float(gains[0] if gains else gain or 0)
        self.significance = float(scores[-1] * np.sign(spans[-1, -1]))
        """An estimated gain, in its standard errors."""
        self.misfit = self.unexplained(whitened)
        self.duals = linalg.solve_triangular(self._factor, self.misfit, check_finite=False)
        """The inverse covariance times the residual."""

    def whiten(self, columns: Array) -> Array:
        """Decorrelate images of the used pixels, so that plain least squares applies to them."""
        columns = columns.astype(np.float32)
        return np.asarray(linalg.solve_triangular(self._factor, columns, "T", check_finite=False))

    def unexplained(self, whitened: Array) -> Array:
        """Take out of whitened columns what the level and the pattern can explain."""
        return np.asarray(whitened - self._free @ (self._free.T @ whitened))

    @cached_property
    def _precision(self) -> Array:
        inverse = linalg.lapack.strtri(self._factor)[0]
        return np.asarray(np.einsum("ij,ij->i", inverse, inverse))

    def likelier_contrast(self) -> float:
        """Return a contrast under which the pixels are more probable, by MacKay's update."""
        explained = self.misfit @ self.misfit - self._noise @ self.duals**2
        freedom = len(self._noise) - self._noise @ self._precision
        return float(self.contrast * np.sqrt(np.clip(explained / max(freedom, 1e-3), 0.1, 10)))

    def held_out_error(self) -> Array:
        """Return each pixel's squared miss when the others predict it, over the expected miss."""
        return np.asarray(self.duals**2 / self._precision)

    def evidence(self) -> float:
        """Return the logarithm of the pixels' probability, up to a constant."""
        volume = np.log(self._factor.diagonal() * self.contrast, dtype=float).sum()
        return float(-volume - self.misfit @ self.misfit / 2)


def featureless(operator: WarpedOperator, fields: Fields, contrast: float) -> Regression:
    """Explain the pixels with no object at all, by the random fields alone."""
    covariance = np.zeros((len(operator.rows),) * 2, np.float32)
    fields.add_covariance(covariance, operator.rows, operator.cols, np.ones_like(operator.depths))
    return Regression(operator, covariance, contrast)


class Posterior(Regression):
    """Explains the pixels by the model's texture."""

    def __init__(
        self, operator: WarpedOperator, fields: Fields, contrast: float, gain: float | None = None
    ) -> None:
        model, self.fields = operator.model, fields
        self._spreads = np.r_[np.ones(model.basis.shape[2]), _GAIN, _GROUND].astype(np.float32)
        seen = operator.observe(model.layers)
        self._seen, self._rough = seen * self._spreads, sample(model.roughness, operator.centres)
        covariance = _correlation(operator, operator.centres)
        covariance *= self._seen @ self._seen.T
        fields.add_covariance(covariance, operator.rows, operator.cols, self._rough)
        super().__init__(operator, covariance, contrast, seen[:, -2], gain)

    @cached_property
    def texture(self) -> Array:
        """The part of the posterior mean that moves with the shape, in units of the contrast."""
        model = self.operator.model
        nodes = _NODE * lattice(tuple((side - 1) // _NODE + 2 for side in model.texture.shape))
        drift = _correlation(self.operator, nodes.ravel()) @ (self._seen * self.duals[:, None])
        drift *= self._spreads
        drift[:, -2] += self.gain
        out = np.empty(model.texture.shape, np.float32)
        _combine(model.layers, drift.reshape(*nodes.shape, -1), out)
        return out

    def render(self) -> Array:
        """Return the posterior mean on the canvas, in the view's units."""
        operator = self.operator
        detail = sample(operator.model.roughness, operator.places) * self.fields.fine(
            operator.scatter(self.duals * self._rough)
        )
        image = (
            sample(self.texture, operator.places)
            + detail
            + self.fields.broad(operator.scatter(self.duals))
        )
        return np.asarray(self.level + self.contrast * image.astype(float))


def relit_mean(fit: Posterior) -> Array:
    """Return the mean texture on a fit's canvas, with only its strength and lighting fitted."""
    operator, model = fit.operator, fit.operator.model
    covariance = np.zeros((len(operator.rows),) * 2, np.float32)
    fit.fields.add_covariance(
        covariance, operator.rows, operator.cols, sample(model.roughness, operator.centres) + 0.3
    )
    lit = Regression(
        operator, covariance, fit.contrast, operator.observe(model.texture[..., None].copy())[:, 0]
    )
    image = lit.gain * sample(model.texture, operator.places) + fit.fields.broad(
        operator.scatter(lit.duals)
    )
    return np.asarray(lit.level + lit.contrast * image.astype(float))


def _correlation(operator: WarpedOperator, places: Array) -> Array:
    """Return how the coefficients at `places` go with those at the pixels.

    Between the pixels themselves, only the lower triangle is filled.
    """
    model = operator.model
    out = np.zeros((len(places), len(operator.centres)), np.float32)
    _correlate(
        places.astype(np.complex64), operator.centres,
        model.mean.imag.mean(), _MIRRORED * model.symmetric, places is operator.centres, out,
    )  # fmt: skip
    return out


@compiled
def _correlate(
    first: Array, second: Array, axis: float, mirrored: float, half: bool, out: Array
) -> None:
    rows, cols = second.real.copy(), second.imag.copy()
    for i in range(len(first)):
        row, col = first[i].real, first[i].imag
        opposite, share = _f(2 * axis - col), _f(mirrored)
        for j in range(np.uint64(i + 1 if half else len(second))):
            dy, near, far = row - rows[j], col - cols[j], opposite - cols[j]
            out[i, j] = _drift(dy * dy + near * near) + share * _drift(dy * dy + far * far)


@compiled
def _drift(square: np.float32) -> np.float32:
    """Return the covariance of a coefficient at two places, given the square of their distance."""
    wide = _f(_WIDE[0]) * _decay(square * _f(0.5 / _WIDE[1] ** 2))
    return _f(_HELD) + wide + _f(_NARROW[0]) * _decay(square * _f(0.5 / _NARROW[1] ** 2))


@compiled
def _decay(x: np.float32) -> np.float32:
    """Return `exp(-x)` to five decimals. Unlike a call of `exp`, this vectorises."""
    y = min(x, _f(16)) / _f(32)
    power = _f(1) - y * (_f(1) - y * (_f(1 / 2) - y * (_f(1 / 6) - y * _f(1 / 24))))
    for _ in range(5):
        power *= power
    return power


@compiled
def _combine(layers: Array, drift: Array, out: Array) -> None:
    for i in range(out.shape[0]):
        row, dy = i // _NODE, np.float32(i % _NODE / _NODE)
        line = drift[row] + dy * (drift[row + 1] - drift[row])
        for j in range(out.shape[1]):
            left, right, texel = line[j // _NODE], line[j // _NODE + 1], layers[i, j]
            dx, total = np.float32(j % _NODE / _NODE), np.float32(0)
            for k in range(len(texel)):
                total += texel[k] * (left[k] + dx * (right[k] - left[k]))
            out[i, j] = total

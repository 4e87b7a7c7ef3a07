"""The closed form for problems that are the same everywhere."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from srr_core import Array, Image, Problem, Solver, SrrError, Term, as_image, parameter
from srr_plugins.solvers.cg import conjugate_gradients

_GAP = 16  # output pixels of zeros between a tile and its periodic copies
_OTHERS = "Use the solver chebyshev or cg."


@dataclass(frozen=True)
class Fourier(Solver):
    """Closed form by the FFT, for a whole scale, white noise, no mask and the prior tikhonov.

    Decimation couples each frequency with its aliases, and Woodbury's identity inverts each such
    group. That is exact except near the borders, where the image is not periodic.
    """

    name = "fft"

    refinements: int = parameter(
        0, doc="Conjugate-gradient steps that make the borders exact too.", least=0, most=1000
    )

    def solve(self, problem: Problem, residual: Image) -> Iterator[Image]:
        """Yield the closed form, and then any refinements."""
        inverse = _periodic_inverse(problem)
        closed = inverse(residual)
        yield closed
        if self.refinements:
            rest = as_image(residual - problem.apply(closed))
            for change in conjugate_gradients(problem, rest, inverse, self.refinements):
                yield closed + change


def _periodic_inverse(problem: Problem) -> Callable[[Image], Image]:
    from scipy import fft

    data, (height, width) = problem.data, problem.data.grid.fine_shape
    if any(factor % 1 for factor in data.grid.scale):
        raise SrrError(f"the solver fft needs a whole scale. {_OTHERS}")
    rows, cols = np.flatnonzero(data.weight.any(1)), np.flatnonzero(data.weight.any(0))
    measured = data.weight[rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1]
    weight = _uniform(measured, "white noise, and no masked or NaN pixels")
    y, x = map(int, data.grid.scale)
    groups = (
        fft.next_fast_len((height + _GAP) // y + 1),
        fft.next_fast_len((width + _GAP) // x + 1),
    )
    size, folded = (y * groups[0], x * groups[1]), (y, groups[0], x, groups[1])

    point = np.zeros(data.grid.shape, np.float32)
    point[rows[len(rows) // 2], cols[len(cols) // 2]] = 1
    psf = fft.fft2(data.operator.adjoint(point).astype(float), size).reshape(folded)
    # Derivatives leave the mean free, and the identity needs an inverse.
    give = 1 / (_stiffness(problem.terms, size) + 1e-9 * weight).reshape(folded)
    seen, spread = psf.conj(), psf * give
    spread /= y * x / weight + (seen * spread).real.sum((0, 2), keepdims=True)

    def inverse(residual: Image) -> Image:
        eased = fft.fft2(residual.astype(float), size).reshape(folded) * give
        eased -= spread * (seen * eased).sum((0, 2), keepdims=True)
        return as_image(fft.irfft2(eased.reshape(size), size)[:height, :width])

    return inverse


def _stiffness(terms: Sequence[Term], size: tuple[int, int]) -> Array:
    """Return the spectrum of `sum w G' G`, from the few lags of the stencils' autocorrelations."""
    most = max((max(term.filter.stencil.shape) for term in terms), default=1) - 1
    lags = np.zeros((2 * most + 1, 2 * most + 1))
    for term in terms:
        strength = _uniform(np.asarray(term.weight), "a prior whose weights are constant")
        stencil = term.filter.stencil.astype(float)
        for (row, col), tap in np.ndenumerate(stencil):
            lags[most - row :, most - col :][: len(stencil), : stencil.shape[1]] += (
                strength * tap * stencil
            )
    rows, cols = (
        np.exp(2j * np.pi * np.outer(np.arange(n) / n, np.arange(-most, most + 1))) for n in size
    )
    return np.asarray((rows @ lags @ cols.T).real.clip(0))


def _uniform(values: Array, need: str) -> float:
    if np.ptp(values) > 1e-5 * values.max():
        raise SrrError(f"the solver fft needs {need}. {_OTHERS}")
    return float(values.max())

"""PyProximal: total variation by the primal-dual method."""

import pylops
import pyproximal
from protocol import PRIMAL_DUAL, Method, data_step, start
from pyproximal.optimization.primaldual import PrimalDual


class _Data(pyproximal.ProxOperator):
    def __init__(self, seen, shape):
        super().__init__()
        self._step, self._shape = data_step(seen), shape

    def __call__(self, x):
        return 0.0  # The solver only logs it.

    def prox(self, x, tau):
        return self._step(x.reshape(self._shape), tau).ravel()


def restore(seen, steps, weight, tau):
    """Minimise the squared error plus `weight` times the total variation."""
    first = start(seen)
    gradient = pylops.Gradient(first.shape, kind="forward", dtype="float32")
    data, variation = _Data(seen, first.shape), pyproximal.L21(2, sigma=weight)
    found = PrimalDual(data, variation, gradient, first.ravel(), tau, 1 / (8 * tau), niter=steps)
    return found.reshape(first.shape)


METHODS = [Method("PyProximal, TV", restore, PRIMAL_DUAL)]

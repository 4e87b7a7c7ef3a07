"""SCICO: total variation, and plug-and-play with its DnCNN. JAX compiles each step whole."""

from functools import cache, partial

import jax
import numpy as np
from protocol import NOISE, PRIMAL_DUAL, Method, camera_matrix, data_step, grid, start
from scico import denoiser, functional, linop, loss, optimize

_DNCNN = denoiser.DnCNN("6N")


class _Data(functional.Functional):
    has_eval, has_prox = False, True

    def __init__(self, seen):
        super().__init__()
        self._step = data_step(seen)

    def prox(self, v, lam=1.0, **_):
        return self._step(v, lam)


def _iterate(solver, variables, steps):
    """Run a solver's steps as one compiled loop, which is far quicker than its own `solve`."""

    def step(_, state):
        vars(solver).update(state)
        solver.step()
        return {name: getattr(solver, name) for name in variables}

    state = {name: getattr(solver, name) for name in variables}
    return jax.lax.fori_loop(0, steps, step, state)["x"]


@jax.jit
def _primal_dual(seen, first, steps, weight, tau):
    gradient = linop.FiniteDifference(first.shape, append=0, jit=False)
    variation = weight * functional.L21Norm()
    solver = optimize.PDHG(_Data(seen), variation, gradient, tau, 1 / (8 * tau), x0=first)
    return _iterate(solver, ("x", "z"), steps)


def primal_dual(seen, **setting):
    """Minimise the squared error plus `weight` times the total variation."""
    return np.asarray(_primal_dual(seen, start(seen), **setting))


@cache
def _proximal_gradient(shape):
    rows, cols = (camera_matrix(side // 2) for side in shape)
    camera = linop.LinearOperator(
        shape, eval_fn=lambda x: rows @ x @ cols.T, adj_fn=lambda y: rows.T @ y @ cols
    )
    variation = functional.IsotropicTVNorm(circular=False, input_shape=shape)

    @jax.jit
    def solve(seen, first, steps, weight):
        error = loss.SquaredL2Loss(seen, camera)
        solver = optimize.AcceleratedPGM(error, weight * variation, steps / 10, first)
        return _iterate(solver, ("x", "v", "t"), steps)

    return solve


def proximal_gradient(seen, **setting):
    """Do the same with SCICO's approximate TV step, which is better the shorter it is."""
    first = start(seen)
    return np.asarray(_proximal_gradient(first.shape)(seen, first, **setting))


@jax.jit
def _denoise(image, sigma):
    return 255 * _DNCNN(image / 255, sigma / 255)


def plug_and_play(rounds, seen, weight):
    """Alternate the data step and the denoiser, as DPIR does.

    The denoiser's noise level falls, and each round shows it the image turned another way.
    """
    estimate, step = start(seen), data_step(seen)
    for number, sigma in enumerate(np.geomspace(3 * NOISE, NOISE, rounds).tolist()):
        turns, axes = number // 2, (1, 0) if number % 2 else (0, 1)
        turned = np.rot90(step(estimate, (sigma / NOISE) ** 2 / weight).transpose(axes), turns)
        estimate = np.rot90(np.asarray(_denoise(turned, sigma)), -turns).transpose(axes)
    return estimate


METHODS = [
    Method("SCICO, TV", primal_dual, PRIMAL_DUAL),
    Method("SCICO, TV by APGM", proximal_gradient, grid(steps=(25, 30), weight=(1.65, 1.8))),
    *(
        Method(
            f"SCICO, DnCNN, {rounds} rounds",
            partial(plug_and_play, rounds),
            grid(weight=weights),
        )
        for rounds, weights in ((2, (0.1, 0.14, 0.2)), (4, (0.17, 0.2, 0.23)), (8, (0.23, 0.27)))
    ),
]

"""DeepInverse: total variation by the primal-dual method, with its own closed-form data step.

Its learned methods are left out, as their weights do not come with the package.
"""

import numpy as np
import torch
from deepinv import models, optim, physics
from protocol import PRIMAL_DUAL, PSF, Method, start

_MARGIN = 4  # input pixels against the closed form's wrap-around


def _batch(array):
    return torch.from_numpy(array).float()[None, None]


@torch.inference_mode()
def restore(seen, steps, weight, tau):
    """Minimise the squared error plus `weight` times the total variation."""
    seen = np.pad(seen, _MARGIN, "symmetric")
    first = _batch(start(seen))
    camera = physics.Downsampling(first.shape[1:], _batch(PSF), factor=2, padding="circular")
    # The data step would back-project the observation anew each time, at half the whole cost.
    back = camera.A_adjoint(_batch(seen))
    camera.A_adjoint = lambda _: back
    solver = optim.PDCP(
        K=models.TVDenoiser.nabla,
        K_adjoint=models.TVDenoiser.nabla_adjoint,
        data_fidelity=optim.L2(),
        prior=optim.L12Prior(l2_axis=-1),
        lambda_reg=weight,
        stepsize=tau,
        stepsize_dual=1 / (8 * tau),
        max_iter=steps,
        g_first=True,
        custom_init=lambda *_: {"est": (first, first, torch.zeros(*first.shape, 2))},
    )
    inner = slice(2 * _MARGIN, -2 * _MARGIN)
    return solver(_batch(seen), camera)[0, 0, inner, inner].numpy()


METHODS = [Method("DeepInverse, TV", restore, PRIMAL_DUAL)]

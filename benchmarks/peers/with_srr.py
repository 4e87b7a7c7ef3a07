"""The built-in priors, told the camera as the peers are, and otherwise at their defaults."""

from functools import partial

from protocol import NOISE, PSF, Method

import srr_core

_KERNEL = {"name": "kernel", "psf": PSF, "grid": "output", "align": "corner"}
_PRIORS = {
    **{name: name for name in ("tikhonov", "welsch", "lorentzian")},
    "gcrf, linear": {"name": "gcrf", "model": "linear"},
    "gcrf": "gcrf",
}


def _restore(prior, seen):
    return srr_core.super_resolve(seen, 2, degradation=_KERNEL, noise=NOISE, prior=prior).image


METHODS = [Method(name, partial(_restore, prior)) for name, prior in _PRIORS.items()]

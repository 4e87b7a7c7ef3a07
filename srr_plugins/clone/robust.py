"""The cloning terms of (3.10): the Welsch norm on edge and bar filters at several scales."""

from __future__ import annotations

import math

import numpy as np

from srr_core import Context, Filter, Image, Term, as_image
from srr_plugins.gcrf.guide import local_contrast
from srr_plugins.priors.derivatives import FIRST, SECOND

R = dict(w=1.0, c=1.0, fine=1.0, mid=1.0, bar=0.1, p=2)


def _gaussian_bank(sigma: float) -> list[Filter]:
    """Return the derivatives of a Gaussian, from which (2.17) steers every edge and bar."""
    at = np.arange(-math.ceil(2.5 * sigma), math.ceil(2.5 * sigma) + 1) / sigma
    bell = np.exp(-(at**2) / 2)
    bell /= bell.sum()
    edge, bar = at * bell, (at**2 - bell @ at**2) * bell
    pairs = (bell, edge), (edge, bell), (bell, bar), (bar, bell), (edge, edge)
    return [Filter.separable(column, row) for column, row in pairs]


_BANKS = FIRST, SECOND, _gaussian_bank(1), _gaussian_bank(2)


def robust_terms(context: Context, settled: Image, reference: Image) -> list[Term]:
    """Return the terms that reweight (3.10) at the estimate."""
    if context.round == 0:
        context.state["contrast"] = local_contrast(context)
        context.state["targets"] = [[f(reference) for f in bank] for bank in _BANKS]
        context.estimate = reference
    contrast, terms = context.state["contrast"], []
    unit = R["w"] / context.grid.area / np.square(context.noise)
    weights = R["fine"], R["bar"], R["mid"], R["mid"]
    for bank, targets, weight in zip(_BANKS, context.state["targets"], weights, strict=True):
        for f, target in zip(bank, targets, strict=True):
            miss = (f(context.estimate) - target) / (R["c"] * contrast)
            terms.append(Term(f, as_image(unit * weight * np.exp(-(miss**2))), target))
    return terms

"""The cloning terms of (3.10): the Welsch norm on edge and bar filters at several scales."""

import math

import numpy as np

from srr_core import Context, Filter, Image, Term, as_image
from srr_plugins.priors.clone.learned import data_weight
from srr_plugins.priors.derivatives import FIRST, SECOND
from srr_plugins.priors.gcrf.conditioning import local_contrast
from srr_plugins.registration.windows import smooth

_WIDTH = 0.3  # Welsch's c, as a share of the local contrast


def _gaussian_bank(sigma: float) -> list[Filter]:
    """Return the derivatives of a Gaussian, from which (2.17) steers every edge and bar."""
    at = np.arange(-math.ceil(2.5 * sigma), math.ceil(2.5 * sigma) + 1) / sigma
    bell = np.exp(-(at**2) / 2)
    bell /= bell.sum()
    edge, bar = at * bell, (at**2 - bell @ at**2) * bell
    pairs = (bell, edge), (edge, bell), (bell, bar), (bar, bell), (edge, edge)
    return [Filter.separable(column, row) for column, row in pairs]


_BANKS = (FIRST, 0.2), (SECOND, 0.01), (_gaussian_bank(1), 0.5), (_gaussian_bank(2), 0.5)
_FILTERS = [(f, weight) for bank, weight in _BANKS for f in bank]
"""Each filter with its weight, as a multiple of the data's."""


def robust_terms(context: Context, base: Image, reference: Image) -> list[Term]:
    """Return the terms that reweight (3.10) at the estimate."""
    state = context.state
    if context.round == 0:
        # The base's result lacks the detail, so from there all of it would look like an outlier.
        share = _sharpness(reference, base) * context.prepared.values["share"]
        context.estimate = base + share * (reference - base)
        state["targets"] = [f(context.estimate) for f, _ in _FILTERS]
        state["width"] = _WIDTH * local_contrast(context)
    unit, terms = data_weight(context), []
    for (f, weight), target in zip(_FILTERS, state["targets"], strict=True):
        miss = (f(context.estimate) - target) / state["width"]
        terms.append(Term(f, as_image(unit * weight * np.exp(-(miss**2))), target))
    return terms


def _sharpness(reference: Image, base: Image) -> Image:
    """Return 1 where the reference has more fine detail than the base found, and less elsewhere."""
    theirs, ours = (smooth((x - smooth(x, 1)) ** 2, 4) for x in (reference, base))
    return as_image(np.minimum(0.8 * theirs / (ours + 1e-6), 1) ** 2)

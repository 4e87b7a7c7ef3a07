"""The cloning terms of (4.23), with learned weights (4.25) and the reference as target (4.27)."""

from pathlib import Path

import numpy as np

from srr_core import Context, Image, Term, as_image
from srr_plugins.networks import open_networks
from srr_plugins.priors.clone.evidence import FILTERS, evidence
from srr_plugins.priors.gcrf.conditioning import unpadded


def data_weight(context: Context) -> Image:
    """Return the data's weight on each output pixel, of which the learned ones are multiples."""
    ones = np.ones(context.grid.fine_shape, np.float32)
    return as_image(ones / (context.grid.area * np.square(context.noise)))


def learned_terms(model: str | Path, context: Context, base: Image, reference: Image) -> list[Term]:
    """Return a term for each filter, and start the solve near their minimum."""
    inputs = evidence(context, base, reference)[None]
    outputs = open_networks(model, "clone").run("weigher", evidence=inputs)
    weights, shares = (unpadded(output, context.grid) for output in outputs)
    change, shares = reference - base, shares * context.prepared.values["share"]
    context.estimate = base + shares.mean(0) * change
    # Two terms on one filter are one term that aims at their weighted mean.
    return [
        Term(f, weight, f(base) + share * f(change))
        for f, weight, share in zip(FILTERS, weights * data_weight(context), shares, strict=True)
    ]

"""The cloning terms of (4.23), with learned weights (4.25) and the reference as target (4.27)."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from srr_core import Context, Image, SrrError, Term, as_image
from srr_plugins.clone.evidence import FILTERS, evidence
from srr_plugins.gcrf.guide import margins
from srr_plugins.modelfile import load_model, locate


def open_weigher(model: str | Path) -> Any:
    """Return a model's ONNX session, loaded once for as long as its file stays the same."""
    path = locate(model, "clone")
    return _session(path, path.stat().st_mtime_ns)


@lru_cache(4)
def _session(path: Path, modified: int) -> Any:
    import onnxruntime

    _, graphs = load_model(path, "clone", "graphs/")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    try:
        graph = graphs["weigher"].tobytes()
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise SrrError(f"{path.name} is damaged: its network does not load.") from error


def data_weight(context: Context) -> Image:
    """Return the data's weight on each output pixel, of which the learned ones are multiples."""
    ones = np.ones(context.grid.fine_shape, np.float32)
    return as_image(ones / (context.grid.area * np.square(context.noise)))


def learned_terms(
    model: str | Path, context: Context, settled: Image, reference: Image
) -> list[Term]:
    """Return a term for each filter, and start the solve near their minimum."""
    (top, _), (left, _) = margins(context.grid)
    height, width = context.grid.fine_shape
    outputs = open_weigher(model).run(
        None, {"evidence": evidence(context, settled, reference)[None]}
    )
    weights, shares = (out[0, :, top : top + height, left : left + width] for out in outputs)
    change = reference - settled
    shares = shares * context.prepared.maps["kinship"]
    context.estimate = settled + shares.mean(0) * change
    # Two terms on one filter are one term that aims at their weighted mean.
    return [
        Term(f, weight, f(settled) + share * f(change))
        for f, weight, share in zip(FILTERS, weights * data_weight(context), shares, strict=True)
    ]

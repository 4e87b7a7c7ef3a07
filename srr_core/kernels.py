"""The compiled loops behind filters, samplers and the normal operator.

Images are flat float32 arrays here, so a tap of a stencil is one offset and every inner loop is
a long run that the compiler vectorises. A tap that wraps from one row into the next is harmless,
because the weight is zero wherever a stencil does not fit. Indices are unsigned in the inner
loops, which spares Numba's test for negative ones.
"""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

from srr_core.arrays import Array

_F = TypeVar("_F", bound=Callable[..., Any])
_BLOCK = 2048  # pixels whose buffers fit the first-level cache together
_u = np.uint64


class _Compiling(event.Listener):
    """Says, once, why the first run waits. Loading from the cache is not compiling."""

    depth, said = 0, False

    def on_start(self, _: event.Event) -> None:
        self.depth += 1
        if not self.said:
            self.said = True
            logging.getLogger("srr_core").warning(_WAITING)

    def on_end(self, _: event.Event) -> None:
        self.depth -= 1


_WAITING = "Compiling for this computer. That takes some seconds, on first use only."
_COMPILING = _Compiling()
event.register("numba:compile", _COMPILING)


def compiling_note() -> str:
    """Return a sentence for the user while a loop is being compiled, and else nothing."""
    return _WAITING if _COMPILING.depth else ""


def compiled(function: _F) -> _F:
    """Compile a hot loop: cached on disk, vectorised, and free of the interpreter's lock."""
    flags = {"contract", "reassoc", "arcp", "nsz"}
    return cast(
        "_F", numba.njit(function, nogil=True, cache=True, fastmath=flags, error_model="numpy")
    )


def _inlined(function: _F) -> _F:
    return cast("_F", numba.njit(function, inline="always"))


@compiled
def mix(
    out: Array, to: int, source: Array, at: int, count: int,
    offsets: Array, values: Array, sign: int, add: bool,
) -> None:  # fmt: skip
    """Set or add `out[to + i] = sum_k values[k] * source[at + sign * offsets[k] + i]`."""
    o, last = _u(to), len(values) - 1
    for k in range(0, last + 1, 3):
        k1, k2 = min(k + 1, last), min(k + 2, last)
        a, b, c = (
            _u(at + sign * offsets[k]),
            _u(at + sign * offsets[k1]),
            _u(at + sign * offsets[k2]),
        )
        p = values[k]
        q = values[k1] if k1 > k else np.float32(0)
        r = values[k2] if k2 > k1 else np.float32(0)
        if add or k:
            for i in range(_u(count)):
                out[o + i] += p * source[a + i] + q * source[b + i] + r * source[c + i]
        else:
            for i in range(_u(count)):
                out[o + i] = p * source[a + i] + q * source[b + i] + r * source[c + i]


@compiled
def add_terms(
    out: Array, image: Array, weights: Array, offsets: Array, values: Array, bounds: Array
) -> None:
    """Add `sum_i G_i' W_i G_i image` to `out`, one block of pixels through all terms at a time.

    Term `i` has the taps `bounds[2 * i]` to `bounds[2 * i + 1]`, sorted by offset. A separable
    one has a second pass, whose taps run from there to `bounds[2 * i + 2]`.
    """
    size, span = len(image), 4 * np.abs(offsets).max()
    block = max(_BLOCK, span)
    response, between = np.empty(block + span, np.float32), np.empty(block + span, np.float32)
    for start in range(0, size, block):
        count = min(block, size - start)
        for term in range(len(weights)):
            a, b, c = bounds[2 * term], bounds[2 * term + 1], bounds[2 * term + 2]
            low, high = offsets[a], offsets[b - 1]
            low2, high2 = (offsets[b], offsets[c - 1]) if c > b else (0, 0)
            # The responses that this block needs, and those of them that lie in the image.
            base, end = start - high - high2, start + count - low - low2
            first = max(base, 0, -low - low2)
            fit = min(end, size, size - high - high2) - first
            if fit <= 0:
                continue
            skip = first - base
            response[:skip] = 0
            response[skip + fit : end - base] = 0
            if c > b:
                mix(
                    between,
                    0,
                    image,
                    first + low2,
                    fit + high2 - low2,
                    offsets[a:b],
                    values[a:b],
                    1,
                    False,
                )
                mix(response, skip, between, -low2, fit, offsets[b:c], values[b:c], 1, False)
            else:
                mix(response, skip, image, first, fit, offsets[a:b], values[a:b], 1, False)
            for i in range(_u(fit)):
                response[_u(skip) + i] *= weights[term, _u(first) + i]
            if c > b:
                mix(
                    between,
                    0,
                    response,
                    high2,
                    count + high - low,
                    offsets[b:c],
                    values[b:c],
                    -1,
                    False,
                )
            mix(
                out,
                start,
                between if c > b else response,
                high,
                count,
                offsets[a:b],
                values[a:b],
                -1,
                True,
            )


# A sampler's taps along a row differ from column to column when the scale is not whole. Each input
# pixel's taps are therefore filed under the output column nearest to its centre (its anchor), with
# zeros elsewhere. That wastes arithmetic, but is several times faster than a strided loop.


@_inlined
def _across(out: Array, line: Array, table: Array) -> None:
    """Set `out[i] = sum_k table[k, i] * line[i + k]`. The table has an even number of rows."""
    out[:] = 0
    for k in range(0, len(table), 2):
        a, b = _u(k), _u(k + 1)
        for i in range(_u(len(out))):
            out[i] += table[a, i] * line[a + i] + table[b, i] * line[b + i]


@compiled
def sample(
    image: Array, coarse: Array, out: Array, forward: bool, adjoint: bool,
    row_offsets: Array, row_values: Array, table: Array, turned: Array, lead: int, anchors: Array,
) -> None:  # fmt: skip
    """Apply a separable sampler `H`, its adjoint, or both in one pass over the rows.

    Forward alone sets `coarse = H image`. The adjoint alone adds `H' coarse` to `out`. Both
    together add `H' diag(coarse) H image`, with each row of `coarse` spread over the anchors.
    """
    taps, width = table.shape
    line, padded = np.zeros(width + taps, np.float32), np.zeros(width + taps, np.float32)
    back = np.zeros(width, np.float32)
    samples = padded[taps - 1 - lead : taps - 1 - lead + width]
    for row in range(len(coarse)):
        offsets, values = row_offsets[row], row_values[row]
        if forward:
            mix(line, lead, image, 0, width, offsets, values, 1, False)
            _across(samples, line, table)
        if not adjoint:
            for col in range(len(anchors)):
                coarse[row, col] = samples[anchors[col]]
            continue
        if forward:
            for i in range(_u(width)):
                samples[i] *= coarse[row, i]
        else:
            for col in range(len(anchors)):
                samples[anchors[col]] = coarse[row, col]
        _across(back, padded, turned)
        for k in range(len(values)):
            at, value = _u(offsets[k]), values[k]
            for i in range(_u(width)):
                out[at + i] += value * back[i]

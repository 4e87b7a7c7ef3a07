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


@_inlined
def _three(offsets: Array, values: Array, k: int, end: int) -> tuple[Any, ...]:
    """Return the offsets and values of three taps from `k`, with zeros for those past `end`."""
    k1, k2, zero = min(k + 1, end - 1), min(k + 2, end - 1), np.float32(0)
    return (
        offsets[k], offsets[k1], offsets[k2],
        values[k], values[k1] if k1 > k else zero, values[k2] if k2 > k1 else zero,
    )  # fmt: skip


@compiled
def mix(
    out: Array, to: int, source: Array, at: int, count: int,
    offsets: Array, values: Array, first: int, end: int, sign: int, add: bool,
) -> None:  # fmt: skip
    """Set or add `out[to + i] = sum_k values[k] * source[at + sign * offsets[k] + i]`.

    The taps `k` run from `first` to `end`.
    """
    o = _u(to)
    for tap in range(first, end, 3):
        j, k, m, p, q, r = _three(offsets, values, tap, end)
        a, b, c = _u(at + sign * j), _u(at + sign * k), _u(at + sign * m)
        if add or tap > first:
            for i in range(_u(count)):
                out[o + i] += p * source[a + i] + q * source[b + i] + r * source[c + i]
        else:
            for i in range(_u(count)):
                out[o + i] = p * source[a + i] + q * source[b + i] + r * source[c + i]


@_inlined
def _to_line(array: Array) -> int:
    """Return the first index that starts a cache line. Stores that straddle two cost double."""
    return int(-np.int64(array.ctypes.data) % 64 // 4)


@compiled
def add_terms(
    out: Array, image: Array, weights: Array, offsets: Array, values: Array, bounds: Array
) -> None:
    """Add `sum_i G_i' W_i G_i image` to `out`, one block of pixels through all terms at a time.

    Term `i` has the taps `bounds[2 * i]` to `bounds[2 * i + 1]`, sorted by offset. A separable
    one has a second pass, whose taps run from there to `bounds[2 * i + 2]`.
    """
    size, span = len(image), 4 * np.abs(offsets).max()
    block = max(_BLOCK, span // 16 * 16)
    response, between = np.empty(block + span + 16, np.float32), np.empty(block + span, np.float32)
    response = response[_to_line(response) :]
    for edge in range(_to_line(out) - block, size, block):
        start = max(edge, 0)
        count = min(edge + block, size) - start
        for term in range(len(weights) if count else 0):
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
            to, at, row = _u(skip), _u(first), _u(term)
            if c == b and b - a <= 3:
                # Most filters are this small, and are weighed in the same loop.
                j, k, m, p, q, r = _three(offsets, values, a, b)
                x, y, z = _u(first + j), _u(first + k), _u(first + m)
                for i in range(_u(fit)):
                    mixed = p * image[x + i] + q * image[y + i] + r * image[z + i]
                    response[to + i] = weights[row, at + i] * mixed
            else:
                if c > b:
                    wider = fit + high2 - low2
                    mix(between, 0, image, first + low2, wider, offsets, values, a, b, 1, False)
                    mix(response, skip, between, -low2, fit, offsets, values, b, c, 1, False)
                else:
                    mix(response, skip, image, first, fit, offsets, values, a, b, 1, False)
                for i in range(_u(fit)):
                    response[to + i] *= weights[row, at + i]
            if c > b:
                wider = count + high - low
                mix(between, 0, response, high2, wider, offsets, values, b, c, -1, False)
                mix(out, start, between, high, count, offsets, values, a, b, -1, True)
            else:
                mix(out, start, response, high, count, offsets, values, a, b, -1, True)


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
            mix(line, lead, image, 0, width, offsets, values, 0, len(values), 1, False)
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

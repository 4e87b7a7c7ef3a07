"""The compiled loops behind filters, samplers and the normal operator.

Images are flat float32 arrays here, so a tap of a stencil is one offset and every inner loop is
a long run that the compiler vectorises. A tap that wraps from one row into the next is harmless,
because the response is cleared wherever a stencil does not fit. Indices are unsigned in the inner
loops, which spares Numba's test for negative ones.
"""

from typing import Any, cast

import numpy as np

from srr_core.model.arrays import Array
from srr_core.runtime.compiling import compiled, inlined

GROUP = 8
"""How many terms `add_terms` takes at once. A fixed number is compiled only once."""

_BLOCK = 2048  # pixels whose buffers fit the first-level cache together
_u = np.uint64
# As plain literals, each mixture of these would have `mix` compiled once more.
_ZERO, _ON, _BACK = cast("list[int]", np.array([0, 1, -1], np.int64))
_SET, _ADD = cast("list[bool]", np.array([False, True]))


@inlined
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


@inlined
def _to_line(array: Array) -> int:
    """Return the first index that starts a cache line. Stores that straddle two cost double."""
    return int(-np.int64(array.ctypes.data) % 64 // 4)


@inlined
def _zeros(size: int, lead: int) -> Array:
    """Return at least `size` zeros, of which the one at `lead` starts a cache line."""
    spare = np.zeros(size + 16, np.float32)
    return spare[(_to_line(spare) - lead) % 16 :]


@inlined
def _trim(response: Array, base: int, count: int, width: int, left: int, right: int) -> None:
    """Clear the columns where a stencil does not fit, in `count` pixels from the image's `base`."""
    for col in range(-right, left):
        i = (col - base) % width
        while i < count:
            response[_u(i)] = 0
            i += width


@compiled
def correlate(
    image: Array, offsets: Array, values: Array, sign: int, above: int, below: int,
    width: int, left: int, right: int,
) -> Array:  # fmt: skip
    """Return one pass of a filter, with zeros in the first `above` and the last `below` pixels."""
    out, count = np.empty_like(image), len(image) - above - below
    out[:above] = 0
    out[above + count :] = 0
    mix(out, above, image, above, count, offsets, values, _ZERO, len(values), sign, _SET)
    _trim(out, 0, len(out), width, left, right)
    return out


@compiled
def add_terms(
    out: Array, image: Array, weights: tuple[Array, ...], targets: tuple[Array, ...],
    offsets: Array, values: Array, scaled: Array, layout: Array, width: int,
) -> None:  # fmt: skip
    """Add `sum_i S_i' W_i (G_i image - target_i)` to `out`, a block through all terms at a time.

    `values` are the taps of `G`, and `scaled` those of its multiple `S`. An empty weight counts as
    1, and an empty target as 0. Each term's row of `layout` holds `a, b, c` and its filter's four
    margins. Its taps `a` to `b` are sorted by offset, as are those of a second pass, `b` to `c`.
    """
    size, span = len(image), 4 * np.abs(offsets).max()
    block = max(_BLOCK, span // 16 * 16)
    response, between = _zeros(block + span, 0), _zeros(block + span, 0)
    for edge in range(_to_line(out) - block, size, block):
        start = max(edge, 0)
        count = min(edge + block, size) - start
        for term in range(len(layout) if count else 0):
            a, b, c = layout[term, 0], layout[term, 1], layout[term, 2]
            above, below = layout[term, 3], layout[term, 4]
            weight, target = weights[term], targets[term]
            low, high = offsets[a], offsets[b - 1]
            low2, high2 = (offsets[b], offsets[c - 1]) if c > b else (0, 0)
            # The responses that this block needs, and those of them that lie in the image.
            base, end = start - high - high2, start + count - low - low2
            first = max(base, above)
            fit = min(end, size - below) - first
            if fit <= 0:
                continue
            skip = first - base
            to, at = _u(skip), _u(first)
            if c == b and b - a <= 3 and len(weight) and not len(target):
                # Most filters are this small, and are weighed in the same loop.
                j, k, m, p, q, r = _three(offsets, values, a, b)
                x, y, z = _u(first + j), _u(first + k), _u(first + m)
                for i in range(_u(fit)):
                    mixed = p * image[x + i] + q * image[y + i] + r * image[z + i]
                    response[to + i] = weight[at + i] * mixed
            else:
                if c > b:
                    wider = fit + high2 - low2
                    mix(
                        between, _ZERO, image, first + low2, wider, offsets, values, a, b, _ON, _SET
                    )
                    mix(response, skip, between, -low2, fit, offsets, values, b, c, _ON, _SET)
                else:
                    mix(response, skip, image, first, fit, offsets, values, a, b, _ON, _SET)
                for i in range(_u(fit if len(target) else 0)):
                    response[to + i] -= target[at + i]
                for i in range(_u(fit if len(weight) else 0)):
                    response[to + i] *= weight[at + i]
            if fit < end - base:
                response[:skip] = 0
                response[skip + fit : end - base] = 0
            _trim(response, base, end - base, width, layout[term, 5], layout[term, 6])
            if c > b:
                wider = count + high - low
                mix(between, _ZERO, response, high2, wider, offsets, values, b, c, _BACK, _SET)
                mix(out, start, between, high, count, offsets, scaled, a, b, _BACK, _ADD)
            else:
                mix(out, start, response, high, count, offsets, scaled, a, b, _BACK, _ADD)


# A sampler's taps along a row differ from column to column when the scale is not whole. Each input
# pixel's taps are therefore filed under the output column nearest to its centre (its anchor), with
# zeros elsewhere. That wastes arithmetic, but is several times faster than a strided loop.


@inlined
def _across(out: Array, to: int, line: Array, table: Array, width: int) -> None:
    """Set `out[to + i] = sum_k table[k, i] * line[i + k]`. The table's rows come in threes."""
    o = _u(to)
    for k in range(0, len(table), 3):
        a, b, c = _u(k), _u(k + 1), _u(k + 2)
        if k:
            for i in range(_u(width)):
                near = table[a, i] * line[a + i] + table[b, i] * line[b + i]
                out[o + i] += near + table[c, i] * line[c + i]
        else:
            for i in range(_u(width)):
                near = table[a, i] * line[a + i] + table[b, i] * line[b + i]
                out[o + i] = near + table[c, i] * line[c + i]


@compiled
def sample(
    image: Array, coarse: Array, out: Array, forward: bool, adjoint: bool, shape: tuple[int, ...],
    tops: Array, row_values: Array, table: Array, turned: Array, lead: int, anchors: Array,
) -> None:  # fmt: skip
    """Apply a separable sampler `H`, its adjoint, or both in one pass over the rows.

    Forward alone sets `coarse = H image`. The adjoint alone sets `out = H' coarse`. Both together
    set `out = H' diag(coarse) H image`, with each row of `coarse` spread over the anchors. An input
    row sees the output rows from its entry in `tops` on.
    """
    (height, width), (rows, depth), (taps, stride) = shape, row_values.shape, table.shape
    trail = taps - 1 - lead
    line, samples = _zeros(width + taps, lead), _zeros(width + taps, trail)
    # The latest input rows, spread back across the columns, from which output rows are gathered.
    ring = _zeros(depth * stride if adjoint else 0, 0)
    offsets, values, done = np.empty(depth, np.int64), np.zeros(depth, np.float32), _ZERO
    for row in range(rows):
        if forward:
            for k in range(depth):
                offsets[k] = min(max(tops[row] + k, 0), height - 1) * width
                values[k] = row_values[row, k]
            mix(line, lead, image, _ZERO, width, offsets, values, _ZERO, depth, _ON, _SET)
            _across(samples, trail, line, table, width)
        if not adjoint:
            for col in range(len(anchors)):
                coarse[row, col] = samples[_u(trail + anchors[col])]
            continue
        if forward:
            for i in range(_u(width)):
                samples[_u(trail) + i] *= coarse[row, i]
        else:
            for col in range(len(anchors)):
                samples[_u(trail + anchors[col])] = coarse[row, col]
        _across(ring, row % depth * stride, samples, turned, width)
        while done < (min(tops[row + 1], height) if row + 1 < rows else height):
            count = _ZERO
            for source in range(row, -1, -1):
                tap = done - tops[source]
                if tap < 0 or tap >= depth:
                    break
                offsets[count], values[count] = source % depth * stride, row_values[source, tap]
                count += 1
            if count:
                mix(out, done * width, ring, _ZERO, width, offsets, values, _ZERO, count, _ON, _SET)
            else:
                out[done * width : (done + 1) * width] = 0
            done += 1

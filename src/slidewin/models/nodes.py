"""The features that a forest's nodes ask about, for `BLOCK` neighbouring windows or training samples.

A feature is a row of taps, each a plane, a column, a row and a weight. On narrow planes it has two, and is their
difference. On wide planes it has `WIDE_TAPS`: the weighted sum of the first `SUM_TAPS`, over 1 plus that of the rest,
with the unused ones last and of weight 0. One with no weights at all is instead the local binary pattern of the 3×3
blocks between its 4×4 taps, with its bits in the order of `cascade.LbpSplits`.
"""

import numpy as np
from numpy.typing import NDArray

from slidewin.core.jit import inline
from slidewin.core.vector import Pointer, Vector, convert, load, lookup, select, splat
from slidewin.features.planes import BLOCK

SUM_TAPS, WIDE_TAPS = 16, 20
SUBSET_BYTES = 32
"""Pattern `p` is in a node's subset if bit `p % 8` of byte `p // 8` is set."""


def is_pattern(taps: NDArray[np.int16]) -> NDArray[np.bool_]:
    """Which of `(..., taps, 4)` features are local binary patterns."""
    return np.asarray(taps[..., 0, 3] == 0)


@inline
def difference(base: Pointer, offsets: Pointer) -> Vector:
    return load(base + offsets[0], BLOCK) - load(base + offsets[1], BLOCK)


@inline
def _weighted(base: Pointer, offsets: Pointer, weights: Pointer, first: int, stop: int) -> Vector:
    total = splat(np.int32(0), BLOCK)
    for tap in range(first, stop):
        if not weights[tap]:
            break
        total += load(base + offsets[tap], BLOCK) * weights[tap]
    return convert(total, np.float32)


@inline
def ratio(base: Pointer, offsets: Pointer, weights: Pointer) -> Vector:
    total = _weighted(base, offsets, weights, 0, SUM_TAPS)
    return total / (_weighted(base, offsets, weights, SUM_TAPS, WIDE_TAPS) + 1) if weights[SUM_TAPS] else total


@inline
def _row(base: Pointer, taps: Pointer) -> tuple[Vector, Vector, Vector]:
    return difference(base, taps), difference(base, taps + 1), difference(base, taps + 2)


@inline
def _bit(block: Vector, centre: Vector, value: int) -> Vector:
    return convert(block >= centre, np.int32) & value


@inline
def pattern(base: Pointer, offsets: Pointer) -> Vector:
    (a, b, c), (d, e, f) = _row(base, offsets + 4), _row(base, offsets + 8)
    centre = b - e
    code = _bit(a - d, centre, 1) | _bit(c - f, centre, 16)
    x, y, z = _row(base, offsets)
    code |= _bit(x - a, centre, 128) | _bit(y - b, centre, 64) | _bit(z - c, centre, 32)
    x, y, z = _row(base, offsets + 12)
    return code | _bit(d - x, centre, 2) | _bit(e - y, centre, 4) | _bit(f - z, centre, 8)


@inline
def in_subset(codes: Vector, subset: Pointer) -> Vector:
    codes = convert(codes, np.uint8)
    places = codes >> 3 & 15
    byte = select(codes < 128, lookup(load(subset, 16), places), lookup(load(subset + 16, 16), places))
    return (byte >> (codes & 7) & 1) >= 1

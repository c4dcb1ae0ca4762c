"""One stage of a cascade on `LANES` windows at once, and the layout of the table of nodes that it reads.

`base + tap` is the address of one tap for all the lanes. Comparisons repeat OpenCV's float32 arithmetic
operation for operation. Leaves are added in 32-bit fixed point, so their order does not matter, and nodes
are sorted into series of one kind, each of which runs in a loop without a branch on the kind.

Loads limit the speed. That is why taps are 16-bit offsets that are read four at a time, and why a node's
constants are read with one load and spread by shuffles.

Vectors of 32-bit values are "woven": they hold the even windows, then the odd ones. Widening 16-bit sums
into that order takes a shift and a mask, where the plain order takes slow shuffles.
"""

import numpy as np

from slidewin.core.jit import inline
from slidewin.core.vector import LANES, Pointer, Vector, convert, load, lookup, recast, shuffler, splat, store

# The int32 fields of a node.
THRESHOLD = 0  # float32, times WIDENED.
GAIN = 1  # What going left adds to the sum, compared with going right.
WEIGHTS = 2  # Of the second and third rectangles, each in both halves of its field.
KIND = 4  # A form, plus flags.
SERIES = 5  # How many nodes, from this one on, are in its series.
REACH = 6  # The offset of the mask of the lanes that come to this node.
SIDES = 7  # The offset of two masks: the lanes that go left, and those that go right.
TAPS = 8  # Up to sixteen uint16 offsets.
PIECES, WIDE_WEIGHTS = TAPS, TAPS + 1  # What a wide node has instead: where its pieces start, and float32s.
HAAR_FIELDS = 16
SUBSET = 16  # LBP only: the words in reverse.
LBP_FIELDS = 24

# Forms. All but WIDE are exact in 16 bits, have integer weights, and give the first rectangle weight -1.
EDGE = 0  # Two halves of a rectangle: six taps.
PAIR = 1  # Two rectangles. For LBP, sixteen taps, row by row.
TRIPLE = 2
WIDE = 3  # Any rectangles, and float weights.
# Flags.
HAS_PARENT, HAS_CHILD = 4, 8

WIDENED = 65536.0
"""Feature values are this much too large: they are widened by putting them in the upper 16 bits."""

_HALF = LANES // 2
_low_half = shuffler(range(_HALF))
_high_half = shuffler(range(_HALF, LANES))
_threshold, _gain = shuffler([THRESHOLD] * LANES), shuffler([GAIN] * LANES)
_second_weight, _third_weight = shuffler([WEIGHTS] * _HALF), shuffler([WEIGHTS + 1] * _HALF)
join = shuffler(range(LANES))
weave = shuffler([*range(0, LANES, 2), *range(1, LANES, 2)])
_upper_halves = shuffler(2 * (lane // 2 + lane % 2 * _HALF) + lane % 2 for lane in range(LANES))


@inline
def unweave_mask(mask: Vector) -> Vector:
    """A woven vector of booleans in the order of the windows."""
    halves = recast(convert(mask, np.int32), np.int16)
    return _upper_halves(halves, halves) < 0


@inline
def _four_taps(base: Pointer, taps: Pointer) -> tuple[Vector, Vector, Vector, Vector]:
    offsets = recast(taps, np.int64)[0]
    return (
        load(base + (offsets & 0xFFFF), LANES),
        load(base + (offsets >> 16 & 0xFFFF), LANES),
        load(base + (offsets >> 32 & 0xFFFF), LANES),
        load(base + (offsets >> 48 & 0xFFFF), LANES),
    )


@inline
def _narrow_sum(base: Pointer, taps: Pointer) -> Vector:
    a, b, c, d = _four_taps(base, taps)
    return (a - b) - (c - d)


@inline
def _widen(sums: Vector) -> Vector:
    pairs = recast(sums, np.uint32)
    return recast(join(pairs & 0xFFFF, pairs >> 16), np.int32)


@inline
def wide_sum(base: Pointer, pieces: Pointer) -> tuple[Vector, Pointer]:
    """The woven int32 sum of one rectangle's narrow pieces, and where the next rectangle's start.

    Each piece is four int32 taps, and a negative number follows a rectangle's last.
    """
    total = splat(np.int32(0), LANES)
    while pieces[0] >= 0:
        side = load(base + pieces[0], LANES) - load(base + pieces[1], LANES)
        total += _widen(side - load(base + pieces[2], LANES) + load(base + pieces[3], LANES))
        pieces = pieces + 4
    return total, pieces + 1


@inline
def _reached(left: Vector, node: Pointer, kind: int, masks: Pointer) -> Vector:
    """The lanes that come to a node and go left. Every node of a tree is evaluated, and masked so."""
    if kind >= HAS_PARENT:
        reach = load(masks + node[REACH], LANES) if kind & HAS_PARENT else splat(np.int32(-1), LANES)
        left &= reach
        if kind & HAS_CHILD:
            sides = masks + node[SIDES]
            store(sides, left)
            store(sides + LANES, reach ^ left)
    return left


@inline
def _haar_gain(value: Vector, constants: Vector, node: Pointer, kind: int, masks: Pointer) -> Vector:
    left = convert(value < recast(_threshold(constants, constants), np.float32), np.int32)
    return _reached(left, node, kind, masks) & _gain(constants, constants)


@inline
def _as_floats(narrow: Vector) -> Vector:
    pairs = recast(narrow, np.int32)
    return convert(join(pairs << 16, pairs & -0x10000), np.float32)


@inline
def haar_stage(base: Pointer, scale: Vector, node: Pointer, count: int, pieces: Pointer, masks: Pointer) -> Vector:
    """The woven sum of the gains of `count` nodes. `scale` is one over each window's contrast."""
    total = splat(np.int32(0), LANES)
    while count:
        kind, series = node[KIND], node[SERIES]
        count -= series
        if kind & WIDE == EDGE:
            for _ in range(series):
                a, b, c, d = _four_taps(base, node + TAPS)
                e, f, _, _ = _four_taps(base, node + TAPS + 2)
                narrow = ((a - b) - (c - d)) + ((e - f) - (c - d))
                total += _haar_gain(_as_floats(narrow) * scale, load(node, 4), node, kind, masks)
                node = node + HAAR_FIELDS
        elif kind & WIDE != WIDE:
            for _ in range(series):
                taps, constants = node + TAPS, load(node, 4)
                narrow = _narrow_sum(base, taps + 2) * recast(_second_weight(constants, constants), np.uint16)
                narrow -= _narrow_sum(base, taps)
                if kind & WIDE == TRIPLE:
                    narrow += _narrow_sum(base, taps + 4) * recast(_third_weight(constants, constants), np.uint16)
                total += _haar_gain(_as_floats(narrow) * scale, constants, node, kind, masks)
                node = node + HAAR_FIELDS
        else:
            for _ in range(series):
                weights = recast(node + WIDE_WEIGHTS, np.float32)
                first, rest = wide_sum(base, pieces + node[PIECES])
                second, rest = wide_sum(base, rest)
                value = convert(first, np.float32) * weights[0] + convert(second, np.float32) * weights[1]
                if rest[0] >= 0:
                    value += convert(wide_sum(base, rest)[0], np.float32) * weights[2]
                total += _haar_gain(value * WIDENED * scale, load(node, 4), node, kind, masks)
                node = node + HAAR_FIELDS
    return total


@inline
def _cell_row(base: Pointer, taps: Pointer) -> tuple[Vector, Vector, Vector]:
    a, b, c, d = _four_taps(base, taps)
    return b - a, c - b, d - c


@inline
def _bit(cell: Vector, centre: Vector, value: int) -> Vector:
    return convert(cell >= centre, np.uint16) & value


@inline
def _narrow_pattern(base: Pointer, taps: Pointer) -> Vector:
    """The pattern with its bits inverted, so that a left shift brings its bit of the subset to the sign."""
    a0, a1, a2 = _cell_row(base, taps)
    b0, b1, b2 = _cell_row(base, taps + 2)
    c0, c1, c2 = _cell_row(base, taps + 4)
    d0, d1, d2 = _cell_row(base, taps + 6)
    centre = c1 - b1
    high = (
        _bit(b0 - a0, centre, 128) | _bit(b1 - a1, centre, 64) | _bit(b2 - a2, centre, 32) | _bit(c2 - b2, centre, 16)
    )
    low = _bit(d2 - c2, centre, 8) | _bit(d1 - c1, centre, 4) | _bit(d0 - c0, centre, 2) | _bit(c0 - b0, centre, 1)
    return _widen((high | low) ^ 0xFF)


@inline
def _wide_pattern(base: Pointer, pieces: Pointer) -> Vector:
    """As `_narrow_pattern`. The centre comes first, then the cells in the order of their bits."""
    centre, pieces = wide_sum(base, pieces)
    pattern = splat(np.int32(0), LANES)
    for _ in range(8):
        cell, pieces = wide_sum(base, pieces)
        pattern = pattern + pattern - convert(cell < centre, np.int32)
    return pattern


@inline
def lbp_stage(base: Pointer, node: Pointer, count: int, pieces: Pointer, masks: Pointer) -> Vector:
    """The woven sum of the gains of `count` nodes."""
    total = splat(np.int32(0), LANES)
    for _ in range(count):
        kind, taps = node[KIND], node + TAPS
        pattern = _wide_pattern(base, pieces + node[PIECES]) if kind & WIDE == WIDE else _narrow_pattern(base, taps)
        words, word = load(node + SUBSET, 8), pattern >> 5
        chosen = join(lookup(words, _low_half(word, word)), lookup(words, _high_half(word, word)))
        total += _reached((chosen << (pattern & 31)) >> 31, node, kind, masks) & node[GAIN]
        node = node + LBP_FIELDS
    return total

"""Each pixel's gradient, as votes for the two nearest orientation bins."""

import math

import numpy as np

from slidewin.core.jit import inline, routine
from slidewin.core.vector import (
    LANES,
    Pointer,
    Vector,
    convert,
    load,
    multiply_add,
    recast,
    select,
    shuffler,
    splat,
    sqrt,
    store,
)

# The odd polynomial for the arctangent from 0 to 1 that OpenCV uses, so that the bins' shares are the same.
_ATAN = (0.9997878412794807, -0.3258083974640975, 0.1555786518463281, -0.04432655554792128)
_SIGN = -(2**31)

_pair_up = shuffler(lane // 2 + lane % 2 * LANES for lane in range(2 * LANES))


@routine
def tone_row(pixels: Pointer, count: int, gamma: bool, target: Pointer) -> None:
    """Bytes as float32, or with `gamma` their square roots."""
    for x in range(0, count, LANES):
        values = convert(convert(load(pixels + x, LANES), np.int32), np.float32)
        store(target + x, sqrt(values) if gamma else values)


@inline
def _magnitude_of(values: Vector) -> Vector:
    return recast(recast(values, np.int32) & ~_SIGN, np.float32)


@inline
def _angle(dx: Vector, dy: Vector) -> Vector:
    """From 0 to 2π."""
    across, down = _magnitude_of(dx), _magnitude_of(dy)
    steep = across < down
    ratio = select(steep, across, down) / (select(steep, down, across) + 2.2e-16)
    square = ratio * ratio
    series = multiply_add(square, _ATAN[3], splat(np.float32(_ATAN[2]), LANES))
    series = multiply_add(series, square, splat(np.float32(_ATAN[1]), LANES))
    angle = multiply_add(series, square, splat(np.float32(_ATAN[0]), LANES)) * ratio
    angle = select(steep, splat(np.float32(math.pi / 2), LANES) - angle, angle)
    angle = select(dx < 0, splat(np.float32(math.pi), LANES) - angle, angle)
    return select(dy < 0, splat(np.float32(2 * math.pi), LANES) - angle, angle)


@routine
def vote_row(
    above: Pointer,
    middle: Pointer,
    below: Pointer,
    band_pitch: int,
    bands: int,
    count: int,
    bins: int,
    turn: float,
    firsts: Pointer,
    votes: Pointer,
) -> None:
    """For the `count` pixels from the second of a toned row on: the first bin, and the votes for it and the next.

    The bins share `turn` radians. The band with the strongest gradient votes; in a tie, the first.
    """
    for x in range(0, count, LANES):
        dx = dy = splat(np.float32(0), LANES)
        strength = splat(np.float32(-1), LANES)
        for offset in range(x, x + bands * band_pitch, band_pitch):
            across = load(middle + offset + 2, LANES) - load(middle + offset, LANES)
            down = load(below + offset + 1, LANES) - load(above + offset + 1, LANES)
            square = across * across + down * down
            stronger = strength < square
            dx, dy, strength = (
                select(stronger, across, dx),
                select(stronger, down, dy),
                select(stronger, square, strength),
            )
        # Bin b is centred on b + 0.5. Counting from the one before bin 0 keeps the place positive.
        place = multiply_add(_angle(dx, dy), bins / turn, splat(np.float32(bins - 0.5), LANES))
        first, length = convert(place, np.int32), sqrt(strength)
        upper = length * (place - convert(first, np.float32))
        first = select(first < bins, first, first - bins)
        store(firsts + x, select(first < bins, first, first - bins))
        store(votes + 2 * x, _pair_up(length - upper, upper))

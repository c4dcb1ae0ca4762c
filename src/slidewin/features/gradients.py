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
    running_sum,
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
def _angle(dx: Vector, dy: Vector, ratio: Vector) -> Vector:
    """From 0 to 2π, given the shorter side over the longer."""
    square = ratio * ratio
    series = multiply_add(square, _ATAN[3], splat(np.float32(_ATAN[2]), LANES))
    series = multiply_add(series, square, splat(np.float32(_ATAN[1]), LANES))
    angle = multiply_add(series, square, splat(np.float32(_ATAN[0]), LANES)) * ratio
    angle = select(_magnitude_of(dx) < _magnitude_of(dy), splat(np.float32(math.pi / 2), LANES) - angle, angle)
    angle = select(dx < 0, splat(np.float32(math.pi), LANES) - angle, angle)
    return select(dy < 0, splat(np.float32(2 * math.pi), LANES) - angle, angle)


@inline
def _gradient(above: Pointer, middle: Pointer, below: Pointer) -> tuple[Vector, Vector, Vector]:
    across, down = load(middle + 2, LANES) - load(middle, LANES), load(below + 1, LANES) - load(above + 1, LANES)
    return across, down, across * across + down * down


@routine
def gradient_row(
    above: Pointer, middle: Pointer, below: Pointer, pitch: int, bands: int, count: int, target: Pointer
) -> None:
    """For the `count` pixels from the second of a toned row on, a vector each of dx, dy and length, in turns.

    The bands lie `pitch` apart. The strongest gradient among them counts; in a tie, the first.
    """
    for x in range(0, count, LANES):
        dx, dy, strength = _gradient(above + x, middle + x, below + x)
        for offset in range(x + pitch, x + bands * pitch, pitch):
            across, down, square = _gradient(above + offset, middle + offset, below + offset)
            stronger = strength < square
            dx, dy, strength = (
                select(stronger, across, dx),
                select(stronger, down, dy),
                select(stronger, square, strength),
            )
        store(target + 3 * x, dx)
        store(target + (3 * x + LANES), dy)
        store(target + (3 * x + 2 * LANES), sqrt(strength))


@routine
def vote_row(
    gradients: Pointer, count: int, bins: int, turn: float, pitch: int, places: Pointer, votes: Pointer
) -> None:
    """For each of a `gradient_row`'s pixels: its first bin, and the votes for that and the next.

    The bins share `turn` radians. One is given as its place among histograms that lie `pitch` apart, one for each
    pixel, with two values a bin. In one loop the chain of operations would be too long for pixels to overlap.
    """
    partial, starts = recast(places, np.float32), (running_sum(splat(np.int32(1), LANES)) - 1) * pitch
    for x in range(0, count, LANES):
        across, down = (
            _magnitude_of(load(gradients + 3 * x, LANES)),
            _magnitude_of(load(gradients + (3 * x + LANES), LANES)),
        )
        store(partial + x, select(across < down, across, down) / (select(down < across, across, down) + 2.2e-16))
    for x in range(0, count, LANES):
        angle = _angle(
            load(gradients + 3 * x, LANES), load(gradients + (3 * x + LANES), LANES), load(partial + x, LANES)
        )
        # Bin b is centred on b + 0.5. Counting from the one before bin 0 keeps the place positive.
        store(partial + x, multiply_add(angle, bins / turn, splat(np.float32(bins - 0.5), LANES)))
    for x in range(0, count, LANES):
        place, length = load(partial + x, LANES), load(gradients + (3 * x + 2 * LANES), LANES)
        first = convert(place, np.int32)
        upper = length * (place - convert(first, np.float32))
        first = select(first < bins, first, first - bins)
        store(places + x, (select(first < bins, first, first - bins) << 1) + starts + x * pitch)
        store(votes + 2 * x, _pair_up(length - upper, upper))

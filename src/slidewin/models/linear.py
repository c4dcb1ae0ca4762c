"""A linear filter over a map of features, at every position."""

import numpy as np
from numpy.typing import NDArray

from slidewin.core.jit import kernel
from slidewin.core.threads import scratch
from slidewin.core.vector import LANES, load, multiply_add, pointer, splat, store

Floats = NDArray[np.float32]

ROWS = 4
"""Rows of positions that are scored together, sharing their loads."""


def spread_weights(weights: Floats) -> Floats:
    """`(rows, columns, depth)` weights as `correlate` takes them: for each row of features, those of all `ROWS`."""
    shifted = [np.pad(weights, ((shift, ROWS - 1 - shift), (0, 0), (0, 0))) for shift in range(ROWS)]
    return np.ascontiguousarray(np.stack(shifted, axis=-1), np.float32)


def correlate(features: Floats, weights: Floats, spacing: tuple[int, int], size: tuple[int, int]) -> Floats:
    """The filter's sums at `size` columns and rows of a `(rows, depth, pitch)` map, as this thread's scratch.

    The filter's taps are `spacing` apart. The map needs `ROWS * spacing[1]` spare rows and `LANES` spare columns.
    """
    rows, pitch = size[1] + ROWS * spacing[1], -(-size[0] // LANES) * LANES
    sums = scratch("filter sums", rows * pitch, np.float32)[: rows * pitch].reshape(rows, pitch)
    _correlate(features, weights, *spacing, size[1], sums)
    return sums[: size[1], : size[0]]


@kernel
def _correlate(features: Floats, weights: Floats, step_x: int, step_y: int, rows: int, sums: Floats) -> None:
    (_, depth, pitch), (height, width, _, _), columns = features.shape, weights.shape, sums.shape[1]
    for x in range(0, columns, LANES):
        for row in range(rows):
            if row // step_y % ROWS:
                continue
            a = b = c = d = splat(np.float32(0), LANES)
            weight = pointer(weights)
            for i in range(height):
                for j in range(width):
                    source = pointer(features) + ((row + i * step_y) * depth * pitch + x + j * step_x)
                    for _ in range(depth):
                        value = load(source, LANES)
                        a, b = multiply_add(value, weight[0], a), multiply_add(value, weight[1], b)
                        c, d = multiply_add(value, weight[2], c), multiply_add(value, weight[3], d)
                        source, weight = source + pitch, weight + ROWS
            target = pointer(sums) + (row * columns + x)
            for result in (a, b, c, d):
                store(target, result)
                target = target + step_y * columns

"""Bilinear resizing of 8-bit planes, equal bit for bit to OpenCV's `INTER_LINEAR_EXACT`.

Weights have eight bits and the result is rounded once, so the two directions can be taken in either
order. Rows go first: that pass is contiguous, and leaves a single gather for each pixel of the result.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.core.jit import frozen, inline, kernel
from slidewin.core.threads import scratch
from slidewin.core.vector import LANES, Pointer, convert, gather, load, pointer, recast, store

SLACK = 8 * LANES
"""Bytes after a buffer's last pixel that kernels may read or overwrite."""

CUT = np.dtype(
    [(name, np.int64) for name in ("start", "left", "top", "width", "height", "level_width", "level_height", "reflect")]
    + [("step_x", np.float64), ("step_y", np.float64), ("origin_x", np.int64), ("origin_y", np.int64)]
)
"""A rectangle of a resized image, the "level", whose pixels are `step_x` by `step_y` source pixels.

Where the rectangle passes the level's border, the border's pixels repeat, or with `reflect` those next to it are
mirrored. The planes at hand start at `origin_x, origin_y` of the source. The rectangle's planes are written one
after another from index `start` of a buffer.
"""


def step_between(source: float, level: int) -> float:
    """Source pixels to one level pixel, rounded as OpenCV rounds it."""
    return 1 / (level / source)


def resize_cuts(planes: NDArray[np.uint8], cuts: NDArray[Any], buffer: NDArray[np.uint8], widest: int) -> None:
    """Write `cuts` of contiguous `(bands, h, w)` planes, none wider than `widest`, to a buffer with `SLACK`."""
    columns = scratch("resize columns", 2 * (widest + LANES), np.uint32)
    blended = scratch("resize row", planes.shape[2] + LANES, np.uint16)
    _resize_cuts(frozen(planes), cuts, buffer, columns, blended)


def resize(
    planes: NDArray[np.uint8],
    size_wh: tuple[int, int],
    step_xy: tuple[float, float] | None = None,
    box: Sequence[int] | None = None,
    origin: tuple[int, int] = (0, 0),
) -> NDArray[np.uint8]:
    """Resize `(bands, h, w)` planes, or make only a `box` of the result. By default the borders meet."""
    bands, source_height, source_width = planes.shape
    steps = step_xy or (step_between(source_width, size_wh[0]), step_between(source_height, size_wh[1]))
    left, top, right, bottom = box or (0, 0, *size_wh)
    width, height = right - left, bottom - top
    buffer = np.empty(bands * height * width + SLACK, np.uint8)
    cut = np.array([(0, left, top, width, height, *size_wh, 0, *steps, *origin)], CUT)
    resize_cuts(np.ascontiguousarray(planes), cut, buffer, width)
    return buffer[:-SLACK].reshape(bands, height, width)


def halve(planes: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The mean of each 2×2 pixels. An odd last row or column is kept."""
    return resize(planes, (-(-planes.shape[2] // 2), -(-planes.shape[1] // 2)), (2.0, 2.0))


@inline
def _neighbours(position: int, level: int, step: float, origin: int, source: int, reflect: int) -> tuple[int, int]:
    """The source pixel before a level pixel's centre, and the weight of the next one in 256ths."""
    if reflect and level > 1 and not 0 <= position < level:
        position %= 2 * level - 2
        position = position if position < level else 2 * level - 2 - position
    inside = 0 if position < 0 else level - 1 if position >= level else position
    centre = step * (inside + 0.5) - 0.5 - origin
    before = math.floor(centre)
    if before < 0:
        return 0, 0
    if before >= source - 1:
        return source - 1, 0
    return before, int(np.rint((centre - before) * 256))


@inline
def _blend_rows(upper: Pointer, lower: Pointer, weight: int, first: int, stop: int, blended: Pointer) -> None:
    if stop - first < LANES:
        for x in range(first, stop):
            blended[x] = upper[x] * (256 - weight) + lower[x] * weight
        return
    for start in range(first, stop, LANES):
        x = start if start + LANES < stop else stop - LANES
        above, below = convert(load(upper + x, LANES), np.uint16), convert(load(lower + x, LANES), np.uint16)
        store(blended + x, above * (256 - weight) + below * weight)


@inline
def _blend_columns(blended: Pointer, offsets: Pointer, weights: Pointer, count: int, target: Pointer) -> None:
    for x in range(0, count, LANES):
        pairs = gather(blended, offsets + x, np.uint32, LANES)
        left, right = pairs & 0xFFFF, pairs >> 16
        mixed = (left << 8) + 0x8000 + (right - left) * load(weights + x, LANES)
        store(target + x, convert(mixed >> 16, np.uint8))


@kernel
def _resize_cuts(
    planes: NDArray[np.uint8],
    cuts: NDArray[Any],
    buffer: NDArray[np.uint8],
    columns: NDArray[np.uint32],
    row: NDArray[np.uint16],
) -> None:
    bands, height, width = planes.shape
    blended, offsets = pointer(row), recast(pointer(columns), np.int32)
    for index in range(len(cuts)):
        cut = cuts[index]
        count, padded = cut.width, (cut.width + LANES - 1) // LANES * LANES
        weights = pointer(columns) + padded
        for x in range(padded):
            offsets[x], weights[x] = _neighbours(
                cut.left + x, cut.level_width, cut.step_x, cut.origin_x, width, cut.reflect
            )
        first = last = offsets[0]
        for x in range(padded):
            first, last = offsets[x] if offsets[x] < first else first, offsets[x] if offsets[x] > last else last
        left = cut.left - cut.origin_x
        copies = cut.step_x == 1 and count >= LANES and 0 <= left <= min(width, cut.level_width - cut.origin_x) - count
        for band in range(bands):
            for y in range(cut.height):
                before, weight = _neighbours(
                    cut.top + y, cut.level_height, cut.step_y, cut.origin_y, height, cut.reflect
                )
                upper = pointer(planes) + (band * height + before) * width
                target = pointer(buffer) + (cut.start + (band * cut.height + y) * count)
                if copies and not weight:
                    for x in range(0, count - LANES, LANES):
                        store(target + x, load(upper + (left + x), LANES))
                    store(target + (count - LANES), load(upper + (left + count - LANES), LANES))
                else:
                    lower, stop = upper + (width if weight else 0), last + 2 if last + 2 < width else width
                    _blend_rows(upper, lower, weight, first, stop, blended)
                    _blend_columns(blended, offsets, weights, count, target)

"""Integral planes of one panel of an image, for kernels that judge `LANES` neighbouring windows at once.

Sums are kept modulo 2**16. That halves the loads, and a sum of taps is still exact whenever its true
value is known to lie within a range of 65,536.

Within a row, columns are stored by phase: first those whose index is 0 modulo the stride, then 1, and
so on. One tap of neighbouring windows is then contiguous at any stride. The tilted plane's row follows
the upright one's.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.core.jit import inline, routine
from slidewin.core.vector import LANES, Pointer, convert, last_lane, load, running_sum, shuffler, splat, store

_PANEL_PIXELS = 384  # The rows under one row of windows then about fit the first-level cache.
_LINE = 32  # Sums in one cache line.

_even = shuffler(range(0, 2 * LANES, 2))
_odd = shuffler(range(1, 2 * LANES, 2))


class Panel(NamedTuple):
    """The memory layout of the planes under up to `columns` columns of windows."""

    columns: int
    stride: int
    phase_pitch: int
    pitch: int
    tilted: bool
    row_length: int
    """The elements that one scratch row needs."""


def lay_out(window_width: int, stride: int, tilted: bool) -> Panel:
    """Choose the layout for one kind of window."""
    columns = max(_PANEL_PIXELS // stride // LANES, 1) * LANES
    phase_pitch = columns + (window_width // stride // LANES + 1) * LANES
    lines = -(-phase_pitch * stride * (1 + tilted) // _LINE) | 1  # An odd count spreads over the cache's sets.
    return Panel(columns, stride, phase_pitch, lines * _LINE, tilted, phase_pitch * stride + 2 * LANES)


def locate(panel: Panel, taps: NDArray[np.int64]) -> NDArray[np.int64]:
    """The offsets of `(..., 3)` taps from the origin of a window."""
    column, phase = np.divmod(taps[..., 1], panel.stride)
    phase += taps[..., 0] * panel.stride
    return np.asarray(taps[..., 2] * panel.pitch + phase * panel.phase_pitch + column)


@inline
def _split_phases(row: Pointer, target: Pointer, count: int, panel: Panel) -> None:
    """Store the first `count` sums of a row by phase."""
    if panel.stride == 1:
        for x in range(0, count, LANES):
            store(target + x, load(row + x, LANES))
    elif panel.stride == 2:
        for x in range(0, (count + 1) // 2, LANES):
            first, second = load(row + 2 * x, LANES), load(row + 2 * x + LANES, LANES)
            store(target + x, _even(first, second))
            store(target + x + panel.phase_pitch, _odd(first, second))
    else:
        for phase in range(panel.stride):
            for x in range((count - phase + panel.stride - 1) // panel.stride):
                target[phase * panel.phase_pitch + x] = row[x * panel.stride + phase]


@routine
def integrate(
    pixels: Pointer, image_pitch: int, width: int, height: int, panel: Panel, planes: Pointer, rows: Pointer
) -> None:
    """Write the planes of `width` by `height` pixels. `rows` is scratch for three rows of uint16."""
    length = panel.row_length
    for x in range(3 * length):
        rows[x] = 0
    upright, newer, older = rows, rows + length + LANES, rows + 2 * length + LANES
    for y in range(height + 1):
        target = planes + y * panel.pitch
        if y:
            source = pixels + (y - 1) * image_pitch
            carry = splat(np.uint16(0), LANES)
            for x in range(0, width + 1, LANES):
                values = convert(load(source + x, LANES), np.uint16)
                sums = running_sum(values)
                store(upright + x, load(upright + x, LANES) + (sums - values) + carry)
                carry += last_lane(sums, sums)
        _split_phases(upright, target, width + 1, panel)
        if panel.tilted:
            # Each sum closes a diamond of two pixels with the three sums above it. A rectangle's sum
            # telescopes over its own diamonds, so the first two rows and the side columns may be anything.
            if y > 1:
                source = pixels + (y - 2) * image_pitch
                for x in range(0, width, LANES):
                    pair = convert(load(source + x, LANES), np.uint16)
                    pair += convert(load(source + image_pitch + x, LANES), np.uint16)
                    sides = load(newer + x, LANES) + load(newer + x + 2, LANES)
                    store(older + x + 1, pair + sides - load(older + x + 1, LANES))
                newer, older = older, newer
            _split_phases(newer, target + panel.stride * panel.phase_pitch, width + 1, panel)


@routine
def slide_squares(
    pixels: Pointer, image_pitch: int, width: int, old_top: int, top: int, height: int, columns: Pointer
) -> None:
    """Move uint32 sums of squares, down columns of `height` pixels, from `old_top` (or from nowhere, if
    that is negative) to `top`."""
    if old_top < 0 or top - old_top >= height:
        for x in range(0, width + 1, LANES):
            store(columns + x, splat(np.uint32(0), LANES))
        for y in range(top, top + height):
            for x in range(0, width + 1, LANES):
                new = convert(load(pixels + y * image_pitch + x, LANES), np.uint32)
                store(columns + x, load(columns + x, LANES) + new * new)
        return
    for y in range(old_top, top):
        leaving, entering = pixels + y * image_pitch, pixels + (y + height) * image_pitch
        for x in range(0, width + 1, LANES):
            old, new = (
                convert(load(leaving + x, LANES), np.uint32),
                convert(load(entering + x, LANES), np.uint32),
            )
            store(columns + x, load(columns + x, LANES) + new * new - old * old)


@routine
def box_sums(columns: Pointer, box_width: int, count: int, stride: int, running: Pointer, sums: Pointer) -> None:
    """Sum uint32 `columns` over `count` boxes, `stride` apart. `running` is one row of scratch."""
    carry = splat(np.uint32(0), LANES)
    for x in range(0, (count - 1) * stride + box_width + 1, LANES):
        values = load(columns + x, LANES)
        total = running_sum(values)
        store(running + x, total - values + carry)
        carry += last_lane(total, total)
    ends = running + box_width
    if stride == 1:
        for x in range(0, count, LANES):
            store(sums + x, load(ends + x, LANES) - load(running + x, LANES))
    elif stride == 2:
        for x in range(0, count, LANES):
            first = load(ends + 2 * x, LANES) - load(running + 2 * x, LANES)
            second = load(ends + 2 * x + LANES, LANES) - load(running + 2 * x + LANES, LANES)
            store(sums + x, _even(first, second))
    else:
        for x in range(count):
            sums[x] = ends[x * stride] - running[x * stride]

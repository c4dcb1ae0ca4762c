"""Runs a cascade over strips of a pyramid.

Windows start in blocks of `LANES` neighbours, which read the integral planes in place. Most die in the
first stages, and a block costs the same with one live lane as with all. So when few are left, they leave
the block for the queue of their next stage. Queues are served in groups of `LANES`, whose taps are first
copied side by side ("packed") so that the same stage code can run on them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.core.jit import inline, kernel, plain, routine
from slidewin.core.vector import (
    LANES,
    Pointer,
    Vector,
    bits,
    convert,
    count_bits,
    load,
    lowest_bit,
    pointer,
    recast,
    shuffler,
    splat,
    sqrt,
    store,
)
from slidewin.features.integral import Panel, box_sums, integrate, slide_squares
from slidewin.models.cascade_stage import (
    HAAR_FIELDS,
    LBP_FIELDS,
    haar_stage,
    join,
    lbp_stage,
    unweave_mask,
    weave,
    wide_sum,
)

RUN = 8
"""Consecutive sums that packing copies at a time."""

# The int32 fields of a stage.
FIRST_NODE, NODE_COUNT, PASS_MARK, LEAVE_AT = range(4)
STAGE_FIELDS = 4

# The int32 fields of a queued window. Its value is its float32 scale, or in the last queue its last sum.
_NEXT, _COLUMN, _ROW, _VALUE = range(4)
ENTRY_FIELDS = 4

_END = -1
_ALL = (1 << LANES) - 1
_EVEN = 0x5555

_zip_low = shuffler(half + i + source for half in (0, RUN) for i in range(RUN // 2) for source in (0, LANES))
_zip_high = shuffler(half + i + source for half in (0, RUN) for i in range(RUN // 2, RUN) for source in (0, LANES))


class Header(NamedTuple):
    """A program's sizes, and where each table starts in its one int32 array. The stages come first."""

    window_width: int
    window_height: int
    stage_count: int
    mask_count: int
    run_count: int
    runs: int
    nodes: int
    pieces: int
    """The first rectangle is the window less its border, over which contrast is measured."""
    packed_nodes: int
    packed_pieces: int


class _Work(NamedTuple):
    """Pointers to one call's tables and scratch."""

    header: Header
    program: Pointer
    planes: Pointer
    packed: Pointer
    masks: Pointer
    heads: Pointer
    entries: Pointer
    values: Pointer
    """A woven 32-bit value for each lane of each block in the row at hand. See `_VALUE`."""
    lives: Pointer
    """The live lanes of each block."""
    blocks: Pointer
    """Scratch for two lists of blocks."""


@inline
def _skipped(rejected: int, carry: int) -> int:
    """The lanes that OpenCV never visits: it steps over the window after each that the first stage rejects.

    `carry` is 1 if lane 0 is stepped over; bit `LANES` of the result is the next block's carry. In a run of
    rejected lanes, every other one from the first is visited. Adding a run's lowest bit clears that run.
    """
    rejected &= ~carry
    even_runs = rejected & ~(rejected + (rejected & ~(rejected << 1) & _EVEN))
    return ((even_runs & _EVEN) | (rejected & ~even_runs & ~_EVEN)) << 1 | carry


@inline
def _woven(lane: int) -> int:
    return lane // 2 + lane % 2 * (LANES // 2)


@routine
def _run_stage(
    work: _Work,
    base: Pointer,
    nodes: Pointer,
    pieces: Pointer,
    stage: int,
    count: int,
    contrast: float | None,
) -> None:
    """Run a stage on the first `count` listed blocks. No branch waits for a result, so their work overlaps."""
    fields = work.program + stage * STAGE_FIELDS
    first, length, last = fields[FIRST_NODE], fields[NODE_COUNT], stage == work.header.stage_count - 1
    for index in range(count):
        block = work.blocks[index]
        windows, values = base + block * LANES, work.values + block * LANES
        if contrast is None:
            total = lbp_stage(windows, nodes + first * LBP_FIELDS, length, pieces, work.masks)
        else:
            scale = load(recast(values, np.float32), LANES)
            total = haar_stage(windows, scale, nodes + first * HAAR_FIELDS, length, pieces, work.masks)
        work.lives[block] &= ~bits(unweave_mask(total < fields[PASS_MARK]))
        if last:
            store(values, total)


@inline
def _enqueue(work: _Work, stage: int, entry: int, value: int) -> None:
    fields = work.entries + entry * ENTRY_FIELDS
    fields[_NEXT], fields[_VALUE] = work.heads[stage], value
    work.heads[stage] = entry


@routine
def _scale_row(work: _Work, base: Pointer, columns: int, contrast: float, spreads: Pointer) -> None:
    """Replace a row's sums of squares by one over the contrast, and keep the lanes with contrast enough.

    In one loop the chain of operations would be too long for the processor to overlap blocks.
    """
    header, squares, scales = work.header, recast(work.values, np.uint32), recast(work.values, np.float32)
    area, pieces = (header.window_width - 2) * (header.window_height - 2), work.program + header.pieces
    for column in range(0, columns, LANES):
        total = convert(wide_sum(base + column, pieces)[0], np.float64)
        square = load(squares + column, LANES)
        spread = convert(weave(square, square), np.float64) * area - total * total
        store(spreads + column, spread)
        store(scales + column, convert(spread, np.float32))
    for column in range(0, columns, LANES):
        store(scales + column, splat(np.float32(1), LANES) / sqrt(load(scales + column, LANES)))
    for column in range(0, columns, LANES):  # One step of Newton's method matches a float64 root, and is faster.
        rough = convert(load(scales + column, LANES), np.float64)
        exact = rough * (load(spreads + column, LANES) * -0.5 * (rough * rough) + 1.5)
        store(scales + column, convert(exact, np.float32))
    for block in range((columns + LANES - 1) // LANES):
        work.lives[block] = bits(unweave_mask(load(scales + block * LANES, LANES) < contrast))


@routine
def _run_row(
    work: _Work, base: Pointer, row: int, columns: int, carry: int, queued: int, contrast: float | None
) -> tuple[int, int]:
    """Run a row's blocks and queue their survivors. A negative `carry` turns skipping off.

    Returns the next carry, and the number of entries.
    """
    header, lives, blocks = work.header, work.lives, work.blocks
    nodes, pieces = work.program + header.nodes, work.program + header.pieces
    total = (columns + LANES - 1) // LANES
    leaving, count = blocks + total + 1, plain(0)
    lives[total - 1] &= _ALL >> (total * LANES - columns)
    for block in range(total):
        blocks[count], leaving[block] = block, lives[block]
        count += lives[block] != 0
    stage = plain(0)
    _run_stage(work, base, nodes, pieces, stage, count, contrast)
    if carry >= 0:
        for block in range(total):
            skipped = _skipped(leaving[block] & ~lives[block], carry)
            lives[block] &= ~skipped
            carry = skipped >> LANES
    while True:
        leave_at, staying, left = work.program[stage * STAGE_FIELDS + LEAVE_AT], plain(0), 0
        stage += 1
        for index in range(count):
            block = blocks[index]
            alive = count_bits(lives[block])
            blocks[staying] = leaving[left] = block
            staying += alive > leave_at
            left += (alive != 0) & (alive <= leave_at)
        for index in range(left):
            live, first = lives[leaving[index]], leaving[index] * LANES
            while live:
                lane = lowest_bit(live)
                live &= live - 1
                fields = work.entries + queued * ENTRY_FIELDS
                fields[_COLUMN], fields[_ROW] = first + lane, row
                _enqueue(work, stage, queued, work.values[first + _woven(lane)])
                queued += 1
        count = staying
        if not count:
            return carry, queued
        _run_stage(work, base, nodes, pieces, stage, count, contrast)


@inline
def _two_windows(source: Pointer, origins: int) -> Vector:
    return join(load(source + (origins & 0xFFFFFFFF), RUN), load(source + (origins >> 32), RUN))


@routine
def _pack(planes: Pointer, origins: Pointer, runs: Pointer, count: int, packed: Pointer) -> None:
    """Transpose each run of sums of `LANES` windows into `RUN` vectors with a lane for each window.

    `origins` has the offsets of windows `i` and `i + RUN` in the two halves of its int64 `i`.
    """
    for run in range(count):
        source = planes + runs[run]
        a, b = _two_windows(source, origins[0]), _two_windows(source, origins[1])
        c, d = _two_windows(source, origins[2]), _two_windows(source, origins[3])
        e, f = _two_windows(source, origins[4]), _two_windows(source, origins[5])
        g, h = _two_windows(source, origins[6]), _two_windows(source, origins[7])
        for _ in range(3):
            a, b, c, d, e, f, g, h = (
                _zip_low(a, e), _zip_high(a, e), _zip_low(b, f), _zip_high(b, f),
                _zip_low(c, g), _zip_high(c, g), _zip_low(d, h), _zip_high(d, h),
            )  # fmt: skip
        for vector in (a, b, c, d, e, f, g, h):
            store(packed, vector)
            packed = packed + LANES


@routine
def _run_queues(work: _Work, row_pitch: int, members: Pointer, contrast: float | None) -> None:
    """Serve every queue but the last, which is left with the windows that passed all stages."""
    header, heads, origins = work.header, work.heads, members + LANES
    nodes, pieces = work.program + header.packed_nodes, work.program + header.packed_pieces
    for queue in range(1, header.stage_count):
        while heads[queue] != _END:
            store(origins, splat(np.int32(0), LANES))
            size = plain(0)
            while size < LANES and heads[queue] != _END:
                fields = work.entries + heads[queue] * ENTRY_FIELDS
                members[size], work.values[_woven(size)] = heads[queue], fields[_VALUE]
                origins[size % RUN * 2 + size // RUN] = fields[_ROW] * row_pitch + fields[_COLUMN]
                heads[queue] = fields[_NEXT]
                size += 1
            _pack(
                work.planes,
                recast(origins, np.int64),
                work.program + header.runs,
                header.run_count,
                work.packed,
            )
            work.blocks[0], work.lives[0], stage = 0, (1 << size) - 1, queue
            while True:
                _run_stage(work, work.packed, nodes, pieces, stage, plain(1), contrast)
                live, leave_at = work.lives[0], work.program[stage * STAGE_FIELDS + LEAVE_AT]
                stage += 1
                # A queue's last group would only be packed again by itself, unless there are others to join.
                joins = heads[queue] != _END or heads[stage] != _END or stage == header.stage_count
                if not live or (joins and count_bits(live) <= leave_at):
                    break
            while live:
                lane = lowest_bit(live)
                live &= live - 1
                _enqueue(work, stage, plain(members[lane]), work.values[_woven(lane)])


@kernel
def run_cascade(
    pixels: NDArray[np.uint8],
    grids: NDArray[np.int64],
    stride: int,
    layout: NDArray[np.int64],
    program: NDArray[np.int32],
    contrast: float | None,
    skip: bool,
    sums: NDArray[np.uint16],
    words: NDArray[np.int32],
    hits: NDArray[np.int32],
) -> int:
    """Write `strip, column, row, last sum` for each window that passes, in the strips that have `stride`.

    `layout` is a `Header` and then a `Panel`. `sums` and `words` are scratch of `scratch_sizes`.
    Returns the number of hits.
    """
    n = pointer(layout)
    header = Header(n[0], n[1], n[2], n[3], n[4], n[5], n[6], n[7], n[8], n[9])
    panel = Panel(n[10], n[11], n[12], n[13], n[14] != 0, n[15])
    length = panel.row_length
    packed = pointer(sums)
    planes = packed + header.run_count * RUN * LANES + 3 * length
    members = pointer(words)
    masks = members + 2 * LANES
    values = masks + header.mask_count * LANES
    squares, running = recast(values + length, np.uint32), recast(values + 2 * length, np.uint32)
    lives = values + 4 * length
    blocks, heads = lives + panel.columns // LANES, lives + length
    carries = heads + header.stage_count + 1
    hit, count = pointer(hits), 0
    for strip in range(len(grids)):
        grid = pointer(grids) + strip * 6
        start, image_pitch, all_columns, rows = grid[0], grid[1], grid[3], grid[4]
        if grid[5] != stride or rows == 0:
            continue
        work = _Work(header, pointer(program), planes, packed, masks, heads, carries + rows, values, lives, blocks)
        height, inner = (rows - 1) * stride + header.window_height, header.window_height - 2
        for left in range(0, all_columns, panel.columns):
            columns = panel.columns if all_columns - left > panel.columns else all_columns - left
            width, source = (
                (columns - 1) * stride + header.window_width,
                pointer(pixels) + start + left * stride,
            )
            integrate(source, image_pitch, width, height, panel, planes, planes + -3 * length)
            for stage in range(header.stage_count + 1):
                heads[stage] = _END
            queued = plain(0)
            for row in range(rows):
                top = row * stride
                base = planes + top * panel.pitch
                if contrast is None:
                    for block in range(panel.columns // LANES):
                        lives[block] = _ALL
                else:
                    slide_squares(source + image_pitch + 1, image_pitch, width, top - stride, top, inner, squares)
                    box_sums(squares, header.window_width - 2, columns, stride, running, recast(values, np.uint32))
                    _scale_row(work, base, columns, contrast, recast(running, np.float64))
                carry = carries[row] if left else 0 if skip else -1
                carries[row], queued = _run_row(work, base, row, columns, carry, queued, contrast)
            _run_queues(work, stride * panel.pitch, members, contrast)
            entry = heads[header.stage_count]
            while entry != _END:
                fields = work.entries + entry * ENTRY_FIELDS
                hit[0], hit[1], hit[2], hit[3] = strip, left + fields[_COLUMN], fields[_ROW], fields[_VALUE]
                hit, count, entry = hit + 4, count + 1, fields[_NEXT]
    return count


def scratch_sizes(header: Header, panel: Panel, rows: int) -> tuple[int, int]:
    """The elements of `sums` and `words` that strips of up to `rows` rows of windows need."""
    length = panel.row_length
    planes = (rows * panel.stride + header.window_height + 2) * panel.pitch
    fixed = (2 + header.mask_count) * LANES + 5 * length + header.stage_count + 1
    return header.run_count * RUN * LANES + 3 * length + planes, fixed + rows * (1 + panel.columns * ENTRY_FIELDS)

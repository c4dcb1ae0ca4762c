"""Runs a `Forest` over planes, `BLOCK` neighbouring windows at a time.

A tree costs a block about what it would cost one window, so the few survivors need no repacking.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.core.jit import inline, kernel, plain, routine
from slidewin.core.vector import (
    Pointer,
    Vector,
    add_clamped,
    bits,
    convert,
    count_bits,
    load,
    lookup,
    lowest_bit,
    pointer,
    recast,
    splat,
    store,
)
from slidewin.features.planes import BLOCK
from slidewin.models import nodes
from slidewin.models.forest import ACCEPT, ALL, ASIDE, END, FAILED, KEEP, MAX_DEPTH, PASSED, Forest

SIDES = 4
"""The outputs of the trees that move a box."""
HIT_FIELDS = 5 + SIDES
"""Strip, column, row, output, sum, and the sums for the sides."""

_LEAVES = 2**MAX_DEPTH


class Program(NamedTuple):
    """A forest, and after it the trees that move its boxes, as the kernel reads them."""

    lines: NDArray[np.int32]
    """For each tap, how many pitches it lies from the window's origin."""
    columns: NDArray[np.int32]
    thresholds: NDArray[np.int32]
    """A float32, or for narrow planes four copies of a byte, which is the cheapest thing to broadcast."""
    leaves: NDArray[np.int8]
    stages: NDArray[np.int32]
    marks: NDArray[np.int16]
    depth: int


class Wide(NamedTuple):
    """What only the nodes on wide planes have. Kernels are compiled apart for narrow ones, where it is None."""

    weights: NDArray[np.int32]
    subsets: NDArray[np.uint8]


def compile_forest(forest: Forest, mover: Forest | None, planes: int) -> tuple[Program, Wide | None]:
    parts = [forest, mover] if mover else [forest]
    taps = np.concatenate([part.taps for part in parts], dtype=np.int32).reshape(-1, 4)
    thresholds, subsets = (
        np.concatenate([part.thresholds for part in parts]),
        np.concatenate([part.subsets for part in parts]),
    )
    packed = thresholds.ravel() if subsets.size else np.repeat(np.floor(thresholds).clip(-128, 127).astype(np.int8), 4)
    leaves = [np.pad(part.leaves, ((0, 0), (0, 0), (0, _LEAVES - 2**part.depth))).ravel() for part in parts]
    program = Program(
        taps[:, 2] * planes + taps[:, 0],
        taps[:, 1].copy(),
        packed.view(np.int32),
        np.concatenate(leaves),
        np.ascontiguousarray(forest.stages),
        np.ascontiguousarray(forest.marks),
        forest.depth,
    )
    return program, Wide(taps[:, 3].copy(), subsets.ravel()) if subsets.size else None


class _Trees(NamedTuple):
    offsets: Pointer
    thresholds: Pointer
    leaves: Pointer
    """Where those of tree 0 would be, if all had as many outputs."""
    depth: int
    outputs: int
    numbers: Pointer
    """Scratch for the leaf numbers of a stage."""


@inline
def _leaf_numbers(base: Pointer, trees: _Trees, wide: Wide | None, tree: int, depth: int) -> Vector:
    numbers = splat(np.int8(0), BLOCK)
    for level in range(depth):
        node = tree * depth + level
        if wide is None:
            threshold = recast(splat(trees.thresholds[node], 8), np.int8)
            answers = threshold < convert(nodes.difference(base, trees.offsets + 2 * node), np.int8)
        else:
            offsets, weights = trees.offsets + node * nodes.WIDE_TAPS, pointer(wide.weights) + node * nodes.WIDE_TAPS
            if weights[0]:
                answers = splat(recast(trees.thresholds, np.float32)[node], BLOCK) < nodes.ratio(base, offsets, weights)
            else:
                answers = nodes.in_subset(
                    nodes.pattern(base, offsets), pointer(wide.subsets) + node * nodes.SUBSET_BYTES
                )
        numbers = numbers + numbers - convert(answers, np.int8)
    return recast(numbers, np.uint8)


@inline
def _leaves(trees: _Trees, row: int, numbers: Vector) -> Vector:
    return convert(lookup(load(trees.leaves + row * _LEAVES, _LEAVES), numbers), np.int16)


@inline
def _add_trees(
    base: Pointer, trees: _Trees, wide: Wide | None, first: int, stop: int, sums: Pointer, lives: Pointer
) -> None:
    """Add the leaves of some trees to the `BLOCK` sums of each output that has live windows."""
    is_usual = wide is None and trees.depth == MAX_DEPTH  # The loop over the levels then has a known length.
    if is_usual and trees.outputs == 1:
        total = load(sums, BLOCK)
        for tree in range(first, stop):
            total = add_clamped(total, _leaves(trees, tree, _leaf_numbers(base, trees, wide, tree, plain(MAX_DEPTH))))
        store(sums, total)
        return
    for tree in range(first, stop):
        if is_usual:
            store(trees.numbers + (tree - first) * BLOCK, _leaf_numbers(base, trees, wide, tree, plain(MAX_DEPTH)))
        else:
            store(trees.numbers + (tree - first) * BLOCK, _leaf_numbers(base, trees, wide, tree, trees.depth))
    for output in range(trees.outputs):
        if lives[output]:
            total = load(sums + output * BLOCK, BLOCK)
            for tree in range(first, stop):
                numbers = load(trees.numbers + (tree - first) * BLOCK, BLOCK)
                total = add_clamped(total, _leaves(trees, tree * trees.outputs + output, numbers))
            store(sums + output * BLOCK, total)


@routine
def _begin_stage(sums: Pointer, banked: Pointer, outputs: int, keep: int) -> None:
    """Keep a share of the sums. The rest still counts towards a window's score."""
    for first in range(0, outputs * BLOCK, BLOCK):
        old = load(sums + first, BLOCK)
        kept = convert((convert(old, np.int32) * keep) >> 8, np.int16)
        store(sums + first, kept)
        store(banked + first, add_clamped(load(banked + first, BLOCK), old - kept))


@kernel
def run_forest(
    planes: NDArray[Any],
    count: int,
    grids: NDArray[np.int64],
    program: Program,
    wide: Wide | None,
    least: int,
    words: NDArray[np.int32],
    hits: NDArray[np.int32],
) -> tuple[int, int]:
    """Write `HIT_FIELDS` for each window and output that is accepted with a sum of `least` or more.

    A row of `grids` is `start, pitch` of a strip's `count` planes, and its `columns, rows, row step` of windows.
    `words` is scratch of `scratch_size`. Returns the hits, and the trees that windows were alive for.
    """
    stages, marks, outputs = pointer(program.stages), pointer(program.marks), program.marks.shape[1]
    judging, every, taps = plain(program.stages[-1, END]), len(program.thresholds) // program.depth, len(program.lines)
    numbers, offsets = recast(pointer(words), np.uint8), pointer(words) + every * BLOCK // 4
    sums = recast(offsets + (taps + 15) // 16 * 16, np.int16)
    banked, sides = sums + outputs * BLOCK, sums + 2 * outputs * BLOCK
    all_sides = recast(sides + SIDES * BLOCK, np.uint32)
    store(all_sides, splat(np.uint32(1), SIDES))
    lives = all_sides + SIDES
    waiting = lives + outputs  # A stack of a stage and its lives, for the windows that failed one and go on.
    trees = _Trees(offsets, pointer(program.thresholds), pointer(program.leaves), program.depth, outputs, numbers)
    leaves = trees.leaves + judging * (outputs - SIDES) * _LEAVES
    mover = _Trees(offsets, trees.thresholds, leaves, trees.depth, plain(SIDES), numbers)
    hit, found, work = pointer(hits), 0, 0
    for strip in range(len(grids)):
        start, pitch, columns, rows = grids[strip, 0], grids[strip, 1], grids[strip, 2], grids[strip, 3]
        for tap in range(taps if columns > 0 and rows > 0 else 0):
            offsets[tap] = pointer(program.lines)[tap] * np.int32(pitch) + pointer(program.columns)[tap]
        for row in range(0, rows, grids[strip, 4]):
            for left in range(0, columns, BLOCK):
                base, stage, pending, moved = pointer(planes) + (start + row * count * pitch + left), plain(0), 0, False
                for output in range(outputs):
                    lives[output] = (1 << (columns - left if columns - left < BLOCK else BLOCK)) - 1
                    store(sums + output * BLOCK, splat(np.int16(0), BLOCK))
                    store(banked + output * BLOCK, splat(np.int16(0), BLOCK))
                while True:
                    fields, entered, alive = stages + 4 * stage, 0, 0
                    if fields[KEEP] != ALL:
                        _begin_stage(sums, banked, outputs, plain(0 if fields[KEEP] == ASIDE else fields[KEEP]))
                    first = plain(fields[END - 4]) if stage else 0
                    _add_trees(base, trees, wide, first, plain(fields[END]), sums, lives)
                    for output in range(outputs):
                        entered |= lives[output]
                        lives[output] &= bits(load(sums + output * BLOCK, BLOCK) >= marks[stage * outputs + output])
                        alive |= lives[output]
                        if fields[KEEP] == ASIDE:
                            store(sums + output * BLOCK, splat(np.int16(0), BLOCK))
                    work += count_bits(entered) * (fields[END] - first)
                    if fields[FAILED] >= 0 and entered != alive:
                        waiting[2 * pending], waiting[2 * pending + 1] = fields[FAILED], entered & ~alive
                        pending += 1
                    if alive and fields[PASSED] != ACCEPT:
                        stage = plain(fields[PASSED])
                        continue
                    for output in range(outputs if alive else 0):
                        totals = add_clamped(load(sums + output * BLOCK, BLOCK), load(banked + output * BLOCK, BLOCK))
                        live = lives[output] & bits(convert(totals, np.int32) >= least)
                        store(sums + output * BLOCK, totals)
                        if live and not moved:
                            for side in range(SIDES):
                                store(sides + side * BLOCK, splat(np.int16(0), BLOCK))
                            _add_trees(base, mover, wide, judging, every, sides, all_sides)
                            moved = True
                        while live:
                            lane = lowest_bit(live)
                            live &= live - 1
                            hit[0], hit[1], hit[2], hit[3] = strip, left + lane, row, output
                            hit[4] = sums[output * BLOCK + lane]
                            for side in range(SIDES):
                                hit[5 + side] = sides[side * BLOCK + lane]
                            hit, found = hit + HIT_FIELDS, found + 1
                    if not pending:
                        break
                    pending -= 1
                    stage, lives[0] = plain(waiting[2 * pending]), waiting[2 * pending + 1]
                    store(sums, splat(np.int16(0), BLOCK))
                    store(banked, splat(np.int16(0), BLOCK))
    return found, work


def scratch_size(program: Program) -> int:
    """The elements of `words`."""
    stages, outputs = program.marks.shape
    return int(
        len(program.thresholds) * BLOCK // 4 + len(program.lines) + 16 + (outputs + SIDES) * (BLOCK + 1) + 2 * stages
    )

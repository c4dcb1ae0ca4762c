"""Compiles a `Cascade` into the tables that the kernel reads."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.core.vector import LANES
from slidewin.features import integral, rectangles
from slidewin.features.rectangles import Flags, Integers
from slidewin.models import cascade_kernel as runtime
from slidewin.models import cascade_stage as node
from slidewin.models.cascade import LEAF, Cascade, HaarSplits, LbpSplits

_MAX_SIGNED_AREA = 128  # The most pixels whose sum always fits 15 bits.
_LBP_CELLS = [(1, 1), (0, 0), (1, 0), (2, 0), (2, 1), (2, 2), (1, 2), (0, 2), (0, 1)]
_MAX_OFFSET = 0xFFFF

# Measured costs, in Haar nodes on one block.
_LBP_NODE_COST = 2.0
_RUN_COST = 2.5


class Program(NamedTuple):
    """A cascade made ready for one stride."""

    header: runtime.Header
    panel: integral.Panel
    layout: Integers
    tables: NDArray[np.int32]
    unit: float
    """The last stage's sum of leaves is `origin + unit * sum of gains`."""
    origin: float


class _Features(NamedTuple):
    fields: NDArray[np.int32]
    """A row for each node, with its form, as far as the node alone decides that, and its constants."""
    taps: Integers
    """`(nodes, taps, 3)`: what a node reads if it is narrow."""
    rects: Integers
    """`(nodes, rects, 4)`: what it sums if it is wide."""
    tilted: Flags


def compile_cascade(cascade: Cascade, stride: int) -> Program:
    """Build the program for windows that are `stride` apart."""
    splits, (width, height) = cascade.splits, cascade.window
    fields, taps, rects, tilted = _haar(splits) if isinstance(splits, HaarSplits) else _lbp(splits)
    panel = integral.lay_out(width, stride, bool(tilted.any()))
    offsets = integral.locate(panel, taps)
    wide = (fields[:, node.KIND] == node.WIDE) | (offsets > _MAX_OFFSET).any(axis=1)
    offsets = offsets[~wide]
    fields[wide, node.KIND] = node.WIDE

    corners, bounds = rectangles.split_narrow(
        np.concatenate([[[1, 1, width - 2, height - 2]], rects[wide].reshape(-1, 4)]),
        np.concatenate([[False], np.repeat(tilted[wide], rects.shape[1])]),
    )
    pieces = integral.locate(panel, corners).ravel()
    starts = 4 * bounds + np.arange(len(bounds))
    fields[wide, node.PIECES] = starts[1 : -1 : rects.shape[1]]

    depths, mask_count = _link_trees(cascade, fields)
    units, origins = _fix_leaves(cascade, depths == 0, fields)
    order = _sort_into_series(cascade, depths, fields)

    def nodes_with(taps: Integers) -> NDArray[np.int32]:
        fields.view(np.uint16)[~wide, 2 * node.TAPS : 2 * node.TAPS + taps.shape[1]] = taps
        return fields[order].ravel()

    def ended(taps: Integers) -> Integers:
        return np.insert(taps, 4 * bounds[1:], -1)

    def packed(taps: Integers) -> Integers:
        run = np.searchsorted(runs, taps, side="right") - 1
        return np.asarray((run * runtime.RUN + taps - runs[run]) * LANES)

    runs = _cover(np.concatenate([offsets.ravel(), pieces]))
    tables: list[NDArray[Any]] = [
        _stage_table(cascade, units, origins, len(runs)).ravel(),
        runs,
        nodes_with(offsets),
        ended(pieces),
    ]
    tables += [nodes_with(packed(offsets)), ended(packed(pieces))] if len(runs) else [runs, runs]
    tables = [np.pad(table, (0, -len(table) % node.HAAR_FIELDS)) for table in tables]
    places = np.cumsum([len(table) for table in tables[:-1]]).tolist()
    header = runtime.Header(width, height, len(units), mask_count, len(runs), *places)
    joined = np.concatenate(tables, dtype=np.int32)
    return Program(header, panel, np.array([*header, *panel], np.int64), joined, units[-1], origins[-1])


def _haar(splits: HaarSplits) -> _Features:
    rects, weights, tilted = splits.rects, splits.weights, splits.tilted[:, None]
    areas, inner = rectangles.area(rects, tilted), weights[:, 1:]
    low, high = rectangles.extents(rects, tilted)
    unused = areas[:, 1:] == 0
    nested = ((low[:, 1:] >= low[:, :1]) & (high[:, 1:] <= high[:, :1])).all(axis=2)
    apart = ((low[:, 1] >= high[:, 2]) | (low[:, 2] >= high[:, 1])).any(axis=1) | unused.any(axis=1)
    narrow = (
        (weights[:, 0] == -1)
        & (unused | (nested & (inner >= 1) & (inner <= 255) & (inner == np.rint(inner)))).all(axis=1)
        & apart
        & (((inner.astype(np.float64) - 1) * areas[:, 1:]).sum(axis=1) <= _MAX_SIGNED_AREA)
        & (areas[:, 0] - areas[:, 1:].sum(axis=1) <= _MAX_SIGNED_AREA)
    )
    fields = np.zeros((len(rects), node.HAAR_FIELDS), np.int32)
    fields[:, node.KIND] = np.where(narrow, np.where(unused[:, 1], node.PAIR, node.TRIPLE), node.WIDE)
    fields[:, node.THRESHOLD] = (splits.thresholds.clip(-1e30, 1e30) * np.float32(node.WIDENED)).view(np.int32)
    fields[narrow, node.WEIGHTS : node.WEIGHTS + 2] = np.where(unused, 0, inner)[narrow].astype(np.int32) * 0x10001
    fields[:, node.WIDE_WEIGHTS : node.WIDE_WEIGHTS + 3] = weights.view(np.int32)

    # A rectangle's sum is one side less the opposite one. Where the inner rectangle has weight 2 and shares
    # a side with the outer, the feature is (first - middle) + (last - middle) over three parallel sides.
    taps = rectangles.corners(rects, tilted).reshape(-1, 12, 3)
    for a, b, c, d in ((0, 1, 2, 3), (0, 2, 1, 3), (3, 2, 1, 0), (3, 1, 2, 0)):
        shares = (taps[:, [a, b]] == taps[:, [4 + a, 4 + b]]).all(axis=(1, 2))
        edge = shares & (fields[:, node.KIND] == node.PAIR) & (weights[:, 1] == 2)
        taps[edge, :6] = taps[edge][:, [a, b, 4 + c, 4 + d, c, d]]
        fields[edge, node.KIND] = node.EDGE
    return _Features(fields, taps, rects, splits.tilted)


def _lbp(splits: LbpSplits) -> _Features:
    origin, size = splits.cells[:, None, :2], splits.cells[:, None, 2:]
    narrow = size.prod(axis=(1, 2)) <= rectangles.NARROW_AREA
    fields = np.zeros((len(narrow), node.LBP_FIELDS), np.int32)
    fields[:, node.KIND] = np.where(narrow, node.PAIR, node.WIDE)
    fields[:, node.SUBSET : node.SUBSET + 8] = splits.subsets[:, ::-1]
    points = origin + size * [(x, y) for y in range(4) for x in range(4)]
    cells = np.concatenate(np.broadcast_arrays(origin + size * _LBP_CELLS, size), axis=2)
    return _Features(fields, np.pad(points, ((0, 0), (0, 0), (1, 0))), cells, np.zeros_like(narrow))


def _follow(links: Integers) -> Integers:
    """Where each chain of links ends. A chain ends at an item that links to itself."""
    while ((further := links[links]) != links).any():
        links = further
    return links


def _link_trees(cascade: Cascade, fields: NDArray[np.int32]) -> tuple[Integers, int]:
    """Give each child a mask, and set the flags. Returns each node's depth, and how many masks there are."""
    inner, indices = cascade.children != LEAF, np.arange(len(fields))
    ancestors = indices.copy()
    ancestors[cascade.children[inner]] = np.nonzero(inner)[0]
    is_child = ancestors != indices
    depths = is_child.astype(np.int64)
    while depths[ancestors].any():  # Each round doubles how far up the ancestors are.
        depths, ancestors = depths + depths[ancestors], ancestors[ancestors]
    is_parent = inner.any(axis=1)
    earlier = np.cumsum(is_parent) - is_parent
    sides = 2 * (earlier - earlier[cascade.stage_bounds[cascade.stages]])
    fields[:, node.KIND] += node.HAS_PARENT * is_child + node.HAS_CHILD * is_parent
    fields[:, node.SIDES] = sides * LANES
    fields[cascade.children[inner], node.REACH] = (sides[:, None] + [0, 1])[inner] * LANES
    return depths, int(sides.max()) + 2


def _sort_into_series(cascade: Cascade, depths: Integers, fields: NDArray[np.int32]) -> Integers:
    """The order in which nodes run: within a stage, by depth and then by kind."""
    keys = np.stack([fields[:, node.KIND], depths, cascade.stages])
    order = np.lexsort(keys)
    stops = 1 + np.flatnonzero(np.diff(keys[:, order], append=-1).any(axis=0))
    fields[order, node.SERIES] = np.repeat(stops, np.diff(stops, prepend=0)) - np.arange(len(order))
    return order


def _fix_leaves(
    cascade: Cascade, is_root: Flags, fields: NDArray[np.int32]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Write each node's gain in fixed point. Returns each stage's unit, and its sum if no node goes left."""
    stages, indices, (left, right) = cascade.stages, np.arange(len(fields)), cascade.children.T
    leaves = cascade.leaves.astype(np.float64)
    rightmost = leaves[_follow(np.where(right == LEAF, indices, right)), 1]
    gains = np.where(left == LEAF, leaves[:, 0], rightmost[left]) - rightmost
    reach = np.maximum(np.bincount(stages, gains.clip(min=0)), -np.bincount(stages, gains.clip(max=0)))
    units = 2.0 ** (np.frexp(reach * 1.001)[1] - 31)  # The margin leaves room for rounding.
    fields[:, node.GAIN] = np.rint(gains / units[stages])
    return units, np.bincount(stages, rightmost * is_root).astype(np.float64)


def _cover(offsets: Integers) -> Integers:
    """The starts of the fewest runs that hold all the offsets, or none if they are too many to pack."""
    starts = [-runtime.RUN]
    for offset in sorted(set(offsets.tolist())):
        if offset >= starts[-1] + runtime.RUN:
            starts.append(offset)
    return np.array(starts[1:] if len(starts) * runtime.RUN * LANES <= _MAX_OFFSET else [], np.int64)


def _stage_table(
    cascade: Cascade, units: NDArray[np.float64], origins: NDArray[np.float64], run_count: int
) -> Integers:
    counts = np.diff(cascade.stage_bounds)
    table = np.zeros((len(counts), runtime.STAGE_FIELDS), np.int64)
    table[:, runtime.FIRST_NODE] = cascade.stage_bounds[:-1]
    table[:, runtime.NODE_COUNT] = counts
    marks = np.ceil((cascade.stage_thresholds - origins) / units)
    table[:, runtime.PASS_MARK] = marks.clip(-(2**31), 2**31 - 1)

    # Lanes leave when packing them, and their share of a group, cost less than the block still would.
    # The sparse block is taken to outlive each stage with even odds.
    ahead = np.convolve(counts[::-1], 0.5 ** np.arange(8))[: len(counts)][::-1]
    staying = ahead[1:] * (_LBP_NODE_COST if isinstance(cascade.splits, LbpSplits) else 1)
    leaving = (run_count * _RUN_COST + staying) / LANES
    table[:-1, runtime.LEAVE_AT] = np.minimum(staying // leaving, LANES // 2 if run_count else 0)
    table[-1, runtime.LEAVE_AT] = LANES
    return table

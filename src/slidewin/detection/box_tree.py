"""Finds the boxes that touch a given one, in logarithmic time: a packed R-tree with `LANES` children a node.

Boxes are ordered by size class and then along a Z curve. Without the size class, a few large boxes would
widen the leaves of many small ones. Bounds are float32: rounding keeps order, so no neighbour is lost,
and callers apply their exact test to the few extra ones.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.core.jit import frozen, inline, kernel, routine
from slidewin.core.vector import LANES, bits, load, lowest_bit, pointer

_CURVE_BITS = 26
_STACK = 16 * LANES


class BoxTree(NamedTuple):
    """Make one with `build_tree`. It holds scratch, so only one thread may search it."""

    bounds: NDArray[np.float32]
    """`(nodes, 4, LANES)`: the leaves come first and the root last."""
    children: NDArray[np.int64]
    """For each lane of each node: a box, or in nodes above the leaves another node."""
    leaf_count: int
    found: NDArray[np.int64]
    """The result of the last `search`, with its stack behind."""


def build_tree(boxes: NDArray[np.float64]) -> BoxTree:
    """Index one or more boxes."""
    count, sizes = len(boxes), [-(-len(boxes) // LANES)]
    while sizes[-1] > 1:
        sizes.append(-(-sizes[-1] // LANES))
    bounds, children = np.empty((sum(sizes), 4, LANES), np.float32), np.empty(sum(sizes) * LANES, np.int64)
    found = np.empty(count + _STACK, np.int64)
    flat = frozen(boxes.reshape(-1))
    _sort_keys(flat, found)
    children[:count] = found[:count].argsort()
    _fill(flat, bounds, children)
    return BoxTree(bounds, children, sizes[0], found)


@routine
def search(tree: BoxTree, xmin: float, ymin: float, xmax: float, ymax: float) -> int:
    """Write the boxes that touch this one to `tree.found`, and return their number."""
    bounds, children, found = pointer(tree.bounds), pointer(tree.children), pointer(tree.found)
    stack = found + (len(tree.found) - _STACK)
    stack[0], depth, count = len(tree.bounds) - 1, 1, 0
    while depth:
        depth -= 1
        node = stack[depth]
        sides = bounds + node * 4 * LANES
        before = (load(sides, LANES) <= xmax) & (load(sides + LANES, LANES) <= ymax)
        touching = bits(before & (load(sides + 2 * LANES, LANES) >= xmin) & (load(sides + 3 * LANES, LANES) >= ymin))
        while touching:
            child = children[node * LANES + lowest_bit(touching)]
            touching &= touching - 1
            if node < tree.leaf_count:
                found[count] = child
                count += 1
            else:
                stack[depth] = child
                depth += 1
    return count


@inline
def _spread_bits(value: int) -> int:
    value = (value | value << 16) & 0x0000FFFF0000FFFF
    value = (value | value << 8) & 0x00FF00FF00FF00FF
    value = (value | value << 4) & 0x0F0F0F0F0F0F0F0F
    value = (value | value << 2) & 0x3333333333333333
    return (value | value << 1) & 0x5555555555555555


@inline
def _size_class(side: float, usual: float) -> int:
    """0 up to the usual size, and one more for each factor of four."""
    size_class = 0
    while side > usual and size_class < 15:
        size_class, usual = size_class + 1, usual * 4
    return size_class


@kernel
def _sort_keys(flat: NDArray[np.float64], keys: NDArray[np.int64]) -> None:
    boxes, count = pointer(flat), len(flat) // 4
    left, top, right, bottom = boxes[0], boxes[1], boxes[0], boxes[1]
    for index in range(count):
        x, y = boxes[4 * index], boxes[4 * index + 1]
        left, right = x if x < left else left, x if x > right else right
        top, bottom = y if y < top else top, y if y > bottom else bottom
    extent = right - left + bottom - top + 1e-9
    usual = 2 * math.sqrt((right - left) * (bottom - top) / count) + extent / count  # About a leaf's side.
    scale = (2**_CURVE_BITS - 1) / extent
    for index in range(count):
        box = boxes + 4 * index
        size = _size_class(box[2] - box[0], usual) << 4 | _size_class(box[3] - box[1], usual)
        curve = _spread_bits(int((box[0] - left) * scale)) << 1 | _spread_bits(int((box[1] - top) * scale))
        keys[index] = size << 2 * _CURVE_BITS | curve


@kernel
def _fill(flat: NDArray[np.float64], nodes: NDArray[np.float32], children: NDArray[np.int64]) -> None:
    boxes, bounds = pointer(flat), pointer(nodes)
    count, below, first = len(flat) // 4, 0, 0
    while first < len(nodes):
        size = (count + LANES - 1) // LANES
        for item in range(size * LANES):
            slot = bounds + ((first + item // LANES) * 4 * LANES + item % LANES)
            for side in range(4):
                sign = 1.0 if side < 2 else -1.0
                least = math.inf
                if item < count and first == 0:
                    least = sign * boxes[4 * children[item] + side]
                elif item < count:
                    children[first * LANES + item] = below + item
                    for lane in range(LANES):
                        value = sign * bounds[((below + item) * 4 + side) * LANES + lane]
                        least = value if value < least else least
                slot[side * LANES] = sign * least if item < count else math.nan
        count, below, first = size, first, first + size

"""Decides which boxes belong together. Leaders give every box the index of its cluster's first box."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.core.boxes import area, intersection, least
from slidewin.core.jit import frozen, inline, kernel
from slidewin.core.vector import Pointer, pointer
from slidewin.detection.box_tree import BoxTree, build_tree, search

Boxes = NDArray[np.float64]
Classes = NDArray[np.int32]
Leaders = NDArray[np.int64]

SIGMA_POSITION = 1 / 8
"""Mean shift's spread as a share of a box's side: Dalal's 8 by 16 pixels for a 64×128 window."""
SIGMA_SCALE = math.log(1.3)

_MAX_STEPS = 100
_CONVERGED = 1e-3  # In units of the spread.


def greedy(boxes: Boxes, classes: Classes, threshold: float, over_smaller: bool) -> Leaders:
    """In order, each box that is still free takes the later ones of its class that overlap it by more than
    `threshold`: by intersection over union, or over the smaller box."""
    leaders = np.arange(len(boxes))
    if len(boxes) > 1:
        _greedy(build_tree(boxes), frozen(boxes), frozen(classes), float(threshold), over_smaller, leaders)
    return leaders


def overlapping(boxes: Boxes, classes: Classes) -> Leaders:
    """Join boxes of one class that share any area, and so on along chains."""
    leaders = np.arange(len(boxes))
    if len(boxes) > 1:
        _connect(build_tree(boxes), frozen(boxes), frozen(classes), math.nan, leaders)
    return leaders


def similar(boxes: Boxes, classes: Classes, eps: float) -> Leaders:
    """Join boxes of one class whose sides all lie within `eps` times their mean smaller side, and so on
    along chains."""
    leaders = np.arange(len(boxes))
    if len(boxes) > 1:
        _connect(build_tree(boxes.take([0, 1, 0, 1], axis=1)), frozen(boxes), frozen(classes), float(eps), leaders)
    return leaders


def touching(boxes: Boxes, classes: Classes, groups: NDArray[Any] | None = None) -> NDArray[np.int64]:
    """`(m, 2)` pairs of boxes of one class, but not of one group, that share any area. The earlier is first."""
    if len(boxes) < 2:
        return np.empty((0, 2), np.int64)
    boxes = np.ascontiguousarray(boxes, np.float64)
    arguments = build_tree(boxes), frozen(boxes), frozen(classes)
    apart = np.arange(len(boxes)) if groups is None else groups.astype(np.int64)
    pairs = np.empty((4 * len(boxes), 2), np.int64)
    while (count := _touching(*arguments, apart, pairs)) > len(pairs):
        pairs = np.empty((count, 2), np.int64)
    return pairs[:count]


def inside_stronger(boxes: Boxes, classes: Classes, counts: NDArray[np.int64], margins: Boxes) -> NDArray[np.bool_]:
    """OpenCV's last step: which boxes lie within another, widened by its `(n, 2)` margins, that has more
    members than they have and more than three. A box of under three members loses to any."""
    inside = np.zeros(len(boxes), np.bool_)
    if len(boxes) > 1:
        widened = boxes + np.concatenate([-margins, margins], axis=1)
        _inside(build_tree(widened), frozen(boxes), frozen(classes), widened, counts, inside)
    return inside


def shifted_to_modes(boxes: Boxes, classes: Classes, weights: NDArray[np.float64]) -> Boxes:
    """Move and scale each box to the nearest peak of the weighted density of its class (Dalal, 2006).

    A box's Gaussian is cut off at its own border, four spreads from its centre.
    """
    modes = boxes.copy()
    if len(boxes) > 1:
        _shift(build_tree(boxes), frozen(boxes), frozen(classes), weights, modes)
    return modes


@kernel
def _greedy(
    tree: BoxTree, boxes: Boxes, classes: Classes, threshold: float, over_smaller: bool, leaders: Leaders
) -> None:
    for first in range(len(boxes)):
        if leaders[first] != first:
            continue
        a = pointer(boxes) + 4 * first
        for index in range(search(tree, a[0], a[1], a[2], a[3])):
            other = tree.found[index]
            if other > first and leaders[other] == other and classes[other] == classes[first]:
                b = pointer(boxes) + 4 * other
                shared = intersection(a, b)
                if shared / (least(area(a), area(b)) if over_smaller else area(a) + area(b) - shared) > threshold:
                    leaders[other] = first


@kernel
def _touching(tree: BoxTree, boxes: Boxes, classes: Classes, groups: Leaders, pairs: NDArray[np.int64]) -> int:
    """Counts all the pairs, and writes those that fit."""
    count = 0
    for first in range(len(boxes)):
        a = pointer(boxes) + 4 * first
        for index in range(search(tree, a[0], a[1], a[2], a[3])):
            other = tree.found[index]
            wanted = other > first and classes[other] == classes[first] and groups[other] != groups[first]
            if wanted and intersection(a, pointer(boxes) + 4 * other) > 0:
                if count < len(pairs):
                    pairs[count, 0], pairs[count, 1] = first, other
                count += 1
    return count


@inline
def _root(leaders: Pointer, item: int) -> int:
    while leaders[item] != item:
        leaders[item] = leaders[leaders[item]]
        item = leaders[item]
    return item


@inline
def _alike(a: Pointer, b: Pointer, eps: float) -> bool:
    reach = eps * (least(a[2] - a[0], b[2] - b[0]) + least(a[3] - a[1], b[3] - b[1])) * 0.5
    return bool(
        abs(a[0] - b[0]) <= reach
        and abs(a[1] - b[1]) <= reach
        and abs(a[2] - b[2]) <= reach
        and abs(a[3] - b[3]) <= reach
    )


@kernel
def _connect(tree: BoxTree, boxes: Boxes, classes: Classes, eps: float, leaders: Leaders) -> None:
    """With `eps` NaN, the tree holds the boxes and overlap joins them. Otherwise it holds their corners."""
    links, by_overlap = pointer(leaders), math.isnan(eps)
    for first in range(len(boxes)):
        a = pointer(boxes) + 4 * first
        if by_overlap:
            count = search(tree, a[0], a[1], a[2], a[3])
        else:
            reach = eps * (a[2] - a[0] + a[3] - a[1]) * 0.5000001
            count = search(tree, a[0] - reach, a[1] - reach, a[0] + reach, a[1] + reach)
        for index in range(count):
            other = tree.found[index]
            if other > first and links[other] != links[first] and classes[other] == classes[first]:
                b = pointer(boxes) + 4 * other
                if intersection(a, b) > 0 if by_overlap else _alike(a, b, eps):
                    one, two = _root(links, first), _root(links, other)
                    links[one] = links[two] = links[first] = links[other] = one if one < two else two
    for item in range(len(boxes)):
        links[item] = links[links[item]]


@kernel
def _inside(
    tree: BoxTree,
    boxes: Boxes,
    classes: Classes,
    widened: Boxes,
    counts: NDArray[np.int64],
    inside: NDArray[np.bool_],
) -> None:
    for item in range(len(boxes)):
        a = pointer(boxes) + 4 * item
        for index in range(search(tree, a[0], a[1], a[0], a[1])):
            other = tree.found[index]
            b = pointer(widened) + 4 * other
            stronger = counts[item] < 3 or (counts[other] > counts[item] and counts[other] > 3)
            within = a[0] >= b[0] and a[1] >= b[1] and a[2] <= b[2] and a[3] <= b[3]
            inside[item] |= other != item and classes[other] == classes[item] and stronger and within


@kernel
def _shift(tree: BoxTree, boxes: Boxes, classes: Classes, weights: NDArray[np.float64], modes: Boxes) -> None:
    for item in range(len(boxes)):
        a = pointer(modes) + 4 * item
        if area(a) <= 0:
            continue
        x, y, size = (a[0] + a[2]) / 2, (a[1] + a[3]) / 2, math.log(area(a)) / 2
        start = size
        for _ in range(_MAX_STEPS):
            sum_x = sum_y = sum_size = weight_x = weight_y = weight_size = 0.0
            for index in range(search(tree, x, y, x, y)):
                other = tree.found[index]
                b = pointer(boxes) + 4 * other
                if classes[other] != classes[item] or area(b) <= 0:
                    continue
                sigma_x, sigma_y = (b[2] - b[0]) * SIGMA_POSITION, (b[3] - b[1]) * SIGMA_POSITION
                dx, dy = ((b[0] + b[2]) / 2 - x) / sigma_x, ((b[1] + b[3]) / 2 - y) / sigma_y
                ds = (math.log(area(b)) / 2 - size) / SIGMA_SCALE
                weight = weights[other] * math.exp(-(dx * dx + dy * dy + ds * ds) / 2) / (sigma_x * sigma_y)
                sum_x, weight_x = sum_x + weight * dx / sigma_x, weight_x + weight / (sigma_x * sigma_x)
                sum_y, weight_y = sum_y + weight * dy / sigma_y, weight_y + weight / (sigma_y * sigma_y)
                sum_size, weight_size = sum_size + weight * ds, weight_size + weight
            if least(weight_size, least(weight_x, weight_y)) <= 0:
                break
            x, y, size = (
                x + sum_x / weight_x,
                y + sum_y / weight_y,
                size + SIGMA_SCALE * sum_size / weight_size,
            )
            moved = (
                sum_x * sum_x / weight_x + sum_y * sum_y / weight_y + sum_size * sum_size / weight_size
            ) / weight_size
            if moved < _CONVERGED * _CONVERGED:
                break
        grown = math.exp(size - start) / 2
        half_width, half_height = (a[2] - a[0]) * grown, (a[3] - a[1]) * grown
        a[0], a[1], a[2], a[3] = x - half_width, y - half_height, x + half_width, y + half_height

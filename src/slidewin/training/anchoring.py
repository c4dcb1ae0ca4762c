"""Chooses anchor boxes, and gives each object its cell and anchor."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.models.anchors import Floats

Boxes = NDArray[np.float64]

_MOST_ANCHORS = 6
_GOOD_FIT = 0.65  # The IoU that nearly every box should have with its anchor.
_FAIR_FIT = 0.4  # That which a second choice needs.
_LEARNS_BOX = 0.25  # The nearness from which a place learns the object's box and class too.


class Targets(NamedTuple):
    """What a picture's `(anchors, rows, columns)` should give."""

    nearness: Floats
    """1 where an object is assigned, and less around that, where a high score is the less wrong."""
    boxes: Floats
    classes: NDArray[np.int64]
    """-1 where neither a box nor a class is learned."""
    homeless: int
    """The objects that had no free anchor."""


def fits(sides: Boxes, anchors: NDArray[np.floating]) -> Boxes:
    """The IoU of each width and height with each anchor, about one centre."""
    shared = np.minimum(sides[:, None], anchors).prod(axis=2)
    return np.asarray(shared / (sides.prod(axis=1)[:, None] + anchors.prod(axis=1) - shared))


def choose_anchors(sides: Boxes) -> Floats:
    """The fewest that fit the boxes well, by k-means with IoU as the likeness."""
    anchors = np.median(sides, axis=0)[None]
    while len(anchors) < _MOST_ANCHORS and np.quantile(best := fits(sides, anchors).max(axis=1), 0.05) < _GOOD_FIT:
        anchors = np.vstack([anchors, sides[np.argsort(best, kind="stable")[len(best) // 50]]])
        for _ in range(20):
            owners = fits(sides, anchors).argmax(axis=1)
            anchors = np.array(
                [np.median(sides[owners == k], axis=0) if k in owners else old for k, old in enumerate(anchors)]
            )
    return np.unique(anchors, axis=0).astype(np.float32)


def assign(
    boxes: Boxes, class_ids: NDArray[np.integer], anchors: NDArray[np.floating], grid: tuple[int, int]
) -> Targets:
    """Each object takes the cell that holds its centre, and there the free anchor of highest IoU. All are in cells."""
    shape = len(anchors), grid[1], grid[0]
    nearness, wanted, classes = np.zeros(shape, np.float32), np.zeros((*shape, 4), np.float32), np.full(shape, -1)
    centres, sides, homeless = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2], 0
    for centre, size, class_id, fit in zip(centres, sides, class_ids, fits(sides, anchors), strict=True):
        (column, row), spread = np.floor(centre).astype(int).tolist(), np.maximum(size / 6, 0.4)
        xs, ys = (
            np.arange(max(place - 4, 0), min(place + 5, count))
            for place, count in zip((column, row), grid, strict=True)
        )
        if not len(xs) or not len(ys):
            continue
        bell = np.exp(-(((xs - column) / spread[0]) ** 2 + ((ys[:, None] - row) / spread[1]) ** 2) / 2)
        own, part = (
            0.98 * bell * (fit / fit.max())[:, None, None] ** 2,
            np.s_[:, ys[0] : ys[-1] + 1, xs[0] : xs[-1] + 1],
        )
        if 0 <= column < grid[0] and 0 <= row < grid[1]:
            free = np.where((nearness[:, row, column] < 1) & (fit >= min(_FAIR_FIT, fit.max())), fit, 0)
            homeless += not free.any()
            if free.any():
                own[free.argmax(), row - ys[0], column - xs[0]] = 1
        anchor, y, x = np.nonzero((own > nearness[part]) & (own >= _LEARNS_BOX))
        places = anchor, ys[y], xs[x]
        wanted[places] = np.column_stack(
            [centre[0] - xs[x] - 0.5, centre[1] - ys[y] - 0.5, np.log(size / anchors[anchor])]
        )
        classes[places], nearness[part] = class_id, np.maximum(nearness[part], own)
    return Targets(nearness, wanted, classes, homeless)

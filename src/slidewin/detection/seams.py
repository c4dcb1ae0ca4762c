"""Merges the boxes of overlapping tiles, knowing which tile gave each and which of its sides were cut.

Two boxes from different tiles are one object if they agree about the strip that both tiles show. The best
agreements are joined first, and an object never gets two boxes from one tile, so what the detector told
apart stays apart.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.core.boxes import areas, common, iou, share_inside
from slidewin.detection import clusters
from slidewin.detection.clusters import Boxes, Classes
from slidewin.detection.tiles import Grid

MARGIN = 3
"""A box that comes this many pixels near a tile's inner edge may have been cut by it."""

SAME = 0.5
"""The IoU from which two boxes are one object."""
WITHIN = 0.7
"""The share of a box that must lie in another for it to be a part of that one."""

Flags = NDArray[np.bool_]
TileBoxes = tuple[Boxes, NDArray[np.float64], Classes, NDArray[np.int64]]
"""Boxes, scores, classes, and the tile that gave each."""


class Objects(NamedTuple):
    """What one pass found."""

    boxes: Boxes
    scores: NDArray[np.float64]
    classes: Classes
    is_open: Flags
    """It ends at a seam, with nothing found beyond."""
    is_stitched: Flags
    """No tile showed it whole."""

    def subset(self, which: NDArray[np.generic]) -> "Objects":
        return Objects._make(column[which] for column in self)  # type: ignore[index]


def join_tiles(
    boxes: Boxes, scores: NDArray[np.float64], classes: Classes, tiles: NDArray[np.int64], grid: Grid
) -> Objects:
    """One box for each object, from boxes in the grid's pixels. `tiles` says which tile gave each."""
    views = grid.boxes[tiles]
    cut = grid.cut_sides(boxes, views, MARGIN)
    is_cut = np.asarray(cut.any(axis=1))
    if len(grid.xs) == len(grid.ys) == 1:
        return Objects(boxes, scores, classes, is_cut, is_cut)
    leaders, seen_in = _match(boxes, scores, classes, tiles, views, cut, grid.least_overlap < 2 * MARGIN)

    order = np.lexsort((-scores, is_cut, leaders))
    starts = np.flatnonzero(np.diff(leaders[order], prepend=-1))
    best, hulls = order[starts], _hulls(boxes[order], starts)
    # A whole box speaks for the object, unless another tile saw it go on outside that box's tile.
    whole = ~is_cut[best] & ((hulls - views[best]) * (1, 1, -1, -1) >= 0).all(axis=1)
    is_open = ~whole & grid.cut_sides(hulls, _hulls(views[order], starts), MARGIN).any(axis=1)
    merged = np.where(whole[:, None], boxes[best], hulls)
    objects = Objects(merged, np.maximum.reduceat(scores[order], starts), classes[best], is_open, ~whole)

    # A fragment yields to a tile that showed more of its place, and to a box around it from other tiles.
    dropped = is_open & grid.holds(merged, MARGIN)
    pairs = clusters.touching(merged, objects.classes)
    parts, others = np.concatenate([pairs, pairs[:, ::-1]]).T
    inside = is_open[parts] & ~dropped[others] & (share_inside(merged[parts], merged[others]) > WITHIN)
    inside &= areas(merged[parts]) < areas(merged[others])
    for part, other in zip(parts[inside].tolist(), others[inside].tolist(), strict=True):
        ours, theirs = (seen_in.get(leaders[best[each]], {tiles[best[each]]}) for each in (part, other))
        dropped[part] |= ours.isdisjoint(theirs)
    return objects.subset(~dropped)


def _match(
    boxes: Boxes,
    scores: NDArray[np.float64],
    classes: Classes,
    tiles: NDArray[np.int64],
    views: NDArray[np.int64],
    cut: Flags,
    abutting: bool,
) -> tuple[NDArray[np.int64], dict[int, set[int]]]:
    """Each box's object, named by one of its boxes, and under that index the tiles that saw it, if several did."""
    if abutting:  # With no strip to compare, let cut boxes reach a pixel into the next tile.
        views = views + (-1, -1, 1, 1)  # noqa: RUF005
        boxes = np.where(cut, views, boxes)
    first, second = clusters.touching(boxes, classes, groups=tiles).T
    strips = common(views[first], views[second])
    ours, theirs = common(boxes[first], strips), common(boxes[second], strips)
    agreement = iou(ours, theirs)
    # The two parts of an irregular shape differ in breadth, so two cut boxes need only cover one another.
    covers = np.maximum(share_inside(ours, theirs), share_inside(theirs, ours)) > WITHIN
    alike = (agreement > SAME) | (covers & cut[first].any(axis=1) & cut[second].any(axis=1))
    first, second, agreement = first[alike], second[alike], agreement[alike]

    # Large objects can look alike in a strip. Such ties wait until other strips have had their say.
    rivals = _repeats(first, tiles[second], agreement) + _repeats(second, tiles[first], agreement)
    order = np.lexsort(
        (
            second,
            first,
            -areas(boxes[first]) * areas(boxes[second]),
            np.abs(scores[first] - scores[second]),
            rivals,
            -agreement,
        )
    )
    # Most boxes of a large image have no partner, and need no bookkeeping.
    involved = np.union1d(first, second)
    seen_in = {index: {tile} for index, tile in zip(involved.tolist(), tiles[involved].tolist(), strict=True)}
    leaders, members = {index: index for index in seen_in}, {index: [index] for index in seen_in}
    for a, b in zip(first[order].tolist(), second[order].tolist(), strict=True):
        lesser, greater = sorted((leaders[a], leaders[b]), key=lambda leader: len(members[leader]))
        if seen_in[lesser].isdisjoint(seen_in[greater]):
            seen_in[greater] |= seen_in[lesser]
            members[greater] += members[lesser]
            for member in members[lesser]:
                leaders[member] = greater
    every = np.arange(len(boxes))
    every[involved] = list(leaders.values())
    return every, seen_in


def _repeats(*columns: NDArray[np.generic]) -> NDArray[np.int64]:
    """How often each row occurs."""
    _, rows, counts = np.unique(np.stack(columns, axis=1), axis=0, return_inverse=True, return_counts=True)
    return np.asarray(counts[rows.ravel()])


def _hulls(boxes: NDArray[Any], starts: NDArray[np.int64]) -> NDArray[Any]:
    """The box around each run of boxes."""
    return np.hstack([np.minimum.reduceat(boxes[:, :2], starts), np.maximum.reduceat(boxes[:, 2:], starts)])

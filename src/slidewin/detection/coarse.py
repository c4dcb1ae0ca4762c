"""Lets a pass over a shrunken image supply the objects that a finer pass cannot see well, and no others."""

import numpy as np
from numpy.typing import NDArray

from slidewin.core.boxes import iou, share_inside
from slidewin.detection import clusters
from slidewin.detection.clusters import Boxes
from slidewin.detection.seams import SAME, WITHIN, Flags, Objects

_BLUR = 2.5  # How far a coarse box's sides are off, in its own pixels.
_VISIBLE = 12  # The shorter side from which a pass should see an object, in its own pixels.
_DOUBT = 0.25  # What is left of the score of a large box that the coarse pass does not confirm.


def add_coarse(fine: Objects, coarse: Objects, is_cut: Flags, largest: NDArray[np.float64], pixel: float) -> Objects:
    """Merge two passes whose boxes are in the same coordinates.

    Args:
        is_cut: which coarse objects the finer pass's seams cut.
        largest: the width and height of the network's input in the finer pass.
        pixel: the size of the coarse pass's pixels.
    """
    both = Objects._make(np.r_[ours, theirs] for ours, theirs in zip(fine, coarse, strict=True))
    is_fine, sides = np.arange(len(both.scores)) < len(fine.scores), both.boxes[:, 2:] - both.boxes[:, :2]
    large, visible = np.asarray((sides > largest).any(axis=1)), sides.min(axis=1) >= _VISIBLE * pixel
    needed = ~is_fine & large
    needed[~is_fine] |= is_cut
    small, big = clusters.touching(both.boxes, both.classes, groups=is_fine).T
    near = np.abs(both.boxes[small] - both.boxes[big]) <= _BLUR * pixel

    kept, matched, scores = is_fine | needed, np.zeros_like(needed), both.scores.copy()
    for ours, theirs, close in _pairs(both.boxes, scores, small, big, np.asarray(near.all(axis=1))):
        matched[ours] = True
        if needed[theirs]:
            was_whole = not (large[theirs] or both.is_stitched[ours])
            trusted = not both.is_open[ours] and (was_whole or scores[ours] >= scores[theirs])
            kept[theirs if close or trusted else ours] = False
            if large[theirs] or not trusted:
                scores[ours] = scores[theirs] = max(scores[ours], scores[theirs])

    # Up close, a network takes a leg or a wheel for the object. The coarse pass would have seen a real one.
    inside = share_inside(both.boxes[small], both.boxes[big]) > WITHIN
    is_part = both.is_open[small] | (large[big] & visible[small] & (scores[small] < scores[big]))
    kept[small[is_part & inside & needed[big] & ~matched[small]]] = False
    scores[is_fine & large & visible & ~matched] *= _DOUBT

    # A coarse box takes each side from a dropped part that has about the same, since that is sharper.
    boxes, (pair, side) = both.boxes.copy(), np.nonzero(near & (inside & ~kept[small])[:, None])
    boxes[big[pair], side] = both.boxes[small[pair], side]
    return both._replace(boxes=boxes, scores=scores).subset(kept)


def _pairs(
    boxes: Boxes, scores: NDArray[np.float64], small: NDArray[np.int64], big: NDArray[np.int64], close: Flags
) -> list[tuple[int, int, bool]]:
    """Fine and coarse boxes matched one to one: those that are `close` first, then by the coarse score."""
    overlaps = iou(boxes[small], boxes[big])
    order = np.lexsort((-overlaps, np.where(close, -np.inf, -scores[big])))
    order = order[(close | (overlaps > SAME))[order]]
    pairs, taken = [], set[int]()
    for pair in zip(small[order].tolist(), big[order].tolist(), close[order].tolist(), strict=True):
        if taken.isdisjoint(pair[:2]):
            taken.update(pair[:2])
            pairs.append(pair)
    return pairs

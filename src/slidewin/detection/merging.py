"""Turns the cluster of boxes on each object into one box.

Every method works within each class unless `per_class` is false; the best box then gives its label. On
scattered boxes all take O(n log n) time. All but `nms` and `average` compare each box with each that it
touches, so they are quadratic in the size of one cluster.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from slidewin.core.boxes import share_inside
from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError, check_number, check_whole
from slidewin.detection import clusters
from slidewin.detection.clusters import Boxes, Classes, Leaders

Merge = Callable[[Detections], Detections]

_TINY = 1e-12
_SAME_MODE = 0.7  # The IoU above which two boxes have been shifted to the same peak.


def nms(found: Detections, iou: float | None = None, *, ios: float | None = None, per_class: bool = True) -> Detections:
    """Greedy non-maximum suppression: drop each box that overlaps a better, kept one too much.

    Args:
        iou: the most intersection over union that is allowed; 0.5 by default.
        ios: the most intersection over the smaller box, in place of `iou`. It removes nested boxes too.

    >>> len(nms(Detections([[0, 0, 10, 10], [1, 0, 11, 10]], [0.9, 0.8]), iou=0.5))
    1
    """
    leaders = _greedy(found, iou, ios, per_class)
    return found[leaders == np.arange(len(found))]


def average(
    found: Detections, iou: float | None = None, *, ios: float | None = None, per_class: bool = True
) -> Detections:
    """As `nms`, but each kept box becomes the score-weighted mean of itself and those that it suppressed."""
    best, boxes, _ = means(found.boxes, _greedy(found, iou, ios, per_class), _weights(found))
    return found[best].with_boxes(boxes)


def group_overlapping(found: Detections, min_count: int = 1, *, per_class: bool = True) -> Detections:
    """Viola and Jones's grouping: each chain of overlapping boxes becomes their mean, with their best score.

    Groups of fewer than `min_count` boxes are dropped.
    """
    best, boxes, counts = means(found.boxes, clusters.overlapping(found.boxes, _classes(found, per_class)))
    return found[best].with_boxes(boxes)[counts >= check_whole("min_count", min_count, 1)]


def group_similar(found: Detections, min_count: int = 2, eps: float = 0.2, *, per_class: bool = True) -> Detections:
    """OpenCV's grouping, unrounded: each chain of similar boxes becomes their mean, with their best score.

    Boxes are similar if their sides lie within `eps` of their size. Groups of fewer than `min_count` boxes
    (OpenCV's `minNeighbors` plus one) are dropped, and so are groups inside a stronger one.
    """
    classes, eps = _classes(found, per_class), check_number("eps", eps, 0, 100)
    best, boxes, counts = means(found.boxes, clusters.similar(found.boxes, classes, eps))
    enough = counts >= check_whole("min_count", min_count, 1)
    best, boxes, counts = best[enough], boxes[enough], counts[enough]
    inside = clusters.inside_stronger(
        boxes, classes[best], counts.astype(np.int64), (boxes[:, 2:] - boxes[:, :2]) * eps
    )
    return found[best].with_boxes(boxes)[~inside]


def mean_shift(found: Detections, *, per_class: bool = True) -> Detections:
    """Dalal's mean shift: the peaks of the score-weighted density in position and log-scale.

    It keeps a small object inside a large one apart. Each peak has the best score that climbs to it, in
    place of Dalal's density, so that scores keep their range.
    """
    modes = clusters.shifted_to_modes(found.boxes, _classes(found, per_class), _weights(found))
    return nms(found.with_boxes(modes), _SAME_MODE, per_class=per_class)


def vote(found: Detections, weight: float = 1.0, *, per_class: bool = True) -> Detections:
    """Add up weak evidence: each chain of similar boxes becomes one, whose odds are the sum of theirs.

    The odds of a score `s` are `s / (1 - s)`, times `weight`. A group that is mostly covered by a stronger one is
    dropped. This suits classic cascades, where one window proves little and a cluster proves much.
    """
    leaders = clusters.similar(found.boxes, _classes(found, per_class), 0.2)
    scores = found.scores.clip(_TINY, 1 - _TINY)
    best, boxes, odds = means(found.boxes, leaders, check_number("weight", weight, _TINY) * scores / (1 - scores))
    groups = Detections.from_ids(boxes, odds / (1 + odds), found.class_ids[best], found.names)
    return nms(groups, ios=0.5, per_class=per_class)


def peaks(found: Detections) -> Detections:
    """Average the boxes near each best one, and then drop those that overlap a better one or lie inside it."""
    found = nms(average(found, iou=0.5), iou=0.3)
    better, worse = clusters.touching(found.boxes, found.class_ids).T
    return found[
        np.setdiff1d(np.arange(len(found)), worse[share_inside(found.boxes[worse], found.boxes[better]) > 0.6])
    ]


METHODS: dict[str, Merge] = {
    "nms": lambda found: nms(found, iou=0.3),
    "nms-ios": lambda found: nms(found, ios=0.5),
    "average": lambda found: average(found, iou=0.3),
    "peaks": peaks,
    "overlap": group_overlapping,
    "opencv": group_similar,
    "mean-shift": mean_shift,
    "vote": vote,
    "none": lambda found: found,
}
"""What a scan's `merge` may name. Scanned windows lie close together, hence the low IoU."""


def means(
    boxes: Boxes, leaders: Leaders, weights: NDArray[np.float64] | None = None
) -> tuple[Leaders, Boxes, NDArray[np.float64]]:
    """Each cluster's first box, its weighted mean box, and its total weight."""
    weights = np.ones(len(boxes)) if weights is None else weights
    best = np.flatnonzero(leaders == np.arange(len(boxes)))
    totals = np.bincount(leaders, weights)[best].astype(np.float64)
    sums = np.stack([np.bincount(leaders, side * weights)[best] for side in boxes.T], axis=1)
    return best, sums / totals[:, None], totals


def _classes(found: Detections, per_class: bool) -> Classes:
    if not isinstance(found, Detections):
        raise SlidewinError(f"merging needs Detections, not {type(found).__name__}; use Detections(boxes, scores)")
    return found.class_ids if per_class else np.zeros(len(found), np.int32)


def _weights(found: Detections) -> NDArray[np.float64]:
    return np.maximum(found.scores, _TINY)


def _greedy(found: Detections, iou: float | None, ios: float | None, per_class: bool) -> Leaders:
    classes = _classes(found, per_class)
    if ios is None:
        return clusters.greedy(found.boxes, classes, check_number("iou", 0.5 if iou is None else iou, 0, 1), False)
    if iou is not None:
        raise SlidewinError(f"iou={iou} and ios={ios} are both given; choose one")
    return clusters.greedy(found.boxes, classes, check_number("ios", ios, 0, 1), True)

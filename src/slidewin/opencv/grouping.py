"""`cv2.groupRectangles`: `merging.group_similar` with OpenCV's rounding and order."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slidewin.core.errors import SlidewinError, check_number, check_whole
from slidewin.detection import clusters

Rects = NDArray[np.int32]
ArrayOrEmpty: TypeAlias = NDArray[Any] | tuple[()]


def groupRectangles(rectList: ArrayLike, groupThreshold: int, eps: float = 0.2) -> tuple[ArrayOrEmpty, ArrayOrEmpty]:
    """The mean of each group of more than `groupThreshold` similar `x, y, width, height`, and its size."""
    try:
        rects = np.asarray(rectList)
    except ValueError as error:
        raise SlidewinError("rectList must have four whole numbers in each row") from error
    if rects.size == 0:
        return (), ()
    if (
        rects.ndim != 2
        or rects.shape[1] != 4
        or rects.dtype.kind not in "iu"
        or (rects != rects.astype(np.int32)).any()
    ):
        raise SlidewinError(f"rectList has shape {rects.shape} and type {rects.dtype}; give rows of four integers")
    threshold = check_whole("groupThreshold", groupThreshold, -(2**31))
    grouped, counts, _ = group(rects.astype(np.int32), np.zeros(len(rects)), threshold, check_number("eps", eps, 0))
    return or_empty(grouped), or_empty(counts)


def group(
    rects: Rects, weights: NDArray[np.float64], threshold: int, eps: float = 0.2, precision: type = np.float32
) -> tuple[Rects, NDArray[np.int32], NDArray[np.float64]]:
    """Each group's rectangle, number of members and highest weight. A threshold under 1 groups nothing."""
    if threshold <= 0:
        return rects, np.ones(len(rects), np.int32), weights
    if len(rects) <= threshold:
        return rects[:0], np.empty(0, np.int32), weights[:0]
    classes = np.zeros(len(rects), np.int32)
    leaders = clusters.similar(_corners(rects), classes, eps)
    order, counts = leaders.argsort(), np.bincount(leaders)
    counts = counts[counts > 0]
    starts, enough = counts.cumsum() - counts, counts > threshold
    sums = np.add.reduceat(rects[order], starts, dtype=np.int64)[enough]
    best, counts = np.maximum.reduceat(weights[order], starts)[enough], counts[enough]
    means = np.rint(sums.astype(precision) * (1 / counts.astype(precision))[:, None]).astype(np.int32)
    kept = ~clusters.inside_stronger(_corners(means), classes, counts, np.rint(means[:, 2:] * eps))
    return means[kept], counts[kept].astype(np.int32), best[kept]


def or_empty(array: NDArray[Any]) -> ArrayOrEmpty:
    """OpenCV's bindings give an empty tuple in place of an empty array."""
    return array if len(array) else ()


def _corners(rects: Rects) -> NDArray[np.float64]:
    boxes = rects.astype(np.float64, order="C")
    boxes[:, 2:] += boxes[:, :2]
    return boxes

"""Pairs detections with labelled objects, by the rules of pycocotools."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.core.boxes import areas, iou, share_inside
from slidewin.core.dataset import Dataset
from slidewin.core.detections import DEFAULT_LABEL, Detections, falling_order
from slidewin.core.jit import kernel
from slidewin.detection.clusters import touching

SIZES = {"small": (0.0, 32.0**2), "medium": (32.0**2, 96.0**2), "large": (96.0**2, math.inf)}
"""COCO's ranges of area in pixels. Both ends belong to a range."""

_MAX_IOU = 1 - 1e-10  # So that a box matches itself at an IoU of 1, whatever the rounding.


class Rows(NamedTuple):
    """The boxes of many images, as columns."""

    boxes: NDArray[np.float64]
    scores: NDArray[np.float64]
    areas: NDArray[np.float64]
    classes: NDArray[np.int32]
    images: NDArray[np.int64]

    def take(self, rows: NDArray[Any]) -> "Rows":
        return Rows._make(column[rows] for column in self)

    def followed_by(self, other: "Rows") -> "Rows":
        columns: Iterable[Any] = zip(self, other, strict=True)
        return Rows._make(np.concatenate(pair) for pair in columns)


class Outcomes(NamedTuple):
    """The outcome at one IoU and size. A detection that is neither true nor false is ignored."""

    true: NDArray[np.bool_]
    false: NDArray[np.bool_]
    objects: NDArray[np.int32]
    """For each detection, the row of the truth that it took, or -1."""


class Pairing:
    """Finds once which boxes overlap, and then matches them at any IoU.

    Args:
        found: for each image of the data set, detections that carry its class names.
        classes: the classes to compare. Boxes of other classes are left out.

    Attributes:
        found: all detections by falling score. Equal scores keep the order of the images.
        truths: all labelled objects, and after them all ignored regions.
    """

    def __init__(self, dataset: Dataset, found: Sequence[Detections], classes: Sequence[str]) -> None:
        self.dataset, self.classes = dataset, tuple(classes)
        objects = _rows(dataset.truths, self.classes, dataset.areas)
        regions = _rows([_for_each_class(each, dataset.classes) for each in dataset.ignored], self.classes)
        self.truths = objects.followed_by(regions)
        self._crowds = np.arange(len(self.truths.boxes)) >= len(objects.boxes)
        unsorted = _rows(found, self.classes)
        self.found = unsorted.take(falling_order(unsorted.scores))
        self._pairs = _pairs(self.found, self.truths)
        a, b = self.found.boxes[self._pairs[:, 0]], self.truths.boxes[self._pairs[:, 1]]
        self._overlaps = np.where(self._crowds[self._pairs[:, 1]], share_inside(a, b), iou(a, b))
        self._matches: dict[tuple[float, str | None], Outcomes] = {}

    def counted(self, size: str | None) -> NDArray[np.bool_]:
        """Which truths should be found: the objects of this size, or with None of any."""
        return ~self._crowds & _within(self.truths.areas, size)

    def match(self, least_iou: float, size: str | None) -> Outcomes:
        """Each detection in turn takes the free object that it overlaps most, or failing that an ignored one."""
        if (least_iou, size) not in self._matches:
            counted, objects = self.counted(size), np.full(len(self.found.scores), -1, np.int32)
            near = self._overlaps >= min(least_iou, _MAX_IOU)
            taken = np.zeros(len(counted), np.bool_)
            _match(self._pairs[near], self._overlaps[near], counted, self._crowds, taken, objects)
            true, false = np.append(counted, False)[objects], (objects < 0) & _within(self.found.areas, size)
            self._matches[least_iou, size] = Outcomes(true, false, objects)
        return self._matches[least_iou, size]


def _within(values: NDArray[np.float64], size: str | None) -> NDArray[np.bool_]:
    low, high = (-math.inf, math.inf) if size is None else SIZES[size]
    return (values >= low) & (values <= high)


def _for_each_class(regions: Detections, classes: tuple[str, ...]) -> Detections:
    """Ignored regions, with those that were given no label repeated for every class."""
    if not len(regions) or DEFAULT_LABEL in classes or DEFAULT_LABEL not in regions.names:
        return regions
    boxes = regions.of_classes([DEFAULT_LABEL]).boxes
    return Detections.concatenate([regions, *(Detections(boxes, labels=name) for name in classes)])


def _rows(parts: Sequence[Detections], classes: tuple[str, ...], own_areas: Sequence[Any] | None = None) -> Rows:
    """The boxes of these classes, image after image."""
    ids = {name: index for index, name in enumerate(classes)}
    boxes = np.concatenate([part.boxes for part in parts])
    recoded = [np.array([ids.get(name, -1) for name in part.names], np.int32)[part.class_ids] for part in parts]
    rows = Rows(
        boxes,
        np.concatenate([part.scores for part in parts]),
        areas(boxes) if own_areas is None else np.concatenate(own_areas, dtype=np.float64),
        np.concatenate(recoded),
        np.repeat(np.arange(len(parts)), [len(part) for part in parts]),
    )
    return rows.take(rows.classes >= 0)


def _pairs(found: Rows, truths: Rows) -> NDArray[np.int64]:
    """`(m, 2)` rows of a detection and a truth of its image and class that overlap, sorted."""
    both, first_truth = found.followed_by(truths), len(found.boxes)
    order = np.argsort(both.images, kind="stable")
    parts = [np.empty((0, 2), np.int64)]
    for rows in np.split(order, np.flatnonzero(np.diff(both.images[order])) + 1):
        if len(rows) and rows[0] < first_truth <= rows[-1]:
            parts.append(rows[touching(both.boxes[rows], both.classes[rows], rows >= first_truth)])
    pairs = np.concatenate(parts) - np.array([0, first_truth])
    return np.ascontiguousarray(pairs[np.lexsort(pairs.T[::-1])], np.int64)


@kernel
def _match(
    pairs: NDArray[np.int64],
    overlaps: NDArray[np.float64],
    counted: NDArray[np.bool_],
    crowds: NDArray[np.bool_],
    taken: NDArray[np.bool_],
    objects: NDArray[np.int32],
) -> None:
    """A truth that counts beats one that does not, and of equal overlaps the last wins. A crowd stays free."""
    best, most = -1, 0.0
    for index in range(len(pairs)):
        detection, truth = pairs[index, 0], pairs[index, 1]
        if not taken[truth] and (
            best < 0 or (overlaps[index] >= most if counted[truth] == counted[best] else counted[truth])
        ):
            best, most = truth, overlaps[index]
        if best >= 0 and (index + 1 == len(pairs) or pairs[index + 1, 0] != detection):
            objects[detection], taken[best] = best, not crowds[best]
            best = -1

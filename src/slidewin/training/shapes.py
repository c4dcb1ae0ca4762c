"""Chooses the windows for a set of labelled boxes."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.core.dataset import Dataset
from slidewin.core.errors import SlidewinError

FEW = 100
"""Below this many boxes, training takes more care."""

SPREAD, SPREAD_IF_MOVED = 1.35, 1.55
"""How many times a box's proportions may be off its window's: for a fixed box, and for one that is refined."""

_MAX_SHAPES = 6  # For one class.
_RARE = 0.04  # A window must serve this share of its class.
_TURN_SPAN = 30  # The degrees that one window serves.
_MIN_SIDE = 3  # Smaller boxes are slips of the mouse.


class Shape(NamedTuple):
    """One window, for the objects of a class that have about these proportions."""

    label: str
    aspect: float
    """Width over height."""
    smallest: float
    """The square root of the area of the smallest objects, in image pixels."""
    usual: float
    boxes: int
    turns: tuple[float, float] = (0, 0)
    """The degrees, from and to, by which its objects are turned."""


class Objects(NamedTuple):
    """The boxes to learn from, as columns."""

    images: NDArray[np.int64]
    boxes: NDArray[np.float64]
    shapes: NDArray[np.int64]


def choose_shapes(dataset: Dataset, spread: float = SPREAD) -> tuple[list[Shape], Objects]:
    """The fewest windows that fit nearly all boxes of each class, within `spread`, and the boxes with their windows."""
    images = np.repeat(np.arange(len(dataset)), [len(truth) for truth in dataset.truths])
    boxes = np.concatenate([np.empty((0, 4)), *(truth.boxes for truth in dataset.truths)])
    labels = np.array([label for truth in dataset.truths for label in truth.labels], object)
    usable = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= _MIN_SIDE
    if not usable.any():
        raise SlidewinError(f"the data set has no box of at least {_MIN_SIDE} pixels to learn from")
    images, boxes, labels = images[usable], boxes[usable], labels[usable]
    sides = boxes[:, 2:] - boxes[:, :2]
    aspects, sizes = np.log(sides[:, 0] / sides[:, 1]), np.sqrt(sides.prod(axis=1))
    shapes, owners = list[Shape](), np.zeros(len(boxes), np.int64)
    for label in dict.fromkeys(labels):
        rows = np.flatnonzero(labels == label)
        centres = np.array(_centres(aspects[rows], math.log(spread)))
        nearest = np.abs(aspects[rows, None] - centres).argmin(axis=1)
        for own in (rows[nearest == index] for index in np.unique(nearest)):
            owners[own] = len(shapes)
            smallest, usual = np.percentile(sizes[own], [5, 50]).tolist()
            shapes.append(Shape(label, math.exp(np.median(aspects[own])), smallest, usual, len(own)))
    return shapes, Objects(images, boxes, owners)


def turned(shapes: list[Shape], objects: Objects, degrees: float) -> tuple[list[Shape], Objects]:
    """Each shape several times, for its objects turned by up to `degrees` either way."""
    count = math.ceil(2 * degrees / _TURN_SPAN)
    spans = list(itertools.pairwise(np.linspace(-degrees, degrees, count + 1).tolist()))
    rows = np.arange(len(objects.images) * count)
    copies = [shape._replace(turns=span) for shape in shapes for span in spans]
    return copies, Objects(
        objects.images[rows // count],
        objects.boxes[rows // count],
        objects.shapes[rows // count] * count + rows % count,
    )


def _centres(aspects: NDArray[np.float64], reach: float) -> list[float]:
    """Again and again, the middle of the span that holds most of the boxes that are left."""
    left, centres = np.sort(aspects), list[float]()
    while len(left) and len(centres) < _MAX_SHAPES:
        counts = np.searchsorted(left, left + 2 * reach, side="right") - np.arange(len(left))
        first, count = counts.argmax(), counts.max()
        if centres and count < max(_RARE * len(aspects), 2):
            break
        centres.append(float(np.median(left[first : first + count])))
        left = np.delete(left, np.s_[first : first + count])
    return centres

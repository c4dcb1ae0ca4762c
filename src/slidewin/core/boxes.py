"""Box arithmetic: row by row on `(n, 4)` arrays, and for kernels on pointers to one box."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.core.jit import inline
from slidewin.core.vector import Pointer


def areas(boxes: NDArray[Any]) -> NDArray[np.float64]:
    """Zero for a box that ends before it starts."""
    return np.asarray(np.maximum(boxes[:, 2:] - boxes[:, :2], 0.0).prod(axis=1))


def common(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    """The part that two boxes share. It ends before it starts if there is none."""
    return np.hstack([np.maximum(a[:, :2], b[:, :2]), np.minimum(a[:, 2:], b[:, 2:])])


def iou(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.float64]:
    shared = areas(common(a, b))
    return shared / np.maximum(areas(a) + areas(b) - shared, 1e-300)


def share_inside(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.float64]:
    """How much of `a` lies in `b`."""
    return areas(common(a, b)) / np.maximum(areas(a), 1e-300)


@inline
def least(a: float, b: float) -> float:
    """`min`, which is slow to compile."""
    return a if a < b else b


@inline
def most(a: float, b: float) -> float:
    """`max`, which is slow to compile."""
    return a if a > b else b


@inline
def area(box: Pointer) -> float:
    return float((box[2] - box[0]) * (box[3] - box[1]))


@inline
def intersection(a: Pointer, b: Pointer) -> float:
    """The area that two boxes share."""
    width, height = least(a[2], b[2]) - most(a[0], b[0]), least(a[3], b[3]) - most(a[1], b[1])
    return most(width, 0.0) * most(height, 0.0)

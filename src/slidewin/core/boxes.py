"""Box arithmetic for kernels. A box is a pointer to `xmin, ymin, xmax, ymax`."""

from slidewin.core.jit import inline
from slidewin.core.vector import Pointer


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

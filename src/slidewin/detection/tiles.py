"""Where the tiles lie."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.core import limits
from slidewin.core.errors import SlidewinError, check_number, check_pair

Size = tuple[int, int]


class Grid(NamedTuple):
    """Equal tiles in rows and columns, which cover an image and do not pass its border."""

    size: Size
    tile: Size
    xs: tuple[int, ...]
    """Where the columns start."""
    ys: tuple[int, ...]

    @property
    def boxes(self) -> NDArray[np.int64]:
        """`(n, 4)`: `xmin, ymin, xmax, ymax` of each tile, row by row."""
        return np.array([(x, y, x + self.tile[0], y + self.tile[1]) for y in self.ys for x in self.xs], np.int64)

    @property
    def least_overlap(self) -> float:
        """The fewest pixels that neighbouring tiles share."""
        axes = zip(self.tile, (self.xs, self.ys), strict=True)
        return min((side - b + a for side, starts in axes for a, b in itertools.pairwise(starts)), default=math.inf)

    def cut_sides(self, boxes: NDArray[np.float64], views: NDArray[np.int64], margin: float) -> NDArray[np.bool_]:
        """`(n, 4)`: which sides of each box come within `margin` of its view's, where the image goes on."""
        inner = views != (0, 0, *self.size)
        return np.asarray(inner & ((boxes - views) * (1, 1, -1, -1) <= margin))

    def holds(self, boxes: NDArray[np.float64], margin: float) -> NDArray[np.bool_]:
        """Which boxes some tile shows with no side cut."""
        corners = [
            np.take(starts, np.maximum(np.searchsorted(starts, boxes[:, axis] - margin) - 1, 0))
            for axis, starts in enumerate((self.xs, self.ys))
        ]
        views = np.stack([*corners, corners[0] + self.tile[0], corners[1] + self.tile[1]], axis=1)
        return np.asarray(~self.cut_sides(boxes, views, margin).any(axis=1))


def tile_grid(size_wh: Size, tile: int | Size = 640, overlap: float = 0.2) -> Grid:
    """The fewest evenly spaced tiles that overlap by at least this share of their size.

    >>> grid = tile_grid((3232, 2424), 640, 0.2)
    >>> grid.xs, len(grid.boxes)
    ((0, 432, 864, 1296, 1728, 2160, 2592), 35)
    """
    size, sides = check_pair("size_wh", size_wh, 1), check_pair("tile", tile, 1)
    shared = shared_pixels(sides, overlap)
    counts = [_count(*axis) for axis in zip(size, sides, shared, strict=True)]
    return _spread(size, sides, counts)


def region_grid(size: Size, max_area: int, shared: Size, alignment: int) -> Grid:
    """The fewest equal regions of at most `max_area` that overlap by `shared` pixels, with the least area.

    Above one, an even number is preferred, since cores come in pairs. It does not depend on the cores at hand.
    """

    def side(axis: int, count: int) -> int:
        return math.ceil((size[axis] + (count - 1) * shared[axis]) / count / alignment) * alignment

    options = []
    # Narrow regions would show little context and cut many objects.
    for columns in range(1, _count(size[0], max(math.isqrt(max_area) // 2, 2 * shared[0]), shared[0]) + 1):
        width = side(0, columns)
        tallest = max_area // width // alignment * alignment
        if tallest >= min(size[1], 2 * shared[1] + alignment):
            fewest = _count(size[1], tallest, shared[1])
            for rows in (fewest, fewest + 1):
                count = columns * rows
                options.append((count + count % 2 * (count > 1), count % 2, width * side(1, rows), columns, rows))
    *_, columns, rows = min(options)
    return _spread(size, (side(0, columns), side(1, rows)), [columns, rows])


def shared_pixels(tile: Size, overlap: float) -> Size:
    """An overlap in pixels, which leaves a step of at least one."""
    check_number("overlap", overlap, 0, 0.9)
    x, y = (min(math.ceil(side * overlap - 1e-9), side - 1) for side in tile)
    return x, y


def _count(length: int, side: int, shared: int) -> int:
    return 1 if length <= side else -(-(length - shared) // (side - shared))


def _spread(size: Size, sides: Size, counts: list[int]) -> Grid:
    if math.prod(counts) > limits.MAX_TILES:
        raise SlidewinError(f"that makes more than {limits.MAX_TILES:,} tiles; lower zoom or overlap, or raise tile")
    tile = min(sides[0], size[0]), min(sides[1], size[1])
    xs, ys = (
        tuple(dict.fromkeys(math.floor(index * (length - side) / max(count - 1, 1) + 0.5) for index in range(count)))
        for length, side, count in zip(size, tile, counts, strict=True)
    )
    return Grid(size, tile, xs, ys)

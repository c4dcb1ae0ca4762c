"""Cuts turned and scaled crops out of 8-bit planes, by bilinear sampling."""

import math

import numpy as np
from numpy.typing import NDArray

from slidewin.core.jit import frozen, inline, kernel
from slidewin.core.vector import pointer


def warp(
    planes: NDArray[np.uint8], maps: NDArray[np.float64], size_wh: tuple[int, int], reflect: bool = False
) -> NDArray[np.uint8]:
    """`(n, bands, h, w)` crops of `(bands, H, W)` planes.

    Each `(2, 3)` map takes `x, y, 1`, measured from the crop's centre, to the planes' pixel-edge coordinates.
    Past the border its pixels repeat, or with `reflect` the image is mirrored.
    """
    crops = np.empty((len(maps), len(planes), size_wh[1], size_wh[0]), np.uint8)
    _warp(frozen(np.ascontiguousarray(planes)), np.ascontiguousarray(maps, np.float64), reflect, crops)
    return crops


@inline
def _between(place: float, count: int, reflect: bool) -> tuple[int, int, int]:
    """The pixel before a place, the step to the next, and that one's weight in 256ths."""
    last = count - 1
    if not 0 <= place < last:
        if reflect and last:
            place = last - abs(place % (2 * last) - last)
        if not 0 <= place < last:
            return 0 if place < 0 else last, 0, 0
    before = math.floor(place)
    return before, 1, int((place - before) * 256 + 0.5)


@kernel
def _warp(planes: NDArray[np.uint8], maps: NDArray[np.float64], reflect: bool, crops: NDArray[np.uint8]) -> None:
    (bands, height, width), rows, columns = planes.shape, crops.shape[2], crops.shape[3]
    for index in range(len(maps)):
        m, target = pointer(maps) + 6 * index, pointer(crops) + index * bands * rows * columns
        for row in range(rows):
            x, y = 0.5 - columns / 2, row + 0.5 - rows / 2
            first_x, first_y = m[0] * x + m[1] * y + m[2] - 0.5, m[3] * x + m[4] * y + m[5] - 0.5
            for column in range(columns):
                left, across, right_share = _between(first_x + m[0] * column, width, reflect)
                top, down, lower_share = _between(first_y + m[3] * column, height, reflect)
                for band in range(bands):
                    upper = pointer(planes) + ((band * height + top) * width + left)
                    lower = upper + down * width
                    above = upper[0] * (256 - right_share) + upper[across] * right_share
                    below = lower[0] * (256 - right_share) + lower[across] * right_share
                    mixed = above * (256 - lower_share) + below * lower_share
                    target[(band * rows + row) * columns + column] = (mixed + 0x8000) >> 16

"""The families of features. Each is a way to draw taps, in the form that `models.nodes` describes.

A family draws shapes of any size near the origin; `Pool` drops those that do not fit the window and places the rest.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.features import channels, gabor, rectangles, summed
from slidewin.features.planes import Planes
from slidewin.models.nodes import SUM_TAPS, WIDE_TAPS

Taps = NDArray[np.int64]

_LONE = 0.25  # The share of channel features that are one value, and not a difference.
_CROSSED = 0.15  # The share of differences that are between two planes.


class Draw(NamedTuple):
    """One request to a family."""

    planes: Planes
    cells: tuple[int, int]
    number: int
    rng: np.random.Generator
    grey: int
    """The band that features of brightness read."""

    def sizes(self, across: Any = 1, down: Any = 1) -> tuple[Taps, Taps]:
        """Widths and heights of which so many fit the window. Small ones are commoner."""
        most = np.maximum(self.cells[0] // across, 1), np.maximum(self.cells[1] // down, 1)
        width, height = (((side + 1.0) ** self.rng.random(self.number) ** 0.8).astype(np.int64) for side in most)
        return width, height

    def plane(self, kind: str) -> int:
        places = self.planes.places[kind]
        return places[self.grey * len(places) // self.planes.greys]

    def pick(self, choices: Any) -> Taps:
        return np.asarray(np.asarray(choices)[self.rng.integers(len(choices), size=self.number)])


def _sums(plane: Any, rects: list[tuple[Any, ...]], tilted: bool = False) -> Taps:
    """The taps of rectangles, each given as columns of `x, y, width, height, weight`."""
    columns = np.broadcast_arrays(plane, *(column for rect in rects for column in rect))
    table = np.stack(columns[1:], axis=1).reshape(-1, len(rects), 5)
    taps = np.empty((*table.shape[:2], 4, 4), np.int64)
    taps[..., :3], taps[..., 3] = rectangles.corners(table[..., :4], np.array(tilted)), table[..., 4:] * [1, -1, -1, 1]
    taps[..., 0] = columns[0][:, None, None]
    return taps.reshape(len(table), -1, 4)


def _wide(sums: Taps, divisors: Taps | None = None) -> Taps:
    taps = np.zeros((len(sums), WIDE_TAPS, 4), np.int64)
    taps[:, : sums.shape[1]] = sums
    if divisors is not None:
        taps[:, SUM_TAPS:] = divisors
    return taps


def _classic(draw: Draw, plane: Any, tilted: bool = False) -> Taps:
    """Two, three or four equal rectangles, as the whole and its odd parts, which is how OpenCV has them."""
    across, down = draw.pick([(2, 1), (1, 2), (3, 1), (1, 3), (2, 2)]).T
    width, height = draw.sizes(across * (1 + tilted), down * (1 + tilted))
    is_four = across * down == 4
    x, y = width * (across > 1), height * (down > 1)
    odd = (x - tilted * y, y + tilted * x, width, height, np.maximum(across, down))
    return _sums(plane, [(0, 0, width * across, height * down, -1), odd, (0, 0, width, height, 2 * is_four)], tilted)


def _haar(draw: Draw) -> Taps:
    return _wide(_classic(draw, draw.plane("upright")))


def _tilted(draw: Draw) -> Taps:
    return _wide(_classic(draw, draw.plane("tilted"), tilted=True))


def _disjoint(draw: Draw) -> Taps:
    """Two equal rectangles at some distance (Li and others, 2002)."""
    width, height = draw.sizes(2, 2)
    x, y = (gap * draw.pick([-1, 1]) for gap in draw.sizes())
    beside = draw.pick([True, False])
    x, y = np.where(beside, abs(x) + width, x // 2), np.where(beside, y // 2, abs(y) + height)
    return _wide(_sums(draw.plane("upright"), [(0, 0, width, height, 1), (x, y, width, height, -1)]))


def _diagonal(draw: Draw) -> Taps:
    """Two blocky diagonal bands of two overlapping rectangles each (Jones and Viola, 2003)."""
    (width, height), way = draw.sizes(3, 3), draw.pick([-1, 1])
    x, y = way * -(-width // 2), -(-height // 2)
    bands = [
        (along * x - side * x, along * y + side * y, width, height, 1 - 2 * side) for side in (0, 1) for along in (0, 1)
    ]
    return _wide(_sums(draw.plane("upright"), bands))


def _strips(draw: Draw) -> tuple[list[tuple[Any, ...]], list[Taps]]:
    """Three rectangles in a row or a column, and their lengths along it, which may differ."""
    in_row = draw.pick([True, False])
    lengths = [np.where(in_row, *draw.sizes(2, 2)) for _ in range(3)]
    breadth, starts = np.where(in_row, *draw.sizes()[::-1]), np.cumsum(lengths, axis=0) - lengths
    rects = [
        (start * in_row, start * ~in_row, np.where(in_row, length, breadth), np.where(in_row, breadth, length))
        for start, length in zip(starts, lengths, strict=True)
    ]
    return rects, lengths


def _asymmetric(draw: Draw) -> Taps:
    """Two or three rectangles of unequal size, weighted to cancel on a flat area (Ramirez and Fuentes, 2008)."""
    rects, lengths = _strips(draw)
    third = draw.pick([0, 1])
    weights: list[Any] = [lengths[1], -lengths[0] - third * lengths[2], third * lengths[1]]
    return _wide(_sums(draw.plane("upright"), [(*rect, weight) for rect, weight in zip(rects, weights, strict=True)]))


def _weighted(draw: Draw) -> Taps:
    """Three rectangles whose weights `pools.fit_weights` finds (Pavani and others, 2010)."""
    return _wide(_sums(draw.plane("upright"), [(*rect, 1) for rect in _strips(draw)[0]]))


def _polygon_taps(draw: Draw, corners: Taps, weight: Any) -> Taps:
    """The taps of `(n, corners, 2)` polygons that run clockwise. A level edge needs none, and gets no weight."""
    ends = np.stack([corners, np.roll(corners, -1, axis=1)], axis=2)
    across, down = np.moveaxis(ends[:, :, 1] - ends[:, :, 0], -1, 0)
    planes, weights = np.full(down.shape, draw.plane("upright")), np.where(across, 1, summed.SLANT_SCALE) * (down != 0)
    for index, (x, y) in enumerate(summed.SLANTS):
        planes[across * y == down * x] = draw.plane("slanted") + index
    taps = np.empty((*ends.shape[:3], 4), np.int64)
    taps[..., 0], taps[..., 1:3], taps[..., 3] = planes[..., None], ends, (weights * weight)[..., None] * [-1, 1]
    return taps.reshape(len(corners), -1, 4)


def _rotated(draw: Draw) -> Taps:
    """Two or three rectangles turned by 27, 45 or 63 degrees either way (Messom and Barczak, 2006)."""
    (width, height), parts, first = draw.sizes(5, 4), draw.pick([2, 3])[:, None], draw.pick(summed.SLANTS)
    along, side = first * width[:, None], first[:, ::-1] * [-1, 1] * height[:, None]

    def rectangle(start: Taps, length: Taps) -> Taps:
        return np.stack([start, start + length, start + length + side, start + side], axis=1)

    whole, odd = rectangle(0 * along, parts * along), rectangle(along, along)
    return _wide(np.hstack([_polygon_taps(draw, whole, -1), _polygon_taps(draw, odd, parts)]))


def _polygon(draw: Draw) -> Taps:
    """A triangle or trapezium less its copy turned about the middle of its right edge (Pham and others, 2010)."""
    (width, height), zero = draw.sizes(2, 4), np.zeros(draw.number, np.int64)
    left, right = (draw.pick([0, 1, -1, 2, -2, 4, -4]) * height for _ in range(2))
    top = np.maximum(left - right, 0) + (width - 1) + (left == right)
    corners = np.transpose([(zero, zero), (top, zero), (top + right, 2 * height), (left, 2 * height)], (2, 0, 1))
    twin = (corners[:, 1] + corners[:, 2])[:, None] - corners
    return _wide(np.hstack([_polygon_taps(draw, corners, 1), _polygon_taps(draw, twin, -1)]))


def _lbp(draw: Draw) -> Taps:
    """Multi-block local binary patterns (Zhang and others, 2007)."""
    taps = np.zeros((draw.number, SUM_TAPS, 4), np.int64)
    grid = [(x, y) for y in range(4) for x in range(4)]
    taps[..., 0], taps[..., 1:3] = draw.plane("upright"), np.stack(draw.sizes(3, 3), axis=1)[:, None] * grid
    return _wide(taps)


def _gradient_sums(draw: Draw) -> tuple[int, Taps]:
    """The integral of the magnitude, and that of some orientation for each feature."""
    magnitude = draw.planes.places["sums"][channels.band_starts(draw.planes.bands)[draw.grey] + channels.MAGNITUDE]
    return magnitude, magnitude + 1 + draw.pick(range(channels.ORIENTATIONS))


def _hog(draw: Draw) -> Taps:
    """One orientation in a quarter of a block, over all the block's gradient (Zhu and others, 2006)."""
    (magnitude, orientation), (width, height) = _gradient_sums(draw), draw.sizes(2, 2)
    quarter = draw.pick([0, 1]) * width, draw.pick([0, 1]) * height, width, height, 1
    return _wide(_sums(orientation, [quarter]), _sums(magnitude, [(0, 0, 2 * width, 2 * height, 1)]))


def _hoog(draw: Draw) -> Taps:
    """A Haar feature of one orientation, over all the gradient under it (Zhang and others, 2008)."""
    magnitude, orientation = _gradient_sums(draw)
    sums = _classic(draw, orientation)
    whole = sums[:, :4].copy()
    whole[..., 0], whole[..., 3] = magnitude, -whole[..., 3]
    return _wide(sums, whole)


def _channel_sums(draw: Draw) -> Taps:
    """A rectangle of one channel (Dollár and others, 2009), or the difference of two."""
    places, (width, height) = draw.planes.places["sums"], draw.sizes(2, 2)
    x, y = (gap * draw.pick([-1, 0, 1]) for gap in draw.sizes(2, 2))
    rects = [(0, 0, width, height, 1), (x, y, width, height, -1 * ((x != 0) | (y != 0)) * draw.pick([0, 1]))]
    return _wide(_sums(draw.pick(places[1:]), rects))


def _differences(draw: Draw, odds: NDArray[np.float64], first_plane: int) -> Taps:
    """One cell's value less another's, mostly a near one in the same plane. They are already in place."""
    count, rng = draw.number, draw.rng
    planes = first_plane + rng.choice(len(odds), (count, 2), p=odds / odds.sum())
    kinds, first = rng.random(count), rng.integers(draw.cells, size=(count, 2))
    planes[:, 1] = np.select([kinds < _LONE, kinds < _LONE + _CROSSED], [channels.ZERO, planes[:, 1]], planes[:, 0])
    reach = np.exp(rng.uniform(0, np.log(max(draw.cells) / 2), (count, 1))) * (planes[:, :1] == planes[:, 1:])
    second = np.rint(first + rng.normal(size=(count, 2)) * reach).clip(0, np.subtract(draw.cells, 1))
    taps = np.dstack([planes, np.stack([first, second], axis=1), np.tile([1, -1], (count, 1))]).astype(np.int64)
    if draw.planes.is_narrow:
        return taps
    taps[kinds < _LONE, 1] = 0
    return _wide(taps)


def _channels(draw: Draw) -> Taps:
    odds, starts = np.ones(len(draw.planes.places["channels"])), np.array(channels.band_starts(draw.planes.bands))
    odds[channels.ZERO], odds[starts + channels.CONTRAST], odds[starts + channels.LEVEL] = 0, 3, 1.5
    odds[starts[-1] + channels.BAND_PLANES :] = 2
    return _differences(draw, odds, 0)


def _gabor(draw: Draw) -> Taps:
    return _differences(draw, np.ones(gabor.ORIENTATIONS), draw.plane("gabor"))


class Family(NamedTuple):
    draw: Callable[[Draw], Taps]
    kinds: tuple[str, ...]
    """The planes that it reads. With "contrast", its sums are divided by the window's contrast."""
    exports: bool = False
    """Whether OpenCV can express it."""
    is_placed: bool = False


_HAAR = "upright", "contrast"

FAMILIES = {
    "channels": Family(_channels, ("channels",), is_placed=True),
    "gabor": Family(_gabor, ("gabor",), is_placed=True),
    "channel-sums": Family(_channel_sums, ("channels", "sums")),
    "haar": Family(_haar, _HAAR, exports=True),
    "haar-tilted": Family(_tilted, ("tilted", "contrast"), exports=True),
    "haar-rotated": Family(_rotated, (*_HAAR, "slanted")),
    "haar-disjoint": Family(_disjoint, _HAAR, exports=True),
    "haar-diagonal": Family(_diagonal, _HAAR),
    "haar-asymmetric": Family(_asymmetric, _HAAR, exports=True),
    "haar-weighted": Family(_weighted, _HAAR, exports=True),
    "haar-polygon": Family(_polygon, (*_HAAR, "slanted")),
    "lbp": Family(_lbp, ("upright",), exports=True),
    "hog": Family(_hog, ("channels", "sums")),
    "hoog": Family(_hoog, ("channels", "sums")),
}

"""Zero-mean normalised cross-correlation with a template, as a `Scorer` (Lewis, 1995).

The products come from FFTs of overlapping tiles. The windows' means and variances come from exact integral images, at
the corners of the mask, so a flat window scores 0 and never NaN.
"""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.core.errors import SlidewinError
from slidewin.core.jit import frozen, inline, kernel, routine
from slidewin.core.protocols import Hits, Strips
from slidewin.core.threads import scratch
from slidewin.core.vector import (
    LANES,
    Pointer,
    Vector,
    bits,
    convert,
    last_lane,
    load,
    lowest_bit,
    pointer,
    running_sum,
    select,
    splat,
    sqrt,
    store,
)

Size = tuple[int, int]

_TILE_SIDES = sorted(factor * 2**power for factor in (4, 5, 6) for power in range(2, 13))
_CACHED_WIDTH, _CACHED_HEIGHT = 1024, 256  # Larger tiles fall out of the cache.
_FAINT = 16.0  # Below this sum of squared deviations, the FFT's rounding can pass 0.0001.
_KEPT_SPECTRA = 2**18  # The values of a template's spectra that are kept between calls.


def centred(pixels: NDArray[Any], mask: NDArray[np.bool_]) -> NDArray[np.float64]:
    """`(bands, h, w)` values less each band's mean under the mask, and 0 outside it."""
    values = pixels.astype(np.float64)
    return np.asarray((values - values[:, mask].mean(axis=1)[:, None, None]) * mask)


class Correlation:
    """Scores a window from -1 to 1. Each band has its own mean, and all share one variance, as in OpenCV.

    Args:
        pixels: `(bands, h, w)` planes.
        mask: the pixels that count.
        peaks: give only the windows that score at least as well as their eight neighbours.
        sizes: the least and the largest width and height among scorers that share the transforms of the image.
    """

    def __init__(
        self,
        pixels: NDArray[Any],
        mask: NDArray[np.bool_],
        label: str,
        peaks: bool = False,
        sizes: tuple[Size, Size] | None = None,
    ) -> None:
        self.label, self.bands, self.window = label, len(pixels), (mask.shape[1], mask.shape[0])
        values = centred(pixels, mask)
        if not values.any():
            raise SlidewinError("the template is one flat colour, so it would match everywhere; cut it with its edges")
        self._values, self._area = (values / math.sqrt((values**2).sum())).astype(np.float32), int(mask.sum())
        corners = np.diff(np.diff(np.pad(mask, 1).astype(np.int64), axis=0), axis=1)
        self._corners = np.column_stack([np.argwhere(corners), corners[corners != 0]])
        self._peaks, self._sizes, self._spectra = (
            peaks,
            sizes or (self.window, self.window),
            dict[Size, NDArray[np.complex64]](),
        )

    def score(self, strips: Strips, threshold: float) -> Hits:
        """The windows that score `threshold` or more."""
        places, scores = [np.empty((0, 3), np.int64)], [np.empty(0)]
        for strip, (*_, columns, rows, stride) in enumerate(strips.grids.tolist()):
            if columns * rows == 0:
                continue
            key = _Transformed, strip, self._sizes
            if key not in strips.shared:
                strips.shared[key] = _Transformed(strips.planes(strip), *self._sizes)
            grid = (columns - 1) * stride + 1, (rows - 1) * stride + 1
            every = scratch("correlations", grid[0] * grid[1] + LANES, np.float32)
            self._map(strips.shared[key], grid, 0.0, every)
            chosen = every[: columns * rows].reshape(rows, columns)  # It keeps the spare room after it.
            if stride > 1:
                chosen[:] = every[: grid[0] * grid[1]].reshape(grid[::-1])[::stride, ::stride]
            found = scratch("correlation hits", 3 * chosen.size, np.int64)[: 3 * chosen.size].reshape(-1, 3)
            found = found[: _find(chosen, columns, rows, threshold, self._peaks, strip, found)].copy()
            places.append(found)
            scores.append(chosen[found[:, 2], found[:, 1]])
        return Hits(np.concatenate(places), np.concatenate(scores))

    def score_planes(self, planes: NDArray[np.uint8]) -> NDArray[np.float32]:
        """The `(rows, columns)` scores of every window that fits in `(bands, h, w)` planes."""
        width, height = self.window
        columns, rows = max(planes.shape[2] - width + 1, 0), max(planes.shape[1] - height + 1, 0)
        scores = np.empty(rows * columns + LANES, np.float32)
        step = (
            _tile_side(planes.shape[1], height, height, _CACHED_HEIGHT) - height + 1
        )  # A row of tiles at a time stays in the cache.
        for top in range(0, rows if columns else 0, step):
            part = _Transformed(planes[:, top : top + step + height - 1], self.window, self.window, step + height - 1)
            self._map(part, (columns, min(step, rows - top)), _FAINT, scores[top * columns :])
        return scores[:-LANES].reshape(rows, columns)

    def _map(self, image: "_Transformed", grid: Size, faint: float, scores: NDArray[np.float32]) -> None:
        """Write the scores of a grid of windows, row after row, and up to `LANES` more."""
        from scipy import fft

        own = self._spectra.get(image.tile)
        if own is None:
            own = fft.fft(fft.rfft(self._values, image.tile[0]), image.tile[1], axis=1).conj()
            if own.size * (len(self._spectra) + 1) <= _KEPT_SPECTRA:
                self._spectra[image.tile] = own
        down, across = (-(-count // step) for count, step in zip(grid[::-1], image.steps[::-1], strict=True))
        products = image.spectra[0, :down, :across] * own[0]
        for band in range(1, self.bands):
            products += image.spectra[band, :down, :across] * own[band]
        rows = fft.ifft(products, axis=2, overwrite_x=True)[:, :, : min(image.steps[1], grid[1])]
        offsets = self._corners[:, 0] * image.sums[0].size + self._corners[:, 1]
        mask = offsets, self._corners[:, 2].astype(image.sums.dtype), self._area
        tiles = np.ascontiguousarray(fft.irfft(rows, image.tile[0]))
        _normalise(tiles, image.steps, image.sums, mask, (image.planes, self._values, faint), grid, scores)


@functools.lru_cache(maxsize=4096)
def _tile_side(length: int, least: int, window: int, cached: int) -> int:
    """The FFT length that covers `length` pixels, for windows from `least` to `window` long, at the least cost."""

    def cost(side: int) -> float:
        count = -(-max(length - least + 1, 1) // (side - window + 1))
        return count * side * (math.log2(side) + 20) * (1 + 0.3 * max(math.log2(side / cached), 0))

    return int(min((side for side in _TILE_SIDES if side >= window + min(window // 8, LANES)), key=cost))


class _Transformed:
    """The spectra of the overlapping tiles of some planes, and their integral images."""

    def __init__(self, planes: NDArray[np.uint8], least: Size, reach: Size, tile_height: int = 0) -> None:
        from scipy import fft

        bands, height, width = planes.shape
        self.tile = (
            _tile_side(width, least[0], reach[0], _CACHED_WIDTH),
            tile_height or _tile_side(height, least[1], reach[1], _CACHED_HEIGHT),
        )
        self.steps = self.tile[0] - reach[0] + 1, self.tile[1] - reach[1] + 1
        self.planes = planes = frozen(np.ascontiguousarray(planes))
        fits = 255**2 * bands * reach[0] * reach[1] < 2**32  # Sums then wrap around and still differ rightly.
        self.sums = np.empty((height + 1, bands + 1, (width // LANES + 3) * LANES), np.uint32 if fits else np.int64)
        _integrate(planes, self.sums)
        counts = [
            -(-max(side - own + 1, 1) // step)
            for side, own, step in zip((width, height), least, self.steps, strict=True)
        ]
        tiles = np.empty((bands, counts[1], counts[0], self.tile[1], self.tile[0]), np.float32)
        _cut_tiles(planes, *self.steps, tiles)
        self.spectra = fft.fft(fft.rfft(tiles), axis=3, overwrite_x=True)


@kernel
def _cut_tiles(planes: NDArray[np.uint8], across: int, down: int, tiles: NDArray[np.float32]) -> None:
    """Values are counted from mid-grey, which keeps the transforms precise."""
    bands, height, width = planes.shape
    target, (rows, columns, tall, wide) = pointer(tiles), tiles.shape[1:]
    for band in range(bands):
        for row in range(rows):
            for column in range(columns):
                for y in range(row * down, row * down + tall):
                    source = pointer(planes) + ((band * height + y) * width + column * across)
                    count = min(width - column * across, wide) if y < height else 0
                    for x in range(count):
                        target[x] = np.float32(source[x]) - np.float32(128)
                    for x in range(count, wide):
                        target[x] = 0
                    target = target + wide


@kernel
def _integrate(planes: NDArray[np.uint8], sums: NDArray[Any]) -> None:
    """For each row of corners: each band's integral, and then that of all squares."""
    (bands, height, width), pitch = planes.shape, sums.shape[2]
    for x in range((bands + 1) * pitch):
        pointer(sums)[x] = 0
    row = np.zeros((bands, pitch), np.uint8)  # Vectors read past a row's end.
    for y in range(height):
        old = pointer(sums) + y * (bands + 1) * pitch
        new, earlier = old + (bands + 1) * pitch, old + bands * pitch
        for band in range(bands):
            source, copy = pointer(planes) + (band * height + y) * width, pointer(row) + band * pitch
            for x in range(width):
                copy[x + 1] = source[x]
            total = square = convert(splat(np.uint32(0), LANES), sums.dtype)
            for x in range(0, width + 1, LANES):
                values = convert(load(copy + x, LANES), np.uint32)
                total = last_lane(total, total) + convert(running_sum(values), sums.dtype)
                square = last_lane(square, square) + convert(running_sum(values * values), sums.dtype)
                store(new + (band * pitch + x), load(old + (band * pitch + x), LANES) + total)
                store(new + (bands * pitch + x), load(earlier + x, LANES) + square)
            earlier = new + bands * pitch


@inline
def _under_mask(sums: Pointer, offsets: NDArray[np.int64], weights: NDArray[Any]) -> Vector:
    total = load(sums + offsets[0], LANES) * weights[0]
    for tap in range(1, len(offsets)):
        total += load(sums + pointer(offsets)[tap], LANES) * pointer(weights)[tap]
    return convert(total, np.float64)


@routine
def _product(planes: NDArray[np.uint8], values: NDArray[np.float32], left: int, top: int) -> float:
    """One window's product with the template, pixel by pixel."""
    total = 0.0
    for band in range(len(planes)):
        base = np.float64(planes[band, top + values.shape[1] // 2, left + values.shape[2] // 2])
        for y in range(values.shape[1]):
            for x in range(values.shape[2]):
                total += (planes[band, top + y, left + x] - base) * values[band, y, x]
    return total


@kernel
def _normalise(
    tiles: NDArray[np.float32],
    steps: Size,
    sums: NDArray[Any],
    mask: tuple[NDArray[np.int64], NDArray[Any], int],
    exact: tuple[NDArray[np.uint8], NDArray[np.float32], float],
    grid: Size,
    scores: NDArray[np.float32],
) -> None:
    """Divide the tiles' products by the windows' deviations. Where those are faint, the products are made again."""
    (across, down), (offsets, weights, area), (planes, values, faint), (columns, rows) = steps, mask, exact, grid
    bands, pitch = sums.shape[1] - 1, sums.shape[2]
    for y in range(rows):
        row, corner = pointer(scores) + y * columns, pointer(sums) + y * (bands + 1) * pitch
        for column in range(tiles.shape[1]):
            line = (y // down * tiles.shape[1] + column) * tiles.shape[2] + y % down
            source, target = pointer(tiles) + line * tiles.shape[3], row + column * across
            for x in range(min(across, columns - column * across)):
                target[x] = source[x]
        for x in range(0, columns, LANES):
            spread = _under_mask(corner + (bands * pitch + x), offsets, weights) * area
            for band in range(bands):
                total = _under_mask(corner + (band * pitch + x), offsets, weights)
                spread -= total * total
            squares = convert(spread, np.float32) * (1 / area)
            varies = squares >= 0.25  # One odd pixel gives 1/2 or more.
            again = bits(varies & (squares < faint)) & (1 << min(columns - x, LANES)) - 1
            while again:
                row[x + lowest_bit(again)] = _product(planes, values, x + lowest_bit(again), y)
                again &= again - 1
            value = select(varies, load(row + x, LANES) / sqrt(squares), 0)
            store(row + x, select(value < 1, select(value >= -1, value, -1), 1))


@kernel
def _find(
    scores: NDArray[np.float32],
    columns: int,
    rows: int,
    threshold: float,
    peaks: bool,
    strip: int,
    found: NDArray[np.int64],
) -> int:
    count = 0
    for y in range(rows):
        row = pointer(scores) + y * scores.shape[1]
        for first in range(0, columns, LANES):
            high = bits(load(row + first, LANES) >= threshold) & (1 << min(columns - first, LANES)) - 1
            while high:
                x, is_best = first + lowest_bit(high), True
                high &= high - 1
                if peaks:  # Of equal neighbours, the first counts.
                    is_best = (x == 0 or row[x - 1] < row[x]) and (x == columns - 1 or row[x + 1] <= row[x])
                    for near in range(max(x - 1, 0), min(x + 2, columns) if is_best else 0):
                        is_best &= (y == 0 or row[near - columns] < row[x]) and (
                            y == rows - 1 or row[near + columns] <= row[x]
                        )
                found[count, 0], found[count, 1], found[count, 2] = strip, x, y
                count += is_best
    return count

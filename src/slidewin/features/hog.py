"""Histograms of oriented gradients (Dalal and Triggs, 2005), as OpenCV defines them.

Blocks are computed once, on a grid that all windows share. A pixel's weight in a cell is the product of one
for its row and one for its column, so votes are first summed down each column, and then across.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slidewin.core import limits
from slidewin.core.errors import SlidewinError, check_number, check_pair, check_whole
from slidewin.core.jit import frozen, inline, kernel, routine
from slidewin.core.resize import SLACK
from slidewin.core.threads import scratch
from slidewin.core.vector import (
    LANES,
    Pointer,
    Vector,
    load,
    multiply_add,
    pointer,
    recast,
    select,
    shuffler,
    splat,
    sqrt,
    store,
)
from slidewin.features.gradients import gradient_row, tone_row, vote_row

Size = tuple[int, int]
Floats = NDArray[np.float32]

BORDER = 1
"""The pixels around a window that its gradients read."""

_SUMS = 8  # Column sums in one vector. Three are added at a time.
_PANEL_PIXELS = 256  # The sums of so many columns stay in the first-level cache.
_SPARE = 2 * LANES
_twice = shuffler([0, 0, 1, 1])
_alternate = shuffler([0, 1, 0, 1])


@dataclass(frozen=True)
class Hog:
    """The shape of a descriptor. Blocks run down, then across; so do the cells in a block, each with its bins."""

    window: Size
    block: Size
    block_stride: Size
    cell: Size
    bins: int = 9
    signed: bool = False
    gamma: bool = True
    sigma: float | None = None
    """The spread of the Gaussian over a block; by default a quarter of its side."""
    clip: float = 0.2

    def __post_init__(self) -> None:
        for name in ("window", "block", "block_stride", "cell"):
            object.__setattr__(self, name, check_pair(name, getattr(self, name), 1, limits.MAX_WINDOW_SIDE))
        check_whole("bins", self.bins, 1, 360)
        if not isinstance(self.signed, bool) or not isinstance(self.gamma, bool):
            raise SlidewinError(f"signed={self.signed!r} and gamma={self.gamma!r} must each be True or False")
        check_number("clip", self.clip, 0)
        check_number("sigma", self.sigma or 1, 1e-3)
        for window, block, stride, cell in zip(self.window, self.block, self.block_stride, self.cell, strict=True):
            if block % cell or window < block or (window - block) % stride:
                raise SlidewinError(f"cells must fill a block, and blocks the window, exactly; they do not in {self}")
        if self.length > limits.MAX_DESCRIPTOR:
            raise SlidewinError(f"a descriptor of {self.length:,} values passes the limit of {limits.MAX_DESCRIPTOR:,}")

    @property
    def blocks(self) -> Size:
        """Columns and rows of blocks in a window."""
        x, y = ((w - b) // s + 1 for w, b, s in zip(self.window, self.block, self.block_stride, strict=True))
        return x, y

    @property
    def block_length(self) -> int:
        return self.bins * math.prod(self.block) // math.prod(self.cell)

    @property
    def length(self) -> int:
        return self.block_length * math.prod(self.blocks)

    @functools.cached_property
    def _cell_weights(self) -> list[Floats]:
        """For x and y, `(pairs of cells, pixels, 2)`: how much each pixel of a block counts in each cell."""
        sigma, weights = self.sigma or sum(self.block) / 8, []
        for block, cell in zip(self.block, self.cell, strict=True):
            pixels = np.arange(block)[:, None]
            shares = (1 - np.abs((pixels + 0.5) / cell - 0.5 - np.arange(block // cell))).clip(0)
            shares = np.pad(
                shares * np.exp(-((pixels - block / 2) ** 2) / (2 * sigma**2)), ((0, 0), (0, block // cell % 2))
            )
            weights.append(np.ascontiguousarray(shares.reshape(block, -1, 2).swapaxes(0, 1), np.float32))
        return weights

    def block_map(self, pixels: NDArray[np.uint8], shape: tuple[int, ...], step: Size, spare_rows: int = 0) -> Floats:
        """The `(rows, block_length, pitch)` blocks, `step` apart, of the planes of `shape` that start `pixels`.

        The planes include the `BORDER`, and `SLACK` bytes follow them. The result is this thread's scratch. It
        has `spare_rows` of zeros below, and at least `2 * LANES` spare columns that hold anything.
        """
        sizes, (rows, pitch), float_count, place_count = _layout(self, shape, step)
        count = (rows + spare_rows) * (length := self.block_length) * pitch
        blocks = scratch("hog blocks", count, np.float32)[:count].reshape(-1, length, pitch)
        blocks[rows:] = 0
        floats, places = scratch("hog floats", float_count, np.float32), scratch("hog bins", place_count, np.int32)
        turn, (across, down) = math.pi * (1 + self.signed), self._cell_weights
        _fill(frozen(pixels), sizes, across, down, turn, self.gamma, float(self.clip), floats, places, blocks)
        return blocks

    def gather(self, blocks: Floats, step: Size, corners: NDArray[np.integer]) -> Floats:
        """The `(n, length)` descriptors of the windows at `(n, 2)` pixel corners, from a `block_map`."""
        across, down = (
            (corners[:, axis, None] + np.arange(self.blocks[axis]) * self.block_stride[axis]) // step[axis]
            for axis in (0, 1)
        )
        return blocks[down[:, None, :], :, across[:, :, None]].reshape(len(corners), self.length)

    def describe(self, crop: NDArray[np.uint8]) -> Floats:
        """The descriptor of `(bands, h, w)` planes that hold one window and its `BORDER`."""
        pixels = scratch("hog crop", crop.size + SLACK, np.uint8)
        pixels[: crop.size].reshape(crop.shape)[:] = crop
        return self.block_map(pixels, crop.shape, self.block_stride)[..., : self.blocks[0]].transpose(2, 0, 1).flatten()


@functools.lru_cache(maxsize=512)
def _layout(hog: Hog, shape: tuple[int, ...], step: Size) -> tuple[NDArray[np.int64], Size, int, int]:
    """`_fill`'s sizes, the rows and the pitch of its blocks, and the lengths of its two kinds of scratch."""
    bands, height, width = shape
    columns, rows = (
        (side - 2 * BORDER - b) // s + 1 for side, b, s in zip((width, height), hog.block, step, strict=True)
    )
    panel, sums = max(_PANEL_PIXELS // step[0] // LANES, 1) * LANES, -(-2 * (hog.bins + 1) // (3 * _SUMS)) * 3 * _SUMS
    line = (min((panel - 1) * step[0] + hog.block[0], width) // LANES + 2) * LANES
    cells = hog.block[0] // hog.cell[0], hog.block[1] // hog.cell[1]
    sizes = np.array([bands, height, width, columns, rows, *step, *cells, hog.bins, line, sums, panel])
    floats = line * (3 * bands + 2 * hog.block[1] + 3 + sums) + 2 * panel * sums
    return sizes, (rows, (columns // LANES + 3) * LANES), floats, line * hog.block[1]


@inline
def _add_vote(target: Pointer, votes: Pointer, weights: Vector) -> None:
    store(target, multiply_add(_twice(load(votes, 2), load(votes, 2)), weights, load(target, 4)))


@routine
def _sum_down(places: Pointer, votes: Pointer, count: int, shares: Pointer, sums: Pointer) -> None:
    """Add a row's votes to its columns' histograms for two cells. These hold each bin for both side by side."""
    weights = _alternate(load(shares, 2), load(shares, 2))
    for x in range(0, count, 4):
        first, second = recast(places + x, np.int64)[0], recast(places + x, np.int64)[1]
        _add_vote(sums + (first & 0xFFFFFFFF), votes + 2 * x, weights)
        _add_vote(sums + (first >> 32), votes + (2 * x + 2), weights)
        _add_vote(sums + (second & 0xFFFFFFFF), votes + (2 * x + 4), weights)
        _add_vote(sums + (second >> 32), votes + (2 * x + 6), weights)


@inline
def _sum_across(sums: Pointer, pitch: int, shares: Pointer, count: int, totals: Pointer) -> None:
    """Add up `count` columns' histograms for two cells side by side, whose totals lie `pitch` apart."""
    for part in range(0, pitch, 3 * _SUMS):
        a = b = c = d = e = f = splat(np.float32(0), _SUMS)
        for x in range(count):
            source, left, right = sums + (x * pitch + part), shares[2 * x], shares[2 * x + 1]
            first, second, third = load(source, _SUMS), load(source + _SUMS, _SUMS), load(source + 2 * _SUMS, _SUMS)
            a, b, c = multiply_add(first, left, a), multiply_add(second, left, b), multiply_add(third, left, c)
            d, e, f = multiply_add(first, right, d), multiply_add(second, right, e), multiply_add(third, right, f)
        for index, vector in enumerate((a, b, c, d, e, f)):
            store(totals + (index // 3 * pitch + part + index % 3 * _SUMS), vector)


@routine
def _spread_bins(totals: Pointer, pitch: int, columns: int, bins: int, target: Pointer, target_pitch: int) -> None:
    """Write one cell's bins of each block as rows. The bin after the last is the first."""
    for column in range(columns):
        target[column] = totals[column * pitch] + totals[column * pitch + 2 * bins]
    for index in range(1, bins):
        source, row = totals + 2 * index, target + index * target_pitch
        for column in range(0, columns, 4):
            for each in range(4):
                row[column + each] = source[(column + each) * pitch]
    for index in range(bins):  # Spare lanes must not hold NaN or tiny numbers, which are slow.
        store(target + (index * target_pitch + columns), splat(np.float32(0), _SPARE))


@routine
def _normalise(row: Pointer, length: int, pitch: int, columns: int, clip: float) -> None:
    """L2-Hys: scale each block to unit length, clip it, and scale it again."""
    for x in range(0, columns, LANES):
        block, squares = row + x, splat(np.float32(0), LANES)
        for k in range(0, length * pitch, pitch):
            squares = multiply_add(load(block + k, LANES), load(block + k, LANES), squares)
        scale, squares = splat(np.float32(1), LANES) / (sqrt(squares) + 0.1 * length), splat(np.float32(0), LANES)
        for k in range(0, length * pitch, pitch):
            value = load(block + k, LANES) * scale
            value = select(value < clip, value, clip)
            store(block + k, value)
            squares = multiply_add(value, value, squares)
        scale = splat(np.float32(1), LANES) / (sqrt(squares) + 1e-3)
        for k in range(0, length * pitch, pitch):
            store(block + k, load(block + k, LANES) * scale)


@kernel
def _fill(
    pixels: NDArray[np.uint8],
    sizes: NDArray[np.int64],
    across: Floats,
    down: Floats,
    turn: float,
    gamma: bool,
    clip: float,
    floats: Floats,
    places: NDArray[np.int32],
    blocks: Floats,
) -> None:
    n = pointer(sizes)
    bands, height, width, all_columns, rows, step_x, step_y = n[0], n[1], n[2], n[3], n[4], n[5], n[6]
    cells_x, cells_y, bins, line, pitch, panel = n[7], n[8], n[9], n[10], n[11], n[12]
    block_width, block_height, (_, length, block_pitch) = across.shape[1], down.shape[1], blocks.shape
    tones = pointer(floats)  # Rings of rows: three of tones, and a block's height of votes.
    votes = tones + 3 * bands * line
    spare = votes + 2 * block_height * line
    sums = spare + 3 * line
    totals = sums + line * pitch
    for left in range(0, all_columns, panel):
        columns = panel if all_columns - left > panel else all_columns - left
        count, toned = (columns - 1) * step_x + block_width, 0  # Up to three more vote, in fours.
        for row in range(rows):
            while toned < row * step_y + block_height + 2:
                for band in range(bands):
                    source = pointer(pixels) + ((band * height + toned) * width + left * step_x)
                    tone_row(source, count + 5, gamma, tones + (toned % 3 * bands + band) * line)
                toned += 1
                if toned >= 3:
                    above, middle = tones + toned % 3 * bands * line, tones + (toned + 1) % 3 * bands * line
                    below, slot = tones + (toned + 2) % 3 * bands * line, (toned - 3) % block_height * line
                    gradient_row(above, middle, below, line, bands, count, spare)
                    vote_row(spare, count, bins, turn, pitch, pointer(places) + slot, votes + 2 * slot)
            target = pointer(blocks) + (row * length * block_pitch + left)
            for cell_y in range(0, cells_y, 2):
                for x in range(0, (count + 3) * pitch, _SUMS):
                    store(sums + x, splat(np.float32(0), _SUMS))
                for y in range(block_height):
                    slot, shares = (
                        (row * step_y + y) % block_height * line,
                        pointer(down) + (cell_y * block_height + 2 * y),
                    )
                    _sum_down(pointer(places) + slot, votes + 2 * slot, count, shares, sums)
                for cell_x in range(0, cells_x, 2):
                    for column in range(columns):
                        shares = pointer(across) + cell_x * block_width
                        _sum_across(
                            sums + column * step_x * pitch, pitch, shares, block_width, totals + 2 * column * pitch
                        )
                    for x in range(2 - (cell_x + 1 == cells_x)):
                        for y in range(2 - (cell_y + 1 == cells_y)):
                            first = ((cell_x + x) * cells_y + cell_y + y) * bins * block_pitch
                            _spread_bins(
                                totals + (x * pitch + y), 2 * pitch, columns, bins, target + first, block_pitch
                            )
            _normalise(target, length, block_pitch, columns, clip)

"""Histograms of oriented gradients (Dalal and Triggs, 2005), as OpenCV defines them.

Blocks are computed once, on a grid that all windows share. A pixel's weight in a cell is the product of one
for its row and one for its column, so votes are first summed down each column, and then across.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.core import limits
from slidewin.core.errors import SlidewinError, check_number, check_pair, check_whole
from slidewin.core.jit import frozen, kernel, routine
from slidewin.core.resize import SLACK
from slidewin.core.threads import scratch
from slidewin.core.vector import LANES, Pointer, load, multiply_add, pointer, select, shuffler, splat, sqrt, store
from slidewin.features.gradients import tone_row, vote_row

Size = tuple[int, int]
Floats = NDArray[np.float32]

BORDER = 1
"""The pixels around a window that its gradients read."""

_SUMS = 8  # Column sums that are added at a time.
_twice = shuffler([0, 0, 1, 1])
_alternate = shuffler([0, 2, 0, 2])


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
        """For x and y, `(pixels, cells)`: how much each pixel of a block counts in each cell."""
        sigma, weights = self.sigma or sum(self.block) / 8, []
        for block, cell in zip(self.block, self.cell, strict=True):
            pixels = np.arange(block)[:, None]
            shares = (1 - np.abs((pixels + 0.5) / cell - 0.5 - np.arange(block // cell))).clip(0)
            weights.append((shares * np.exp(-((pixels - block / 2) ** 2) / (2 * sigma**2))).astype(np.float32))
        return weights

    def block_map(self, pixels: NDArray[np.uint8], shape: tuple[int, ...], step: Size, spare_rows: int = 0) -> Floats:
        """The `(rows, block_length, pitch)` blocks, `step` apart, of the planes of `shape` that start `pixels`.

        The planes include the `BORDER`, and `SLACK` bytes follow them. The result is this thread's scratch. It
        has `spare_rows` of zeros below, and at least `2 * LANES` spare columns that hold anything.
        """
        bands, height, width = shape
        columns, rows = (
            (side - 2 * BORDER - b) // s + 1 for side, b, s in zip((width, height), self.block, step, strict=True)
        )
        pitch = (columns // LANES + 3) * LANES
        count = (rows + spare_rows) * self.block_length * pitch
        blocks = scratch("hog blocks", count, np.float32)[:count].reshape(-1, self.block_length, pitch)
        blocks[rows:] = 0
        line, sums = (width // LANES + 2) * LANES, -(-2 * (self.bins + 1) // _SUMS) * _SUMS
        floats = scratch("hog floats", line * (3 * bands + 2 * self.block[1] + sums) + sums, np.float32)
        firsts = scratch("hog bins", line * self.block[1], np.int32)
        sizes = np.array([bands, height, width, columns, rows, *step, self.bins, line, sums])
        turn, (across, down) = math.pi * (1 + self.signed), self._cell_weights
        _fill(frozen(pixels), sizes, across, down, turn, bool(self.gamma), float(self.clip), floats, firsts, blocks)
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


@routine
def _sum_down(firsts: Pointer, votes: Pointer, count: int, upper: float, lower: Any, sums: Pointer, pitch: int) -> None:
    """Add a row's votes to its columns' histograms for two cells. These hold each bin for both side by side."""
    weights = _alternate(splat(np.float32(upper), 2), splat(np.float32(lower), 2))
    for x in range(count):
        target, both = sums + (x * pitch + 2 * firsts[x]), load(votes + 2 * x, 2)
        store(target, multiply_add(_twice(both, both), weights, load(target, 4)))


@routine
def _sum_across(sums: Pointer, pitch: int, weights: Pointer, weight_pitch: int, count: int, total: Pointer) -> None:
    for part in range(0, pitch, _SUMS):
        value = splat(np.float32(0), _SUMS)
        for x in range(count):
            value = multiply_add(load(sums + (x * pitch + part), _SUMS), weights[x * weight_pitch], value)
        store(total + part, value)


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
    firsts: NDArray[np.int32],
    blocks: Floats,
) -> None:
    n = pointer(sizes)
    bands, height, width, columns, rows, step_x, step_y, bins, line, pitch = (
        n[0],
        n[1],
        n[2],
        n[3],
        n[4],
        n[5],
        n[6],
        n[7],
        n[8],
        n[9],
    )
    (block_width, cells_x), (block_height, cells_y), (_, length, block_pitch) = across.shape, down.shape, blocks.shape
    tones = pointer(floats)  # Rings of rows: three of tones, and a block's height of votes.
    votes = tones + 3 * bands * line
    sums = votes + 2 * block_height * line
    total, count, toned = sums + line * pitch, (columns - 1) * step_x + block_width, 0
    for row in range(rows):
        while toned < row * step_y + block_height + 2:
            for band in range(bands):
                source = pointer(pixels) + (band * height + toned) * width
                tone_row(source, count + 2, gamma, tones + (toned % 3 * bands + band) * line)
            toned += 1
            if toned >= 3:
                above, middle = tones + toned % 3 * bands * line, tones + (toned + 1) % 3 * bands * line
                below, slot = tones + (toned + 2) % 3 * bands * line, (toned - 3) % block_height * line
                vote_row(above, middle, below, line, bands, count, bins, turn, pointer(firsts) + slot, votes + 2 * slot)
        target = pointer(blocks) + row * length * block_pitch
        for k in range(length):  # Spare lanes must not hold NaN or tiny numbers, which are slow.
            for x in range(columns // LANES * LANES, block_pitch, LANES):
                store(target + (k * block_pitch + x), splat(np.float32(0), LANES))
        for cell in range(0, cells_y, 2):
            has_lower = cell + 1 < cells_y
            for x in range(0, count * pitch, _SUMS):
                store(sums + x, splat(np.float32(0), _SUMS))
            for y in range(block_height):
                slot, lower = (
                    (row * step_y + y) % block_height * line,
                    down[y, cell + 1] if has_lower else np.float32(0),
                )
                _sum_down(pointer(firsts) + slot, votes + 2 * slot, count, down[y, cell], lower, sums, pitch)
            for column in range(columns):
                for cell_x in range(cells_x):
                    _sum_across(
                        sums + column * step_x * pitch, pitch, pointer(across) + cell_x, cells_x, block_width, total
                    )
                    for half in range(1 + has_lower):
                        out = target + ((cell_x * cells_y + cell + half) * bins * block_pitch + column)
                        out[0] = total[half] + total[2 * bins + half]  # The bin after the last is the first.
                        for index in range(1, bins):
                            out[index * block_pitch] = total[2 * index + half]
        _normalise(target, length, block_pitch, columns, clip)

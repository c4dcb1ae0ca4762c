"""The levels of an image pyramid and the grid of windows on each."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from slidewin.core import limits
from slidewin.core.errors import SlidewinError

_ROUNDING = 1 + 1e-9


class Level(NamedTuple):
    """The image at one scale."""

    scale: float
    """Image pixels to one pixel of the level, before the level's size is rounded."""
    size: tuple[int, int]
    stride: int
    grids: tuple[tuple[int, int], ...]
    """Columns and rows of windows, for each window shape."""
    padding: tuple[int, int] = (0, 0)
    """Pixels added to the left and right, and above and below, by repeating the border."""
    octave: int = 0
    """How often the image is halved before it is resized to this level, so that fine detail does not alias."""
    reflect: bool = False
    """Pad with a mirror image instead."""
    first: tuple[int, int] = (0, 0)
    """The column and row at which the grids start, if they cover only a part of the level."""

    def corner(self, row: int) -> tuple[int, int]:
        """The x and y of the first window in a row of the grids."""
        return self.first[0] * self.stride - self.padding[0], (self.first[1] + row) * self.stride - self.padding[1]

    @property
    def windows(self) -> int:
        """The number of windows, of all shapes."""
        return sum(columns * rows for columns, rows in self.grids)


def grid(size: tuple[int, int], window: tuple[int, int], stride: int) -> tuple[int, int]:
    """The columns and rows of windows that fit."""
    columns, rows = (size[0] - window[0]) // stride + 1, (size[1] - window[1]) // stride + 1
    return (columns, rows) if columns > 0 and rows > 0 else (0, 0)


def lay_levels(
    size: tuple[int, int],
    windows: Sequence[tuple[int, int]],
    ranges: Sequence[tuple[float, float]],
    step: float,
    stride: int,
    padding: tuple[int, int],
) -> list[Level]:
    """Levels `step` apart, from the lowest scale of any window's range until no window fits.

    A window fits a level that, padded, holds it, and that unpadded is at least half its size.
    """
    levels: list[Level] = []
    first = min(low for low, _ in ranges)
    if (size[0] / first + 2 * padding[0]) * (size[1] / first + 2 * padding[1]) > limits.level_limit(size):
        raise SlidewinError(
            f"enlarging {size[0]}×{size[1]} pixels {1 / first:.3g} times passes the limit of "
            f"{limits.level_limit(size):,} pixels; lower zoom or raise min_size"
        )
    for index in range(limits.MAX_LEVELS):
        scale = first * step**index
        width, height = round(size[0] / scale), round(size[1] / scale)
        padded = width + 2 * padding[0], height + 2 * padding[1]
        grids = [
            grid(padded, window, stride)
            if scale <= high * _ROUNDING and 2 * width >= window[0] and 2 * height >= window[1]
            else (0, 0)
            for window, (_, high) in zip(windows, ranges, strict=True)
        ]
        if not any(columns for columns, _ in grids):
            return levels
        wanted = [scale * _ROUNDING >= low for low, _ in ranges]
        used = tuple(counts if use else (0, 0) for counts, use in zip(grids, wanted, strict=True))
        levels.append(Level(scale, (width, height), stride, used, padding, max(math.floor(math.log2(scale)), 0)))
    raise SlidewinError(f"scale_step={step} makes more than {limits.MAX_LEVELS:,} levels; raise it")

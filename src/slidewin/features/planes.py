"""The planes that a trained cascade's features tap, for strips of a pyramid and for training crops."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.core import limits
from slidewin.core.errors import SlidewinError, check_whole
from slidewin.core.resize import SLACK
from slidewin.core.threads import scratch
from slidewin.features import channels

BLOCK = 32
"""Neighbouring windows that are judged at once."""

_CROP_PIXELS = 1 << 18  # Of crops, at a time.


class Grids(NamedTuple):
    """The planes of some strips. Plane `p` of row `y` of a strip is at `start + (y * count + p) * pitch`."""

    values: NDArray[Any]
    starts: NDArray[np.int64]
    pitches: NDArray[np.int64]


@dataclass(frozen=True)
class Planes:
    """What is computed from the pixels of a level, on a grid of `cell` by `cell` pixels."""

    bands: int
    cell: int

    def __post_init__(self) -> None:
        check_whole("bands", self.bands, 1, limits.MAX_BANDS)
        if check_whole("cell", self.cell, 1) not in (1, 2, 4):
            raise SlidewinError(f"cell={self.cell} is not usable; a cascade's cell has 1, 2 or 4 pixels")

    @property
    def count(self) -> int:
        return channels.plane_count(self.bands)

    @property
    def border(self) -> int:
        """The pixels on each side of a window's cells that their values depend on."""
        return channels.BORDER_CELLS * self.cell + 1

    def window(self, cells: tuple[int, int]) -> tuple[int, int]:
        """The pixels under this many columns and rows of cells."""
        return cells[0] * self.cell + 2 * self.border, cells[1] * self.cell + 2 * self.border

    def compute(self, pixels: NDArray[np.uint8], strips: NDArray[np.int64], phase: tuple[int, ...] = (0, 0)) -> Grids:
        """The planes of strips, given as `start, width, height`, less `phase` pixels on the left and above.

        They are in this thread's scratch memory, until the next call.
        """
        table = np.empty((len(strips), 8), np.int64)
        table[:, :3], table[:, 3] = strips[:, :3], strips[:, 1] * phase[1] + phase[0]
        table[:, 6:] = (strips[:, 1:3] - phase - 2 * self.border).clip(min=0) // self.cell
        table[:, 5] = (-(-table[:, 6] // BLOCK) | 1) * BLOCK  # An odd count spreads over the cache's sets.
        ends = np.cumsum(sizes := table[:, 5] * table[:, 7] * self.count)
        table[:, 4] = ends - sizes
        values = scratch("planes", int(ends[-1]) + 2 * BLOCK, np.int8)
        luma = scratch("luma", int((strips[:, 1] * strips[:, 2]).max()) * (self.bands >= 3) + SLACK, np.uint8)
        work = scratch("channel sums", channels.scratch_size(int(strips[:, 1].max())), np.uint16)
        channels.compute(pixels, self.bands, self.cell, table, values, luma, work)
        return Grids(values, table[:, 4], table[:, 5])

    def of_crops(self, crops: NDArray[np.uint8]) -> NDArray[Any]:
        """The `(n, rows, planes, columns)` values of `(n, bands, h, w)` windows."""
        height, width = crops.shape[2:]
        columns, rows = (width - 2 * self.border) // self.cell, (height - 2 * self.border) // self.cell
        across, result = -(-width // self.cell), np.empty((len(crops), rows, self.count, columns), np.int8)
        for first in range(0, len(crops), step := max(_CROP_PIXELS // (width * height), 1)):
            part = crops[first : first + step]  # Side by side, they fill the vectors.
            shape = self.bands, height, len(part) + 1, across * self.cell
            pixels = np.zeros(np.prod(shape) + SLACK, np.uint8)
            pixels[:-SLACK].reshape(shape)[:, :, :-1, :width] = part.transpose(1, 2, 0, 3)
            values, _, (pitch,) = self.compute(pixels, np.array([[0, shape[2] * shape[3], height]]))
            lines = values[: rows * self.count * pitch].reshape(rows, self.count, pitch)[..., : len(part) * across]
            result[first : first + step] = lines.reshape(rows, self.count, -1, across).transpose(2, 0, 1, 3)[
                ..., :columns
            ]
        return result

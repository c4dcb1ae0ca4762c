"""Draws the candidate features of a window at random, so that no pool is ever listed whole."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slidewin.features import channels
from slidewin.features.planes import Planes

_LONE = 0.25  # The share of features that are one value, and not a difference.
_CROSSED = 0.15  # The share of differences that are between two planes.


@dataclass(frozen=True)
class Pool:
    """The features of a window with these columns and rows of cells."""

    planes: Planes
    cells: tuple[int, int]

    @property
    def row_bytes(self) -> int:
        return self.planes.count * self.cells[0] * self.cells[1]

    def draw(self, count: int, rng: np.random.Generator) -> NDArray[np.int16]:
        """`(count, 2, 4)` taps: a channel's value less another, mostly a near one in the same plane."""
        odds = np.ones(self.planes.count)
        odds[channels.ZERO] = 0
        for start in channels.band_starts(self.planes.bands):
            odds[start + channels.CONTRAST], odds[start + channels.LEVEL] = 3, 1.5
        if self.planes.bands >= 3:
            odds[-2:] = 2
        planes = rng.choice(len(odds), (count, 2), p=odds / odds.sum())
        kinds, first = rng.random(count), rng.integers(self.cells, size=(count, 2))
        planes[:, 1] = np.select([kinds < _LONE, kinds < _LONE + _CROSSED], [channels.ZERO, planes[:, 1]], planes[:, 0])
        reach = np.exp(rng.uniform(0, np.log(max(self.cells) / 2), (count, 1))) * (planes[:, :1] == planes[:, 1:])
        second = np.rint(first + rng.normal(size=(count, 2)) * reach).clip(0, np.subtract(self.cells, 1))
        return np.dstack([planes, np.stack([first, second], axis=1), np.tile([1, -1], (count, 1))]).astype(np.int16)

    def places(self, taps: NDArray[np.int16]) -> NDArray[np.int64]:
        """Where taps lie among a window's flattened values."""
        plane, column, row = np.moveaxis(taps[..., :3].astype(np.int64), -1, 0)
        return np.asarray((row * self.planes.count + plane) * self.cells[0] + column)

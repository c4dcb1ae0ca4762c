"""Runs the layers that only boxes need, on only the cells that hold an object.

They are a twentieth of YOLO26's work and a seventh of YOLOv8's, and nearly every cell is background.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from slidewin.neural.engines import Engine, Tensor


@dataclass(frozen=True, eq=False)
class Branch:
    """Convolutions of stride 1, whose result for a cell depends on the cells within `reach`."""

    engine: Engine
    reach: int

    def at(self, features: Tensor, cells: Tensor) -> Tensor:
        """The `(channels, n)` results for these flat indices into a `(channels, rows, columns)` map."""
        side, (_, height, width) = 2 * self.reach + 1, features.shape
        rows, columns = np.divmod(cells, width)
        if len(cells) * side**2 >= height * width or side > min(height, width):
            return np.asarray(self.engine.run(features[None], 1)[0][0][:, rows, columns])
        # A patch stays inside the map, so that at a border it is padded just where the map is.
        tops, lefts = (rows - self.reach).clip(0, height - side), (columns - self.reach).clip(0, width - side)
        patches = sliding_window_view(features, (side, side), axis=(1, 2)).transpose(1, 2, 0, 3, 4)[tops, lefts]
        results = self.engine.run(np.ascontiguousarray(patches), 1)[0]
        return results[np.arange(len(cells)), :, rows - tops, columns - lefts].T

"""An image in memory as a `Source`."""

import functools
import math
import threading
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from slidewin.core.resize import halve, resize
from slidewin.core.warp import warp

_SAMPLED_ROWS = 16
_FLAT = 0.1  # In an image of flat colours, at most this share of pixels differ from their neighbour.


class ArraySource:
    """Reads `(bands, h, w)` planes. Only the part asked for is resized, from the nearest larger octave."""

    def __init__(self, planes: NDArray[np.uint8]) -> None:
        self.size = planes.shape[2], planes.shape[1]
        self._octaves = [planes]
        self._lock = threading.Lock()

    @functools.cached_property
    def _is_flat(self) -> bool:
        rows = self._octaves[0][:, ::_SAMPLED_ROWS]
        changes = (rows[..., 1:] != rows[..., :-1]).any(axis=0)
        return bool(changes.sum() <= _FLAT * changes.size)

    def read(self, level_size: tuple[int, int], box: Sequence[int], blend: bool) -> NDArray[np.uint8]:
        if level_size == self.size and min(box) >= 0 and box[2] <= self.size[0] and box[3] <= self.size[1]:
            return self._octaves[0][:, box[1] : box[3], box[0] : box[2]]
        step_x, step_y = self.size[0] / level_size[0], self.size[1] / level_size[1]
        if not blend and self._is_flat:
            rows, columns = (np.arange(box[1], box[3]) + 0.5) * step_y, (np.arange(box[0], box[2]) + 0.5) * step_x
            return np.asarray(self._octaves[0][:, rows.astype(np.intp)][:, :, columns.astype(np.intp)])
        octave = max(math.floor(math.log2(max(step_x, step_y))), 0)
        return resize(self.octave(octave), level_size, (step_x / 2**octave, step_y / 2**octave), box)

    def warp(self, maps: NDArray[np.float64], size_wh: tuple[int, int], reflect: bool) -> NDArray[np.uint8]:
        """`warp.warp`, each crop from the octave that a pyramid would make it from."""
        octaves = np.floor(np.log2(np.abs(np.linalg.det(maps[..., :2]))) / 2 + 1e-9).clip(min=0)
        crops = np.empty((len(maps), len(self._octaves[0]), *size_wh[::-1]), np.uint8)
        for octave in set(octaves.astype(int).tolist()):
            own = octaves == octave
            crops[own] = warp(self.octave(octave), maps[own] / 2**octave, size_wh, reflect)
        return crops

    def octave(self, octave: int) -> NDArray[np.uint8]:
        """The planes, halved so many times."""
        with self._lock:
            while len(self._octaves) <= octave:
                self._octaves.append(halve(self._octaves[-1]))
        return self._octaves[octave]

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


def octave_of(size: tuple[int, int], level_size: tuple[int, int]) -> int:
    """How often an image is halved before it is resized to a level."""
    return max(math.floor(math.log2(max(size[0] / level_size[0], size[1] / level_size[1]))), 0)


class ArraySource:
    """Reads `(bands, h, w)` planes. Only the part asked for is resized, from the nearest larger octave.

    The planes may be a part of a larger image of this `size`, halved `base` times. They then start at the image's
    pixel `origin`, and what is read from them equals what the whole image would give.
    """

    def __init__(
        self,
        planes: NDArray[np.uint8],
        size: tuple[int, int] | None = None,
        origin: tuple[int, int] = (0, 0),
        base: int = 0,
    ) -> None:
        self.size, self.origin, self.bands = size or (planes.shape[2], planes.shape[1]), origin, len(planes)
        self._octaves, self._base = [planes], base
        self._lock = threading.Lock()

    @functools.cached_property
    def _is_flat(self) -> bool:
        rows = self._octaves[0][:, ::_SAMPLED_ROWS]
        changes = (rows[..., 1:] != rows[..., :-1]).any(axis=0)
        return bool(changes.sum() <= _FLAT * changes.size)

    def read(self, level_size: tuple[int, int], box: Sequence[int], blend: bool) -> NDArray[np.uint8]:
        planes, (x, y) = self._octaves[0], self.origin
        if level_size == self.size and min(box) >= 0 and box[2] <= self.size[0] and box[3] <= self.size[1]:
            return planes[:, box[1] - y : box[3] - y, box[0] - x : box[2] - x]
        step_x, step_y = self.size[0] / level_size[0], self.size[1] / level_size[1]
        if not blend and self._is_flat:
            rows, columns = (np.arange(box[1], box[3]) + 0.5) * step_y, (np.arange(box[0], box[2]) + 0.5) * step_x
            return np.asarray(
                planes[:, (rows.astype(np.intp) - y) >> self._base][:, :, (columns.astype(np.intp) - x) >> self._base]
            )
        octave = octave_of(self.size, level_size)
        steps = step_x / 2**octave, step_y / 2**octave
        return resize(self.octave(octave), level_size, steps, box, (x >> octave, y >> octave))

    def shrunken(self, octave: int, blend: bool) -> NDArray[np.uint8]:
        """As `octave`, but without `blend` an image of flat colours gets no new ones."""
        step = 1 << octave - self._base
        return self.octave(octave) if blend or not self._is_flat else self._octaves[0][:, ::step, ::step]

    def is_all(self, colour: NDArray[np.uint8], level_size: tuple[int, int], box: Sequence[int]) -> bool:
        """Whether nothing but this `(bands, 1, 1)` colour lies under a box of a level."""
        corners = (np.reshape(box, (2, 2)) * np.divide(self.size, level_size) - self.origin) / 2**self._base
        (left, top), (right, bottom) = corners.clip(min=0).astype(int)
        part = self._octaves[0][:, top : bottom + 1, left : right + 1]
        return bool((part[:, ::_SAMPLED_ROWS, ::_SAMPLED_ROWS] == colour).all() and (part == colour).all())

    def warp(self, maps: NDArray[np.float64], size_wh: tuple[int, int], reflect: bool) -> NDArray[np.uint8]:
        """`warp.warp`, each crop from the octave that a pyramid would make it from."""
        octaves = np.floor(np.log2(np.abs(np.linalg.det(maps[..., :2]))) / 2 + 1e-9).clip(min=0)
        crops = np.empty((len(maps), len(self._octaves[0]), *size_wh[::-1]), np.uint8)
        for octave in set(octaves.astype(int).tolist()):
            own = octaves == octave
            crops[own] = warp(self.octave(octave), maps[own] / 2**octave, size_wh, reflect)
        return crops

    def octave(self, octave: int) -> NDArray[np.uint8]:
        """The planes of the image when it is halved so many times."""
        with self._lock:
            while len(self._octaves) <= octave - self._base:
                self._octaves.append(halve(self._octaves[-1]))
        return self._octaves[octave - self._base]

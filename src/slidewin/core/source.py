"""An image in memory as a `Source`."""

import math
import threading
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from slidewin.core.resize import halve, resize


class ArraySource:
    """Reads `(bands, h, w)` planes. Only the part asked for is resized, from the nearest larger octave."""

    def __init__(self, planes: NDArray[np.uint8]) -> None:
        self.size = planes.shape[2], planes.shape[1]
        self._octaves = [planes]
        self._lock = threading.Lock()

    def read(self, level_size: tuple[int, int], box: Sequence[int]) -> NDArray[np.uint8]:
        if level_size == self.size:
            return self._octaves[0][:, box[1] : box[3], box[0] : box[2]]
        step_x, step_y = self.size[0] / level_size[0], self.size[1] / level_size[1]
        octave = max(math.floor(math.log2(max(step_x, step_y))), 0)
        with self._lock:
            while len(self._octaves) <= octave:
                self._octaves.append(halve(self._octaves[-1]))
        return resize(self._octaves[octave], level_size, (step_x / 2**octave, step_y / 2**octave), box)

"""Any Python function from an RGB array to detections as a `Network`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError
from slidewin.core.threads import lock_for


class FunctionNetwork:
    """Calls the function with `(h, w, 3)` tiles of one size, padded with black, and never from two threads."""

    threshold = -math.inf
    classes = ()
    alignment = None
    blends = False  # A function may look for exact colours, as on a map.
    iou = None
    batch = 1
    concurrent = False

    def __init__(self, function: Callable[[NDArray[np.uint8]], Any], input_size: tuple[int, int] = (640, 640)) -> None:
        self.function, self.input_size = function, input_size

    def run(self, pictures: Sequence[NDArray[np.uint8]], threshold: float, threads: int) -> list[Detections]:
        return [self._call(planes) for planes in pictures]

    def _call(self, planes: NDArray[np.uint8]) -> Detections:
        tile = np.zeros((self.input_size[1], self.input_size[0], 3), np.uint8)
        for band, plane in enumerate(planes):
            tile[: plane.shape[0], : plane.shape[1], band] = plane
        with lock_for(self.function):
            found = self.function(tile)
        if hasattr(found, "xyxy"):
            return Detections.from_supervision(found)
        if not isinstance(found, Detections):
            raise SlidewinError(f"the function gave {type(found).__name__}; return Detections(boxes, scores, labels)")
        return found

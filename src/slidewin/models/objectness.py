"""A `Scorer` that knows no class: a window looks like an object if it holds more edges than its surroundings."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slidewin.core.detections import DEFAULT_LABEL
from slidewin.core.protocols import Hits, Strips
from slidewin.models.score_maps import hits_in_maps

MARGIN = 3
"""The pixels of surroundings on each side of the window's object."""

_FLAT = 6  # Added to the mean gradient, so that noise on a plain area is no object.


@dataclass(frozen=True)
class Objectness:
    """From 0 to 1: the mean gradient inside, over that and the mean gradient of the margin."""

    window: tuple[int, int]
    label: str = DEFAULT_LABEL
    bands: int = 1

    def score(self, strips: Strips, threshold: float) -> Hits:
        width, height = self.window

        def scores_of(strip: int, columns: int, rows: int, stride: int) -> NDArray[np.float64]:
            if (key := (Objectness, strip)) not in strips.shared:
                strips.shared[key] = _edge_integral(strips.planes(strip)[0])
            y, x = np.ogrid[: rows * stride : stride, : columns * stride : stride]
            sums, near = strips.shared[key], MARGIN - 1  # An object's outline lies on both sides of its box.
            whole, inside = (
                sums[y + height - gap, x + width - gap]
                - sums[y + gap, x + width - gap]
                - sums[y + height - gap, x + gap]
                + sums[y + gap, x + gap]
                for gap in (0, near)
            )
            area = (width - 2 * near) * (height - 2 * near)
            return np.asarray(inside / area / (inside / area + (whole - inside) / (width * height - area) + _FLAT))

        return hits_in_maps(strips, threshold, scores_of)


def _edge_integral(grey: NDArray[np.uint8]) -> NDArray[np.int64]:
    values = np.pad(grey.astype(np.int16), 1, mode="edge")
    edges = abs(values[1:-1, 2:] - values[1:-1, :-2]) + abs(values[2:, 1:-1] - values[:-2, 1:-1])
    return np.pad(edges.cumsum(axis=0, dtype=np.int64).cumsum(axis=1), [(1, 0), (1, 0)])

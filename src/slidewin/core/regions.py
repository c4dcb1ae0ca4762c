"""Parts of an image in which detections are kept or left out. A box counts where its centre lies."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from slidewin.core.errors import SlidewinError

_SAME_SHAPE = 0.02


class Polygons(NamedTuple):
    """Each polygon is a list of `(n, 2)` rings. A ring inside another is a hole."""

    polygons: Sequence[Sequence[NDArray[np.float64]]]
    units: str | None = None
    """What the user said that the numbers are; see `io.maps`."""

    @property
    def bounds(self) -> NDArray[np.float64]:
        """`(n, 4)`: the box around each polygon."""
        points = [np.concatenate(rings) for rings in self.polygons]
        return np.array([[*each.min(axis=0), *each.max(axis=0)] for each in points])

    def contains(self, points: NDArray[np.float64], size: tuple[int, int]) -> NDArray[np.bool_]:
        order = np.argsort(points[:, 1])  # So that each edge meets only the points at its height.
        (x, y), inside = points[order].T, np.zeros(len(points), np.bool_)
        for rings, (_, top, _, bottom) in zip(self.polygons, self.bounds, strict=True):
            first, stop = np.searchsorted(y, (top, bottom)).tolist()
            if first == stop:
                continue
            crossings = np.zeros(stop - first, np.bool_)
            edges = np.vstack([np.hstack([ring, np.roll(ring, 1, axis=0)]) for ring in rings])
            spans = np.searchsorted(y, np.sort(edges[:, 1::2], axis=1))
            met = spans[:, 0] < spans[:, 1]
            for (x0, y0, x1, y1), (low, high) in zip(edges[met].tolist(), spans[met].tolist(), strict=True):
                crossings[low - first : high - first] ^= x[low:high] < x0 + (y[low:high] - y0) * (x1 - x0) / (y1 - y0)
            inside[order[first:stop]] |= crossings
        return inside


class Mask(NamedTuple):
    """True inside. It may be smaller or larger than the image, if it has the same proportions."""

    inside: NDArray[np.bool_]

    def contains(self, points: NDArray[np.float64], size: tuple[int, int]) -> NDArray[np.bool_]:
        height, width = self.inside.shape
        if abs(width * size[1] / size[0] - height) > 1 + _SAME_SHAPE * height:
            raise SlidewinError(f"the mask is {width}×{height}, which is not the shape of a {size[0]}×{size[1]} image")
        cells = (points * (width, height) / size).astype(np.intp).clip(0, (width - 1, height - 1))
        return np.asarray(self.inside[cells[:, 1], cells[:, 0]])


Region: TypeAlias = Polygons | Mask

"""The hits of a scorer that gives every window of a strip a score."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.core.protocols import Hits, Strips


def hits_in_maps(strips: Strips, threshold: float, scores_of: Callable[[int, int, int, int], NDArray[Any]]) -> Hits:
    """`scores_of(strip, columns, rows, stride)` gives `(rows, columns)` scores, for each strip that has windows."""
    places, scores = [np.empty((0, 3), np.int64)], [np.empty(0)]
    for strip, (*_, columns, rows, stride) in enumerate(strips.grids.tolist()):
        if columns * rows:
            own = scores_of(strip, columns, rows, stride)
            row, column = np.nonzero(own >= threshold)
            places.append(np.stack([np.full_like(row, strip), column, row], axis=1))
            scores.append(own[row, column])
    return Hits(np.concatenate(places), np.concatenate(scores))

"""Any function on batches of crops as a `Scorer`."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from slidewin.core import limits
from slidewin.core.detections import DEFAULT_LABEL
from slidewin.core.errors import SlidewinError, check_pair
from slidewin.core.protocols import Hits, Strips
from slidewin.core.threads import lock_for

_BATCH_BYTES = 4 * 2**20


class Crops:
    """Judges windows with a function from uint8 `(n, h, w)` or `(n, h, w, 3)` crops to `n` scores.

    Crops are grey for a grey image and RGB for a colour one. The function is never entered from two threads.
    """

    bands = None

    def __init__(
        self,
        function: Callable[[NDArray[np.uint8]], ArrayLike],
        window: tuple[int, int],
        label: str = DEFAULT_LABEL,
    ) -> None:
        if not callable(function):
            raise SlidewinError(f"{function!r} is not a function from crops to scores")
        self.function, self.label = function, label
        self.window = check_pair("window", window, 1, limits.MAX_WINDOW_SIDE)
        self._lock = lock_for(function)

    def score(self, strips: Strips, threshold: float) -> Hits:
        """The windows that score `threshold` or more."""
        width, height = self.window
        batch = max(_BATCH_BYTES // (width * height * strips.bands), 1)
        places, scores = [np.empty((0, 3), np.int64)], [np.empty(0)]
        for strip, (*_, columns, rows, stride) in enumerate(strips.grids.tolist()):
            if columns * rows == 0:
                continue
            pixels = np.ascontiguousarray(strips.planes(strip).transpose(1, 2, 0))
            crops = sliding_window_view(pixels, (height, width, strips.bands))[::stride, ::stride, 0]
            for first in range(0, columns * rows, batch):
                row, column = np.divmod(np.arange(first, min(first + batch, columns * rows)), columns)
                judged = self._judge(crops[row, column] if strips.bands > 1 else crops[row, column, :, :, 0])
                places.append(np.stack([np.full_like(row, strip), column, row], axis=1)[judged >= threshold])
                scores.append(judged[judged >= threshold])
        return Hits(np.concatenate(places), np.concatenate(scores))

    def _judge(self, crops: NDArray[np.uint8]) -> NDArray[np.float64]:
        with self._lock:
            scores = np.array(self.function(crops), np.float64)
        if scores.size != len(crops):
            raise SlidewinError(f"the function gave shape {scores.shape} for {len(crops)} crops; give one score each")
        return scores.ravel()

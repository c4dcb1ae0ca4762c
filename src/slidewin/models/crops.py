"""Any function on batches of crops as a `Scorer`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from slidewin.core import limits
from slidewin.core.detections import DEFAULT_LABEL
from slidewin.core.errors import SlidewinError, check_pair
from slidewin.core.protocols import Hits, Strips
from slidewin.core.threads import lock_for
from slidewin.models.scores import logistic

_BATCH_BYTES = 4 * 2**20


class Crops:
    """Judges windows with a function from uint8 `(n, h, w)` or `(n, h, w, 3)` crops to `n` scores.

    Crops are grey for a grey image and RGB for a colour one. The function is never entered from two threads.

    Args:
        function: that, or a fitted scikit-learn classifier. A classifier gets each crop flattened, with values from 0
            to 255, in grey or RGB as its number of features says.
        label: the class. Of a classifier whose classes are not 0 and 1, it names the one to find.
        features: turns a batch of crops into what the function or classifier takes instead.
    """

    def __init__(
        self,
        function: Any,
        window: tuple[int, int],
        label: str = DEFAULT_LABEL,
        features: Callable[[NDArray[np.uint8]], Any] | None = None,
    ) -> None:
        self.window, self.label = check_pair("window", window, 1, limits.MAX_WINDOW_SIDE), label
        self.function: Callable[[Any], ArrayLike] = function
        self.bands: int | None = None
        self._owner, self._features = function, features
        if hasattr(function, "fit"):
            self.function = _probabilities(function, label)
            if features is None:
                self.bands, self._features = _bands_for(function, self.window), _flattened
        elif not callable(function):
            raise SlidewinError(f"{function!r} is not a function from crops to scores, or a classifier")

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

    def judge(self, crops: NDArray[np.uint8]) -> NDArray[np.float64]:
        """The scores of `(n, bands, h, w)` crops."""
        return self._judge(crops[:, 0] if crops.shape[1] == 1 else np.ascontiguousarray(crops.transpose(0, 2, 3, 1)))

    def _judge(self, crops: NDArray[np.uint8]) -> NDArray[np.float64]:
        with lock_for(self._owner):
            scores = np.array(self.function(self._features(crops) if self._features else crops), np.float64)
        if scores.size != len(crops):
            raise SlidewinError(f"the function gave shape {scores.shape} for {len(crops)} crops; give one score each")
        return scores.ravel()


def _flattened(crops: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return crops.reshape(len(crops), -1)


def _bands_for(classifier: Any, window: tuple[int, int]) -> int | None:
    count, area = getattr(classifier, "n_features_in_", None), window[0] * window[1]
    if count not in (None, area, 3 * area):
        raise SlidewinError(
            f"the classifier takes {count} features, but the window has {area} pixels; "
            "give the window that it learned from, or a function as features"
        )
    return None if count is None else int(count // area)


def _probabilities(classifier: Any, label: str) -> Callable[[Any], ArrayLike]:
    """The class's probability, or for a classifier that has only margins their logistic function."""
    if not hasattr(classifier, "classes_"):
        raise SlidewinError(f"the {type(classifier).__name__} is not a fitted classifier; call its fit first")
    classes = np.asarray(classifier.classes_).tolist()
    names = list(map(str, classes))
    if str(label) not in names and classes not in ([0, 1], [-1, 1]):
        raise SlidewinError(f"the classifier's classes are {', '.join(names)}; give the one to find as label")
    index = names.index(str(label)) if str(label) in names else 1
    if hasattr(classifier, "predict_proba"):
        return lambda rows: classifier.predict_proba(rows)[:, index]

    def squashed(rows: Any) -> ArrayLike:
        margins = classifier.decision_function(rows)
        return logistic(margins[:, index] if margins.ndim == 2 else margins * (2 * index - 1))

    return squashed

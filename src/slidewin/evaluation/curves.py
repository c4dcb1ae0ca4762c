"""What a ranked list of true and false detections says about a detector."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slidewin.core.errors import SlidewinError, check_choice, check_number

_RECALLS = np.linspace(0, 1, 101)
_FALSE_PER_IMAGE = 10.0 ** np.linspace(-2, 0, 9)
_LEAST_MISS_RATE = 1e-10  # Stands for none at all, whose logarithm would swamp the mean.


def average_precision(true: NDArray[np.bool_], objects: int) -> float:
    """COCO's AP of ranked detections: the mean, over 101 recalls, of the best precision at that recall or more.

    >>> round(average_precision(np.array([True, False, True]), objects=2), 4)
    0.835
    """
    hits = np.arange(1, np.count_nonzero(true) + 1)
    precision = np.append(hits / (np.flatnonzero(true) + 1), 0)
    best = np.maximum.accumulate(precision[::-1])[::-1]
    return float(best[np.searchsorted(hits / objects, _RECALLS)].mean())


@dataclass(frozen=True, eq=False)
class Curve:
    """The numbers of true and false detections at each distinct score, from the highest down.

    Rates are NaN if there are no objects. `windows` is None unless a scan made the detections.
    """

    thresholds: NDArray[np.float64]
    true: NDArray[np.int64]
    false: NDArray[np.int64]
    objects: int
    images: int
    windows: int | None

    @classmethod
    def of(
        cls, scores: NDArray[np.float64], true: NDArray[np.bool_], objects: int, images: int, windows: int | None
    ) -> "Curve":
        """The curve of detections that are sorted by falling score."""
        lasts = np.flatnonzero(np.diff(scores, append=-math.inf))
        hits = np.cumsum(true, dtype=np.int64)[lasts]
        return cls(scores[lasts], hits, lasts + 1 - hits, objects, images, windows)

    @property
    def precision(self) -> NDArray[np.float64]:
        return self.true / (self.true + self.false)

    @property
    def recall(self) -> NDArray[np.float64]:
        """The detection rate."""
        return self.true / (self.objects or math.nan)

    @property
    def f1(self) -> NDArray[np.float64]:
        return 2 * self.true / (self.true + self.false + self.objects)

    @property
    def false_per_image(self) -> NDArray[np.float64]:
        return self.false / self.images

    @property
    def false_per_window(self) -> NDArray[np.float64]:
        """False detections, after merging, for each window that was scanned."""
        if self.windows is None:
            raise SlidewinError("the number of windows is known only when a Scan is evaluated; use per image")
        return self.false / max(self.windows, 1)

    def counts_at(self, threshold: float) -> tuple[int, int]:
        """The true and the false detections that score `threshold` or more."""
        kept = np.count_nonzero(self.thresholds >= threshold)
        return (int(self.true[kept - 1]), int(self.false[kept - 1])) if kept else (0, 0)

    def rate_at(self, false: float, per: str = "set") -> float:
        """The best detection rate with at most `false` false detections in the "set", an "image" or a "window"."""
        check_choice("per", per, ("set", "image", "window"))
        rates = self.false if per == "set" else self.false_per_image if per == "image" else self.false_per_window
        allowed = rates <= check_number("false", false, 0) * (1 + 1e-12)
        return int(self.true[allowed].max(initial=0)) / (self.objects or math.nan)

    @property
    def log_average_miss_rate(self) -> float:
        """The geometric mean of the miss rate at nine steps from 0.01 to 1 false detections an image."""
        misses = 1 - np.array([self.rate_at(false, "image") for false in _FALSE_PER_IMAGE])
        return float(np.exp(np.log(np.maximum(misses, _LEAST_MISS_RATE)).mean()))

    @property
    def best_f1(self) -> float:
        return float(self.f1.max(initial=0))

    @property
    def best_threshold(self) -> float | None:
        """A threshold that gives `best_f1`, or None if nothing true was found.

        It is a short number about halfway from the lowest score that is kept to the highest that is dropped.
        """
        if not self.best_f1:
            return None
        index = int(self.f1.argmax())
        high = float(self.thresholds[index])
        low = float(self.thresholds[index + 1]) if index + 1 < len(self.thresholds) else high - 0.01
        middles = (round((low + high) / 2, digits) for digits in range(2, 17))
        return next((middle for middle in middles if low < middle <= high), high)

"""`Evaluation`: every figure that matched detections give."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.core.detections import Detections
from slidewin.core.errors import check_number
from slidewin.evaluation.curves import Curve, average_precision
from slidewin.evaluation.pairing import SIZES, Pairing

_COCO_IOUS = np.linspace(0.5, 0.95, 10).tolist()


def check_iou(iou: object) -> float:
    """Return `iou` as a float if boxes can be matched at it."""
    return check_number("iou", iou, 0.001, 1)


class Mistake(NamedTuple):
    """A missed object or a false detection."""

    image: int
    """The image's index in the data set."""
    box: list[float]
    label: str
    score: float | None
    """For a miss, the score of the detection below the threshold that finds it, if there is one."""


class Evaluation:
    """How well detections match a data set's labels.

    An AP is the mean over the classes that have objects, and NaN if none has. The other figures pool the classes
    and match at `iou`. Counts, `precision`, `recall`, `f1` and the mistakes are those at `threshold`.
    `by_class` and `by_size` hold an `Evaluation` of each part.
    """

    def __init__(
        self,
        pairing: Pairing,
        iou: float = 0.5,
        threshold: float = -math.inf,
        windows: int | None = None,
        classes: tuple[str, ...] | None = None,
        size: str | None = None,
    ) -> None:
        self.dataset, self.iou, self.threshold, self.windows = pairing.dataset, iou, threshold, windows
        self.classes = pairing.classes if classes is None else classes
        self._pairing, self._size = pairing, size
        wanted = np.array([name in self.classes for name in pairing.classes], np.bool_)
        self._rows = np.flatnonzero(wanted[pairing.found.classes])
        self._truths = np.flatnonzero(wanted[pairing.truths.classes] & pairing.counted(size))

    @functools.cached_property
    def by_class(self) -> dict[str, "Evaluation"]:
        return {name: self._part((name,), self._size) for name in self.classes}

    @functools.cached_property
    def by_size(self) -> dict[str, "Evaluation"]:
        """COCO's "small" (to 32² pixels), "medium" (to 96²) and "large" objects."""
        return {size: self._part(self.classes, size) for size in SIZES}

    def at(self, threshold: float) -> "Evaluation":
        """The same detections, counted at another threshold."""
        if threshold != -math.inf:
            threshold = check_number("threshold", threshold, -math.inf)
        return Evaluation(self._pairing, self.iou, threshold, self.windows, self.classes, self._size)

    def _part(self, classes: tuple[str, ...], size: str | None) -> "Evaluation":
        return Evaluation(self._pairing, self.iou, self.threshold, self.windows, classes, size)

    def ap_at(self, iou: float) -> float:
        """Average precision when a detection needs this IoU."""
        iou = check_iou(iou)
        if not self.objects:
            return math.nan
        if len(self.classes) > 1:
            return float(np.mean([part.ap_at(iou) for part in self.by_class.values() if part.objects]))
        return average_precision(self._judged(iou)[1], self.objects)

    @property
    def ap50(self) -> float:
        return self.ap_at(0.5)

    @property
    def ap75(self) -> float:
        return self.ap_at(0.75)

    @property
    def ap(self) -> float:
        """COCO's AP: the mean over IoUs from 0.50 to 0.95."""
        return float(np.mean([self.ap_at(iou) for iou in _COCO_IOUS]))

    @functools.cached_property
    def curve(self) -> Curve:
        """Precision, detection rate and false detections at every threshold."""
        rows, true = self._judged(self.iou)
        return Curve.of(self._pairing.found.scores[rows], true, self.objects, len(self.dataset), self.windows)

    def rate_at(self, false: float, per: str = "set") -> float:
        """The best detection rate with at most `false` false detections in the "set", an "image" or a "window"."""
        return self.curve.rate_at(false, per)

    @property
    def log_average_miss_rate(self) -> float:
        """The geometric mean of the miss rate from 0.01 to 1 false detections an image. Lower is better."""
        return self.curve.log_average_miss_rate

    @property
    def best_f1(self) -> float:
        return self.curve.best_f1

    @property
    def best_threshold(self) -> float | None:
        """A threshold that gives `best_f1`, or None if nothing true was found."""
        return self.curve.best_threshold

    @property
    def objects(self) -> int:
        """The number of labelled objects, without the ignored ones."""
        return len(self._truths)

    @property
    def true_detections(self) -> int:
        return self.curve.counts_at(self.threshold)[0]

    @property
    def false_detections(self) -> int:
        return self.curve.counts_at(self.threshold)[1]

    @property
    def precision(self) -> float:
        """0 if nothing was detected."""
        return self.true_detections / max(self.true_detections + self.false_detections, 1)

    @property
    def recall(self) -> float:
        return self.true_detections / (self.objects or math.nan)

    @property
    def f1(self) -> float:
        return 2 * self.true_detections / max(self.true_detections + self.false_detections + self.objects, 1)

    @functools.cached_property
    def count_errors(self) -> NDArray[np.int64]:
        """For each image, its detections less its objects. Detections of ignored objects are not counted."""
        found, images = self._pairing.found, len(self.dataset)
        rows = self._judged(self.iou)[0]
        detected = np.bincount(found.images[rows[found.scores[rows] >= self.threshold]], minlength=images)
        return detected - np.bincount(self._pairing.truths.images[self._truths], minlength=images)

    @property
    def count_error(self) -> float:
        """The mean absolute error of an image's count."""
        return float(np.abs(self.count_errors).mean())

    @property
    def count_bias(self) -> float:
        """The mean error of an image's count: positive if there are too many detections."""
        return float(self.count_errors.mean())

    def detections(self, image: int) -> Detections:
        """The detections in the image of this index that reach the threshold."""
        found = self._pairing.found
        rows = self._rows[(found.images[self._rows] == image) & (found.scores[self._rows] >= self.threshold)]
        return Detections.from_ids(found.boxes[rows], found.scores[rows], found.classes[rows], self._pairing.classes)

    def false_alarms(self, limit: int | None = None) -> list[Mistake]:
        """The false detections, the surest first."""
        found, names = self._pairing.found, self._pairing.classes
        rows, true = self._judged(self.iou)
        worst = found.take(rows[~true & (found.scores[rows] >= self.threshold)][:limit])
        columns = worst.images.tolist(), worst.boxes.tolist(), [names[i] for i in worst.classes], worst.scores.tolist()
        return list(map(Mistake, *columns))

    def misses(self, limit: int | None = None) -> list[Mistake]:
        """The missed objects: those that no threshold finds, the largest first, and then by rising score."""
        truths, names = self._pairing.truths, self._pairing.classes
        matches, scores = self._pairing.match(self.iou, self._size), np.full(len(truths.boxes), -math.inf)
        scores[matches.objects[matches.true]] = self._pairing.found.scores[matches.true]
        rows = self._truths[np.isinf(scores[self._truths]) | (scores[self._truths] < self.threshold)]
        rows = rows[np.lexsort((-truths.areas[rows], scores[rows]))][:limit]
        worst, best = truths.take(rows), [None if math.isinf(score) else score for score in scores[rows].tolist()]
        return list(map(Mistake, worst.images.tolist(), worst.boxes.tolist(), [names[i] for i in worst.classes], best))

    def _judged(self, iou: float) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """The rows of the detections that are not ignored, and which of them are true."""
        matches = self._pairing.match(iou, self._size)
        rows = self._rows[matches.true[self._rows] | matches.false[self._rows]]
        return rows, matches.true[rows]

    def __repr__(self) -> str:
        return f"Evaluation({self.objects} objects in {len(self.dataset)} images; AP50 {self.ap50:.3f})"

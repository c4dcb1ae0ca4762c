"""What training says at its end, about images that it held apart."""

import dataclasses
import logging
import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from slidewin.core.protocols import Hits, Strips
from slidewin.detection.scan import Scan
from slidewin.evaluation.figures import Evaluation
from slidewin.models.boosted import Boosted

_LISTED = 3

_log = logging.getLogger(__name__)


def report_figures(result: Evaluation) -> None:
    """Log the working point, the curve and the hardest examples."""
    names, counts = result.dataset.names, (result.true_detections, result.objects, result.false_detections)
    text = "On %d images held apart, threshold %.2f finds %d of %d objects, with %d false alarms."
    _log.info(text, len(names), result.threshold, *counts)
    curve = ", ".join(f"{result.rate_at(false):.0%} at {false}" for false in (0, 1, 3, 10, 30, 100))
    _log.info("Found, by false alarms: %s. AP %.3f at IoU %g.", curve, result.ap_at(result.iou), result.iou)
    for title, mistakes in (("objects", result.misses(_LISTED)), ("backgrounds", result.false_alarms(_LISTED))):
        if listed := [f"{label} in {names[image]} at {list(map(round, box))}" for image, box, label, _ in mistakes]:
            _log.info("Hardest %s: %s", title, "; ".join(listed))


def report_work(scan: Scan, images: Iterable[NDArray[np.uint8]]) -> None:
    """Log a cascade's size and cost."""
    if forests := {scorer.forest for scorer in getattr(scan, "scorers", ()) if isinstance(scorer, Boosted)}:
        trees, features = sum(len(each.leaves) for each in forests), sum(each.thresholds.size for each in forests)
        text = "The model has %d trees with %d features, of which a window evaluates %.1f on average."
        _log.info(text, trees, features, features_per_window(scan, images))


def features_per_window(scan: Scan, images: Iterable[NDArray[np.uint8]]) -> float:
    """How many features a trained cascade evaluates before it decides, on average over these images' windows."""
    tallies: list[tuple[int, int]] = []
    scorers = [_Counter(scorer, tallies) for scorer in scan.scorers if isinstance(scorer, Boosted)]
    for image in images:
        dataclasses.replace(scan, scorer=scorers).windows(image, math.inf)
    features, windows = np.sum([(0, 0), *tallies], axis=0)
    return float(features / max(windows, 1))


class _Counter:
    """A scorer that finds nothing, and notes the features and windows that a cascade takes."""

    def __init__(self, scorer: Boosted, tallies: list[tuple[int, int]]) -> None:
        self._scorer, self._tallies = scorer, tallies
        self.window, self.label, self.bands = scorer.window, scorer.label, scorer.bands

    def score(self, strips: Strips, threshold: float) -> Hits:
        if self._scorer.output == 0:
            self._tallies.append((self._scorer.run(strips, 2**15)[1], int(strips.grids[:, 3] @ strips.grids[:, 4])))
        return Hits(np.empty((0, 3), np.int64), np.empty(0))

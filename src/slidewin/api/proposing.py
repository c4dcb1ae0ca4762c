"""Region proposals: one detector offers boxes, and a crop classifier judges only those."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.api.loading import load
from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError, check_number, check_whole
from slidewin.core.pixels import to_planes
from slidewin.core.source import ArraySource
from slidewin.detection import merging
from slidewin.detection.scan import Scan
from slidewin.models.objectness import MARGIN, Objectness

_SIDE = 10  # Of a square proposal, in the pixels of its level.
_ASPECTS = (0.6, 1, 1.6)  # Times the classifier's.
_LOWEST = 0.01
_LEAST_OBJECTNESS = 0.35
_BATCH_PIXELS = 1_000_000


@dataclass(frozen=True)
class Proposals:
    """A `Detector` that judges only the boxes that a proposer offers.

    Args:
        classifier: a `Crops` or a `Convolutional`. Each box is stretched to its window.
        proposer: any model. By default, boxes that hold more edges than their surroundings, whatever they show.
        limit: the most boxes to judge, the proposer's best.
        min_size: the longer side of the smallest box that the default proposer offers. By default the window's.
    """

    classifier: Any
    proposer: Any = None
    _: KW_ONLY
    limit: int = 2000
    min_size: float | None = None
    threshold: float = 0.5

    def __post_init__(self) -> None:
        check_whole("limit", self.limit, 1)
        if not all(hasattr(each, "judge") for each in self._judges):
            raise SlidewinError(f"{self.classifier!r} cannot judge crops; give Crops(...) or Convolutional(...)")
        if self.proposer is not None:
            object.__setattr__(self, "proposer", load(self.proposer))

    @property
    def _judges(self) -> list[Any]:
        return list(self.classifier) if isinstance(self.classifier, Sequence) else [self.classifier]

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(judge.label for judge in self._judges)

    def propose(self, image: NDArray[np.uint8]) -> Detections:
        """The boxes to judge."""
        if self.proposer is not None:
            found: Detections = self.proposer.detect(image, _LOWEST)
            return found[: self.limit]
        window = np.array(self._judges[0].window)
        least = (window / window.max() * check_number("min_size", self.min_size or window.max(), 1)).prod() ** 0.5
        shapes = [(window[0] / window[1] * aspect) ** np.array([0.5, -0.5]) * _SIDE for aspect in _ASPECTS]
        scorers = [
            Objectness(tuple((np.rint(shape).clip(min=2).astype(int) + 2 * MARGIN).tolist())) for shape in shapes
        ]
        scan = Scan(scorers, [least / _SIDE] * len(scorers), stride=1, margin=MARGIN, padding=MARGIN)
        return merging.nms(scan.windows(image, _LEAST_OBJECTNESS)[: 20 * self.limit], iou=0.75)[: self.limit]

    def detect(self, image: NDArray[np.uint8], threshold: float) -> Detections:
        """The objects that score `threshold` or more in an `(h, w)` grey or `(h, w, 3)` RGB image."""
        judges, boxes, parts = self._judges, self.propose(image).boxes, []
        source, window = ArraySource(to_planes(image, judges[0].bands)), judges[0].window
        boxes = boxes[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]
        for first in range(0, len(boxes), step := max(_BATCH_PIXELS // (window[0] * window[1]), 1)):
            part = boxes[first : first + step]
            maps = np.dstack(
                [np.eye(2) * ((part[:, 2:] - part[:, :2]) / window)[:, None], (part[:, :2] + part[:, 2:]) / 2]
            )
            crops = source.warp(maps, window, reflect=False)
            every = (
                self.classifier.score_crops(crops)
                if len(judges) > 1 and hasattr(self.classifier, "score_crops")
                else None
            )
            for judge in judges:
                scores = judge.judge(crops) if every is None else every[:, judge.output]
                parts.append(Detections(part[scores >= threshold], scores[scores >= threshold], judge.label))
        return merging.nms(Detections.concatenate(parts), iou=0.3).clipped(source.size)

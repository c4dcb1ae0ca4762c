"""`cv2.CascadeClassifier`."""

import logging
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.core.errors import SlidewinError, check_number, check_pair, check_whole
from slidewin.core.pixels import to_grey
from slidewin.io.cascade_xml import read_cascade
from slidewin.models.cascade import LbpSplits
from slidewin.models.cascade_scorer import StageSums
from slidewin.opencv import preset
from slidewin.opencv.grouping import ArrayOrEmpty, Rects, group, or_empty
from slidewin.opencv.images import check_image

Size = Sequence[int] | None

_INT_MIN, _INT_MAX = -(2**31), 2**31 - 1


class CascadeClassifier:
    """Runs a Haar or LBP cascade and gives the rectangles that OpenCV 4.14 gives."""

    def __init__(self, filename: str | os.PathLike[str] | None = None) -> None:
        self._scorer: StageSums | None = None
        self._why_empty = "no file was loaded"
        if filename is not None:
            self.load(filename)

    def load(self, filename: str | os.PathLike[str]) -> bool:
        """Load an XML file. As in OpenCV, a missing file gives False and a damaged one raises an error."""
        self._scorer, self._why_empty = None, f"{filename} could not be loaded"
        if not Path(filename).is_file():
            self._why_empty = f"there is no file {filename}"
            logging.getLogger(__name__).warning("cannot load a cascade: %s", self._why_empty)
            return False
        self._scorer = preset.scorer_for(read_cascade(Path(filename)))
        return True

    def empty(self) -> bool:
        return self._scorer is None

    def getOriginalWindowSize(self) -> tuple[int, int]:
        return self._loaded().window

    def getFeatureType(self) -> int:
        """0 for Haar, 1 for LBP."""
        return int(isinstance(self._loaded().cascade.splits, LbpSplits))

    def isOldFormatCascade(self) -> bool:
        """Always False: like OpenCV 4, this converts old files as it loads them."""
        self._loaded()
        return False

    def detectMultiScale(
        self,
        image: NDArray[np.uint8],
        scaleFactor: float | None = 1.1,
        minNeighbors: int | None = 3,
        flags: int | None = 0,
        minSize: Size = None,
        maxSize: Size = None,
    ) -> ArrayOrEmpty:
        """int32 rows of `x, y, width, height` for a grey, BGR or BGRA image, or `()` if there are none."""
        return or_empty(self._detect(image, scaleFactor, minNeighbors, minSize, maxSize)[0])

    def detectMultiScale2(
        self,
        image: NDArray[np.uint8],
        scaleFactor: float | None = 1.1,
        minNeighbors: int | None = 3,
        flags: int | None = 0,
        minSize: Size = None,
        maxSize: Size = None,
    ) -> tuple[ArrayOrEmpty, ArrayOrEmpty]:
        """The rectangles, and the number of windows in each."""
        rects, counts, _ = self._detect(image, scaleFactor, minNeighbors, minSize, maxSize)
        return or_empty(rects), or_empty(counts)

    def detectMultiScale3(
        self,
        image: NDArray[np.uint8],
        scaleFactor: float | None = 1.1,
        minNeighbors: int | None = 3,
        flags: int | None = 0,
        minSize: Size = None,
        maxSize: Size = None,
        outputRejectLevels: bool = False,
    ) -> tuple[ArrayOrEmpty, ArrayOrEmpty, ArrayOrEmpty]:
        """The rectangles, the stages that each passed, and the best last-stage sum among its windows.

        All three come back whatever `outputRejectLevels` is. Without it OpenCV fails once it finds something.
        """
        rects, _, weights = self._detect(image, scaleFactor, minNeighbors, minSize, maxSize)
        stages = np.full(len(rects), len(self._loaded().cascade.stage_thresholds), np.int32)
        return or_empty(rects), or_empty(stages), or_empty(weights)

    def _loaded(self) -> StageSums:
        if self._scorer is None:
            raise SlidewinError(f"the CascadeClassifier is empty: {self._why_empty}")
        return self._scorer

    def _detect(
        self, image: Any, step: float | None, neighbours: int | None, min_size: Size, max_size: Size
    ) -> tuple[Rects, NDArray[np.int32], NDArray[np.float64]]:
        scorer, grey = self._loaded(), to_grey(check_image(image, (1, 3, 4)), bgr=True)
        step = check_number("scaleFactor", 1.1 if step is None else step, -math.inf)
        if step <= 1:
            raise SlidewinError(f"scaleFactor={step} is not usable; give a number above 1")
        neighbours = check_whole("minNeighbors", 3 if neighbours is None else neighbours, _INT_MIN, _INT_MAX)
        smallest = check_pair("minSize", 0 if min_size is None else min_size, _INT_MIN, _INT_MAX)
        largest = check_pair("maxSize", 0 if max_size is None else max_size, _INT_MIN, _INT_MAX)
        rects, counts, weights = group(*preset.raw_rects(grey, scorer, step, smallest, largest), neighbours)
        rects[:, 2:] = np.minimum(rects[:, 2:], grey.shape[::-1] - rects[:, :2])
        return rects, counts, weights

"""The scan driver: makes a `Detector` of a `Scorer`."""

import functools
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.core import limits
from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError, check_choice, check_number, check_pair, check_whole
from slidewin.core.pixels import Reading, to_planes
from slidewin.core.protocols import Scorer
from slidewin.core.source import ArraySource
from slidewin.core.threads import get_threads
from slidewin.detection import merging
from slidewin.detection.pyramid import Level, lay_levels
from slidewin.detection.sweep import plan_sweep, sweep

Size = tuple[int, int]

_plan_sweep = functools.lru_cache(maxsize=32)(plan_sweep)


@dataclass(frozen=True)
class Scan:
    """Slides windows over an image pyramid, and merges those that the scorers accept.

    Args:
        scorer: what judges a window. Several, of any shapes and classes, share one pyramid.
        first_scales: for each scorer, the scale at which its scan starts if `min_size` is not given.
        stride: pixels between windows, on every level.
        scale_step: how much smaller each level is than the last.
        min_size: the smallest object in image pixels: its longer side, or `(width, height)`. If that is less
            than the window shows, the image is enlarged.
        max_size: the largest object, likewise.
        zoom: how much the first level is enlarged. By default `min_size` decides, or else it is 1.
        padding: level pixels added at the borders, as one number or `(x, y)`, for objects that touch them.
        margin: context in the window that is trimmed from the reported box: one number, `(x, y)`, or
            `(left, top, right, bottom)`.
        merge: a name from `merging.METHODS`, or a function from `Detections` to `Detections`.
        threshold: the score that `detect` asks for by default.
        value_ranges: for each band, the values of a deep image that become 0 and 255. By default its depth decides.
        bands: the bands of an image that are used, counted from 1.
    """

    scorer: Scorer | Sequence[Scorer]
    first_scales: Sequence[float] | None = None
    _: KW_ONLY
    stride: int = 4
    scale_step: float = 1.2
    min_size: float | tuple[float, float] | None = None
    max_size: float | tuple[float, float] | None = None
    zoom: float | None = None
    padding: int | Size = 0
    margin: float | Sequence[float] = 0
    merge: str | merging.Merge = "nms"
    threshold: float = 0.5
    value_ranges: Sequence[Sequence[float]] | None = None
    bands: Sequence[int] | None = None

    def __post_init__(self) -> None:
        if not self.scorers or not all(isinstance(scorer, Scorer) for scorer in self.scorers):
            raise SlidewinError(f"{self.scorer!r} is not a scorer; wrap a function as Crops(function, window=...)")
        if len({scorer.bands for scorer in self.scorers}) > 1:
            raise SlidewinError("the scorers of one scan must all take the same bands: grey, colour or more")
        check_whole("stride", self.stride, 1, limits.MAX_WINDOW_SIDE)
        check_number("scale_step", self.scale_step, 1.001, 1000)
        check_number("threshold", self.threshold, -math.inf)
        if not callable(self.merge):
            check_choice("merge", self.merge, merging.METHODS)
        check_pair("padding", self.padding, 0, limits.MAX_WINDOW_SIDE)
        self._scale_ranges()
        self.reading.check()

    @property
    def reading(self) -> Reading:
        """How images are turned into the bytes that the scorers expect."""
        return Reading(self.scorers[0].bands, self.value_ranges, self.bands)

    @property
    def scorers(self) -> list[Scorer]:
        return list(self.scorer) if isinstance(self.scorer, Sequence) else [self.scorer]

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(scorer.label for scorer in self.scorers))

    def levels(self, size_wh: Size) -> list[Level]:
        """The levels that an image of this size gets, each with its `scale`, `size` and number of `windows`.

        >>> from slidewin import Crops
        >>> scan = Scan(Crops(len, window=(20, 40)), stride=2, scale_step=1.25)
        >>> [level.windows for level in scan.levels((384, 256))]
        [19947, 11952, 7182, 4094, 2277, 1242, 574, 248, 46]
        """
        windows = [scorer.window for scorer in self.scorers]
        size, padding = check_pair("size_wh", size_wh, 1), check_pair("padding", self.padding, 0)
        return lay_levels(size, windows, self._scale_ranges(), self.scale_step, int(self.stride), padding)

    def detect(self, image: NDArray[np.uint8], threshold: float) -> Detections:
        """The objects that score `threshold` or more in an `(h, w)` grey or `(h, w, 3)` RGB image."""
        return self.merged(self.windows(image, threshold), threshold).clipped((image.shape[1], image.shape[0]))

    def windows(self, image: NDArray[np.uint8], threshold: float) -> Detections:
        """Every window that the scorers accept, neither merged nor clipped to the image."""
        source = ArraySource(to_planes(image, self.scorers[0].bands))
        return self.windows_on(source, tuple(self.levels(source.size)), threshold)

    def windows_on(self, source: ArraySource, levels: tuple[Level, ...], threshold: float) -> Detections:
        """`windows`, for these levels or parts of levels."""
        scorers, shape = self.scorers, (source.bands, *source.size[::-1])
        plan = _plan_sweep(shape, levels, tuple(scorer.window for scorer in scorers), get_threads(), source.origin)
        steps = np.tile(np.divide(source.size, np.reshape([level.size for level in levels], (-1, 2))), 2)
        parts = [
            Detections(
                (np.tile(hits.corners, 2) + self._object(scorer) + hits.moves) * steps[hits.levels],
                hits.scores,
                scorer.label,
            )
            for scorer, hits in zip(scorers, sweep(source, plan, scorers, threshold), strict=True)
        ]
        return parts[0] if len(parts) == 1 else Detections.concatenate(parts)

    def merged(self, windows: Detections, threshold: float) -> Detections:
        """The objects that these windows show, if they score `threshold` or more."""
        if self.merge == "vote":  # A sparser scan has fewer windows on each object, so each counts for more.
            found = merging.vote(windows, weight=self.stride**2 * math.log(self.scale_step) / math.log(1.1))
        else:
            found = (self.merge if callable(self.merge) else merging.METHODS[self.merge])(windows)
        return found[found.scores >= threshold]

    def _object(self, scorer: Scorer) -> tuple[float, float, float, float]:
        """The reported box within a window."""
        sides: Any = [self.margin] if np.ndim(self.margin) == 0 else self.margin
        if len(sides) not in (1, 2, 4):
            raise SlidewinError(f"margin={self.margin!r} is not usable; give 1, 2 or 4 numbers")
        left, top, right, bottom = [check_number("margin", side, 0) for side in sides] * (4 // len(sides))
        width, height = scorer.window
        if left + right >= width or top + bottom >= height:
            raise SlidewinError(f"margin={self.margin!r} leaves nothing of a {width}×{height} window")
        return left, top, width - right, height - bottom

    def _scale_ranges(self) -> list[tuple[float, float]]:
        """For each scorer, the lowest and highest scale at which its objects have a wanted size."""
        zoom = 1 if self.zoom is None else check_number("zoom", self.zoom, 0.001, 1000)
        firsts = [1.0] * len(self.scorers) if self.first_scales is None else self.first_scales
        if len(firsts) != len(self.scorers):
            raise SlidewinError(f"first_scales={firsts!r} is not usable; give one for each scorer")
        ranges = []
        for scorer, first in zip(self.scorers, firsts, strict=True):
            finest = check_number("first_scales", first, 0.001) / zoom
            left, top, right, bottom = self._object(scorer)
            sides = right - left, bottom - top
            high = math.inf if self.max_size is None else min(_scales("max_size", self.max_size, sides))
            low = None if self.min_size is None else max(_scales("min_size", self.min_size, sides))
            if low is not None and low > high:
                raise SlidewinError(
                    f"no object shaped like {sides[0]:g}×{sides[1]:g} lies between "
                    f"min_size={self.min_size!r} and max_size={self.max_size!r}"
                )
            if self.zoom is None:
                finest = min(finest, high) if low is None else low
            ranges.append((max(low or 0, finest), high))
        return ranges


def _scales(name: str, size: Any, sides: tuple[float, float]) -> list[float]:
    """The scales at which an object with these sides has `size`: in its longer side, or in each."""
    if isinstance(size, Real) or np.shape(size) != (2,):
        return [check_number(name, size, 1) / max(sides)]
    return [check_number(name, wanted, 1) / side for wanted, side in zip(size, sides, strict=True)]

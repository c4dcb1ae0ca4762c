"""Templates as a `Detector`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.core.detections import Detections, falling_order
from slidewin.core.errors import SlidewinError, check_number
from slidewin.core.matches import Matches, outlines_of
from slidewin.core.pixels import to_planes
from slidewin.core.source import ArraySource
from slidewin.detection import clusters
from slidewin.matching.pattern import Mask, Pattern
from slidewin.matching.refining import SCORE
from slidewin.matching.search import PatternSearch
from slidewin.models.correlation import Correlation, centred

_SAME_PLACE = 0.7  # The IoU from which matches of two templates are one object.
_SNAP = 0.1  # A match this near to whole pixels lies on them.
_SNAP_DEGREES = 0.3  # An upright match is at 0 degrees, and not at 359.9.
_PROBES = (np.mgrid[:8, :8].reshape(2, -1) + 0.5) / 8  # Points of a template, to measure overlap by.
_BLOCKS = 4  # Along each side. Somewhere in an ordinary photo, clutter matches that much of any template.
_PLAIN_SIDE = 32  # In pixels. Shrunk to half of that, one icon in ten scores 0.8 to 0.9 on letters.


class Matcher:
    """Finds named `(pixels, mask)` templates, whose pixels are grey or RGB. See `match` for the rest."""

    def __init__(
        self,
        templates: Mapping[str, tuple[NDArray[np.uint8], Mask]],
        scales: Any,
        angles: Any,
        exhaustive: bool,
        iou: float,
    ) -> None:
        self.classes, self._iou = tuple(templates), check_number("iou", iou, 0, 1)
        low, high = self._angles = _range("angles", angles, -720, 720)
        self._bounds = np.array([np.log(_range("scales", scales, 0.01, 100)), np.radians([low, min(high, low + 360)])])
        self._templates, self._exhaustive = templates, bool(exhaustive)
        self._searches: dict[tuple[str, int], PatternSearch] = {}
        smallest = math.exp(self._bounds[0, 0])
        self.threshold = max(_default_threshold(name, *template, smallest) for name, template in templates.items())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_searches": {}}

    @property
    def reach(self) -> float:
        """The longest that a match's box can be."""
        return float(max(math.hypot(*mask.shape) for _, mask in self._templates.values()) * np.exp(self._bounds[0, 1]))

    def detect(self, image: NDArray[np.uint8], threshold: float) -> Matches:
        """The matches that score `threshold` or more in an `(h, w)` grey or `(h, w, 3)` RGB image."""
        sources, parts = dict[int, ArraySource](), []
        for number, (name, (pixels, mask)) in enumerate(self._templates.items()):
            bands = 3 if image.ndim == pixels.ndim == 3 else 1
            if bands not in sources:
                sources[bands] = ArraySource(to_planes(image, bands))
            if (name, bands) not in self._searches:
                _check_pattern(name, planes := to_planes(pixels, bands), mask)
                self._searches[name, bands] = PatternSearch(Pattern(planes, mask), self._bounds, self._exhaustive)
            found = self._searches[name, bands].run(sources[bands], threshold)
            parts.append(np.column_stack([found, np.tile([*mask.shape[::-1], number], (len(found), 1))]))
        rows = np.concatenate(parts)
        x, y, log_scale, angle, scores, width, height, numbers = rows[falling_order(rows[:, SCORE])].T
        low, high = self._angles
        degrees = ((np.degrees(angle) - low + _SNAP_DEGREES) % 360 + low - _SNAP_DEGREES).clip(low, high)
        poses = np.column_stack([x, y, np.exp(log_scale), degrees.round(5) + 0.0, width, height])
        outlines = outlines_of(poses)
        boxes = np.hstack([outlines.min(axis=1), outlines.max(axis=1)])
        on_pixels = (np.abs(boxes - boxes.round()) < _SNAP).all(axis=1)
        boxes[on_pixels] = boxes[on_pixels].round()
        matches = Matches.of(Detections.from_ids(boxes, scores, numbers, self.classes), poses)
        matches = matches[_unsuppressed(matches, self._iou)]
        return matches.with_boxes(np.clip(matches.boxes, 0, image.shape[1::-1] * 2))


def _range(name: str, value: Any, low: float, high: float) -> tuple[float, float]:
    ends = list(value) if np.ndim(value) else [value, value]
    if len(ends) != 2 or check_number(name, ends[0], low, high) > check_number(name, ends[1], low, high):
        raise SlidewinError(f"{name}={value!r} is not usable; give one number, or the lowest and then the highest")
    return float(ends[0]), float(ends[1])


def _check_pattern(name: str, planes: NDArray[np.uint8], mask: Mask) -> None:
    try:
        Correlation(planes, mask, name)
    except SlidewinError as error:
        raise SlidewinError(f"cannot match {name}: {error}") from error


def _default_threshold(name: str, pixels: NDArray[np.uint8], mask: Mask, smallest: float) -> float:
    """0.8, or more for a template that is mostly a blob, an edge or a slope, or is tiny at the smallest scale."""
    _check_pattern(name, planes := to_planes(pixels, None), mask)
    rows, columns = (np.arange(side) * _BLOCKS // side for side in mask.shape)
    blocks, values = (rows[:, None] * _BLOCKS + columns)[mask], centred(planes, mask)[:, mask]
    coarse = sum((np.bincount(blocks, band) ** 2 / np.bincount(blocks).clip(min=1)).sum() for band in values)
    octaves_lost = math.log2(min(_PLAIN_SIDE / math.sqrt(mask.sum()), 1) / smallest)
    floor = 0.8 + 0.1 * min(max(octaves_lost, 0), 1)
    return round(min(max(math.sqrt(coarse / (values**2).sum()) + 0.1, floor), 0.97), 2)


def _unsuppressed(matches: Matches, iou: float) -> NDArray[np.bool_]:
    """Greedy suppression by the overlap of the turned outlines, as the boxes of slanted neighbours overlap too."""
    alive, (x, y, scale, angle, width, height) = np.zeros(len(matches), np.bool_), matches.poses.T
    # Repeats of one match go first, which leaves few pairs.
    alive[np.unique(np.column_stack([matches.boxes.round(), matches.class_ids]), axis=0, return_index=True)[1]] = True
    rows = np.flatnonzero(alive)
    pairs = np.sort(rows[clusters.touching(matches.boxes[rows], np.zeros(len(rows), np.int32))], axis=1)
    pairs = pairs[np.argsort(pairs[:, 0], kind="stable")]
    centres, frames, areas = x + 1j * y, scale * np.exp(-1j * np.radians(angle)), scale**2 * width * height
    for part in np.split(pairs, np.flatnonzero(np.diff(pairs[:, 0])) + 1) if len(pairs) else ():
        if alive[best := part[0, 0]]:
            others = part[alive[part[:, 1]], 1][:, None]
            probes = centres[others] + frames[others] * (
                (_PROBES[0] - 0.5) * width[others] + 1j * (_PROBES[1] - 0.5) * height[others]
            )
            local, others = (probes - centres[best]) / frames[best], others[:, 0]
            shared = ((abs(local.real) < width[best] / 2) & (abs(local.imag) < height[best] / 2)).mean(axis=1) * areas[
                others
            ]
            most = np.where(matches.class_ids[others] == matches.class_ids[best], iou, max(iou, _SAME_PLACE))
            alive[others] = shared <= most * (areas[best] + areas[others] - shared)
    return alive

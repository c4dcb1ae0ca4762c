"""Runs each kind of detector on the parts of an image, and joins what they find.

A scan and a tiling keep the grids that the whole image would get, so the parts leave no trace in their results.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from slidewin.core.boxes import iou
from slidewin.core.detections import Detections
from slidewin.core.protocols import Detector
from slidewin.core.source import ArraySource, octave_of
from slidewin.detection import clusters, seams
from slidewin.detection.parts import Box, Layer, Part
from slidewin.detection.pyramid import Level
from slidewin.detection.scan import Scan
from slidewin.detection.tiles import Size
from slidewin.detection.tiling import Tiling

Found = list[Detections]
"""What one part gives."""
Colour = NDArray[np.uint8]

_BLOCK = 2048, 512  # Level pixels that are scanned, or skipped, together.
_MERGED_AT_ONCE = 500_000  # Windows.
_CONTEXT = 3  # A window can affect an object within this many times its size.
_REACH = 512  # The longest object of a detector that does not say.
_DOUBT = 32  # Two parts may disagree by this much about where an object's centre is.


class Division(Protocol):
    """A detector's work on an image of one size."""

    layers: Sequence[Layer]
    margin: int
    bands: int | None
    """What `to_planes` should make."""
    blends: bool

    def run(self, source: ArraySource, part: Part, blank: Colour, threshold: float) -> Found:
        """Detect in a part's view, but not where all is the `(bands, 1, 1)` colour `blank`."""

    def join(self, parts: Sequence[Part], found: Callable[[int], Found], threshold: float) -> Detections:
        """The image's objects, given what the part with each index gave. A skipped part gave an empty list."""


def divide(detector: Detector, size: Size) -> Division:
    if isinstance(detector, Scan):
        return _ScanDivision(detector, size)
    return _TilingDivision(detector, size) if isinstance(detector, Tiling) else _Overlapping(detector, size)


class _ScanDivision:
    """Each part gives its raw windows. If they are many, they are merged a core at a time, with those around it."""

    margin, blends = 0, True

    def __init__(self, scan: Scan, size: Size) -> None:
        self._scan, self._size, self._levels, self.bands = scan, size, scan.levels(size), scan.scorers[0].bands
        extent = max(each.window[0] for each in scan.scorers), max(each.window[1] for each in scan.scorers)
        self.layers: Sequence[Layer] = [
            Layer(level.size, level.octave, *_starts(level), extent) for level in self._levels
        ]

    def run(self, source: ArraySource, part: Part, blank: Colour, threshold: float) -> Found:
        blocks = tuple(
            _block(level, columns, rows)
            for level, layer in zip(self._levels, self.layers, strict=True)
            for columns, rows in _blocks(*layer.owned(self._size, part), level.stride)
            if not source.is_all(blank, level.size, layer.hull(columns, rows))
        )
        return [self._scan.windows_on(source, blocks, threshold)]

    def join(self, parts: Sequence[Part], found: Callable[[int], Found], threshold: float) -> Detections:
        windows = functools.lru_cache(maxsize=16)(lambda index: self._named(found(index)))
        every = map(windows, range(len(parts)))
        hulls, counts = zip(*((_hull(_surroundings(each)), len(each)) for each in every), strict=True)
        cores = (
            [part.core for part in parts if part.octave == 0]
            if sum(counts) > _MERGED_AT_ONCE
            else [(0, 0, *self._size)]
        )
        objects = []
        for core in (_open_core(each, self._size) for each in cores):
            near = (windows(index) for index in np.flatnonzero(_touch(np.array(hulls), core)).tolist())
            own = self._named([each[_touch(_surroundings(each), core)] for each in near])
            left, top, right, _ = own.boxes.T  # Equal scores get the order of a whole image: by size, row and column.
            merged = self._scan.merged(own[np.lexsort((left, top, (right - left).round(3), -own.scores))], threshold)
            objects.append(merged[_inside(merged.centres, core)])
        return self._named(objects).clipped(self._size)

    def _named(self, parts: Found) -> Detections:
        return Detections.concatenate([Detections.from_ids((), (), (), self._scan.classes), *parts])


class _TilingDivision:
    """Each part gives the boxes of each of its tiles."""

    margin = 0
    bands: int | None = 3

    def __init__(self, tiling: Tiling, size: Size) -> None:
        self._tiling, self._size, self.blends = tiling, size, tiling.network.blends
        self.layers: Sequence[Layer] = [
            Layer(grid.size, octave_of(size, grid.size), grid.xs, grid.ys, grid.tile) for grid in tiling.passes(size)
        ]

    def run(self, source: ArraySource, part: Part, blank: Colour, threshold: float) -> Found:
        found = []
        for layer in self.layers:
            columns, rows = layer.owned(self._size, part)
            boxes = [list(layer.hull(range(x, x + 1), range(y, y + 1))) for y in rows for x in columns]
            wanted = [not source.is_all(blank, layer.size, box) for box in boxes]
            shown = list(itertools.compress(boxes, wanted))
            results = iter(self._tiling.run(source, layer.size, shown, threshold, layer is self.layers[0]))
            found += [next(results) if each else Detections() for each in wanted]
        return found

    def join(self, parts: Sequence[Part], found: Callable[[int], Found], threshold: float) -> Detections:
        nothing = Detections.from_ids((), (), (), self._tiling.classes)
        tiles = [[nothing] * (len(layer.xs) * len(layer.ys)) for layer in self.layers]
        for index, part in enumerate(parts):
            results = iter(found(index))
            for layer, own in zip(self.layers, tiles, strict=True):
                columns, rows = layer.owned(self._size, part)
                for row, column in itertools.product(rows, columns):
                    own[row * len(layer.xs) + column] = next(results, None) or nothing
        return self._tiling.merged(self._size, list(itertools.chain(*tiles)), threshold)


class _Overlapping:
    """Any other detector sees each core with a margin that holds its objects, and keeps those centred in the core."""

    layers: Sequence[Layer] = ()
    blends = True

    def __init__(self, detector: Detector, size: Size) -> None:
        self._detector, self._size = detector, size
        self.bands: int | None = getattr(getattr(detector, "reading", None), "bands", None)
        self.margin = math.ceil(getattr(detector, "reach", _REACH) / 2) + 2 * _DOUBT

    def run(self, source: ArraySource, part: Part, blank: Colour, threshold: float) -> Found:
        planes = source.octave(0)
        image = planes[0] if len(planes) == 1 else np.ascontiguousarray(planes.transpose(1, 2, 0))
        found = self._detector.detect(image, threshold).moved(*source.origin)
        return [found[_inside(found.centres, _open_core(part.core, self._size) + np.multiply((-1, -1, 1, 1), _DOUBT))]]

    def join(self, parts: Sequence[Part], found: Callable[[int], Found], threshold: float) -> Detections:
        results = [each for index in range(len(parts)) for each in found(index)]
        results = results or [self._detector.detect(np.zeros((1, 1), np.uint8), math.inf)[:0]]  # Of its own type.
        every = type(results[0]).concatenate(results)
        owners = np.repeat(np.arange(len(results)), [len(each) for each in results])
        owners = owners[np.argsort(-np.concatenate([each.scores for each in results]), kind="stable")]
        better, worse = clusters.touching(every.boxes, every.class_ids, groups=owners).T
        return every[
            np.setdiff1d(np.arange(len(every)), worse[iou(every.boxes[better], every.boxes[worse]) > seams.SAME])
        ]


def _starts(level: Level) -> tuple[range, range]:
    (x, y), (columns, rows) = level.corner(0), map(max, zip(*level.grids, strict=True))
    return range(x, x + columns * level.stride, level.stride), range(y, y + rows * level.stride, level.stride)


def _blocks(columns: range, rows: range, stride: int) -> Iterator[tuple[range, range]]:
    def split(whole: range, most: int) -> list[range]:
        count = min(-(-len(whole) * stride // most), len(whole))
        return [whole[len(whole) * index // count : len(whole) * (index + 1) // count] for index in range(count)]

    return itertools.product(split(columns, _BLOCK[0]), split(rows, _BLOCK[1]))


def _block(level: Level, columns: range, rows: range) -> Level:
    """The part of a level that has these windows."""
    grids = ((min(wide, columns.stop) - columns.start, min(tall, rows.stop) - rows.start) for wide, tall in level.grids)
    return level._replace(
        first=(columns.start, rows.start), grids=tuple(each if min(each) > 0 else (0, 0) for each in grids)
    )


def _open_core(core: Box, size: Size) -> NDArray[np.float64]:
    """A core that goes on for ever past the image's border, where a box may be centred too."""
    return np.where(np.equal(core, (0, 0, *size)), (-np.inf, -np.inf, np.inf, np.inf), core)


def _surroundings(windows: Detections) -> NDArray[np.float64]:
    reach = _CONTEXT * (windows.boxes[:, 2:] - windows.boxes[:, :2])
    return np.asarray(windows.boxes + np.hstack([-reach, reach]))


def _hull(boxes: NDArray[np.float64]) -> list[float]:
    return [*boxes[:, :2].min(axis=0, initial=np.inf), *boxes[:, 2:].max(axis=0, initial=-np.inf)]


def _touch(boxes: NDArray[np.float64], box: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.asarray(((boxes[:, :2] < box[2:]) & (boxes[:, 2:] > box[:2])).all(axis=1))


def _inside(points: NDArray[np.float64], box: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.asarray(((points >= box[:2]) & (points < box[2:])).all(axis=1))

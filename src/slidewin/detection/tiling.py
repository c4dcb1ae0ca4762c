"""The tiling driver: makes a `Detector` for images of any size of a `Network`."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from slidewin.core import limits
from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError, check_choice, check_number, check_pair
from slidewin.core.pixels import Reading, to_planes
from slidewin.core.protocols import Network, Source
from slidewin.core.source import ArraySource
from slidewin.core.threads import parallel_map, spare_threads
from slidewin.detection import merging, seams
from slidewin.detection.coarse import add_coarse
from slidewin.detection.tiles import Grid, Size, region_grid, shared_pixels, tile_grid

MERGES = ("seams", "nms", "nms-ios", "none")

_TILE_OVERLAP, _REGION_OVERLAP = 0.2, 0.05
# Attention costs the square of a region's area, and memory grows with it. An image that needs seams anyway
# is no slower in smaller regions.
_WHOLE_PIXELS, _REGION_PIXELS = 2_500_000, 1_300_000
_MAX_SHRINK = 8  # An object too large for one pass is then still an eighth of the input in the next.
_MIN_SHRINK = 3  # For a network that takes any size, so that a coarse pass adds a ninth at most.
_MIN_TILE = 16


@dataclass(frozen=True)
class Tiling:
    """Runs a network over an image in parts, and over shrunken copies for large objects, and merges once.

    Args:
        network: what finds objects in one part.
        zoom: how much the image is enlarged first, or "fit" for one pass at the network's input size.
        tile: the pixels of the zoomed image that make one input, as one number or `(width, height)`. By
            default the network's own size; a network with one resizes other tiles to it.
        overlap: the least share of a tile that its neighbours show too: 0.2, or with `share` 0.05.
        share: run once over regions of several tiles, where the network allows. True unless `tile` is given.
        coarse: whether to make the passes over shrunken copies.
        merge: "seams"; "nms" or "nms-ios" at 0.5, after dropping the boxes that touch a seam; or "none".
        bands: the bands of an image that are red, green and blue, or the one that is grey, counted from 1.
    """

    network: Network
    _: KW_ONLY
    zoom: float | Literal["fit"] = 1.0
    tile: int | Size | None = None
    overlap: float | None = None
    share: bool | None = None
    coarse: bool = True
    merge: str = "seams"
    bands: Sequence[int] | None = None

    def __post_init__(self) -> None:
        if self.zoom != "fit":
            check_number("zoom", self.zoom, 0.001, 100)
        if self.tile is not None:
            check_pair("tile", self.tile, _MIN_TILE, limits.MAX_TILE_SIDE)
        check_number("overlap", self.overlap or 0, 0, 0.9)
        check_choice("merge", self.merge, MERGES)
        self.reading.check()

    @property
    def reading(self) -> Reading:
        """How images are turned into the bytes that the network expects."""
        return Reading(chosen=self.bands)

    @property
    def threshold(self) -> float:
        return self.network.threshold

    @property
    def classes(self) -> tuple[str, ...]:
        return self.network.classes

    @property
    def shares(self) -> bool:
        """Whether the network runs over regions in place of tiles."""
        return self.network.alignment is not None and (self.tile is None if self.share is None else self.share)

    def passes(self, size_wh: Size) -> list[Grid]:
        """The tiles of each pass over an image of this size, the finest first, each in its own pixels."""
        size, (tile, zoom) = check_pair("size_wh", size_wh, 1), self._tile_and_zoom()
        fit = min(tile[0] / size[0], tile[1] / size[1])
        zooms = [fit if self.zoom == "fit" else zoom * self.zoom]
        while self.coarse and zooms[-1] > fit * (1 + 1e-9):
            zooms.append(zooms[-1] / min(max(zooms[-1] / fit, _MIN_SHRINK if self.shares else 1), _MAX_SHRINK))
        if size[0] * size[1] * zooms[0] ** 2 > limits.level_limit(size):
            raise SlidewinError(f"zoom={self.zoom} makes more than {limits.level_limit(size):,} pixels; lower it")
        return [self._grid((max(round(size[0] * z), 1), max(round(size[1] * z), 1)), tile) for z in zooms]

    def tiles(self, size_wh: Size) -> NDArray[np.float64]:
        """The `(n, 4)` boxes of the finest pass's tiles or regions, in image pixels."""
        grid = self.passes(size_wh)[0]
        return np.asarray(grid.boxes * np.tile(np.divide(size_wh, grid.size), 2))

    def detect(self, image: NDArray[np.uint8], threshold: float) -> Detections:
        """The objects that score `threshold` or more in an `(h, w)` grey or `(h, w, 3)` RGB image."""
        source = ArraySource(to_planes(image, 3))
        grids = self.passes(source.size)
        found = [self.run(source, grid.size, grid.boxes.tolist(), threshold, grid is grids[0]) for grid in grids]
        return self.merged(source.size, list(itertools.chain(*found)), threshold)

    def run(
        self, source: Source, level_size: Size, boxes: list[list[int]], threshold: float, is_finest: bool
    ) -> list[Detections]:
        """What the network finds in these tiles of a pass. Only the tiles in hand are in memory."""
        network, threads = self.network, spare_threads()
        batches = [boxes[first : first + network.batch] for first in range(0, len(boxes), network.batch)]
        # One stream a core beats one stream on all cores, unless there are too few tiles to go round.
        streams = network.concurrent and 2 * len(batches) > threads
        read = functools.partial(source.read, level_size, blend=network.blends or is_finest)
        run = functools.partial(self._run_batch, read, threshold, 1 if streams else threads)
        return list(itertools.chain(*(parallel_map(run, batches) if streams else map(run, batches))))

    def merged(self, size: Size, tiles_found: list[Detections], threshold: float) -> Detections:
        """The objects in an image, from what `run` found in each tile of each pass."""
        grids = self.passes(size)
        names, columns = _columns(grids, tiles_found, threshold)
        scales = [np.tile(np.divide(size, grid.size), 2) for grid in grids]
        if self.merge == "seams":
            found = self._join(grids, columns, scales)
            found = found.subset(found.scores >= threshold)
            return Detections.from_ids(found.boxes, found.scores, found.classes, names).clipped(size)
        parts = []
        for grid, scale, (boxes, scores, classes, tiles) in zip(grids, scales, columns, strict=True):
            kept = (self.merge == "none") | ~grid.cut_sides(boxes, grid.boxes[tiles], seams.MARGIN).any(axis=1)
            parts.append(Detections.from_ids(boxes[kept] * scale, scores[kept], classes[kept], names))
        every = Detections.concatenate(parts).clipped(size)
        if self.merge == "none":
            return every
        return merging.nms(every, iou=0.5) if self.merge == "nms" else merging.nms(every, ios=0.5)

    def _tile_and_zoom(self) -> tuple[Size, float]:
        """The tile in the network's pixels, and how much it is enlarged to get there."""
        own = self.network.input_size
        if self.tile is None:
            return own, 1.0
        width, height = check_pair("tile", self.tile, 1)
        zoom = min(own[0] / width, own[1] / height)
        return (max(round(width * zoom), 1), max(round(height * zoom), 1)), zoom

    def _grid(self, size: Size, tile: Size) -> Grid:
        if self.shares and self.network.alignment:
            shared = shared_pixels(tile, _REGION_OVERLAP if self.overlap is None else self.overlap)
            most = _WHOLE_PIXELS if math.prod(size) <= _WHOLE_PIXELS else _REGION_PIXELS
            area = max(most, (2 * max(shared) + 2 * self.network.alignment) ** 2, 2 * math.prod(tile))
            return region_grid(size, area, shared, self.network.alignment)
        return tile_grid(size, tile, _TILE_OVERLAP if self.overlap is None else self.overlap)

    def _run_batch(
        self, read: Callable[[list[int]], NDArray[np.uint8]], threshold: float, threads: int, boxes: list[list[int]]
    ) -> list[Detections]:
        found = self.network.run([read(box) for box in boxes], threshold, threads)
        return found if self.network.iou is None else [merging.nms(each, self.network.iou) for each in found]

    def _join(
        self, grids: list[Grid], columns: list[seams.TileBoxes], scales: list[NDArray[np.float64]]
    ) -> seams.Objects:
        joined = [seams.join_tiles(*found, grid) for found, grid in zip(columns, grids, strict=True)]
        found, *coarser = (each._replace(boxes=each.boxes * scale) for each, scale in zip(joined, scales, strict=True))
        for index, coarse in enumerate(coarser):
            is_cut = ~grids[index].holds(coarse.boxes / scales[index], seams.MARGIN)
            largest = scales[index][:2] * self._tile_and_zoom()[0]
            found = add_coarse(found, coarse, is_cut, largest, scales[index + 1].max())
        return found


def _columns(grids: list[Grid], results: list[Detections], threshold: float) -> tuple[list[str], list[seams.TileBoxes]]:
    """The class names, and for each grid its tiles' boxes in the grid's pixels."""
    listed = dict.fromkeys(found.names for found in results)
    ids = {name: index for index, name in enumerate(dict.fromkeys(itertools.chain(*listed)))}
    codes = {names: np.array([ids[name] for name in names], np.int32) for names in listed}
    waiting, columns = iter(results), []
    for grid in grids:
        parts = [next(waiting) for _ in range(len(grid.xs) * len(grid.ys))]
        tiles = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        boxes = np.concatenate([part.boxes for part in parts]).clip(0, grid.tile * 2)
        scores = np.concatenate([part.scores for part in parts])
        classes = np.concatenate([codes[part.names][part.class_ids] for part in parts])
        kept = (scores >= threshold) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        columns.append(((boxes + np.tile(grid.boxes[tiles, :2], 2))[kept], scores[kept], classes[kept], tiles[kept]))
    return list(ids), columns

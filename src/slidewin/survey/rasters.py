"""Detects in a raster, a part at a time."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError
from slidewin.core.pixels import to_planes
from slidewin.core.progress import Progress
from slidewin.core.source import ArraySource
from slidewin.core.threads import get_threads
from slidewin.detection.dividing import Found, divide
from slidewin.detection.parts import OCTAVES, Box, Part, lay_parts
from slidewin.io.maps import Georeference
from slidewin.io.rasters import Raster, open_raster, read_georeference
from slidewin.io.regions import Area
from slidewin.survey.journal import Journal, Key, Record
from slidewin.survey.running import Item, Runner, Task, recorded
from slidewin.survey.search import Search

Planes = NDArray[np.uint8]

_VALUES_A_THREAD = 56_000_000  # In the views that are in hand.
_AROUND_REGION = 512  # Pixels that are read beyond a region, for the objects that reach out of it.


@dataclass(frozen=True)
class _FileTask(Task):
    """A part of the first stage."""

    raster: Raster
    part: Part
    blank: Planes

    @property
    def area(self) -> int:
        left, top, right, bottom = self.part.view
        return (right - left) * (bottom - top)

    @property
    def share(self) -> float:
        return self.area * max(len(self.raster.bands), 3) / _VALUES_A_THREAD / get_threads()

    def load(self, search: Search) -> Planes:
        return to_planes(self.raster.read(self.part.view), len(self.blank))

    def finish(self, search: Search, loaded: Planes) -> Record:
        (octave, core, view, is_last), size = self.part, self.raster.size
        source = ArraySource(loaded, size, (view[0] << octave, view[1] << octave), octave)
        if source.is_all(self.blank, size, (0, 0, *size)):
            return Record({})
        division = divide(search.detector, size)
        found = division.run(source, self.part, self.blank, search.threshold)
        if is_last:
            return Record({}, found)
        left, top, right, bottom = _shrunken(np.subtract(core, view[:2] * 2).tolist())
        return Record({}, found, source.shrunken(octave + OCTAVES, division.blends)[:, top:bottom, left:right].copy())


@dataclass(frozen=True)
class _ShrunkenTask(_FileTask):
    """A part of a later stage."""

    pixels: Planes
    carries_pixels = True

    def load(self, search: Search) -> Planes:
        return self.pixels


def find_in_raster(
    search: Search, path: Path, runner: Runner, journal: Journal, file: bytes, progress: Progress
) -> tuple[Detections, Georeference | None]:
    """The objects in a raster. Parts that the journal has under `file` are not done again."""
    raster, where = open_raster(path, search.reading), read_georeference(path)
    search.kept(Detections(), raster.size, where)  # A region that does not suit fails before the work.
    area = search.region and Area.of(search.region, raster.size, where)
    if area and not area.may_touch((0, 0, *raster.size)):
        logging.getLogger(__name__).info("The region lies outside %s.", path)
    division = divide(search.detector, raster.size)
    blank, parts, before = to_planes(raster.blank, division.bands), list[Part](), dict[Key, Part]()

    def is_wanted(part: Part) -> bool:
        around = (np.array(part.view) + np.multiply((-1, -1, 1, 1), _AROUND_REGION)) << part.octave
        if area and not area.may_touch(around.clip(0, raster.size * 2).tolist()):
            return False
        return part.octave > 0 or raster.blocks.span(part.view) is not None

    def entries(stage: dict[Key, Part], before: dict[Key, Part]) -> Iterator[tuple[Key, Item]]:
        for key, part in stage.items():
            if journal.find(key):
                yield key, None
            elif part.octave:
                yield key, _ShrunkenTask(raster, part, blank, _assembled(part.view, before, journal, blank))
            else:
                yield key, _FileTask(raster, part, blank)

    for stage in lay_parts(raster.size, division.layers, division.margin, raster.in_rows):
        wanted = {(file, index): part for index, part in enumerate(stage, len(parts)) if is_wanted(part)}
        title = path.name + (f" at 1/{2 ** stage[0].octave}" if parts else "")
        for done in progress(recorded(journal, runner, entries(wanted, before)), len(wanted), title):
            if isinstance(done.outcome, SlidewinError):
                raise done.outcome
        parts, before = parts + stage, wanted

    def found(index: int) -> Found:
        return list(journal.record(row).found) if (row := journal.find((file, index))) else []

    return search.kept(division.join(parts, found, search.threshold), raster.size, where), where


def _shrunken(box: Box) -> tuple[int, ...]:
    """Where a core lies in the next stage's image."""
    return tuple(math.ceil(side / 2**OCTAVES) for side in box)


def _assembled(view: Box, before: dict[Key, Part], journal: Journal, blank: Planes) -> Planes:
    """A view's pixels, from the pieces that the stage before made."""
    planes = np.tile(blank, (1, view[3] - view[1], view[2] - view[0]))
    for key, part in before.items():
        box = _shrunken(part.core)
        (left, top), (right, bottom) = map(max, box[:2], view[:2]), map(min, box[2:], view[2:])
        if left < right and top < bottom and (piece := journal.planes(journal.find(key) or 0)) is not None:
            shared = piece[:, top - box[1] : bottom - box[1], left - box[0] : right - box[0]]
            planes[:, top - view[1] : bottom - view[1], left - view[0] : right - view[0]] = shared
    return planes

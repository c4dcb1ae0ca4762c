"""Detects in single images of any kind."""

import contextlib
import functools
import itertools
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError
from slidewin.core.progress import Progress, silently
from slidewin.detection.parts import WHOLE_PIXELS
from slidewin.io.headers import Header, area_of, raster_place, read_header
from slidewin.io.images import ImageLike, read_image
from slidewin.io.videos import is_video
from slidewin.survey.journal import Journal, Record
from slidewin.survey.pictures import Picture
from slidewin.survey.rasters import find_in_raster
from slidewin.survey.running import Runner, Task, run_here
from slidewin.survey.search import Search


@dataclass(frozen=True)
class PixelsTask(Task):
    """An image in memory, such as a frame. Its `notes` are passed on."""

    pixels: Any
    notes: dict[str, Any]
    carries_pixels = True

    @property
    def area(self) -> int:
        return area_of(self.pixels)

    def load(self, search: Search) -> Any:
        return read_image(self.pixels, search.reading)

    def finish(self, search: Search, loaded: Any) -> Record:
        return Record(self.notes | {"size": loaded.shape[1::-1]}, [search.in_pixels(loaded)])


@dataclass(frozen=True)
class FileTask(Task):
    """A photo or a raster, which it also draws if it has a `picture`."""

    path: Path
    header: Header
    notes: dict[str, Any]
    picture: Picture | None = None

    @property
    def is_large(self) -> bool:
        """Whether its parts are worth sharing out."""
        return self.header.is_raster and self.area > WHOLE_PIXELS

    @property
    def area(self) -> int:
        return math.prod(self.header.size)

    def load(self, search: Search) -> Any:
        return None if self.header.is_raster else read_image(self.path, search.reading)

    def finish(self, search: Search, loaded: Any) -> Record:
        if loaded is None:
            with Journal(None) as journal:
                return self.in_parts(search, functools.partial(run_here, search), journal, b"", silently)
        found, size = search.in_pixels(loaded), loaded.shape[1::-1]
        drawn = self.picture and self.picture.of_photo(search, loaded, found)
        return Record(self.notes | {"size": size, "place": self.header.place, "drawn": drawn}, [found])

    def in_parts(self, search: Search, runner: Runner, journal: Journal, file: bytes, progress: Progress) -> Record:
        """A raster's record. See `find_in_raster`."""
        found, where = find_in_raster(search, self.path, runner, journal, file, progress)
        size, place = self.header.size, raster_place(where, self.header)
        drawn = self.picture and self.picture.of_raster(search, self.path, found)
        return Record(self.notes | {"size": size, "place": place, "where": where, "drawn": drawn}, [found])


@contextlib.contextmanager
def runner_for(search: Search, client: Any) -> Iterator[Runner]:
    """Dask is imported only if there is a client."""
    if client is None:
        yield functools.partial(run_here, search)
        return
    from slidewin.survey.cluster import on_cluster

    with on_cluster(search, client) as runner:
        yield runner


def find(search: Search, image: ImageLike) -> tuple[tuple[int, int], Detections]:
    """An image's size, and what is found in it."""
    task = _task(image, False)
    notes, (found,), _ = task.finish(search, task.load(search))
    return notes["size"], found


def find_all(search: Search, images: Iterable[ImageLike], client: Any) -> Iterator[Detections]:
    """What is found in each image. The first that cannot be read raises its error, in its turn."""

    def tasks() -> Iterator[Task | SlidewinError]:
        for image in images:
            try:
                may_change = isinstance(image, np.ndarray) and not isinstance(images, Sequence)  # As a camera's buffer.
                yield _task(np.array(image) if may_change else image, client is not None)
            except SlidewinError as error:
                yield error

    with runner_for(search, client) as runner:
        for is_large, group in itertools.groupby(tasks(), lambda task: isinstance(task, FileTask) and task.is_large):
            for outcome in (_alone(search, task, runner) for task in group) if is_large else runner(group):
                if isinstance(outcome, SlidewinError):
                    raise outcome
                yield from outcome.found if outcome else ()


def _alone(search: Search, task: Any, runner: Runner) -> Record:
    with Journal(None) as journal:
        record: Record = task.in_parts(search, runner, journal, b"", silently)
    return record


def _task(image: ImageLike, is_remote: bool) -> Task:
    if not isinstance(image, str | os.PathLike):
        return PixelsTask(image, {})
    if is_video(path := Path(image)):
        raise SlidewinError(f"{image} is a video; `for result in Survey(model, video)` gives each frame's detections")
    return FileTask(path.absolute() if is_remote else path, read_header(path), {})

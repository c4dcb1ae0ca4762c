"""Goes through a list of photos, rasters and videos, and does nothing that a journal already holds."""

import hashlib
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from slidewin.core.errors import SlidewinError
from slidewin.core.progress import Progress
from slidewin.io import tiffs, videos
from slidewin.io.files import RunError, stamp
from slidewin.io.folders import OnError
from slidewin.io.headers import read_header
from slidewin.io.maps import Georeference
from slidewin.io.results import Place, Result
from slidewin.survey.finding import FileTask, PixelsTask
from slidewin.survey.journal import WHOLE, Journal, Key, Record
from slidewin.survey.pictures import Picture
from slidewin.survey.running import Done, Item, Runner, recorded
from slidewin.survey.search import Search


class Input(NamedTuple):
    name: str
    """As the user gave it."""
    path: Path
    picture: Picture | None


class _Planned(NamedTuple):
    input: Input
    key: Key
    item: Item
    """None if the journal has it, or if it is a video."""


@dataclass(frozen=True)
class Collection:
    """One run. `settings` is a digest of its search."""

    search: Search
    settings: bytes
    every: int
    runner: Runner
    journal: Journal
    on_error: OnError
    progress: Progress

    def results(self, inputs: Iterable[Input], count: int) -> Iterator[tuple[int, Result]]:
        """Each result in order, with its row in the journal."""
        for name, parts in self.progress(self._files(inputs), count, "Detecting"):
            try:
                for _, row, outcome in parts:
                    if isinstance(outcome, SlidewinError):
                        raise outcome
                    yield row, as_result(outcome)
            except RunError:
                raise
            except SlidewinError as error:
                self.on_error(error if name in str(error) else SlidewinError(f"{name}: {error}"))

    def _files(self, inputs: Iterable[Input]) -> Iterator[tuple[str, Iterable[Done]]]:
        """Runs of photos go through the runner together. Each video or large raster has it to itself."""

        def method(planned: _Planned) -> object:
            if videos.is_video(planned.input.name):
                return self._video
            return self._raster if isinstance(planned.item, FileTask) and planned.item.is_large else None

        for own, group in itertools.groupby(map(self._planned, inputs), method):
            yield from ((each.input.name, own(each)) for each in group) if callable(own) else self._photos(group)

    def _planned(self, each: Input) -> _Planned:
        files = [each.path, *(tiffs.sidecars(each.path) if each.path.suffix.lower() in tiffs.SUFFIXES else ())]
        version = repr((each.name, list(map(stamp, files)), videos.is_video(each.name) and self.every))
        key = self.settings + hashlib.sha256(version.encode()).digest()[:16], WHOLE
        if videos.is_video(each.name) or self._is_done(key, each.picture):
            return _Planned(each, key, None)
        try:
            return _Planned(
                each, key, FileTask(each.path, read_header(each.path, True), {"image": each.name}, each.picture)
            )
        except SlidewinError as error:
            return _Planned(each, key, error)

    def _is_done(self, key: Key, picture: Picture | None) -> bool:
        row = self.journal.find(key)
        return row is not None and (picture is None or self.journal.record(row).notes["drawn"] == picture.mark())

    def _photos(self, group: Iterable[_Planned]) -> Iterator[tuple[str, Iterable[Done]]]:
        names: deque[str] = deque()

        def entries() -> Iterator[tuple[Key, Item]]:
            for each, key, item in group:
                names.append(each.name)
                yield key, item

        return ((names.popleft(), [done]) for done in recorded(self.journal, self.runner, entries()))

    def _raster(self, planned: _Planned) -> Iterator[Done]:
        _, key, task = planned
        assert isinstance(task, FileTask)
        record = task.in_parts(self.search, self.runner, self.journal, key[0], self.progress)
        row = self.journal.put(key, record)
        self.journal.forget_parts(key[0])
        yield Done(key, row, record)

    def _video(self, planned: _Planned) -> Iterator[Done]:
        """A video that is damaged keeps the frames before the damage."""
        each, key, _ = planned
        row, rows, damage = self.journal.find(key), list[int](), None
        if row:
            entries: Iterable[tuple[Key, Item]] = (
                ((key[0], index), None) for index in range(self.journal.record(row).notes["frames"])
            )
        else:
            entries = self._frames(each, key[0])
        total = -(-videos.count_frames(each.path) // self.every)
        for done in self.progress(recorded(self.journal, self.runner, entries), total, each.path.name):
            if done.row is None:
                damage = done
                break
            rows.append(done.row)
            yield done
        if rows and not self._is_done(key, each.picture):
            drawn = each.picture and self._draw_video(each, each.picture, rows)
            if damage is None:
                self.journal.put(key, Record({"frames": len(rows), "drawn": drawn}))
        yield from filter(None, [damage])

    def _frames(self, each: Input, file: bytes) -> Iterator[tuple[Key, Item]]:
        try:
            for index, frame in enumerate(itertools.islice(videos.read_frames(each.path), 0, None, self.every)):
                notes = {"image": each.name, "frame": frame.number, "time": frame.time}
                yield (file, index), None if self.journal.find((file, index)) else PixelsTask(frame.pixels(), notes)
        except SlidewinError as error:
            yield (file, WHOLE), error

    def _draw_video(self, each: Input, picture: Picture, rows: Sequence[int]) -> list[object]:
        found = (
            self.journal.record(row).found[0] for row in self.progress(rows, len(rows), f"Drawing {each.path.name}")
        )
        return picture.of_video(self.search, each.path, self.every, found)


def as_result(record: Record) -> Result:
    notes, where = record.notes, record.notes.get("where")
    return Result(
        notes["image"],
        tuple(notes["size"]),
        record.found[0],
        notes.get("frame"),
        notes.get("time"),
        Place(*notes.get("place", ())),
        where and Georeference(tuple(where[0]), where[1]),
    )

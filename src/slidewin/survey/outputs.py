"""The files that a survey writes at its end."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from slidewin.core.errors import SlidewinError, need
from slidewin.io import counts, results, tiffs
from slidewin.io.coco_results import CocoIds
from slidewin.io.files import writing_text
from slidewin.io.headers import read_header
from slidewin.io.rasters import read_georeference
from slidewin.io.results import Result, Writer
from slidewin.io.videos import is_video

_FEW_CLASSES = 20
_COUNTS = {".csv": counts.write_counts_csv, ".geojson": counts.write_counts_geojson}


class Outputs:
    """Checks all that it can before any work is done."""

    def __init__(
        self,
        names: Sequence[str],
        classes: Sequence[str],
        boxes: Path | None,
        table: Path | None,
        coco_ids: Path | None,
    ) -> None:
        self._classes, self._boxes, self._table = classes, boxes, table
        self._frames = any(map(is_video, names))
        for path in filter(None, (boxes, table)):
            if path.is_dir():
                raise SlidewinError(f"cannot write {path}: it is a folder")
        if table and table.suffix.lower() not in _COUNTS:
            raise SlidewinError(
                f"cannot tell a format for the counts from the name {table}; end it with .csv or .geojson"
            )
        if boxes and table and boxes.resolve() == table.resolve():
            raise SlidewinError(f"the boxes and the counts would both go to {table}; choose two names")
        is_coco = boxes is not None and boxes.name.lower().endswith(".coco.json")
        if coco_ids and not is_coco:
            raise SlidewinError("--coco-ids needs an output whose name ends in .coco.json")
        if is_coco and self._frames:
            raise SlidewinError("COCO results have no place for a video's frames; write .csv or .json")
        self._write: Writer | None = results.writer_for(boxes) if boxes else None
        if is_coco:
            self._write = (ids := CocoIds(classes, coco_ids)).write
            for name in filter(os.path.exists, names):
                ids.claim(name)
        if self._write is results.write_csv:
            self._write = functools.partial(results.write_csv, frames=self._frames)
        for name in names if self._write is results.write_geojson else ():
            _check_on_map(name)

    def write(self, every: Callable[[], Iterable[Result]], seen: Iterable[str]) -> None:
        """`every` gives the results anew, and `seen` are the classes that occur. Both files change, or none."""
        seen = set(seen)
        listed = [name for name in self._classes if name in seen or len(self._classes) <= _FEW_CLASSES]
        with contextlib.ExitStack() as stack:
            if self._boxes and self._write:
                self._write(every(), file := stack.enter_context(writing_text(self._boxes, sole_writer=True)))
                file.flush()
            if self._table:
                file = stack.enter_context(writing_text(self._table, sole_writer=not self._boxes))
                _COUNTS[self._table.suffix.lower()](every(), file, [*listed, *sorted(seen - {*listed})], self._frames)


def _check_on_map(name: str) -> None:
    try:
        is_raster = not is_video(name) and read_header(Path(name)).is_raster
        where = read_georeference(Path(name)) if is_raster else None
    except SlidewinError:  # The run will name it, and go on.
        return
    if not is_raster and name.lower().endswith(tiffs.SUFFIXES):
        need("rasterio", extra="geo")
    results.check_on_map(name, where)

"""Makes the page on which a reader checks results. Its markup, style and script are in `page/`."""

import base64
import hashlib
import io
import itertools
import json
import logging
import math
import os
import string
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from slidewin.core import limits
from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError, check_number
from slidewin.core.pixels import Reading
from slidewin.core.progress import Progress, silently
from slidewin.core.threads import parallel_stream
from slidewin.io import counts, videos
from slidewin.io.drawing import COLOURS
from slidewin.io.files import writing_text
from slidewin.io.folders import OnError
from slidewin.io.headers import memory_share
from slidewin.io.labels import read_results
from slidewin.io.labels.locating import absolute, in_working_folder, look_for
from slidewin.io.results import Place
from slidewin.survey.views import CONTEXT, LEAST, View, squares, view_file, view_photo

_PAGE = Path(__file__).parent / "page"
_OVERVIEW_PIXELS = 320_000_000  # In all the overviews together, if they were square.
_SIDES = 320, 1600  # Of an overview.
_CELLS = ((5_000, 128), (20_000, 96), (60_000, 64), (math.inf, 40))  # A crop's side, for up to so many detections.

_log = logging.getLogger(__name__)


class _Entry(NamedTuple):
    name: str
    found: Detections
    source: Any
    """A path, a frame's pixels, or the error that says why there is neither."""
    frame: int | None = None
    time: float | None = None


def report(
    results: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    images: str | os.PathLike[str] | None = None,
    threshold: float | None = None,
    bands: Sequence[int] | None = None,
    value_range: Sequence[float] | None = None,
    on_error: OnError | None = None,
    progress: Progress | None = None,
) -> None:
    """Write one self-contained HTML page with the counts, the images and a crop of each detection.

    Args:
        results: a file that `detect` or `match` wrote. Only .json lists the images in which nothing was found.
        images: where the images are, if not in the working folder or beside the results.
        threshold: leave out the detections that score less.
        bands, value_range: how to show an image; see `detect`.
        on_error: is given the error of each image that cannot be shown. By default it is logged.
    """
    if Path(output).suffix.lower() not in (".html", ".htm"):
        raise SlidewinError(f"the page's name must end in .html, which {output} does not")
    (reading := Reading(chosen=bands, span=value_range)).check()
    found = _read(Path(results), threshold)
    total, classes = sum(map(len, found.values())), list(Detections.concatenate(found.values()).counts())
    side = int(np.clip(math.sqrt(_OVERVIEW_PIXELS / len(found)), *_SIDES))
    cell = next(size for most, size in _CELLS if total <= most)

    def shown(entry: _Entry) -> tuple[dict[str, Any], str | SlidewinError]:
        row = {"name": entry.name, "frame": entry.frame, "time": entry.time, "boxes": _numbers(entry.found, classes)}
        try:
            view, size, place = _viewed(entry, reading, side, cell)
        except SlidewinError as error:
            return row | {"size": None, "place": Place()}, error
        return row | {"size": size, "place": place}, " ".join(map(_encoded, [view.overview, *view.crops]))

    entries = _entries(found, _located(list(found), absolute(results), None if images is None else absolute(images)))
    script, style, frame = ((_PAGE / name).read_text("utf-8") for name in ("report.js", "report.css", "report.html"))
    before, after = (
        string.Template(frame)
        .substitute(script=script, style=style, script_hash=_hash(script), style_hash=_hash(style))
        .split("<!-- data -->")
    )
    with writing_text(Path(output)) as file:
        file.write(before)
        rows, made = (
            [],
            parallel_stream(
                shown,
                entries,
                lambda entry: 0 if isinstance(entry.source, SlidewinError) else memory_share(entry.source),
            ),
        )
        for index, (row, pictures) in enumerate((progress or silently)(made, len(found), "Cutting crops")):
            rows.append(row)
            if isinstance(pictures, SlidewinError):
                (on_error or _log.warning)(pictures)
            else:
                file.write(f'<script type="text/plain" id="pictures-{index}">{pictures}</script>\n')
        file.write(
            f'<script type="application/json" id="data">{_data(Path(results).stem, classes, rows)}</script>{after}'
        )


def _read(results: Path, threshold: float | None) -> dict[str, Detections]:
    found = read_results(results)
    if threshold is not None:
        least = check_number("threshold", threshold, -math.inf)
        found = {name: each[each.scores >= least] for name, each in found.items()}
    if not found:
        raise SlidewinError(f"{results} lists no image; results in .json list those with no detections too")
    total = sum(map(len, found.values()))
    if len(found) > limits.MAX_REPORT_IMAGES or total > limits.MAX_REPORT_BOXES:
        raise SlidewinError(
            f"{results} has {len(found):,} images and {total:,} detections, and a page holds "
            f"{limits.MAX_REPORT_IMAGES:,} and {limits.MAX_REPORT_BOXES:,}; raise --threshold, or take fewer at a time"
        )
    if results.suffix.lower() != ".json":
        _log.info("%s lists only the images in which something was found; results in .json list all.", results)
    return found


def _located(names: Sequence[str], results: Path, images: Path | None) -> dict[str, Path | None]:
    """The file of each image or video."""
    files = list(dict.fromkeys(videos.split_name(name)[0] for name in names))
    if images is not None and not images.is_dir():
        raise SlidewinError(f"there is no folder {images} to take the images from")
    paths = [None] * len(files) if images else in_working_folder(files)
    if not any(paths):
        paths, _ = look_for(files, results, images)
    if not any(paths):
        raise SlidewinError(
            f"none of the images in {results} can be found, such as {files[0]}; name their folder with --images"
        )
    return dict(zip(files, paths, strict=True))


def _entries(found: dict[str, Detections], paths: dict[str, Path | None]) -> Iterator[_Entry]:
    """In the order of the results, but with each video's frames together, as it is read only once."""
    numbers: dict[str, list[Any]] = {}
    for name, number in map(videos.split_name, found):
        numbers.setdefault(name, []).append(number)
    for name, path in paths.items():
        waiting, problem = set(numbers[name]), SlidewinError(f"{name} cannot be found")
        if path and None in waiting:
            yield _Entry(name, found[name], path)
            continue
        try:
            for frame in itertools.islice(videos.read_frames(path), max(waiting) + 1) if path else ():
                if frame.number in waiting:
                    waiting.remove(frame.number)
                    yield _Entry(
                        name, found[videos.frame_name(name, frame.number)], frame.pixels(), frame.number, frame.time
                    )
        except SlidewinError as error:
            problem = error
        yield from (_Entry(name, found[videos.frame_name(name, number)], problem, number) for number in sorted(waiting))


def _viewed(entry: _Entry, reading: Reading, side: int, cell: int) -> tuple[View, tuple[int, int], Place]:
    if isinstance(entry.source, SlidewinError):
        raise entry.source
    if isinstance(entry.source, Path):
        return view_file(entry.source, reading, side, squares(entry.found.boxes), cell)
    photo = Image.fromarray(entry.source)
    return view_photo(photo, side, squares(entry.found.boxes), cell), photo.size, Place()


def _numbers(found: Detections, classes: list[str]) -> list[float]:
    """Each detection's class, score and box, in one list."""
    ids = np.array([classes.index(name) if name in classes else -1 for name in found.names], int)[found.class_ids]
    return [
        value for row in zip(ids.tolist(), found.scores.tolist(), *found.boxes.T.tolist(), strict=True) for value in row
    ]


def _encoded(picture: Image.Image) -> str:
    picture.save(file := io.BytesIO(), "JPEG", quality=72, optimize=True)
    return base64.b64encode(file.getvalue()).decode()


def _data(title: str, classes: list[str], rows: list[dict[str, Any]]) -> str:
    """JSON that cannot end the element that holds it."""
    data = {
        "title": title,
        "classes": classes,
        "colours": COLOURS,
        "countTitles": counts.titles(classes, any(row["frame"] is not None for row in rows)),
        "countFormat": {"format": counts.FORMAT, "version": counts.VERSION},
        "crop": {"context": CONTEXT, "least": LEAST},
        "images": rows,
        "id": hashlib.sha256(repr([(row["name"], row["boxes"]) for row in rows]).encode(errors="replace")).hexdigest(),
    }
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()

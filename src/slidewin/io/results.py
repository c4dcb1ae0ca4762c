"""Writes detections as CSV or JSON, one image at a time."""

import csv
import itertools
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError
from slidewin.core.matches import Matches
from slidewin.io.files import replacing

JSON_FORMAT, JSON_VERSION = "slidewin-results", 1
CSV_COLUMNS = ("image", "label", "score", "xmin", "ymin", "xmax", "ymax")
"""Version 1 of the CSV format. Later versions may only add columns."""

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")


class Result(NamedTuple):
    """What was found in one image."""

    image: str
    size: tuple[int, int]
    found: Detections


Writer = Callable[[Iterable[Result], TextIO], None]


def extra_columns(found: Detections) -> dict[str, list[float]]:
    """What a template's matches have besides."""
    if not isinstance(found, Matches):
        return {}
    return {"scale": found.scales.round(4).tolist(), "angle": found.angles.round(2).tolist()}


def write_csv(results: Iterable[Result], file: TextIO) -> None:
    """A row for each detection."""
    writer, results = csv.writer(file), iter(results)
    first = list(itertools.islice(results, 1))
    writer.writerow([*CSV_COLUMNS, *(extra_columns(first[0].found) if first else ())])
    for image, _, found in itertools.chain(first, results):
        name = _as_text(image)
        writer.writerows((name, _as_text(label), score, *box, *more) for box, score, label, *more in _rounded(found))


def write_json(results: Iterable[Result], file: TextIO) -> None:
    """An entry for each image, those with no detections included."""
    file.write(f'{{"format": "{JSON_FORMAT}", "version": {JSON_VERSION}, "images": [')
    for index, (image, (width, height), found) in enumerate(results):
        names = "label", "score", "box", *extra_columns(found)
        listed = [
            dict(zip(names, (label, score, box, *more), strict=True)) for box, score, label, *more in _rounded(found)
        ]
        entry = {"image": image, "width": width, "height": height, "detections": listed}
        file.write(("," if index else "") + "\n" + json.dumps(entry))
    file.write("\n]}\n")


def write_results(results: Iterable[Result], path: Path, write: Writer | None = None) -> None:
    """Write the format that the extension names, or with `write`. The file appears only when it is complete."""
    write = write or {".csv": write_csv, ".json": write_json}.get(path.suffix.lower())
    if write is None:
        raise SlidewinError(f"cannot tell a format from the name {path}; end it with .csv, .json or .coco.json")
    with replacing(path) as partial, partial.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        write(results, file)


def _rounded(found: Detections) -> Iterable[tuple[Any, ...]]:
    columns = found.boxes.round(2).tolist(), found.scores.round(6).tolist(), found.labels
    return zip(*columns, *extra_columns(found).values(), strict=True)


def _as_text(text: str) -> str:
    """Put a quote before what a spreadsheet would run as a formula, and before a quote, so it can be undone."""
    return "'" + text if text.startswith(_FORMULA_STARTS) else text

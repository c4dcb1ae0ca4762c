"""Writes detections as CSV, JSON or GeoJSON, one image at a time."""

import csv
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError
from slidewin.core.matches import Matches
from slidewin.io.files import writing_text
from slidewin.io.maps import Georeference

JSON_FORMAT, JSON_VERSION = "slidewin-results", 1
CSV_COLUMNS = ("image", "label", "score", "xmin", "ymin", "xmax", "ymax")
"""Version 1 of the CSV format. Later versions may only add columns."""
FRAME_COLUMNS = ("frame", "time")

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")
_AT_A_TIME = 10_000  # Detections that are turned into Python values.


class Place(NamedTuple):
    """Where and when a photo was taken, or where a raster's centre lies."""

    latitude: float | None = None
    longitude: float | None = None
    altitude: float | None = None
    """Metres above sea level."""
    datetime: str | None = None
    """In ISO 8601."""


class Result(NamedTuple):
    """What was found in one image, raster or frame."""

    image: str
    size: tuple[int, int]
    found: Detections
    frame: int | None = None
    """Its number in a video, from 0."""
    time: float | None = None
    """Seconds after the video's first frame."""
    place: Place = Place()
    georeference: Georeference | None = None


Writer = Callable[[Iterable[Result], TextIO], None]


def extra_columns(found: Detections) -> dict[str, list[float]]:
    """What a template's matches have besides."""
    if not isinstance(found, Matches):
        return {}
    return {"scale": found.scales.round(4).tolist(), "angle": found.angles.round(2).tolist()}


def write_csv(results: Iterable[Result], file: TextIO, frames: bool = False) -> None:
    """A row for each detection. With `frames` it has their columns, which are empty for an image."""
    writer, results = csv.writer(file), iter(results)
    first = list(itertools.islice(results, 1))
    writer.writerow([*CSV_COLUMNS, *(extra_columns(first[0].found) if first else ()), *FRAME_COLUMNS * frames])
    for result in itertools.chain(first, results):
        name, when = as_text(result.image), (result.frame, result.time) * frames
        writer.writerows(
            (name, as_text(label), score, *box, *more, *when) for box, score, label, *more in _rounded(result.found)
        )


def write_json(results: Iterable[Result], file: TextIO) -> None:
    """An entry for each image, those with no detections included."""
    file.write(f'{{"format": "{JSON_FORMAT}", "version": {JSON_VERSION}, "images": [')
    for index, (image, (width, height), found, frame, time, *_) in enumerate(results):
        names, when = (
            ("label", "score", "box", *extra_columns(found[:0])),
            {} if frame is None else {"frame": frame, "time": time},
        )
        entry = json.dumps({"image": image, **when, "width": width, "height": height, "detections": []})
        file.write(("," if index else "") + "\n" + entry.removesuffix("]}"))
        for number, part in enumerate(_in_parts(found)):
            listed = [
                dict(zip(names, (label, score, box, *more), strict=True)) for box, score, label, *more in _rounded(part)
            ]
            file.write((", " if number else "") + json.dumps(listed)[1:-1])
        file.write("]}")
    file.write("\n]}\n")


def write_geojson(results: Iterable[Result], file: TextIO) -> None:
    """A polygon in WGS 84 for each detection, with the columns of CSV as its properties."""

    def features() -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        for result in results:
            where, names = (
                check_on_map(result.image, result.georeference),
                [*CSV_COLUMNS, *extra_columns(result.found[:0])],
            )
            for part in _in_parts(result.found):
                for ring, (box, score, label, *more) in zip(
                    where.outlines(part.boxes).round(9).tolist(), _rounded(part), strict=True
                ):
                    properties = dict(zip(names, (result.image, label, score, *box, *more), strict=True))
                    yield {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}, properties

    write_features(features(), file, JSON_FORMAT, JSON_VERSION)


def check_on_map(image: str, where: Georeference | None) -> Georeference:
    """Refuse an image whose boxes have no longitudes and latitudes."""
    if where is None or where.crs is None:
        raise SlidewinError(
            f"{image} is not a georeferenced raster, so its boxes cannot go on a map; "
            "write .csv or .json, or for a point at each photo use --counts FILE.geojson"
        )
    return where


def write_features(features: Iterable[tuple[Any, dict[str, Any]]], file: TextIO, kind: str, version: int) -> None:
    """A GeoJSON collection of geometries with their properties, in this version of one of our formats."""
    file.write(f'{{"type": "FeatureCollection", "format": "{kind}", "version": {version}, "features": [')
    for index, (geometry, properties) in enumerate(features):
        file.write(
            ("," if index else "")
            + "\n"
            + json.dumps({"type": "Feature", "geometry": geometry, "properties": properties})
        )
    file.write("\n]}\n")


def writer_for(path: Path) -> Writer:
    """What writes the format that the extension names."""
    writers: dict[str, Writer] = {".csv": write_csv, ".json": write_json, ".geojson": write_geojson}
    if path.suffix.lower() not in writers:
        raise SlidewinError(
            f"cannot tell a format from the name {path}; end it with .csv, .json, .geojson or .coco.json"
        )
    return writers[path.suffix.lower()]


def write_results(results: Iterable[Result], path: Path) -> None:
    """The file appears only when it is complete."""
    write = writer_for(path)
    with writing_text(path) as file:
        write(results, file)


def as_text(text: str) -> str:
    """Put a quote before what a spreadsheet would run as a formula, and before a quote, so it can be undone."""
    return "'" + text if text.startswith(_FORMULA_STARTS) else text


def _in_parts(found: Detections) -> Iterator[Detections]:
    return (
        found if len(found) <= _AT_A_TIME else found[first : first + _AT_A_TIME]
        for first in range(0, len(found), _AT_A_TIME)
    )


def _rounded(found: Detections) -> Iterator[tuple[Any, ...]]:
    for part in _in_parts(found):
        columns = part.boxes.round(2).tolist(), part.scores.round(6).tolist(), part.labels
        yield from zip(*columns, *extra_columns(part).values(), strict=True)

"""Writes a row or a point for each image, with its counts and where and when it was taken."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TextIO

from slidewin.io.results import FRAME_COLUMNS, Place, Result, as_text, write_features

FORMAT, VERSION = "slidewin-counts", 1

_TAKEN = ("image", *FRAME_COLUMNS, *Place._fields, "total")


def titles(classes: Sequence[str], frames: bool) -> list[str]:
    """The columns. A class's has its name, unless another column has that."""
    names = [title for title in _TAKEN if frames or title not in FRAME_COLUMNS]
    for name in classes:
        while name.casefold() in {*_TAKEN, *map(str.casefold, names)}:
            name += " count"
        names.append(name)
    return names


def write_counts_csv(results: Iterable[Result], file: TextIO, classes: Sequence[str], frames: bool) -> None:
    """With `frames` it has their columns. What is not known is left empty."""
    writer = csv.writer(file)
    writer.writerow(map(as_text, titles(classes, frames)))
    writer.writerows([as_text(image), *rest] for _, (image, *rest) in _rows(results, classes, frames))


def write_counts_geojson(results: Iterable[Result], file: TextIO, classes: Sequence[str], frames: bool) -> None:
    """An image with no position has no geometry."""
    names = titles(classes, frames)
    features = (
        (
            None if place.latitude is None else {"type": "Point", "coordinates": [place.longitude, place.latitude]},
            dict(zip(names, row, strict=True)),
        )
        for place, row in _rows(results, classes, frames)
    )
    write_features(features, file, FORMAT, VERSION)


def _rows(results: Iterable[Result], classes: Sequence[str], frames: bool) -> Iterator[tuple[Place, list[Any]]]:
    for result in results:
        counts, when = result.found.counts(), (result.frame, result.time) if frames else ()
        yield (
            result.place,
            [result.image, *when, *result.place, len(result.found), *(counts.get(name, 0) for name in classes)],
        )

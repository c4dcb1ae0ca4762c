"""Reads saved detections: our CSV, JSON and GeoJSON, and COCO results."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

from slidewin.core.dataset import Dataset
from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError
from slidewin.io.labels.coco import Tables, as_id, look_up, read_tables
from slidewin.io.labels.datasets import as_path
from slidewin.io.labels.discovery import is_coco
from slidewin.io.labels.entries import (
    Box,
    as_detections,
    corners,
    image_name,
    naming,
    number,
    read_json,
    records,
    shown,
)
from slidewin.io.labels.locating import as_posix, children, subfolders
from slidewin.io.labels.table import read_table
from slidewin.io.results import CSV_COLUMNS, JSON_FORMAT, JSON_VERSION

_WHAT = "results"


def read_results(
    path: str | os.PathLike[str], dataset: Dataset | None = None, labels: str | os.PathLike[str] | None = None
) -> dict[str, Detections]:
    """The detections in a file, by image name as written there. Images with none may be absent.

    COCO results hold only ids, so they need `labels`, the path from which `dataset` was read, and come back by
    `file_name`. If that is not COCO, an image's id must be its file's stem, and there must be only one class.
    """
    file = as_path("the results", path)
    if file.suffix.lower() not in (".json", ".geojson"):
        boxes = read_table(file, _WHAT, scored=True)
    elif isinstance(data := read_json(file, _WHAT), list):
        if dataset is None:
            raise SlidewinError(f"{path} holds COCO results, which name no image; write .json or .csv instead")
        tables = _coco_tables(as_path("labels", labels), dataset) if labels is not None and data else None
        with naming(file, "COCO results"):
            boxes = _from_coco(records(data, "it"), tables, dataset)
    else:
        with naming(file, _WHAT):
            boxes = _from_own(data)
    return {name: as_detections(each, scored=True) for name, each in boxes.items()}


def _from_own(data: Any) -> dict[str, list[Box]]:
    if not isinstance(data, dict) or data.get("format") != JSON_FORMAT:
        raise SlidewinError("it is neither what `slidewin detect -o` writes nor a list of COCO results")
    if number(data.get("version"), "its version") > JSON_VERSION:
        raise SlidewinError(f"it has version {data['version']}, but {JSON_VERSION} is the last known; upgrade slidewin")
    boxes: dict[str, list[Box]] = {}
    entries = (
        map(_as_entry, records(data["features"], '"features"'))
        if "features" in data
        else records(data.get("images"), '"images"')
    )
    for index, entry in enumerate(entries, 1):
        if not isinstance(name := entry.get("image"), str):
            raise SlidewinError(f"the name of image {index} is {shown(name)}; give text")
        listed = boxes.setdefault(image_name(name, entry.get("frame"), f"image {index}"), [])
        for place, row in enumerate(records(entry.get("detections"), f"the detections of {name}"), 1):
            where, label = f"detection {place} of {name}", row.get("label")
            score = number(row.get("score"), f"{where}: score")
            listed.append(Box(corners(row.get("box"), where), "" if label is None else str(label), score=score))
    return boxes


def _as_entry(feature: dict[str, Any]) -> dict[str, Any]:
    (row,) = records([feature.get("properties")], "a feature's properties")
    return {"image": row.get("image"), "detections": [row | {"box": [row.get(key) for key in CSV_COLUMNS[3:]]}]}


def _from_coco(rows: list[dict[str, Any]], tables: Tables | None, dataset: Dataset) -> dict[str, list[Box]]:
    tables = tables or _stem_tables(rows, dataset)
    boxes: dict[str, list[Box]] = {}
    for index, row in enumerate(rows, 1):
        where = f"result {index}"
        try:
            name = look_up(tables.images, row, "image_id", where)
            label = look_up(tables.classes, row, "category_id", where) if tables.classes else ""
        except SlidewinError as error:
            raise SlidewinError(f"{error}, as `slidewin detect --coco-ids LABELS` does") from error
        score = number(row.get("score"), f"{where}: score")
        boxes.setdefault(name, []).append(Box(corners(row.get("bbox"), where, sized=True), label, score=score))
    return boxes


def _coco_tables(labels: Path, dataset: Dataset) -> Tables | None:
    """The ids of the COCO file at or in `labels` that lists the most of the data set's images."""
    folders = [labels, *subfolders(labels)] if labels.is_dir() else []
    files = [file for folder in folders for file in children(folder)] if folders else [labels]
    names, best, most = set(dataset.names), None, (0, False)
    for file in filter(is_coco, files):
        tables = read_tables(file)
        holds_images = any(Path(image).is_relative_to(file.parent) for image in dataset.images[:1] if _is_path(image))
        fit = len(names.intersection(tables.images.values())), holds_images
        if fit[0] and fit > most:
            best, most = tables, fit
    return best


def _stem_tables(rows: list[dict[str, Any]], dataset: Dataset) -> Tables:
    """The ids that `slidewin detect` gives when it has no COCO labels, where their meaning is certain."""
    stems = [as_posix(name).stem for name in dataset.names]
    ids = [stem.lstrip("0") or "0" if stem.isdecimal() else stem for stem in stems]
    uses = Counter(ids)
    images = {key: name for key, name in zip(ids, dataset.names, strict=True) if uses[key] == 1}
    if rows and (len(dataset.classes) != 1 or any(as_id(row.get("category_id")) != "1" for row in rows)):
        raise SlidewinError("its ids need a COCO label file to name them; give one, or save results as .csv or .json")
    return Tables(images, {"1": dataset.classes[0]} if rows else {})


def _is_path(image: object) -> bool:
    return isinstance(image, str | os.PathLike)

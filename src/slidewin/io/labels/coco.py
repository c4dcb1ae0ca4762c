"""Reads COCO JSON."""

from pathlib import Path
from typing import Any, NamedTuple

from slidewin.core.errors import SlidewinError
from slidewin.io.labels.entries import Box, Entry, Labels, corners, flag, naming, number, read_json, records, shown
from slidewin.io.labels.locating import locate

_WHAT = "COCO labels"


class Tables(NamedTuple):
    """The file name for each image id, and the class name for each category id."""

    images: dict[str, str]
    classes: dict[str, str]


def read_coco(file: Path, images: Path | None) -> Labels:
    """Every listed image, named by its `file_name`. Boxes stay as written, even past the border."""
    data = read_json(file, _WHAT)
    with naming(file, _WHAT):
        tables = _tables(data)
        boxes: dict[str, list[Box]] = {name: [] for name in tables.images.values()}
        for index, row in enumerate(records(data.get("annotations", []), '"annotations"'), 1):
            where = f"annotation {index}"
            boxes[look_up(tables.images, row, "image_id", where)].append(_box(row, tables, where))
        paths = locate(list(boxes), file, images)
    entries = [Entry(name, path, each) for (name, each), path in zip(boxes.items(), paths, strict=True)]
    return Labels(entries, list(tables.classes.values()))


def read_tables(file: Path) -> Tables:
    """What the ids of a COCO label file stand for."""
    data = read_json(file, _WHAT)
    with naming(file, _WHAT):
        return _tables(data)


def look_up(table: dict[str, str], row: dict[str, Any], key: str, where: str) -> str:
    """The name for the id that `row` has under `key`."""
    name = table.get(as_id(row.get(key)))
    if name is None:
        listed = "images" if key == "image_id" else "categories"
        raise SlidewinError(f"{where}: {key} is {shown(row.get(key))}; give the id of one of the labels' {listed}")
    return name


def as_id(value: Any) -> str:
    """An id as text, so that 7, 7.0 and "7" are the same."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _tables(data: Any) -> Tables:
    if isinstance(data, list) or (isinstance(data, dict) and "format" in data and "annotations" not in data):
        raise SlidewinError('it looks like results; labels have "images", "annotations" and "categories"')
    if not isinstance(data, dict) or "images" not in data:
        raise SlidewinError('it has no "images"; labels have "images", "annotations" and "categories"')
    images = _table(data["images"], "images", "file_name")
    if nameless := [key for key, name in images.items() if not name]:
        raise SlidewinError(f"the image with id {nameless[0]} has no file_name")
    if images and "annotations" not in data:
        raise SlidewinError('it has no "annotations"; give an empty list if the images hold no objects')
    return Tables(images, _table(data.get("categories", []), "categories", "name"))


def _table(rows: Any, title: str, key: str) -> dict[str, str]:
    table: dict[str, str] = {}
    for index, row in enumerate(records(rows, f'"{title}"'), 1):
        if row.get("id") is None:
            raise SlidewinError(f'item {index} of "{title}" has no id')
        name = "" if row.get(key) is None else str(row[key]).strip()
        if (first := table.setdefault(as_id(row["id"]), name)) != name:
            raise SlidewinError(f"{first} and {name} share the id {row['id']}; give each of the {title} its own")
    return table


def _box(row: dict[str, Any], tables: Tables, where: str) -> Box:
    label = look_up(tables.classes, row, "category_id", where) if tables.classes else ""
    ignored = any(flag(row[key], f"{where}: {key}") for key in ("iscrowd", "ignore") if row.get(key))
    area = None if row.get("area") in (None, "") else number(row["area"], f"{where}: area")
    return Box(corners(row.get("bbox"), where, sized=True), label, ignored, area)

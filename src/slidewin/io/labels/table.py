"""Reads CSV files of boxes, as programs and spreadsheets write them."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from slidewin.core import limits
from slidewin.core.errors import SlidewinError
from slidewin.io import videos
from slidewin.io.files import read_text
from slidewin.io.labels.entries import Box, Corners, Entry, Labels, corners, flag, image_name, naming, number, shown
from slidewin.io.labels.locating import locate, relative_name, root_of

# Titles are compared in lower case, without spaces, punctuation or a unit. The first that a file has wins.
_TITLES = {
    "image": "image imagepath filename imagename imagefile filepath file path img imgpath imgname imageid",
    "label": "label labelname classname class categoryname category species name classid categoryid",
    "frame": "frame framenumber frameindex",
    "score": "score confidence conf",
    "ignored": "ignore ignored difficult iscrowd",
    "left": "xmin x1 left minx x bboxx bboxleft",
    "top": "ymin y1 top miny y bboxy bboxtop",
    "right": "xmax x2 right maxx",
    "bottom": "ymax y2 bottom maxy",
    "width": "bboxwidth boxwidth bboxw w width",
    "height": "bboxheight boxheight bboxh h height",
    "cx": "xcenter xcentre centerx centrex cx xc",
    "cy": "ycenter ycentre centery centrey cy yc",
}
_LAYOUTS = (("left", "top", "right", "bottom"), ("left", "top", "width", "height"), ("cx", "cy", "width", "height"))
_HEADER_LINES = 50
_ABSENT = ("", "na", "n/a", "nan", "null", "none", "-")
_ESCAPE = re.compile(r"^'(?=[=+\-@\t\r\n'])")
_PLAIN = re.compile(r"-?[0-9]{1,9}(\.[0-9]+)?")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([.,])\d{3}")


class Header(NamedTuple):
    """How a table is laid out. `line` counts from 0."""

    line: int
    delimiter: str
    titles: list[str]
    columns: dict[str, int]
    layout: tuple[str, ...]


def read_csv(file: Path, images: Path | None) -> Labels:
    """The images that a table of labels names."""
    what = "CSV labels"
    boxes = read_table(file, what)
    with naming(file, what):
        values = [value for each in boxes.values() for box in each for value in box.corners]
        if values and max(values) <= 1.1 and any(value % 1 for value in values):
            raise SlidewinError("its boxes look like fractions of the image's size; give pixels")
        frames: dict[str, list[Any]] = {}
        for name, frame in map(videos.split_name, boxes):
            frames.setdefault(name, []).append(frame)
        entries, root = [], root_of(file.parent)
        for (name, numbers), path in zip(frames.items(), locate(list(frames), file, images), strict=True):
            stills, own = (
                videos.find_stills(path, numbers) if videos.is_video(name) else {},
                relative_name(path, root, images),
            )
            entries += [
                Entry(videos.frame_name(own, n), path, boxes[videos.frame_name(name, n)], stills.get(n))
                for n in numbers
            ]
    return Labels(entries)


def read_table(file: Path, what: str, *, scored: bool = False) -> dict[str, list[Box]]:
    """The boxes of each image, by its name as written, or a frame's by `frame_name`.

    Scores are read only if `scored`."""
    text = read_text(file, what, limits.MAX_LABEL_BYTES)
    with naming(file, what):
        header = find_header(text)
        if header is None:
            raise SlidewinError(
                "it has no row of column titles; start it with image,label,xmin,ymin,xmax,ymax "
                "or image,label,x,y,width,height, in the order of its columns"
            )
        _check_titles(header)
        commas = _has_decimal_commas(text, header)
        boxes: dict[str, list[Box]] = {}
        for where, row in _rows(text, header):
            if not row["image"]:
                raise SlidewinError(f"{where} names no image; give one on every row")
            listed = boxes.setdefault(image_name(_ESCAPE.sub("", row["image"]), row.get("frame"), where), [])
            if any(row[key].lower() not in _ABSENT for key in header.layout):
                listed.append(_box(row, header.layout, where, commas, scored))
    return boxes


def find_header(text: str) -> Header | None:
    """The first row near the top that has titles for an image and a box."""
    lines = itertools.islice(io.StringIO(text[: 2**16], newline=""), _HEADER_LINES)
    for (index, line), delimiter in itertools.product(enumerate(lines), ",;\t|"):
        titles = [_plain(cell) for cell in line.split(delimiter)]
        if '"' in line:
            titles = [_plain(cell) for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
        known = {key: [title for title in names.split() if title in titles] for key, names in _TITLES.items()}
        if not known["image"] and "name" in titles:
            known["image"], known["label"] = ["name"], [title for title in known["label"] if title != "name"]
        columns = {key: titles.index(found[0]) for key, found in known.items() if found}
        if "x0" in titles and "y0" in titles and {"x1", "y1"} <= set(titles) and "right" not in columns:
            columns |= {key: titles.index(t) for key, t in zip(_LAYOUTS[0], ("x0", "y0", "x1", "y1"), strict=True)}
        layout = next((each for each in _LAYOUTS if columns.keys() >= {"image", *each}), None)
        if layout:
            return Header(index, delimiter, titles, columns, layout)
    return None


def _plain(title: str) -> str:
    return re.sub(r"\(.*?\)|\[.*?\]|[\W_]", "", title.lower())


def _check_titles(header: Header) -> None:
    for column in header.columns.values():
        if header.titles.count(header.titles[column]) > 1:
            raise SlidewinError(f"line {header.line + 1} has two columns called {header.titles[column]}; keep one")


def _rows(text: str, header: Header) -> Iterator[tuple[str, dict[str, str]]]:
    """The place and the known cells of each row that is not empty, a comment or the header again."""
    lines = itertools.islice(io.StringIO(text, newline=""), header.line + 1, None)
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True)
    width, image, first = len(header.titles), header.columns["image"], header.columns[header.layout[0]]
    start = header.line + 2
    try:
        for row in reader:
            where, start = f"line {start}", header.line + 2 + reader.line_num
            cells = [cell.strip() for cell in row] + [""] * (width - len(row))
            if not any(cells[1:]) and (not cells[0] or cells[0].startswith("# ")):
                continue
            if any(cells[width:]):
                raise SlidewinError(f"{where} has {len(row)} cells under {width} titles; quote cells that hold a comma")
            row_of = {key: cells[column] for key, column in header.columns.items()}
            if any("\n" in cell.lstrip("'\n") for cell in row_of.values()):
                raise SlidewinError(f"{where} has a cell that runs over several lines; close its quotation mark")
            if cells[first][:1].isdigit() or _plain(cells[image]) != header.titles[image]:
                yield where, row_of
    except csv.Error as error:
        raise SlidewinError(f"line {start}: {error}") from error


def _has_decimal_commas(text: str, header: Header) -> bool:
    """Whether some number has a comma that cannot be there to group thousands."""
    if "," not in text or (header.delimiter == "," and '"' not in text):
        return False
    cells = (row.get(key, "") for _, row in _rows(text, header) for key in (*header.layout, "score"))
    return any("," in cell and cell.rfind(",") > cell.rfind(".") and not _GROUPED.fullmatch(cell) for cell in cells)


def _number(cell: str, where: str, commas: bool) -> float:
    if _PLAIN.fullmatch(cell) and not commas:
        return float(cell)
    cell = re.sub(r"^'|(?<=\d)[\s'](?=\d{3}(?!\d))", "", cell)
    if "," in cell and "." in cell:
        cell = cell.replace(min(",.", key=cell.rfind), "")
    elif (grouped := _GROUPED.fullmatch(cell)) and (grouped[1] == ",") != commas:
        raise SlidewinError(f"{where} is {shown(cell)}, which can be read two ways; write numbers as 1234.5")
    return number(cell, where)


def _box(row: dict[str, str], layout: tuple[str, ...], where: str, commas: bool, scored: bool) -> Box:
    if scored and row.get("label") == "":
        raise SlidewinError(f"{where} has a box but no label; give one, or delete the row if it holds totals")
    values = [_number(row[key], f"{where}: {key}", commas) for key in layout]
    score = _score(row["score"], f"{where}: score", commas) if scored and "score" in row else 1.0
    ignored = flag(row.get("ignored"), f"{where}: the mark to ignore it")
    return Box(_corners(values, layout, where), _ESCAPE.sub("", row.get("label", "")), ignored, None, score)


def _score(cell: str, where: str, commas: bool) -> float:
    return _number(cell[:-1], where, commas) / 100 if cell.endswith("%") else _number(cell, where, commas)


def _corners(values: list[float], layout: tuple[str, ...], where: str) -> Corners:
    if "cx" in layout:
        values = [values[0] - values[2] / 2, values[1] - values[3] / 2, *values[2:]]
    return corners(values, where, sized="width" in layout)

"""Reads YOLO label files: one for each image, with boxes as fractions of its size."""

import re
from collections.abc import Sequence
from pathlib import Path

from slidewin.core import limits
from slidewin.core.errors import SlidewinError
from slidewin.io.files import read_text, reading
from slidewin.io.headers import read_header
from slidewin.io.labels.entries import Box, Corners, Entry, Labels, corners, naming, number, shown
from slidewin.io.labels.locating import relative_name

_WHAT = "YOLO labels"
_SLACK = 0.1  # How far outside 0 to 1 a value may lie before it counts as a mistake.
_FIRST_LINE = re.compile(rb"(\xef\xbb\xbf)?\s*\d[\d.]*([ \t,]+-?[\d.][\d.,eE+-]*){4}")


def read_yolo(
    pairs: Sequence[tuple[Path, Path | None]],
    names: Sequence[str] | None,
    roots: Sequence[Path | None],
    *,
    keypoints: bool = False,
) -> Labels:
    """Images with their label files. One with no file, or an empty one, is a background.

    Without `names`, classes go by their numbers, unless there is only class 0, which then has no name.
    """
    entries = [
        Entry(relative_name(image, *roots), image, _boxes(image, file, names, keypoints) if file else [])
        for image, file in pairs
    ]
    if names is not None:
        return Labels(entries, names)
    numbers = sorted({box.label for entry in entries for box in entry.boxes}, key=int)
    if numbers != ["0"]:
        return Labels(entries, numbers)
    return Labels([entry._replace(boxes=[box._replace(label="") for box in entry.boxes]) for entry in entries])


def looks_like_labels(file: Path) -> bool:
    """Whether a text file starts with a class and a box."""
    if not file.is_file() or file.stat().st_size == 0:
        return False
    with reading(file, _WHAT) as opened:
        return _FIRST_LINE.match(opened.read(256)) is not None


def _boxes(image: Path, file: Path, names: Sequence[str] | None, keypoints: bool) -> list[Box]:
    if file.is_file() and file.stat().st_size == 0:
        return []
    lines = enumerate(read_text(file, _WHAT, limits.MAX_LABEL_TEXT_BYTES).splitlines(), 1)
    rows = [(f"line {index}", words) for index, line in lines if (words := _words(line))]
    size = read_header(image).size if rows else (0, 0)
    with naming(file, _WHAT):
        return [
            Box(_corners(words[1:5] if keypoints else words[1:], size, where), _label(words[0], names, where))
            for where, words in rows
        ]


def _words(line: str) -> list[str]:
    words = [word.rstrip(",") for word in line.partition("#")[0].split()]
    return words[0].split(",") if len(words) == 1 else words


def _label(word: str, names: Sequence[str] | None, where: str) -> str:
    index = number(word, f"{where}: the class")
    if index < 0 or index % 1:
        raise SlidewinError(f"{where}: the class is {shown(word)}; give a whole number from 0")
    if names is not None and index >= len(names):
        raise SlidewinError(f"{where}: class {word} has no name; there are {len(names)} names, counted from 0")
    return str(int(index)) if names is None else names[int(index)]


def _corners(words: Sequence[str], size: tuple[int, int], where: str) -> Corners:
    """A box from a centre and a size, after which a score or a track may follow, or from a polygon."""
    if len(words) < 4 or (len(words) > 5 and len(words) % 2):
        raise SlidewinError(
            f"{where} has {len(words) + 1} values; give the class, x and y of the centre, width and height, "
            "or the class and a polygon"
        )
    values = [number(word, f"{where}: a coordinate") for word in (words[:4] if len(words) == 5 else words)]
    if outside := [value for value in values if not -_SLACK <= value <= 1 + _SLACK]:
        raise SlidewinError(
            f"{where}: {outside[0]:g} is not from 0 to 1; if the values are pixels, "
            f"divide them by the image's width and height ({size[0]}×{size[1]})"
        )
    if len(values) == 4:
        x, y, width, height = values
        box = corners((x - width / 2, y - height / 2, width, height), where, sized=True)
    else:
        box = min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    left, top, right, bottom = (round(min(max(v, 0.0), 1.0) * side, 6) for v, side in zip(box, size * 2, strict=True))
    return left, top, right, bottom

"""What every reader of labels produces, and the checks of values that they share."""

import json
import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from slidewin.core import limits
from slidewin.core.detections import DEFAULT_LABEL, Detections
from slidewin.core.errors import SlidewinError
from slidewin.core.protocols import Extract
from slidewin.io import videos
from slidewin.io.files import read_text

Corners = tuple[float, float, float, float]

_MAX_VALUE = 1e12
_NOTHING = Detections(labels=())
_FLAGS = dict.fromkeys(("1", "1.0", "true", "yes", "y"), True) | dict.fromkeys(
    ("0", "0.0", "false", "no", "n", "", "none", "unspecified"), False
)


class Box(NamedTuple):
    """One object. Its label is empty if the file gives none."""

    corners: Corners
    label: str = ""
    ignored: bool = False
    area: float | None = None
    score: float = 1.0


class Entry(NamedTuple):
    """One image."""

    name: str
    path: Path
    boxes: Sequence[Box] = ()
    extract: Extract | None = None
    """The part of the file that is meant, such as a frame."""


class Labels(NamedTuple):
    """Images, and the classes that their labels declare."""

    entries: list[Entry]
    classes: Sequence[str] = ()


@contextmanager
def naming(path: Path, what: str) -> Iterator[None]:
    """Errors inside the block come out with the name of the file that should hold `what`."""
    try:
        yield
    except SlidewinError as error:
        raise SlidewinError(f"cannot read {path} as {what}: {error}") from error


def read_json(path: Path, what: str) -> Any:
    """The content of a JSON file that should hold `what`."""
    text = read_text(path, what, limits.MAX_LABEL_BYTES)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SlidewinError(f"cannot read {path} as {what}: it is not valid JSON ({error})") from error


def records(value: Any, where: str) -> list[dict[str, Any]]:
    """`value`, if it is a list of JSON objects."""
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise SlidewinError(f"{where} must be a list of objects, not {shown(value)}")
    return value


def number(value: Any, where: str) -> float:
    """A finite number, given as one or as text with a decimal point or comma."""
    try:
        parsed = float(value.replace(",", ".").replace("\u2212", "-") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        parsed = math.nan
    if not abs(parsed) <= _MAX_VALUE or isinstance(value, bool):
        raise SlidewinError(f"{where} is {shown(value)}; give a number")
    return parsed


def image_name(name: str, frame: Any, where: str) -> str:
    """What an image is called, or if it is a video its frame with this number."""
    if not videos.is_video(name):
        return name
    if (value := number(frame, f"{where}: the frame of {name}")) < 0 or value % 1:
        raise SlidewinError(f"{where}: the frame of {name} is {shown(frame)}; give a whole number, from 0")
    return videos.frame_name(name, int(value))


def flag(value: Any, where: str) -> bool:
    """A mark such as `difficult`, which is off if absent."""
    meaning = _FLAGS.get(str(value).strip().lower())
    if meaning is None:
        raise SlidewinError(f"{where} is {shown(value)}; give 0 or 1")
    return meaning


def corners(values: Any, where: str, *, sized: bool = False) -> Corners:
    """A checked box from `xmin, ymin, xmax, ymax`, or if `sized` from `x, y, width, height`."""
    parts = ("x", "y", "width", "height") if sized else ("xmin", "ymin", "xmax", "ymax")
    if not isinstance(values, list | tuple) or len(values) != 4:
        raise SlidewinError(f"{where}: the box is {shown(values)}; give [{', '.join(parts)}]")
    try:  # Nearly all are plain numbers, and wording each one's error first would take most of the time.
        left, top, third, fourth = map(float, values)
        is_plain = abs(left) + abs(top) + abs(third) + abs(fourth) <= _MAX_VALUE and bool not in map(type, values)
    except (TypeError, ValueError, OverflowError):
        is_plain = False
    if not is_plain:
        left, top, third, fourth = (number(each, f"{where}: {part}") for each, part in zip(values, parts, strict=True))
    right, bottom = (left + third, top + fourth) if sized else (third, fourth)
    if right < left or bottom < top:
        listed = ", ".join(f"{value:g}" for value in (left, top, third, fourth))
        raise SlidewinError(f"{where}: the box {listed} ends before it starts; give {', '.join(parts)}")
    return left, top, right, bottom


def as_detections(boxes: Sequence[Box], unnamed: str = DEFAULT_LABEL, *, scored: bool = False) -> Detections:
    """These boxes. Unless `scored`, each scores 1 and they keep their order."""
    if not boxes:
        return _NOTHING
    scores = [box.score for box in boxes] if scored else None
    return Detections([box.corners for box in boxes], scores, [class_name(box.label, unnamed) for box in boxes])


def class_name(label: str, unnamed: str) -> str:
    """A label with its accents composed, so that the two ways to store them make one class."""
    return unicodedata.normalize("NFC", label or unnamed)


def shown(value: Any) -> str:
    """A value, short enough for a message."""
    text = "missing" if value is None or value == "" else repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, for a message."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")

"""Makes a `Dataset` of labels, crops and backgrounds."""

import logging
import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from slidewin.core.dataset import Dataset
from slidewin.core.detections import DEFAULT_LABEL
from slidewin.core.errors import SlidewinError
from slidewin.io import tiffs
from slidewin.io.labels.cutouts import read_backgrounds, read_crops
from slidewin.io.labels.discovery import read_labels
from slidewin.io.labels.entries import Box, Entry, Labels, as_detections, class_name
from slidewin.io.labels.locating import absolute

PathLike: TypeAlias = str | os.PathLike[str]


def read_dataset(
    path: PathLike | None = None,
    *,
    crops: PathLike | None = None,
    backgrounds: PathLike | Iterable[PathLike] | None = None,
    margin: float | Sequence[float] = 0,
    label: str | None = None,
    images: PathLike | None = None,
    split: str | None = None,
) -> Dataset:
    """Read labelled images. Their pixels are read only when they are needed.

    Args:
        path: a file or a folder of COCO, Pascal VOC, YOLO, dlib, CSV or GeoJSON labels.
        crops: in place of `path`, a folder of cut-outs with one object each. Subfolders name the classes.
        backgrounds: images with no objects: a folder, or a list of files and folders.
        margin: the pixels around the object in each crop: one number, `(x, y)` or `(left, top, right, bottom)`.
        label: the class of objects that have none; "object" by default.
        images: the folder of the images, or for GeoJSON the raster, where the labels leave it open.
        split: which part to read, such as "val", where there are several. A `data.yaml` gives "train" by default.
    """
    _check_arguments(path, crops, margin, images, split)
    places = [backgrounds] if isinstance(backgrounds, str | os.PathLike) else backgrounds
    if not isinstance(places, Iterable | None):
        raise SlidewinError(f"backgrounds is {type(places).__name__}; give a folder, or a list of files and folders")
    plain = read_backgrounds(() if places is None else places)
    source = as_path("path", path) if crops is None else as_path("crops", crops)
    try:
        if crops is None:
            labels = read_labels(source, _image_folder(images, source), split)
        else:
            labels = read_crops(source, margin, plain)
    except OSError as error:
        raise SlidewinError(f"cannot read {error.filename or source}: {error.strerror}") from error
    if not labels.entries:
        raise SlidewinError(f"there are no images in {source}")
    return _assembled(_one_spelling(_with_backgrounds(labels, plain)), label or DEFAULT_LABEL, crops is not None)


def as_path(name: str, value: object) -> Path:
    """An argument as a full path."""
    if not isinstance(value, str | os.PathLike):
        raise SlidewinError(f"{name} is {type(value).__name__}; give the path of a file or a folder")
    return absolute(value)


def _check_arguments(path: object, crops: object, margin: object, images: object, split: object) -> None:
    if (path is None) == (crops is None):
        raise SlidewinError("give either a file or folder of labels, or a folder of crops")
    if crops is None and np.any(np.asarray(margin, object) != 0):
        raise SlidewinError("a margin applies only to crops; leave it out")
    if crops is not None and (images is not None or split is not None):
        raise SlidewinError("images= and split= apply only to labels, not to crops; leave them out")
    if not isinstance(split, str | None):
        raise SlidewinError(f"split={split!r} is not usable; give a name such as 'train' or 'val'")


def _image_folder(images: PathLike | None, source: Path) -> Path | None:
    """The folder, whose path may start from the data set or from the working folder."""
    if images is None:
        return None
    given, top = as_path("images", images), source if source.is_dir() else source.parent
    for folder in (absolute(top / images), given, absolute(top.parent / images)):
        if folder.is_dir() or (folder.is_file() and folder.suffix.lower() in tiffs.SUFFIXES):
            return folder
    raise SlidewinError(f"there is no folder {images} to take the images from")


def _with_backgrounds(labels: Labels, backgrounds: dict[Path, str]) -> Labels:
    entries, taken = list(labels.entries), {entry.name for entry in labels.entries}
    known = {entry.path: entry for entry in entries}
    for path, name in backgrounds.items():
        if path not in known:
            entries.append(Entry(path.as_posix() if name in taken else name, path))
            taken.add(name)
        elif known[path].boxes:
            raise SlidewinError(f"{path} has labelled objects, so it cannot be a background; leave it out of those")
    return labels._replace(entries=entries)


def _one_spelling(labels: Labels) -> Labels:
    """Typed labels that differ only as "Tree", "TREE" and "tree." do become the commonest of them.

    A list of classes is taken at its word, and so are single letters.
    """
    commonest, spelling = dict[str, str](), dict[str, str]()
    for label, _ in Counter(box.label for entry in labels.entries for box in entry.boxes).most_common():
        key = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        if len(key) > 1 and not labels.classes and commonest.setdefault(key, label) != label:
            spelling[label] = commonest[key]
            logging.getLogger(__name__).info("The label %s is taken to be %s.", label, commonest[key])
    if not spelling:
        return labels
    entries = (
        entry._replace(boxes=[box._replace(label=spelling.get(box.label, box.label)) for box in entry.boxes])
        for entry in labels.entries
    )
    return labels._replace(entries=list(entries))


def _assembled(labels: Labels, unnamed: str, crops: bool) -> Dataset:
    counted = [[box for box in entry.boxes if not box.ignored] for entry in labels.entries]
    return Dataset(
        [entry.extract or entry.path for entry in labels.entries],
        [as_detections(boxes, unnamed) for boxes in counted],
        ignored=[as_detections([box for box in entry.boxes if box.ignored], unnamed) for entry in labels.entries],
        names=[entry.name for entry in labels.entries],
        classes=[class_name(name, unnamed) for name in labels.classes],
        areas=[np.array([_area(box) for box in boxes], np.float64) for boxes in counted],
        crops=crops,
    )


def _area(box: Box) -> float:
    left, top, right, bottom = box.corners
    return (right - left) * (bottom - top) if box.area is None else box.area

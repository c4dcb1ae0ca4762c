"""Works out which labels a file or a folder holds."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from slidewin.core import limits
from slidewin.core.errors import SlidewinError
from slidewin.io.files import read_text, reading
from slidewin.io.images import SUFFIXES
from slidewin.io.labels.coco import read_coco
from slidewin.io.labels.entries import Entry, Labels, listing
from slidewin.io.labels.geojson import read_geojson
from slidewin.io.labels.locating import (
    IMAGE_FOLDERS,
    LABEL_FOLDERS,
    children,
    files_below,
    is_split,
    split_of,
    subfolders,
)
from slidewin.io.labels.table import find_header, read_csv
from slidewin.io.labels.xml_labels import read_dlib, read_voc
from slidewin.io.labels.yolo import looks_like_labels
from slidewin.io.labels.yolo_layouts import has_splits, is_names_file, read_data_yaml, read_yolo_folder, read_yolo_text

_FORMATS = "COCO JSON, Pascal VOC or dlib XML, YOLO text files, CSV or GeoJSON"
_YAML = (".yaml", ".yml")
_HEAD_BYTES = 8192
_COCO = re.compile(r'\s*\{(?!\s*"format").*?"(images|annotations|categories|info|licenses)"\s*:', re.DOTALL)
_OWN = '"format": "slidewin-'
_SAME_PIXELS = 1.0  # Converters round, and some shift by a pixel.


class _Source(NamedTuple):
    """One way to read a folder. `path` is what a user would name to choose it."""

    path: Path
    kind: str
    read: Callable[[Path | None], Labels]


def read_labels(path: Path, images: Path | None, split: str | None) -> Labels:
    """The labels in a file or a folder. A choice among several is never made silently."""
    if path.is_dir():
        return _read_folder(path, images, split)
    if not path.exists():
        raise SlidewinError(f"there is no file or folder {path}")
    if path.suffix.lower() in _YAML and has_splits(path):
        return read_data_yaml(path, images, split)
    if split is not None and not is_split(path.stem, split):
        raise SlidewinError(f"{path} has no splits; leave out split={split!r}")
    return _read_file(path, images)


def is_coco(file: Path) -> bool:
    """Whether a file starts as COCO labels do."""
    return file.suffix.lower() == ".json" and _COCO.match(_head(file)) is not None


def _is_geojson(file: Path) -> bool:
    suffix = file.suffix.lower()
    return suffix == ".geojson" or (suffix == ".json" and '"FeatureCollection"' in _head(file)[:200])


def _read_file(file: Path, images: Path | None) -> Labels:
    suffix, head = file.suffix.lower(), _head(file)
    if suffix in SUFFIXES:
        raise SlidewinError(f"{file} is an image; give its labels ({_FORMATS}) or their folder")
    if _is_geojson(file):
        return read_geojson([file], images)
    if suffix == ".json" or head.lstrip().startswith(("{", "[")):
        return read_coco(file, images)
    if suffix == ".xml" or head.lstrip().startswith("<"):
        return read_dlib(file, images) if _root_tag(file) == "dataset" else read_voc([file], file.parent, images)
    if suffix in (".csv", ".tsv") or find_header(head):
        return read_csv(file, images)
    if suffix in _YAML or (is_names_file(file) and not looks_like_labels(file)):
        return read_yolo_folder(next(iter(subfolders(file.parent, ["labels"])), file.parent), images, file)
    if suffix == ".txt":
        return read_yolo_text(file, images)
    raise SlidewinError(f"{file} is not in a known label format; give {_FORMATS}")


def _read_folder(folder: Path, images: Path | None, split: str | None) -> Labels:
    configs = [file for file in children(folder) if file.suffix.lower() in _YAML and has_splits(file)]
    if len(configs) > 1:
        raise SlidewinError(f"{folder} describes several data sets: {listing(f.name for f in configs)}; name one")
    if configs:
        return read_data_yaml(configs[0], images, split)
    sources = _sources(folder, split)
    if not sources:
        return _read_subfolder(folder, images, split)
    choices = listing(f"{source.path.relative_to(folder.parent)} ({source.kind})" for source in sources)
    if split is not None and not is_split(folder.name, split):
        sources = [each for each in sources if is_split(each.path.stem, split)]
        if not sources:
            raise SlidewinError(f"{folder} has no split {split!r}; it holds {choices}")
    if len({split_of(each.path.stem) for each in sources if each.path != folder} - {None}) > 1:
        raise SlidewinError(f"{folder} holds several splits: {choices}; name one of them, or choose with split=")
    first = sources[0].read(images)
    if not all(_agree(first, other.read(images)) for other in sources[1:]):
        raise SlidewinError(f"{folder} holds labels that disagree: {choices}; name one of them")
    return first


def _read_subfolder(folder: Path, images: Path | None, split: str | None) -> Labels:
    """A folder with no labels of its own: one of `images` beside `labels`, or one that holds data sets."""
    for top in (folder, folder.parent):
        if top.name.lower() in IMAGE_FOLDERS:
            for labels in subfolders(top.parent, LABEL_FOLDERS):
                if (place := labels / folder.relative_to(top)).is_dir() and _sources(place, split):
                    return _read_folder(place, images, split)
    parts = [each for each in subfolders(folder) if _sources(each, None)]
    chosen = parts if split is None else [each for each in parts if is_split(each.name, split)]
    if len(chosen) == 1 and (split or split_of(chosen[0].name) not in ("val", "test")):  # Nobody should train on it.
        return _read_folder(chosen[0], images, None)
    if parts:
        problem = "has labels only in its subfolders" if chosen else f"has no split {split!r}; it holds"
        raise SlidewinError(
            f"{folder} {problem}: {listing(each.name for each in parts)}; name one of them, or choose with split="
        )
    raise SlidewinError(
        f"there are no labels in {folder}; give {_FORMATS}, or for cut-outs of objects name the folder as crops"
    )


def _sources(folder: Path, split: str | None) -> list[_Source]:
    """The labels in a folder and in its usual subfolders."""
    sources = list(_sources_in(folder, split))
    for inner in subfolders(folder, LABEL_FOLDERS):
        sources += _sources_in(inner, split)
    for inner in [] if sources else subfolders(folder, IMAGE_FOLDERS):
        sources += _sources_in(inner, split)
    sources = [each for each in sources if each.kind != "results"] or sources
    sources = [each for each in sources if each.kind != "GeoJSON"] or sources  # It may only outline the site.
    return sorted(sources, key=lambda each: each.kind != "COCO")


def _sources_in(folder: Path, split: str | None) -> Iterator[_Source]:
    files = children(folder)
    yield from _whole_files(files)
    if maps := [file for file in files if _is_geojson(file) and _OWN not in _head(file)]:
        yield _Source(maps[0] if len(maps) == 1 else folder, "GeoJSON", partial(read_geojson, maps))
    if folder.name.lower() in (*LABEL_FOLDERS, *IMAGE_FOLDERS) and (parts := subfolders(folder)):
        if splits := [part for part in parts if split_of(part.name)]:
            yield from (source for part in splits for source in _sources_in(part, split))
            return
        files = [*files_below(folder, ".xml"), *files_below(folder, ".txt")]
    tags = {file: _root_tag(file) for file in files if file.suffix.lower() == ".xml"}
    if "annotation" in tags.values():
        voc = [file for file, tag in tags.items() if tag in ("annotation", None)]  # Damage is reported, not skipped.
        yield from _voc_sources(voc, folder, split)
    if _has_yolo(files, folder):
        yield _Source(folder, "YOLO", partial(read_yolo_folder, folder))


def _whole_files(files: Sequence[Path]) -> Iterator[_Source]:
    """The files that each label a whole data set."""
    for file in files:
        suffix = file.suffix.lower()
        if is_coco(file):
            yield _Source(file, "COCO", partial(read_coco, file))
        elif suffix == ".xml" and _root_tag(file) == "dataset":
            yield _Source(file, "dlib", partial(read_dlib, file))
        elif suffix in (".csv", ".tsv") and (header := find_header(_head(file))):
            yield _Source(file, "results" if "score" in header.columns else "CSV", partial(read_csv, file))


def _voc_sources(files: list[Path], folder: Path, split: str | None) -> Iterator[_Source]:
    """All the files, or the splits into which `ImageSets/Main` divides them."""
    sets = folder.parent / "ImageSets" / "Main"
    listed = children(sets) if folder.name.lower() in LABEL_FOLDERS and sets.is_dir() else []
    lists = [file for file in listed if file.stem.isalpha() and split_of(file.stem) and file.stat().st_size]
    if not lists or (split is None and len(lists) == 1):
        yield _Source(folder, "Pascal VOC", partial(read_voc, files, folder))
        return
    chosen = [file for file in lists if split and is_split(file.stem, split)]
    if not chosen:
        raise SlidewinError(f"{sets} lists the splits {listing(file.stem for file in lists)}; choose one with split=")
    lines = read_text(chosen[0], "a list of images", limits.MAX_LABEL_TEXT_BYTES).splitlines()
    wanted = [folder / f"{stem}.xml" for stem in dict.fromkeys(line.strip() for line in lines) if stem]
    yield _Source(folder / chosen[0].name, "Pascal VOC", partial(read_voc, wanted, folder))


def _has_yolo(files: Sequence[Path], folder: Path) -> bool:
    texts = [file for file in files if file.suffix.lower() == ".txt" and not is_names_file(file)]
    stems = {file.stem for file in files if file.suffix.lower() in SUFFIXES}
    apart = "labels" in (folder.name.lower(), folder.parent.name.lower()) and not stems
    if apart or any(looks_like_labels(file) for file in texts):
        return bool(texts)
    return any(file.stem in stems and file.stat().st_size == 0 for file in texts)


def _agree(first: Labels, second: Labels) -> bool:
    """Whether two readings have the same boxes on the same images, whatever backgrounds they list."""
    ones, others = (
        {entry.extract or entry.path: entry for entry in each.entries if entry.boxes} for each in (first, second)
    )
    return ones.keys() == others.keys() and all(_same_boxes(ones[path], others[path]) for path in ones)


def _same_boxes(first: Entry, second: Entry) -> bool:
    ones, others = (sorted(each.boxes, key=lambda box: (box.label, box.corners)) for each in (first, second))
    if [(box.label, box.ignored) for box in ones] != [(box.label, box.ignored) for box in others]:
        return False
    return any(
        np.allclose([box.corners for box in a], [box.corners for box in b], rtol=0, atol=_SAME_PIXELS + 1e-6)
        for a, b in ((ones, others), (first.boxes, second.boxes))
    )


def _root_tag(file: Path) -> str | None:
    found = re.search(r"<(?:\w+:)?([A-Za-z_][\w.-]*)", re.sub(r"<!--.*?(-->|\Z)", "", _head(file), flags=re.DOTALL))
    return found[1].lower() if found else None


def _head(file: Path) -> str:
    """The start of a file, good enough to tell its format by. Its reader decodes it strictly."""
    if not file.is_file() or file.stat().st_size == 0:
        return ""
    with reading(file, "labels") as opened:
        return opened.read(_HEAD_BYTES).decode("utf-8-sig", "ignore").replace("\0", "")

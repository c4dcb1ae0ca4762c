"""Pairs images with YOLO label files, from a folder, a list of images or Ultralytics' `data.yaml`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml

from slidewin.core import limits
from slidewin.core.errors import SlidewinError
from slidewin.io.files import read_text
from slidewin.io.folders import files_in
from slidewin.io.images import SUFFIXES
from slidewin.io.labels.entries import Labels, listing, naming, shown
from slidewin.io.labels.locating import (
    IMAGE_FOLDERS,
    ImageIndex,
    absolute,
    as_posix,
    checked,
    children,
    files_below,
    is_split,
    locate,
    relative_name,
    root_of,
    split_of,
    subfolders,
)
from slidewin.io.labels.yolo import looks_like_labels, read_yolo
from slidewin.io.names import read_names

_WHAT = "a YOLO data set"
_NAME_FILES = ("classes.txt", "names.txt", "labels.txt", "_darknet.labels", "data.yaml", "data.yml", "dataset.yaml")


def read_yolo_folder(folder: Path, images: Path | None, names: Path | None = None) -> Labels:
    """The label files in and below `folder`, with the images beside them or in the matching `images` folder."""
    root = root_of(folder)
    home = images or _image_folder(folder, root)
    files = {_stem(file, folder): file for file in files_below(folder, ".txt") if not is_names_file(file)}
    pairs = [(image, files.get(_stem(image, home))) for image in files_in(home)]
    paired = {file for _, file in pairs}
    if orphans := [file for file in files.values() if file not in paired and looks_like_labels(file)]:
        raise SlidewinError(
            f"the YOLO label files {listing(orphans, 3)} have no image in {home}; "
            "add the images, or name their folder with images="
        )
    return read_yolo(pairs, read_names(names) if names else _find_names(folder, root), (root, images))


def read_yolo_text(file: Path, images: Path | None) -> Labels:
    """One image's label file, or a list of images."""
    root = root_of(file.parent)
    names = _find_names(file.parent, root)
    if file.stat().st_size and not looks_like_labels(file):
        return read_yolo(_with_labels(_listed_images(file, images), file), names, (root, images))
    index = ImageIndex(images or _image_folder(file.parent, root))
    with naming(file, _WHAT):
        [image] = checked([file.stem], [index.find(file.stem + ".jpg")], index.folder)
    return read_yolo([(image, file)], names, (root, images))


def read_data_yaml(file: Path, images: Path | None, split: str | None) -> Labels:
    """One split of a `data.yaml`: by default `train`, or the only one."""
    data = _load(file)
    with naming(file, _WHAT):
        splits = _splits(data)
        wanted = split or (splits[0] if len(splits) == 1 else "train")
        key = wanted if wanted in splits else next((each for each in splits if is_split(each, wanted)), None)
        if key is None:
            raise SlidewinError(f"it has no split {wanted!r}; choose from {listing(splits)} with split=")
        listed = data[key] if isinstance(data[key], list) else [data[key]]
        places = [images] if images else [_place(each, file, data.get("path")) for each in listed]
    found = [image for each in places for image in (files_in(each) if each.is_dir() else _listed_images(each, None))]
    names = read_names(file) if "names" in data else _find_names(file.parent, file.parent)
    pairs = _with_labels(dict.fromkeys(found), file)
    return read_yolo(pairs, names, (file.parent, images, file.parent.parent), keypoints="kpt_shape" in data)


def has_splits(file: Path) -> bool:
    """Whether a YAML file says where the images of a split are."""
    return bool(_splits(_load(file)))


def is_names_file(file: Path) -> bool:
    """Whether a file is called as lists of class names are."""
    return file.name.lower() in _NAME_FILES or file.suffix.lower() == ".names"


def _load(file: Path) -> Any:
    text = read_text(file, _WHAT, limits.MAX_LABEL_TEXT_BYTES)
    try:
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise SlidewinError(f"cannot read {file} as {_WHAT}: {' '.join(str(error).split())}") from error


def _splits(data: Any) -> list[str]:
    items = data.items() if isinstance(data, dict) else ()
    return [key for key, value in items if key.isalpha() and split_of(key) and value not in ("", "null", "~", [])]


def _place(written: Any, file: Path, base: Any) -> Path:
    """Where a split is. A path that leads nowhere here, as Roboflow's `../train` does, is tried by its ending."""
    if not isinstance(written, str):
        raise SlidewinError("a split must be a folder, a list of images, or several of those")
    folder, path = file.parent, as_posix(written)
    tops = [folder / as_posix(base), folder] if isinstance(base, str) else [folder]
    endings = [folder.joinpath(*path.parts[start:]) for start in range(1, len(path.parts))]
    own_first = endings[:1] if path.parts[:1] == ("..",) and not base else []
    for place in map(absolute, (*own_first, *(top / path for top in tops), *endings)):
        if place.exists():
            return place
    raise SlidewinError(f"{shown(written)} is not in {absolute(tops[0])}; correct it, or name the folder with images=")


def _listed_images(file: Path, images: Path | None) -> list[Path]:
    text = read_text(file, _WHAT, limits.MAX_LABEL_TEXT_BYTES)
    lines = [line.strip() for line in text.splitlines()]
    with naming(file, _WHAT):
        for index, line in enumerate(lines, 1):
            if line and as_posix(line).suffix.lower() not in SUFFIXES:
                raise SlidewinError(f"line {index} is {shown(line)}; give an image's path, or a class and a box")
        return locate(list(dict.fromkeys(filter(None, lines))), file, images)


def _with_labels(images: Iterable[Path], source: Path) -> list[tuple[Path, Path | None]]:
    pairs = [(image, next((file for file in _label_files(image) if file.is_file()), None)) for image in images]
    if pairs and not any(file for _, file in pairs):
        image = pairs[0][0]
        raise SlidewinError(
            f"none of the images of {source} has a label file; that of {image.name} would be {_label_files(image)[0]}"
        )
    return pairs


def _label_files(image: Path) -> Sequence[Path]:
    beside = image.with_suffix(".txt")
    parts = beside.parts
    last = max((index for index, part in enumerate(parts[:-1]) if part.lower() in IMAGE_FOLDERS), default=None)
    if last is None:
        return [beside, image.parent / "labels" / beside.name]
    return [*(Path(*parts[:last], name, *parts[last + 1 :]) for name in ("labels", "Labels")), beside]


def _image_folder(folder: Path, root: Path) -> Path:
    if folder == root or any(path.suffix.lower() in SUFFIXES for path in children(folder)):
        return folder
    if usual := subfolders(root, IMAGE_FOLDERS):
        return usual[0].joinpath(*folder.relative_to(root).parts[1:])
    others = [each for each in subfolders(root) if not folder.is_relative_to(each) and files_in(each)]
    if len(others) > 1:
        raise SlidewinError(f"the images for {folder} could be in {listing(others)}; name the folder with images=")
    return others[0] if others and not any(path.suffix.lower() in SUFFIXES for path in children(root)) else root


def _find_names(folder: Path, root: Path) -> list[str] | None:
    """The names in the nearest folder that has any. Only a part of a data set looks above itself."""
    is_part = split_of(root.name) or root.name.lower() in (*IMAGE_FOLDERS, "obj")
    for place in dict.fromkeys(
        (folder, folder.parent if folder != root else root, root, *[root.parent] * bool(is_part))
    ):
        files = [file for file in children(place) if is_names_file(file) and not _lacks_names(file)]
        lists = [read_names(file) for file in files]
        if any(each != lists[0] for each in lists):
            raise SlidewinError(f"{listing(files)} give different class names; name one of them as the data set")
        if lists:
            return lists[0]
    return None


def _lacks_names(file: Path) -> bool:
    return file.suffix.lower() in (".yaml", ".yml") and has_splits(file) and "names" not in _load(file)


def _stem(path: Path, folder: Path) -> str:
    return relative_name(path.with_suffix(""), folder).casefold()

"""Works out which of a data set's images and classes the names in a set of results mean."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

from slidewin.core.dataset import Dataset
from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError

_MAX_LISTED = 8


def by_image(results: Mapping[Any, Detections], dataset: Dataset) -> list[Detections]:
    """The detections of each image of the data set, in order. An image that is not named has none."""
    finder, found = _Finder(dataset), [Detections()] * len(dataset)
    keys: dict[int, Any] = {}
    for key, each in results.items():
        if not isinstance(each, Detections):
            raise SlidewinError(f"the result for {key!r} is a {type(each).__name__}; give Detections(boxes, scores)")
        index = finder.index(key)
        if index in keys:
            raise SlidewinError(f"{keys[index]!r} and {key!r} both name the image {dataset.names[index]}; give it once")
        keys[index], found[index] = key, each
    return found


def pair_classes(names: Collection[str], dataset: Dataset) -> dict[str, str]:
    """The data set's class for each of `names` that has one: the same but for case, or the only one of each."""
    by_case = {name.casefold(): name for name in dataset.classes}
    same = {name: name if name in dataset.classes else by_case.get(name.casefold()) for name in names}
    pairs = {name: match for name, match in same.items() if match is not None}
    if pairs or not names:
        return pairs
    labelled = [name for name, count in dataset.counts().items() if count] or dataset.classes
    if len(names) == 1 and len(labelled) <= 1:
        return {name: labelled[0] if labelled else name for name in names}
    if not labelled:  # Backgrounds alone: every detection is false.
        return {name: name for name in names}
    raise SlidewinError(
        f"the detector's classes ({_listed(names)}) and the data set's ({_listed(dataset.classes)}) have none in "
        "common; rename them" + (", or choose one of the detector's with classes" if len(labelled) == 1 else "")
    )


def renamed(found: Detections, pairs: Mapping[str, str]) -> Detections:
    """The detections whose classes are in `pairs`, with the labels that it gives them."""
    kept = found.of_classes(pairs)
    return Detections.from_ids(kept.boxes, kept.scores, kept.class_ids, [pairs.get(name, name) for name in kept.names])


class _Finder:
    """Finds an image by its index, its name, its file, a path that ends in its name, or the end of its name."""

    def __init__(self, dataset: Dataset) -> None:
        self._names = dataset.names
        self._whole: dict[str, list[int]] = defaultdict(list)
        self._files: dict[str, list[int]] = defaultdict(list)
        self._ends: dict[str, list[int]] = defaultdict(list)
        for index, (name, image) in enumerate(zip(dataset.names, dataset.images, strict=True)):
            whole, *ends = _endings(name)
            self._whole[whole].append(index)
            for end in ends:
                self._ends[end].append(index)
            if isinstance(image, str | os.PathLike):
                self._files[_endings(Path(image).absolute())[0]].append(index)

    def index(self, key: Any) -> int:
        if isinstance(key, Integral) and 0 <= int(key) < len(self._names):
            return int(key)
        matches = self._matches(key) if isinstance(key, str | os.PathLike) else None
        if not matches:
            raise SlidewinError(
                f"the data set has no image {key!r}; give an index below {len(self._names)}, "
                f"or a name such as {self._names[0]!r}"
            )
        if len(matches) > 1:
            names = _listed([self._names[index] for index in matches])
            raise SlidewinError(f"{key!r} could be any of the images {names}; give its whole name or its index")
        return matches[0]

    def _matches(self, key: str | os.PathLike[str]) -> list[int] | None:
        whole, *ends = _endings(key)
        return (
            self._whole.get(whole)
            or self._files.get(_endings(Path(key).absolute())[0] if ends else "")
            or self._ends.get(whole)
            or next((self._whole[end] for end in ends if end in self._whole), None)
        )


def _endings(path: str | os.PathLike[str]) -> list[str]:
    """A path with forward slashes, and then with ever more of its leading folders left off."""
    parts = posixpath.normpath(str(path).replace("\\", "/")).split("/")
    return ["/".join(parts[first:]) for first in range(len(parts))]


def _listed(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:_MAX_LISTED]) + (", ..." if len(listed) > _MAX_LISTED else "")

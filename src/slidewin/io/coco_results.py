"""Detections as COCO results, which pycocotools and the evaluation servers read."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, TextIO

from slidewin.core import limits
from slidewin.core.coco import COCO_IDS
from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError
from slidewin.io.files import read_text
from slidewin.io.results import Result


class CocoIds:
    """Numbers images and classes.

    With a COCO label file they get its ids, and the classes that it lacks are left out. Without one, an
    image's id is its file's stem, as a number if it is one. The classes of a model that knows COCO's 80 get
    COCO's ids, and others count from 1.
    """

    def __init__(self, classes: Sequence[str], labels: Path | None = None) -> None:
        self._labels, self._images = labels, dict[str, list[tuple[tuple[str, ...], Any]]]()
        self._owners: dict[Any, str] = {}
        self._classes = COCO_IDS if set(classes) >= set(COCO_IDS) else {n: i + 1 for i, n in enumerate(classes)}
        if labels is None:
            return
        try:
            data = json.loads(read_text(labels, "COCO labels", limits.MAX_LABEL_BYTES))
            self._classes = {category["name"]: category["id"] for category in data["categories"]}
            for image in data["images"]:
                parts = _parts(image["file_name"])
                self._images.setdefault(parts[-1], []).append((parts, image["id"]))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise SlidewinError(f"cannot read {labels} as COCO labels, with images and categories: {error}") from error
        by_case = {str(name).casefold(): number for name, number in self._classes.items()}
        self._classes = {n: by_case[n.casefold()] for n in classes if n.casefold() in by_case} | self._classes
        if classes and self._classes.keys().isdisjoint(classes):
            raise SlidewinError(f"none of the categories in {labels} is a class of the model")

    def claim(self, image: str) -> Any:
        """An image's id, if no other has it."""
        image_id = self._image_id(image)
        if self._owners.setdefault(image_id, image) != image:
            raise SlidewinError(
                f"{self._owners[image_id]} and {image} would share the image id {image_id}; "
                "give labels whose file names tell them apart"
            )
        return image_id

    def rows(self, result: Result) -> Iterator[dict[str, Any]]:
        image_id = self.claim(result.image)
        for (xmin, ymin, xmax, ymax), score, label in result.found:
            if label in self._classes:
                box = [round(value, 2) for value in (xmin, ymin, xmax - xmin, ymax - ymin)]
                yield {"image_id": image_id, "category_id": self._classes[label], "bbox": box, "score": round(score, 6)}

    def write(self, results: Iterable[Result], file: TextIO) -> None:
        file.write("[")
        for index, row in enumerate(row for result in results for row in self.rows(result)):
            file.write(("," if index else "") + "\n" + json.dumps(row))
        file.write("\n]\n")

    def _image_id(self, name: str) -> Any:
        parts = _parts(name)
        if self._labels is None:
            stem = PurePosixPath(parts[-1]).stem
            return int(stem) if stem.isdecimal() else stem
        named = self._images.get(parts[-1], [])
        matches = named if len(named) == 1 else [each for each in named if parts[-len(each[0]) :] == each[0]]
        if not matches:
            raise SlidewinError(f"{name} is not among the images of {self._labels}")
        return max(matches, key=lambda each: len(each[0]))[1]


def to_coco(found: Mapping[Any, Detections], labels: str | os.PathLike[str] | None = None) -> list[dict[str, Any]]:
    """COCO results for `{image name: Detections}`, with the ids of a COCO label file if one is given."""
    classes = dict.fromkeys(name for each in found.values() for name in each.names)
    ids = CocoIds(list(classes), None if labels is None else Path(labels))
    return [row for name, each in found.items() for row in ids.rows(Result(str(name), (0, 0), each))]


def _parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(name.replace("\\", "/")).parts

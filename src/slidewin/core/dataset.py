"""Images with labelled boxes."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError


class Dataset:
    """Images and their labelled boxes. An image given as a path is read only when it is needed.

    Args:
        images: paths, PIL images or arrays.
        truths: a `Detections` for each image. An empty one makes the image a background.
        ignored: for each image, the crowds and difficult objects, which count neither for nor against.
        names: what results call each image. By default its path, or for an array its index.
        classes: the class names. By default those of the boxes, in the order in which they first occur.
        areas: for each image, each object's area for evaluation by size. By default its box's.
        crops: each labelled image is a cut-out of one object, so they say nothing about scenes.
    """

    def __init__(
        self,
        images: Iterable[Any],
        truths: Iterable[Detections],
        *,
        ignored: Iterable[Detections] | None = None,
        names: Iterable[str] | None = None,
        classes: Iterable[str] | None = None,
        areas: Iterable[NDArray[np.float64]] | None = None,
        crops: bool = False,
    ) -> None:
        self.images, self.truths, self.crops = tuple(images), tuple(truths), crops
        self.ignored = (Detections(),) * len(self.images) if ignored is None else tuple(ignored)
        own = (str(image if isinstance(image, str | os.PathLike) else index) for index, image in enumerate(self.images))
        self.names = tuple(own if names is None else names)
        for name, column in (("truths", self.truths), ("ignored", self.ignored), ("names", self.names)):
            if len(column) != len(self.images):
                raise SlidewinError(f"there are {len(self.images)} images but {len(column)} {name}; give one for each")
        if not all(isinstance(each, Detections) for each in (*self.truths, *self.ignored)):
            raise SlidewinError("each image's truth must be a Detections, such as Detections(boxes, labels=labels)")
        seen = (label for truth in self.truths for label in truth.labels.tolist())
        self.classes = tuple(dict.fromkeys((*(() if classes is None else classes), *seen)))
        sides = (truth.boxes[:, 2:] - truth.boxes[:, :2] for truth in self.truths)
        self.areas = tuple((each.prod(axis=1) for each in sides) if areas is None else areas)

    def __len__(self) -> int:
        return len(self.images)

    def counts(self) -> dict[str, int]:
        """The number of labelled objects of each class."""
        totals = Counter(label for truth in self.truths for label in truth.labels.tolist())
        return {name: totals[name] for name in self.classes}

    def subset(self, indices: Sequence[int]) -> "Dataset":
        """These images, with the same classes."""
        columns: list[Sequence[Any]] = [self.images, self.truths, self.ignored, self.names, self.areas]
        images, truths, ignored, names, areas = ([column[index] for index in indices] for column in columns)
        return Dataset(
            images, truths, ignored=ignored, names=names, classes=self.classes, areas=areas, crops=self.crops
        )

    def __repr__(self) -> str:
        return f"Dataset({len(self)} images; {', '.join(f'{count} {name}' for name, count in self.counts().items())})"

"""The steps of training: gather samples, fit, mine with the real scan, and judge on images held apart."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from slidewin.core.dataset import Dataset
from slidewin.core.detections import Detections
from slidewin.core.protocols import Scorer
from slidewin.core.threads import parallel_map, parallel_stream
from slidewin.detection import merging
from slidewin.detection.scan import Scan
from slidewin.io.images import memory_share, read_image
from slidewin.training.learner import Learner, Samples
from slidewin.training.sampling import Scene, object_sides
from slidewin.training.shapes import FEW, Objects, Shape

Result = TypeVar("Result")

_POSITIVES = 12_000, 28_000  # Jitter aims at the first in all, and a random choice keeps each shape to the second.
_COPIES = 2, 60  # Of each box, all but one of them jittered.
_RANDOM_NEGATIVES = 5000
_SCALE_STEP = 1.12
_HARD = -0.9  # The margin from which a background window is worth learning.
_SUSPECT = 0.5  # An unlabelled window with this share of the objects' median margin is probably one.
# How much smaller than the smallest labelled objects the scan starts. Crops say little about sizes.
_SMALLER, _SMALLER_THAN_CROPS = 0.85, 0.65


@dataclasses.dataclass(frozen=True, eq=False)
class Session:
    """One data set with its shapes and their learners. Every step gives the same result on any number of threads."""

    dataset: Dataset
    shapes: Sequence[Shape]
    objects: Objects
    learners: Sequence[Learner]
    bands: int
    mirror: bool
    seed: int

    def scene(self, index: int, view: int = 0) -> Scene:
        data = self.dataset
        return Scene(read_image(data.images[index]), data.truths[index], data.ignored[index], self.bands, view)

    def each(self, job: Callable[..., Result], tasks: Iterable[tuple[int, ...]]) -> Iterator[Result]:
        """`job(*task)` for tasks that start with an image's index, a few at a time."""
        return parallel_stream(lambda task: job(*task), tasks, lambda task: memory_share(self.dataset.images[task[0]]))

    def scan(self, scorers: Sequence[Scorer]) -> Scan:
        """The detector that these scorers make."""
        first = self.learners[0]
        padding = first.margin + round(max(object_sides(learner).min() for learner in self.learners) / 4)
        # A model of few boxes tolerates little shift.
        stride = first.stride // 2 if len(self.objects.boxes) < FEW and first.stride % 2 == 0 else first.stride
        options: dict[str, Any] = {"stride": stride, "margin": first.margin, "padding": padding}
        return Scan(tuple(scorers), self._first_scales(), scale_step=_SCALE_STEP, merge="peaks", **options)

    def first_samples(self, index: int, images: int) -> list[Samples]:
        """An image's objects, and its share of the random backgrounds that `images` images supply."""
        scene, rng, parts = self.scene(index), np.random.default_rng([self.seed, index]), []
        own = slice(*np.searchsorted(self.objects.images, [index, index + 1]))
        for number, (shape, learner, least) in enumerate(
            zip(self.shapes, self.learners, self._first_scales(), strict=True)
        ):
            sides, crops = 1 + self.mirror, []
            copies = int(np.clip(math.ceil(_POSITIVES[0] / len(self.shapes) / sides / shape.boxes), *_COPIES))
            for box in self.objects.boxes[own][self.objects.shapes[own] == number]:
                if rng.random() * shape.boxes * sides * copies < _POSITIVES[1]:
                    # Crops come from another source than backgrounds, so smoothness alone could tell them apart.
                    crops += [
                        scene.cut(box, learner, rng if copy else None, self.dataset.crops) for copy in range(copies)
                    ]
            crops += [crop[..., ::-1] for crop in crops] if self.mirror else []
            is_cutout = self.dataset.crops and len(scene.truth)
            count = 0 if is_cutout else int(_RANDOM_NEGATIVES / images + rng.random())
            boxes = scene.random_boxes(count, object_sides(learner), least, rng)
            others = [scene.cut(box, learner) for box in boxes[scene.is_background(boxes, shape.label)]]
            parts.append(_described(learner, crops + others, len(crops), index, self.bands))
        return parts

    def fit(self, samples: Sequence[Samples], final: bool, without: Sequence[int] = ()) -> list[Scorer]:
        """A scorer for each shape, labelled with its number, that has seen none of the images `without`."""

        def fit_one(number: int) -> Scorer:
            learner, own = self.learners[number], samples[number]
            used = np.flatnonzero(~np.isin(own.images, without))
            return learner.named(learner.fit(own, used, final), str(number))

        return parallel_map(fit_one, range(len(self.shapes)))

    def suspect_margins(self, scorers: Sequence[Scorer], samples: Sequence[Samples]) -> list[float]:
        """For each shape, the margin from which an unlabelled window is probably an object."""
        return [
            _SUSPECT * max(float(np.median(learner.margins(scorer, own.rows[own.is_object][:2000]))), 1)
            for learner, scorer, own in zip(self.learners, scorers, samples, strict=True)
        ]

    def mine(
        self, scan: Scan, limits: Sequence[float], most: int, index: int, view: int
    ) -> tuple[list[Samples], Detections, int]:
        """The `most` hardest backgrounds of each shape in a view, its probable unlabelled objects, and its windows."""
        scene = self.scene(index, view)
        windows = merging.nms(scan.windows(scene.image, _HARD), iou=0.6)
        numbers = np.array(windows.names, int)[windows.class_ids]
        labels = np.array([shape.label for shape in self.shapes], object)[numbers]
        clear = np.zeros(len(windows), np.bool_)
        for label in set(labels):
            clear[labels == label] = scene.is_background(windows.boxes[labels == label], label)
        # An image with no labels at all is a background by the user's word.
        likely = clear & (windows.scores >= np.take(limits, numbers)) & (len(scene.truth) > 0)
        suspects = merging.peaks(Detections(windows.boxes[likely], windows.scores[likely], labels[likely]))
        scene.truth = Detections.concatenate([scene.truth, suspects])
        parts = []
        for number, (shape, learner) in enumerate(zip(self.shapes, self.learners, strict=True)):
            boxes = windows.boxes[clear & ~likely & (numbers == number)]
            boxes = boxes[scene.is_background(boxes, shape.label)][:most]
            parts.append(_described(learner, [scene.cut(box, learner) for box in boxes], 0, index, self.bands))
        size = scene.image.shape[1], scene.image.shape[0]
        return parts, suspects, sum(level.windows for level in scan.levels(size))

    def judge(self, scan: Scan, index: int) -> Detections:
        """The merged margins in an image, labelled by class."""
        windows = scan.windows(self.scene(index).image, _HARD)
        names = [self.shapes[int(name)].label for name in windows.names]
        return merging.peaks(Detections.from_ids(windows.boxes, windows.scores, windows.class_ids, names))

    def _first_scales(self) -> tuple[float, ...]:
        smaller = _SMALLER_THAN_CROPS if self.dataset.crops else _SMALLER
        pairs = zip(self.shapes, self.learners, strict=True)
        return tuple(smaller * shape.smallest / math.sqrt(object_sides(learner).prod()) for shape, learner in pairs)


def _described(learner: Learner, crops: list[NDArray[np.uint8]], objects: int, image: int, bands: int) -> Samples:
    blank = [] if crops else [np.zeros((bands, *learner.window[::-1]), np.uint8)]  # Gives no rows their width.
    rows = np.stack([learner.describe(crop) for crop in crops + blank])[: len(crops)]
    return Samples(rows, np.arange(len(crops)) < objects, np.full(len(crops), image))

"""The steps of training: gather samples, fit, mine with the real scan, and judge on images held apart."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from slidewin.core.boxes import iou
from slidewin.core.dataset import Dataset
from slidewin.core.detections import Detections
from slidewin.core.pixels import Reading
from slidewin.core.protocols import Scorer
from slidewin.core.threads import parallel_map, parallel_stream
from slidewin.detection import merging
from slidewin.detection.scan import Scan
from slidewin.io.headers import memory_share
from slidewin.io.images import read_image
from slidewin.models.scores import Line
from slidewin.training.learner import ASTRAY, Learner, Plan, Samples
from slidewin.training.sampling import Boxes, Scene, object_sides, varied_background
from slidewin.training.shapes import Objects, Shape

Result = TypeVar("Result")

_COPIES = 2, 60  # Of each box, all but one of them jittered.
_ASTRAY = 0.25, 2.5  # The share of the copies that only teach how to move a box, and their amount of jitter.
_PIXELS_AT_A_TIME = 2_000_000
_MAX_WINDOWS = 6000  # The best of one view, among which mining looks.
_HARD = -0.9  # The margin from which a background window is worth learning.
_VARIED = 0.6  # The share of the backgrounds of crops that mining sees distorted, so that they never run out.
# How much smaller than the smallest labelled objects the scan starts. Crops say little about sizes.
_SMALLER, _SMALLER_THAN_CROPS = 0.85, 0.65


@dataclasses.dataclass(frozen=True, eq=False)
class Session:
    """One data set with its shapes and their learners. Every step gives the same result on any number of threads."""

    dataset: Dataset
    shapes: Sequence[Shape]
    objects: Objects
    learners: Sequence[Learner]
    reading: Reading
    mirror: bool
    seed: int

    @property
    def plan(self) -> Plan:
        return self.learners[0].plan

    @property
    def classes(self) -> list[str]:
        return list(dict.fromkeys(shape.label for shape in self.shapes))

    def scene(self, index: int, view: int = 0, turn: int = 0) -> Scene:
        data = self.dataset
        image = read_image(data.images[index], self.reading)
        rng = np.random.default_rng([self.seed, index, view, turn])
        if turn and data.crops and not len(data.truths[index]) + len(data.ignored[index]) and rng.random() < _VARIED:
            image = varied_background(image, self.reading.bands, rng)
        return Scene(image, data.truths[index], data.ignored[index], self.reading.bands, view)

    def each(self, job: Callable[..., Result], tasks: Iterable[tuple[int, ...]]) -> Iterator[Result]:
        """`job(*task)` for tasks that start with an image's index, a few at a time."""
        return parallel_stream(lambda task: job(*task), tasks, lambda task: memory_share(self.dataset.images[task[0]]))

    def scan(self, scorers: Sequence[Scorer]) -> Scan:
        """The detector that these scorers make."""
        first = self.learners[0]
        padding = first.margin + round(max(object_sides(learner).min() for learner in self.learners) / 4)
        options: dict[str, Any] = {"stride": first.stride, "margin": first.margin, "padding": padding}
        options |= {
            "scale_step": self.plan.scale_step,
            "value_ranges": self.reading.ranges,
            "bands": self.reading.chosen,
        }
        return Scan(tuple(scorers), self.first_scales(), merge="peaks", **options)

    def first_samples(self, index: int, images: int) -> list[Samples]:
        """An image's objects, and its share of the random backgrounds that `images` images supply."""
        scene, rng, parts = self.scene(index), np.random.default_rng([self.seed, index]), []
        own = slice(*np.searchsorted(self.objects.images, [index, index + 1]))
        for number, (shape, learner, least) in enumerate(
            zip(self.shapes, self.learners, self.first_scales(), strict=True)
        ):
            part = self._positives(
                scene, self.objects.boxes[own][self.objects.shapes[own] == number], number, index, rng
            )
            if not (self.dataset.crops and len(scene.truth)):
                count = int(learner.plan.negatives[0] / images + rng.random())
                boxes = scene.random_boxes(count, object_sides(learner), least, rng)
                others = scene.cut(boxes[scene.is_background(boxes, shape.label, self.plan.near)], learner)
                part = Samples.joined([part, _described(learner, others, index)])
            parts.append(part)
        return parts

    def _positives(self, scene: Scene, boxes: Boxes, number: int, index: int, rng: np.random.Generator) -> Samples:
        """Each box as it is and jittered, every other copy mirrored."""
        learner, total, sides = self.learners[number], self.shapes[number].boxes, 1 + self.mirror
        wanted, most = learner.plan.positives
        copies = sides * int(np.clip(math.ceil(wanted / len(self.shapes) / sides / total), *_COPIES))
        boxes = boxes[rng.random(len(boxes)) * total * copies < most / (len(self.shapes) if self.plan.shared else 1)]
        copy = np.tile(np.arange(copies), len(boxes))
        astray = (copy > 0) & (rng.random(len(copy)) < _ASTRAY[0] * learner.plan.moves_boxes)
        amounts = np.where(astray, _ASTRAY[1], copy > 0)
        low, high = self.shapes[number].turns
        turns = (
            rng.uniform(low, high, len(copy)) * np.where(self.mirror & copy % 2, -1, 1)
            if high > low
            else np.zeros(len(copy))
        )
        boxes, parts = np.repeat(boxes, copies, axis=0), []
        step = 2 * max(_PIXELS_AT_A_TIME // math.prod(learner.window) // (self.reading.bands or 1), 1)
        for part in (slice(first, first + step) for first in range(0, max(len(boxes), 1), step)):
            crops, moves = scene.jittered(boxes[part], learner, amounts[part], rng, self.dataset.crops, turns[part])
            if self.mirror:
                crops[1::2], moves[1::2] = crops[1::2, ..., ::-1], moves[1::2, [2, 1, 0, 3]] * (-1, 1, -1, 1)
            parts.append(_described(learner, crops, index, np.where(astray[part], ASTRAY, 0), moves))
        return parts[0] if len(parts) == 1 else Samples.joined(parts)

    def fit(
        self, samples: Sequence[Samples], final: bool, is_late: Callable[[], bool], without: Sequence[int] = ()
    ) -> list[Scorer]:
        """A scorer for each shape, labelled with its number, that has seen none of the images `without`."""

        def fit_some(part: slice) -> Sequence[Scorer]:
            used = [np.flatnonzero(~np.isin(own.images, without)) for own in samples[part]]
            learner: Learner = self.learners[part.start]
            return learner.fit(samples[part], used, final, is_late)

        step = len(samples) if self.plan.shared else 1
        fitted = parallel_map(fit_some, [slice(first, first + step) for first in range(0, len(samples), step)])
        return [named(scorer, str(number)) for number, scorer in enumerate(itertools.chain(*fitted))]

    def validated(self, scorers: Sequence[Scorer], samples: Sequence[Samples], held: Sequence[int]) -> "Session":
        """With learners that have seen how these scorers do on the images `held` apart from them."""
        learners = [
            learner.validated(scorer, own, np.flatnonzero(np.isin(own.images, held)))
            for learner, scorer, own in zip(self.learners, scorers, samples, strict=True)
        ]
        return dataclasses.replace(self, learners=learners)

    def suspect_margins(self, scorers: Sequence[Scorer], samples: Sequence[Samples]) -> list[float]:
        """For each shape, the margin from which an unlabelled window is probably an object."""
        return [
            learner.plan.suspect * max(float(np.median(learner.margins(scorer, own.rows[own.is_object][:2000]))), 1)
            for learner, scorer, own in zip(self.learners, scorers, samples, strict=True)
        ]

    def mine(
        self, scan: Scan, limits: Sequence[float], most: int, turn: int, index: int, view: int
    ) -> tuple[list[Samples], Detections, int]:
        """The `most` hardest backgrounds of each shape in a view, its probable unlabelled objects, and its windows."""
        scene = self.scene(index, view, turn)
        windows = merging.nms(scan.windows(scene.image, _HARD)[:_MAX_WINDOWS], iou=0.6)
        numbers = np.array(windows.names, int)[windows.class_ids]
        labels = np.array([shape.label for shape in self.shapes], object)[numbers]
        clear = np.zeros(len(windows), np.bool_)
        for label in set(labels):
            clear[labels == label] = scene.is_background(windows.boxes[labels == label], label, self.plan.near)
        # An image with no labels at all is a background by the user's word.
        likely = clear & (windows.scores >= np.take(limits, numbers)) & (len(scene.truth) > 0)
        likely[likely] = scene.is_unlabelled(windows.boxes[likely])
        suspects = Detections(windows.boxes[likely], windows.scores[likely], labels[likely])
        if len(suspects):
            scene.truth = Detections.concatenate([scene.truth, suspects := merging.peaks(suspects)])
        parts = []
        for number, (shape, learner) in enumerate(zip(self.shapes, self.learners, strict=True)):
            boxes = windows.boxes[clear & ~likely & (numbers == number)]
            boxes = boxes[scene.is_background(boxes, shape.label, self.plan.near)][:most]
            parts.append(_described(learner, scene.cut(boxes, learner), index, turn))
        return parts, suspects, _windows(scan, scene)

    def judge(self, scan: Scan, index: int) -> tuple[Detections, int]:
        """The merged margins in an image, labelled by class, and its windows."""
        windows = scan.windows((scene := self.scene(index)).image, _HARD)
        names = [self.shapes[int(name)].label for name in windows.names]
        found = Detections.from_ids(windows.boxes, windows.scores, windows.class_ids, names)
        if self.dataset.crops and len(scene.truth):  # What else a cut-out shows is not labelled.
            found = found[iou(found.boxes, scene.truth.boxes[:1]) > 0.5]
        return merging.peaks(found), _windows(scan, scene)

    def finished(self, scorers: Sequence[Scorer], lines: dict[str, Line], threshold: float) -> Scan:
        """The detector, with each class's name and calibration."""
        labels = [shape.label for shape in self.shapes]
        scan = self.scan([named(scorer, label, lines[label]) for scorer, label in zip(scorers, labels, strict=True)])
        return dataclasses.replace(scan, threshold=threshold)

    def first_scales(self) -> tuple[float, ...]:
        smaller = _SMALLER_THAN_CROPS if self.dataset.crops else _SMALLER
        pairs = zip(self.shapes, self.learners, strict=True)
        return tuple(smaller * shape.smallest / math.sqrt(object_sides(learner).prod()) for shape, learner in pairs)


def named(scorer: Any, label: str, calibration: Line | None = None) -> Scorer:
    """A learner's scorer with this label and calibration."""
    changed: Scorer = dataclasses.replace(scorer, label=label, calibration=calibration)
    return changed


def _windows(scan: Scan, scene: Scene) -> int:
    return sum(level.windows for level in scan.levels((scene.image.shape[1], scene.image.shape[0])))


def _described(learner: Learner, crops: NDArray[np.uint8], image: int, rounds: Any = 0, moves: Any = None) -> Samples:
    """Samples of objects if they have `moves`, and otherwise of backgrounds."""
    count = len(crops)
    return Samples(
        learner.describe(crops),
        np.full(count, moves is not None),
        np.full(count, image),
        np.full((count, 4), 0 if moves is None else moves, np.float32),
        np.full(count, rounds, np.int8),
    )

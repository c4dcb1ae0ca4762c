"""The training loop's steps for a convolutional network. Its samples are patches, in which every object is learned."""

import dataclasses
import logging
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.core.dataset import Dataset
from slidewin.core.detections import Detections
from slidewin.core.pixels import Reading, to_planes
from slidewin.core.warp import warp
from slidewin.detection.tiling import Tiling
from slidewin.io.images import read_image
from slidewin.models.anchors import OBJECTNESS, STRIDE, AnchorModel
from slidewin.models.scores import Line
from slidewin.neural.anchor_network import AnchorNetwork
from slidewin.training import anchoring
from slidewin.training.learner import Plan, Samples
from slidewin.training.network_fit import Batch, fit_network
from slidewin.training.session import Session
from slidewin.training.shapes import Objects, Shape

_PATCH, _CROP, _BATCH = 144, 112, 16  # Sides in shrunken pixels: of a sample, and of the part that one step sees.
_SMALLEST, _LARGEST = 16, 140  # The shrunken sizes that the network suits.
_STEPS = 1500
_MINING_SHARE, _FOLD_SHARE = 0.12, 0.3  # Of the steps, for the fits before the last.
_GREY = 114  # Beyond an image, as in detection.
_LOGITS = 4  # To a margin of 1.
_LOWEST = 0.02
_TINT = 0.05  # The spread of each band's gain.

_log = logging.getLogger(__name__)


class NetworkLearner(NamedTuple):
    """What decides the samples and the fits."""

    plan: Plan
    anchors: tuple[tuple[float, ...], ...]
    classes: tuple[str, ...]
    shrink: int
    steps: int
    gpu: int | None
    seed: int
    window: tuple[int, int] = _PATCH, _PATCH


def network_session(
    dataset: Dataset,
    objects: Objects,
    bands: Sequence[int] | None,
    mirror: bool,
    rounds: int | None,
    gpu: int | None,
    seed: int,
) -> "NetworkSession":
    sides = objects.boxes[:, 2:] - objects.boxes[:, :2]
    small, large = np.quantile(np.sqrt(sides.prod(axis=1)), [0.03, 0.97])
    shrink = int(np.clip(max(small // _SMALLEST, min(math.ceil(large / _LARGEST), small // (_SMALLEST / 2))), 1, 64))
    anchors, classes = anchoring.choose_anchors(sides), tuple(name for name, count in dataset.counts().items() if count)
    plan = Plan(
        1, (0, 3000), (300, 500), 1 if rounds is None else rounds, 20_000_000, 1, 0.3, math.inf, moves_boxes=False
    )
    learner = NetworkLearner(plan, tuple(map(tuple, anchors.tolist())), classes, shrink, _STEPS, gpu, seed)
    homeless = 0
    for truth in dataset.truths:
        cells = truth.boxes[(truth.boxes[:, 2:] > truth.boxes[:, :2]).all(axis=1)] / (STRIDE * shrink)
        grid = tuple(int(cells[:, axis::2].max(initial=0)) + 1 for axis in (0, 1))
        homeless += anchoring.assign(
            cells, np.zeros(len(cells), int), anchors / (STRIDE * shrink), (grid[0], grid[1])
        ).homeless
    listed = ", ".join(f"{width:.0f}×{height:.0f}" for width, height in anchors)
    _log.info("Anchors of %s, in cells of %d pixels. %d objects had no free anchor.", listed, STRIDE * shrink, homeless)
    shapes, learners = [Shape("Every class", 1, small, small, len(sides))], list[Any]([learner])
    return NetworkSession(dataset, shapes, objects, learners, Reading(3, chosen=bands), mirror, seed)


class NetworkSession(Session):
    """A sample's `moves` are the part of its patch that the image covers, and its image gives its objects."""

    @property
    def _learner(self) -> Any:
        return self.learners[0]

    @property
    def classes(self) -> list[str]:
        return list(self._learner.classes)

    def first_samples(self, index: int, images: int) -> list[Samples]:
        rng, boxes = np.random.default_rng([self.seed, index]), self.objects.boxes[self.objects.images == index]
        image, is_cutout = read_image(self.dataset.images[index], self.reading), self.dataset.crops and len(boxes) > 0
        boxes = boxes[rng.random(len(boxes)) * len(self.objects.boxes) < self.plan.positives[1]]
        others = rng.random(
            (0 if is_cutout else math.ceil(self.plan.negatives[0] / images - rng.random() * (images > 30)), 2)
        )
        centres = np.vstack([(boxes[:, :2] + boxes[:, 2:]) / 2, others * image.shape[1::-1]])
        return [self._patches(image, index, centres, len(boxes), 0)]

    def _patches(self, image: NDArray[np.uint8], index: int, centres: NDArray[Any], objects: int, turn: int) -> Samples:
        shrink, rows, covered = self._learner.shrink, np.full((len(centres), 3, _PATCH, _PATCH), _GREY, np.uint8), []
        planes = to_planes(image, 3)
        size = np.maximum(np.array(planes.shape[:0:-1]) // shrink, 1)
        for row, corner in zip(rows, np.rint(centres / shrink - _PATCH / 2).astype(int), strict=True):
            (left, top), (right, bottom) = corner.clip(0, size - 1), (corner + _PATCH).clip(1, size)
            part = planes[:, top * shrink : bottom * shrink, left * shrink : right * shrink]
            blocks = [np.arange(0, side, shrink) for side in part.shape[1:]]
            sums = np.add.reduceat(np.add.reduceat(part, blocks[0], axis=1, dtype=np.uint32), blocks[1], axis=2)
            row[:, top - corner[1] : bottom - corner[1], left - corner[0] : right - corner[0]] = sums / shrink**2 + 0.5
            covered.append([*-corner, *(size - corner)])
        count, moves = len(rows), np.array(covered, np.float32).reshape(-1, 4)
        return Samples(
            rows.reshape(count, 3 * _PATCH**2),
            np.arange(count) < objects,
            np.full(count, index),
            moves,
            np.full(count, turn, np.int8),
        )

    def fit(
        self, samples: Sequence[Samples], final: bool, is_late: Callable[[], bool], without: Sequence[int] = ()
    ) -> list[Any]:
        learner, (own,), rng = self._learner, samples, np.random.default_rng(self.seed)
        used = ~np.isin(own.images, without)
        # Three crops in four are around an object, and each class gets as many, however rare it is.
        kinds = np.where(own.is_object, self._centre_classes(own), len(self.classes))
        odds = used / np.bincount(kinds, used).clip(min=1)[kinds] * np.where(own.is_object, 3 / len(self.classes), 1)
        steps = learner.steps * (_MINING_SHARE if not final else _FOLD_SHARE if len(without) else 1)
        backgrounds = np.flatnonzero(used & ~own.is_object)

        def batch() -> Batch:
            crops = [
                self._crop(own, row, rng.choice(backgrounds), rng)
                for row in rng.choice(len(odds), _BATCH, p=odds / odds.sum())
            ]
            return tuple(map(np.stack, zip(*crops, strict=True)))  # type: ignore[return-value]

        anchors, done = np.array(learner.anchors, np.float32), _Schedule(steps, is_late)
        weights, biases = fit_network(batch, (len(anchors), len(self.classes)), done, self.seed, learner.gpu)
        return [AnchorModel(weights, biases, anchors, tuple(self.classes), learner.shrink)]

    def _centre_classes(self, samples: Samples) -> NDArray[np.int64]:
        """The class of the object that is nearest to the middle of each patch, or 0."""
        classes = np.zeros(len(samples.rows), np.int64)
        for row in np.flatnonzero(samples.is_object):
            truth, middle = self.dataset.truths[samples.images[row]], _PATCH / 2 - samples.moves[row, :2]
            centres = (truth.boxes[:, :2] + truth.boxes[:, 2:]) / 2 / self._learner.shrink
            classes[row] = self.classes.index(truth.labels[abs(centres - middle).sum(axis=1).argmin()])
        return classes

    def _crop(self, samples: Samples, row: int, background: int, rng: np.random.Generator) -> tuple[NDArray[Any], ...]:
        """A part of a patch, jittered, with its targets. A cut-out is laid on a background."""
        learner, index, patch = self._learner, samples.images[row], samples.rows[row].reshape(3, _PATCH, _PATCH)
        truth, corner = self.dataset.truths[index], samples.moves[row, :2].astype(np.float64)
        if self.dataset.crops and len(truth):
            left, top, right, bottom = samples.moves[row].clip(0, _PATCH).astype(int)
            patch, cutout = samples.rows[background].reshape(patch.shape).copy(), patch
            patch[:, top:bottom, left:right] = cutout[:, top:bottom, left:right]
        steps = np.exp(rng.uniform(-0.25, 0.2) + rng.normal(0, 0.05, 2)) * (
            -1 if self.mirror and rng.random() < 0.5 else 1,
            1,
        )
        centre = _PATCH / 2 + rng.uniform(-0.5, 0.5, 2) * (_PATCH - _CROP * abs(steps))
        (pixels,) = warp(patch, np.column_stack([np.diag(steps), centre])[None], (_CROP, _CROP))
        gains = np.exp(rng.uniform(-0.3, 0.25) + rng.normal(0, _TINT, (3, 1, 1)))
        picture = (
            (pixels * (gains / 255).astype(np.float32)) + np.float32((1 - gains.mean()) * rng.uniform(0, 0.7))
        ).clip(0, 1)

        def in_cells(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
            corners = ((boxes.reshape(-1, 2, 2) / learner.shrink + corner - centre) / steps + _CROP / 2) / STRIDE
            return np.sort(corners, axis=1).reshape(-1, 4)

        cells, side = in_cells(truth.boxes), _CROP // STRIDE
        seen = ((cells[:, 2:] > np.maximum(cells[:, :2], 0)) & (cells[:, :2] < side)).all(axis=1)
        class_ids = np.array([self.classes.index(label) for label in truth.labels[seen]], int)
        anchors = np.array(learner.anchors, np.float32) / (STRIDE * learner.shrink)
        targets, counted = (
            anchoring.assign(cells[seen], class_ids, anchors, (side, side)),
            np.ones((side, side), np.float32),
        )
        for left, top, right, bottom in np.rint(in_cells(self.dataset.ignored[index].boxes)).clip(0).astype(int):
            if right and bottom:
                counted[top : bottom + 1, left : right + 1] = 0
        return picture, targets.nearness, targets.boxes, targets.classes, counted

    def scan(self, scorers: Sequence[Any]) -> Any:
        return Tiling(AnchorNetwork(scorers[0]), coarse=False, bands=self.reading.chosen)

    def suspect_margins(self, scorers: Sequence[Any], samples: Sequence[Samples]) -> list[float]:
        return []

    def validated(self, scorers: Sequence[Any], samples: Sequence[Samples], held: Sequence[int]) -> Session:
        return self

    def mine(
        self, scan: Any, limits: Sequence[float], most: int, turn: int, index: int, view: int
    ) -> tuple[list[Samples], Detections, int]:
        """Patches around the surest false alarms. Jitter supplies the other views."""
        if view or (self.dataset.crops and len(self.dataset.truths[index])):
            return [self._patches(np.zeros((1, 1), np.uint8), index, np.empty((0, 2)), 0, turn)], Detections(), 0
        scene = self.scene(index)
        found = scan.detect(scene.image, 0.2)
        boxes = found.boxes[scene.is_unlabelled(found.boxes) & scene.is_background(found.boxes, "")][: min(most, 8)]
        return (
            [self._patches(scene.image, index, (boxes[:, :2] + boxes[:, 2:]) / 2, 0, turn)],
            Detections(),
            self._cells(scene.image),
        )

    def judge(self, scan: Any, index: int) -> tuple[Detections, int]:
        image = read_image(self.dataset.images[index], self.reading)
        found = scan.detect(image, _LOWEST)
        margins = np.log(found.scores / (1 + 1e-9 - found.scores)) / _LOGITS
        return Detections.from_ids(found.boxes, margins, found.class_ids, found.names), self._cells(image)

    def finished(self, scorers: Sequence[Any], lines: dict[str, Line], threshold: float) -> Any:
        """The classes share one objectness, so it gets their mean calibration."""
        model, (slope, offset) = scorers[0], np.mean(list(lines.values()), axis=0)
        weights, biases, rows = (
            model.weights[-1].copy(),
            model.biases[-1].copy(),
            np.s_[OBJECTNESS :: 5 + len(self.classes)],
        )
        weights[rows], biases[rows] = weights[rows] * slope / _LOGITS, biases[rows] * slope / _LOGITS + offset
        changes: dict[str, Any] = {"weights": (*model.weights[:-1], weights), "biases": (*model.biases[:-1], biases)}
        return self.scan([dataclasses.replace(model, threshold=threshold, **changes)])

    def _cells(self, image: NDArray[np.uint8]) -> int:
        return int(image.shape[0] * image.shape[1] // (STRIDE * self._learner.shrink) ** 2)


class _Schedule:
    """How much of a fit is done. Once time is up, the rest of the schedule passes in a few steps."""

    def __init__(self, steps: float, is_late: Callable[[], bool]) -> None:
        self._steps, self._is_late, self._share = steps, is_late, 0.0

    def __call__(self, step: int) -> float:
        self._share += (max(1 / self._steps, 1 / 60) if self._is_late() else 1 / self._steps) * (step > 0)
        return self._share

"""Mends a trained cascade's errors on new examples, by adding strong classifiers and changing none that it has.

Windows that it accepts get one more stage, which vetoes its false alarms. Missed objects get a second chance in a short
cascade of their own. The data that the model learned from is not at hand, so both are kept narrow: they act on the
errors and on what looks much like them.
"""

import dataclasses
import functools
import logging
import math
import time
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from slidewin.core.dataset import Dataset
from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError
from slidewin.core.progress import Progress
from slidewin.core.protocols import Detector
from slidewin.core.threads import parallel_stream
from slidewin.detection.scan import Scan
from slidewin.evaluation.figures import Evaluation, Mistake
from slidewin.evaluation.naming import pair_classes, renamed
from slidewin.evaluation.pairing import Pairing
from slidewin.io.headers import memory_share
from slidewin.io.images import read_image
from slidewin.models.boosted import Boosted
from slidewin.models.forest import ACCEPT, ASIDE, PASSED, REJECT
from slidewin.models.scores import least_margin
from slidewin.training.boosting import RULES, Booster
from slidewin.training.cascade_learner import CascadeLearner
from slidewin.training.families import FAMILIES
from slidewin.training.loop import MATCHING_IOU, Loop
from slidewin.training.pools import Pool
from slidewin.training.preferences import PREFERENCES, planned, searching
from slidewin.training.sampling import Scene, clear_of, object_sides
from slidewin.training.session import Session
from slidewin.training.shapes import Objects, Shape
from slidewin.training.trees import Grower, by_value, forest_of, trees_of
from slidewin.training.variants import Variant

_TREES = 128
_OTHER_IMAGES = 60  # Besides those with errors, for backgrounds and for objects that must stay.
_VETOED, _KEPT = 4000, 3000  # Samples.
_NEARLY = 0.25  # The jitter of a vetoed window's copies.
_RESCUED_FROM = 0.6  # The share of the missed objects' margin that a window needs.

_log = logging.getLogger(__name__)


def extended(model: Detector, dataset: Dataset, mirror: bool, seed: int, progress: Progress) -> Scan:
    """The model, with what it takes to mend its errors at its own threshold."""
    scorers = [each for each in getattr(model, "scorers", ()) if isinstance(each, Boosted) and each.forest.outputs == 1]
    if not isinstance(model, Scan) or len(scorers) < len(model.scorers):
        raise SlidewinError("only a cascade that slidewin trained, with a rule other than vector, can be extended")
    own_names = {theirs: ours for ours, theirs in pair_classes(model.classes, dataset).items()}
    for label in (label for label, count in dataset.counts().items() if count and label not in own_names):
        raise SlidewinError(f"the model has no class {label!r}; a new class needs training from the start")
    truths = [renamed(truth, own_names) for truth in dataset.truths]
    ignored = [Detections(each.boxes) for each in dataset.ignored]
    dataset = Dataset(dataset.images, truths, ignored=ignored, names=dataset.names, crops=dataset.crops)
    misses, alarms = _errors(model, dataset, progress)
    _log.info("The model misses %d objects, and has %d false alarms.", len(misses), len(alarms))
    if not misses and not alarms:
        return model
    rng, wrong = np.random.default_rng(seed), {mistake.image for mistake in misses + alarms}
    images = sorted(wrong | set(rng.permutation(len(dataset))[:_OTHER_IMAGES].tolist()))
    learners = [_learner(model, scorer, seed) for scorer in scorers]
    rescuers = _rescuers(model, learners, dataset, images, misses, mirror, progress) if misses else []
    firsts = list(model.first_scales or [1.0] * len(scorers))
    scorers, firsts = scorers + [each for each, _ in rescuers], firsts + [first for _, first in rescuers]
    mended = dataclasses.replace(model, scorer=tuple(scorers), first_scales=tuple(firsts))
    if alarms := _errors(mended, dataset, progress)[1] if rescuers else alarms:
        vetoed = [_with_veto(mended, number, dataset, images, alarms, rng) for number in range(len(scorers))]
        mended = dataclasses.replace(mended, scorer=tuple(vetoed))
    left = _errors(mended, dataset.subset(sorted({*images, *(alarm.image for alarm in alarms)})), progress)
    _log.info("Now it misses %d objects, and has %d false alarms.", *map(len, left))
    return mended


def _errors(model: Scan, dataset: Dataset, progress: Progress) -> tuple[list[Mistake], list[Mistake]]:
    def detect(image: Any) -> Detections:
        return model.detect(read_image(image, model.reading), model.threshold)

    found = list(progress(parallel_stream(detect, dataset.images, memory_share), len(dataset), "Looking for errors"))
    result = Evaluation(Pairing(dataset, found, model.classes), MATCHING_IOU, model.threshold)
    alarms = [each for each in result.false_alarms() if not (dataset.crops and len(dataset.truths[each.image]))]
    return result.misses(), alarms


def _learner(model: Scan, scorer: Boosted, seed: int) -> CascadeLearner:
    """A quick learner for the scorer's window, with every family of features that its planes allow."""
    names = tuple(name for name, family in FAMILIES.items() if set(family.kinds) <= set(scorer.planes.kinds))
    pool, pruning = Pool(scorer.planes, scorer.cells, names), PREFERENCES["balance"].pruning
    plan = planned([pool], model.scale_step, rounds=2)
    plan = plan._replace(positives=(3000, 6000), negatives=(3000, 2000), round_windows=10_000_000, suspect=math.inf)
    search = searching(scorer.forest.depth)._replace(samples=2048)
    return CascadeLearner(pool, int(np.max(model.margin)), plan, Variant(names), search, _TREES, pruning, seed)


def _rescuers(
    model: Scan,
    learners: Sequence[CascadeLearner],
    dataset: Dataset,
    images: list[int],
    misses: list[Mistake],
    mirror: bool,
    progress: Progress,
) -> list[tuple[Boosted, float]]:
    """For each window that should have found some of the misses: a cascade that does, and its first scale."""
    misses, scorers = sorted(misses, key=lambda miss: miss.image), list[Any](model.scorers)
    boxes, sides = np.array([miss.box for miss in misses]), np.array([object_sides(each) for each in learners])
    sizes = (boxes[:, 2:] - boxes[:, :2]).clip(min=1)
    misfit = np.abs(np.log(sizes[:, :1] / sizes[:, 1:] * sides[:, 1] / sides[:, 0]))
    misfit += 1e3 * np.not_equal.outer([miss.label for miss in misses], [scorer.label for scorer in scorers])
    chosen, owners = np.unique(misfit.argmin(axis=1), return_inverse=True)
    shapes = []
    for index, number in enumerate(chosen):
        smallest = float(np.sqrt(sizes[owners == index].prod(axis=1)).min().clip(min=np.sqrt(sides[number].prod()) / 3))
        shapes.append(Shape(scorers[number].label, 1, smallest, smallest, int((owners == index).sum())))
    own = dataset.subset(images)
    objects = Objects(np.searchsorted(images, [miss.image for miss in misses]), boxes, owners)
    session = Session(
        own, shapes, objects, [learners[number] for number in chosen], model.reading, mirror, learners[0].seed
    )
    samples = Loop(session, None, None, "", progress, time.monotonic()).gather().samples
    rescuers = []
    fitted: list[Any] = session.fit(samples, True, lambda: False)
    for number, scorer, rows, first in zip(chosen, fitted, samples, session.first_scales(), strict=True):
        least = _RESCUED_FROM * max(
            float(np.quantile(learners[number].margins(scorer, rows.rows[rows.is_object]), 0.1)), 0
        )
        marks = scorer.forest.marks.copy()
        marks[-1] = least / scorer.unit
        # It scores just above the threshold, so that it takes nothing from the ranking of the rest.
        line = 0.1, least_margin(min(max(model.threshold, 0.01), 0.99), (1, 0)) + 0.01 - 0.1 * least
        forest, old = dataclasses.replace(scorer.forest, marks=marks), scorers[number]
        rescuers.append((dataclasses.replace(old, forest=forest, unit=scorer.unit, calibration=line), first))
    return rescuers


def _with_veto(
    model: Scan, number: int, dataset: Dataset, images: list[int], alarms: list[Mistake], rng: np.random.Generator
) -> Boosted:
    """One of the model's scorers, with a last stage that rejects its windows on the false alarms."""
    scorer = cast(Boosted, model.scorers[number])
    learner = _learner(model, scorer, 0)
    scans = [
        dataclasses.replace(model, scorer=each, first_scales=(model.first_scales or [1.0])[number : number + 1])
        for each in (scorer, dataclasses.replace(scorer, mover=None))
    ]
    wanted = sorted({*images, *(alarm.image for alarm in alarms)})
    job = functools.partial(
        _veto_crops, scans, learner, dataset, alarms, int(rng.integers(2**31)), _KEPT // len(wanted) + 1
    )
    parts = parallel_stream(job, wanted, lambda index: memory_share(dataset.images[index]))
    exact, near, kept = map(np.concatenate, zip(*parts, strict=True))
    if not len(exact):
        return scorer
    false = np.concatenate([exact, rng.permutation(near)[:_VETOED]])
    crops = np.concatenate([false, kept, _patched(false, np.concatenate([kept, false[..., ::-1, ::-1]]), rng)])
    rows, stays = learner.describe(crops), np.arange(len(crops)) >= len(false)
    values = by_value(learner.pool, [(rows, np.arange(len(rows)))])
    booster = Booster(
        Grower(values, np.zeros(len(rows), np.int32), learner.pool, learner.search, rng), stays, RULES["gentle"], 0.5
    )
    booster.begin(np.ones(len(rows)))
    trees, forest = trees_of(scorer.forest) + [booster.add_tree() for _ in range(_TREES)], scorer.forest
    stages = np.vstack([forest.stages, [len(trees), ASIDE, ACCEPT, REJECT]]).astype(np.int32)
    stages[:-1, PASSED][stages[:-1, PASSED] == ACCEPT] = len(stages) - 1
    mark = 0.6 * min(booster.sums[: len(exact)].max(), 0)
    return dataclasses.replace(scorer, forest=forest_of(trees, stages, np.vstack([forest.marks, [mark]])))


def _veto_crops(
    scans: Sequence[Scan],
    learner: CascadeLearner,
    dataset: Dataset,
    alarms: list[Mistake],
    seed: int,
    copies: int,
    index: int,
) -> tuple[NDArray[np.uint8], ...]:
    """In one image: the windows on false alarms, near copies of those, and windows on objects."""
    scan, rng, label = scans[0], np.random.default_rng([seed, index]), scans[0].classes[0]
    scene = Scene(
        read_image(dataset.images[index], scan.reading),
        dataset.truths[index],
        dataset.ignored[index],
        scan.reading.bands,
    )
    false = np.array([alarm.box for alarm in alarms if (alarm.image, alarm.label) == (index, label)]).reshape(-1, 4)
    boxes = false
    if len(false):
        moved, fixed = (each.windows(scene.image, scan.threshold).boxes for each in scans)
        is_false = scene.is_unlabelled(moved) | ~clear_of(moved, false, 0.1)  # Some show only once others are gone.
        boxes = fixed[is_false & scene.is_background(moved, label, MATCHING_IOU)]
    near = np.repeat(boxes, 16, axis=0)
    objects = np.resize(scene.truth.of_classes({label}).boxes, (copies * bool(scene.truth.counts().get(label)), 4))
    jittered = [
        scene.jittered(each, learner, np.full(len(each), amount), rng, is_cutout)[0]
        for each, amount, is_cutout in ((near, _NEARLY, False), (objects, 1.0, dataset.crops))
    ]
    return scene.cut(boxes, learner), *jittered


def _patched(crops: NDArray[np.uint8], others: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    """Crops with one half taken from another. A veto that passes these needs the whole of a false alarm to match."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in crops.shape[2:]), indexing="ij")
    angles = rng.uniform(0, 2 * np.pi, (_KEPT, 1, 1, 1))
    first, second = (each[rng.integers(len(each), size=_KEPT)] for each in (crops, others))
    return np.where(x * np.cos(angles) + y * np.sin(angles) > 0, first, second)

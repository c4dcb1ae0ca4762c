"""The training driver: sample, fit, mine, round after round, and then calibrate."""

import dataclasses
import functools
import itertools
import logging
import math
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError
from slidewin.core.progress import Progress
from slidewin.detection.scan import Scan
from slidewin.evaluation.figures import Evaluation
from slidewin.evaluation.pairing import Pairing
from slidewin.models.scores import Line, from_margins
from slidewin.training import calibration, report
from slidewin.training.checkpoint import State, load_state, save_state
from slidewin.training.learner import Samples
from slidewin.training.sampling import VIEWS
from slidewin.training.session import Session

_MAX_VIEWS = 2500  # In a round. Each has a cost of its own, however small it is.
_ENOUGH = 20  # Fewer new negatives than this, for each shape, change nothing.
_MAX_JUDGED = 300  # Of the labelled images held apart, and of the backgrounds.
_JUDGING_ROUNDS = 4  # The work of calibration, in rounds of mining.
MATCHING_IOU = 0.4
_OBJECTS_AN_IMAGE = 2  # What a scene is taken to hold, where only crops are labelled.
_MINING_SHARE = 0.6  # Of the time allowed. The rest is for the last fits and the calibration.

_log = logging.getLogger(__name__)


class Trained(NamedTuple):
    model: Scan
    suspects: list[list[Any]]
    """Probable unlabelled objects, as image name, label and box."""


@dataclasses.dataclass(frozen=True)
class Loop:
    """One run. With a `checkpoint` file, it saves each round there under `key`, and goes on from what it finds."""

    session: Session
    seconds: float | None
    checkpoint: Path | None
    key: str
    progress: Progress
    start: float

    def gather(self) -> State:
        """The samples, after all rounds of mining."""
        state = load_state(self.checkpoint, self.key) if self.checkpoint else None
        if state:
            _log.info("Going on from %s, after round %d.", self.checkpoint, state.rounds)
        else:
            state = State(self._first_samples())
            self._save(state)
        while not state.stopped and state.rounds < self.session.plan.rounds and not self._is_late(_MINING_SHARE):
            self._mine(state)
            self._save(state)
        return state

    def run(self) -> Trained:
        state = self.gather()
        done = f"{state.rounds} round{'s' * (state.rounds != 1)} of mining"
        late = self._is_late(_MINING_SHARE) and "the time allowed is nearly up"
        _log.info("Stopped after %s: %s.", done, state.stopped or late or "that is the number asked for")
        if state.suspects:
            listed = "; ".join(f"{label} in {name} at {box}" for name, label, box in state.suspects[:3])
            _log.info(
                "%d probable unlabelled objects were kept out of the negatives, such as: %s",
                len(state.suspects),
                listed,
            )
        return Trained(self._calibrated(state.samples), state.suspects)

    def _is_late(self, share: float) -> bool:
        return self.seconds is not None and time.monotonic() - self.start > share * self.seconds

    def _save(self, state: State) -> None:
        if self.checkpoint:
            save_state(self.checkpoint, self.key, state)

    def _shuffled(self, indices: Iterable[int]) -> list[int]:
        return list(map(int, np.random.default_rng(self.session.seed).permutation(list(indices))))

    def _first_samples(self) -> list[Samples]:
        session, data = self.session, self.session.dataset
        scenes = sum(not (data.crops and len(truth)) for truth in data.truths)
        tasks, parts = [(index, max(scenes, 1)) for index in self._shuffled(range(len(data)))], []
        kinds = np.zeros((len(session.shapes), 2), np.bool_)
        for part in self.progress(session.each(session.first_samples, tasks), len(tasks), "Sampling"):
            parts.append(part)
            kinds |= [(each.is_object.any(), not each.is_object.all()) for each in part]
            if kinds.all() and self._is_late(_MINING_SHARE / 2):
                break
        if not kinds.all():
            raise SlidewinError(
                "there is no background to learn from; add images without objects, as with --backgrounds"
            )
        samples = [Samples.joined(own) for own in zip(*parts, strict=True)]
        for shape, learner, own in zip(session.shapes, session.learners, samples, strict=True):
            sizes = shape.label, *learner.window, shape.boxes, own.is_object.sum(), (~own.is_object).sum()
            _log.info("%s, in a %d×%d window: %d boxes give %d samples, against %d backgrounds.", *sizes)
        return samples

    def _mine(self, state: State) -> None:
        """One round: scan the next views, up to a budget of windows, and add the hardest backgrounds."""
        session, data = self.session, self.session.dataset
        scorers = session.fit(state.samples, False, functools.partial(self._is_late, _MINING_SHARE))
        cutouts = [index for index, truth in enumerate(data.truths) if data.crops and len(truth)]
        images = self._shuffled({*range(len(data))} - {*cutouts}) + self._shuffled(cutouts)[:_MAX_JUDGED]
        views = [(index, view) for view in range(VIEWS) for index in images]
        tasks = [views[(state.scanned + step) % len(views)] for step in range(min(len(views), _MAX_VIEWS))]
        wanted = np.array([learner.plan.negatives[1] for learner in session.learners])
        limits, most = session.suspect_margins(scorers, state.samples), max(2 * wanted.max() // len(tasks), 30)
        job = functools.partial(session.mine, session.scan(scorers), limits, most, state.rounds + 1)
        parts, counts, work = [], np.zeros(len(scorers), int), 0
        suspects = {name: list(rows) for name, rows in itertools.groupby(state.suspects, lambda row: row[0])}
        results = self.progress(session.each(job, tasks), len(tasks), f"Mining, round {state.rounds + 1}")
        for (index, view), (part, likely, windows) in zip(tasks, results, strict=False):
            parts.append([own.none() if full else own for own, full in zip(part, counts >= wanted, strict=True)])
            counts, work = counts + [len(own.rows) for own in parts[-1]], work + windows
            if view == 0:
                suspects[data.names[index]] = [
                    [data.names[index], label, list(map(round, box))] for box, _, label in likely
                ]
            if work >= session.plan.round_windows or (counts >= wanted).all() or self._is_late(_MINING_SHARE):
                break
        state.samples = [Samples.joined(own) for own in zip(state.samples, *parts, strict=True)]
        state.rounds, state.scanned = state.rounds + 1, state.scanned + len(parts)
        state.suspects = [row for rows in suspects.values() for row in rows]
        _log.info("Round %d: %d hard negatives among %s windows.", state.rounds, counts.sum(), f"{work:,}")
        if counts.max() < _ENOUGH and not self._is_late(_MINING_SHARE):
            state.stopped = "the backgrounds have run out of hard negatives"

    def _folds(self, samples: Sequence[Samples]) -> list[list[int]]:
        """Images to hold apart in turn: each fifth of a small set, and less of a large one."""
        data = self.session.dataset
        kinds = [
            self._shuffled(i for i, truth in enumerate(data.truths) if bool(len(truth)) == kind)
            for kind in (True, False)
        ]
        folds = [[index for kind in kinds for index in kind[fold::5]] for fold in range(5)]
        usable = [
            fold
            for fold in folds
            if fold and all(len(set(own.is_object[~np.isin(own.images, fold)])) == 2 for own in samples)
        ]
        return usable[: math.ceil(5 * self.session.plan.judged / max(len(self.session.objects.boxes), 1))]

    def _calibrated(self, samples: Sequence[Samples]) -> Scan:
        session, data, found, work = self.session, self.session.dataset, dict[int, Detections](), 0
        for fold in self._folds(samples):
            if self._is_late(0.75) or work >= session.plan.round_windows * _JUDGING_ROUNDS:
                break
            scorers = session.fit(samples, True, functools.partial(self._is_late, 0.8), without=fold)
            job = functools.partial(session.judge, session.scan(scorers))
            session = session if found else session.validated(scorers, samples, fold)
            kinds = ([i for i in fold if bool(len(data.truths[i])) == kind][:_MAX_JUDGED] for kind in (True, False))
            tasks = [(index,) for index in self._shuffled(itertools.chain(*kinds))]
            results = self.progress(session.each(job, tasks), len(tasks), "Calibrating")
            for (index,), (result, windows) in zip(tasks, results, strict=False):
                found[index], work = result, work + windows
                if self._is_late(0.85) or work >= session.plan.round_windows * _JUDGING_ROUNDS:
                    break
        scorers = session.fit(samples, True, functools.partial(self._is_late, 1))
        lines, threshold = self._lines(found)
        scan = session.finished(scorers, lines, threshold)
        scenes = [index for index in self._shuffled(range(len(data))) if not (data.crops and len(data.truths[index]))]
        report.report_work(scan, (session.scene(index).image[:1024, :1024] for index in scenes[:8]))
        return scan

    def _lines(self, found: dict[int, Detections]) -> tuple[dict[str, Line], float]:
        """Each class's calibration, and the default threshold."""
        held, classes = self.session.dataset.subset(list(found)), self.session.classes
        if not sum(held.counts().values()):
            _log.info("No labelled image could be held apart, so the scores are not calibrated.")
            return dict.fromkeys(classes, calibration.PRIOR), 0.5
        pairing = Pairing(held, list(found.values()), classes)
        rows, matches = pairing.found, pairing.match(MATCHING_IOU, None)
        objects, backgrounds = sum(held.counts().values()), sum(not len(truth) for truth in held.truths)
        worth = min(_OBJECTS_AN_IMAGE * backgrounds / objects, 1) if held.crops and backgrounds else 1
        weights, lines = np.where(matches.true, worth, matches.false), {}
        for number, label in enumerate(classes):
            own = rows.classes == number
            lines[label] = calibration.fit_line(rows.scores[own], matches.true[own], weights[own])
        scores = _calibrated(rows.scores, np.take(classes, rows.classes), lines)
        threshold = calibration.best_threshold(scores, matches.true, weights, objects * worth)
        scored = [
            Detections(each.boxes, _calibrated(each.scores, each.labels, lines), each.labels) for each in found.values()
        ]
        report.report_figures(Evaluation(Pairing(held, scored, classes), MATCHING_IOU, threshold))
        return lines, threshold


def _calibrated(margins: NDArray[np.float64], labels: NDArray[Any], lines: dict[str, Line]) -> NDArray[np.float64]:
    scores = margins.copy()
    for label, line in lines.items():
        scores[labels == label] = from_margins(margins[labels == label], line)
    return scores

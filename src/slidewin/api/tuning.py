"""`tune`: the settings that suit a data set."""

import dataclasses
import itertools
import logging
import math
import os
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from slidewin.api.evaluating import (
    LOWEST_SCORE,
    as_dataset,
    as_names,
    compare,
    count_windows,
    deep_search,
)
from slidewin.core.boxes import areas
from slidewin.core.dataset import Dataset
from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError, check_number, check_whole
from slidewin.core.progress import Progress
from slidewin.detection import merging
from slidewin.detection.parts import WHOLE_PIXELS
from slidewin.detection.scan import Scan, Size
from slidewin.detection.tiling import Tiling
from slidewin.evaluation.figures import Evaluation, check_iou
from slidewin.evaluation.search import Settings, Trial, climb, space_of
from slidewin.io.images import ImageLike
from slidewin.survey.finding import find
from slidewin.survey.search import Search


@dataclasses.dataclass(frozen=True)
class Tuning:
    """What `tune` found."""

    settings: Settings
    """Arguments for `detect` and `evaluate`: those that were held, those that changed, and the threshold."""
    evaluation: Evaluation
    """The figures with those settings, on the data that chose them."""
    best: Trial
    trials: tuple[Trial, ...]
    """Every trial, the unchanged model first."""
    stopped: str
    """Why the search ended."""


def tune(
    model: Any,
    dataset: Dataset | str | os.PathLike[str],
    *,
    iou: float = 0.5,
    trials: int = 30,
    minutes: float | None = None,
    progress: Progress | None = None,
    **held: Any,
) -> Tuning:
    """Search for the settings with the best AP at `iou`, and then for the threshold with the best F1.

    It varies zoom and merging; stride and scale step for a `Scan`; and tile and overlap for a `Tiling`. Of equally
    accurate settings it takes those that need less work. Without `minutes`, the same input gives the same settings.

    Args:
        model: anything that `detect` takes.
        dataset: a `Dataset`, or a path that `read_dataset` takes.
        trials: the most settings to try.
        minutes: stop after this long. The first trial always finishes.
        progress: wraps each trial's images as they are done.
        held: settings of `detect`, such as `classes` or `zoom`, that are used as given and not searched.
    """
    held = {name: value for name, value in held.items() if value is not None}
    if "classes" in held:
        held["classes"] = as_names(held["classes"])
    deadline = math.inf if minutes is None else time.monotonic() + 60 * check_number("minutes", minutes, 0)
    bench = _Bench(model, as_dataset(dataset), check_iou(iou), held, check_whole("trials", trials, 1), progress)
    bench.start(deadline)
    climb(bench, space_of(bench.detector, held))
    best, evaluation = bench.best, bench.evaluation
    threshold = evaluation.threshold
    if "threshold" not in held and evaluation.best_threshold is not None and evaluation.best_f1 > evaluation.f1:
        threshold = evaluation.best_threshold
    settings = held | best.settings | ({"threshold": threshold} if math.isfinite(threshold) else {})
    return Tuning(
        settings, evaluation.at(threshold), best, tuple(bench.trials), bench.stopped or "no further change helped"
    )


class _OutOfTime(Exception):
    """Ends a trial that has passed the deadline."""


class _Bench:
    """Runs trials within the limits, and never the same work twice. It keeps the best and its evaluation."""

    best: Trial
    evaluation: Evaluation

    def __init__(
        self, model: Any, dataset: Dataset, iou: float, held: Settings, limit: int, progress: Progress | None
    ) -> None:
        if not any(dataset.counts().values()):
            raise SlidewinError("the data set has no labelled objects, so there is nothing to tune against")
        self._dataset, self._iou, self._limit, self._progress = dataset, iou, limit, progress
        self._held = dict(held)
        self._wanted, given = self._held.pop("classes", None), self._held.pop("threshold", None)
        given = None if given is None else check_number("threshold", given, -math.inf)
        search, self._threshold = deep_search(model, dataset, given, self._wanted, self._held)
        if not isinstance(search.detector, Scan | Tiling):
            raise SlidewinError("this model has no settings to tune; evaluate gives its best threshold")
        self.detector = search.detector
        self.trials: list[Trial] = []
        self.stopped: str | None = None
        self._known: set[Hashable] = set()
        self._sizes = Counter[Size]()
        self._deadline = math.inf

    def start(self, deadline: float) -> None:
        """Try the unchanged model. Later trials end at the deadline."""
        find(self._search({}), self._dataset.images[0])  # Compiling and loading are not part of a trial's time.
        self._run({})
        self._deadline = deadline

    def attempt(self, candidates: list[Settings]) -> bool:
        """Try settings that differ in one value. Returns whether they could be, and differ from the best in effect."""
        try:
            keys, before = [self._key(each) for each in candidates], self._key(self.best.settings)
            new = [each for each, key in zip(candidates, keys, strict=True) if key not in self._known]
            room = 0 if self.stopped else self._limit - len(self.trials)
            if len(new) > room and not self.stopped:
                self.stopped = f"the limit of {self._limit} trials was reached"
            is_plain = max(map(math.prod, self._sizes)) <= WHOLE_PIXELS and not {"region", "exclude"} & {*self._held}
            if isinstance(self.detector, Scan) and len(new[:room]) > 1 and is_plain:
                self._run_merges(new[:room])
            else:
                for settings in new[:room]:
                    self._run(settings)
        except _OutOfTime:
            self.stopped = "the time ran out"
            return False
        except SlidewinError as error:
            logging.getLogger(__name__).info("Skipped a trial: %s", error)
            return False
        return keys != [before]

    def _search(self, settings: Settings) -> Search:
        return deep_search(self.detector, self._dataset, self._threshold, self._wanted, self._held | settings)[0]

    def _key(self, settings: Settings) -> Hashable:
        """Equal for settings that do the same to these images."""
        detector: Any = self._search(settings).detector
        if isinstance(detector, Scan):
            return detector.merge, tuple(tuple(detector.levels(size)) for size in self._sizes)
        grids = [grid for size in self._sizes for grid in detector.passes(size)]
        return detector.merge, detector.shares, tuple((grid.size, grid.boxes.tobytes()) for grid in grids)

    def _work(self, detector: Any) -> int:
        if isinstance(detector, Scan):
            return count_windows(detector, self._sizes.elements()) or 0
        grids = ((count, grid) for size, count in self._sizes.items() for grid in detector.passes(size))
        return sum(count * int(areas(grid.boxes).sum()) for count, grid in grids)

    def _run(self, settings: Settings) -> None:
        search = self._search(settings)
        results, seconds = self._timed(search, lambda image: find(search, image))
        sizes, found = zip(*results, strict=True)
        self._sizes = Counter(sizes)
        self._record(settings, found, seconds)

    def _run_merges(self, candidates: list[Settings]) -> None:
        """Try several merges of one scan's windows. Each trial's time leaves out the other merges."""
        search = self._search(candidates[0])
        methods = [merging.METHODS[each["merge"]] for each in candidates]
        results, seconds = self._timed(search, lambda image: self._merge_all(candidates[0], methods, image))
        scanning = sum(times[0] for _, times in results)
        total = sum(sum(times) for _, times in results)
        for index, settings in enumerate(candidates):
            share = (scanning + sum(times[index + 1] for _, times in results)) / total
            self._record(settings, [found[index] for found, _ in results], seconds * share)

    def _merge_all(
        self, settings: Settings, methods: list[merging.Merge], image: ImageLike
    ) -> tuple[list[Detections], list[float]]:
        """What each method makes of an image's windows; and the time for the scan, then for each method."""
        caught: list[Detections] = []

        def catch(windows: Detections) -> Detections:
            caught.append(windows)
            return Detections()

        clock = [time.perf_counter()]
        size, _ = find(self._search(settings | {"merge": catch}), image)
        clock.append(time.perf_counter())
        found = []
        for method in methods:
            merged = method(caught[0])
            found.append(merged[merged.scores >= min(self._threshold, LOWEST_SCORE)].clipped(size))
            clock.append(time.perf_counter())
        return found, [end - start for start, end in itertools.pairwise(clock)]

    def _timed(self, search: Search, job: Callable[[ImageLike], Any]) -> tuple[list[Any], float]:
        """The job's result for each image, and the seconds an image."""
        start, images = time.perf_counter(), self._dataset.images

        def in_time(image: ImageLike) -> Any:
            if time.monotonic() >= self._deadline:
                raise _OutOfTime
            return job(image)

        results: Iterable[Any] = search.stream(in_time, images)
        if self._progress:
            results = self._progress(results, len(images), f"Trial {len(self.trials) + 1}")
        return list(results), (time.perf_counter() - start) / len(images)

    def _record(self, settings: Settings, found: Any, seconds: float) -> None:
        detector = self._search(settings).detector
        matcher = compare(self._dataset, found, detector.classes, self._wanted)
        evaluation = Evaluation(matcher, self._iou, self._threshold, count_windows(detector, self._sizes.elements()))
        trial = Trial(settings, evaluation.ap_at(self._iou), seconds, self._work(detector))
        self._known.add(self._key(settings))
        self.trials.append(trial)
        if len(self.trials) == 1 or trial.beats(self.best):
            self.best, self.evaluation = trial, evaluation
        logging.getLogger(__name__).info("Trial %d: AP %.3f, %s", len(self.trials), trial.ap, trial)

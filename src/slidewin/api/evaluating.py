"""`evaluate`, for a model or for results."""

import dataclasses
import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from slidewin.api.detecting import make_search
from slidewin.core.dataset import Dataset
from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError, check_number
from slidewin.core.progress import Progress
from slidewin.detection.scan import Scan, Size
from slidewin.evaluation.figures import Evaluation, check_iou
from slidewin.evaluation.naming import by_image, pair_classes, renamed
from slidewin.evaluation.pairing import Pairing
from slidewin.survey.finding import find
from slidewin.survey.search import Search

LOWEST_SCORE = 0.01
"""Models are run down to this score, so that the curves are whole."""


def evaluate(
    model_or_results: Any,
    dataset: Dataset | str | os.PathLike[str],
    *,
    iou: float = 0.5,
    threshold: float | None = None,
    classes: str | Iterable[str] | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Evaluation:
    """Compare a model's detections, or results, with a data set's labels.

    Class names match whatever their case, and if both sides have one class, whatever their names. Detections of
    classes that the data set lacks are left out.

    Args:
        model_or_results: anything that `detect` takes; the path of a `.csv` or `.json` of results; or a mapping to
            `Detections` from an image's index, its name, a path that ends in its name, or its unique base name.
            An image that the results leave out has no detections.
        dataset: a `Dataset`, or a path that `read_dataset` takes.
        iou: the overlap that a true detection needs, in every figure but the APs.
        threshold: the score from which detections are counted. By default the model's own, or all results.
        classes: evaluate only these of the model's or the results' classes.
        progress: wraps the images as they are done.
        settings: as for `detect`.
    """
    labels, dataset, iou = dataset, as_dataset(dataset), check_iou(iou)
    threshold = None if threshold is None else check_number("threshold", threshold, -math.inf)
    wanted = as_names(classes)
    if _is_results(model_or_results):
        for name in (name for name, value in settings.items() if value is not None):
            raise SlidewinError(f"the setting {name} applies to a model, not to results; leave it out")
        given = model_or_results
        found = by_image(given if isinstance(given, Mapping) else saved_results(given, dataset, labels), dataset)
        pairing = compare(dataset, found, (), wanted)
        return Evaluation(pairing, iou, -math.inf if threshold is None else threshold)
    search, threshold = deep_search(model_or_results, dataset, threshold, wanted, settings)
    results = search.stream(lambda image: find(search, image), dataset.images)
    sizes, found_in = zip(*(progress(results, len(dataset), "Detecting") if progress else results), strict=True)
    pairing = compare(dataset, found_in, search.detector.classes, wanted)
    return Evaluation(pairing, iou, threshold, count_windows(search.detector, sizes))


def as_dataset(dataset: Any) -> Dataset:
    """A data set that has images, given one or its path."""
    if isinstance(dataset, str | os.PathLike):
        from slidewin.io.labels import read_dataset

        dataset = read_dataset(dataset)
    if not isinstance(dataset, Dataset):
        raise SlidewinError(f"a {type(dataset).__name__} is not a data set; give read_dataset(path) or a Dataset")
    if not len(dataset):
        raise SlidewinError("the data set has no images")
    return dataset


def saved_results(path: str | os.PathLike[str], dataset: Dataset, labels: Any = None) -> Mapping[str, Detections]:
    """The detections in a file. `labels` is where the data set was read from, whose ids COCO results use."""
    from slidewin.io.labels import read_results

    return read_results(path, dataset, labels if isinstance(labels, str | os.PathLike) else None)


def as_names(classes: str | Iterable[str] | None) -> list[str] | None:
    """`classes` as a list."""
    names = None if classes is None else [classes] if isinstance(classes, str) else list(map(str, classes))
    if names == []:
        raise SlidewinError("classes is empty; name a class, or leave it out for all")
    return names


def deep_search(
    model: Any, dataset: Dataset, threshold: float | None, wanted: list[str] | None, settings: Mapping[str, Any]
) -> tuple[Search, float]:
    """A search down to `LOWEST_SCORE`, and the threshold to count at. Classes that cannot pair fail at once."""
    search = make_search(model, classes=wanted, **settings)
    detector = search.detector
    pair_classes(_chosen(detector.classes, wanted) if detector.classes else (), dataset)
    threshold = detector.threshold if threshold is None else threshold
    return dataclasses.replace(search, threshold=min(threshold, LOWEST_SCORE), classes=None), threshold


def compare(dataset: Dataset, found: Sequence[Detections], known: Sequence[str], wanted: list[str] | None) -> Pairing:
    """Match each image's detections, whose classes are `known` or else those that occur."""
    names = known or list(dict.fromkeys(name for each in found for name in each.counts()))
    if wanted is not None and not known:  # A class of the data set is a fair choice though nothing of it was found.
        seen = {name.casefold() for name in names}
        names = [*names, *(name for name in dataset.classes if name.casefold() not in seen)]
    pairs = pair_classes(_chosen(names, wanted), dataset)
    paired = list(dict.fromkeys(pairs.values()))
    classes = [name for name in dataset.classes if wanted is None or name in paired] or paired
    return Pairing(dataset, [renamed(each, pairs) for each in found], classes)


def count_windows(detector: Any, sizes: Iterable[Size]) -> int | None:
    """The windows that a scan judges in images of these sizes, or None for another kind of model."""
    if not isinstance(detector, Scan):
        return None
    return sum(count * level.windows for size, count in Counter(sizes).items() for level in detector.levels(size))


def _chosen(names: Sequence[str], wanted: list[str] | None) -> Sequence[str]:
    if wanted is None:
        return names
    keys = {name.strip().casefold(): name for name in wanted}
    for key in sorted(keys.keys() - {name.strip().casefold() for name in names}):
        raise SlidewinError(f"there is no class {keys[key]!r}; try {', '.join(names)}")
    return [name for name in names if name.strip().casefold() in keys]


def _is_results(given: Any) -> bool:
    is_path = isinstance(given, str | os.PathLike) and not str(given).startswith("hf:")
    return isinstance(given, Mapping) or (is_path and Path(given).suffix.lower() in (".csv", ".json", ".geojson"))

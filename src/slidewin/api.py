"""`load` and `detect`: the two calls that most programs need."""

import dataclasses
import difflib
import math
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError, check_number
from slidewin.core.protocols import Detector
from slidewin.detection.scan import Scan
from slidewin.io.cascade_xml import label_for, read_cascade
from slidewin.io.images import ImageLike, read_image
from slidewin.io.stock import stock_folder
from slidewin.models.cascade_scorer import Votes

DEFAULT_MODEL = "haarcascade_frontalface_alt2.xml"


def load(model: str | os.PathLike[str]) -> Detector:
    """Load a model: an OpenCV cascade's `.xml`, or the bare name of a stock one that is installed.

    A model is immutable and may be shared between threads.
    """
    if not isinstance(model, str | os.PathLike):
        raise SlidewinError(f"{model!r} is not a model; give the path of a model file")
    path = Path(model)
    if not path.exists() and path.name == str(model) and path.name.startswith("haarcascade_"):
        path = stock_folder() / path.with_suffix(".xml")
    if path.suffix.lower() != ".xml":
        raise SlidewinError(f"{model} is not a kind of model that slidewin knows; give a cascade's .xml")
    return Scan(Votes(read_cascade(path), label_for(path)), stride=1, scale_step=1.2, merge="vote")


def detect(
    model: Detector | str | os.PathLike[str],
    image: ImageLike,
    threshold: float | None = None,
    *,
    classes: str | Iterable[str] | None = None,
    **settings: Any,
) -> Detections:
    """Find objects in an image.

    Args:
        model: what `load` gives or takes, or a `Scan`.
        image: a path, a PIL image, or a grey or RGB array.
        threshold: the lowest score to keep. By default, the model's own.
        classes: the labels to keep. By default, all.
        settings: any argument of `Scan`, such as `zoom`, `min_size` or `stride`, for this call only.
    """
    return prepare(model, threshold, classes, **settings)(image)


def prepare(
    model: Detector | str | os.PathLike[str],
    threshold: float | None = None,
    classes: str | Iterable[str] | None = None,
    **settings: Any,
) -> Callable[[ImageLike], Detections]:
    """`detect` with everything but the image checked and fixed."""
    detector = _with_settings(model if isinstance(model, Detector) else load(model), settings)
    lowest = detector.threshold if threshold is None else check_number("threshold", threshold, -math.inf)
    wanted = None if classes is None else _known_classes(classes, detector.classes)

    def run(image: ImageLike) -> Detections:
        found = detector.detect(read_image(image), lowest)
        return found if wanted is None else found.of_classes(wanted)

    return run


def _with_settings(detector: Any, settings: dict[str, Any]) -> Detector:
    given = {name: value for name, value in settings.items() if value is not None}
    known = (
        [field.name for field in dataclasses.fields(detector) if field.kw_only]
        if dataclasses.is_dataclass(detector)
        else []
    )
    for name in given.keys() - known:
        raise SlidewinError(f"this model has no setting {name}; it has {', '.join(known) or 'none'}")
    changed: Detector = dataclasses.replace(detector, **given) if given else detector
    return changed


def _known_classes(classes: str | Iterable[str], known: tuple[str, ...]) -> set[str]:
    by_case = {name.casefold(): name for name in known} | {name: name for name in known}
    wanted = set()
    for name in [classes] if isinstance(classes, str) else map(str, classes):
        match = by_case.get(name) or by_case.get(name.strip().casefold())
        if match is None:
            near = difflib.get_close_matches(name, known) or known
            raise SlidewinError(f"the model has no class {name!r}; try {', '.join(near)}")
        wanted.add(match)
    return wanted

"""`detect`, for one image or many."""

import dataclasses
import difflib
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.api.loading import load
from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError, check_number, check_pair
from slidewin.core.pixels import PHOTO
from slidewin.core.protocols import Detector
from slidewin.core.threads import Result, parallel_stream
from slidewin.detection.tiling import Tiling
from slidewin.io.images import ImageLike, memory_share, read_image
from slidewin.io.regions import read_region
from slidewin.models.function import FunctionNetwork


def detect(model: Any, image: ImageLike, threshold: float | None = None, **options: Any) -> Detections:
    """Find objects in an image.

    Args:
        model: what `load` gives or takes, or a `Scan`.
        image: a path, a PIL image, or a grey or RGB array.
        threshold: the lowest score to keep. By default, the model's own.
        classes: the labels to keep. By default, all.
        region: keep only boxes whose centre lies in these polygons or this mask; see `regions.read_region`.
        exclude: leave out the boxes whose centre lies there.
        options: any setting of the model, which is a `Scan` or a `Tiling`, such as `zoom`, for this call.
    """
    return Search(model, threshold, **options)(image)


def detect_all(
    model: Any, images: Iterable[ImageLike], threshold: float | None = None, **options: Any
) -> Iterator[Detections]:
    """`detect` for each image, in order. It is faster than a loop, as it reads and detects several at once."""
    search = Search(model, threshold, **options)
    if isinstance(images, str) or not isinstance(images, Iterable):
        raise SlidewinError(f"images={images!r} is not usable; give a list of images, or use detect for one")
    return search.stream(search, images)


class Search:
    """`detect` with everything but the image checked and fixed."""

    def __init__(
        self,
        model: Any,
        threshold: float | None = None,
        classes: str | Iterable[str] | None = None,
        region: Any = None,
        exclude: Any = None,
        **settings: Any,
    ) -> None:
        self.detector = _with_settings(model if isinstance(model, Detector) else load(model), settings)
        self._threshold = (
            self.detector.threshold if threshold is None else check_number("threshold", threshold, -math.inf)
        )
        self._classes = None if classes is None else _known_classes(classes, self.detector.classes)
        self._regions = [
            (read_region(each), keep) for each, keep in ((region, True), (exclude, False)) if each is not None
        ]

    def stream(self, job: Callable[[Any], Result], images: Iterable[ImageLike]) -> Iterator[Result]:
        """`map(job, images)`, on several images at once unless the model must be called from one thread."""
        if isinstance(self.detector, Tiling) and not self.detector.network.concurrent:
            return map(job, images)
        return parallel_stream(job, images, memory_share)

    def read(self, image: ImageLike) -> NDArray[np.uint8]:
        """The image as this model sees it."""
        return read_image(image, getattr(self.detector, "reading", PHOTO))

    def __call__(self, image: ImageLike) -> Detections:
        pixels = self.read(image)
        found = self.detector.detect(pixels, self._threshold)
        if self._classes is not None:
            found = found.of_classes(self._classes)
        for region, keep in self._regions:
            centres = (found.boxes[:, :2] + found.boxes[:, 2:]) / 2
            found = found[region.contains(centres, (pixels.shape[1], pixels.shape[0])) == keep]
        return found


def _with_settings(detector: Any, settings: dict[str, Any]) -> Detector:
    given = {name: value for name, value in settings.items() if value is not None}
    fields = dataclasses.fields(detector) if given and dataclasses.is_dataclass(detector) else ()
    known = [field.name for field in fields if field.kw_only]
    for name in given.keys() - known:
        raise SlidewinError(f"this model has no setting {name}; it has {', '.join(known) or 'none'}")
    if "tile" in given and isinstance(detector.network, FunctionNetwork):  # A function has no size of its own.
        given["network"] = FunctionNetwork(detector.network.function, check_pair("tile", given["tile"], 1))
    changed: Detector = dataclasses.replace(detector, **given) if given else detector
    return changed


def _known_classes(classes: str | Iterable[str], known: tuple[str, ...]) -> set[str]:
    names = [classes] if isinstance(classes, str) else list(map(str, classes))
    if not known:
        return set(names)
    by_case = {name.casefold(): name for name in known} | {name: name for name in known}
    wanted = set()
    for name in names:
        match = by_case.get(name) or by_case.get(name.strip().casefold())
        if match is None:
            near = difflib.get_close_matches(name, known) or known
            raise SlidewinError(f"the model has no class {name!r}; try {', '.join(near)}")
        wanted.add(match)
    return wanted

"""`detect`, for one image or many."""

import dataclasses
import difflib
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from slidewin.api.loading import load
from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError, check_number, check_pair
from slidewin.core.pixels import PHOTO, Reading
from slidewin.core.protocols import Detector
from slidewin.io.images import ImageLike
from slidewin.io.regions import read_region
from slidewin.models.function import FunctionNetwork
from slidewin.survey.finding import find, find_all
from slidewin.survey.search import Search


def detect(
    model: Any, image: ImageLike, threshold: float | None = None, *, client: Any = None, **options: Any
) -> Detections:
    """Find objects in an image.

    Args:
        model: what `load` gives or takes, or a `Scan`.
        image: a path, a PIL image, or a grey or RGB array. A GeoTIFF or a large TIFF is read a part at a time.
        threshold: the lowest score to keep. By default, the model's own.
        client: a Dask client, or a scheduler's address, whose workers share a raster's parts.
        classes: the labels to keep. By default, all.
        region: keep only boxes whose centre lies in these polygons or this mask; see `regions.read_region`.
        exclude: leave out the boxes whose centre lies there.
        bands: the image's bands to use, counted from 1, such as `(3, 2, 1)` for red, green and blue.
        value_range: the values of a 16-bit or float image that become 0 and 255.
        options: any setting of the model, which is a `Scan` or a `Tiling`, such as `zoom`, for this call.
    """
    search = make_search(model, threshold, **options)
    if client is None:
        return find(search, image)[1]
    (found,) = find_all(search, [image], client)
    return found


def detect_all(
    model: Any, images: Iterable[ImageLike], threshold: float | None = None, *, client: Any = None, **options: Any
) -> Iterator[Detections]:
    """`detect` for each image, in order. It is faster than a loop, as it reads and detects several at once."""
    search = make_search(model, threshold, **options)
    if isinstance(images, str) or not isinstance(images, Iterable):
        raise SlidewinError(f"images={images!r} is not usable; give a list of images, or use detect for one")
    return find_all(search, images, client)


def make_search(
    model: Any,
    threshold: float | None = None,
    classes: str | Iterable[str] | None = None,
    region: Any = None,
    exclude: Any = None,
    bands: Sequence[int] | None = None,
    value_range: Sequence[float] | None = None,
    **settings: Any,
) -> Search:
    """`detect` with everything but the image checked and fixed."""
    detector = _with_settings(model if isinstance(model, Detector) else load(model), settings)
    reading = getattr(detector, "reading", PHOTO)
    if bands is not None or value_range is not None:
        reading = reading._replace(chosen=reading.chosen if bands is None else bands, span=value_range)
        reading.check()
        reading = Reading(
            *reading[:2], *(None if each is None else tuple(np.asarray(each).tolist()) for each in reading[2:])
        )
    return Search(
        detector,
        detector.threshold if threshold is None else check_number("threshold", threshold, -math.inf),
        reading,
        None if classes is None else _known_classes(classes, detector.classes),
        *(None if each is None else read_region(each) for each in (region, exclude)),
    )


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


def _known_classes(classes: str | Iterable[str], known: tuple[str, ...]) -> tuple[str, ...]:
    names = [classes] if isinstance(classes, str) else list(map(str, classes))
    if not known:
        return tuple(dict.fromkeys(names))
    by_case = {name.casefold(): name for name in known} | {name: name for name in known}
    wanted = []
    for name in names:
        match = by_case.get(name) or by_case.get(name.strip().casefold())
        if match is None:
            near = difflib.get_close_matches(name, known) or known
            raise SlidewinError(f"the model has no class {name!r}; try {', '.join(near)}")
        wanted.append(match)
    return tuple(dict.fromkeys(wanted))

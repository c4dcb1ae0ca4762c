"""A detector with everything but the image fixed."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.core.detections import Detections
from slidewin.core.pixels import Reading
from slidewin.core.protocols import Detector
from slidewin.core.regions import Region
from slidewin.core.threads import Outcome, parallel_stream
from slidewin.detection.tiling import Tiling
from slidewin.io.headers import memory_share
from slidewin.io.images import ImageLike
from slidewin.io.maps import Georeference
from slidewin.io.regions import Area


@dataclass(frozen=True)
class Search:
    detector: Detector
    threshold: float
    reading: Reading
    classes: tuple[str, ...] | None = None
    region: Region | None = None
    exclude: Region | None = None

    @property
    def concurrent(self) -> bool:
        """Whether the model may be called from several threads."""
        return not isinstance(self.detector, Tiling) or self.detector.network.concurrent

    def stream(self, job: Callable[[Any], Outcome], images: Iterable[ImageLike]) -> Iterator[Outcome]:
        """`map(job, images)`, on several images at once if the model allows."""
        return parallel_stream(job, images, memory_share) if self.concurrent else map(job, images)

    def in_pixels(self, pixels: NDArray[np.uint8]) -> Detections:
        """What it finds in an image that was read with its `reading`."""
        return self.kept(self.detector.detect(pixels, self.threshold), (pixels.shape[1], pixels.shape[0]), None)

    def kept(self, found: Detections, size: tuple[int, int], where: Georeference | None) -> Detections:
        """The detections that have a wanted class and place."""
        if self.classes is not None:
            found = found.of_classes(self.classes)
        for region, keep in ((self.region, True), (self.exclude, False)):
            if region is not None:
                found = found[Area.of(region, size, where).contains(found.centres) == keep]
        return found

"""What the drivers know about a model."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from slidewin.core.detections import Detections
from slidewin.core.pixels import Reading


@dataclass(frozen=True)
class Strips:
    """Runs of rows from one or more pyramid levels, in one buffer so that one kernel call serves them all.

    Row `i` of `grids` is `start, width, height, columns, rows, stride`: strip `i` is the `(bands, height,
    width)` planes at `pixels[start:]`, and its windows lie at `(column * stride, row * stride)`.
    At least `resize.SLACK` bytes follow the last strip. The buffer is reused once the scorer returns.
    """

    pixels: NDArray[np.uint8]
    bands: int
    grids: NDArray[np.int64]
    shared: dict[Hashable, Any] = field(default_factory=dict)
    """Where a scorer leaves work on these pixels, such as channels, for the scorers that come after it."""

    def planes(self, index: int) -> NDArray[np.uint8]:
        """Strip `index` as a `(bands, height, width)` view."""
        start, width, height = self.grids[index, :3]
        return self.pixels[start : start + self.bands * height * width].reshape(self.bands, height, width)


class Hits(NamedTuple):
    """The windows that a scorer accepted, in any order."""

    places: NDArray[np.integer]
    """`(n, 3)`: strip, column, row."""
    scores: NDArray[np.float64]


class MovedHits(NamedTuple):
    """`Hits` whose boxes the scorer has refined."""

    places: NDArray[np.integer]
    scores: NDArray[np.float64]
    moves: NDArray[np.float64]
    """`(n, 4)`: what to add to `xmin, ymin, xmax, ymax`, in the level's pixels."""


@runtime_checkable
class Scorer(Protocol):
    """Judges windows of one size. `score` is called from several threads at once."""

    @property
    def window(self) -> tuple[int, int]:
        """Width and height in pixels."""

    @property
    def label(self) -> str:
        """The class that it finds."""

    @property
    def bands(self) -> int | None:
        """1 to be given grey, 3 to be given RGB, None for whichever the image is, or the bands of other images."""

    def score(self, strips: Strips, threshold: float) -> Hits | MovedHits:
        """At least those windows that score `threshold` or more."""


@runtime_checkable
class Detector(Protocol):
    """Turns an image into detections, and keeps no state between calls."""

    @property
    def threshold(self) -> float:
        """The score that suits everyday use."""

    @property
    def classes(self) -> tuple[str, ...]:
        """The labels that it can give."""

    def detect(self, image: NDArray[np.uint8], threshold: float) -> Detections:
        """The objects that score `threshold` or more in an `(h, w)` grey or `(h, w, 3)` RGB image."""


class Network(Protocol):
    """Finds the objects in pictures of about one size. The tiling driver makes a `Detector` of it."""

    @property
    def threshold(self) -> float:
        """The score that suits everyday use."""

    @property
    def classes(self) -> tuple[str, ...]:
        """The labels that it can give, or none if they are not known."""

    @property
    def input_size(self) -> tuple[int, int]:
        """The width and height that it was trained on."""

    @property
    def alignment(self) -> int | None:
        """It takes any size that is a multiple of this. With None it takes only `input_size`."""

    @property
    def batch(self) -> int:
        """How many pictures a call should get."""

    @property
    def concurrent(self) -> bool:
        """Whether to call it from several threads, one for each core."""

    @property
    def blends(self) -> bool:
        """Whether coarse passes may mix the colours of a map, a mask or another image of flat colours."""

    @property
    def iou(self) -> float | None:
        """The IoU at which each picture's boxes still need NMS, if they do."""

    def run(self, pictures: Sequence[NDArray[np.uint8]], threshold: float, threads: int) -> list[Detections]:
        """Detect in `(3, h, w)` RGB planes of one size, padding them on the right and below as it needs."""


class Source(Protocol):
    """Pixels that can be read a part at a time."""

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""

    def read(self, level_size: tuple[int, int], box: Sequence[int], blend: bool) -> NDArray[np.uint8]:
        """The `(bands, h, w)` planes under `xmin, ymin, xmax, ymax` of the image resized to `level_size`.

        Without `blend`, an image of flat colours gets no new ones. Photos are always blended.
        """


@runtime_checkable
class Extract(Protocol):
    """An image that is a part of a file, such as a frame of a video. Its `repr` tells it from the other parts."""

    @property
    def path(self) -> Path:
        """The file."""

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""

    def read(self, reading: Reading | None) -> NDArray[np.uint8]:
        """As a model sees it, or with None as a person should."""

    def values(self) -> NDArray[Any]:
        """With all its bands at their own depth."""

"""A support vector machine on HOG descriptors as a `Scorer`."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.core.errors import SlidewinError
from slidewin.core.protocols import Hits, Strips
from slidewin.features.hog import BORDER, Floats, Hog
from slidewin.models import linear, scores

GATE = -0.8
"""The linear margin from which a window is rescored."""

_NO_HITS = Hits(np.empty((0, 3), np.int64), np.empty(0))
_BATCH = 256  # A fixed size, so that a window's sum does not depend on how many others there are.


@dataclass(frozen=True, eq=False)
class Rbf:
    """A non-linear SVM: `bias` plus the sum of `weights * exp(-gamma * squared distance to each vector)`."""

    vectors: NDArray[np.float16]
    weights: Floats
    bias: float
    gamma: float

    @functools.cached_property
    def _expanded(self) -> tuple[Floats, Floats]:
        vectors = self.vectors.astype(np.float32)
        return vectors, (vectors**2).sum(axis=1)

    def margins(self, descriptors: Floats) -> NDArray[np.float64]:
        (vectors, squares), margins = self._expanded, np.empty(len(descriptors))
        for first in range(0, len(descriptors), _BATCH):
            part = descriptors[first : first + _BATCH]
            batch = np.pad(part, ((0, _BATCH - len(part)), (0, 0)))
            distances = (batch**2).sum(axis=1)[:, None] + squares - 2 * (batch @ vectors.T)
            margins[first : first + _BATCH] = (np.exp(-self.gamma * distances) * self.weights).sum(axis=1)[: len(part)]
        return margins + self.bias


@dataclass(frozen=True, eq=False)
class HogSvm:
    """Scores a window by `weights · descriptor + bias`, or by an `rbf` where that passes the `GATE`.

    With a `calibration` of slope and offset, the score is the logistic function of that line in the margin.
    """

    hog: Hog
    weights: Floats
    bias: float
    label: str = ""
    bands: int | None = None
    rbf: Rbf | None = None
    calibration: scores.Line | None = None

    def __post_init__(self) -> None:
        rbf = self.rbf
        numbers: list[Any] = [
            self.weights,
            self.bias,
            *((rbf.vectors, rbf.weights, rbf.bias, rbf.gamma) if rbf else ()),
        ]
        if self.weights.shape != (self.hog.length,) or (
            rbf and rbf.vectors.shape != (*rbf.weights.shape, self.hog.length)
        ):
            raise SlidewinError(f"the weights do not fit a descriptor of {self.hog.length} values")
        if not all(np.isfinite(each).all() for each in numbers):
            raise SlidewinError("a weight is not a finite number")
        scores.check_line(self.calibration)
        if self.bands not in (None, 1, 3):
            raise SlidewinError(f"bands={self.bands!r} is not usable; give 1 or 3")

    @property
    def window(self) -> tuple[int, int]:
        return self.hog.window[0] + 2 * BORDER, self.hog.window[1] + 2 * BORDER

    @functools.cached_property
    def _filter(self) -> Floats:
        return linear.spread_weights(self.weights.reshape(*self.hog.blocks, -1).swapaxes(0, 1))

    def score(self, strips: Strips, threshold: float) -> Hits:
        """The windows that score `threshold` or more."""
        least = scores.least_margin(threshold, self.calibration)
        found = [self._strip(strips, index, least) for index in range(len(strips.grids))]
        places, margins = map(np.concatenate, zip(*found, strict=True))
        return Hits(places, scores.from_margins(margins, self.calibration))

    def _strip(self, strips: Strips, index: int, least: float) -> Hits:
        hog, (start, width, height, columns, rows, stride) = self.hog, strips.grids[index].tolist()
        if columns * rows == 0:
            return _NO_HITS
        step = math.gcd(stride, hog.block_stride[0]), math.gcd(stride, hog.block_stride[1])
        spacing = hog.block_stride[0] // step[0], hog.block_stride[1] // step[1]
        across, down = stride // step[0], stride // step[1]
        blocks = hog.block_map(strips.pixels[start:], (strips.bands, height, width), step, linear.ROWS * spacing[1])
        sums = linear.correlate(blocks, self._filter, spacing, ((columns - 1) * across + 1, (rows - 1) * down + 1))
        sums = sums[::down, ::across]
        row, column = np.nonzero(sums >= np.float64((GATE if self.rbf else least) - self.bias))
        if not len(row):
            return _NO_HITS
        places = np.stack([np.full_like(row, index), column, row], axis=1)
        if self.rbf is None:
            return Hits(places, sums[row, column].astype(np.float64) + self.bias)
        batches = np.split(places[:, 1:] * stride, range(_BATCH, len(places), _BATCH))
        margins = np.concatenate([self.rbf.margins(hog.gather(blocks, step, corners)) for corners in batches])
        return Hits(places[margins >= least], margins[margins >= least])

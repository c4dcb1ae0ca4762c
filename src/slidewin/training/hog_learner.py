"""HOG and a support vector machine as a `Learner`."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.core.errors import SlidewinError, check_pair, check_whole
from slidewin.core.vector import LANES
from slidewin.features.hog import BORDER, Floats, Hog
from slidewin.models.hog_svm import GATE, HogSvm
from slidewin.training import svm
from slidewin.training.learner import Plan, Samples
from slidewin.training.shapes import FEW, Shape

_CELLS = 8  # Along the side of a square object.
# For descriptors of length 1; Dalal and Triggs's 0.01 for 105 blocks comes to about 1. The many jittered copies
# of a few boxes are worth less each.
_COST, _COST_OF_FEW = 3.0, 1.0
_ENOUGH_FOR_SIGNS = 1000  # Telling dark-to-light from light-to-dark doubles the weights, and pays from here on.
_ROOM = 0.06  # Around the usual object, as a share of its size, for a cell of context.
_ROUNDS = 3
_RBF_ROWS = 2500  # Of each kind.


def hog_learners(
    shapes: Sequence[Shape],
    bands: int,
    room: float,
    window: Any,
    cell: int | None,
    rbf: bool,
    rounds: int | None,
    seed: int,
) -> list["HogLearner"]:
    """A learner for each shape, all with one cell size. A given `window` has OpenCV's nine bins, and no context."""
    if cell is None:
        cell = 6 if window is None and min(shape.usual for shape in shapes) < 8 * _CELLS else 8
    cell, learners = check_whole("cell", cell, 2, 64), []
    rounds = _ROUNDS if rounds is None else rounds
    border, few = int(room > _ROOM and window is None), sum(shape.boxes for shape in shapes) < FEW
    for shape in shapes:
        width, height = (max(round(_CELLS * math.sqrt(shape.aspect) ** power), 2 - border) for power in (1, -1))
        size = (width + 2 * border) * cell, (height + 2 * border) * cell
        size = size if window is None else check_pair("window", window, 2 * cell, 1024)
        if size[0] % cell or size[1] % cell:
            raise SlidewinError(f"window={window!r} is not a whole number of cells of {cell} pixels")
        signed = window is None and shape.boxes >= _ENOUGH_FOR_SIGNS
        hog = Hog(size, (2 * cell, 2 * cell), (cell, cell), (cell, cell), 18 if signed else 9, signed)
        learners.append(
            HogLearner(
                hog, border * cell + BORDER, bands, _COST_OF_FEW if shape.boxes < FEW else _COST, rbf, seed, rounds, few
            )
        )
    return learners


@dataclasses.dataclass(frozen=True)
class HogLearner:
    hog: Hog
    margin: int
    bands: int
    cost: float
    rbf: bool
    seed: int
    rounds: int = dataclasses.field(repr=False)
    few_boxes: bool = dataclasses.field(repr=False)

    @property
    def window(self) -> tuple[int, int]:
        return self.hog.window[0] + 2 * BORDER, self.hog.window[1] + 2 * BORDER

    @property
    def stride(self) -> int:
        cell = self.hog.cell[0]
        return cell // 2 if self.few_boxes and cell % 2 == 0 else cell  # A model of few boxes tolerates little shift.

    @property
    def plan(self) -> Plan:
        return Plan(1.12, (12_000, 28_000), (5000, 8000), self.rounds, 40_000_000, 300, 0.3, 0.5, moves_boxes=False)

    def describe(self, crops: NDArray[np.uint8]) -> NDArray[np.uint8]:
        rows = np.zeros((len(crops), -(-self.hog.length // LANES) * LANES), np.uint8)
        for row, crop in zip(rows, crops, strict=True):
            row[: self.hog.length] = self.hog.describe(crop) / svm.UNIT + 0.5
        return rows

    def fit(
        self, samples: Sequence[Samples], used: Sequence[NDArray[np.int64]], final: bool, is_late: Callable[[], bool]
    ) -> list[HogSvm]:
        return [self._fit(own, rows, final) for own, rows in zip(samples, used, strict=True)]

    def _fit(self, samples: Samples, used: NDArray[np.int64], final: bool) -> HogSvm:
        signs = np.where(samples.is_object, 1, -1).astype(np.float32)
        costs = np.full(len(signs), self.cost / math.prod(self.hog.blocks), np.float32)
        weights, bias = svm.fit_linear(samples.rows, used, signs, costs, self.seed)
        linear = HogSvm(self.hog, weights[: self.hog.length], bias, bands=self.bands)
        if not (final and self.rbf):
            return linear
        # The second machine sees only what the first lets through, so it learns from the nearest of each kind.
        margins = self.margins(linear, samples.rows)[used]
        objects, others = used[(signs[used] > 0) & (margins > GATE)], used[signs[used] < 0]
        hardest = others[np.argsort(-margins[signs[used] < 0], kind="stable")[:_RBF_ROWS]]
        chosen = np.concatenate([np.random.default_rng(self.seed).permutation(objects)[:_RBF_ROWS], hardest])
        if len(objects) == 0:
            return linear
        return dataclasses.replace(linear, rbf=svm.fit_rbf(self._descriptors(samples.rows[chosen]), signs[chosen]))

    def margins(self, scorer: Any, rows: NDArray[np.uint8]) -> NDArray[np.floating]:
        parts = np.split(rows, range(1024, len(rows), 1024))
        return np.concatenate(
            [np.einsum("ij,j", self._descriptors(part), scorer.weights) + scorer.bias for part in parts]
        )

    def validated(self, scorer: Any, samples: Samples, held: NDArray[np.int64]) -> "HogLearner":
        return self

    def _descriptors(self, rows: NDArray[np.uint8]) -> Floats:
        return rows[:, : self.hog.length] * np.float32(svm.UNIT)

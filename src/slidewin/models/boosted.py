"""A trained cascade as a `Scorer`."""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slidewin.core import limits
from slidewin.core.errors import SlidewinError, check_number, check_pair, check_whole
from slidewin.core.protocols import MovedHits, Strips
from slidewin.core.threads import scratch
from slidewin.features.planes import Planes
from slidewin.models import forest_kernel, scores
from slidewin.models.forest import FAILED, LOWEST, Forest

MOVE_UNIT = 1 / 2048
"""The share of the window's width or height that a mover's sum of 1 stands for."""


@dataclass(frozen=True, eq=False)
class Boosted:
    """Scores a window of `cells` by one output of a forest: its margin is `unit` times the sum of its leaves.

    Args:
        mover: trees whose four outputs refine the box.
        calibration: see `scores.from_margins`.
    """

    planes: Planes
    cells: tuple[int, int]
    forest: Forest
    unit: float
    mover: Forest | None = None
    output: int = 0
    label: str = ""
    calibration: scores.Line | None = None

    def __post_init__(self) -> None:
        forest, mover = self.forest, self.mover
        check_pair("cells", self.cells, 1, limits.MAX_CASCADE_SIDE)
        check_number("unit", self.unit, 1e-9)
        check_whole("output", self.output, 0, forest.outputs - 1)
        scores.check_line(self.calibration)
        for each in filter(None, (forest, mover)):
            each.check_within(self.planes, self.cells)
        if mover and (mover.outputs, mover.depth) != (forest_kernel.SIDES, forest.depth):
            raise SlidewinError("the trees that move boxes do not fit those that find them")
        if forest.outputs > 1 and (forest.stages[:, FAILED] >= 0).any():
            raise SlidewinError("stages that branch can have only one output")

    @property
    def window(self) -> tuple[int, int]:
        return self.planes.window(self.cells)

    @property
    def bands(self) -> int:
        return self.planes.bands

    @functools.cached_property
    def _program(self) -> tuple[forest_kernel.Program, forest_kernel.Wide | None]:
        return forest_kernel.compile_forest(self.forest, self.mover, self.planes.count)

    def score(self, strips: Strips, threshold: float) -> MovedHits:
        """The windows that pass the cascade and score `threshold` or more."""
        least = math.ceil(min(max(scores.least_margin(threshold, self.calibration) / self.unit, -(2**15)), 2**15))
        key = self.forest, self.mover, strips.grids.tobytes(), self.forest.outputs > 1 or least
        if key not in strips.shared:  # One run serves all outputs of a forest, whatever their thresholds.
            strips.shared[key] = self.run(strips, LOWEST if self.forest.outputs > 1 else least)[0]
        hits = strips.shared[key]
        hits = hits[(hits[:, 3] == self.output) & (hits[:, 4] >= least)]
        moves = hits[:, 5:] * (MOVE_UNIT * np.array(self.window * 2))
        return MovedHits(hits[:, :3], scores.from_margins(hits[:, 4] * self.unit, self.calibration), moves)

    def run(self, strips: Strips, least: int) -> tuple[NDArray[np.int32], int]:
        """The kernel's hits on the strips' own grids, and the features that live windows had evaluated."""
        grids, cell, (program, wide) = strips.grids, self.planes.cell, self._program
        parts, work, strides = [np.empty((0, forest_kernel.HIT_FIELDS), np.int32)], 0, grids[:, 5:]
        if not (grids[:, 3] * grids[:, 4]).any():
            return parts[0], 0
        # Windows that lie between cells need planes of their own.
        for phase in itertools.product(range(0, cell, math.gcd(cell, *strides.ravel().tolist())), repeat=2):
            if strips.shared.get(Planes, [None])[0] != (self.planes, phase):
                strips.shared[Planes] = (self.planes, phase), self.planes.compute(strips.pixels, grids, phase)
            values, starts, pitches = strips.shared[Planes][1]
            counts = (((grids[:, 3:5] - 1) * strides - phase) // cell + 1).clip(min=0)
            table = np.column_stack([starts, pitches, counts, np.where(strides % cell, 1, strides // cell)])
            most = int((counts[:, 0] @ counts[:, 1]) * self.forest.outputs * forest_kernel.HIT_FIELDS)
            words = scratch("forest words", forest_kernel.scratch_size(program), np.int32)
            hits = scratch("forest hits", most, np.int32)
            count, trees = forest_kernel.run_forest(values, self.planes.count, table, program, wide, least, words, hits)
            hits = hits[: count * forest_kernel.HIT_FIELDS].reshape(count, forest_kernel.HIT_FIELDS)
            hits[:, 1:3], between = np.divmod(hits[:, 1:3] * cell + phase, strides[hits[:, 0]])
            parts.append(hits[~between.any(axis=1)])
            work += trees * self.forest.depth
        return np.concatenate(parts), work

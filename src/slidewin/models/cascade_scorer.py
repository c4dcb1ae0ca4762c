"""A cascade as a `Scorer`."""

import functools
from dataclasses import dataclass, field

import numpy as np

from slidewin.core.protocols import Hits, Strips
from slidewin.core.threads import scratch
from slidewin.models.cascade import Cascade, LbpSplits
from slidewin.models.cascade_kernel import run_cascade, scratch_sizes
from slidewin.models.cascade_program import Program, compile_cascade

_ODDS = 0.1  # Ten windows at stride 1 and scale step 1.1 then make a score of one half.


@dataclass(frozen=True, eq=False)
class StageSums:
    """Scores each window that passes every stage of a cascade by its last stage's sum of leaves.

    Args:
        min_contrast: a Haar cascade rejects windows whose standard deviation is not above this.
        skip: do not try the window to the right of one that the first stage rejects.
    """

    cascade: Cascade
    label: str
    min_contrast: float
    skip: bool
    bands: int = field(default=1, init=False)
    _programs: dict[int, Program] = field(default_factory=dict, init=False, repr=False)

    @property
    def window(self) -> tuple[int, int]:
        return self.cascade.window

    @functools.cached_property
    def _max_scale(self) -> float | None:
        """The least float32 that one over a window's contrast must stay below. LBP has no such test."""
        if isinstance(self.cascade.splits, LbpSplits):
            return None
        area, bound = (self.window[0] - 2) * (self.window[1] - 2), 1 / self.min_contrast
        scale = np.float32(bound / area)
        return float(scale if float(scale) * area >= bound else np.nextafter(scale, np.float32(np.inf)))

    def score(self, strips: Strips, threshold: float) -> Hits:
        """Every window that passes, whatever the threshold."""
        grids = strips.grids.tolist()
        hits = scratch("cascade hits", 4 * sum(grid[3] * grid[4] for grid in grids), np.int32)
        rows, filled = max(grid[4] for grid in grids), 0
        for stride in {grid[5] for grid in grids}:
            if stride not in self._programs:
                self._programs[stride] = compile_cascade(self.cascade, stride)
            program = self._programs[stride]
            sum_count, word_count = scratch_sizes(program.header, program.panel, rows)
            filled += 4 * run_cascade(
                strips.pixels,
                strips.grids,
                stride,
                program.layout,
                program.tables,
                self._max_scale,
                self.skip,
                scratch("cascade sums", sum_count, np.uint16),
                scratch("cascade words", word_count, np.int32),
                hits[filled:],
            )
        found = hits[:filled].reshape(-1, 4)
        return Hits(found[:, :3].copy(), found[:, 3] * program.unit + program.origin)


@dataclass(frozen=True, eq=False)
class Votes(StageSums):
    """Gives each window that passes a small score, for `merging.vote` to add up.

    The number of windows on an object ranks as well alone as it does weighted by their last sums.
    """

    min_contrast: float = 5.0
    skip: bool = False

    def score(self, strips: Strips, threshold: float) -> Hits:
        """Every window that passes, whatever the threshold."""
        places, _ = super().score(strips, threshold)
        return Hits(places, np.full(len(places), _ODDS / (1 + _ODDS)))

"""A boosted cascade as flat arrays (Viola and Jones, 2001).

Kernels check no bounds, so a `Cascade` checks everything about itself when it is made.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slidewin.core import limits
from slidewin.core.errors import SlidewinError
from slidewin.features import rectangles
from slidewin.features.rectangles import Flags, Integers

LEAF = -1


@dataclass(frozen=True, eq=False)
class HaarSplits:
    """A node goes left where a weighted sum of rectangles, divided by the window's contrast, is below its
    threshold. Contrast is the standard deviation times the area of the window less a border of one pixel."""

    rects: Integers
    """`(nodes, 3, 4)`; an unused rectangle is all zeros."""
    weights: NDArray[np.float32]
    """`(nodes, 3)`."""
    tilted: Flags
    thresholds: NDArray[np.float32]

    def footprint(self) -> tuple[Integers, Flags]:
        """The rectangles that are read, and whether each is tilted."""
        return self.rects, self.tilted[:, None]


@dataclass(frozen=True, eq=False)
class LbpSplits:
    """A node goes left where its multi-block local binary pattern (Liao and others, 2007) is in its subset.

    The pattern's bits, from the highest, go clockwise from the top left of a 3×3 grid of cells. A bit is set
    where that cell's sum is at least the centre's.
    """

    cells: Integers
    """`(nodes, 4)`: the top left cell."""
    subsets: NDArray[np.int32]
    """`(nodes, 8)`: pattern `p` is bit `p % 32` of word `p // 32`."""

    def footprint(self) -> tuple[Integers, Flags]:
        """The rectangles that are read, and whether each is tilted."""
        return (self.cells * np.array([1, 1, 3, 3]))[:, None], np.zeros((len(self.cells), 1), np.bool_)


@dataclass(frozen=True, eq=False)
class Cascade:
    """Stages of decision trees. A window passes a stage if its leaves add up to the stage's threshold."""

    window: tuple[int, int]
    stage_bounds: Integers
    """Stage `s` has the nodes from `stage_bounds[s]` up to `stage_bounds[s + 1]`."""
    stage_thresholds: NDArray[np.float32]
    children: Integers
    """`(nodes, 2)`: on the left and right, a later node or `LEAF`. A node that is no child is a root."""
    leaves: NDArray[np.float32]
    """`(nodes, 2)`: the value on each side that is a leaf."""
    splits: HaarSplits | LbpSplits

    def __post_init__(self) -> None:
        self._check_sizes()
        self._check_trees()
        self._check_features()

    @property
    def stages(self) -> Integers:
        """The stage of each node."""
        return np.repeat(np.arange(len(self.stage_thresholds)), np.diff(self.stage_bounds))

    def _check_sizes(self) -> None:
        width, height = self.window
        if not 3 <= min(width, height) <= max(width, height) <= limits.MAX_CASCADE_SIDE:
            raise SlidewinError(f"its window is {width}×{height}; a side must be 3 to {limits.MAX_CASCADE_SIDE}")
        count = len(self.stage_thresholds)
        if not 1 <= count <= limits.MAX_CASCADE_STAGES:
            raise SlidewinError(f"it has {count} stages; there must be 1 to {limits.MAX_CASCADE_STAGES}")
        if (np.diff(self.stage_bounds) < 1).any():
            raise SlidewinError("a stage has no trees")

    def _check_trees(self) -> None:
        parents, _ = np.nonzero(self.children != LEAF)
        children = self.children[self.children != LEAF]
        if ((children <= parents) | (children >= self.stage_bounds[self.stages[parents] + 1])).any():
            raise SlidewinError("a node's child is not a later node of its tree")
        if len(np.unique(children)) < len(children):
            raise SlidewinError("a node has two parents")
        if not (np.isfinite(self.leaves).all() and np.isfinite(self.stage_thresholds).all()):
            raise SlidewinError("a leaf or a stage's threshold is not a finite number")

    def _check_features(self) -> None:
        rects, tilted = self.splits.footprint()
        points = rectangles.corners(rects, tilted)[..., 1:]
        outside = (rects < 0).any(axis=(1, 2)) | ((points < 0) | (points > self.window)).any(axis=(1, 2, 3))
        if outside.any():
            raise SlidewinError(f"the feature of node {outside.argmax()} reaches outside the window")
        if rectangles.area(rects, tilted).sum() > limits.MAX_CASCADE_AREA:
            raise SlidewinError(f"its features cover more than {limits.MAX_CASCADE_AREA:,} pixels in all")
        if isinstance(self.splits, HaarSplits) and not (
            np.isfinite(self.splits.weights).all() and np.isfinite(self.splits.thresholds).all()
        ):
            raise SlidewinError("a feature's weight or threshold is not a finite number")

"""Boosted oblivious trees in stages, as flat arrays.

Every node at one depth of an oblivious tree asks the same question, so the answers are the bits of the leaf's number.
That costs one feature a level, and for many windows at once one table look-up a tree.

Kernels check no bounds, so a `Forest` checks everything about itself when it is made.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.core import limits
from slidewin.core.errors import SlidewinError
from slidewin.features.planes import Planes
from slidewin.models.nodes import SUBSET_BYTES, WIDE_TAPS

MAX_DEPTH = 4
MAX_OUTPUTS = 64
ACCEPT, REJECT = -1, -2
"""Where a stage may send a window, besides to a later stage."""
ALL = 256
"""The share of the sum so far that a stage of a soft cascade keeps."""
ASIDE = -1
"""In place of a share: the stage starts from nothing, and its sum is no part of a window's score."""
LOWEST = -(2**15)
"""A mark that every window passes."""

END, KEEP, PASSED, FAILED = range(4)
"""The columns of `Forest.stages`."""


@dataclass(frozen=True, eq=False)
class Forest:
    """A stage scales each output's sum by `KEEP / ALL`, adds its trees' leaves, and compares that with its mark.

    A window's score is the sum of all its leaves since it last failed a stage.
    """

    taps: NDArray[np.int16]
    """`(trees, depth, taps, 4)`: the features, as `nodes` describes them."""
    thresholds: NDArray[np.float32]
    """`(trees, depth)`. A feature above its threshold is a 1, and the first level's is the highest bit."""
    subsets: NDArray[np.uint8]
    """`(trees, depth, SUBSET_BYTES)`, or for narrow features 0 bytes. A pattern in its node's subset is a 1."""
    leaves: NDArray[np.int8]
    """`(trees, outputs, 2 ** depth)`."""
    stages: NDArray[np.int32]
    """`(stages, 4)`: the tree before which it ends, its `KEEP`, and where the windows that pass and fail go."""
    marks: NDArray[np.int16]
    """`(stages, outputs)`."""

    def __post_init__(self) -> None:
        trees, depth = self.thresholds.shape
        if not (1 <= trees <= limits.MAX_TREES and 1 <= depth <= MAX_DEPTH and 1 <= self.outputs <= MAX_OUTPUTS):
            raise SlidewinError(f"it has {trees} trees of depth {depth}, with {self.outputs} outputs")
        count, is_narrow = len(self.stages), self.subsets.size == 0
        shapes: list[tuple[NDArray[Any], tuple[int, ...], type]] = [
            (self.taps, (trees, depth, 2 if is_narrow else WIDE_TAPS, 4), np.int16),
            (self.subsets, (trees, depth, 0 if is_narrow else SUBSET_BYTES), np.uint8),
            (self.thresholds, (trees, depth), np.float32),
            (self.leaves, (trees, self.outputs, 2**depth), np.int8),
            (self.stages, (max(count, 1), 4), np.int32),
            (self.marks, (count, self.outputs), np.int16),
        ]
        if any(array.shape != shape or array.dtype != dtype for array, shape, dtype in shapes):
            raise SlidewinError("the arrays of its trees do not fit each other")
        if np.isnan(self.thresholds).any() or (is_narrow and (self.taps[..., 3] != (1, -1)).any()):
            raise SlidewinError("a node has an unknown feature or no threshold")
        ends, keeps, links = self.stages[:, END], self.stages[:, KEEP], self.stages[:, PASSED:]
        if (np.diff(ends, prepend=0) < 1).any() or ends[-1] != trees or ((keeps < ASIDE) | (keeps > ALL)).any():
            raise SlidewinError("its stages do not divide its trees")
        later = (links > np.arange(count)[:, None]) & (links < count)
        if not (later | (links == (ACCEPT, REJECT))).all():
            raise SlidewinError("a stage leads neither to a later one nor to a verdict")

    @property
    def outputs(self) -> int:
        return int(self.leaves.shape[1])

    @property
    def depth(self) -> int:
        return int(self.thresholds.shape[1])

    def check_within(self, planes: Planes, cells: tuple[int, int]) -> None:
        """Refuse features that read outside a window of these columns and rows."""
        if planes.is_narrow != (self.subsets.size == 0):
            raise SlidewinError("its features do not fit its planes")
        if ((self.taps[..., :3] < 0) | (self.taps[..., :3] >= (planes.count, *planes.points(cells)))).any():
            raise SlidewinError("a feature reaches outside the window")


def chain(ends: Any, keeps: Any = ALL) -> NDArray[np.int32]:
    """`Forest.stages` for stages that a window must pass one after another."""
    following = np.append(np.arange(1, len(ends)), ACCEPT)
    return np.stack(np.broadcast_arrays(ends, keeps, following, REJECT), axis=1).astype(np.int32)

"""What the training loop knows about a way of learning."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from slidewin.core.protocols import Scorer


class Samples(NamedTuple):
    """The windows of one shape to learn from, as columns."""

    rows: NDArray[np.uint8]
    """What the learner keeps of each window."""
    is_object: NDArray[np.bool_]
    images: NDArray[np.int64]
    moves: NDArray[np.float32]
    """`(n, 4)`: how far an object's box is from the one that the window would report, in the window's pixels."""
    rounds: NDArray[np.int8]
    """The round of mining that found a background, 0 for the first samples, or `ASTRAY`."""

    def none(self) -> "Samples":
        """No rows, of the same width."""
        return Samples._make(column[:0].copy() for column in self)

    @classmethod
    def joined(cls, parts: Sequence["Samples"]) -> "Samples":
        return cls._make(np.concatenate(column) for column in zip(*parts, strict=True))


ASTRAY = -1
"""Marks an object that is too far off centre to count as one. It only teaches how to move a box."""


class Plan(NamedTuple):
    """How much a learner wants of everything, and how it is scanned."""

    scale_step: float
    positives: tuple[int, int]
    """Jitter aims at the first in all, and a random choice keeps each shape to the second."""
    negatives: tuple[int, int]
    """For each shape: the random ones, and the most from one round of mining."""
    rounds: int
    round_windows: int
    """The work of one round of mining."""
    judged: int
    """Folds are held apart in turn until they have had about this many objects."""
    near: float
    """A window with more than this IoU with an object is no background."""
    suspect: float
    """An unlabelled window with this share of the objects' median margin is probably one."""
    moves_boxes: bool
    shared: bool = False
    """All shapes have one window, and the first learner fits them together."""


class Learner(Protocol):
    """Fits the scorer of one window shape. Its scores are margins: 1 for a clear object, below 0 for background."""

    @property
    def window(self) -> tuple[int, int]: ...

    @property
    def margin(self) -> int:
        """The pixels of context on each side of the object."""

    @property
    def stride(self) -> int: ...

    @property
    def plan(self) -> Plan: ...

    def describe(self, crops: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """The rows to keep for `(n, bands, h, w)` windows."""

    def fit(
        self, samples: Sequence[Samples], used: Sequence[NDArray[np.int64]], final: bool, is_late: Callable[[], bool]
    ) -> Sequence[Scorer]:
        """Learn from these rows of one shape, or if the plan is `shared` of all.

        A scorer that is not `final` only mines, and may be a cheaper kind.
        """

    def margins(self, scorer: Scorer, rows: NDArray[np.uint8]) -> NDArray[np.floating]:
        """What a scorer that is not final gives these rows."""

    def validated(self, scorer: Scorer, samples: Samples, held: NDArray[np.int64]) -> "Learner":
        """Itself, with what it learns from how a final scorer does on rows that were held apart."""

"""What the training loop knows about a way of learning."""

from collections.abc import Sequence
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

    def none(self) -> "Samples":
        """No rows, of the same width."""
        return Samples(self.rows[:0].copy(), self.is_object[:0], self.images[:0])

    @classmethod
    def joined(cls, parts: Sequence["Samples"]) -> "Samples":
        return cls._make(np.concatenate(column) for column in zip(*parts, strict=True))


class Learner(Protocol):
    """Fits the scorer of one window shape. Its scores are margins: 1 for a clear object, -1 for clear background."""

    @property
    def window(self) -> tuple[int, int]: ...

    @property
    def margin(self) -> int:
        """The pixels of context on each side of the object."""

    @property
    def stride(self) -> int: ...

    def describe(self, crop: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """The row to keep for the `(bands, h, w)` planes of a window."""

    def fit(self, samples: Samples, used: NDArray[np.int64], final: bool) -> Scorer:
        """Learn from these rows. A scorer that is not `final` only mines, and may be a cheaper kind."""

    def margins(self, scorer: Scorer, rows: NDArray[np.uint8]) -> NDArray[np.floating]:
        """What a scorer that is not final gives these rows."""

    def named(self, scorer: Scorer, label: str, calibration: tuple[float, float] | None = None) -> Scorer:
        """The scorer with this label, and with a slope and offset that turn its margins into log-odds."""

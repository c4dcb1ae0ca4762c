"""Between a trained model's margins and its scores."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.core.errors import SlidewinError

Line = tuple[float, float]
"""The slope and offset that turn margins into log-odds."""


def check_line(line: Line | None) -> None:
    if line is not None and not (len(line) == 2 and np.isfinite(line).all() and line[0] > 0):
        raise SlidewinError("its scores do not rise with the margin")


def logistic(logits: NDArray[Any]) -> NDArray[Any]:
    """In the form that cannot overflow."""
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))


def from_margins(margins: NDArray[np.float64], line: Line | None) -> NDArray[np.float64]:
    """The logistic function of a line in the margins. With no line, the margins are the scores."""
    return margins if line is None else logistic(line[0] * margins + line[1])


def least_margin(threshold: float, line: Line | None) -> float:
    """The margin that scores `threshold`."""
    if line is None:
        return threshold
    odds = math.log(threshold / (1 - threshold)) if 0 < threshold < 1 else math.copysign(math.inf, threshold - 0.5)
    return (odds - line[1]) / line[0]

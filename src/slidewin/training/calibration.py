"""Turns margins into scores, from detections in images that a model did not learn from."""

import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

PRIOR = 6.0, 1.2  # The slope and offset that hold when there is little to go by.
_PRIOR_WEIGHT = 0.02, 0.3
_REACH = -0.8  # The margin down to which a threshold of 0.01 must go, so that it gives a whole curve.
_MIN_SLOPE = 1.5


def fit_line(margins: Floats, is_true: NDArray[np.bool_], weights: Floats) -> tuple[float, float]:
    """The slope and offset that make margins the log-odds of being true (Platt, 1999)."""
    from scipy.optimize import minimize

    signs = np.where(is_true, 1, -1)

    def loss(line: Floats) -> float:
        misfit = (weights * np.logaddexp(0, -signs * (line[0] * margins + line[1]))).sum()
        return float(misfit + (_PRIOR_WEIGHT * (line - PRIOR) ** 2).sum())

    slope, offset = minimize(loss, PRIOR, bounds=[(_MIN_SLOPE, None), (None, None)]).x.tolist()
    even = -offset / slope
    slope = max(min(slope, math.log(99) / max(even - _REACH, 1e-6)), _MIN_SLOPE)
    return slope, -slope * even


def best_threshold(scores: Floats, is_true: NDArray[np.bool_], weights: Floats, objects: float) -> float:
    """For true probabilities, F1 is highest at a threshold of half that F1 (Lipton and others, 2014)."""
    order = np.argsort(-scores, kind="stable")
    f1 = 2 * np.cumsum((weights * is_true)[order]) / (np.cumsum(weights[order]) + objects)
    return round(max(float(f1.max(initial=0)) / 2, 0.2), 2)

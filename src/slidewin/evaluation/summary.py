"""An evaluation as plain data, for JSON."""

import math
from typing import Any

import numpy as np

from slidewin.evaluation.figures import Evaluation

FORMAT, VERSION = "slidewin-evaluation", 1

FALSE_DETECTIONS = {"set": (0, 10, 100), "image": (0.01, 0.1, 1), "window": (1e-6, 1e-5, 1e-4)}
"""Where a summary gives the detection rate."""

_FIGURES = (
    *("objects", "ap50", "ap75", "ap", "true_detections", "false_detections", "precision", "recall", "f1"),
    *("best_f1", "best_threshold", "log_average_miss_rate", "count_error", "count_bias"),
)


def summarise(result: Evaluation) -> dict[str, Any]:
    """Every figure, and the curve where the detection rate rises. What is not defined is None."""
    curve = result.curve
    rises = np.diff(curve.true, prepend=0) > 0
    return {
        "format": FORMAT,
        "version": VERSION,
        "images": len(result.dataset),
        "windows": result.windows,
        "iou": result.iou,
        "threshold": _finite(result.threshold),
        **_figures(result),
        "rates": [{"false": false, "per": per, "rate": _finite(rate)} for per, false, rate in rates(result)],
        "by_class": {name: _figures(part) for name, part in result.by_class.items()},
        "by_size": {name: _figures(part) for name, part in result.by_size.items()},
        "curve": {name: getattr(curve, name)[rises].tolist() for name in ("thresholds", "true", "false")},
    }


def rates(result: Evaluation) -> list[tuple[str, float, float]]:
    """`(per, false detections, detection rate)` at each of `FALSE_DETECTIONS` that applies."""
    known = [per for per in FALSE_DETECTIONS if per != "window" or result.windows]
    return [(per, false, result.rate_at(false, per)) for per in known for false in FALSE_DETECTIONS[per]]


def _figures(result: Evaluation) -> dict[str, float | None]:
    return {name: _finite(getattr(result, name)) for name in _FIGURES} | {
        "ap_at_iou": _finite(result.ap_at(result.iou))
    }


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None

"""OpenCV 4.14's way of scanning with HOG. All its quirks are here.

- Each level is resized straight from the image, and padded with its mirror image.
- The image itself is scanned even if it is smaller than the window, which padding can make up for.
- Mean shift has a spread of 8 by 16 pixels at scale 1, whatever the window, and scores a peak by its density.
"""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from slidewin.core.source import ArraySource
from slidewin.core.threads import get_threads
from slidewin.detection.pyramid import Level, grid
from slidewin.detection.sweep import Plan, plan_sweep, sweep
from slidewin.features.hog import BORDER
from slidewin.models.hog_svm import HogSvm
from slidewin.opencv.grouping import Rects, group

Size = tuple[int, int]
Margins = NDArray[np.float64]


def scales(size: Size, window: Size, step: float, most: int) -> list[float]:
    found, scale = list[float](), 1.0
    while (
        len(found) < most and step > 1 and round(size[0] / scale) >= window[0] and round(size[1] / scale) >= window[1]
    ):
        found.append(scale)
        scale *= step
    return found or [1.0]


def raw_rects(
    planes: NDArray[np.uint8], svm: HogSvm, threshold: float, stride: Size, padding: Size, scales: list[float]
) -> tuple[Rects, Margins, Margins]:
    """`x, y, width, height`, the margin and the scale of each accepted window, in OpenCV's one-thread order."""
    plan = _plan(planes.shape, svm.window, math.gcd(*stride), padding, tuple(scales), get_threads())
    (found,) = sweep(ArraySource(planes), plan, [svm], threshold)
    corners = found.corners + BORDER
    kept = ((corners + padding) % stride == 0).all(axis=1)
    factors = np.take(scales, found.levels[kept])
    rects = np.column_stack([corners[kept], np.tile(svm.hog.window, (len(factors), 1))]) * factors[:, None]
    return np.rint(rects).astype(np.int32), found.scores[kept], factors


def merged(
    rects: Rects, margins: Margins, scales: Margins, least: float, window: Size | None, size: Size
) -> tuple[Rects, Margins]:
    """Grouped, or given the `window` by mean shift, and clipped to an image of `size`."""
    if window is None:
        rects, _, margins = group(rects, margins, int(least), precision=np.float64)
    else:
        rects, margins = _mean_shift(rects, margins, scales, least, window)
    low, high = rects[:, :2].clip(0, size), (rects[:, :2] + rects[:, 2:]).clip(0, size)
    inside = (high > low).all(axis=1)
    return np.hstack([low, high - low]).astype(np.int32)[inside], margins[inside]


@functools.lru_cache(maxsize=64)
def _plan(
    shape: tuple[int, ...], window: Size, stride: int, padding: Size, scales: tuple[float, ...], threads: int
) -> Plan:
    levels, border = [], (padding[0] + BORDER, padding[1] + BORDER)
    for scale in scales:
        size = round(shape[2] / scale), round(shape[1] / scale)
        counts = grid((size[0] + 2 * border[0], size[1] + 2 * border[1]), window, stride) if min(size) else (0, 0)
        levels.append(Level(scale, size, stride, (counts,), border, reflect=True))
    return plan_sweep(shape, levels, [window], threads)


def _mean_shift(rects: Rects, weights: Margins, scales: Margins, least: float, window: Size) -> tuple[Rects, Margins]:
    points = np.column_stack([np.rint(rects[:, :2] + rects[:, 2:] / 2), np.log(scales)])
    spreads = np.column_stack([8 * scales, 16 * scales, np.full(len(scales), math.log(1.3))])

    def pulls(point: Margins) -> Margins:
        return np.asarray(
            weights * np.exp(-(((points - point) / spreads) ** 2).sum(axis=1) / 2) / np.sqrt(spreads.sum(axis=1))
        )

    def distance(a: Margins, b: Margins) -> float:
        return float((((a - b) / (8 * np.exp(b[2]), 16 * np.exp(b[2]), math.log(1.3))) ** 2).sum())

    peaks: list[Margins] = []
    with np.errstate(all="ignore"):  # Margins below zero can cancel.
        for point in points:
            for step in range(101):
                before, pull = point, pulls(point)
                point = (pull @ (points / spreads)) / (pull @ (1 / spreads))
                if step and not distance(point, before) > 1e-5:
                    break
            if not any(distance(point, peak) < 1 for peak in peaks):
                peaks.append(point)
        densities = np.array([pulls(peak).sum() for peak in peaks])
    found = np.reshape(peaks, (-1, 3))[densities > least]
    sides = np.trunc(np.exp(found[:, 2:]) * window)
    return np.hstack([np.trunc(found[:, :2] - sides // 2), sides]).astype(np.int32), densities[densities > least]

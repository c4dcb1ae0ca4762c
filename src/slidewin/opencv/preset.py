"""OpenCV 4.14's way of scanning with a cascade. All its quirks are here.

- Scales are float32, and each level is resized straight from the image.
- The stride is 2 below scale 2, and 1 from there on.
- Rows are dealt to stripes by a division that can leave out a level's last row.
- If no level has a window between the smallest and the largest size, the nearest level is scanned.
- The window after one that the first stage rejects is skipped.
- Haar windows with a standard deviation of 10 or less are dropped.
"""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from slidewin.core import limits
from slidewin.core.errors import SlidewinError
from slidewin.core.source import ArraySource
from slidewin.core.threads import get_threads
from slidewin.detection.pyramid import Level, grid
from slidewin.detection.sweep import Plan, plan_sweep, sweep
from slidewin.models.cascade import Cascade
from slidewin.models.cascade_scorer import StageSums

Size = tuple[int, int]

_STRIPE_WIDTH = 32


def scorer_for(cascade: Cascade) -> StageSums:
    """A scorer that visits and accepts the windows that OpenCV does."""
    return StageSums(cascade, "", min_contrast=10.0, skip=True)


def raw_rects(
    grey: NDArray[np.uint8], scorer: StageSums, step: float, min_size: Size, max_size: Size
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """`x, y, width, height` and the last stage's sum of each accepted window, in OpenCV's one-thread order."""
    plan, scales = _plan(grey.shape[::-1], scorer.window, step, min_size, max_size, get_threads())
    (found,) = sweep(ArraySource(grey[None]), plan, [scorer], -math.inf)
    rects = np.empty((len(found.scores), 4), np.float32)
    rects[:, :2], rects[:, 2:] = found.corners, scorer.window
    return np.rint(rects * scales[found.levels, None]).astype(np.int32), found.scores


@functools.lru_cache(maxsize=64)
def _plan(
    size: Size, window: Size, step: float, min_size: Size, max_size: Size, threads: int
) -> tuple[Plan, NDArray[np.float32]]:
    scales = _scales(size, window, step, min_size, size if 0 in max_size else max_size)
    sizes = np.rint(np.array(size, np.float32) / scales[:, None]).astype(int).tolist()
    levels = []
    for scale, (width, height) in zip(scales.tolist(), sizes, strict=True):
        stride = 1 if scale >= 2 else 2
        columns, rows = grid((width, height), window, stride)
        stripes = max(math.ceil((sizes[0][0] + 1 - window[0]) / _STRIPE_WIDTH), 1)
        rows = min(rows, stripes * max(math.ceil((height + 1 - window[1]) // stride / stripes), 1))
        levels.append(Level(scale, (width, height), stride, ((columns, rows),)))
    return plan_sweep((1, size[1], size[0]), levels, [window], threads), scales


def _scales(size: Size, window: Size, step: float, min_size: Size, max_size: Size) -> NDArray[np.float32]:
    factors: list[float] = []
    factor = 1.0
    while round(window[0] * factor) <= size[0] and round(window[1] * factor) <= size[1]:
        if len(factors) == limits.MAX_LEVELS:
            raise SlidewinError(f"scaleFactor={step} makes more than {limits.MAX_LEVELS:,} levels; raise it")
        factors.append(factor)
        factor *= min(step, max(size))
    scales = np.array(factors, np.float32)
    windows = np.rint(np.array(window, np.float32) * scales[:, None]).astype(np.int64)
    wanted = ((windows >= min_size) & (windows <= max_size)).all(axis=1)
    if factors and not wanted.any():
        wanted[((windows - np.array(min_size, float)) ** 2).sum(axis=1).argmin()] = True
    return np.asarray(scales[wanted])

"""The search for one pattern: a scan at the coarsest level that it allows, and refinement level by level."""

import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.core import limits
from slidewin.core.errors import SlidewinError
from slidewin.core.source import ArraySource
from slidewin.detection.pyramid import Level, grid
from slidewin.detection.sweep import plan_sweep, sweep
from slidewin.matching.pattern import Pattern, Shrunk
from slidewin.matching.refining import ANGLE, LOG_SCALE, SCORE, Floats, Refiner, X, Y
from slidewin.models.correlation import Correlation, centred

_LEVEL_RATIO = math.sqrt(2)
_MOST_ENLARGED = 1.2  # A match is scored with the pattern shrunk so that the image need not be enlarged more than this.
_FEWEST_PIXELS, _FEWEST_FINAL_PIXELS = 100, 25  # Under the mask.
_LEAST_SHARE = 0.25  # Of the variance. With less, a level shows something else than the pattern.
_LEAST_CUT = 0.3  # A scan that had to accept less would drown in clutter.
_BOUND_FLOOR = 0.7  # Times the threshold. The worst case of `Shrunk.least` does not occur with fine patterns.
_SAFETY = 0.96
_PARTS = 2  # Of a scan. Rounding depends on the strips, so they must not depend on the threads.
_PADDING = 2  # Level pixels, for matches that touch the border.
_ROUGH, _FINE = 0.1, 0.02  # The precision of refinement, in a level's pixels.


class _Pass(NamedTuple):
    """One scan, for the scales that are scored with one level of the pattern."""

    scanned: int
    final: int
    log_scales: Floats
    angles: Floats
    scorers: list[Correlation]
    cut: float


class PatternSearch:
    """`bounds` has the lowest and highest log-scale, and then angle in radians."""

    def __init__(self, pattern: Pattern, bounds: Floats, exhaustive: bool) -> None:
        self._pattern, self._bounds, self._exhaustive = pattern, bounds, exhaustive
        self._is_round = bool(bounds[1, 1] - bounds[1, 0] >= 2 * math.pi - 1e-9)
        levels = (Shrunk(pattern, 2 ** (index / 2)) for index in itertools.count(1))
        usable = itertools.takewhile(lambda level: level.area >= _FEWEST_FINAL_PIXELS and level.share > 0.02, levels)
        self._levels = [Shrunk(pattern, 1), *usable]
        self._passes = functools.lru_cache(maxsize=4)(self._planned)
        self._tolerance = functools.cache(self._measured_tolerance)
        self._refiner = functools.cache(self._made_refiner)

    def run(self, source: ArraySource, threshold: float) -> Floats:
        """The candidates that score `threshold` or more. Several may be one match."""
        parts = [np.empty((0, 5))]
        for each in self._passes(threshold):
            candidates = self._scanned(source, each)
            for index in sorted({*range(each.scanned, each.final, -2), each.final}, reverse=True):
                candidates = self._distinct(candidates, index)
                least = threshold if index == each.final else self._least(index, threshold) * self._tolerance(index, 0)
                candidates = self._refiner(index).refined(
                    source, candidates, least, _FINE if index == each.final else _ROUGH
                )
            parts.append(candidates)
        return np.concatenate(parts)

    def _made_refiner(self, index: int) -> Refiner:
        return Refiner(
            self._levels[index], np.array([self._bounds[0], [-1e3, 1e3] if self._is_round else self._bounds[1]])
        )

    def _least(self, index: int, threshold: float) -> float:
        return (
            _SAFETY * max(self._levels[index].least(threshold), _BOUND_FLOOR * threshold)
            if threshold > 0
            else threshold
        )

    def _measured_tolerance(self, index: int, steps: float) -> float:
        """What the pattern itself scores at a level, when off by this share of each step of the search."""
        level, (scales, angles) = self._levels[index], np.diff(self._bounds)[:, 0]
        return max(level.tolerance(steps, steps * min(level.step, angles), steps * min(level.step, scales)), 0.05)

    def _planned(self, threshold: float) -> list[_Pass]:
        def cut(index: int) -> float:
            return self._least(index, threshold) * self._tolerance(index, 0.5)

        fit = [
            index
            for index, level in enumerate(self._levels)
            if level.area >= _FEWEST_PIXELS and level.share >= _LEAST_SHARE
        ]
        coarsest = 0 if self._exhaustive else next((index for index in fit[::-1] if cut(index) >= _LEAST_CUT), 0)
        (low, high), passes, ratio = self._bounds[0], list[_Pass](), math.log(_LEVEL_RATIO)
        finals = (
            np.floor((-math.log(_MOST_ENLARGED) - self._bounds[0]) / ratio + 1)
            .clip(0, len(self._levels) - 1)
            .astype(int)
        )
        for final in range(finals[1], finals[0] + 1):
            edge = -math.log(_MOST_ENLARGED) - final * ratio
            span = low if final == finals[0] else edge, high if final == finals[1] else edge + ratio
            level = self._levels[scanned := max(final, coarsest)]
            log_scales, angles = _spaced(span, level.step), _spaced(self._bounds[1], level.step)
            if len(log_scales) * len(angles) > limits.MAX_POSES:
                raise SlidewinError(
                    f"this template needs {len(log_scales):,} scales at {len(angles):,} angles, and the limit is "
                    f"{limits.MAX_POSES:,} in all; narrow the ranges"
                )
            earlier = next((each for each in passes if each.scanned == scanned), None)
            angles, scorers = (earlier.angles, earlier.scorers) if earlier else self._scorers(level, angles)
            passes.append(_Pass(scanned, final, log_scales, angles, scorers, cut(scanned)))
        return passes

    def _scorers(self, level: Shrunk, angles: Floats) -> tuple[Floats, list[Correlation]]:
        views = {angle: self._pattern.view(level.shrink, angle) for angle in angles.tolist()}
        views = {angle: view for angle, view in views.items() if view.mask.any() and centred(*view).any()}
        sides = np.array([view.mask.shape[::-1] for view in views.values()] or [(1, 1)])
        sizes = tuple(sides.min(axis=0).tolist()), tuple(sides.max(axis=0).tolist())
        return np.array(list(views)), [Correlation(*view, "", peaks=True, sizes=sizes) for view in views.values()]

    def _scanned(self, source: ArraySource, own: _Pass) -> Floats:
        windows, levels, planes = [scorer.window for scorer in own.scorers], [], source.octave(0)
        for scale in (np.exp(own.log_scales) * self._levels[own.scanned].shrink).tolist():
            size = max(round(source.size[0] / scale), 1), max(round(source.size[1] / scale), 1)
            if math.prod(size) > limits.MAX_LEVEL_PIXELS:
                raise SlidewinError("the lowest scale would enlarge the image past the limit; raise it")
            grids = tuple(grid((size[0] + 2 * _PADDING, size[1] + 2 * _PADDING), window, 1) for window in windows)
            levels.append(
                Level(scale, size, 1, grids, (_PADDING, _PADDING), max(math.floor(math.log2(scale) + 1e-9), 0))
            )
        steps, parts = np.divide(source.size, [level.size for level in levels]), [np.empty((0, 5))]
        found = sweep(ArraySource(planes), plan_sweep(planes.shape, levels, windows, _PARTS), own.scorers, own.cut)
        for hits, window, angle in zip(found, windows, own.angles, strict=True):
            centres = (hits.corners + np.divide(window, 2)) * steps[hits.levels]
            parts.append(
                np.column_stack([centres, own.log_scales[hits.levels], np.full(len(centres), angle), hits.scores])
            )
        return np.concatenate(parts)

    def _distinct(self, candidates: Floats, index: int) -> Floats:
        """The best of those that lie within about half a pixel and half a step of each other."""
        level, ranked = self._levels[index], candidates[np.argsort(-candidates[:, SCORE], kind="stable")]
        log_scales = np.rint(ranked[:, LOG_SCALE] / level.step * 2)
        pixels = level.shrink * np.exp(log_scales * level.step / 2)
        cells = [ranked[:, X] / pixels, ranked[:, Y] / pixels, log_scales, ranked[:, ANGLE] / level.step * 2]
        keys = np.floor(cells).astype(np.int64).T @ np.array([1, 2**19 + 21, 2**38 + 7, 2**50 + 55])
        return np.asarray(ranked[np.sort(np.unique(keys, return_index=True)[1])])


def _spaced(span: Any, step: float) -> NDArray[np.float64]:
    """The middles of the fewest equal parts of a range that are at most `step` wide."""
    low, high = map(float, span)
    count = max(math.ceil((high - low) / step), 1)
    return low + (np.arange(count) + 0.5) * (high - low) / count

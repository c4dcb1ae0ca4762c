"""Runs scorers over the levels of a pyramid, in strips, on all cores. No level is ever held whole."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.core.protocols import Scorer, Strips
from slidewin.core.resize import CUT, SLACK, resize_cuts, step_between
from slidewin.core.source import ArraySource
from slidewin.core.threads import borrowed, parallel_map
from slidewin.detection.pyramid import Level

_STRIP_HEIGHT = 256  # Neighbouring strips overlap by a window, so much lower ones would repeat much work.
_JOB_PIXELS = 600_000
_MIN_JOB_PIXELS = 50_000  # Less work than this does not pay for waking a thread.
_HEAD_START = 100_000  # The work that the calling thread does while the others wake.


class _Strip(NamedTuple):
    level: int
    first_row: int
    rows: int
    width: int
    height: int
    work: int


class _Job(NamedTuple):
    """Strips that one thread resizes and scores together."""

    cuts: list[tuple[int, NDArray[Any]]]
    """What to cut from each octave."""
    size: int
    widest: int
    grids: list[NDArray[np.int64]]
    """`Strips.grids` for each scorer."""
    first_strip: int


class Plan(NamedTuple):
    """How to sweep images of one shape. Making one takes longer than a small sweep, so keep it."""

    jobs: list[_Job]
    strips: NDArray[np.int64]
    """For each strip of each job: its level, its stride, and the level's x and y of its first window."""


class Windows(NamedTuple):
    """A scorer's hits, in the order of level, y and x."""

    levels: NDArray[np.int64]
    corners: NDArray[np.int64]
    """`(n, 2)`: x and y of the top left, in the level's pixels. They are negative in the padding."""
    scores: NDArray[np.float64]
    moves: NDArray[np.float64] | float = 0.0
    """See `MovedHits`."""


def plan_sweep(
    shape: tuple[int, ...],
    levels: Sequence[Level],
    windows: Sequence[tuple[int, int]],
    threads: int,
    origin: tuple[int, int] = (0, 0),
) -> Plan:
    """Cut the levels of a `(bands, h, w)` image into strips, and deal those into jobs of like size.

    `origin` is that of the source that will be swept.
    """
    share = sum(math.prod(level.size) for level in levels) / threads
    strips = [strip for index, level in enumerate(levels) for strip in _cut(index, level, windows, share)]
    pixels = sum(strip.width * strip.height for strip in strips)
    busy = min(threads, pixels // _MIN_JOB_PIXELS)
    count = min(max(busy, -(-pixels // (_JOB_PIXELS * threads)) * threads), len(strips))
    groups: list[list[_Strip]] = [[] for _ in range(count)]
    loads = np.where(np.arange(count), _HEAD_START, 0)
    for strip in sorted(strips, key=lambda strip: -strip.work):
        lightest = loads.argmin()
        groups[lightest].append(strip)
        loads[lightest] += strip.work
    jobs: list[_Job] = []
    table: list[tuple[int, ...]] = []
    for group in map(sorted, filter(None, groups)):
        jobs.append(_job(shape, levels, group, len(table), origin))
        for strip in group:
            level = levels[strip.level]
            table.append((strip.level, level.stride, *level.corner(strip.first_row)))
    return Plan(jobs, np.array(table, np.int64).reshape(-1, 4))


def sweep(source: ArraySource, plan: Plan, scorers: Sequence[Scorer], threshold: float) -> list[Windows]:
    """The hits of each scorer in a source of contiguous planes."""
    octaves = {octave: source.octave(octave) for job in plan.jobs for octave, _ in job.cuts}

    def run(job: _Job) -> list[tuple[NDArray[Any], ...]]:
        shared: dict[Any, Any] = {}
        with borrowed("strips", job.size + SLACK, np.uint8) as pixels:
            for octave, cuts in job.cuts:
                resize_cuts(octaves[octave], cuts, pixels, job.widest)
            hits = [
                scorer.score(Strips(pixels, source.bands, grids, shared), threshold)
                for scorer, grids in zip(scorers, job.grids, strict=True)
            ]
        return [(each[0] + (job.first_strip, 0, 0), *each[1:]) for each in hits]

    results = parallel_map(run, plan.jobs)
    return [_gather(plan, [result[index] for result in results]) for index in range(len(scorers))]


def _gather(plan: Plan, parts: list[tuple[NDArray[Any], ...]]) -> Windows:
    parts = [part for part in parts if len(part[1])]
    if not parts:
        return Windows(np.empty(0, np.int64), np.empty((0, 2), np.int64), np.empty(0))
    places, *columns = map(np.concatenate, zip(*parts, strict=True))
    strips = plan.strips[places[:, 0]]
    corners = strips[:, 2:] + places[:, 1:] * strips[:, 1:2]
    order = np.lexsort((corners[:, 0], corners[:, 1], strips[:, 0]))
    return Windows(strips[order, 0], corners[order], *(column[order] for column in columns))


def _cut(index: int, level: Level, windows: Sequence[tuple[int, int]], share: float) -> list[_Strip]:
    """A level's strips: low enough that none is more than a thread's `share` of the pixels."""
    used = [(grid, window) for grid, window in zip(level.grids, windows, strict=True) if min(grid) > 0]
    if not used:
        return []
    width = max((grid[0] - 1) * level.stride + window[0] for grid, window in used)
    columns, rows = max(grid[0] for grid, _ in used), max(grid[1] for grid, _ in used)
    tallest = max(window[1] for _, window in used)
    height = max(min(max(_STRIP_HEIGHT, 10 * tallest), share / width), 4 * tallest)
    count = min(math.ceil(rows * level.stride / height), rows)
    strips = []
    for first, stop in itertools.pairwise(rows * part // count for part in range(count + 1)):
        tall = (stop - first - 1) * level.stride + tallest
        strips.append(_Strip(index, first, stop - first, width, tall, width * tall + 8 * columns * (stop - first)))
    return strips


def _job(
    shape: tuple[int, ...], levels: Sequence[Level], strips: list[_Strip], first_strip: int, origin: tuple[int, int]
) -> _Job:
    bands, height, width = shape
    cuts: dict[int, list[tuple[float, ...]]] = {}
    grids = []
    start = 0
    for strip in strips:
        level = levels[strip.level]
        corner, halved = level.corner(strip.first_row), [side >> level.octave for side in origin]
        steps = [
            step_between(side / 2**level.octave, size) for side, size in zip((width, height), level.size, strict=True)
        ]
        cuts.setdefault(level.octave, []).append(
            (start, *corner, strip.width, strip.height, *level.size, level.reflect, *steps, *halved)
        )
        counts = [(columns, min(max(rows - strip.first_row, 0), strip.rows)) for columns, rows in level.grids]
        grids.append([(start, strip.width, strip.height, *count, level.stride) for count in counts])
        start += bands * strip.width * strip.height
    return _Job(
        [(octave, np.array(listed, CUT)) for octave, listed in cuts.items()],
        start,
        max(strip.width for strip in strips),
        [np.array(listed, np.int64) for listed in zip(*grids, strict=True)],
        first_strip,
    )

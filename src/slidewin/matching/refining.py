"""Moves, scales and turns a match until it correlates best, by inverse compositional Gauss-Newton steps."""

import math

import numpy as np
from numpy.typing import NDArray

from slidewin.core.jit import frozen, inline, kernel, routine
from slidewin.core.source import ArraySource
from slidewin.core.threads import parallel_map
from slidewin.core.vector import (
    LANES,
    Pointer,
    Vector,
    convert,
    gather,
    lane_sum,
    load,
    multiply_add,
    pointer,
    select,
    splat,
    store,
)
from slidewin.matching.pattern import Shrunk
from slidewin.models.correlation import centred

Floats = NDArray[np.float64]

X, Y, LOG_SCALE, ANGLE, SCORE = range(5)
"""The columns of candidates. The centre is in the image's pixels, and the angle in radians."""

_TERMS = 5  # The pattern, and how it changes with each of the four.
_STEPS = 12
_HOPE = 0.04  # How much more than its linear forecast a candidate may yet score.
_JOB_POINTS = 1_000_000


class Refiner:
    """For one level of a pattern. `bounds` has the lowest and highest log-scale, and then angle."""

    def __init__(self, level: Shrunk, bounds: Floats) -> None:
        (pixels, mask), (x, y) = level.view, level.points
        wider = level.pattern.sampled(level.shrink, 0, (mask.shape[1] + 2, mask.shape[0] + 2))[:-1].astype(np.float64)
        dx, dy = (
            (wider[:, 1:-1, 2:] - wider[:, 1:-1, :-2])[:, mask] / 2,
            (wider[:, 2:, 1:-1] - wider[:, :-2, 1:-1])[:, mask] / 2,
        )
        terms = np.array([centred(pixels, mask)[:, mask], dx, dy, dx * x + dy * y, dx * y - dy * x])
        terms[3:] *= (bounds[:, 1] > bounds[:, 0])[:, None, None]
        terms = (terms - terms.mean(axis=2, keepdims=True)) / np.linalg.norm(terms[0])
        gram = np.einsum("ibn,jbn->ij", terms, terms)
        self._solver = np.linalg.inv(gram + np.diag(1e-4 * np.diag(gram) + 1e-9))
        spare = -level.area % LANES  # The spare lanes have no terms, and a weight of 0.
        points = np.pad([x, y, np.ones_like(x)], [(0, 0), (0, spare)])
        self._points = np.ascontiguousarray(points, np.float32)
        blocks = np.pad(terms, [(0, 0), (0, 0), (0, spare)]).reshape(_TERMS, len(pixels), -1, LANES)
        self._terms = np.ascontiguousarray(blocks.transpose(1, 2, 0, 3), np.float32)
        self._level, self._bounds = level, bounds

    def refined(self, source: ArraySource, candidates: Floats, least: float, precision: float) -> Floats:
        """The candidates that come to score `least`, once their steps are under `precision` of the level's pixels."""
        level, candidates = self._level, candidates.copy()
        octaves = (
            np.floor((candidates[:, LOG_SCALE] + math.log(level.shrink)) / math.log(2) + 0.05).clip(min=0).astype(int)
        )
        size = max(_JOB_POINTS // level.area, 1)
        parts = [np.flatnonzero(octaves == octave) for octave in np.unique(octaves)]

        def run(rows: NDArray[np.int64]) -> None:
            octave, own = int(octaves[rows[0]]), candidates[rows]
            planes, radius = frozen(source.octave(octave)), 1 / level.step
            if min(planes.shape[1:]) < 2:
                own[:, SCORE] = 0
            else:
                settings = level.shrink, 0.5**octave, radius, least, precision, float(level.area)
                _refine(planes, self._points, self._terms, self._solver, self._bounds, settings, own)
            candidates[rows] = own

        parallel_map(run, [rows[first : first + size] for rows in parts for first in range(0, len(rows), size)])
        return np.asarray(candidates[candidates[:, SCORE] >= least])


@inline
def _clamped(values: Vector, high: float) -> Vector:
    return select(values < high, select(values >= 0, values, 0), high)


@inline
def _pair(plane: Pointer, offsets: Pointer, share: Vector) -> Vector:
    both = convert(gather(plane, offsets, np.uint16, LANES), np.int32)
    left = convert(both & 255, np.float32)
    return multiply_add(convert(both >> 8, np.float32) - left, share, left)


@routine
def _project(
    planes: NDArray[np.uint8],
    points: NDArray[np.float32],
    terms: NDArray[np.float32],
    frame: tuple[float, float, float, float],
    area: float,
    offsets: Pointer,
    products: Floats,
) -> float:
    """Write the products of the image under the pattern with the terms, and return its sum of squared deviations."""
    (bands, height, width), count, (middle_x, middle_y, cosine, sine) = planes.shape, points.shape[1], frame
    zero, spread = splat(np.float32(0), LANES), 0.0
    a = b = c = d = e = zero
    for band in range(bands):
        plane, own, total, square = (
            pointer(planes) + band * height * width,
            pointer(terms) + band * count * _TERMS,
            zero,
            zero,
        )
        # Counting from a pixel of the window keeps float32 precise on a nearly flat one.
        base = plane[int(min(max(middle_y, 0), height - 1)) * width + int(min(max(middle_x, 0), width - 1))]
        for first in range(0, count, LANES):
            u, v = load(pointer(points) + first, LANES), load(pointer(points) + (count + first), LANES)
            x, y = (
                _clamped(u * cosine + v * sine + middle_x, width - 1),
                _clamped(v * cosine - u * sine + middle_y, height - 1),
            )
            left, top = convert(x, np.int32), convert(y, np.int32)
            left, top = select(left < width - 2, left, width - 2), select(top < height - 2, top, height - 2)
            store(offsets, top * width + left)
            across = x - convert(left, np.float32)
            upper, lower = _pair(plane, offsets, across), _pair(plane + width, offsets, across)
            value = multiply_add(lower - upper, y - convert(top, np.float32), upper) - base
            value *= load(pointer(points) + (2 * count + first), LANES)
            total, square, block = total + value, multiply_add(value, value, square), own + first * _TERMS
            a, b = multiply_add(value, load(block, LANES), a), multiply_add(value, load(block + LANES, LANES), b)
            c = multiply_add(value, load(block + 2 * LANES, LANES), c)
            d = multiply_add(value, load(block + 3 * LANES, LANES), d)
            e = multiply_add(value, load(block + 4 * LANES, LANES), e)
        spread += np.float64(lane_sum(square)) - np.float64(lane_sum(total)) ** 2 / area
    products[0], products[1], products[2] = lane_sum(a), lane_sum(b), lane_sum(c)
    products[3], products[4] = lane_sum(d), lane_sum(e)
    return spread


@kernel
def _refine(
    planes: NDArray[np.uint8],
    points: NDArray[np.float32],
    terms: NDArray[np.float32],
    solver: Floats,
    bounds: Floats,
    settings: tuple[float, float, float, float, float, float],
    candidates: Floats,
) -> None:
    shrink, zoom, radius, least, precision, area = settings
    offsets, work = np.empty(LANES, np.int32), np.empty((4, _TERMS))
    products, shares, pose, move = work[0], work[1], work[2], work[3]
    for index in range(len(candidates)):
        best = candidates[index]
        best[SCORE] = -2
        for column in range(4):
            move[column] = 0
        for _ in range(_STEPS):
            for column in range(4):
                pose[column] = best[column] + move[column]
            for row in range(2):
                pose[LOG_SCALE + row] = min(max(pose[LOG_SCALE + row], bounds[row, 0]), bounds[row, 1])
            size = shrink * math.exp(pose[LOG_SCALE])
            cosine, sine = size * math.cos(pose[ANGLE]), size * math.sin(pose[ANGLE])
            frame = pose[X] * zoom - 0.5, pose[Y] * zoom - 0.5, cosine * zoom, sine * zoom
            spread = _project(planes, points, terms, frame, area, pointer(offsets), products)
            score = min(products[0] / math.sqrt(spread), 1.0) if spread >= 0.25 else 0.0
            if score > best[SCORE]:
                forecast = 0.0
                for row in range(_TERMS):
                    best[row], shares[row] = pose[row], 0
                    for column in range(_TERMS):
                        shares[row] += solver[row, column] * products[column]
                    forecast += shares[row] * products[row]
                best[SCORE] = score
                if score <= 0 or shares[0] <= 0 or 2 * math.sqrt(forecast / spread) - score + _HOPE < least:
                    break
                x, y = -shares[1] / shares[0], -shares[2] / shares[0]
                move[X], move[Y] = x * cosine + y * sine, y * cosine - x * sine
                move[LOG_SCALE], move[ANGLE] = -shares[3] / shares[0], -shares[4] / shares[0]
                kept = 1.0
            else:
                kept = 0.4
            length = math.sqrt((move[X] ** 2 + move[Y] ** 2) / size**2 + (move[2] ** 2 + move[3] ** 2) * radius**2)
            if length * kept < precision:
                break
            for column in range(4):
                move[column] *= min(kept, 1.5 / length)

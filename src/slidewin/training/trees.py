"""Grows one oblivious tree after another over a fixed set of samples."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.core.jit import kernel
from slidewin.core.threads import parallel_map
from slidewin.core.vector import pointer
from slidewin.models.forest import Forest
from slidewin.training import splits
from slidewin.training.pools import Pool
from slidewin.training.splits import Floats

LeafRule = Callable[[NDArray[np.float64], NDArray[np.float64]], NDArray[np.float64]]
"""Gives leaves from -1 to 1 for their sums of gradients and of weights."""

_CHUNK = 64  # Features that are evaluated and quantised at a time.
_TILE = 64
_KEPT = 0.3  # The share of the candidates, the most useful, that stay when the rest are drawn again.


class Search(NamedTuple):
    """How hard to look for each tree."""

    depth: int
    samples: int
    """About how many, drawn by weight, the search sees."""
    candidates: int
    """The features in the table."""
    tried: int
    """Of those, how many each level tries."""
    batch: int
    """The trees that share one draw of samples and candidates. The first trees, which matter most, share less."""


class Tree(NamedTuple):
    taps: NDArray[np.int16]
    thresholds: Floats
    leaves: NDArray[np.int8]


def forest_of(trees: Sequence[Tree], stages: NDArray[np.int32], marks: Any) -> Forest:
    taps, thresholds, leaves = map(np.stack, zip(*trees, strict=True))
    marks = np.broadcast_to(np.clip(marks, -(2**15), 2**15 - 1), (len(stages), leaves.shape[1]))
    return Forest(taps, thresholds, leaves, stages, marks.astype(np.int16))


def by_value(rows: NDArray[np.uint8], chosen: NDArray[np.int64]) -> NDArray[np.int8]:
    """The chosen rows transposed, so that one value of all samples is contiguous."""
    values = np.empty((rows.shape[1], len(chosen)), np.int8)
    firsts = range(0, len(chosen), step := 64 * _TILE)
    parallel_map(lambda first: _transpose(rows.view(np.int8), chosen[first : first + step], first, values), firsts)
    return values


def leaf_numbers(
    values: NDArray[np.int8], pool: Pool, taps: NDArray[np.int16], thresholds: Floats
) -> NDArray[np.int32]:
    """The leaf of one tree that each sample reaches."""
    numbers = np.zeros(values.shape[1], np.int32)
    _descend(values, pool.places(taps), thresholds, numbers)
    return numbers


class Grower:
    """Fits trees to gradients. Each sample, a column of `values`, belongs to one of the trees' `outputs`."""

    def __init__(
        self, values: NDArray[np.int8], outputs: NDArray[np.int32], pool: Pool, search: Search, rng: np.random.Generator
    ) -> None:
        self._values, self._outputs, self._pool, self._search, self._rng = values, outputs, pool, search, rng
        self._count, self._grown, self._due = int(outputs.max()) + 1, 0, 0
        self._taps, self._gains = pool.draw(0, rng), np.empty(0, np.float32)

    def grow(
        self, gradients: Floats, weights: Floats, criterion: int, damping: float, rule: LeafRule
    ) -> tuple[Tree, NDArray[np.int8]]:
        """The next tree, and the leaf that it gives each sample. The weights add up to about 1."""
        search = self._search
        if self._grown >= self._due:
            self._draw(np.maximum(weights, np.abs(gradients)))
        terms = np.stack([gradients[self._seen], weights[self._seen]], axis=1) * self._stands_for
        groups, chosen, thresholds = self._outputs[self._seen] * 8, [], []
        for level in range(search.depth):
            tried = self._rng.permutation(len(self._taps))[: search.tried * (4 if self._grown < 16 else 1)]
            gains, cuts = splits.best_splits(self._table, tried, groups, terms, self._count, criterion, damping)
            feature, cut = tried[gains.argmax()], cuts[gains.argmax()]
            self._gains[tried] = np.maximum(self._gains[tried], (gains - gains.min()) / (np.ptp(gains) + 1e-30))
            groups = groups + ((self._table[feature] > cut).astype(np.int32) << level) * (level < 3)
            chosen.append(feature)
            thresholds.append(self._scales[feature, 0] + (cut + 1) * self._scales[feature, 1])
        taps, limits, size = self._taps[chosen], np.array(thresholds, np.float32), 2**search.depth
        places = leaf_numbers(self._values, self._pool, taps, limits) + self._outputs * size
        sums = np.zeros((self._count * size, 2))
        _add_up(places, gradients, weights, sums)
        leaves = np.rint(rule(*sums.T).clip(-1, 1) * 127).astype(np.int8)
        self._grown += 1
        return Tree(taps, limits, leaves.reshape(self._count, size)), leaves.take(places)

    def _draw(self, weights: Floats) -> None:
        """Choose samples and candidates, and quantise the one for the other.

        Heavy samples are all taken. A light one is taken by chance and then stands for others, which trims by weight
        without a bias.
        """
        search, rng = self._search, self._rng
        chances = weights * (search.samples / weights.sum())
        for _ in range(3):
            chances = np.minimum(chances, 1)
            chances *= min(search.samples / chances.sum(), 8)
        self._seen = np.flatnonzero(rng.random(len(chances), np.float32) < chances)
        self._seen = np.resize(self._seen, -(-len(self._seen) // 16) * 16)
        self._stands_for = 1 / np.minimum(chances[self._seen, None], 1)
        kept = self._taps[np.argsort(-self._gains, kind="stable")[: int(_KEPT * search.candidates)]]
        self._taps = np.concatenate([kept, self._pool.draw(search.candidates - len(kept), rng)])
        self._gains, places = np.zeros(len(self._taps), np.float32), self._pool.places(self._taps)
        self._table = np.empty((len(places), len(self._seen)), np.uint8)
        self._scales = np.empty((len(places), 2), np.float32)

        def fill(first: int) -> None:
            part = slice(first, first + _CHUNK)
            features = np.empty(self._table[part].shape, np.float32)
            _evaluate(self._values, places[part], self._seen, features)
            splits.quantise(features, self._table[part], self._scales[part])

        parallel_map(fill, range(0, len(places), _CHUNK))
        self._due = self._grown + min(max(self._grown // 2, 1), search.batch)


@kernel
def _transpose(rows: NDArray[np.int8], chosen: NDArray[np.int64], first: int, values: NDArray[np.int8]) -> None:
    length, count = values.shape
    for start in range(0, len(chosen), _TILE):
        size = min(_TILE, len(chosen) - start)
        for place in range(length):
            source, target = pointer(rows) + place, pointer(values) + (place * count + first + start)
            for index in range(size):
                target[index] = source[pointer(chosen)[start + index] * length]


@kernel
def _evaluate(values: NDArray[np.int8], places: NDArray[np.int64], seen: NDArray[np.int64], features: Floats) -> None:
    for feature in range(len(places)):
        a, b = values[places[feature, 0]], values[places[feature, 1]]
        for index in range(len(seen)):
            sample = pointer(seen)[index]
            features[feature, index] = pointer(a)[sample] - pointer(b)[sample]


@kernel
def _descend(
    values: NDArray[np.int8], places: NDArray[np.int64], thresholds: Floats, numbers: NDArray[np.int32]
) -> None:
    for level in range(len(places)):
        a, b, threshold = values[places[level, 0]], values[places[level, 1]], thresholds[level]
        for sample in range(len(numbers)):
            numbers[sample] = 2 * numbers[sample] + (np.float32(np.int32(a[sample] - b[sample])) > threshold)


@kernel
def _add_up(places: NDArray[np.int32], gradients: Floats, weights: Floats, sums: NDArray[np.float64]) -> None:
    for sample in range(len(places)):
        own = pointer(sums) + 2 * places[sample]
        own[0] += gradients[sample]
        own[1] += weights[sample]

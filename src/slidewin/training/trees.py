"""Grows one oblivious tree after another over a fixed set of samples."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.core.jit import kernel
from slidewin.core.threads import parallel_map
from slidewin.core.vector import pointer
from slidewin.features.planes import BLOCK
from slidewin.models.forest import Forest
from slidewin.models.nodes import SUBSET_BYTES, is_pattern
from slidewin.training import splits
from slidewin.training.pools import Pool
from slidewin.training.splits import Floats

LeafRule = Callable[[NDArray[np.float64], NDArray[np.float64]], NDArray[np.float64]]
"""Gives leaves from -1 to 1 for their sums of gradients and of weights."""

_CHUNK = 64  # Features that are evaluated and quantised at a time.
_TILE = 64
_KEPT = 0.3  # The share of the candidates, the most useful, that stay when the rest are drawn again.
_FIRST_TREES = 16  # They decide the speed, so they try four times as many features.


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
    """The trees that share one draw of samples and candidates. The first trees share less."""


class Tree(NamedTuple):
    """One row of a `Forest`'s arrays."""

    taps: NDArray[np.int16]
    thresholds: Floats
    subsets: NDArray[np.uint8]
    leaves: NDArray[np.int8]


def forest_of(trees: Sequence[Tree], stages: NDArray[np.int32], marks: Any) -> Forest:
    taps, thresholds, subsets, leaves = map(np.stack, zip(*trees, strict=True))
    marks = np.broadcast_to(np.clip(marks, -(2**15), 2**15 - 1), (len(stages), leaves.shape[1]))
    return Forest(taps, thresholds, subsets, leaves, stages, marks.astype(np.int16))


def trees_of(forest: Forest) -> list[Tree]:
    return list(map(Tree._make, zip(forest.taps, forest.thresholds, forest.subsets, forest.leaves, strict=True)))


def by_value(pool: Pool, parts: Sequence[tuple[NDArray[np.uint8], NDArray[np.int64]]]) -> NDArray[Any]:
    """Some chosen rows of each part, transposed, so that one value of all samples is contiguous."""
    starts = np.cumsum([0, *(len(chosen) for _, chosen in parts)])
    length = pool.row_bytes // np.dtype(dtype := pool.planes.dtype).itemsize
    values, step = np.zeros((length, -(-starts[-1] // BLOCK) * BLOCK), dtype), 64 * _TILE
    jobs = [
        (rows.view(dtype), chosen[first : first + step], start + first, values)
        for (rows, chosen), start in zip(parts, starts, strict=False)
        for first in range(0, len(chosen), step)
    ]
    parallel_map(lambda job: _transpose(*job), jobs)
    return values


def leaf_numbers(values: NDArray[Any], pool: Pool, tree: Tree) -> NDArray[np.uint8]:
    """The leaf that each column of `values` reaches."""
    numbers = np.zeros(values.shape[1], np.uint8)
    for level, feature in enumerate(pool.evaluate(tree.taps, values)):
        numbers += numbers
        if is_pattern(tree.taps[level]):
            numbers += np.unpackbits(tree.subsets[level], bitorder="little").take(feature.astype(np.uint8))
        else:
            numbers += feature > tree.thresholds[level]
    return numbers


class Grower:
    """Fits trees to gradients. Each sample, a column of `values`, belongs to one of the trees' `outputs`."""

    def __init__(
        self, values: NDArray[Any], outputs: NDArray[np.int32], pool: Pool, search: Search, rng: np.random.Generator
    ) -> None:
        self.outputs, self.search = outputs, search
        self._values, self._pool, self._rng, self._count, self._grown = values, pool, rng, int(outputs.max()) + 1, 0
        self._taps, self._gains = pool.draw(1, rng)[0][:0], np.empty(0, np.float32)
        self.restart()

    def restart(self) -> None:
        """Expect the weights to change fast again."""
        self._since = self._due = 0

    def grow(
        self, gradients: Floats, weights: Floats, criterion: int, damping: float, rule: LeafRule
    ) -> tuple[Tree, NDArray[np.int8]]:
        """The next tree, and the leaf that it gives each sample. The weights add up to about 1."""
        search, size = self.search, 2**self.search.depth
        if is_due := self._since >= self._due:
            self._draw_samples(np.maximum(weights, np.abs(gradients)))
        terms = np.stack([gradients[self._seen], weights[self._seen]], axis=1) * self._stands_for
        if is_due:
            self._draw_features(terms)
        groups, chosen, cuts = self.outputs[self._seen] * 8, [], []
        for level in range(search.depth):
            tried = self._rng.permutation(len(self._taps))[: search.tried * (4 if self._grown < _FIRST_TREES else 1)]
            gains, best_cuts = splits.best_splits(self._table, tried, groups, terms, self._count, criterion, damping)
            chosen.append(tried[gains.argmax()])
            cuts.append(best_cuts[gains.argmax()])
            self._gains[tried] = np.maximum(self._gains[tried], (gains - gains.min()) / (np.ptp(gains) + 1e-30))
            groups = groups + ((self._table[chosen[-1]] > cuts[-1]).astype(np.int32) << level)
        thresholds = self._scales[chosen, 0] + (np.array(cuts, np.float32) + 1) * self._scales[chosen, 1]
        subsets = np.packbits(self._ranks[chosen] > np.array(cuts)[:, None], axis=1, bitorder="little")
        tree = Tree(self._taps[chosen], thresholds, subsets, np.empty(0, np.int8))
        places = leaf_numbers(self._values, self._pool, tree)[: len(weights)] + self.outputs * size
        sums = np.zeros((self._count * size, 2))
        _add_up(places, gradients, weights, sums)
        leaves = np.rint(rule(*sums.T).clip(-1, 1) * 127).astype(np.int8)
        self._grown, self._since = self._grown + 1, self._since + 1
        return tree._replace(leaves=leaves.reshape(self._count, size)), leaves.take(places)

    def _draw_samples(self, weights: Floats) -> None:
        """Heavy samples are all taken. A light one is taken by chance and then stands for others, which trims by weight
        without a bias."""
        chances = weights * (self.search.samples / weights.sum())
        for _ in range(3):
            chances = np.minimum(chances, 1)
            chances *= min(self.search.samples / chances.sum(), 8)
        seen = np.flatnonzero(self._rng.random(len(chances), np.float32) < chances)
        # Interleaved, so that the first few are as good a sample as any.
        self._seen = np.resize(seen, -(-len(seen) // BLOCK) * BLOCK).reshape(-1, 4).T.ravel()
        self._stands_for = 1 / np.minimum(chances[self._seen, None], 1)
        self._due = self._since + min(max(self._since // 2, 1), self.search.batch)

    def _draw_features(self, terms: Floats) -> None:
        """Choose the candidates, and quantise them for the chosen samples."""
        pool, seen = self._pool, self._seen
        kept = self._taps[np.argsort(-self._gains, kind="stable")[: int(_KEPT * self.search.candidates)]]
        fresh, unfitted = pool.draw(self.search.candidates - len(kept), self._rng)
        values = np.empty((len(self._values), len(seen)), self._values.dtype)
        needed = np.unique(pool.places(np.concatenate([kept, fresh])))
        parallel_map(lambda places: _gather(self._values, places, seen, values), np.array_split(needed, 4))
        if unfitted.any():
            fresh[unfitted] = pool.fit_weights(fresh[unfitted], values, terms)
        self._taps = np.concatenate([kept, fresh])
        count, patterns = len(self._taps), is_pattern(self._taps)
        self._gains, self._scales = np.zeros(count, np.float32), np.empty((count, 2), np.float32)
        self._table = np.empty((count, len(seen)), np.uint8)
        self._ranks = np.zeros((count, 0 if pool.planes.is_narrow else 8 * SUBSET_BYTES), np.uint8)

        def fill(first: int) -> None:
            part = slice(first, first + _CHUNK)
            features = pool.evaluate(self._taps[part], values)
            splits.quantise(features, self._table[part], self._scales[part])
            if patterns[part].any():
                splits.rank_patterns(
                    features, np.flatnonzero(patterns[part]), terms, self._table[part], self._ranks[part]
                )

        parallel_map(fill, range(0, count, _CHUNK))


@kernel
def _transpose(rows: NDArray[Any], chosen: NDArray[np.int64], first: int, values: NDArray[Any]) -> None:
    length, count = values.shape
    for start in range(0, len(chosen), _TILE):
        size = min(_TILE, len(chosen) - start)
        for place in range(length):
            source, target = pointer(rows) + place, pointer(values) + (place * count + first + start)
            for index in range(size):
                target[index] = source[pointer(chosen)[start + index] * length]


@kernel
def _gather(values: NDArray[Any], places: NDArray[np.int64], seen: NDArray[np.int64], chosen: NDArray[Any]) -> None:
    for place in places:
        source, target = pointer(values) + place * values.shape[1], pointer(chosen) + place * len(seen)
        for index in range(len(seen)):
            target[index] = source[pointer(seen)[index]]


@kernel
def _add_up(places: NDArray[np.int32], gradients: Floats, weights: Floats, sums: NDArray[np.float64]) -> None:
    for sample in range(len(places)):
        own = pointer(sums) + 2 * places[sample]
        own[0] += gradients[sample]
        own[1] += weights[sample]

"""The one split search: histograms of quantised features, in threads."""

import itertools

import numpy as np
from numpy.typing import NDArray

from slidewin.core.jit import inline, kernel
from slidewin.core.threads import get_threads, parallel_map
from slidewin.core.vector import LANES, Pointer, Vector, lane_sum, load, pointer, select, shuffler, splat, sqrt, store

Floats = NDArray[np.float32]

BINS = 32
SQUARES, ROOTS, ERRORS = range(3)
"""What a split should lessen: the weighted squares of Newton's step, Schapire and Singer's Z, or the errors."""

_SPREAD = 2.5  # The bins cover this many standard deviations on each side of the mean.
_GROUPS = LANES // 2  # The leaves before the last level.
_AT_ONCE = 4  # Features whose histograms are filled together, so that no addition waits for the last.
_MIN_JOB = 150_000  # Fewer additions than this do not pay for waking a thread.

_gradients, _weights = shuffler(range(0, LANES, 2)), shuffler(range(1, LANES, 2))


@kernel
def quantise(values: Floats, bins: NDArray[np.uint8], scales: Floats) -> None:
    """Bin each row of `values`. A row of `scales` gets the low end of the first bin, and the width of a bin."""
    count = values.shape[1]
    for feature in range(len(values)):
        row, target = pointer(values) + feature * count, pointer(bins) + feature * count
        total = square = splat(np.float32(0), LANES)
        for index in range(0, count - LANES + 1, LANES):
            part = load(row + index, LANES)
            total, square = total + part, square + part * part
        mean = lane_sum(total) / count
        variance = lane_sum(square) / count - mean * mean
        reach = _SPREAD * (variance if variance > 1e-24 else 1e-24) ** 0.5
        low, gain = np.float32(mean - reach), np.float32(BINS / 2 / reach)
        scales[feature, 0], scales[feature, 1] = low, 1 / gain
        for index in range(count):
            place = (row[index] - low) * gain
            place = place if place > np.float32(0) else np.float32(0)
            target[index] = np.int32(place if place < np.float32(BINS - 1) else np.float32(BINS - 1))


@kernel
def rank_patterns(
    codes: Floats, rows: NDArray[np.int64], terms: Floats, bins: NDArray[np.uint8], ranks: NDArray[np.uint8]
) -> None:
    """Bin these rows of patterns by how the samples with each pattern pull, so that a threshold makes a subset."""
    sums, damping = np.empty((256, 2), np.float32), terms[:, 1].sum() / 512
    for row in rows:
        sums[:] = 0
        for sample in range(len(terms)):
            _add(pointer(sums) + 2 * np.int64(codes[row, sample]), load(pointer(terms) + 2 * sample, 2))
        for code in range(256):
            ranks[row, code] = min(max((1 + sums[code, 0] / (sums[code, 1] + damping)) * (BINS / 2), 0), BINS - 1)
        for sample in range(len(terms)):
            bins[row, sample] = ranks[row, np.uint8(codes[row, sample])]


def best_splits(
    table: NDArray[np.uint8],
    features: NDArray[np.int64],
    groups: NDArray[np.int32],
    terms: Floats,
    outputs: int,
    criterion: int,
    damping: float,
) -> tuple[Floats, NDArray[np.int32]]:
    """For each of these rows of a `(features, samples)` table: the best gain, and the last bin on the low side.

    The one threshold splits every leaf that there is so far. A sample's group is `8 * output + leaf`, and its
    `terms` are its gradient and its weight. `damping` is added to each side's weight.
    """
    padded = np.resize(features, -(-len(features) // _AT_ONCE) * _AT_ONCE)
    gains, cuts = np.empty(len(padded), np.float32), np.empty(len(padded), np.int32)
    slots = ((groups >> 3) * (BINS * LANES) + (groups & 7) * 2).astype(np.int32)
    jobs = max(min(get_threads(), len(features) * len(groups) // _MIN_JOB), 1)
    bounds = [len(padded) // _AT_ONCE * job // jobs * _AT_ONCE for job in range(jobs + 1)]

    def search(part: slice) -> None:
        sums = np.empty((_AT_ONCE, outputs * BINS * LANES), np.float32)
        _search(table, padded[part], slots, terms, criterion, np.float32(damping), sums, gains[part], cuts[part])

    parallel_map(search, list(itertools.starmap(slice, itertools.pairwise(bounds))))
    return gains[: len(features)], cuts[: len(features)]


@inline
def _add(target: Pointer, terms: Vector) -> None:
    store(target, load(target, 2) + terms)


@inline
def _worth(sums: Vector, criterion: int, damping: np.float32) -> Vector:
    gradient, weight = _gradients(sums, sums), _weights(sums, sums)
    if criterion == SQUARES:
        return gradient * gradient / (weight + damping)
    if criterion == ERRORS:
        return sqrt(gradient * gradient)
    product = (weight + damping) * (weight + damping) - gradient * gradient
    return weight + damping - sqrt(select(product >= 0, product, 0))


@kernel
def _search(
    table: NDArray[np.uint8],
    features: NDArray[np.int64],
    slots: NDArray[np.int32],
    terms: Floats,
    criterion: int,
    damping: np.float32,
    sums: Floats,
    gains: Floats,
    cuts: NDArray[np.int32],
) -> None:
    count, size = table.shape[1], sums.shape[1]
    for first in range(0, len(features), _AT_ONCE):
        for index in range(0, _AT_ONCE * size, LANES):
            store(pointer(sums) + index, splat(np.float32(0), LANES))
        a, b = pointer(table) + features[first] * count, pointer(table) + features[first + 1] * count
        c, d = pointer(table) + features[first + 2] * count, pointer(table) + features[first + 3] * count
        for sample in range(count):
            own, slot = load(pointer(terms) + 2 * sample, 2), pointer(sums) + pointer(slots)[sample]
            _add(slot + a[sample] * LANES, own)
            _add(slot + (b[sample] * LANES + size), own)
            _add(slot + (c[sample] * LANES + 2 * size), own)
            _add(slot + (d[sample] * LANES + 3 * size), own)
        for index in range(_AT_ONCE):
            histogram, best, best_cut = pointer(sums) + index * size, np.float32(-1), 0
            for start in range(0, size, BINS * LANES):
                running = splat(np.float32(0), LANES)
                for place in range(start, start + BINS * LANES, LANES):
                    running += load(histogram + place, LANES)
                    store(histogram + place, running)
            for cut in range(BINS - 1):
                worth = splat(np.float32(0), _GROUPS)
                for start in range(0, size, BINS * LANES):
                    low = load(histogram + (start + cut * LANES), LANES)
                    high = load(histogram + (start + (BINS - 1) * LANES), LANES) - low
                    worth += _worth(low, criterion, damping) + _worth(high, criterion, damping)
                gain = lane_sum(worth)
                if gain > best:
                    best, best_cut = gain, cut
            gains[first + index], cuts[first + index] = best, best_cut

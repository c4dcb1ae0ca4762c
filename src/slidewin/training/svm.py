"""Fits support vector machines to descriptors that are stored as bytes."""

import numpy as np
from numpy.typing import NDArray

from slidewin.core.jit import frozen, inline, kernel
from slidewin.core.vector import LANES, Pointer, Vector, convert, load, multiply_add, pointer, splat, store
from slidewin.models.hog_svm import Rbf

Floats = NDArray[np.float32]

UNIT = 1 / 255
"""What one step of a stored descriptor is worth."""

_MAX_EPOCHS = 200
_TOLERANCE = 0.05  # On the margin.
_RBF_COST = 5.0


def fit_linear(
    rows: NDArray[np.uint8], used: NDArray[np.int64], signs: Floats, costs: Floats, seed: int
) -> tuple[Floats, float]:
    """The weights and bias that minimise `|w|²/2 + sum(cost * hinge loss)` over the `used` rows.

    This is dual coordinate descent (Hsieh and others, 2008), as in LIBLINEAR, which would need sixteen times
    the memory. Rows must be a multiple of `LANES` long. They are centred first, so the bias is barely held back.
    """
    weights, alphas = np.zeros(rows.shape[1] + 1, np.float32), np.zeros(len(rows))
    mean = (rows[used[:: max(len(used) // 2000, 1)]].mean(axis=0) * UNIT).astype(np.float32)
    rng, active, gaps = np.random.default_rng(seed), used, np.zeros(len(rows))
    for _ in range(_MAX_EPOCHS):
        worst = _epoch(frozen(rows), rng.permutation(active), mean, signs, costs, alphas, weights, gaps)
        if worst < _TOLERANCE and len(active) == len(used):
            break
        # Rows far beyond the margin sit out until the others have settled.
        active = used if worst < _TOLERANCE else active[(alphas[active] > 0) | (gaps[active] < 0.5)]
    return weights[:-1], float(weights[-1] - (weights[:-1].astype(np.float64) * mean).sum())


def fit_rbf(descriptors: Floats, signs: Floats) -> Rbf:
    """A machine with a Gaussian kernel as wide as the descriptors' spread."""
    from sklearn.svm import SVC

    gamma = 1 / float(descriptors.var(axis=0).sum() * 2 + 1e-9)
    squares = (descriptors**2).sum(axis=1)
    kernel = np.exp(-gamma * (squares[:, None] + squares - 2 * (descriptors @ descriptors.T)))
    machine = SVC(C=_RBF_COST, kernel="precomputed").fit(kernel, signs)
    vectors = descriptors[machine.support_].astype(np.float16)
    return Rbf(vectors, machine.dual_coef_[0].astype(np.float32), float(machine.intercept_[0]), gamma)


@inline
def _centred(row: Pointer, mean: Pointer, start: int) -> Vector:
    return convert(convert(load(row + start, LANES), np.int32), np.float32) * UNIT - load(mean + start, LANES)


@inline
def _total(vector: Vector, spare: Pointer) -> float:
    store(spare, vector)
    total = 0.0
    for lane in range(LANES):
        total += spare[lane]
    return total


@kernel
def _epoch(
    rows: NDArray[np.uint8],
    order: NDArray[np.int64],
    means: Floats,
    signs: Floats,
    costs: Floats,
    alphas: NDArray[np.float64],
    all_weights: Floats,
    gaps: NDArray[np.float64],
) -> float:
    """One step for each row. Returns the most that any row broke its optimality condition by."""
    length, mean, weights, worst = rows.shape[1], pointer(means), pointer(all_weights), 0.0
    lanes = np.empty(LANES, np.float32)
    for index in order:
        row = pointer(rows) + index * length
        dot = square = splat(np.float32(0), LANES)
        for start in range(0, length, LANES):
            value = _centred(row, mean, start)
            dot, square = multiply_add(value, load(weights + start, LANES), dot), multiply_add(value, value, square)
        gaps[index] = gap = signs[index] * (_total(dot, pointer(lanes)) + weights[length]) - 1
        alpha = min(max(alphas[index] - gap / (_total(square, pointer(lanes)) + 1), 0.0), costs[index])
        if alpha != alphas[index]:
            step, alphas[index], worst = (alpha - alphas[index]) * signs[index], alpha, max(worst, abs(gap))
            for start in range(0, length, LANES):
                store(weights + start, multiply_add(_centred(row, mean, start), step, load(weights + start, LANES)))
            weights[length] += step
    lanes[0] = 0  # Keeps the array alive to here.
    return worst

"""Learns to move a window's box onto its object, by least-squares boosting with the trees that also find it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from slidewin.models.boosted import MOVE_UNIT
from slidewin.models.forest import LOWEST, Forest, chain
from slidewin.training import splits
from slidewin.training.learner import Samples
from slidewin.training.pools import Pool
from slidewin.training.trees import Grower, Search, by_value, forest_of

_TREES = 96
_SAMPLES = 6000
_RATE = 0.2
_DAMPING = 1e-3


def fit_mover(
    parts: Sequence[tuple[Samples, NDArray[np.int64]]], pool: Pool, depth: int, rng: np.random.Generator
) -> Forest:
    """Trees with an output for each side of the box, from the objects among some rows of each part."""
    chosen = [
        (own, np.sort(rng.permutation(rows[own.is_object[rows]])[: _SAMPLES // len(parts)])) for own, rows in parts
    ]
    moves = np.concatenate([own.moves[rows] for own, rows in chosen])
    left = (moves / np.array(pool.planes.window(pool.cells) * 2) / MOVE_UNIT / 127).T.ravel()
    values, sides = by_value(pool, [(own.rows, rows) for own, rows in chosen] * 4), np.arange(4, dtype=np.int32)
    grower = Grower(values, np.repeat(sides, len(moves)), pool, Search(depth, 4096, 512, 128, 16), rng)
    weights, trees = np.full(len(left), 1 / len(left), np.float32), []
    for _ in range(_TREES):
        gradients = (left * weights).astype(np.float32)
        tree, leaves = grower.grow(
            gradients, weights, splits.SQUARES, _DAMPING, lambda g, h: _RATE * g / (h + _DAMPING)
        )
        left -= leaves / 127
        trees.append(tree)
    return forest_of(trees, chain([_TREES]), LOWEST)

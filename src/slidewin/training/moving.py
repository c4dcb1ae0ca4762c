"""Learns to move a window's box onto its object, by least-squares boosting with the trees that also find it."""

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


def fit_mover(samples: Samples, used: NDArray[np.int64], pool: Pool, depth: int, rng: np.random.Generator) -> Forest:
    """Trees with an output for each side of the box."""
    chosen = np.sort(rng.permutation(used[samples.is_object[used]])[:_SAMPLES])
    left = (samples.moves[chosen] / np.array(pool.planes.window(pool.cells) * 2) / MOVE_UNIT / 127).T.ravel()
    sides = np.repeat(np.arange(4, dtype=np.int32), len(chosen))
    grower = Grower(np.tile(by_value(samples.rows, chosen), 4), sides, pool, Search(depth, 4096, 512, 128, 16), rng)
    weights, trees = np.full(len(left), 1 / len(left), np.float32), []
    for _ in range(_TREES):
        gradients = (left * weights).astype(np.float32)
        tree, leaves = grower.grow(
            gradients, weights, splits.SQUARES, _DAMPING, lambda g, h: _RATE * g / (h + _DAMPING)
        )
        left -= leaves / 127
        trees.append(tree)
    return forest_of(trees, chain([_TREES]), LOWEST)

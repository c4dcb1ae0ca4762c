"""A boosted cascade as a `Learner`."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.models.boosted import Boosted
from slidewin.models.forest import END
from slidewin.training.boosting import RULES, Booster
from slidewin.training.learner import ASTRAY, Plan, Samples
from slidewin.training.moving import fit_mover
from slidewin.training.pools import Pool
from slidewin.training.structures import Pruning, soft_cascade
from slidewin.training.trees import Grower, Search, by_value, leaf_numbers

_RATE = 0.25
_LATER_WORTH = 0.5  # Each round's backgrounds are rarer than the last's, and the first trees are for common ones.
_MINING_TREES = 48  # For the first round, and twice as many for each later one, up to 3/8 of the final length.
_USUAL_MARGIN = 3  # That of the median object.
_MIN_HELD = 200  # Samples of each kind, to choose a length and marks by.


@dataclasses.dataclass(frozen=True)
class CascadeLearner:
    pool: Pool
    context: int
    """The cells that the trees see on each side of the object. If negative, they see only its inside."""
    plan: Plan
    search: Search
    length: int
    pruning: Pruning
    seed: int
    unseen: tuple[float, ...] = ()
    """See `soft_cascade`."""

    @property
    def window(self) -> tuple[int, int]:
        return self.pool.planes.window(self.pool.cells)

    @property
    def stride(self) -> int:
        return self.pool.planes.cell

    @property
    def margin(self) -> int:
        return self.pool.planes.border + self.context * self.stride

    def describe(self, crops: NDArray[np.uint8]) -> NDArray[np.uint8]:
        values = self.pool.planes.of_crops(crops)
        return values.reshape(len(crops), math.prod(values.shape[1:])).view(np.uint8)

    def fit(self, samples: Samples, used: NDArray[np.int64], final: bool, is_late: Callable[[], bool]) -> Boosted:
        rng, chosen = np.random.default_rng(self.seed), used[samples.rounds[used] != ASTRAY]
        is_object, rounds = samples.is_object[chosen], samples.rounds[chosen]
        worth = np.float32(_LATER_WORTH) ** rounds.clip(max=8)
        worth /= np.where(is_object, worth[is_object].sum(), -worth[~is_object].sum())
        grower = Grower(by_value(samples.rows, chosen), np.zeros(len(chosen), np.int32), self.pool, self.search, rng)
        booster = Booster(grower, worth, RULES["gentle"], _RATE)
        length = self.length if final else min(self.length * 3 // 8, _MINING_TREES * 2 ** int(rounds.max()))
        is_random = ~is_object & (rounds == rounds[~is_object].min())
        forest = soft_cascade(booster, is_random, length, self.pruning, self.unseen, is_late)
        unit = _USUAL_MARGIN / max(float(np.median(booster.sums[is_object])), 1)
        mover = fit_mover(samples, used, self.pool, self.search.depth, rng) if final and self.plan.moves_boxes else None
        return Boosted(self.pool.planes, self.pool.cells, forest, unit, mover)

    def margins(self, scorer: Any, rows: NDArray[np.uint8]) -> NDArray[np.floating]:
        *_, sums = self._stage_sums(scorer, rows, np.arange(len(rows)))
        return np.asarray(sums * scorer.unit)

    def validated(self, scorer: Any, samples: Samples, held: NDArray[np.int64]) -> "CascadeLearner":
        """The shortest length, of a third or more, that ranks these rows about best, and the marks that keep them."""
        held = held[samples.rounds[held] != ASTRAY]
        is_object, ends = samples.is_object[held], scorer.forest.stages[:, END]
        if min(is_object.sum(), (~is_object).sum()) < _MIN_HELD or ends[-1] < self.length:
            return self
        marks, errors = [], []
        for sums in self._stage_sums(scorer, samples.rows, held):
            marks.append(float(np.quantile(sums[is_object], 3 * self.pruning.lost)))
            errors.append(1 - np.searchsorted(np.sort(sums[~is_object]), sums[is_object]).mean() / (~is_object).sum())
        allowed = np.where(ends >= self.length / 3, errors, np.inf)
        return dataclasses.replace(
            self, length=int(ends[(allowed <= 1.02 * allowed.min()).argmax()]), unseen=tuple(marks)
        )

    def _stage_sums(self, scorer: Boosted, rows: NDArray[np.uint8], chosen: NDArray[np.int64]) -> Iterator[Any]:
        """The chosen rows' sums of leaves after each stage, rejected or not."""
        values, forest, sums = by_value(rows, chosen), scorer.forest, np.zeros(len(chosen), np.int64)
        ends = set(forest.stages[:, END].tolist())
        for tree, leaves in enumerate(forest.leaves[:, scorer.output]):
            sums = sums + leaves[leaf_numbers(values, self.pool, forest.taps[tree], forest.thresholds[tree])]
            if tree + 1 in ends:
                yield sums

"""A boosted cascade as a `Learner`."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.models.boosted import Boosted
from slidewin.models.forest import ACCEPT, END, MAX_DEPTH, PASSED, Forest
from slidewin.training.boosting import RULES, Booster
from slidewin.training.learner import ASTRAY, Plan, Samples
from slidewin.training.moving import fit_mover
from slidewin.training.pools import Pool
from slidewin.training.soft import Pruning, soft_cascade
from slidewin.training.stages import Builder
from slidewin.training.trees import Grower, Search, by_value, leaf_numbers, trees_of
from slidewin.training.variants import Variant

_LATER_WORTH = 0.5  # Each round's backgrounds are rarer than the last's, and the first trees are for common ones.
_MINING_TREES = 48  # For the first round, and twice as many for each later one, up to 3/8 of the final length.
_USUAL_MARGIN = 3  # That of the median object.
_MIN_HELD = 200  # Samples of each kind, to choose a length and marks by.
_MIN_IMAGES = 40  # With objects, to spare some of them for setting the marks of stages.


@dataclasses.dataclass(frozen=True)
class CascadeLearner:
    pool: Pool
    margin: int
    plan: Plan
    variant: Variant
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

    def describe(self, crops: NDArray[np.uint8]) -> NDArray[np.uint8]:
        return self.pool.planes.of_crops(crops).view(np.uint8).reshape(len(crops), self.pool.row_bytes)

    def fit(
        self, samples: Sequence[Samples], used: Sequence[NDArray[np.int64]], final: bool, is_late: Callable[[], bool]
    ) -> list[Boosted]:
        rng, parts = np.random.default_rng(self.seed), list(zip(samples, used, strict=True))
        chosen = [(own, rows[own.rounds[rows] != ASTRAY]) for own, rows in parts]
        is_object, rounds, images = (
            np.concatenate([getattr(own, name)[rows] for own, rows in chosen])
            for name in ("is_object", "rounds", "images")
        )
        outputs = np.repeat(np.arange(len(chosen), dtype=np.int32), [len(rows) for _, rows in chosen])
        grower = Grower(
            by_value(self.pool, [(own.rows, rows) for own, rows in chosen]), outputs, self.pool, self.search, rng
        )
        is_soft, worth = self.variant.structure == "soft", _LATER_WORTH ** rounds.clip(max=8)
        rate = 0.25 if is_soft and self.search.depth == MAX_DEPTH else 0.5
        booster = Booster(grower, is_object, RULES[self.variant.boosting], rate)
        length = self.length if final else min(self.length * 3 // 8, _MINING_TREES * 2 ** int(rounds.max()))
        is_random = ~is_object & (rounds == rounds[~is_object].min())
        if is_soft:
            booster.begin(worth)
            forest = soft_cascade(booster, is_random, length, self.pruning, self.unseen, is_late)
        else:
            labelled = np.unique(images[is_object])
            is_held = is_object & np.isin(images, labelled[::5]) & (len(labelled) >= _MIN_IMAGES)
            builder = Builder(booster, worth, is_random, is_held, self.pruning, self.variant.targets, is_late)
            forest = builder.forest(self.variant.structure, length)
        del booster, grower
        mover = fit_mover(parts, self.pool, self.search.depth, rng) if final and self.plan.moves_boxes else None
        scorers = []
        for output, (own, rows) in enumerate(chosen):
            objects = rows[own.is_object[rows]]
            *_, sums = self._stage_sums(forest, output, own.rows, objects[:: len(objects) // 1000 + 1])
            unit = _USUAL_MARGIN / max(float(np.median(sums)), 1)
            scorers.append(Boosted(self.pool.planes, self.pool.cells, forest, unit, mover, output))
        return scorers

    def margins(self, scorer: Any, rows: NDArray[np.uint8]) -> NDArray[np.floating]:
        *_, sums = self._stage_sums(scorer.forest, scorer.output, rows, np.arange(len(rows)))
        return np.asarray(sums * scorer.unit)

    def validated(self, scorer: Any, samples: Samples, held: NDArray[np.int64]) -> "CascadeLearner":
        """The shortest length, of a third or more, that ranks these rows about best, and the marks that keep them."""
        held = held[samples.rounds[held] != ASTRAY]
        is_object, ends = samples.is_object[held], scorer.forest.stages[:, END]
        too_few = min(is_object.sum(), (~is_object).sum()) < _MIN_HELD
        if too_few or self.variant.structure != "soft" or self.plan.shared or ends[-1] < self.length:
            return self
        marks, errors = [], []
        for sums in self._stage_sums(scorer.forest, 0, samples.rows, held):
            marks.append(float(np.quantile(sums[is_object], 3 * self.pruning.lost)))
            errors.append(1 - np.searchsorted(np.sort(sums[~is_object]), sums[is_object]).mean() / (~is_object).sum())
        allowed = np.where(ends >= self.length / 3, errors, np.inf)
        length = int(ends[(allowed <= 1.02 * allowed.min()).argmax()])
        return dataclasses.replace(self, length=length, unseen=tuple(marks))

    def _stage_sums(
        self, forest: Forest, output: int, rows: NDArray[np.uint8], chosen: NDArray[np.int64]
    ) -> Iterator[Any]:
        """The chosen rows' sums of leaves after each stage, rejected or not, up to the first that accepts."""
        values, sums = by_value(self.pool, [(rows, chosen)]), np.zeros(len(chosen), np.int64)
        ends = forest.stages[: (forest.stages[:, PASSED] == ACCEPT).argmax() + 1, END].tolist()
        for count, tree in enumerate(trees_of(forest)[: ends[-1]], 1):
            sums = sums + tree.leaves[output, leaf_numbers(values, self.pool, tree)[: len(chosen)]]
            if count in ends:
                yield sums

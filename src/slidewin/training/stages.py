"""Cascades of separate strong classifiers: classic, nested, and a decision tree of them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.models.forest import ALL, END, FAILED, PASSED, Forest, chain
from slidewin.training.boosting import Booster
from slidewin.training.soft import MIN_TREES, Pruning
from slidewin.training.trees import Tree, forest_of

Flags = NDArray[np.bool_]

_FIRST_TREES, _MOST_TREES = 12, 128  # Each stage may have twice as many as the last.
_FEW_BACKGROUNDS, _LAST_BACKGROUNDS, _LAST_TREES = 500, 8000, 384
_SLACK = 0.2  # Of the median object's sum.
_BRANCHES, _BRANCH_MISSES = 2, 20
_MAIN_SHARE = 0.6  # Of a tree's length.

# The cost that the search lessens (Poljakov and others, 2016): logarithms of the misses and of the false alarms, each
# with a floor, and the features that a window evaluates.
_MISS_WEIGHT, _MISS_FLOOR, _FALSE_FLOOR, _FEATURE_WEIGHT = 0.05, 0.05, 0.03, 0.075
_MOST_FALSE, _IDLE_COST = 0.6, 100  # A stage that passes more only leaves the work to the next.


class Targets(NamedTuple):
    """Each stage keeps this share of the objects, and gets trees until it passes only this share of the backgrounds."""

    hit: float
    false_alarm: float


class _Stage(NamedTuple):
    trees: list[Tree]
    keep: int
    mark: float
    reached: Flags
    passed: Flags


class Builder(NamedTuple):
    """Grows stages one after another, each against the backgrounds that are left."""

    booster: Booster
    worth: NDArray[np.floating]
    is_random: Flags
    is_held: Flags
    """Objects that no tree learns from, to set the marks by."""
    pruning: Pruning
    targets: Targets | None
    is_late: Callable[[], bool]

    def forest(self, structure: str, length: int) -> Forest:
        """A "classic" cascade starts each stage from nothing, and a "nested" one from the last stage's sum (Xiao and
        others, 2003). A "tree" (Minkina and others, 2015) is a classic one with second chances: the windows that fail
        where most objects are lost go on to cascades of their own."""
        share = _MAIN_SHARE if structure == "tree" else 1
        stages = self._chain(np.ones(len(self.worth), np.bool_), self.worth, int(share * length), structure == "nested")
        table, is_object = chain(np.zeros(len(stages)), [stage.keep for stage in stages]), self.booster.is_object
        failures = [stage.reached & ~stage.passed for stage in stages]
        misses = [(failed & is_object).sum() for failed in failures[1:]]  # Most windows fail the first stage.
        for index in 1 + np.argsort(misses)[::-1][: _BRANCHES * (structure == "tree")]:
            if misses[index - 1] >= _BRANCH_MISSES and not self.is_late():
                missed = failures[index] & is_object
                worth = self.worth * np.where(missed, is_object.sum() / missed.sum() / 4, 1)
                branch = self._chain(failures[index] | is_object, worth, int((1 - share) * length / _BRANCHES), False)
                links = chain(np.zeros(len(branch)), 0)
                links[:-1, PASSED] += len(stages)
                table[index, FAILED] = len(stages)
                stages, table = stages + branch, np.vstack([table, links])
        table[:, END] = np.cumsum([len(stage.trees) for stage in stages])
        return forest_of([tree for stage in stages for tree in stage.trees], table, [[stage.mark] for stage in stages])

    def _chain(self, alive: Flags, worth: NDArray[np.floating], length: int, nested: bool) -> list[_Stage]:
        """Stages until the backgrounds or the trees run low, and then a long one against the hardest backgrounds."""
        booster, stages, is_last, left = self.booster, list[_Stage](), False, length
        is_object, hardness = booster.is_object, np.where(alive, 0.0, -1e9)
        while not is_last:
            backgrounds = alive & ~is_object
            is_last = backgrounds.sum() < _FEW_BACKGROUNDS or left <= length // 3 or self.is_late()
            if is_last:
                order = np.argsort(np.where(is_object, np.inf, -hardness - 1e9 * alive), kind="stable")
                backgrounds[order[: min(_LAST_BACKGROUNDS, (~is_object).sum())]] = True
            own, before = worth * (backgrounds | (alive & is_object & ~self.is_held)), booster.sums
            booster.begin(own, ALL)
            keep = min(range(ALL // 4, ALL, ALL // 8), key=booster.loss) if nested and stages else 0
            booster.begin(own, keep)
            most = _MOST_TREES if self.targets else min(_FIRST_TREES * 2 ** len(stages), _MOST_TREES)
            if is_last:
                trees = [
                    booster.add_tree() for _ in range(max(0 if self.is_late() else min(left, _LAST_TREES), MIN_TREES))
                ]
                mark = self._marks(alive, np.array([1 - self.targets.hit if self.targets else 2 * self.pruning.lost]))[
                    0
                ]
            else:
                trees, mark, booster.sums = self._stage(
                    alive, own * backgrounds, min(most, max(left // 2, _FIRST_TREES))
                )
            stages.append(_Stage(trees, keep, mark, alive, alive := alive & (booster.sums >= mark)))
            hardness = hardness + booster.sums - np.floor(before * keep / ALL)
            left -= len(trees) if self.targets else max(len(trees), most // 4)
        return stages

    @property
    def _judges(self) -> Flags:
        return self.is_held if self.is_held.any() else self.booster.is_object

    def _marks(self, alive: Flags, losses: NDArray[np.float64]) -> NDArray[np.float32]:
        """The marks that lose these shares of the objects that are left.

        Objects that the trees learned from score higher than others will, so with none held apart a mark stays below 0.
        """
        sums = self.booster.sums[self._judges & alive]
        marks = np.quantile(sums, losses, method="lower")
        return np.asarray(marks if self.is_held.any() else np.minimum(marks, np.floor(-_SLACK * abs(np.median(sums)))))

    def _stage(
        self, alive: Flags, backgrounds: NDArray[np.floating], most: int
    ) -> tuple[list[Tree], float, NDArray[np.float32]]:
        """Grow up to `most` trees, and keep as many, with such a mark, as meets the targets or costs least."""
        booster, trees, best = self.booster, list[Tree](), (np.inf, 0, 0.0, self.booster.sums)
        # Windows are judged in blocks, so a stage costs more than the share of them that reach it.
        objects, others, reach = self._judges & alive, np.flatnonzero(backgrounds), alive[self.is_random].mean() ** 0.5
        losses = np.array(
            [1 - self.targets.hit] if self.targets else np.array([0, 1 / 8, 1 / 4, 1 / 2, 1, 2]) * self.pruning.lost
        )
        for count in range(1, most + 1):
            trees.append(booster.add_tree())
            if count > 8 and count % 4 and count < most:
                continue
            sums, marks = booster.sums, self._marks(alive, losses)
            false = ((sums[others] >= marks[:, None]) * backgrounds[others]).sum(axis=1) / backgrounds.sum()
            missed = 1 - (sums[objects] >= marks[:, None]).sum(axis=1) / self._judges.sum()
            costs = _MISS_WEIGHT / self.pruning.lost * np.log(missed + _MISS_FLOOR) + np.log(false + _FALSE_FLOOR)
            costs += _FEATURE_WEIGHT / self.pruning.work * reach * count * booster.grower.search.depth
            costs += _IDLE_COST * false * (false > _MOST_FALSE)
            if self.targets or costs.min() < best[0]:
                best = costs.min(), count, float(marks[costs.argmin()]), sums.copy()
            if false[0] <= (self.targets.false_alarm if self.targets else _FALSE_FLOOR):
                break
        return trees[: best[1]], best[2], best[3]

"""Boosting rules. Each is a way to weigh the samples and to value a leaf, over the one split search."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.training import splits
from slidewin.training.splits import Floats
from slidewin.training.trees import Grower, Tree

Sums = NDArray[np.float64]

DAMPING = 2e-3
"""The weight, of 1 in all, that is added to each leaf, so that few samples cannot make it sure."""


class Rule(NamedTuple):
    terms: Callable[[Floats], tuple[Floats, Floats]]
    """From each sample's margin on its own side: how hard it pulls, and its weight."""
    leaves: Callable[[Sums, Sums], Sums]
    """From each leaf's sums of signed pulls and of weights: its value."""
    criterion: int
    reach: float
    """The largest value of a leaf."""


def _exponential(margins: Floats) -> tuple[Floats, Floats]:
    weights = np.exp(np.maximum(margins.min() - margins, -60))
    return weights, weights


def _logistic(margins: Floats) -> tuple[Floats, Floats]:
    wrong = 1 / (1 + np.exp(2 * margins.clip(-30, 30)))
    return wrong, 2 * wrong * (1 - wrong)


def _newton(pulls: Sums, weights: Sums) -> Sums:
    return pulls / (weights + DAMPING)


RULES = {
    "gentle": Rule(_exponential, _newton, splits.SQUARES, 1.0),
    "logit": Rule(_logistic, _newton, splits.SQUARES, 1.0),
}


class Booster:
    """Adds trees that tell the samples with a positive `worth` from those with a negative one.

    Attributes:
        sums: each sample's sum of leaves, in `unit`s of half its log-odds.
    """

    def __init__(self, grower: Grower, worth: Floats, rule: Rule, rate: float) -> None:
        self._grower, self._rule, self.unit = grower, rule, rate * rule.reach / 127
        self._signs, self._worth = np.sign(worth) * np.float32(self.unit), worth
        self.sums, self.is_object = np.zeros(len(worth), np.float32), worth > 0

    def add_tree(self) -> Tree:
        rule = self._rule
        pulls, weights = rule.terms(self.sums * self._signs)
        pulls, weights = pulls * self._worth, weights * np.abs(self._worth)
        total = weights.sum()
        tree, leaves = self._grower.grow(
            pulls / total, weights / total, rule.criterion, DAMPING, lambda *sums: rule.leaves(*sums) / rule.reach
        )
        self.sums += leaves
        return tree

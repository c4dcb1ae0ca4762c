"""Boosting rules. Each is a way to weigh the samples and to value a leaf, over the one split search."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.models.forest import ALL
from slidewin.training import splits
from slidewin.training.splits import Floats
from slidewin.training.trees import Grower, Tree

Sums = NDArray[np.float64]

_DAMPING = 2e-3  # The weight, of 1 in all, that is added to each leaf, so that few samples cannot make it sure.


class Rule(NamedTuple):
    terms: Callable[[Floats], tuple[Floats, Floats]]
    """From each sample's margin on its own side: how hard it pulls, and its weight, both up to one factor."""
    leaves: Callable[[Sums, Sums, float], Sums]
    """From each leaf's sums of signed pulls and of weights, and a damping: its value, in half log-odds."""
    criterion: int
    reach: float
    """The largest value of a leaf."""
    pace: float = 1
    """Scales the rate of learning."""


def _exponential(margins: Floats) -> tuple[Floats, Floats]:
    weights = np.exp(np.maximum(margins.min() - margins, -60))
    return weights, weights


def _logistic(margins: Floats) -> tuple[Floats, Floats]:
    wrong = 1 / (1 + np.exp(2 * margins.clip(-6, 30)))
    return wrong, 2 * wrong * (1 - wrong)


def _newton(pulls: Sums, weights: Sums, damping: float) -> Sums:
    return pulls / (weights + damping)


def _half_log_odds(pulls: Sums, weights: Sums, damping: float) -> Sums:
    return np.arctanh(pulls / (weights + damping))


def _votes(pulls: Sums, weights: Sums, damping: float) -> Sums:
    return np.asarray(np.where(pulls > 0, 1, -1) * np.arctanh(np.abs(pulls).sum() / (weights.sum() + damping)))


RULES = {
    "discrete": Rule(_exponential, _votes, splits.ERRORS, 1.0, pace=2),  # Freund and Schapire, 1997
    "real": Rule(_exponential, _half_log_odds, splits.ROOTS, 2.0),  # Schapire and Singer, 1999
    "gentle": Rule(_exponential, _newton, splits.SQUARES, 1.0),  # Friedman, Hastie and Tibshirani, 2000
    "logit": Rule(_logistic, _newton, splits.SQUARES, 1.5),  # The same
    "vector": Rule(_exponential, _newton, splits.SQUARES, 1.0),  # After Huang and others, 2005: several outputs
}


class Booster:
    """Adds trees that tell objects from backgrounds.

    Attributes:
        sums: each sample's sum of leaves, in `unit`s of half its log-odds.
    """

    def __init__(self, grower: Grower, is_object: NDArray[np.bool_], rule: Rule, rate: float) -> None:
        self.grower, self.is_object, self._rule = grower, is_object, rule
        self.unit, self.sums = min(rate * rule.pace, 1) * rule.reach / 127, np.zeros(len(is_object), np.float32)
        self._signs = np.where(is_object, 1, -1).astype(np.float32)

    def begin(self, worth: NDArray[np.floating], keep: int = 0) -> None:
        """Start a stage from `keep / ALL` of the sums. Each output's objects and backgrounds get equal weight."""
        groups = 2 * self.grower.outputs + self.is_object
        self._worth = (worth / np.maximum(np.bincount(groups, worth), 1e-30)[groups]).astype(np.float32)
        self._idle = np.where(self._worth > 0, 0, 1e4).astype(np.float32)  # So that they never set the scale.
        self.sums = np.floor(self.sums * np.float32(keep / ALL))
        self.grower.restart()

    def loss(self, keep: int) -> float:
        """The exponential loss that this share of the sums would have."""
        return float((np.exp(-(self.sums * self._signs * self.unit * keep / ALL).clip(-30, 30)) * self._worth).sum())

    def add_tree(self) -> Tree:
        rule = self._rule
        pulls, weights = rule.terms(self.sums * self._signs * np.float32(self.unit) + self._idle)
        pulls, weights = pulls * self._worth * self._signs, weights * self._worth
        total = weights.sum()
        tree, leaves = self.grower.grow(
            pulls / total,
            weights / total,
            rule.criterion,
            _DAMPING,
            lambda g, h: rule.leaves(g, h, _DAMPING) / rule.reach,
        )
        self.sums += leaves
        return tree

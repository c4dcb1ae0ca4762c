"""The soft cascade (Bourdev and Brandt, 2005): one long sum of trees, with a mark after every few."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.models.forest import Forest, chain
from slidewin.training.boosting import Booster
from slidewin.training.trees import Tree, forest_of

MIN_TREES = 32
"""Even when time is up."""

_HIGHEST_MARK = -0.5  # In half log-odds. Unseen objects score lower than the samples, so marks do not follow those up.
_LEAST_ALIVE = 5e-4  # The share of backgrounds that may always go on. Fewer would save nothing.
_FOR_UNSEEN = 4  # How many times the work that is free may be spent on keeping the objects held apart.


class Pruning(NamedTuple):
    """How eagerly a cascade rejects."""

    lost: float
    """The share of the objects that a mark may cut off. Several windows lie on each, so far fewer are missed."""
    work: float
    """This over the square of the trees so far is the share of backgrounds that may go on for free."""


def soft_cascade(
    booster: Booster,
    is_random: NDArray[np.bool_],
    length: int,
    pruning: Pruning,
    unseen: tuple[float, ...],
    is_late: Callable[[], bool],
) -> Forest:
    """Grow it. `is_random` tells the backgrounds that were not mined.

    `unseen` has, for each stage, the mark that objects held apart from an earlier fit would have needed.
    """
    ends = [end for end in (2, 4, 6, *range(8, 64, 4), *range(64, length, 8)) if end < length] + [length]
    outputs, trees, marks = booster.grower.outputs, list[Tree](), list[list[float]]()
    members = [(booster.is_object & (outputs == each), is_random & (outputs == each)) for each in np.unique(outputs)]
    for stage, end in enumerate(ends):
        trees += [booster.add_tree() for _ in range(end - len(trees))]
        alive = np.clip(np.multiply([1, _FOR_UNSEEN], max(pruning.work / end**2 / len(members), _LEAST_ALIVE)), 0, 1)
        marks.append([])
        for objects, backgrounds in members:
            free, dear = np.quantile(booster.sums[backgrounds], 1 - alive)
            needed, for_unseen = (
                np.quantile(booster.sums[objects], pruning.lost),
                max(unseen[stage], dear) if unseen else 0,
            )
            marks[-1].append(min(free, float(needed), _HIGHEST_MARK / booster.unit, for_unseen))
        if end >= MIN_TREES and is_late():
            break
    return forest_of(trees, chain(ends[: len(marks)]), np.floor(marks))

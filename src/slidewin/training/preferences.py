"""Chooses a cascade's windows and budgets from the data, and from the user's taste for speed or accuracy."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from slidewin.core.errors import SlidewinError, check_choice, check_pair
from slidewin.features import channels
from slidewin.features.planes import Planes
from slidewin.models.forest import MAX_DEPTH
from slidewin.training.cascade_learner import CascadeLearner
from slidewin.training.learner import Plan
from slidewin.training.pools import Pool
from slidewin.training.shapes import Shape
from slidewin.training.structures import Pruning
from slidewin.training.trees import Search


class Preference(NamedTuple):
    side: int
    """The cells that the trees see along a square object."""
    scale_step: float
    rounds: int
    length: float
    """The trees, as a share of the usual."""
    pruning: Pruning


PREFERENCES = {
    "speed": Preference(10, 1.26, 3, 0.5, Pruning(0.02, 0.5)),
    "balance": Preference(12, 1.19, 4, 1, Pruning(0.008, 1.5)),
    "accuracy": Preference(14, 1.12, 6, 2, Pruning(0.002, 4)),
}

_FEWEST_CELLS = 6
_ENLARGING = 1.25  # How much the usual object may be enlarged to fill its window. More would show nothing new.
_CONTEXT = 4  # Pixels of the window, on each side of the object.
_TREES = 384, 1024  # For a few hundred boxes or fewer, and for a few thousand or more.
_POSITIVES, _NEGATIVES = (16_000, 30_000), 8000
_SAMPLE_BYTES = 500e6  # For all shapes together. A fit needs as much again.
_ROUND_WINDOWS = 200_000_000


def cascade_learners(
    shapes: Sequence[Shape], bands: int, room: float, window: Any, prefer: str, rounds: int | None, seed: int
) -> list[CascadeLearner]:
    """A learner for each shape, all with one cell size and margin.

    `room` is how much of its surroundings the usual object's image shows, as a share of its size.
    """
    check_choice("prefer", prefer, PREFERENCES)
    taste = PREFERENCES[prefer]
    rounds = taste.rounds if rounds is None else rounds
    if window is None:
        cell, context, grids = _chosen_windows(shapes, room, taste.side, may_be_fine=prefer != "speed")
    else:
        cell, context, grids = 2, 0, [_given_window(window)] * len(shapes)
    pools = [Pool(Planes(bands, cell), grid) for grid in grids]
    row = np.mean([pool.row_bytes for pool in pools])
    share = min(_SAMPLE_BYTES / row / (_POSITIVES[1] + len(shapes) * (rounds + 1) * _NEGATIVES), 1)
    positives, negatives = (int(share * _POSITIVES[0]), int(share * _POSITIVES[1])), max(int(share * _NEGATIVES), 300)
    plan = Plan(taste.scale_step, positives, (negatives, negatives), rounds, _ROUND_WINDOWS, 60, 0.4, 0.2, room > 0.1)
    return [
        CascadeLearner(
            pool,
            context,
            plan,
            Search(depth=MAX_DEPTH, samples=4096, candidates=1024, tried=192, batch=16),
            int(taste.length * np.interp(shape.boxes, (200, 1000), _TREES)),
            taste.pruning,
            seed,
        )
        for shape, pool in zip(shapes, pools, strict=True)
    ]


def _chosen_windows(
    shapes: Sequence[Shape], room: float, side: int, may_be_fine: bool
) -> tuple[int, int, list[tuple[int, int]]]:
    """The cell, the cells of context, and each shape's columns and rows.

    A value that depended on pixels beyond a crop would tell crops from backgrounds. So with little room the context
    is negative: the trees see only the inside of the object, which has that many more cells.
    """
    inset = max(channels.BORDER_CELLS - math.floor(room * side), 0)
    cell = 4 if may_be_fine and min(shape.usual for shape in shapes) >= 4 * (side + 2 * inset) else 2
    context, grids = min(_CONTEXT // cell, math.floor(room * side) - channels.BORDER_CELLS), []
    for shape in shapes:
        own = min(max(_ENLARGING * shape.usual / cell, _FEWEST_CELLS + 2 * inset), side + 2 * inset)
        columns, rows = (max(round(own * math.sqrt(shape.aspect) ** power), 2 + 2 * inset) for power in (1, -1))
        grids.append((min(columns + 2 * context, 256), min(rows + 2 * context, 256)))
    return cell, context, grids


def _given_window(window: Any) -> tuple[int, int]:
    width, height = check_pair("window", window, 8, 256)
    if width % 2 or height % 2:
        raise SlidewinError(f"window={window!r} is not usable; give an even width and height")
    return width // 2, height // 2

"""Chooses a cascade's windows and budgets from the data, and from the user's taste for speed or accuracy."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from slidewin.core.errors import SlidewinError, check_choice, check_pair
from slidewin.features import channels
from slidewin.models.forest import MAX_DEPTH, MAX_OUTPUTS
from slidewin.training.cascade_learner import CascadeLearner
from slidewin.training.learner import Plan
from slidewin.training.pools import MIN_CELLS, Pool
from slidewin.training.shapes import SPREAD_IF_MOVED, Shape
from slidewin.training.soft import Pruning
from slidewin.training.trees import Search
from slidewin.training.variants import Variant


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
_MOST_CELLS = 256
_ENLARGING = 1.25  # How much the usual object may be enlarged to fill its window. More would show nothing new.
_CONTEXT = 4  # Pixels of the window, on each side of the object.
_TREES = 384, 1024  # For a few hundred boxes or fewer, and for a few thousand or more.
_POSITIVES, _NEGATIVES = (16_000, 30_000), 8000
_SAMPLE_BYTES = 500e6  # For all shapes together. A fit needs as much again.
_ROUND_WINDOWS = 200_000_000, 25_000_000  # On narrow planes, and on wide ones.


def cascade_learners(
    shapes: Sequence[Shape],
    bands: int,
    room: float,
    window: Any,
    variant: Variant,
    prefer: str,
    rounds: int | None,
    seed: int,
) -> list[CascadeLearner]:
    """A learner for each shape, all with one cell size and margin.

    `room` is how much of its surroundings the usual object's image shows, as a share of its size.
    """
    check_choice("prefer", prefer, PREFERENCES)
    taste, shared = PREFERENCES[prefer], variant.boosting == "vector"
    if window is None:
        cell, context, grids = _chosen_windows(_alike(shapes) if shared else shapes, room, variant, prefer)
    else:
        cell, context, grids = 2, 0, [_given_window(window)] * len(shapes)
    pools = [Pool.of(variant.features, bands, cell, grid) for grid in grids]
    plan = planned(pools, taste.scale_step, taste.rounds if rounds is None else rounds)
    plan = plan._replace(moves_boxes=room > 0.1 and not variant.exports, shared=shared)
    # Four levels cost little on narrow planes. On wide ones, shallow trees reject sooner, and a pattern is 8 questions.
    depth = MAX_DEPTH if pools[0].planes.is_narrow else 1 if variant.features == ("lbp",) else 2
    margin, search = pools[0].planes.border + context * cell, searching(depth)
    lengths = [int(taste.length * np.interp(shape.boxes, (200, 1000), _TREES)) for shape in shapes]
    if shared:
        lengths, search = [max(lengths)] * len(shapes), search._replace(samples=2 * search.samples)
    return [
        CascadeLearner(pool, margin, plan, variant, search, length, taste.pruning, seed)
        for pool, length in zip(pools, lengths, strict=True)
    ]


def searching(depth: int) -> Search:
    return Search(depth, samples=4096, candidates=1024, tried=768 // depth, batch=max(4 * depth, 8))


def planned(pools: Sequence[Pool], scale_step: float, rounds: int) -> Plan:
    """As many samples as pay, or as fit in memory."""
    row = np.mean([pool.row_bytes for pool in pools])
    share = min(_SAMPLE_BYTES / row / (_POSITIVES[1] + len(pools) * (rounds + 1) * _NEGATIVES), 1)
    positives, negatives = (int(share * _POSITIVES[0]), int(share * _POSITIVES[1])), max(int(share * _NEGATIVES), 300)
    return Plan(
        scale_step,
        positives,
        (negatives, negatives),
        rounds,
        _ROUND_WINDOWS[not pools[0].planes.is_narrow],
        judged=60,
        near=0.4,
        suspect=0.2,
        moves_boxes=False,
    )


def _alike(shapes: Sequence[Shape]) -> list[Shape]:
    """The shapes with one window between them."""
    aspects = [shape.aspect for shape in shapes]
    if max(aspects) / min(aspects) > SPREAD_IF_MOVED**2 or len(shapes) > MAX_OUTPUTS:
        raise SlidewinError(
            f"vector boosting needs up to {MAX_OUTPUTS} classes and angles of like proportions, but these are "
            f"{len(shapes)}, from {min(aspects):.2f} to {max(aspects):.2f} times as wide as tall; choose another rule"
        )
    aspect, usual = math.sqrt(min(aspects) * max(aspects)), min(shape.usual for shape in shapes)
    return [shape._replace(aspect=aspect, usual=usual) for shape in shapes]


def _chosen_windows(
    shapes: Sequence[Shape], room: float, variant: Variant, prefer: str
) -> tuple[int, int, list[tuple[int, int]]]:
    """The cell, the cells of context, and each shape's columns and rows.

    A value that depended on pixels beyond a crop would tell crops from backgrounds. So with little room the context
    is negative: the trees see only the inside of the object, which has that many more cells. A window for OpenCV has
    no context, as OpenCV reports the whole window.
    """
    side, border = PREFERENCES[prefer].side, 0 if variant.reads_pixels_only else channels.BORDER_CELLS
    spare = math.floor(room * side) - border
    inset, may_be_fine = max(-spare, 0), prefer != "speed" and border > 0
    cell = 4 if may_be_fine and min(shape.usual for shape in shapes) >= 4 * (side + 2 * inset) else 2
    context, grids = min(0 if variant.exports else _CONTEXT // cell, spare), []
    fewest = max(2, 0 if variant.features == ("channels",) else MIN_CELLS)
    for shape in shapes:
        own = min(max(_ENLARGING * shape.usual / cell, _FEWEST_CELLS + 2 * inset), side + 2 * inset)
        sides = own * math.sqrt(shape.aspect) ** np.array([1, -1])
        sides *= max(max(fewest - 2 * context, 2) / sides.min(), 1)
        columns, rows = np.minimum(np.rint(sides).astype(int) + 2 * context, _MOST_CELLS).tolist()
        grids.append((columns, rows))
    return cell, context, grids


def _given_window(window: Any) -> tuple[int, int]:
    width, height = check_pair("window", window, 2 * MIN_CELLS, 256)
    if width % 2 or height % 2:
        raise SlidewinError(f"window={window!r} is not usable; give an even width and height")
    return width // 2, height // 2

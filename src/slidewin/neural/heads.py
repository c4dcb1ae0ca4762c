"""Decodes the maps of a YOLO body, for only those cells that pass the threshold."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from slidewin.models.scores import logistic
from slidewin.neural.branches import Branch
from slidewin.neural.engines import Tensor
from slidewin.neural.layouts import Candidates, Kind, Layout, corners

_BIN_CHANNELS = 4 * 16
_RUNNER_UP = 0.001  # The least score at which an end-to-end cell gives a second class.


@dataclass(frozen=True, eq=False)
class Level:
    """Which maps belong to one stride."""

    stride: int
    maps: tuple[int, ...]
    """The boxes' and the classes', or one with both."""
    anchors: Tensor | None = None
    branch: Branch | None = None
    """With this, the first map holds what the boxes are computed from."""


@dataclass(frozen=True, eq=False)
class Heads:
    layout: Layout
    class_count: int
    levels: tuple[Level, ...]

    @property
    def alignment(self) -> int:
        """What the sides of the body's input must be a multiple of."""
        return max(32, *(level.stride for level in self.levels))

    def decode(self, maps: Sequence[Tensor], threshold: float, runner_up: float = _RUNNER_UP) -> Candidates:
        """The candidates in one picture's `(channels, rows, columns)` maps."""
        parts: list[Candidates] = []
        for level in self.levels:
            own = [maps[index].reshape(len(maps[index]), -1) for index in level.maps]
            columns = maps[level.maps[0]].shape[2]
            if level.anchors is not None:
                parts += self._anchored(own[0], level.anchors, columns, level.stride, threshold)
            elif self.layout.is_yolox:
                parts.append(self._yolox(own[0], columns, level.stride, threshold))
            else:
                parts.append(self._distances(own, columns, level, threshold, runner_up))
        return Candidates._make(map(np.concatenate, zip(*parts, strict=True)))

    def _distances(
        self, own: list[Tensor], columns: int, level: Level, threshold: float, runner_up: float
    ) -> Candidates:
        """Four distances from a cell's centre, as numbers or as logits over bins (Li and others, 2020)."""
        bins, logits = own if len(own) == 2 else np.split(own[0], [-self.class_count])
        cells = np.flatnonzero(logits.max(axis=0) >= _logit(threshold))
        if len(cells) == 0:
            return Candidates(np.empty((0, 4)), np.empty(0), cells)
        logits = logits[:, cells]
        bins = level.branch.at(bins.reshape(len(bins), -1, columns), cells) if level.branch else bins[:, cells]
        chosen = np.arange(len(logits))[:, None] == logits.argmax(axis=0)
        if self.layout.kind is Kind.END_TO_END:
            chosen |= logits >= _logit(max(threshold, runner_up))
        ids, which = np.nonzero(chosen)
        cells, distances = cells[which], bins[:, which].reshape(4, len(bins) // 4, len(which))
        if len(bins) > 4:
            weights = np.exp(distances - distances.max(axis=1, keepdims=True))
            distances = np.arange(len(bins) // 4)[:, None] * weights / weights.sum(axis=1, keepdims=True)
        boxes = (np.tile(_places(cells, columns) + 0.5, 2) + distances.sum(axis=1).T * (-1, -1, 1, 1)) * level.stride
        return Candidates(boxes, _sigmoid(logits[ids, which]), ids)

    def _yolox(self, own: Tensor, columns: int, stride: int, threshold: float) -> Candidates:
        cells = np.flatnonzero(own[4] >= threshold)
        rows = own[:, cells].T
        boxes = corners(rows[:, :2] + _places(cells, columns), np.exp(rows[:, 2:4])) * stride
        return _best_class(boxes, rows[:, 5:] * rows[:, 4:5], threshold)

    def _anchored(
        self, own: Tensor, anchors: Tensor, columns: int, stride: int, threshold: float
    ) -> Iterator[Candidates]:
        for anchor, logits in zip(anchors, np.split(own, len(anchors)), strict=True):
            cells = np.flatnonzero(logits[4] >= _logit(threshold))
            rows = _sigmoid(logits[: 5 + self.class_count, cells].T)
            boxes = corners(
                (2 * rows[:, :2] - 0.5 + _places(cells, columns)) * stride, (2 * rows[:, 2:4]) ** 2 * anchor
            )
            yield _best_class(boxes, rows[:, 5:] * rows[:, 4:5], threshold)


def arrange(layout: Layout, maps: Sequence[Tensor], output: Tensor, size: tuple[int, int]) -> Heads:
    """Guess what a body's maps are, given the whole graph's `output` for the same picture of `size`."""
    by_stride: dict[int, list[int]] = {}
    for index, each in enumerate(maps):
        by_stride.setdefault(size[0] // each.shape[2], []).append(index)
    rows, class_count, levels = layout.rows(output), layout.class_count, []
    for stride, indices in by_stride.items():
        first, anchors = maps[indices[0]], None
        if layout.kind is Kind.ANCHORS:  # The anchors are whatever scales the body's sizes to the output's.
            logits = first.reshape(-1, rows.shape[1], first[0].size)[:, 2:4].swapaxes(1, 2)
            own, rows = np.split(rows, [logits.size // 2])
            anchors = np.median(own[:, 2:4].reshape(logits.shape) / (2 * _sigmoid(logits)) ** 2, axis=1)
        apart = len(indices) > 1 and len(first) in (4, _BIN_CHANNELS)
        class_count = class_count or (len(maps[indices[1]]) if apart else len(first) - _BIN_CHANNELS)
        levels.append(Level(stride, tuple(indices[: 1 + apart]), anchors))
    return Heads(layout, class_count or 0, tuple(levels))


def _best_class(boxes: Tensor, chances: Tensor, threshold: float) -> Candidates:
    scores = chances.max(axis=1)
    kept = scores >= threshold
    return Candidates(boxes[kept], scores[kept], chances[kept].argmax(axis=1))


def _places(cells: Tensor, columns: int) -> Tensor:
    return np.stack(np.divmod(cells, columns)[::-1], axis=1)


def _sigmoid(logits: Tensor) -> Tensor:
    return logistic(logits.astype(np.float64))


def _logit(chance: float) -> float:
    return -math.inf if chance <= 0 else math.inf if chance >= 1 else math.log(chance / (1 - chance))

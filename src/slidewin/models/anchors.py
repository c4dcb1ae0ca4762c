"""A small fully convolutional network with anchor boxes (Redmon and Farhadi, 2017), as flat arrays."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.core.errors import SlidewinError, check_number, check_whole
from slidewin.models.scores import logistic

Floats = NDArray[np.float32]

LAYERS = ((16, 2, 1), (32, 2, 1), (32, 1, 1), (64, 2, 1), (64, 1, 1), (64, 1, 2), (64, 1, 4), (64, 1, 1))
"""The outputs, stride and dilation of each 3×3 convolution. One that keeps its input's shape adds to it."""
STRIDE = 8
BOX, OBJECTNESS, CLASSES = slice(0, 4), 4, slice(5, None)
"""An anchor's outputs. The box is its centre in cells from the cell's own, and the logarithms of its sides over the
anchor's. The rest are logits."""
MOST_GROWTH = 4.0
"""Of those logarithms."""


@dataclass(frozen=True, eq=False)
class AnchorModel:
    """It averages `shrink` by `shrink` pixels of RGB from 0 to 1, runs `LAYERS`, and ends in a 1×1 convolution."""

    weights: tuple[Floats, ...]
    biases: tuple[Floats, ...]
    anchors: Floats
    """`(n, 2)` widths and heights, in the image's pixels."""
    classes: tuple[str, ...]
    shrink: int
    threshold: float = 0.25

    def __post_init__(self) -> None:
        check_whole("shrink", self.shrink, 1, 64)
        check_number("threshold", self.threshold, 0, 1)
        widths = [3, *(layer[0] for layer in LAYERS), len(self.anchors) * (5 + len(self.classes))]
        wanted = [
            (new, old, *(3 if index < len(LAYERS) else 1,) * 2)
            for index, (old, new) in enumerate(itertools.pairwise(widths))
        ]
        shapes = [each.shape for each in (*self.weights, *self.biases)]
        if shapes != wanted + [shape[:1] for shape in wanted] or self.anchors.shape[1:] != (2,) or not self.classes:
            raise SlidewinError("the network's arrays do not fit each other")
        arrays = *self.weights, *self.biases, self.anchors
        if (
            not all(each.dtype == np.float32 and np.isfinite(each).all() for each in arrays)
            or not (self.anchors > 0).all()
        ):
            raise SlidewinError("a weight or an anchor is not a usable number")

    @property
    def cell(self) -> int:
        """The image's pixels to one cell of the output."""
        return STRIDE * self.shrink

    def decode(self, output: Floats, threshold: float) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """The boxes, scores and class ids in one picture's `(anchors * outputs, rows, columns)`."""
        table = output.reshape(len(self.anchors), -1, *output.shape[1:])
        objectness = logistic(table[:, OBJECTNESS])
        anchor, row, column = np.nonzero(objectness >= threshold)
        rows = table[anchor, :, row, column].astype(np.float64)
        centres = (np.stack([column, row], axis=1) + 0.5 + rows[:, :2]) * self.cell
        halves = self.anchors[anchor] * np.exp(rows[:, 2:4].clip(max=MOST_GROWTH)) / 2
        logits = rows[:, CLASSES]
        scores = objectness[anchor, row, column] / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1)
        kept = scores >= threshold
        return np.hstack([centres - halves, centres + halves])[kept], scores[kept], logits.argmax(axis=1)[kept]

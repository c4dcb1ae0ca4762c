"""Recognises and decodes the outputs of YOLO exports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.core.errors import SlidewinError
from slidewin.neural.engines import Tensor

_LEVELS = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (4, 8, 16, 32, 64), (16, 32))
_ANCHORS = 3
_REFUSED = {"obb": "rotated-box (obb)", "classify": "classification", "semantic": "semantic segmentation"}


class Kind(Enum):
    CELLS = "Ultralytics v8 and 11"
    """`(4 + classes, cells)`: centre, size, class scores."""
    ANCHORS = "Ultralytics v5"
    """`(rows, 5 + classes)`: centre, size, objectness, class scores."""
    YOLOX = "YOLOX"
    """As `ANCHORS`, for BGR from 0 to 255."""
    YOLOX_RAW = "YOLOX, not decoded"
    """As `YOLOX`, but the centre is in cells from its own and the size is a logarithm."""
    END_TO_END = "end to end (Ultralytics v10 and 26)"
    """`(rows, 6)`: corners, score, class."""


class Candidates(NamedTuple):
    """Boxes before NMS."""

    boxes: NDArray[Any]
    scores: NDArray[Any]
    class_ids: NDArray[Any]


@dataclass(frozen=True)
class Layout:
    """What a graph's output means. Mask weights or key points may follow the classes, and are ignored."""

    kind: Kind
    output: int
    class_count: int | None
    transposed: bool = False
    strides: tuple[int, ...] = ()

    @property
    def is_yolox(self) -> bool:
        return self.kind in (Kind.YOLOX, Kind.YOLOX_RAW)

    @property
    def iou(self) -> float:
        """The IoU for NMS: the makers' own. End-to-end heads need it too, as they repeat very small objects."""
        return 0.7 if self.kind in (Kind.CELLS, Kind.END_TO_END) else 0.45

    def rows(self, output: Tensor) -> Tensor:
        """One picture's output with a row for each candidate."""
        return (output.T if self.transposed else output).astype(np.float32, copy=False)

    def decode(self, output: Tensor, size: tuple[int, int], threshold: float) -> Candidates:
        """The candidates in one picture's output, each with its best class."""
        rows = self.rows(output)
        if self.kind is Kind.END_TO_END:
            rows = rows[(rows[:, 4] >= threshold) & (rows[:, 4] > 0)]
            return Candidates(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int32))
        first = 4 if self.kind is Kind.CELLS else 5
        chances = rows[:, first:][:, : self.class_count]
        scores = chances.max(axis=1) * (rows[:, 4] if first == 5 else 1)
        kept = np.flatnonzero(scores >= threshold)
        centres, sides = rows[kept, :2], rows[kept, 2:4]
        if self.kind is Kind.YOLOX_RAW:
            cells = np.concatenate([_cells(size, stride) for stride in self.strides])[kept]
            centres, sides = (centres + cells[:, :2]) * cells[:, 2:], np.exp(sides) * cells[:, 2:]
        return Candidates(corners(centres, sides), scores[kept], chances[kept].argmax(axis=1))


def corners(centres: Tensor, sides: Tensor) -> Tensor:
    return np.hstack([centres - sides / 2, centres + sides / 2])


def check_task(metadata: Mapping[str, str]) -> None:
    """Refuse the Ultralytics exports that give no upright boxes in pixels."""
    task = metadata.get("task", "detect")
    if task not in ("detect", "segment", "pose"):
        raise SlidewinError(f"it is a {_REFUSED.get(task, task)} model; export a detect, segment or pose model")
    if "rtdetr" in (metadata.get("description", "") + metadata.get("head", "")).lower().replace("-", ""):
        raise SlidewinError("it is an RT-DETR export; pass the Ultralytics model object, or use hf:owner/name")


def recognise(
    outputs: Sequence[Tensor], size: tuple[int, int], names: int | None, metadata: Mapping[str, str], given: int | None
) -> Layout:
    """The layout of the outputs for a picture of `size`, given how many class `names` the metadata has.

    The number of names that the user has `given` counts only where the shapes leave a choice.
    """
    tables = [index for index, output in enumerate(outputs) if output.ndim == 3]
    masks = sum(output.shape[1] for output in outputs if output.ndim == 4 and len(outputs) == 2)
    has_extras = metadata.get("task") in ("segment", "pose") and names is not None
    if len(tables) == 1:
        table = outputs[tables[0]][0]
        for count in (names,) if names else (given, None):
            for layout in _candidates(table, tables[0], size, masks, count, has_extras):
                if _plausible(layout, layout.rows(table), size):
                    return layout
    shapes = " and ".join("×".join(map(str, output.shape)) for output in outputs)
    raise SlidewinError(
        f"its output of {shapes} for a {size[0]}×{size[1]} input"
        + ("" if names is None else f" and {names} class names")
        + " is not in a known layout (YOLO v5, v8, v10, 11, 26 or YOLOX). A pose or rotated-box export needs"
        " its metadata; any other model can be wrapped in a function"
    )


def _candidates(
    table: Tensor, index: int, size: tuple[int, int], masks: int, names: int | None, has_extras: bool
) -> list[Layout]:
    """The layouts that the shape allows, the likeliest first."""
    levels = {sum(len(_cells(size, stride)) for stride in strides): strides for strides in _LEVELS}
    options = []
    for transposed in (False, True):
        rows, columns = table.shape[::-1] if transposed else table.shape
        has_anchors = rows % _ANCHORS == 0 and rows // _ANCHORS in levels
        if (
            not transposed
            and rows not in levels
            and not has_anchors
            and (columns == 6 + masks or (has_extras and columns > 6))
        ):
            options.append(Layout(Kind.END_TO_END, index, names))
        kinds = [Kind.CELLS] if transposed else [Kind.ANCHORS, Kind.CELLS][: 1 + (names is not None)]
        if not transposed and rows in levels:
            kinds = [Kind.YOLOX_RAW, Kind.YOLOX, *kinds[1:]]
        for kind in kinds:
            count = columns - masks - (4 if kind is Kind.CELLS else 5)
            if count == names or (names is None and count > 0 and (rows in levels or has_anchors)):
                options.append(Layout(kind, index, count, transposed, levels.get(rows, ())))
            elif has_extras and names is not None and names < count and transposed == (kind is Kind.CELLS):
                options.append(Layout(kind, index, names, transposed))
    return options


def _plausible(layout: Layout, rows: Tensor, size: tuple[int, int]) -> bool:
    """Whether the values are what the layout says. Key points, angles and relative boxes are not."""
    if layout.kind is Kind.END_TO_END:
        ids, chances, used = rows[:, 5], rows[:, 4], rows[rows[:, 4] > 0]
        if (ids != ids.round()).any() or ids.min(initial=0) < 0 or ids.max(initial=0) >= (layout.class_count or 2**16):
            return False
        upright = bool(layout.class_count) or 2 * (used[:, 2:4] >= used[:, :2]).all(axis=1).sum() >= len(used)
    else:
        chances = rows[:, 4:][:, : (layout.class_count or 0) + (layout.kind is not Kind.CELLS)]
        used, upright = rows[chances[:, 0] != 0], True
    if not upright or chances.min(initial=0) < -1e-3 or chances.max(initial=0) > 1 + 1e-3:
        return False
    if layout.kind is Kind.YOLOX_RAW:
        return bool(np.abs(rows[:, :2]).mean() < min(size) / 16 and rows[:, 2:4].max() < 20)
    return len(used) == 0 or bool(used[:, :4].max() > 2)


def _cells(size: tuple[int, int], stride: int) -> Tensor:
    """Column, row and stride of each cell of a map."""
    rows, columns = np.indices((-(-size[1] // stride), -(-size[0] // stride))).reshape(2, -1)
    return np.stack([columns, rows, np.full_like(rows, stride)], axis=1)

"""The one result type."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slidewin.core.errors import SlidewinError, need

DEFAULT_LABEL = "object"
_MAX_COORDINATE = 1e15


class Detections:
    """Boxes with a score and a label each: immutable, sorted by falling score, and valid when empty.

    Args:
        boxes: `(n, 4)` of `xmin, ymin, xmax, ymax`, in pixel-edge coordinates.
        scores: `n` numbers; 1 by default. Equal scores keep their order.
        labels: `n` class names, or one for all; "object" by default.

    Index with a mask, a slice or indices to get a subset. Iterating gives `(box, score, label)`.

    >>> found = Detections([[0, 0, 4, 4], [5, 5, 9, 9]], [0.25, 0.75], ["cat", "dog"])
    >>> found[found.scores > 0.5].labels.tolist()
    ['dog']
    """

    __slots__ = ("_boxes", "_class_ids", "_labels", "_names", "_scores")

    def __init__(
        self,
        boxes: ArrayLike = (),
        scores: ArrayLike | None = None,
        labels: str | Iterable[Any] | None = None,
    ) -> None:
        checked = _check_boxes(boxes)
        self._fill(checked, _check_scores(scores, len(checked)), *_encode(labels, len(checked)))

    @classmethod
    def from_ids(
        cls, boxes: ArrayLike, scores: ArrayLike | None, class_ids: ArrayLike, names: Sequence[str]
    ) -> "Detections":
        """Detections whose labels are `names[class_ids]`."""
        checked = _check_boxes(boxes)
        recoded, distinct = _encode(names, len(names))
        ids = np.asarray(class_ids, np.intp)
        if ids.shape != (len(checked),) or (ids.size and not 0 <= ids.min() <= ids.max() < len(names)):
            raise SlidewinError(f"class_ids must be {len(checked)} indices into the {len(names)} names")
        return cls.__new__(cls)._fill(checked, _check_scores(scores, len(checked)), recoded[ids], distinct)

    @classmethod
    def concatenate(cls, parts: Iterable["Detections"]) -> "Detections":
        """All the detections of `parts`."""
        listed = list(parts) or [cls()]
        firsts = np.cumsum([0] + [len(part.names) for part in listed])
        return cls.from_ids(
            np.concatenate([part.boxes for part in listed]),
            np.concatenate([part.scores for part in listed]),
            np.concatenate([part.class_ids + first for part, first in zip(listed, firsts, strict=False)]),
            [name for part in listed for name in part.names],
        )

    @classmethod
    def from_supervision(cls, detections: Any, names: Sequence[str] | None = None) -> "Detections":
        """From `supervision.Detections`. Labels are `names[class_id]`, else its class names, else its ids."""
        ids = detections.class_id
        if names is not None and ids is not None:
            return cls.from_ids(detections.xyxy, detections.confidence, ids, names)
        return cls(detections.xyxy, detections.confidence, detections.data.get("class_name", ids))

    def to_supervision(self) -> Any:
        """As `supervision.Detections`, with the labels in `data["class_name"]`."""
        return need("supervision").Detections(
            xyxy=self._boxes.copy(),
            confidence=self._scores.copy(),
            class_id=self._class_ids.astype(int),
            data={"class_name": self.labels.astype(str)},
        )

    def _fill(
        self, boxes: NDArray[Any], scores: NDArray[Any], class_ids: NDArray[Any], names: tuple[str, ...]
    ) -> "Detections":
        """Take ownership of checked columns."""
        if (scores[1:] > scores[:-1]).any():
            order = falling_order(scores)
            boxes, scores, class_ids = boxes.take(order, axis=0), scores[order], class_ids[order]
        self._boxes, self._scores, self._class_ids, self._names = boxes, scores, class_ids, names
        self._labels: NDArray[np.object_] | None = None
        for column in (boxes, scores, class_ids):
            column.flags.writeable = False
        return self

    @property
    def boxes(self) -> NDArray[np.float64]:
        """`(n, 4)` of `xmin, ymin, xmax, ymax`."""
        return self._boxes

    @property
    def scores(self) -> NDArray[np.float64]:
        """`(n,)`, falling."""
        return self._scores

    @property
    def labels(self) -> NDArray[np.object_]:
        """`(n,)` class names."""
        if self._labels is None:
            self._labels = np.array(self._names, object)[self._class_ids]
            self._labels.flags.writeable = False
        return self._labels

    @property
    def class_ids(self) -> NDArray[np.int32]:
        """`(n,)` indices into `names`."""
        return self._class_ids

    @property
    def names(self) -> tuple[str, ...]:
        """Distinct class names. Some may have no detection."""
        return self._names

    def counts(self) -> dict[str, int]:
        """The number of detections of each class that has any, the commonest first."""
        totals = np.bincount(self._class_ids, minlength=len(self._names))
        return {self._names[i]: int(totals[i]) for i in np.argsort(-totals, kind="stable") if totals[i]}

    def of_classes(self, names: Collection[str]) -> "Detections":
        """The detections that have one of these labels."""
        return self[np.array([name in names for name in self._names], np.bool_)[self._class_ids]]

    def with_boxes(self, boxes: ArrayLike) -> "Detections":
        """The same scores and labels on other boxes."""
        return self.from_ids(boxes, self._scores, self._class_ids, self._names)

    def moved(self, x: float, y: float) -> "Detections":
        """The same objects, so much further right and down."""
        return self.with_boxes(np.add(self._boxes, (x, y, x, y)))

    @property
    def centres(self) -> NDArray[np.float64]:
        """`(n, 2)`: the middle of each box."""
        return np.asarray((self._boxes[:, :2] + self._boxes[:, 2:]) / 2)

    def clipped(self, size_wh: tuple[int, int]) -> "Detections":
        """The parts of the boxes that lie inside an image. Boxes with no area there are dropped."""
        boxes = np.clip(self._boxes, 0, size_wh * 2)
        return self.with_boxes(boxes)[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]

    def __len__(self) -> int:
        return len(self._scores)

    def __getitem__(self, which: int | slice | ArrayLike) -> "Detections":
        rows = np.atleast_1d(np.arange(len(self))[which])  # type: ignore[index]
        columns = self._boxes.take(rows, axis=0), self._scores[rows], self._class_ids[rows]
        return self.__new__(type(self))._fill(*columns, self._names)

    def __iter__(self) -> Iterator[tuple[list[float], float, str]]:
        return zip(self._boxes.tolist(), self._scores.tolist(), self.labels.tolist(), strict=True)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Detections) and list(self) == list(other)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_ids, (self._boxes, self._scores, self._class_ids, self._names)

    def __repr__(self) -> str:
        return f"Detections({', '.join(f'{count} {name}' for name, count in self.counts().items())})"


def falling_order(scores: NDArray[np.floating]) -> NDArray[np.intp]:
    """The indices that sort scores from high to low, keeping the order of equal ones."""
    order = np.argsort(-scores)  # Several times as fast as the stable sort, which only ties need.
    ranked = scores[order]
    return np.argsort(-scores, kind="stable") if (ranked[1:] == ranked[:-1]).any() else order


def _as_floats(name: str, values: ArrayLike) -> NDArray[np.float64]:
    try:
        return np.asarray(values).astype(np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise SlidewinError(f"{name} must be an array of numbers: {error}") from error


def _check_boxes(boxes: ArrayLike) -> NDArray[np.float64]:
    array = _as_floats("boxes", boxes)
    if array.size == 0:
        return np.empty((0, 4))
    if array.ndim != 2 or array.shape[1] != 4:
        raise SlidewinError(f"boxes has shape {array.shape}; give (n, 4) rows of xmin, ymin, xmax, ymax")
    if not -_MAX_COORDINATE <= array.min() <= array.max() <= _MAX_COORDINATE:
        raise SlidewinError(f"boxes holds NaN, infinity or a coordinate beyond {_MAX_COORDINATE:g}")
    inverted = (array[:, 2] < array[:, 0]) | (array[:, 3] < array[:, 1])
    if inverted.any():
        raise SlidewinError(
            f"the box {array[inverted.argmax()].tolist()} ends before it starts; "
            "give xmin, ymin, xmax, ymax, not a width and height"
        )
    return array


def _check_scores(scores: ArrayLike | None, count: int) -> NDArray[np.float64]:
    array = np.ones(count) if scores is None else _as_floats("scores", scores)
    if array.shape != (count,):
        raise SlidewinError(f"scores has shape {array.shape}; give one score for each of the {count} boxes")
    if not np.isfinite(array).all():
        raise SlidewinError("scores holds NaN or infinity")
    return array


def _encode(labels: str | Iterable[Any] | None, count: int) -> tuple[NDArray[np.int32], tuple[str, ...]]:
    """Labels as indices into their distinct values."""
    if labels is None or isinstance(labels, str):
        return np.zeros(count, np.int32), (DEFAULT_LABEL if labels is None else labels,)
    if not isinstance(labels, Iterable):
        raise SlidewinError(f"labels={labels!r} is not usable; give a class name, or one for each box")
    ids: dict[str, int] = {}
    listed = labels.tolist() if hasattr(labels, "tolist") else labels
    encoded = np.array([ids.setdefault(str(label), len(ids)) for label in listed], np.int32)
    if len(encoded) != count:
        raise SlidewinError(f"labels has {len(encoded)} items; give one label for each of the {count} boxes")
    return encoded, tuple(ids)

"""Detections that have a scale and an angle."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slidewin.core.detections import Detections, falling_order

_CORNERS = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2


def outlines_of(poses: NDArray[np.float64]) -> NDArray[np.float64]:
    """The `(n, 4, 2)` corners of templates at these `Matches.poses`."""
    x, y, scale, angle, width, height = poses.T[..., None]
    corners = (
        x + 1j * y + (_CORNERS.real * width + 1j * _CORNERS.imag * height) * scale * np.exp(-1j * np.radians(angle))
    )
    return np.stack([corners.real, corners.imag], axis=-1)


class Matches(Detections):
    """Where templates were found. A box is the upright one around the turned template."""

    __slots__ = ("poses",)
    poses: NDArray[np.float64]
    """`(n, 6)`: the centre's x and y, the scale, the angle, and the template's own width and height."""

    @classmethod
    def of(cls, found: Detections, poses: NDArray[np.float64]) -> "Matches":
        """The detections, each with the pose in its row."""
        matches = cls.__new__(cls)
        matches._fill(found.boxes, found.scores, found.class_ids, found.names)
        matches.poses = poses
        poses.flags.writeable = False
        return matches

    @classmethod
    def concatenate(cls, parts: Iterable[Detections]) -> "Matches":
        listed = [part for part in parts if isinstance(part, Matches)]
        order = falling_order(np.concatenate([part.scores for part in listed]))
        return cls.of(Detections.concatenate(listed), np.concatenate([part.poses for part in listed])[order])

    @property
    def scales(self) -> NDArray[np.float64]:
        """`(n,)`: how many times as large as its template each match is."""
        return self.poses[:, 2]

    @property
    def angles(self) -> NDArray[np.float64]:
        """`(n,)`: the degrees by which each is turned anticlockwise, as it is seen."""
        return self.poses[:, 3]

    @property
    def outlines(self) -> NDArray[np.float64]:
        """`(n, 4, 2)`: where the template's corners lie, clockwise from its top left."""
        return outlines_of(self.poses)

    def with_boxes(self, boxes: ArrayLike) -> "Matches":
        return self.of(Detections.from_ids(boxes, self.scores, self.class_ids, self.names), self.poses)

    def moved(self, x: float, y: float) -> "Matches":
        return self.of(super().moved(x, y), np.add(self.poses, (x, y, 0, 0, 0, 0)))

    def __getitem__(self, which: int | slice | ArrayLike) -> "Matches":
        rows = np.atleast_1d(np.arange(len(self))[which])  # type: ignore[index]
        rows = rows[np.argsort(-self.scores[rows], kind="stable")]
        return self.of(super().__getitem__(rows), self.poses[rows])

    def __reduce__(self) -> tuple[Any, ...]:
        return self.of, (Detections.from_ids(self.boxes, self.scores, self.class_ids, self.names), self.poses)

"""A YOLO export as a `Network`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError
from slidewin.core.pixels import to_grey
from slidewin.core.threads import scratch
from slidewin.neural.engines import Engine, Tensor
from slidewin.neural.heads import Heads
from slidewin.neural.layouts import Candidates, Layout

_PADDING = 114  # The grey that YOLO models are trained with.


@dataclass(frozen=True)
class Feed:
    """The input that a graph takes."""

    size: tuple[int, int]
    bands: int
    dtype: np.dtype[Any]
    batch: int | None
    """None if it is free."""
    is_yolox: bool = False

    def tensor(self, pictures: Sequence[NDArray[np.uint8]], size: tuple[int, int]) -> Tensor:
        """RGB planes, padded to `size`, in this thread's scratch memory."""
        shape = self.batch or len(pictures), self.bands, size[1], size[0]
        count, gain = int(np.prod(shape)), np.float32(1 if self.is_yolox else 1 / 255)
        tensor = scratch(f"network input {self.dtype}", count, self.dtype)[:count].reshape(shape)
        tensor[len(pictures) :] = 0
        for slot, planes in zip(tensor, pictures, strict=False):
            _, height, width = planes.shape
            source = to_grey(planes.transpose(1, 2, 0)) if self.bands == 1 else planes[:: -1 if self.is_yolox else 1]
            np.multiply(source, gain, out=slot[:, :height, :width], dtype=np.float32)
            slot[:, height:] = slot[:, :height, width:] = _PADDING * gain
        return tensor

    def probe(self) -> Tensor:
        """An input with patches of many sizes and colours, on which to compare graphs."""
        rng = np.random.default_rng(0)
        picture = np.full((3, self.size[1], self.size[0]), 128, np.uint8)
        for share in np.geomspace(0.7, 0.02, 200):
            (x, y), (width, height) = rng.integers(self.size), (rng.uniform(0.3, 1, 2) * share * self.size).astype(int)
            picture[:, y : y + height, x : x + width] = rng.integers(256, size=(3, 1, 1))
        return self.tensor([picture], self.size).copy()


@dataclass(frozen=True, eq=False)
class OnnxNetwork:
    """With `heads`, the engine runs the graph's body at any size. Without, it runs the graph as exported."""

    engine: Engine
    feed: Feed
    layout: Layout
    heads: Heads | None
    classes: tuple[str, ...]
    batch: int
    blends: bool = True
    concurrent: bool = True
    threshold: float = 0.25

    @property
    def input_size(self) -> tuple[int, int]:
        return self.feed.size

    @property
    def alignment(self) -> int | None:
        return None if self.heads is None else self.heads.alignment

    @property
    def iou(self) -> float:
        return self.layout.iou

    def run(self, pictures: Sequence[NDArray[np.uint8]], threshold: float, threads: int) -> list[Detections]:
        size, step = self.feed.size, self.alignment
        if step:
            size = -(-pictures[0].shape[2] // step) * step, -(-pictures[0].shape[1] // step) * step
        try:
            outputs = self.engine.run(self.feed.tensor(pictures, size), threads)
        except Exception as error:  # The engines' exceptions share no narrower class.
            raise SlidewinError(f"{self.engine.name} failed: {' '.join(str(error).split())}") from error
        return [
            self._detections(
                self.heads.decode([output[index] for output in outputs], threshold)
                if self.heads
                else self.layout.decode(outputs[self.layout.output][index], size, threshold)
            )
            for index in range(len(pictures))
        ]

    def _detections(self, found: Candidates) -> Detections:
        boxes, scores, ids = found
        sound = (np.abs(boxes) < 1e9).all(axis=1) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        names = self.classes or [str(index) for index in range(ids.max(initial=0) + 1)]
        if ids.max(initial=0) >= len(names):
            raise SlidewinError(f"the model gave class {ids.max()}, but has only {len(names)} names")
        return Detections.from_ids(boxes[sound], scores[sound].clip(0, 1), ids[sound], names)

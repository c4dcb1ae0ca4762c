"""Cuts windows out of training images, as the scan would see them."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from slidewin.core.boxes import iou, share_inside
from slidewin.core.detections import Detections
from slidewin.core.pixels import to_planes
from slidewin.core.source import ArraySource
from slidewin.detection import clusters
from slidewin.training.learner import Learner

Boxes = NDArray[np.float64]

VIEWS = 8
"""The ways to mirror and turn an image. Each is more background for free."""

_JITTER_SCALE = 0.05  # About half a scale step.
_JITTER_DEGREES = 8
_JITTER_GAIN = 0.5, 1.1
_JITTER_NOISE = 5
_NEAR = 0.3  # A window with this IoU with an object, or this share in an ignored region, is no background.


class Scene:
    """One view of an image, with its labelled and ignored boxes. View 0 is the image itself."""

    def __init__(
        self, image: NDArray[np.uint8], truth: Detections, ignored: Detections, bands: int, view: int = 0
    ) -> None:
        size, corners = image.shape[1::-1], [each.boxes.reshape(-1, 2, 2).copy() for each in (truth, ignored)]
        for axis in (axis for axis in (0, 1) if view >> axis & 1):
            image = np.flip(image, 1 - axis)
            for each in corners:
                each[..., axis] = size[axis] - each[:, ::-1, axis]
        if view & 4:
            image, corners = image.swapaxes(0, 1), [each[..., ::-1] for each in corners]
        self.image = np.ascontiguousarray(image)
        self.truth, self._ignored = truth.with_boxes(corners[0].reshape(-1, 4)), corners[1].reshape(-1, 4)
        self._source = ArraySource(to_planes(self.image, bands))

    def is_background(self, boxes: Boxes, label: str) -> NDArray[np.bool_]:
        """Which boxes are clear of the objects of this class, and of the ignored regions."""
        objects = self.truth.of_classes({label}).boxes
        every = np.concatenate([boxes, objects, self._ignored])
        clear, is_candidate = np.ones(len(boxes), np.bool_), np.arange(len(every)) < len(boxes)
        ours, theirs = clusters.touching(every, np.zeros(len(every), np.int32), groups=is_candidate).T
        near = iou(every[ours], every[theirs]) > _NEAR
        near |= (theirs >= len(boxes) + len(objects)) & (share_inside(every[ours], every[theirs]) > _NEAR)
        clear[ours[near]] = False
        return clear

    def random_boxes(self, count: int, sides: Boxes, least: float, rng: np.random.Generator) -> Boxes:
        """Boxes shaped like `sides`, and `least` times that or larger. Small ones are commoner, as in a scan."""
        most = float(np.min(self._source.size / sides))
        scales = np.minimum(min(least, most) / np.sqrt(1 - rng.random((count, 1))), most)
        corners = rng.random((count, 2)) * (self._source.size - scales * sides)
        return np.hstack([corners, corners + scales * sides])

    def cut(
        self, box: Boxes, learner: Learner, jitter: np.random.Generator | None = None, noisy: bool = False
    ) -> NDArray[np.uint8]:
        """The planes of the window whose object has the box's centre and area, or with `jitter` nearly so.

        Jitter changes the brightness too, and if `noisy` adds noise.
        """
        (width, height), size = learner.window, self._source.size
        scale = math.sqrt((box[2] - box[0]) * (box[3] - box[1]) / object_sides(learner).prod())
        shift, degrees, spare = np.zeros(2), 0.0, 0
        if jitter:
            scale *= math.exp(jitter.uniform(-_JITTER_SCALE, _JITTER_SCALE))
            shift, degrees = jitter.uniform(-0.5, 0.5, 2) * learner.stride, jitter.normal(0, _JITTER_DEGREES / 2)
            spare = max(width, height) // 8
        level = max(round(size[0] / scale), 1), max(round(size[1] / scale), 1)
        centre = (box[:2] + box[2:]) / 2 * level / size + shift
        left, top = round(centre[0] - width / 2) - spare, round(centre[1] - height / 2) - spare
        planes = self._source.read(level, (left, top, left + width + 2 * spare, top + height + 2 * spare), blend=True)
        if jitter is None:
            return planes
        turned = [np.asarray(Image.fromarray(plane).rotate(degrees, Image.Resampling.BICUBIC)) for plane in planes]
        pixels = np.stack(turned)[:, spare : spare + height, spare : spare + width]
        noise = jitter.standard_normal((height, width), np.float32) * jitter.uniform(0, _JITTER_NOISE * noisy)
        return np.asarray((pixels * np.float32(jitter.uniform(*_JITTER_GAIN)) + noise + 0.5).clip(0, 255), np.uint8)


def object_sides(learner: Learner) -> Boxes:
    """The width and height of the object in a learner's window."""
    return np.subtract(learner.window, 2.0 * learner.margin)

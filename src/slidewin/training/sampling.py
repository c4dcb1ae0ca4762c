"""Cuts windows out of training images, as the scan would see them."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from slidewin.core.boxes import areas, iou, share_inside
from slidewin.core.detections import Detections
from slidewin.core.pixels import to_planes
from slidewin.core.source import ArraySource
from slidewin.core.warp import warp
from slidewin.detection import clusters
from slidewin.training.learner import Learner

Boxes = NDArray[np.float64]

VIEWS = 8
"""The ways to mirror and turn an image. Each is more background for free."""

_STRETCH = 0.03
_DEGREES = 7  # For a square object. The ends of a long one move as far with less.
_GAIN = 0.5, 1.15
_BLUR, _NOISE = 0.15, 4
_BACKGROUND_DEGREES, _BACKGROUND_ZOOM, _BACKGROUND_SIDE = 10, 2, 1600
_PART = 0.7  # A window with this share in an object is a part of it.
_IGNORED = 0.3  # A window with this share in an ignored region is no background.


class Scene:
    """One view of an image, with its labelled and ignored boxes. View 0 is the image itself."""

    def __init__(
        self, image: NDArray[np.uint8], truth: Detections, ignored: Detections, bands: int | None, view: int = 0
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

    def is_background(self, boxes: Boxes, label: str, most_iou: float = 0.3) -> NDArray[np.bool_]:
        """Which boxes are clear of the objects of this class, and of the ignored regions."""
        objects = self.truth.of_classes({label}).boxes
        return clear_of(boxes, objects, most_iou) & clear_of(boxes, self._ignored, _IGNORED, share_inside)

    def is_unlabelled(self, boxes: Boxes) -> NDArray[np.bool_]:
        """Which boxes are neither a labelled object, of any class, nor a part of one."""
        return clear_of(boxes, self.truth.boxes, _PART, share_inside)

    def random_boxes(self, count: int, sides: Boxes, least: float, rng: np.random.Generator) -> Boxes:
        """Boxes shaped like `sides`, and `least` times that or larger. Small ones are commoner, as in a scan."""
        most = float(np.min(self._source.size / sides))
        scales = np.minimum(min(least, most) / np.sqrt(1 - rng.random((count, 1))), most)
        corners = rng.random((count, 2)) * (self._source.size - scales * sides)
        return np.hstack([corners, corners + scales * sides])

    def cut(self, boxes: Boxes, learner: Learner) -> NDArray[np.uint8]:
        """The `(n, bands, h, w)` windows whose objects have the boxes' centres and areas."""
        return self._source.warp(_maps(boxes, learner), learner.window, reflect=False)

    def jittered(
        self,
        boxes: Boxes,
        learner: Learner,
        amounts: Boxes,
        rng: np.random.Generator,
        is_cutout: bool,
        turns: Boxes | float = 0.0,
    ) -> tuple[NDArray[np.uint8], Boxes]:
        """As `cut`, but off in place, size, angle and lighting, and how far each box then is from the window's.

        With an amount of 1, a window is as far off as the scan's nearest can be. A cut-out has no surroundings, so it
        is mirrored at its border. It comes from another source than the backgrounds, so that sharpness or smoothness
        alone could tell them apart: it gets blur and noise too. `turns` are more degrees to turn each object by.
        """
        count, sides, maps = len(boxes), object_sides(learner), _maps(boxes, learner)
        some, reach = np.minimum(amounts, 1), math.log(learner.plan.scale_step) / 2
        scales = np.exp(rng.uniform(-reach, reach, count) * amounts)[:, None]
        scales = scales * np.exp(rng.normal(0, _STRETCH, count) * some)[:, None] ** [1, -1]
        shifts = rng.uniform(-0.5, 0.5, (count, 2)) * learner.stride * amounts[:, None]
        degrees = rng.normal(0, _DEGREES * sides.min() / sides.max(), count) * some + turns
        halves = (boxes[:, 2:] - boxes[:, :2]) / 2 / maps[:, :1, 0] / scales
        maps[..., :2] = maps[:, :1, :1] * _turns(degrees) * scales[:, None]
        maps[..., 2] += (maps[..., :2] @ shifts[..., None])[..., 0]
        moves = np.hstack([sides / 2 - halves - shifts, halves - sides / 2 - shifts])
        return _relit(self._source.warp(maps, learner.window, is_cutout), some, rng, is_cutout), moves


def varied_background(image: NDArray[np.uint8], bands: int | None, rng: np.random.Generator) -> NDArray[np.uint8]:
    """A new background: enlarged, turned and degraded by chance, as jittered cut-outs are."""
    size, (turn,) = np.array(image.shape[1::-1]), _turns(rng.normal(0, _BACKGROUND_DEGREES, 1))
    steps, own = np.exp(rng.normal(0, 0.15, 2)) / rng.uniform(1, _BACKGROUND_ZOOM), np.minimum(size, _BACKGROUND_SIDE)
    centre = (0.5 + rng.uniform(-0.5, 0.5, 2) * (1 - steps * (own / size)).clip(min=0)) * size
    planes = warp(to_planes(image, bands), np.column_stack([turn * steps, centre])[None], tuple(own), reflect=True)
    pixels = _relit(planes, np.ones(1), rng, degrade=True)[0]
    return np.asarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))


def clear_of(boxes: Boxes, others: Boxes, most: float, overlap: Callable[..., Boxes] = iou) -> NDArray[np.bool_]:
    """Which boxes overlap none of the others by more than `most`."""
    every, clear = np.concatenate([boxes, others]), np.ones(len(boxes), np.bool_)
    if len(boxes) and len(others):
        ours, theirs = clusters.touching(every, np.zeros(len(every), np.int32), np.arange(len(every)) < len(boxes)).T
        clear[ours[overlap(every[ours], every[theirs]) > most]] = False
    return clear


def _turns(degrees: Boxes) -> Boxes:
    cosines, sines = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.stack([cosines, -sines, sines, cosines], axis=1).reshape(-1, 2, 2)


def _maps(boxes: Boxes, learner: Learner) -> Boxes:
    maps = np.zeros((len(boxes), 2, 3))
    maps[:, 0, 0] = maps[:, 1, 1] = np.sqrt(areas(boxes) / object_sides(learner).prod())
    maps[..., 2] = (boxes[:, :2] + boxes[:, 2:]) / 2
    return maps


def _relit(crops: NDArray[np.uint8], amounts: Boxes, rng: np.random.Generator, degrade: bool) -> NDArray[np.uint8]:
    def varied(low: float, high: float) -> NDArray[np.float32]:
        return (rng.uniform(low, high, len(crops)) * amounts).astype(np.float32).reshape(-1, 1, 1, 1)

    pixels = crops.astype(np.float32)
    if degrade:
        blur = varied(-_BLUR, _BLUR).clip(min=0)
        for view in (pixels, pixels.swapaxes(2, 3)):
            view[:, :, 1:-1] += blur * (view[:, :, :-2] + view[:, :, 2:] - 2 * view[:, :, 1:-1])
    gains = np.exp(varied(*np.log(_GAIN)))
    pixels = pixels * gains + (1 - gains) * varied(0, 128)
    if degrade:
        pixels += rng.standard_normal((len(crops), 1, *crops.shape[2:]), np.float32) * varied(0, _NOISE)
    return np.asarray((pixels + 0.5).clip(0, 255), np.uint8)


def object_sides(learner: Learner) -> Boxes:
    """The width and height of the object in a learner's window."""
    return np.subtract(learner.window, 2.0 * learner.margin)

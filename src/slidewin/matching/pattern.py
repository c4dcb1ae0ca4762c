"""A template, and how it looks when it is shrunk and turned."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.core.source import ArraySource
from slidewin.models.correlation import centred

Mask = NDArray[np.bool_]

_DRIFT = 1.1  # The pixels by which a step of angle or scale moves the template's usual point.
_MOST_STEP = 0.25  # In radians, or as the logarithm of a scale.
_COVERED = 240  # Of 255. A shrunken pixel with more than that of its surroundings in it is left out.


class View(NamedTuple):
    """A template as a level of a pyramid shows it."""

    pixels: NDArray[np.uint8]
    mask: Mask


class Pattern:
    """`(bands, h, w)` planes with a mask."""

    def __init__(self, pixels: NDArray[np.uint8], mask: Mask) -> None:
        self.pixels, self.mask, self.size = pixels, mask, (mask.shape[1], mask.shape[0])
        self.variance = _variance(View(pixels, mask))
        self._margin, self._sources = 2 ** math.ceil(math.log2(max(self.size) / 8 + 1)), dict[int, ArraySource]()

    def view(self, shrink: float, angle: float = 0) -> View:
        """Shrunk, and turned anticlockwise by radians, in a frame that just holds it."""
        cosine, sine = abs(math.cos(angle)), abs(math.sin(angle))
        sides = np.array([[cosine, sine], [sine, cosine]]) @ self.size / shrink
        planes = self.sampled(shrink, angle, tuple(np.maximum(np.floor(sides + 0.01), 1).astype(int).tolist()))
        return View(planes[:-1], planes[-1] >= _COVERED)

    def sampled(
        self, shrink: float, angle: float, size_wh: Any, shift: Any = (0, 0), phase: int = 0
    ) -> NDArray[np.uint8]:
        """The planes and then the mask, in a frame about the centre.

        `shift` moves the frame by its own pixels. `phase` moves the pattern against the blocks that halving averages.
        """
        turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]) * shrink
        centre = np.divide(self.size, 2) + self._margin + phase + turn @ shift
        return np.asarray(self._source(phase).warp(np.column_stack([turn, centre])[None], size_wh, reflect=False)[0])

    def _source(self, phase: int) -> ArraySource:
        """Outside the mask, each pixel is like the nearest one inside, so that the mask adds no edge."""
        if phase not in self._sources:
            border = (self._margin + phase, self._margin)
            planes = np.pad(self._filled, [(0, 0), border, border], mode="edge")
            self._sources[phase] = ArraySource(
                np.concatenate([planes, np.pad(self.mask, [border] * 2)[None] * np.uint8(255)])
            )
        return self._sources[phase]

    @functools.cached_property
    def _filled(self) -> NDArray[np.uint8]:
        if self.mask.all():
            return self.pixels
        from scipy.ndimage import distance_transform_edt

        rows, columns = distance_transform_edt(~self.mask, return_distances=False, return_indices=True)
        return np.asarray(self.pixels[:, rows, columns])


class Shrunk:
    """What is left of a pattern at one level, and how finely that must be searched."""

    def __init__(self, pattern: Pattern, shrink: float) -> None:
        self.pattern, self.shrink, self.view = pattern, shrink, pattern.view(shrink)
        self.area = int(self.view.mask.sum())
        self.share = min(_variance(self.view) / pattern.variance, 1)
        """Of the pattern's variance."""

    @functools.cached_property
    def points(self) -> NDArray[np.float64]:
        """`(2, n)`: x and y of the pixels that count, from the centre."""
        return np.asarray(
            np.array(np.nonzero(self.view.mask)[::-1]) + 0.5 - np.array(self.view.mask.shape[::-1])[:, None] / 2
        )

    @functools.cached_property
    def step(self) -> float:
        """Between angles, in radians, and between the logarithms of scales."""
        return min(_DRIFT / math.sqrt((self.points**2).sum(axis=0).mean() + 1e-9), _MOST_STEP)

    def least(self, threshold: float) -> float:
        """The lowest that a match which scores `threshold` at full size can score here.

        At worst, all that differs in it is coarse, and so survives shrinking while only a share of the pattern does.
        """
        if self.shrink == 1 or threshold <= 0:
            return threshold
        return math.sqrt(max(1 - (1 - min(threshold, 1) ** 2) / max(self.share, 1e-9), 0))

    def tolerance(self, shift: float, angle: float, scale: float) -> float:
        """The lowest score of the pattern itself, when it is off by that many pixels, radians and log-scale."""
        mask, scores = self.view.mask, []
        ours = centred(self.view.pixels, mask)
        for x, y, way in ((1, 1, 1), (1, -1, -1), (-1, 1, 1), (0, 1, -1)):
            shrink, phase = self.shrink * math.exp(way * y * scale), int(self.shrink) // 2 * abs(x)
            planes = self.pattern.sampled(shrink, way * angle, mask.shape[::-1], (x * shift, y * shift), phase)
            # What lies outside the mask in an image is unknown, so it is taken to be as far off as the pattern varies.
            theirs, outside = (
                centred(planes[:-1], mask),
                ((1 - planes[-1] / 255) ** 2)[mask].sum() * self.pattern.variance,
            )
            scores.append((ours * theirs).sum() / math.sqrt((ours**2).sum() * ((theirs**2).sum() + 2 * outside) + 1e-9))
        return float(min(scores))


def _variance(view: View) -> float:
    return float((centred(view.pixels, view.mask) ** 2).sum() / view.mask.sum()) if view.mask.any() else 0.0

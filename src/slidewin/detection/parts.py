"""Divides an image that does not fit in memory into parts, which can be worked on in any order and anywhere.

The first stage's parts read the image. Each also shrinks its core, and those pieces make the image that the next
stage's parts read. So the file is read once, however many scales a model looks at.
"""

import bisect
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from slidewin.detection.tiles import Size

Box = tuple[int, int, int, int]

OCTAVES = 2
"""How often the image is halved from one stage to the next."""

WHOLE_PIXELS = 4096**2
"""An image up to this size is one part."""

_SIDE = 3072
_STRIP = 32_000_000, 512  # The most pixels of a view and the least height of a core, where a file holds whole rows.
_ALIGNMENT = 2**OCTAVES  # So that halving a part gives a part of the halved image.


class Part(NamedTuple):
    """The cores of a stage tile its image. Boxes are in the pixels of the image halved `octave` times."""

    octave: int
    core: Box
    view: Box
    """The pixels that it needs."""
    is_last: bool
    """No stage follows, so it has all the coarser scales too."""


class Layer(NamedTuple):
    """Windows or tiles, in rows and columns on the image resized to `size`."""

    size: Size
    octave: int
    xs: Sequence[int]
    ys: Sequence[int]
    extent: Size

    def owned(self, image: Size, part: Part) -> tuple[range, range]:
        """The columns and rows that start in a part's core. Each belongs to one part of one stage."""
        if self.octave < part.octave or (self.octave >= part.octave + OCTAVES and not part.is_last):
            return range(0), range(0)

        def first_from(edge: int, axis: int, starts: Sequence[int]) -> int:
            position = (edge << part.octave) * self.size[axis] / image[axis]
            return len(starts) if position >= self.size[axis] else bisect.bisect_left(starts, position) if edge else 0

        columns, rows = (
            range(*(first_from(edge, axis, starts) for edge in part.core[axis::2]))
            for axis, starts in enumerate((self.xs, self.ys))
        )
        return (columns, rows) if columns and rows else (range(0), range(0))

    def hull(self, columns: range, rows: range) -> Box:
        """The box around these windows or tiles."""
        return (
            self.xs[columns[0]],
            self.ys[rows[0]],
            self.xs[columns[-1]] + self.extent[0],
            self.ys[rows[-1]] + self.extent[1],
        )


def halved(size: Size, octave: int) -> Size:
    """An image's size after so many halvings."""
    return -(-size[0] >> octave), -(-size[1] >> octave)


def cores(size: Size, in_rows: bool, reach: float = 0) -> list[Box]:
    """Boxes of like size that tile an image. With `in_rows` they are low, and as wide as `reach` more rows allow."""
    if math.prod(size) <= WHOLE_PIXELS:
        return [(0, 0, *size)]
    width = min(size[0], max(_SIDE, int(_STRIP[0] / (_STRIP[1] + reach)) if in_rows else _SIDE**2 // size[1]))
    counts = -(-size[0] // width), -(-size[1] // max(_SIDE**2 // width, _STRIP[1]))
    xs, ys = (
        [*(length * index // count // _ALIGNMENT * _ALIGNMENT for index in range(count)), length]
        for length, count in zip(size, counts, strict=True)
    )
    return [(x, y, right, bottom) for y, bottom in itertools.pairwise(ys) for x, right in itertools.pairwise(xs)]


def lay_parts(size: Size, layers: Sequence[Layer], margin: int, in_rows: bool) -> list[list[Part]]:
    """The parts of each stage. A view holds its core with a margin, and the windows or tiles that start there."""
    stages: list[list[Part]] = []
    reach = max(
        (each.extent[1] * size[1] / each.size[1] for each in layers if each.octave < OCTAVES), default=2 * margin
    )
    while not stages or not stages[-1][0].is_last:
        octave = OCTAVES * len(stages)
        boxes = cores(halved(size, octave), in_rows and not stages, reach)
        is_last = len(boxes) == 1 or all(layer.octave < octave + OCTAVES for layer in layers)
        parts = [Part(octave, core, core, is_last) for core in boxes]
        stages.append([part._replace(view=_view(size, layers, margin, part)) for part in parts])
    return stages


def _view(size: Size, layers: Sequence[Layer], margin: int, part: Part) -> Box:
    boxes: list[Sequence[float]] = [
        [side + margin * sign for side, sign in zip(part.core, (-1, -1, 1, 1), strict=True)]
    ]
    for layer in layers:
        if (owned := layer.owned(size, part))[0]:
            steps = [ours / theirs / 2**part.octave for ours, theirs in zip(size, layer.size, strict=True)] * 2
            slack = -_ALIGNMENT, -_ALIGNMENT, _ALIGNMENT, _ALIGNMENT  # Resizing reads a pixel's neighbours too.
            boxes.append(
                [side * step + more for side, step, more in zip(layer.hull(*owned), steps, slack, strict=True)]
            )
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    left, top = (max(math.floor(min(sides) / _ALIGNMENT) * _ALIGNMENT, 0) for sides in (lefts, tops))
    right, bottom = (
        min(math.ceil(max(sides) / _ALIGNMENT) * _ALIGNMENT, length)
        for sides, length in zip((rights, bottoms), halved(size, part.octave), strict=True)
    )
    return left, top, right, bottom

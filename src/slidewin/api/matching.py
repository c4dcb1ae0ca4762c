"""`match`, and templates as a model or a scorer."""

import os
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from slidewin.api.detecting import detect
from slidewin.core.matches import Matches
from slidewin.core.pixels import to_planes
from slidewin.io.images import ImageLike, read_image
from slidewin.io.templates import name_of, read_template, read_templates
from slidewin.matching.matcher import Matcher
from slidewin.models.correlation import Correlation

Range = float | tuple[float, float]


def match(template: Any, image: ImageLike, threshold: float | None = None, **options: Any) -> Matches:
    """Find copies of a template, by zero-mean normalised cross-correlation.

    Args:
        template: a path, a PIL image or an array; or several, as a folder, a list or a mapping from their names.
        threshold: the lowest correlation. By default 0.8, or more for a template with little detail.
        options: those of `Templates`, such as `scales=(0.5, 2)` and `angles=(0, 360)`.

    >>> image = np.random.default_rng(0).integers(256, size=(60, 90), dtype=np.uint8)
    >>> match(image[20:44, 30:54], image).boxes.tolist()
    [[30.0, 20.0, 54.0, 44.0]]
    """
    return cast(Matches, detect(Templates(template, **options), image, threshold))


class Templates(Matcher):
    """Templates made ready for many images: a model for `detect`, `detect_all` and `evaluate`.

    Args:
        template: as for `match`. Colour counts if both it and the image have it, and transparent pixels do not count.
        scales: how many times as large as the template a copy may be: one number, or the lowest and the highest.
        angles: the degrees by which it may be turned anticlockwise, likewise.
        mask: an image or array of the template's size, light where it counts.
        exhaustive: scan at full size, and not at the coarsest that the template allows.
        iou: the most that two matches of one template may overlap.
    """

    def __init__(
        self,
        template: Any,
        scales: Range = 1,
        angles: Range = 0,
        mask: Any = None,
        exhaustive: bool = False,
        iou: float = 0.3,
    ) -> None:
        super().__init__(read_templates(template, mask), scales, angles, exhaustive, iou)
        given = [*template, mask] if isinstance(template, list | tuple) else [template, mask]
        self.files = [Path(each) for each in given if isinstance(each, str | os.PathLike)]  # Not to be drawn over.


class Template(Correlation):
    """One upright template as the scorer of a `Scan`, with no refinement."""

    def __init__(self, template: ImageLike, mask: Any = None, label: str | None = None) -> None:
        pixels, counted = read_template(template, mask)
        super().__init__(to_planes(pixels, None), counted, name_of(template) if label is None else label)

    def score_map(self, image: ImageLike) -> NDArray[np.float32]:
        """The correlation of the window whose top left is at each row and column. A flat window scores 0."""
        return self.score_planes(to_planes(read_image(image), self.bands))

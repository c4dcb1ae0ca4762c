"""The pictures that `--draw` writes."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError
from slidewin.core.protocols import Detector
from slidewin.detection.tiling import Tiling
from slidewin.io.drawing import draw, draw_coverage, save_picture


class Pictures:
    """Draws each of `paths` into a folder, over the coverage of a detector's tiles if one is given.

    It writes over nothing beside those or the `others`.
    """

    def __init__(
        self, paths: list[Path], folder: Path, coverage_of: Detector | None, others: Sequence[Path] = ()
    ) -> None:
        if coverage_of is not None and not isinstance(coverage_of, Tiling):
            raise SlidewinError("--coverage applies only to neural models, which are run in tiles")
        self._tiling, self._targets = coverage_of, _picture_paths(paths, folder, others) if paths else {}
        self.place = self._targets[paths[0]] if len(paths) == 1 else folder

    def write(self, path: Path, image: NDArray[np.uint8], found: Detections) -> None:
        size = image.shape[1], image.shape[0]
        background = draw_coverage(image, self._tiling.tiles(size)) if self._tiling else image
        save_picture(draw(background, found), self._targets[path])


def _picture_paths(paths: list[Path], folder: Path, others: Sequence[Path]) -> dict[Path, Path]:
    """Where each image is drawn: at its path below the inputs' common folder, and never over an input."""
    if folder.exists() and not folder.is_dir():
        raise SlidewinError(f"--draw needs a folder, but {folder} is a file")
    whole = [Path(os.path.normpath(path.absolute())) for path in paths]
    common = os.path.commonpath([path.parent for path in whole])
    originals = {place.parent.resolve() for path in paths for place in (path, path.resolve())}
    originals |= {(other if other.is_dir() else other.parent).resolve() for other in others}
    pictures: dict[Path, Path] = {}
    taken: set[str] = set()
    for path, absolute in zip(paths, whole, strict=True):
        picture = folder / absolute.relative_to(common)
        while picture.suffix.lower() not in (".jpg", ".jpeg", ".png") or str(picture).casefold() in taken:
            picture = picture.with_name(picture.name + ".jpg")
        if picture.resolve().parent in originals and picture.exists():
            raise SlidewinError(f"--draw {folder} would overwrite {picture}, among the inputs; choose another folder")
        taken.add(str(picture).casefold())
        pictures[path] = picture
    return pictures

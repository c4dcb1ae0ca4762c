"""The pictures and videos that `--draw` writes."""

import itertools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError
from slidewin.core.matches import Matches
from slidewin.detection.tiling import Tiling
from slidewin.io import videos
from slidewin.io.drawing import draw, draw_coverage, save_picture
from slidewin.io.files import replacing
from slidewin.io.rasters import TO_SHOW, open_raster
from slidewin.survey.search import Search
from slidewin.survey.views import view_raster

_RASTER_SIDE = 8192


class Picture(NamedTuple):
    """Where one input is drawn, and whether over the coverage of the network's tiles."""

    path: Path
    coverage: bool

    def mark(self) -> list[Any]:
        """Changes if the file does. Machines that share a folder agree on it."""
        try:
            return [self.coverage, (status := self.path.stat()).st_size, status.st_mtime_ns]
        except OSError:
            return []

    def of_photo(self, search: Search, pixels: NDArray[np.uint8], found: Detections) -> list[Any]:
        """Write it, and return its `mark`."""
        save_picture(self._drawn(search, pixels, found, pixels.shape[1::-1]), self.path)
        return self.mark()

    def of_raster(self, search: Search, path: Path, found: Detections) -> list[Any]:
        raster = open_raster(path, search.reading._replace(bands=TO_SHOW.bands, ranges=None))
        overview = view_raster(raster, _RASTER_SIDE, np.empty((0, 4)), 1).overview
        save_picture(self._drawn(search, np.asarray(overview), found, raster.size), self.path)
        return self.mark()

    def of_video(self, search: Search, path: Path, every: int, found: Iterable[Detections]) -> list[Any]:
        frames = zip(found, itertools.islice(videos.read_frames(path), 0, None, every), strict=False)
        shown = ((frame.time, frame.pixels(), each) for each, frame in frames)
        with replacing(self.path, sole_writer=True) as partial:
            pictures = ((time, self._drawn(search, pixels, each, pixels.shape[1::-1])) for time, pixels, each in shown)
            videos.write_video(pictures, partial, path, every)
        return self.mark()

    def _drawn(self, search: Search, pixels: Any, found: Detections, size: tuple[int, int]) -> Image.Image:
        """`pixels` may show the image of this size shrunken."""
        if (scale := pixels.shape[1] / size[0]) != 1:
            found = found.with_boxes(found.boxes * scale)
            found = (
                Matches.of(found, found.poses * (scale, scale, scale, 1, 1, 1)) if isinstance(found, Matches) else found
            )
        if self.coverage and isinstance(search.detector, Tiling):
            pixels = draw_coverage(pixels, search.detector.tiles(size) * scale)
        return draw(pixels, found)


def picture_paths(names: Sequence[str], folder: Path, others: Sequence[Path]) -> list[str]:
    """Where each input is drawn: at its path below the inputs' common folder, and never over an input or `others`."""
    if folder.exists() and not folder.is_dir():
        raise SlidewinError(f"--draw needs a folder, but {folder} is a file")
    common = os.path.commonpath({os.path.dirname(os.path.abspath(name)) for name in names} or ["."])  # noqa: PTH100, PTH120
    originals = {place.parent.resolve() for path in map(Path, names) for place in (path, path.resolve())}
    originals |= {(other if other.is_dir() else other.parent).resolve() for other in others}
    pictures, taken = [], set[str]()
    for name in names:
        picture, endings = (
            folder / os.path.relpath(name, common),
            (".mp4",) if videos.is_video(name) else (".jpg", ".jpeg", ".png"),
        )
        while picture.suffix.lower() not in endings or str(picture).casefold() in taken:
            picture = picture.with_name(picture.name + endings[0])
        if picture.resolve().parent in originals and picture.exists():
            raise SlidewinError(f"--draw {folder} would overwrite {picture}, among the inputs; choose another folder")
        taken.add(str(picture).casefold())
        pictures.append(str(picture))
    return pictures

"""Finds an installed copy of OpenCV's stock cascades, without importing OpenCV. slidewin ships none."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from slidewin.core.errors import SlidewinError

WHERE_TO_GET = (
    "get them with `pip install --no-deps --target DIR 'opencv-python-headless<5'` and set "
    "SLIDEWIN_CASCADES=DIR/cv2/data, or download them from https://github.com/opencv/opencv/tree/4.x/data"
)


def stock_folder() -> Path:
    """The first folder that holds stock Haar cascades."""
    for folder in _candidates():
        if any(folder.glob("haarcascade_*.xml")):
            return folder
    raise SlidewinError(f"OpenCV's stock cascades are not installed; {WHERE_TO_GET}")


def _candidates() -> Iterator[Path]:
    if chosen := os.environ.get("SLIDEWIN_CASCADES"):
        yield Path(chosen)
    yield from (Path(entry, "cv2", "data") for entry in sys.path)
    for prefix in (sys.prefix, "/usr", "/usr/local", "/opt/homebrew"):
        yield from (Path(prefix, "share", name, "haarcascades") for name in ("opencv4", "opencv"))
    yield Path(sys.prefix, "Library", "etc", "haarcascades")

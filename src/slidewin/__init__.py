"""Fast object detection by scanning windows.

>>> import slidewin as sw
>>> found = sw.detect(sw.load("haarcascade_frontalface_alt2.xml"), "team.jpg")  # doctest: +SKIP
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from slidewin.api import detect, load
    from slidewin.core.detections import Detections
    from slidewin.core.errors import SlidewinError
    from slidewin.core.threads import get_threads, set_threads
    from slidewin.detection.merging import average, group_overlapping, group_similar, mean_shift, nms, vote
    from slidewin.detection.scan import Scan
    from slidewin.io.drawing import draw
    from slidewin.io.images import read_image
    from slidewin.models.crops import Crops

__version__ = "0.1.0"

__all__ = [
    "Crops",
    "Detections",
    "Scan",
    "SlidewinError",
    "average",
    "detect",
    "draw",
    "get_threads",
    "group_overlapping",
    "group_similar",
    "load",
    "mean_shift",
    "nms",
    "read_image",
    "set_threads",
    "vote",
]

# Names are imported on first use, so that the command line starts without NumPy and Numba.
_HOMES = {
    "api": ("detect", "load"),
    "core.detections": ("Detections",),
    "core.errors": ("SlidewinError",),
    "core.threads": ("get_threads", "set_threads"),
    "detection.merging": ("average", "group_overlapping", "group_similar", "mean_shift", "nms", "vote"),
    "detection.scan": ("Scan",),
    "io.drawing": ("draw",),
    "io.images": ("read_image",),
    "models.crops": ("Crops",),
}


def __getattr__(name: str) -> Any:
    if name == "opencv":
        return importlib.import_module(f"{__name__}.opencv")
    for module, names in _HOMES.items():
        if name in names:
            return globals().setdefault(name, getattr(importlib.import_module(f"{__name__}.{module}"), name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

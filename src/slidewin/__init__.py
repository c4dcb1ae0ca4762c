"""Fast object detection by scanning windows.

>>> import slidewin as sw
>>> found = sw.detect(sw.load("haarcascade_frontalface_alt2.xml"), "team.jpg")  # doctest: +SKIP
"""

import importlib
from typing import TYPE_CHECKING, Any

from slidewin.core.version import VERSION

if TYPE_CHECKING:
    from slidewin.api.detecting import detect, detect_all
    from slidewin.api.evaluating import evaluate
    from slidewin.api.exporting import export
    from slidewin.api.loading import load, save
    from slidewin.api.matching import Template, Templates, match
    from slidewin.api.proposing import Proposals
    from slidewin.api.surveying import Survey
    from slidewin.api.training import train
    from slidewin.api.tuning import tune
    from slidewin.core.dataset import Dataset
    from slidewin.core.detections import Detections
    from slidewin.core.errors import SlidewinError
    from slidewin.core.matches import Matches
    from slidewin.core.threads import get_threads, set_threads
    from slidewin.detection.merging import average, group_overlapping, group_similar, mean_shift, nms, vote
    from slidewin.detection.scan import Scan
    from slidewin.detection.tiles import tile_grid
    from slidewin.detection.tiling import Tiling
    from slidewin.io.coco_results import to_coco
    from slidewin.io.drawing import draw, draw_coverage
    from slidewin.io.images import read_image
    from slidewin.io.labels import read_dataset
    from slidewin.io.results import Result
    from slidewin.io.settings import read_settings
    from slidewin.models.crops import Crops
    from slidewin.neural.convolutional import Convolutional
    from slidewin.survey.report import report

__version__ = VERSION

__all__ = [
    "Convolutional",
    "Crops",
    "Dataset",
    "Detections",
    "Matches",
    "Proposals",
    "Result",
    "Scan",
    "SlidewinError",
    "Survey",
    "Template",
    "Templates",
    "Tiling",
    "average",
    "detect",
    "detect_all",
    "draw",
    "draw_coverage",
    "evaluate",
    "export",
    "get_threads",
    "group_overlapping",
    "group_similar",
    "load",
    "match",
    "mean_shift",
    "nms",
    "read_dataset",
    "read_image",
    "read_settings",
    "report",
    "save",
    "set_threads",
    "tile_grid",
    "to_coco",
    "train",
    "tune",
    "vote",
]

# Names are imported on first use, so that the command line starts without NumPy and Numba.
_HOMES = {
    "api.detecting": ("detect", "detect_all"),
    "api.exporting": ("export",),
    "api.loading": ("load", "save"),
    "api.evaluating": ("evaluate",),
    "api.matching": ("Template", "Templates", "match"),
    "core.matches": ("Matches",),
    "api.proposing": ("Proposals",),
    "neural.convolutional": ("Convolutional",),
    "api.surveying": ("Survey",),
    "survey.report": ("report",),
    "io.results": ("Result",),
    "api.training": ("train",),
    "api.tuning": ("tune",),
    "core.dataset": ("Dataset",),
    "io.labels": ("read_dataset",),
    "io.settings": ("read_settings",),
    "core.detections": ("Detections",),
    "core.errors": ("SlidewinError",),
    "core.threads": ("get_threads", "set_threads"),
    "detection.merging": ("average", "group_overlapping", "group_similar", "mean_shift", "nms", "vote"),
    "detection.scan": ("Scan",),
    "detection.tiles": ("tile_grid",),
    "detection.tiling": ("Tiling",),
    "io.coco_results": ("to_coco",),
    "io.drawing": ("draw", "draw_coverage"),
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

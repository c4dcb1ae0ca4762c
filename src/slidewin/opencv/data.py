"""`haarcascades`: the folder of an installed copy of OpenCV's stock cascades, ending in a separator."""

import os

from slidewin.io.stock import stock_folder

haarcascades: str


def __getattr__(name: str) -> str:
    if name == "haarcascades":
        return f"{stock_folder()}{os.sep}"
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

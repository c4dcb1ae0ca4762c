"""Weights that find people with the default `HOGDescriptor`."""

import importlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from slidewin.core.errors import SlidewinError

WEIGHTS = Path(__file__).with_name("people_hog.npy")


def people_detector() -> NDArray[np.float32]:
    """slidewin's own weights, in OpenCV's layout, for a person about 96 pixels tall in the 64×128 window.

    They were trained on the INRIA Person crops; `docs/hog.md` has their terms.
    """
    return np.asarray(np.load(WEIGHTS, allow_pickle=False))


def HOGDescriptor_getDefaultPeopleDetector() -> NDArray[np.float32]:
    """OpenCV's weights, from an installed OpenCV that has them. This alone imports `cv2`."""
    try:
        return np.asarray(importlib.import_module("cv2").HOGDescriptor.getDefaultPeopleDetector())
    except (ImportError, AttributeError) as error:
        raise SlidewinError(
            "no installed OpenCV has its people detector; use slidewin.opencv.people_detector(), "
            "which gives slidewin's own weights in the same layout"
        ) from error

"""Images as OpenCV's functions take them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.core.errors import SlidewinError


def check_image(image: Any, bands: tuple[int, ...]) -> NDArray[np.uint8]:
    """A uint8 array with one of these numbers of bands; with one, it has two dimensions."""
    if type(image).__name__ == "UMat":
        image = image.get()
    if not isinstance(image, np.ndarray):
        hint = "; cv2.imread gives None for a file that it cannot read" if image is None else ""
        raise SlidewinError(f"the image is {type(image).__name__}, not a NumPy array{hint}")
    if image.dtype != np.uint8 or not (image.ndim == 2 or (image.ndim == 3 and image.shape[2] in bands)):
        kinds = "grey, BGR or BGRA" if 4 in bands else "grey or BGR"
        raise SlidewinError(f"the image is {image.dtype} of shape {image.shape}; give uint8 {kinds}")
    return image[..., 0] if image.shape[2:] == (1,) else image

"""Brings arrays of any depth and layout to the 8-bit forms that models see."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.core import limits
from slidewin.core.errors import SlidewinError
from slidewin.core.jit import frozen, inline, kernel
from slidewin.core.scaling import extremes, scaling_between, to_bytes
from slidewin.core.vector import Pointer, pointer


class Reading(NamedTuple):
    """How a model wants its images."""

    bands: int | None = None
    """With 1, 3 or None, an image is grey or RGB, and alpha is ignored. Any other count of bands is data."""
    ranges: Sequence[Sequence[float]] | None = None
    """For each band, the values of a deep image that become 0 and 255."""
    chosen: Sequence[int] | None = None
    """The image's bands that are used, counted from 1."""
    span: Sequence[float] | None = None
    """The user's low and high for all bands of a deep image, which win over `ranges`."""

    @property
    def is_photo(self) -> bool:
        return self.bands in (None, 1, 3)

    def check(self) -> None:
        """Refuse choices that do not suit the bands."""
        if self.chosen is not None:
            counts, listed = (1, 3) if self.is_photo else (self.bands,), np.array(self.chosen, object)
            if (
                listed.ndim != 1
                or len(listed) not in counts
                or not all(isinstance(n, Integral) and int(n) > 0 for n in listed)
            ):
                raise SlidewinError(
                    f"bands={self.chosen!r} is not usable; give {' or '.join(map(str, counts))} numbers, counted from 1"
                )
        if self.span is not None and (np.shape(self.span) != (2,) or not _is_range(*self.span)):
            raise SlidewinError(f"value_range={self.span!r} is not usable; give a low and then a high")
        if self.ranges is None:
            return
        pairs = np.array(self.ranges, object)
        if pairs.shape != (self.bands or 1, 2) or not all(_is_range(*pair) for pair in pairs):
            raise SlidewinError(f"value_ranges={self.ranges!r} is not usable; give each band a low below its high")

    def check_bands(self, count: int) -> None:
        """Refuse an image with too few bands for the choice."""
        if self.chosen is not None and max(self.chosen) > count:
            raise SlidewinError(
                f"the image has {count} band{'s' * (count > 1)}, so no band {max(self.chosen)}; change --bands"
            )


def _is_range(low: Any, high: Any) -> bool:
    return isinstance(low, Real) and isinstance(high, Real) and -math.inf < float(low) < float(high) < math.inf


PHOTO = Reading()


def standardise(array: NDArray[Any], reading: Reading = PHOTO) -> NDArray[np.uint8]:
    """An `(h, w)` or `(h, w, bands)` array as bytes: `(h, w)` grey, `(h, w, 3)` RGB, or the bands asked for.

    Bytes stay as they are. Without ranges, other integers are taken to have the fewest bits, of 8, 10, 12, 14, 16,
    24 and 32, that hold the largest. Floats are taken to run from 0 to 1 if they about do, and otherwise like
    integers. Values that go well below zero are stretched from the lowest to the highest. NaN is black.
    """
    if reading.chosen is not None:
        reading.check_bands(np.atleast_3d(check_image(array)).shape[2])
        array = np.atleast_3d(array)[..., np.subtract(reading.chosen, 1)]
    array = _chosen_bands(array, reading)
    if array.dtype == np.uint8:
        return array
    scaling = scaling_between(*extremes(array), array.dtype, reading.ranges, reading.span)
    return to_bytes(array, scaling)


def check_image(array: NDArray[Any]) -> NDArray[Any]:
    """Refuse an array that is no image."""
    if array.dtype.kind not in "buif":
        raise SlidewinError(f"the image holds {array.dtype} values; give integers or floats")
    if array.ndim not in (2, 3) or array.size == 0 or math.prod(array.shape[2:]) > limits.MAX_BANDS:
        raise SlidewinError(
            f"the image has shape {array.shape}; give (height, width) or (height, width, bands), not empty, "
            f"with at most {limits.MAX_BANDS} bands"
        )
    return array


def _chosen_bands(array: NDArray[Any], reading: Reading) -> NDArray[Any]:
    bands = math.prod(check_image(array).shape[2:])
    if reading.is_photo and bands <= 4:
        return array if array.ndim == 2 else array[..., :3] if bands >= 3 else array[..., 0]
    if bands != reading.bands:
        wanted = "grey or RGB" if reading.is_photo else f"{reading.bands} bands"
        raise SlidewinError(
            f"the image has shape {array.shape}, which is {bands} band{'s' * (bands > 1)}, but {wanted} are needed"
            + "; choose them with --bands" * (bands > (reading.bands or 3))
        )
    return array


def to_grey(image: NDArray[np.uint8], bgr: bool = False) -> NDArray[np.uint8]:
    """The contiguous luma of a grey, three-band or four-band image, rounded as OpenCV rounds it."""
    if image.ndim == 2:
        return np.ascontiguousarray(image)
    grey = np.empty(image.shape[:2], np.uint8)
    _luma(frozen(np.ascontiguousarray(image)), *((3735, 9798) if bgr else (9798, 3735)), grey)
    return grey


def to_planes(image: NDArray[np.uint8], bands: int | None) -> NDArray[np.uint8]:
    """An image as contiguous `(bands, h, w)` planes. Grey and RGB give 1, 3, or with None as many as they have."""
    if bands not in (None, 1, 3):
        return np.ascontiguousarray(_chosen_bands(image, Reading(bands)).transpose(2, 0, 1))
    if bands == 1 or image.ndim == 2:
        grey = to_grey(image)[None]
        return np.repeat(grey, 3, axis=0) if bands == 3 else grey
    planes = np.empty((3, *image.shape[:2]), np.uint8)
    _separate(frozen(np.ascontiguousarray(image)), planes)
    return planes


@inline
def _luma_of(source: Pointer, bands: int, first: int, third: int, target: Pointer, count: int) -> None:
    for index in range(count):
        pixel = source + bands * index
        target[index] = np.uint32(pixel[0] * first + pixel[1] * 19235 + pixel[2] * third + 16384) >> 15


@kernel
def _luma(image: NDArray[np.uint8], first: int, third: int, grey: NDArray[np.uint8]) -> None:
    if image.shape[2] == 3:  # A constant pitch lets LLVM use vectors.
        _luma_of(pointer(image), 3, first & 0x7FFF, third & 0x7FFF, pointer(grey), grey.size)
    else:
        _luma_of(pointer(image), image.shape[2], first, third, pointer(grey), grey.size)


@kernel
def _separate(image: NDArray[np.uint8], planes: NDArray[np.uint8]) -> None:
    source, target, count = pointer(image), pointer(planes), planes.size // 3
    for index in range(count):
        red, green, blue = source[3 * index], source[3 * index + 1], source[3 * index + 2]
        target[index], target[count + index], target[2 * count + index] = red, green, blue

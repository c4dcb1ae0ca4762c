"""Looks at some labelled images, to tell their bands, their range of values and how much room the objects have."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.core.dataset import Dataset
from slidewin.core.pixels import Reading, standardise
from slidewin.io.images import read_values
from slidewin.training.shapes import Objects

_LOOKED_AT = 12
_SAMPLED = 200  # Rows and columns of each image.
_TAIL = 0.1  # The percentage of values at each end that may be clipped, unless they lie on objects.
_HEADROOM = 0.1  # For images that are a little darker or brighter than those seen.


def look_at(dataset: Dataset, objects: Objects, grey: bool, chosen: Sequence[int] | None) -> tuple[Reading, float]:
    """How to read the images, and the median distance from an object to its image's border, over its size."""

    def values(image: Any) -> NDArray[Any]:
        every = np.atleast_3d(read_values(image))
        Reading(chosen=chosen).check_bands(every.shape[2])
        return every if chosen is None else every[..., np.subtract(chosen, 1)]

    overviews, insides, room = [], [], []
    for row in np.unique(np.linspace(0, len(objects.boxes) - 1, _LOOKED_AT).astype(int)):
        image, box = values(dataset.images[objects.images[row]]), objects.boxes[row]
        left, top, right, bottom = np.rint(box).clip(min=0).astype(int)
        overviews.append(_thinned(image))
        insides.append(_thinned(image[top:bottom, left:right]))
        room.append(min(*box[:2], *(image.shape[1::-1] - box[2:])) / np.sqrt(np.prod(box[2:] - box[:2])))
    counts = [len(chosen) if chosen else _data_bands(each) for each in overviews]
    backgrounds = [image for image, truth in zip(dataset.images, dataset.truths, strict=True) if not len(truth)][:2]
    if len({each.shape[2] for each in (*overviews, *map(values, backgrounds))}) > 1:
        counts = [count - (count in (2, 4)) for count in counts]  # A band that only some images have is alpha.
    bands = max(counts) if max(counts) not in (1, 3) else 3 if np.median(counts) > 2 and not grey else 1
    deep = [index for index, each in enumerate(overviews) if each.dtype != np.uint8 and each.dtype != np.bool_]
    if 2 * len(deep) <= len(overviews):
        return Reading(bands, None, chosen), float(np.median(room))
    ends = np.array([_ends(overviews[index], insides[index], bands) for index in deep])
    low, high = ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)
    spare = np.where(high > low, _HEADROOM * (high - low), 1)
    ranges = np.column_stack([np.where(low >= 0, (low - spare).clip(min=0), low - spare), high + spare])
    return Reading(bands, tuple(map(tuple, ranges.tolist())), chosen), float(np.median(room))


def _thinned(image: NDArray[Any]) -> NDArray[Any]:
    return image[:: len(image) // _SAMPLED + 1, :: image.shape[1] // _SAMPLED + 1].copy()


def _data_bands(image: NDArray[Any]) -> int:
    """The bands that hold a picture. A second or fourth that is mostly clear or opaque is alpha."""
    bands, last = image.shape[2], image[..., -1]
    if bands in (2, 4) and np.mean((last == 0) | (last == np.nanmax(last, initial=0))) > 0.8:
        bands -= 1
    return 1 if bands == 3 and np.ptp(standardise(image), axis=2).max() <= 8 else bands


def _ends(overview: NDArray[Any], inside: NDArray[Any], bands: int) -> NDArray[np.float64]:
    """The low and high of each band. Those of grey or RGB are the same for all, which keeps the hues."""
    ends = []
    for band in range(bands):
        chosen = slice(0, 3 if overview.shape[2] >= 3 else 1) if bands in (1, 3) else band % overview.shape[2]
        parts = (each[..., chosen].astype(np.float64) for each in (overview, inside))
        found = [np.percentile(each, [_TAIL, 100 - _TAIL]) for part in parts if (each := part[np.isfinite(part)]).size]
        ends.append((np.min(found), np.max(found)) if found else (0, 0))
    return np.transpose(ends)

"""Chooses which values of a deep image become 0 and 255, and converts them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.core.jit import frozen, kernel

_DEPTHS = (8, 10, 12, 14, 16, 24, 32, 64)
_OVERSHOOT = 1.25  # Filters push floats a little past their nominal range.
_CHUNK = 1 << 20  # Values that are handled at a time, to bound the temporary arrays.
_STRAY, _TAIL = 1e-5, 5e-3  # The share of a raster's values at each end that are faults, and that may be clipped.
_FILLS = (-32768, -32767, -10000, -9999, 65535)  # What stands for no data, also in files that do not say so.
_FAINT = 96  # A raster whose values would span fewer of the 256 levels is stretched.

Ranges = Sequence[Sequence[float]] | None


class Scaling(NamedTuple):
    """What to subtract, multiply by and add before the fraction is dropped. The first two may be for each band."""

    low: Any
    gain: Any
    offset: float


def extremes(array: NDArray[Any]) -> tuple[float, float]:
    """The lowest and the highest finite value."""
    if array.dtype.kind != "f":
        return float(array.min()), float(array.max())
    finite = (array[rows][np.isfinite(array[rows])] for rows in _chunks(array))
    ends = [(float(values.min()), float(values.max())) for values in finite if values.size] or [(0.0, 0.0)]
    return min(end[0] for end in ends), max(end[1] for end in ends)


def scaling_between(
    low: float, high: float, dtype: np.dtype[Any], ranges: Ranges, span: Sequence[float] | None
) -> Scaling:
    """For a photo whose values run from `low` to `high`. See `pixels.standardise` and `pixels.Reading`."""
    if given := _given(high, dtype, ranges, span):
        return given
    if low < 0 and low < -(_OVERSHOOT - 1) * high and high > low:
        return _stretch(low, high)
    if dtype.kind == "b" or (dtype.kind == "f" and high <= _OVERSHOOT):
        return _stretch(0, 1)
    if dtype.kind == "f" and high <= 255 * _OVERSHOOT:
        return _stretch(0, 255)
    return Scaling(0, next((2.0 ** (8 - depth) for depth in _DEPTHS if high < 2**depth), 255 / max(high, 1)), 0)


def scaling_for_sample(sample: NDArray[Any], ranges: Ranges, span: Sequence[float] | None) -> Scaling:
    """For a whole raster, from some of its values: as for a photo, unless that would leave it faint.

    Sensors fill little of their range. A picture that was made from bytes has few distinct values, and is never
    stretched, so that it gives those bytes again.
    """
    is_sound = (np.abs(sample) < 1e30) & ~np.isin(sample, _FILLS)
    values = np.sort(sample[is_sound]) if is_sound.any() else np.zeros(1, sample.dtype)
    low, dark, bright, high = (
        float(values[round(at * (len(values) - 1))]) for at in (_STRAY, _TAIL, 1 - _TAIL, 1 - _STRAY)
    )
    if given := _given(high, sample.dtype, ranges, span):
        return given
    if sample.dtype == np.uint16 and not (values % 257).any():
        return Scaling(0, 1 / 256, 0)
    usual = scaling_between(low, high, sample.dtype, None, None)
    if (bright - dark) * usual.gain >= _FAINT or bright == dark or np.count_nonzero(values[1:] != values[:-1]) < 256:
        return usual
    return _stretch(0 if 0 <= dark < bright / 2 else dark, bright)


def to_bytes(array: NDArray[Any], scaling: Scaling) -> NDArray[np.uint8]:
    """An `(h, w)` or `(h, w, bands)` array, scaled and clipped. NaN becomes 0."""
    bands, result = np.atleast_3d(array).shape[2], np.empty(array.shape, np.uint8)
    if np.size(scaling.low) > bands:  # A grey image for a colour model, whose bands have about one range.
        scaling = Scaling(np.mean(scaling.low), 1 / np.mean(1 / scaling.gain), scaling.offset)
    lows, gains = (np.tile(np.broadcast_to(each, bands), array.shape[1]).astype(np.float64) for each in scaling[:2])
    kind = array.dtype if array.dtype in (np.uint16, np.float32) else np.float64  # Each is compiled apart.
    for rows in _chunks(array):
        values = np.ascontiguousarray(array[rows], kind).reshape(-1, len(lows))
        _scale(frozen(values), lows, gains, float(scaling.offset), result[rows].reshape(values.shape))
    return result


def _given(high: float, dtype: np.dtype[Any], ranges: Ranges, span: Sequence[float] | None) -> Scaling | None:
    if span is not None:
        return _stretch(*span)
    # Fractions of 1 and counts of a sensor are different units, so ranges in one say nothing of the other.
    if ranges is not None and (high <= _OVERSHOOT and dtype.kind in "bf") == (np.max(ranges) <= 2 * _OVERSHOOT):
        return _stretch(*np.transpose(ranges))
    return None


def _stretch(low: Any, high: Any) -> Scaling:
    return Scaling(low, 255 / (high - low), 0.5)


def _chunks(array: NDArray[Any]) -> list[slice]:
    rows = max(_CHUNK * len(array) // array.size, 1)
    return [slice(top, top + rows) for top in range(0, len(array), rows)]


@kernel
def _scale(
    values: NDArray[Any],
    lows: NDArray[np.float64],
    gains: NDArray[np.float64],
    offset: float,
    result: NDArray[np.uint8],
) -> None:
    for row in range(len(values)):
        source, target = values[row], result[row]
        for index in range(len(lows)):
            value = (source[index] - lows[index]) * gains[index] + offset
            value = value if value > 0 else 0.0
            target[index] = np.int32(value if value < 255 else 255.0)

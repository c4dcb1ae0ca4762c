"""Reads GeoTIFFs and large TIFFs a window at a time, with one scaling of values for the whole file."""

import contextlib
import dataclasses
import functools
import math
import threading
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.core import limits
from slidewin.core.errors import SlidewinError, need
from slidewin.core.pixels import Reading
from slidewin.core.scaling import Scaling, scaling_for_sample, to_bytes
from slidewin.core.threads import parallel_map
from slidewin.io.files import stamp
from slidewin.io.maps import Georeference
from slidewin.io.tiffs import Blocks, all_blocks, occupied_blocks, sidecars

Box = Sequence[int]

TO_SHOW, EVERY_BAND = Reading(-1), Reading(0)
"""Readings for a person, who gets the first three bands if none is marked as a colour; and for `values`."""

_CHUNK_BYTES = 16 * 2**20
_PATCHES, _PATCH = 16, 128  # Along each side, for the sample that decides the scaling.
_ENOUGH = 20_000  # Pixels with data in that sample.
_COLOURS = ("red", "green", "blue")
_opening = threading.Lock()


@dataclasses.dataclass(frozen=True, eq=False)
class Raster:
    """Some bands of a file. It keeps nothing open, so any thread or process may read from it."""

    path: Path
    size: tuple[int, int]
    bands: tuple[int, ...]
    dtype: np.dtype[Any]
    pixel_bytes: int
    """What GDAL decodes for a pixel."""
    blocks: Blocks
    nodata: float | None
    alpha: int | None
    has_mask: bool
    palette: NDArray[np.uint8] | None
    scaling: Scaling | None = None

    @property
    def in_rows(self) -> bool:
        """Whether reading any of a row decodes all of it."""
        return self.blocks.size[0] >= self.size[0]

    @property
    def blank(self) -> NDArray[np.uint8]:
        """What `read` gives where there is no data, as an image of one pixel."""
        return self._as_bytes(np.full((1, 1, len(self.bands)), self._void, self.dtype))

    def read(self, box: Box) -> NDArray[np.uint8]:
        """The `(h, w)` or `(h, w, bands)` bytes under `xmin, ymin, xmax, ymax`."""
        blank = self.blank
        image = np.zeros((box[3] - box[1], box[2] - box[0], *blank.shape[2:]), np.uint8)
        if blank.any():
            image[:] = blank.repeat(image.shape[1], axis=1)

        def fill(chunk: Box) -> None:
            left, top, right, bottom = np.subtract(chunk, [*box[:2]] * 2)
            image[top:bottom, left:right] = self._as_bytes(self._stored(chunk))

        parallel_map(fill, self._chunks(box))
        return image

    def values(self, box: Box) -> NDArray[Any]:
        """As `read`, but deep values stay as they are, in floats that are NaN where there is no data."""
        if self.scaling is None:
            return self.read(box)
        values = self._stored(box)
        return np.where(self._has_data(values), values.astype(np.float32), np.float32(np.nan))

    @property
    def _void(self) -> float:
        return 0 if self.nodata is None else self.nodata

    def _chunks(self, box: Box) -> list[Box]:
        """The runs of a box's rows that may hold data. GDAL's cache is freed after each."""
        width, height = self.blocks.size
        decoded = min(box[2] - box[0] + 2 * width, self.size[0]) * self.pixel_bytes
        step = max(_CHUNK_BYTES // decoded // height, 1) * height
        runs = [(max(top, box[1]), min(top + step, box[3])) for top in range(box[1] // height * height, box[3], step)]
        spans = (self.blocks.span((box[0], top, box[2], bottom)) for top, bottom in runs)
        return [(span[0], top, span[1], bottom) for (top, bottom), span in zip(runs, spans, strict=True) if span]

    def _stored(self, *boxes: Box) -> NDArray[Any]:
        """The `(h, w, bands)` values in boxes of one height, side by side. Masked ones become those for no data."""
        bands, parts = [*self.bands, *filter(None, [self.alpha])], []
        with _opened(self.path, GEOREF_SOURCES="NONE") as file:
            for left, top, right, bottom in boxes:
                values, window = (
                    np.empty((bottom - top, right - left, len(bands)), self.dtype),
                    ((top, bottom), (left, right)),
                )
                file.read(bands, out=values.transpose(2, 0, 1), window=window)
                if self.alpha or self.has_mask:
                    hidden = (values[..., -1] if self.alpha else file.read_masks(bands[0], window=window)) == 0
                    values[hidden] = self._void
                parts.append(values[..., : len(self.bands)])
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def _has_data(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        differs = (values != self._void) & (values == values)
        return np.asarray(differs if self._void else np.broadcast_to(differs.any(axis=2, keepdims=True), values.shape))

    def _as_bytes(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        values = values[..., 0] if values.shape[2] == 1 else values
        if self.palette is not None:
            return self.palette.take(values, axis=0, mode="clip")
        return values if self.scaling is None else to_bytes(values, self.scaling)

    def _sample(self) -> NDArray[Any]:
        """Values from evenly spread patches, or if those show too little, from all that holds data."""
        xs, ys = (_patches(length) for length in self.size)

        def from_row(row: tuple[int, int]) -> NDArray[Any]:
            boxes = [box for left, right in xs if self.blocks.span(box := (left, row[0], right, row[1]))]
            return self._data_in(*boxes) if boxes else np.empty(0, self.dtype)

        sample = np.concatenate(parallel_map(from_row, ys))
        if len(sample) >= _ENOUGH * len(self.bands) or max(self.size) <= _PATCHES * _PATCH:
            return sample
        chunks = self._chunks((0, 0, *self.size))
        thinned = parallel_map(lambda chunk: _thinned(self._data_in(chunk), 2**22 // len(chunks)), chunks)
        return np.concatenate([sample, *thinned])

    def _data_in(self, *boxes: Box) -> NDArray[Any]:
        return np.asarray((values := self._stored(*boxes))[self._has_data(values)])


def open_raster(path: Path, reading: Reading) -> Raster:
    """The bands of a file that this reading wants. The last few are remembered while their files stay the same."""
    ranges = reading.ranges and tuple(map(tuple, reading.ranges))
    fixed = Reading(
        reading.bands, ranges, reading.chosen and tuple(reading.chosen), reading.span and tuple(reading.span)
    )
    return _open_raster(path.absolute(), fixed, tuple(map(stamp, (path, *sidecars(path)))))


def read_georeference(path: Path) -> Georeference | None:
    with _opened(path) as file:
        if file.transform.is_identity or file.transform.is_degenerate:
            return None
        is_on_earth = file.crs and (file.crs.is_projected or file.crs.is_geographic)
        return Georeference(tuple(file.transform)[:6], file.crs.to_wkt() if is_on_earth else None)


@functools.lru_cache(maxsize=16)
def _open_raster(path: Path, reading: Reading, version: object) -> Raster:
    with _opened(path, GEOREF_SOURCES="NONE") as file:
        raster = _described(path, file, reading)
        blocks = occupied_blocks(path, raster.blocks, lambda box: not raster._has_data(raster._stored(box)).any())
    raster = dataclasses.replace(raster, blocks=blocks)
    if raster.dtype == np.uint8 or raster.palette is not None:
        return raster
    return dataclasses.replace(raster, scaling=scaling_for_sample(raster._sample(), reading.ranges, reading.span))


def _described(path: Path, file: Any, reading: Reading) -> Raster:
    size, blocks = (file.width, file.height), all_blocks(path)
    if math.prod(size) > limits.MAX_RASTER_PIXELS or (file.count > limits.MAX_BANDS and not reading.chosen):
        raise SlidewinError(
            f"it has {size[0]}×{size[1]} pixels in {file.count} bands; "
            f"the limit is {limits.MAX_RASTER_PIXELS:,}, in {limits.MAX_BANDS} unless --bands chooses some"
        )
    if "complex" in file.dtypes[0]:
        raise SlidewinError("it holds complex numbers; give their magnitude")
    dtype, kinds = np.dtype(file.dtypes[0]), [kind.name for kind in file.colorinterp]
    bands = _chosen_bands(kinds, file.descriptions, reading)
    pixel_bytes = dtype.itemsize * (file.count if file.profile.get("interleave") == "pixel" else len(bands))
    if math.prod(blocks.size) * pixel_bytes > limits.MAX_BLOCK_BYTES:
        raise SlidewinError(
            f"its blocks of {blocks.size[0]}×{blocks.size[1]} pass the limit of {limits.MAX_BLOCK_BYTES >> 20} MB; "
            "rewrite it with `gdal_translate -co TILED=YES`"
        )
    alpha = next((band for band, kind in enumerate(kinds, 1) if kind == "alpha" and band not in bands), None)
    has_mask = [flag.name for flag in file.mask_flag_enums[0]] == ["per_dataset"]
    colours = file.colormap(1) if kinds[0] == "palette" else None
    palette = None if colours is None else np.array([colours[index][:3] for index in sorted(colours)], np.uint8)
    return Raster(path, size, bands, dtype, pixel_bytes, blocks, _nodata(file.nodata, dtype), alpha, has_mask, palette)


def _nodata(value: float | None, dtype: np.dtype[Any]) -> float | None:
    """The value for no data, if pixels can have it."""
    if value is None or dtype.kind == "f":
        return value
    return int(value) if value.is_integer() and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max else None


def _chosen_bands(kinds: list[str], titles: Sequence[str | None], reading: Reading) -> tuple[int, ...]:
    every = tuple(range(1, len(kinds) + 1))
    opaque = tuple(band for band in every if kinds[band - 1] != "alpha") or every
    if reading.chosen:
        reading.check_bands(len(every))
        return tuple(reading.chosen)
    if reading.bands == EVERY_BAND.bands:  # GDAL calls any fourth band of bytes alpha, even near infrared.
        return every if len(every) <= 4 else opaque
    if reading.is_photo or reading.bands == TO_SHOW.bands:
        for names in ([(title or "").strip().lower() for title in titles], kinds):
            if set(names) >= set(_COLOURS):
                return tuple(names.index(colour) + 1 for colour in _COLOURS)
        if len(opaque) <= 4 or not reading.is_photo:
            return opaque[: 3 if len(opaque) >= 3 else 1]
    elif reading.bands in (len(every), len(opaque)):
        return every if reading.bands == len(every) else opaque
    listed = ", ".join(f"{band} is {title}" for band, title in enumerate(titles, 1) if title)
    wanted = "red, green and blue, or one for grey," if reading.is_photo else f"the model's {reading.bands}"
    raise SlidewinError(f"it has {len(every)} bands{f' ({listed})' * bool(listed)}; choose {wanted} with --bands")


@contextlib.contextmanager
def _opened(path: Path, **options: str) -> Iterator[Any]:
    rasterio = need("rasterio", extra="geo")
    try:
        with _opening, warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
            file = rasterio.open(path.absolute(), driver="GTiff", **options)  # Other drivers can open addresses.
        with file:
            yield file
    except Exception as error:  # GDAL's exceptions share no narrower class.
        if str(error).startswith(start := f"cannot read {path} as a raster: "):
            raise
        raise SlidewinError(f"{start}{error.__cause__ or error}") from error


def _patches(length: int) -> list[tuple[int, int]]:
    if length <= _PATCHES * _PATCH:
        return [(0, length)]
    starts = (length * (2 * index + 1) // (2 * _PATCHES) - _PATCH // 2 for index in range(_PATCHES))
    return [(start, start + _PATCH) for start in starts]


def _thinned(values: NDArray[Any], most: int) -> NDArray[Any]:
    return values[np.random.default_rng(0).integers(len(values), size=most)] if len(values) > most else values


@dataclasses.dataclass(frozen=True)
class Chip:
    """A box of a raster, as an image of a data set."""

    path: Path
    box: tuple[int, int, int, int]

    @property
    def size(self) -> tuple[int, int]:
        return self.box[2] - self.box[0], self.box[3] - self.box[1]

    def read(self, reading: Reading | None) -> NDArray[np.uint8]:
        return self._raster(reading or TO_SHOW).read(self.box)

    def values(self) -> NDArray[Any]:
        return self._raster(EVERY_BAND).values(self.box)

    def _raster(self, reading: Reading) -> Raster:
        if math.prod(self.size) > limits.MAX_IMAGE_PIXELS:
            raise SlidewinError(
                f"cannot read all of {self.path} at once; the limit is {limits.MAX_IMAGE_PIXELS:,} pixels"
            )
        return open_raster(self.path, reading)

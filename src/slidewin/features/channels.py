"""Aggregated channel features (Dollár and others, 2014), as 7-bit values on a grid of cells.

Unlike Dollár's, they need no arctangent and no root. Each pixel's gradient is projected on six directions, and the
absolute projections are summed over a cell. A second difference of three neighbouring directions is zero for every
gradient but those between them, so it is a softly binned orientation. Values have seven bits so that the difference
of two fits a byte.

Planes are stored row by row: all planes of one row of cells, and then those of the next.
"""

import numpy as np
from numpy.typing import NDArray

from slidewin.core.jit import inline, kernel, routine
from slidewin.core.vector import LANES, Pointer, Vector, absolute, convert, load, pointer, recast, select, splat, store

BORDER_CELLS = 2
"""Cells on each side that a value depends on, beyond which one more pixel is read."""

ORIENTATIONS = 6
ZERO = 0
"""A plane of zeros, so that a lone value is a difference too."""
LEVEL, CONTRAST, ENERGY, MAGNITUDE = range(4)
"""The planes of one band, counted from its first. The orientations follow the magnitude."""
BAND_PLANES = MAGNITUDE + 1 + ORIENTATIONS

_SUMS = ORIENTATIONS + 2  # What a cell sums: the level, the magnitude and the orientations.
_RING = 2 * BORDER_CELLS + 1
_FLAT = 225  # Added to the energy, so that noise on a flat area stays faint. It is a slope of two levels a pixel.
_GAIN = 1.6e6  # With it, an edge as strong as its surroundings is half of the range.


def plane_count(bands: int) -> int:
    """Zeros, then the planes of each band. Three bands or more start with RGB: its luma, and two planes of hue."""
    return 1 + (BAND_PLANES * (bands - 2) + 2 if bands >= 3 else BAND_PLANES * bands)


def band_starts(bands: int) -> list[int]:
    """The first plane of each band that has gradients. The planes of hue come last of all."""
    return list(range(1, plane_count(bands) - 2, BAND_PLANES))


def scratch_size(width: int) -> int:
    """The uint16 elements that `compute` needs for strips up to this many pixels wide."""
    return (_RING + 2) * _SUMS * (width + 8 * LANES)


@inline
def _words(pixels: Pointer) -> Vector:
    return convert(load(pixels, LANES), np.int16)


@inline
def _pool(row: Pointer, count: int, cell: int, target: Pointer) -> None:
    """Sum columns over `count` cells, scaled as if each had four pixels. It overwrites `row`."""
    for x in range(0, 2 * count if cell == 4 else 0, LANES):
        pairs = load(recast(row, np.uint32) + x, LANES)
        store(row + x, convert((pairs + (pairs << 16)) >> 16, np.uint16))
    for x in range(0, count, LANES):
        pairs = load(recast(row, np.uint32) + x, LANES)
        store(target + x, convert((pairs + (pairs << 16)) >> 16, np.uint16) >> (cell - 2))


@routine
def _sum_cells(pixels: Pointer, width: int, count: int, cell: int, columns: Pointer, sums: Pointer, pitch: int) -> None:
    """One row of cells. `pixels` is one up and one left of the first."""
    for x in range(0, count * cell, LANES):
        level = a0 = a1 = a2 = a3 = a4 = a5 = splat(np.int16(0), LANES)
        for y in range(cell):
            centre = pixels + ((y + 1) * width + x + 1)
            dx, dy = _words(centre + 1) - _words(centre + -1), _words(centre + width) - _words(centre + -width)
            rising, falling = dx + dy, dy - dx
            level += _words(centre)
            a0, a1, a2 = a0 + absolute(dx), a1 + absolute(rising + dx), a2 + absolute(rising + dy)
            a3, a4, a5 = a3 + absolute(dy), a4 + absolute(falling + dy), a5 + absolute(falling - dx)
        target = columns + x
        for values in (
            level,
            a1 + a5 - (a0 << 2),
            a0 * 3 + a2 - (a1 << 1),
            a3 * 3 + a1 - (a2 << 1),
            a2 + a4 - (a3 << 2),
            a3 * 3 + a5 - (a4 << 1),
            a0 * 3 + a4 - (a5 << 1),
        ):
            store(target, values)
            target = target + pitch
    for plane in range(_SUMS - 1):
        _pool(columns + plane * pitch, count, cell, sums + (plane + (plane > 0)) * pitch)
    for x in range(0, count, LANES):
        magnitude = load(sums + (2 * pitch + x), LANES)
        for plane in range(3, _SUMS):
            magnitude += load(sums + (plane * pitch + x), LANES)
        store(sums + (pitch + x), magnitude)


@inline
def _store_value(target: Pointer, values: Vector) -> None:
    values = recast(values, np.int16)
    values = select(values < 127, values, 127)
    store(target, convert(select(values >= 0, values, 0), np.int8))


@inline
def _scaled(values: Vector, gain: Vector) -> Vector:
    return convert((convert(values, np.uint32) * convert(gain, np.uint32)) >> 16, np.uint16)


@inline
def _five(row: Pointer) -> Vector:
    return load(row, LANES) + load(row + 1, LANES) + load(row + 2, LANES) + load(row + 3, LANES) + load(row + 4, LANES)


@routine
def _finish_row(
    ring: Pointer, row: int, count: int, work: Pointer, pitch: int, planes: Pointer, plane_pitch: int
) -> None:
    """Smooth and normalise the middle one of the five rows of sums from `row` on."""
    top, above = ring + row % _RING * _SUMS * pitch, ring + (row + 1) % _RING * _SUMS * pitch
    middle, below = ring + (row + 2) % _RING * _SUMS * pitch, ring + (row + 3) % _RING * _SUMS * pitch
    bottom, gains = ring + (row + 4) % _RING * _SUMS * pitch, work + 2 * pitch
    for plane in range(2):
        for x in range(plane * pitch, plane * pitch + count + 2 * BORDER_CELLS, LANES):
            inner = load(above + x, LANES) + load(middle + x, LANES) + load(below + x, LANES)
            store(work + x, (inner + load(top + x, LANES) + load(bottom + x, LANES)) >> 2 * plane)
    for x in range(0, count, LANES):
        energy = convert(convert(_five(work + (pitch + x)) + _FLAT, np.int32), np.float32)
        gain = convert(convert(splat(np.float32(_GAIN), LANES) / energy, np.int32), np.uint16)
        store(gains + x, gain)
        level = load(middle + (x + BORDER_CELLS), LANES)
        excess = convert(recast(level * 25 - _five(work + x), np.int16), np.int32)
        contrast = convert((excess * convert(gain, np.int32)) >> 16, np.int16)
        _store_value(planes + (LEVEL * plane_pitch + x), level >> 3)
        _store_value(planes + (CONTRAST * plane_pitch + x), contrast + 64)
        # The top bits of a float are a rough logarithm.
        _store_value(planes + (ENERGY * plane_pitch + x), convert((recast(energy, np.int32) >> 19) - 2156, np.int16))
    for plane in range(1, _SUMS):
        first, smooth, shift = plane * pitch + 1, work + (3 + plane % 2) * pitch, np.int64(plane == 1)
        for x in range(0, count + 2, LANES):
            centre = load(middle + (first + x), LANES)
            store(smooth + x, load(above + (first + x), LANES) + centre + centre + load(below + (first + x), LANES))
        target = planes + (MAGNITUDE + plane - 1) * plane_pitch
        for x in range(0, count, LANES):
            centre = load(smooth + (x + 1), LANES)
            total = load(smooth + x, LANES) + centre + centre + load(smooth + (x + 2), LANES)
            _store_value(target + x, _scaled(total, load(gains + x, LANES) >> shift))


@routine
def _hue_row(pixels: Pointer, luma: Pointer, width: int, count: int, cell: int, work: Pointer, plane: Pointer) -> None:
    """How far a band is from the luma in one row of cells."""
    for x in range(0, count * cell, LANES):
        total = splat(np.int16(256 * cell), LANES)
        for y in range(cell):
            total += _words(pixels + (y * width + x)) - _words(luma + (y * width + x))
        store(work + x, total)
    _pool(work, count, cell, work)
    for x in range(0, count, LANES):
        _store_value(plane + x, (load(work + x, LANES) >> 3) - 64)


@kernel
def compute(
    pixels: NDArray[np.uint8],
    bands: int,
    cell: int,
    table: NDArray[np.int64],
    planes: NDArray[np.int8],
    luma: NDArray[np.uint8],
    work: NDArray[np.uint16],
) -> None:
    """Write the planes of strips, for cells of 2 or 4 pixels.

    A row of `table` is `start, width, height` of a strip's pixels, the offset of the first to use, and `start,
    pitch, columns, rows` of its cells. A pitch is a multiple of `LANES`. `luma` is scratch for a colour strip.
    """
    hues = 2 if bands >= 3 else 0
    count = 1 + (bands - hues) * BAND_PLANES + hues
    for strip in range(len(table)):
        row = pointer(table) + 8 * strip
        source, width, area, skip = pointer(pixels) + row[0], row[1], row[1] * row[2], row[3]
        target, plane_pitch, columns, rows = pointer(planes) + row[4], row[5], row[6], row[7]
        if columns <= 0 or rows <= 0:
            continue
        pitch = (width + 7 * LANES) // LANES * LANES
        spare, ring = pointer(work), pointer(work) + _SUMS * pitch
        for x in range(0, area if hues else 0, LANES):
            green = _words(source + (area + x))
            mixed = _words(source + x) + green + green + _words(source + (2 * area + x))
            store(pointer(luma) + x, convert((mixed + 2) >> 2, np.uint8))
        for band in range(bands - hues):
            grey = pointer(luma) if hues and not band else pointer(pixels) + (row[0] + (band + hues) * area)
            for y in range(rows + 2 * BORDER_CELLS):
                sums = ring + y % _RING * _SUMS * pitch
                _sum_cells(
                    grey + (skip + y * cell * width), width, columns + 2 * BORDER_CELLS, cell, spare, sums, pitch
                )
                done = y - 2 * BORDER_CELLS
                if done >= 0:
                    first = target + (done * count + 1 + band * BAND_PLANES) * plane_pitch
                    _finish_row(ring, done, columns, spare, pitch, first, plane_pitch)
        for y in range(rows):
            line = target + y * count * plane_pitch
            for x in range(0, columns, LANES):
                store(line + x, splat(np.int8(0), LANES))
            inside = skip + (1 + (y + BORDER_CELLS) * cell) * width + 1 + BORDER_CELLS * cell
            for hue in range(hues):
                plane = line + (count - hues + hue) * plane_pitch
                _hue_row(source + (2 * hue * area + inside), pointer(luma) + inside, width, columns, cell, spare, plane)

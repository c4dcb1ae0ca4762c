"""Makes a small picture of a photo or a raster, and square crops around its boxes."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from slidewin.core.pixels import PHOTO, Reading
from slidewin.core.threads import parallel_stream
from slidewin.detection.parts import Box, cores
from slidewin.io.headers import raster_place, read_header, share_of
from slidewin.io.images import read_image, read_picture, read_shrunken
from slidewin.io.rasters import TO_SHOW, Raster, open_raster, read_georeference
from slidewin.io.results import Place

CONTEXT, LEAST = 1.5, 12
"""A crop's side is this many times its box's longer side, and at least so many pixels."""

_GROUND = "#444"


class View(NamedTuple):
    overview: Image.Image
    crops: list[Image.Image]


def squares(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    """The box of each crop."""
    halves = np.maximum((boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True) * CONTEXT, LEAST) / 2
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    return np.hstack([centres - halves, centres + halves])


def view_file(
    path: Path, reading: Reading, side: int, places: NDArray[np.float64], cell: int
) -> tuple[View, tuple[int, int], Place]:
    """`view_photo` for any image's file, with its size and place."""
    header = read_header(path, with_place=True)
    if header.is_raster:
        raster = open_raster(path, reading._replace(bands=TO_SHOW.bands))
        return view_raster(raster, side, places, cell), header.size, raster_place(read_georeference(path), header)
    scale = max(side / max(header.size), cell / (places[:, 2] - places[:, 0]).min(initial=np.inf))
    photo = Image.fromarray(read_shrunken(path, scale) if reading == PHOTO else read_image(path, reading))
    return view_photo(photo, side, places * photo.width / header.size[0], cell), header.size, header.place


def view_photo(photo: Image.Image, side: int, places: NDArray[np.float64], cell: int) -> View:
    """A picture of at most `side` pixels, and a crop of `cell` pixels of each of the square `places`."""
    overview = photo.resize(_fitted(photo.size, side), Image.Resampling.BILINEAR, reducing_gap=1.5)
    scale = overview.width / photo.width
    return View(
        overview,
        [
            _cut(overview, each * scale, cell) if _is_large(each, scale, cell) else _cut(photo, each, cell)
            for each in places
        ],
    )


def view_raster(raster: Raster, side: int, places: NDArray[np.float64], cell: int) -> View:
    """`view_photo`, reading a part at a time."""
    size, centres = (
        _fitted(raster.size, side),
        ((places[:, :2] + places[:, 2:]) / 2).clip(0, np.subtract(raster.size, 1)),
    )
    scales = np.tile(np.divide(size, raster.size), 2)
    is_small = np.array([not _is_large(each, scales[0], cell) for each in places], np.bool_)

    def look(core: Box) -> tuple[Box, Image.Image, dict[int, Image.Image]]:
        own = np.flatnonzero(is_small & ((centres >= core[:2]) & (centres < core[2:])).all(axis=1))
        target = np.rint(core * scales).astype(int)
        wanted = np.vstack([target / scales, places[own]]).clip(0, raster.size * 2)
        view = [
            *np.floor(wanted[:, :2].min(axis=0)).astype(int).tolist(),
            *np.ceil(wanted[:, 2:].max(axis=0)).astype(int).tolist(),
        ]
        part, corner = Image.fromarray(read_picture(raster.read(view))), view[:2] * 2
        piece = part.resize(
            tuple((target[2:] - target[:2]).clip(min=1)), Image.Resampling.BOX, tuple(wanted[0] - corner), 2
        )
        return (
            tuple(target.tolist()),
            piece,
            {index: _cut(part, places[index] - corner, cell) for index in own.tolist()},
        )

    overview, crops = Image.fromarray(read_picture(raster.blank)).resize(size), dict[int, Image.Image]()
    parts = [core for core in cores(raster.size, raster.in_rows) if raster.blocks.span(core)]
    for target, piece, cut in parallel_stream(
        look, parts, lambda core: 2 * share_of((core[2] - core[0]) * (core[3] - core[1]))
    ):
        overview.paste(piece, target[:2])
        crops |= cut
    return View(
        overview, [crops.get(index) or _cut(overview, each * scales, cell) for index, each in enumerate(places)]
    )


def _fitted(size: tuple[int, int], side: int) -> tuple[int, int]:
    scale = min(side / max(size), 1)
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def _is_large(place: NDArray[np.float64], scale: float, cell: int) -> bool:
    """Whether the overview has enough pixels for a crop."""
    return bool((place[2] - place[0]) * scale >= cell)


def _cut(picture: Image.Image, place: NDArray[np.float64], cell: int) -> Image.Image:
    crop, inside = Image.new(picture.mode, (cell, cell), _GROUND), place.clip(0, picture.size * 2)
    left, top, right, bottom = (
        np.rint((inside - np.tile(place[:2], 2)) * cell / (place[2] - place[0])).astype(int).tolist()
    )
    if right > left and bottom > top:
        whole = math.floor(inside[0]), math.floor(inside[1]), math.ceil(inside[2]), math.ceil(inside[3])
        part = picture.crop(whole).resize(
            (right - left, bottom - top), Image.Resampling.BICUBIC, tuple(inside - whole[:2] * 2)
        )
        crop.paste(part, (left, top))
    return crop

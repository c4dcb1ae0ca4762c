"""Reads what an image's header tells, without decoding it: its size, and where and when it was taken."""

import contextlib
import datetime
import math
import os
import re
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from slidewin.core.errors import SlidewinError
from slidewin.core.protocols import Extract
from slidewin.io import maps, tiffs
from slidewin.io.files import reading
from slidewin.io.images import FORMATS, ImageLike, decoding, register_heif
from slidewin.io.results import Place

_PIXELS_AT_ONCE = 52_000_000
_DATE = re.compile(r"(\d{4})\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)")


class Header(NamedTuple):
    size: tuple[int, int]
    """With EXIF orientation applied."""
    is_raster: bool
    place: Place


def read_header(path: Path, with_place: bool = False) -> Header:
    with reading(path, "an image") as file, decoding():
        is_tiff = file.read(4) in tiffs.MAGIC
        file.seek(0)
        return _tiff_header(path, file, with_place) if is_tiff else _pillow_header(file, with_place)


def raster_place(where: maps.Georeference | None, header: Header) -> Place:
    """Where a raster's centre lies, or else what its header says."""
    if where and where.crs:
        with contextlib.suppress(SlidewinError):  # The centre of a view from space may be off the Earth.
            ((longitude, latitude),) = where.from_pixels(np.array([header.size]) / 2, maps.WGS84).tolist()
            return Place(round(latitude, 8), round((longitude + 180) % 360 - 180, 8), None, header.place.datetime)
    return header.place


def area_of(image: ImageLike) -> int:
    """An image's pixels, without decoding it."""
    if isinstance(image, str | os.PathLike):
        return math.prod(read_header(Path(image)).size)
    return math.prod(image.size if isinstance(image, Image.Image | Extract) else np.shape(image)[:2])


def share_of(pixels: int) -> float:
    """Of those that may be in memory at once."""
    return pixels / _PIXELS_AT_ONCE


def memory_share(image: ImageLike) -> float:
    try:
        return share_of(area_of(image))
    except SlidewinError:  # Reading it will say what is wrong.
        return 1


def _tiff_header(path: Path, file: BinaryIO, with_place: bool) -> Header:
    with tiffs.first_page(file) as page:
        size = _upright_size((int(page.imagewidth), int(page.imagelength)), page.tags.valueof("Orientation", 1))
        is_raster, exif = tiffs.is_raster(path, page), Image.Exif()
    if with_place:
        file.seek(0)
        with contextlib.suppress(Exception):
            exif.load_from_fp(file)
    return Header(size, is_raster, _place(exif))


def _pillow_header(file: BinaryIO, with_place: bool) -> Header:
    register_heif()
    with Image.open(file, formats=FORMATS) as image:
        exif = Image.Image.getexif(image)  # A PNG's own method decodes the pixels.
        return Header(
            _upright_size(image.size, exif.get(ExifTags.Base.Orientation)),
            False,
            _place(exif) if with_place else Place(),
        )


def _upright_size(size: tuple[int, int], orientation: Any) -> tuple[int, int]:
    return (size[1], size[0]) if orientation in (5, 6, 7, 8) else size


def _place(exif: Image.Exif) -> Place:
    """What is sound of the EXIF data. Cameras write much that is not, and that must not cost the photo."""
    if not exif:
        return Place()
    gps, times = dict[int, Any](), dict[int, Any]()
    with contextlib.suppress(Exception):
        gps = exif.get_ifd(ExifTags.IFD.GPSInfo)
        times = {ExifTags.Base.DateTime: exif.get(ExifTags.Base.DateTime)} | exif.get_ifd(ExifTags.IFD.Exif)
    return Place(*_position(gps), _time(times, gps))


def _position(gps: dict[int, Any]) -> tuple[float | None, float | None, float | None]:
    tags = ExifTags.GPS
    latitude = _sixtieths(gps.get(tags.GPSLatitude)) * _sign(gps.get(tags.GPSLatitudeRef), "S")
    longitude = _sixtieths(gps.get(tags.GPSLongitude)) * _sign(gps.get(tags.GPSLongitudeRef), "W")
    if not (abs(latitude) <= 90 and abs(longitude) <= 180) or latitude == longitude == 0:  # A receiver with no fix.
        return None, None, None
    altitude = _sixtieths(gps.get(tags.GPSAltitude)) * (-1 if gps.get(tags.GPSAltitudeRef) in (1, b"\1") else 1)
    return round(latitude, 8), round(longitude, 8), round(altitude, 2) if math.isfinite(altitude) else None


def _sixtieths(value: Any) -> float:
    """One number, or degrees, minutes and seconds. NaN if it is neither."""
    try:
        return sum(float(part) / 60**index for index, part in enumerate(value if isinstance(value, tuple) else [value]))
    except (TypeError, ValueError, ZeroDivisionError):
        return math.nan


def _sign(reference: Any, negative: str) -> int:
    text = reference.decode("latin-1") if isinstance(reference, bytes) else str(reference)
    return -1 if text.strip().upper().startswith(negative) else 1


def _time(times: dict[int, Any], gps: dict[int, Any]) -> str | None:
    """The camera's time, with its offset if that is known, or else the satellites'."""
    tags, seconds = ExifTags.Base, 3600 * _sixtieths(gps.get(ExifTags.GPS.GPSTimeStamp))
    satellites = (
        f"{gps.get(ExifTags.GPS.GPSDateStamp)} {datetime.timedelta(seconds=round(seconds))!s:0>8}"
        if 0 <= seconds < 86399
        else ""
    )
    for text, offset in (
        (times.get(tags.DateTimeOriginal), times.get(tags.OffsetTimeOriginal)),
        (times.get(tags.DateTimeDigitized), times.get(tags.OffsetTimeDigitized)),
        (satellites, "+00:00"),
        (times.get(tags.DateTime), times.get(tags.OffsetTime)),
    ):
        if parts := _DATE.match(str(text)):
            zone = re.match(r"([-+]\d\d:\d\d)?", str(offset))
            with contextlib.suppress(ValueError):
                return datetime.datetime.fromisoformat(
                    "{}-{}-{}T{}:{}:{}".format(*parts.groups()) + (zone[0] if zone else "")
                ).isoformat()
    return None

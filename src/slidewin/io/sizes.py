"""Reads an image's size without decoding it."""

from pathlib import Path
from typing import Any, BinaryIO

from PIL import ExifTags, Image

from slidewin.io.files import reading
from slidewin.io.images import FORMATS, TIFF_MAGIC, decoded, register_heif


def image_size(path: Path) -> tuple[int, int]:
    """`(width, height)` with EXIF orientation applied, from the header alone."""
    with reading(path, "an image") as file:
        width, height = decoded(_upright_size, file).tolist()
    return width, height


def _upright_size(file: BinaryIO) -> tuple[int, int]:
    is_tiff = file.read(4) in TIFF_MAGIC
    file.seek(0)
    width, height, orientation = _tiff_header(file) if is_tiff else _pillow_header(file)
    return (height, width) if orientation in (5, 6, 7, 8) else (width, height)


def _tiff_header(file: BinaryIO) -> tuple[int, int, Any]:
    import tifffile

    with tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        return page.imagewidth, page.imagelength, page.tags.valueof("Orientation", 1)


def _pillow_header(file: BinaryIO) -> tuple[int, int, Any]:
    register_heif()
    with Image.open(file, formats=FORMATS) as image:
        exif = Image.Image.getexif(image)  # A PNG's own method decodes the pixels.
        return *image.size, exif.get(ExifTags.Base.Orientation)

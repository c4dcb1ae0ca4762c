"""Reads images as upright arrays. The content decides the format, not the name."""

import contextlib
import functools
import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from slidewin.core import limits
from slidewin.core.errors import SlidewinError, need
from slidewin.core.pixels import PHOTO, Reading, check_image, standardise
from slidewin.core.protocols import Extract
from slidewin.io import files, tiffs
from slidewin.io.rasters import Chip

ImageLike: TypeAlias = str | os.PathLike[str] | Image.Image | NDArray[Any] | Extract

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".gif", ".pbm", ".pgm", ".ppm", ".pnm"}
    | {".heic", ".heif", ".hif", ".tif", ".tiff", ".webp", ".avif", ".jp2"}
)
"""The files that count as images in a folder."""

# Pillow knows more, but some of those run other programs.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "HEIF", "TIFF", "WEBP", "AVIF", "JPEG2000")
_DEEP_MODES = ("I", "F", "I;16", "I;16L", "I;16B", "I;16N")
_PIXELS_AT_A_TIME = 1 << 17


def read_image(image: ImageLike, reading: Reading = PHOTO) -> NDArray[np.uint8]:
    """A path, a PIL image or an array as the `(h, w)` grey or `(h, w, 3)` RGB bytes that models see.

    EXIF orientation is applied and alpha is ignored. `pixels.standardise` says how deeper values are scaled.
    A model that was trained on other bands or values has a `reading` that says so.
    """
    alpha = not reading.is_photo or reading.chosen is not None
    return _read(image, alpha, lambda array: standardise(array, reading), lambda extract: extract.read(reading))


def read_values(image: ImageLike) -> NDArray[Any]:
    """An image upright, with all its bands at their own depth."""
    return _read(image, True, check_image, lambda extract: extract.values())


def read_picture(image: ImageLike) -> NDArray[np.uint8]:
    """An image to show to a person. Of many bands, the first three are its colours."""

    def finish(array: NDArray[Any]) -> NDArray[np.uint8]:
        return standardise(array[..., :3] if check_image(array).ndim == 3 else array)

    return _read(image, False, finish, lambda extract: extract.read(None))


def read_shrunken(path: Path, scale: float) -> NDArray[np.uint8]:
    """`read_picture`, but a JPEG may come at a half, a quarter or an eighth of its size, if that is `scale` or more."""
    with files.reading(path, "an image") as file, decoding():
        if file.read(2) == b"\xff\xd8":
            with Image.open(file, formats=["JPEG"]) as image:
                _check_size(*image.size)
                image.draft(None, (math.ceil(image.width * scale), math.ceil(image.height * scale)))
                return read_picture(image)
    return read_picture(path)


def _read(
    image: ImageLike,
    alpha: bool,
    finish: Callable[[NDArray[Any]], NDArray[Any]],
    from_extract: Callable[[Extract], NDArray[Any]],
) -> NDArray[Any]:
    if isinstance(image, str | os.PathLike):
        with files.reading(Path(image), "an image") as file, decoding():
            image = _read_file(Path(image), file, alpha)
            if isinstance(image, np.ndarray):
                return np.ascontiguousarray(finish(image))
    if isinstance(image, Image.Image):
        with decoding():
            return np.ascontiguousarray(finish(_from_pillow(image, alpha)))
    if hasattr(image, "__array__"):
        return finish(np.asarray(image))
    if isinstance(image, Extract):
        return from_extract(image)
    raise SlidewinError(f"the image is {type(image).__name__}; give a path, a PIL image or a NumPy array")


def read_mask(image: str | os.PathLike[str] | Image.Image) -> NDArray[np.bool_]:
    """Where a picture is painted, if it is partly transparent, and otherwise where it is light."""
    pixels = read_image(image)
    with contextlib.suppress(UnidentifiedImageError), contextlib.ExitStack() as stack:
        picture = image if isinstance(image, Image.Image) else stack.enter_context(Image.open(Path(image)))
        if picture.has_transparency_data:
            painted = _upright(np.asarray(picture.convert("RGBA").getchannel("A")), _orientation(picture)) > 0
            if not painted.all():
                return painted
    light = pixels if pixels.ndim == 2 else pixels.max(axis=2)
    return np.asarray(light > light.max() // 2)


@contextlib.contextmanager
def decoding() -> Iterator[None]:
    """Whatever a decoder raises in the block comes out as a `SlidewinError`."""
    try:
        yield
    except UnidentifiedImageError as error:
        raise SlidewinError("it is damaged, or not in a known image format") from error
    except Exception as error:  # Decoders meet damaged data with many kinds of exception.
        raise SlidewinError(str(error) or type(error).__name__) from error


def _read_file(path: Path, file: BinaryIO, alpha: bool) -> NDArray[Any] | Chip:
    # Pillow would drop the low bytes of 16-bit colour, and with them most of a 12-bit picture.
    is_tiff = file.read(4) in tiffs.MAGIC
    file.seek(0)
    if is_tiff and (deep := _read_deep_tiff(path, file)) is not None:
        return deep
    register_heif()
    with Image.open(file, formats=FORMATS) as image:
        _check_size(*image.size)
        if image.format == "PNG" and image.mode in ("RGB", "RGBA") and ";16" in str(image.tile[0].args):
            return _by_codec("png_decode", image, file)
        # Pillow would take half as long again, and twice the memory. It alone notices a file that is cut short.
        if image.format in ("JPEG", "MPO") and image.mode in ("RGB", "L") and _ending(file) == b"\xff\xd9":
            return _by_codec("jpeg8_decode", image, file)
        return _from_pillow(image, alpha)


def _by_codec(name: str, image: Image.Image, file: BinaryIO) -> NDArray[Any]:
    import imagecodecs

    orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)  # A PNG's own method decodes the pixels.
    file.seek(0)
    return _upright(getattr(imagecodecs, name)(file.read()), orientation)


def _ending(file: BinaryIO) -> bytes:
    file.seek(-2, os.SEEK_END)
    return file.read()


def _read_deep_tiff(path: Path, file: BinaryIO) -> NDArray[Any] | Chip | None:
    import tifffile

    with tiffs.first_page(file) as page:
        if tiffs.is_raster(path, page):
            return Chip(path, (0, 0, int(page.imagewidth), int(page.imagelength)))
        if page.imagewidth * page.imagelength > limits.MAX_IMAGE_PIXELS:
            need("rasterio", extra="geo")
        plain = page.photometric in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
        shallow = np.max(page.bitspersample) <= 8
        if not plain or (
            shallow and page.samplesperpixel == (3 if page.photometric == tifffile.PHOTOMETRIC.RGB else 1)
        ):
            return None
        _check_size(page.imagewidth, page.imagelength, page.samplesperpixel)
        array = np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray()
        return _upright(array, page.tags.valueof("Orientation", 1))


def _from_pillow(image: Image.Image, alpha: bool) -> NDArray[Any]:
    image.load()
    if image.mode in _DEEP_MODES or 0 in image.size:
        return _upright(np.asarray(image), _orientation(image))
    if alpha and image.has_transparency_data:
        return _upright(np.asarray(image if image.mode == "LA" else image.convert("RGBA")), _orientation(image))
    width, height = image.size
    mode = "L" if image.mode in ("1", "L", "LA") else "RGBA" if image.has_transparency_data else "RGB"
    array = np.empty((height, width) if mode == "L" else (height, width, 3), np.uint8)
    rows = max(_PIXELS_AT_A_TIME // width, 1)
    for top in range(0, height, rows):  # All at once, Pillow would hold two more copies.
        part = image.crop((0, top, width, min(top + rows, height)))
        array[top : top + rows] = standardise(np.asarray(part if part.mode == mode else part.convert(mode)))
    return _upright(array, _orientation(image))


def _orientation(image: Image.Image) -> Any:
    return image.getexif().get(ExifTags.Base.Orientation)


def _upright(array: NDArray[Any], orientation: Any) -> NDArray[Any]:
    """A view of the stored pixels as EXIF says to show them."""
    if orientation in (5, 6, 7, 8):
        array = array.swapaxes(0, 1)
    return array[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _check_size(width: int, height: int, bands: int = 1) -> None:
    if bands > limits.MAX_BANDS:
        raise SlidewinError(f"it has {bands} bands; the limit is {limits.MAX_BANDS}")
    if width * height > (most := 4 * limits.MAX_IMAGE_PIXELS // max(bands, 4)):
        raise SlidewinError(f"it has {width}×{height} pixels; the limit is {most:,}")


@functools.cache
def register_heif() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener()

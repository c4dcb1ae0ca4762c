"""What a TIFF's own header tells: whether it is a raster, and which of its blocks hold nothing."""

import contextlib
import importlib.util
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

SUFFIXES = (".tif", ".tiff")
MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_MAP_TAGS = (33550, 33922, 34264, 34735, 42113)  # GeoTIFF's, and GDAL's for a value that means no data.
_WORLD_FILES = (".tfw", ".TFW", ".tifw", ".tiffw", ".wld")
_LARGE = 64_000_000  # Pixels. From here, even a TIFF that is no map is read in parts.
_FLAT = 0.05  # A block of one value is compressed to less than this share.


class Blocks(NamedTuple):
    """A file's tiles or strips."""

    size: tuple[int, int]
    occupied: NDArray[np.bool_]
    """`(rows, columns)`: false where a block is known to be empty."""

    def span(self, box: Sequence[int]) -> tuple[int, int] | None:
        """From which x to which a box may hold data, if it does."""
        (width, height), first = self.size, box[0] // self.size[0]
        columns = np.flatnonzero(
            self.occupied[box[1] // height : -(-box[3] // height), first : -(-box[2] // width)].any(axis=0)
        )
        if not len(columns):
            return None
        return max(int(first + columns[0]) * width, box[0]), min(int(first + columns[-1] + 1) * width, box[2])


@contextlib.contextmanager
def first_page(source: Any) -> Iterator[Any]:
    import tifffile

    with tifffile.TiffFile(source) as tiff:
        yield tiff.pages.first


def sidecars(path: Path) -> list[Path]:
    """The files beside a TIFF that can say where it lies, and what is empty."""
    names = [*map(path.with_suffix, _WORLD_FILES), *(Path(f"{path}{more}") for more in (".aux.xml", ".msk"))]
    return [each for each in names if each.exists()]


def is_raster(path: Path, page: Any) -> bool:
    """Whether to read a TIFF as a raster: a map, or one with many pixels or bands. That needs rasterio."""
    is_map = any(tag in page.tags for tag in _MAP_TAGS) or bool(sidecars(path))
    wanted = is_map or page.imagewidth * page.imagelength > _LARGE or page.samplesperpixel > 4
    return wanted and page.tags.valueof("Orientation", 1) == 1 and importlib.util.find_spec("rasterio") is not None


def all_blocks(path: Path) -> Blocks:
    """A file's blocks, each taken to hold data. Uncompressed strips can be read a row at a time."""
    with first_page(path) as page:
        rows = page.rowsperstrip if page.compression != 1 or 0 in page.databytecounts else 1
        width, height = map(int, (page.tilewidth, page.tilelength) if page.is_tiled else (page.imagewidth, rows))
        shape = -(-page.imagelength // height), -(-page.imagewidth // width)
        return Blocks((width, height), np.broadcast_to(np.True_, shape))


def occupied_blocks(path: Path, blocks: Blocks, is_empty: Callable[[tuple[int, int, int, int]], bool]) -> Blocks:
    """Blocks are empty if the file leaves them out, or if they have the very bytes of one that `is_empty`."""
    with first_page(path) as page, path.open("rb", buffering=0) as file:
        if page.compression == 1 and 0 not in page.databytecounts:
            return blocks
        image, (width, height), shape = (page.imagewidth, page.imagelength), blocks.size, blocks.occupied.shape
        offsets, counts = (
            np.reshape(each, (-1, math.prod(shape))).T for each in (page.dataoffsets, page.databytecounts)
        )
        totals = counts.sum(axis=1)
        occupied = totals > 0
        small = totals[occupied & (totals < _FLAT * width * height * page.samplesperpixel * page.dtype.itemsize)]

        def content(index: int) -> list[bytes]:
            return [
                (file.seek(start), file.read(count))[1]
                for start, count in zip(offsets[index], counts[index], strict=True)
            ]

        sizes, frequencies = np.unique(small, return_counts=True)
        for size in sizes[np.argsort(-frequencies, kind="stable")][:3]:
            alike = np.flatnonzero(totals == size).tolist()
            top, left = np.multiply(divmod(alike[0], shape[1]), (height, width)).tolist()
            if is_empty((left, top, min(left + width, image[0]), min(top + height, image[1]))):
                empty = content(alike[0])
                occupied[alike] = [content(index) != empty for index in alike]
    return Blocks((width, height), occupied.reshape(shape))

"""The planes that a trained cascade's features tap, for strips of a pyramid and for training crops."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.core import limits
from slidewin.core.errors import SlidewinError, check_choice, check_pair, check_whole
from slidewin.core.resize import SLACK
from slidewin.core.threads import scratch
from slidewin.features import channels, gabor, summed

BLOCK = 32
"""Neighbouring windows that are judged at once."""

KINDS = ("channels", "gabor", "sums", "upright", "contrast", "tilted", "slanted")
"""In the order of their planes. "sums" are the integrals of the planes before them; `summed` has the rest."""

_CROP_PIXELS = 1 << 18  # Of crops, at a time.


class Grids(NamedTuple):
    """The planes of some strips. Plane `p` of row `y` of a strip is at `start + (y * count + p) * pitch`."""

    values: NDArray[Any]
    starts: NDArray[np.int64]
    pitches: NDArray[np.int64]


@dataclass(frozen=True)
class Planes:
    """What is computed from the pixels of a level, on a grid of `cell` by `cell` pixels.

    Channels alone are "narrow": a byte for each cell. With any other kind, all are int32, for each corner of a cell.

    Args:
        contrast_cells: the columns and rows of the window whose contrast the kind "contrast" measures.
    """

    bands: int
    cell: int
    kinds: tuple[str, ...] = ("channels",)
    contrast_cells: tuple[int, int] = (2, 2)

    def __post_init__(self) -> None:
        check_whole("bands", self.bands, 1, limits.MAX_BANDS)
        if check_whole("cell", self.cell, 1) not in (2, 4):
            raise SlidewinError(f"cell={self.cell} is not usable; a cascade's cell has 2 or 4 pixels")
        for kind in self.kinds or [None]:
            check_choice("kinds", kind, KINDS)
        if "slanted" in self.kinds and "upright" not in self.kinds:
            raise SlidewinError("slanted planes need upright ones")
        object.__setattr__(self, "kinds", tuple(kind for kind in KINDS if kind in self.kinds))
        object.__setattr__(self, "contrast_cells", check_pair("cells", self.contrast_cells, 2, limits.MAX_CASCADE_SIDE))

    @property
    def is_narrow(self) -> bool:
        return self.kinds == ("channels",)

    @property
    def dtype(self) -> type[np.int8 | np.int32]:
        return np.int8 if self.is_narrow else np.int32

    @property
    def greys(self) -> int:
        """The bands that are taken as grey images, of which RGB is one."""
        return self.bands - 2 * (self.bands >= 3)

    @functools.cached_property
    def places(self) -> dict[str, range]:
        """The planes of each kind. Within a kind, those of one grey come together."""
        each = {"gabor": gabor.ORIENTATIONS, "slanted": len(summed.SLANTS)}
        places, first = {}, 0
        for kind in KINDS:
            count = {"channels": channels.plane_count(self.bands), "sums": first}.get(
                kind, each.get(kind, 1) * self.greys
            )
            places[kind] = range(first, first := first + count * (kind in self.kinds))
        return places

    @property
    def count(self) -> int:
        return self.places[KINDS[-1]].stop

    @property
    def border(self) -> int:
        """The pixels on each side of a window's cells that their values depend on."""
        return channels.BORDER_CELLS * self.cell + 1 if self.places["gabor"].stop else 0

    def window(self, cells: tuple[int, int]) -> tuple[int, int]:
        """The pixels under this many columns and rows of cells."""
        return cells[0] * self.cell + 2 * self.border, cells[1] * self.cell + 2 * self.border

    def points(self, cells: tuple[int, int]) -> tuple[int, int]:
        """The columns and rows of values that those cells have."""
        return cells[0] + (not self.is_narrow), cells[1] + (not self.is_narrow)

    def compute(self, pixels: NDArray[np.uint8], strips: NDArray[np.int64], phase: tuple[int, ...] = (0, 0)) -> Grids:
        """The planes of strips, given as `start, width, height`, less `phase` pixels on the left and above.

        They are in this thread's scratch memory, until the next call.
        """
        cells = (strips[:, 1:3] - phase - 2 * self.border).clip(min=0) // self.cell
        narrow = self._channels(pixels, strips, phase, cells) if "channels" in self.kinds else None
        if narrow and self.is_narrow:
            return narrow
        wide = _laid_out("wide planes", np.int32, self.count, cells + 1)
        for index, ((start, width, height), (columns, rows)) in enumerate(zip(strips[:, :3], cells, strict=True)):
            if columns and rows:
                target = _view(wide, index, self.count, columns + 1, rows + 1)
                if narrow:
                    own = len(self.places["channels"])
                    target[:-1, :own, :-1] = _view(narrow, index, own, columns, rows)
                image = pixels[start : start + self.bands * height * width].reshape(self.bands, height, width)
                right, bottom = np.add(self.window((columns, rows)), phase)
                self._fill(target.swapaxes(0, 1), image[:, phase[1] : bottom, phase[0] : right])
        return wide

    def of_crops(self, crops: NDArray[np.uint8]) -> NDArray[Any]:
        """The `(n, rows, planes, columns)` values of `(n, bands, h, w)` windows."""
        height, width = crops.shape[2:]
        columns, rows = self.points(((width - 2 * self.border) // self.cell, (height - 2 * self.border) // self.cell))
        across, result = -(-width // self.cell) + 1, np.empty((len(crops), rows, self.count, columns), self.dtype)
        for first in range(0, len(crops), step := max(_CROP_PIXELS // (width * height), 1)):
            part = crops[first : first + step]  # Side by side, they fill the vectors.
            shape = self.bands, height, len(part) + 1, across * self.cell
            pixels = np.zeros(np.prod(shape) + SLACK, np.uint8)
            pixels[:-SLACK].reshape(shape)[:, :, :-1, :width] = part.transpose(1, 2, 0, 3)
            grids = self.compute(pixels, np.array([[0, shape[2] * shape[3], height]]))
            lines = _view(grids, 0, self.count, len(part) * across, rows).reshape(rows, self.count, -1, across)
            result[first : first + step] = lines.transpose(2, 0, 1, 3)[..., :columns]
        return result

    def _channels(
        self, pixels: NDArray[np.uint8], strips: NDArray[np.int64], phase: tuple[int, ...], cells: NDArray[np.int64]
    ) -> Grids:
        grids, table = (
            _laid_out("planes", np.int8, len(self.places["channels"]), cells),
            np.empty((len(strips), 8), np.int64),
        )
        table[:, :3], table[:, 3] = strips[:, :3], strips[:, 1] * phase[1] + phase[0]
        table[:, 4], table[:, 5], table[:, 6:] = grids.starts, grids.pitches, cells
        widest = int(strips[:, 1].max())
        luma = scratch("luma", (int((strips[:, 1] * strips[:, 2]).max()) if self.bands >= 3 else 0) + SLACK, np.uint8)
        work = scratch("channel sums", channels.scratch_size(widest), np.uint16)
        channels.compute(pixels, self.bands, self.cell, table, grids.values, luma, work)
        return grids

    def _fill(self, planes: NDArray[np.int32], image: NDArray[np.uint8]) -> None:
        """Write all `(planes, rows, columns)` but the channels."""
        own = {kind: planes[place.start : place.stop] for kind, place in self.places.items() if kind in self.kinds}
        greys, cell, inner = list(image), self.cell, slice(self.border, -self.border or None)
        if self.bands >= 3:
            greys[:3] = [((image[1] * np.uint16(2) + image[0] + image[2] + 2) >> 2).astype(np.uint8)]
        for index, whole in enumerate(greys):
            grey = np.ascontiguousarray(whole[inner, inner])
            if "gabor" in own:
                energies = gabor.energies(summed.cell_sums(whole[1:-1, 1:-1], cell))
                own["gabor"][index * len(energies) : (index + 1) * len(energies), :-1, :-1] = energies
            if "upright" in own:
                summed.upright(summed.cell_sums(grey, cell), own["upright"][index])
            if "contrast" in own:
                summed.contrast(grey, cell, self.contrast_cells, own["contrast"][index])
            if "tilted" in own:
                summed.tilted(grey, cell, own["tilted"][index])
            for step, plane in zip(
                summed.SLANTS, own.get("slanted", planes[:0])[index * len(summed.SLANTS) :], strict=False
            ):
                summed.slanted(own["upright"][index], *step, plane)
        for source, plane in zip(planes, own.get("sums", ()), strict=False):
            summed.upright(source[:-1, :-1], plane)
        valued = planes[: self.places["gabor"].stop]
        valued[:, -1], valued[:, :, -1] = 0, 0


def _laid_out(name: str, dtype: type, count: int, points: NDArray[np.int64]) -> Grids:
    pitches = (-(-points[:, 0] // BLOCK) | 1) * BLOCK  # An odd count spreads over the cache's sets.
    ends = np.cumsum(sizes := pitches * points[:, 1] * count)
    return Grids(scratch(name, int(ends[-1]) + 2 * BLOCK, dtype), ends - sizes, pitches)


def _view(grids: Grids, strip: int, count: int, columns: int, rows: int) -> NDArray[Any]:
    start, pitch = grids.starts[strip], grids.pitches[strip]
    return grids.values[start : start + rows * count * pitch].reshape(rows, count, pitch)[..., :columns]

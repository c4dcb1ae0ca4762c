"""Reads folders of images that need no label files: cut-outs of objects, and backgrounds."""

import os
from collections.abc import Collection, Iterable, Sequence
from numbers import Real
from pathlib import Path

from slidewin.core.errors import SlidewinError, check_number
from slidewin.io.folders import files_in
from slidewin.io.headers import read_header
from slidewin.io.labels.entries import Box, Corners, Entry, Labels
from slidewin.io.labels.locating import absolute, relative_name


def read_crops(folder: Path, margin: float | Sequence[float], skip: Collection[Path]) -> Labels:
    """One box for each image but those in `skip`. The subfolder that holds it, if any, names its class."""
    left, top, right, bottom = _sides(margin)
    if not folder.is_dir():
        raise SlidewinError(f"there is no folder {folder}; give a folder of cut-outs as crops")
    entries = []
    for path in files_in(folder):
        if path in skip:
            continue
        (width, height), parts = read_header(path).size, path.relative_to(folder).parts
        if left + right >= width or top + bottom >= height:
            raise SlidewinError(f"margin={margin!r} leaves nothing of {path}, which has {width}×{height} pixels")
        box = Box((left, top, width - right, height - bottom), parts[0] if len(parts) > 1 else "")
        entries.append(Entry("/".join(parts), path, [box]))
    return Labels(entries)


def read_backgrounds(places: Iterable[str | os.PathLike[str]]) -> dict[Path, str]:
    """The name of each image among these files and folders, which starts with that of its folder."""
    names: dict[Path, str] = {}
    for place in places:
        if not isinstance(place, str | os.PathLike):
            raise SlidewinError(f"backgrounds holds {type(place).__name__}; give paths of images or of folders")
        path = absolute(place)
        if not path.exists():
            raise SlidewinError(f"there is no file or folder {path} to take backgrounds from")
        found, top = (files_in(path), path.parent) if path.is_dir() else ([path], path.parent.parent)
        if not found:
            raise SlidewinError(f"there are no images in {path} to take as backgrounds")
        names.update((image, relative_name(image, top)) for image in found)
    return names


def _sides(margin: object) -> Corners:
    listed = isinstance(margin, Iterable) and not isinstance(margin, str)
    values = [margin] if isinstance(margin, Real) else list(margin) if listed else []  # type: ignore[call-overload]
    if len(values) not in (1, 2, 4):
        raise SlidewinError(f"margin={margin!r} is not usable; give one number, (x, y) or (left, top, right, bottom)")
    left, top, right, bottom = (check_number("margin", value, 0) for value in values * (4 // len(values)))
    return left, top, right, bottom

"""Finds the images among files and folders."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from slidewin.core.errors import SlidewinError
from slidewin.io.images import SUFFIXES


def find_images(
    inputs: Iterable[Path], on_error: Callable[[SlidewinError], None], skip: Path | None = None
) -> list[Path]:
    """Each input that is not a folder, and the images in and below each that is, sorted and once each.

    Hidden files and folders are left out, and so is a subfolder `skip`.
    """
    images: dict[str, Path] = {}
    for path in inputs:
        listed = list(_walk(path, on_error, skip and skip.resolve())) if path.is_dir() else [path]
        if not listed:
            on_error(SlidewinError(f"there are no images in {path}"))
        for image in listed:
            images.setdefault(os.path.normpath(image.absolute()), image)
    return list(images.values())


def _walk(top: Path, on_error: Callable[[SlidewinError], None], skip: Path | None) -> Iterator[Path]:
    def complain(error: OSError) -> None:
        on_error(SlidewinError(f"cannot read the folder {error.filename}: {error.strerror}"))

    seen = {skip, top.resolve()}  # Links to folders are followed, but not in circles.
    for folder, folders, files in os.walk(top, onerror=complain, followlinks=True):
        real = {Path(folder, name).resolve(): name for name in sorted(folders, reverse=True) if name[0] != "."}
        folders[:] = sorted(name for path, name in real.items() if path not in seen)
        seen.update(real)
        paths = (Path(folder, name) for name in sorted(files) if name[0] != ".")
        yield from (path for path in paths if path.suffix.lower() in SUFFIXES)

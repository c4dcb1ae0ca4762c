"""Finds the images and videos among files, folders and patterns."""

import glob
import logging
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from slidewin.core.errors import SlidewinError
from slidewin.io import images, videos

OnError = Callable[[SlidewinError], None]

MEDIA = images.SUFFIXES | videos.SUFFIXES


def find_inputs(inputs: Iterable[Path], on_error: OnError, skip: Path | None, all_videos: bool) -> list[str]:
    """Each file that is named, and those in and below each folder or that match each pattern: sorted, and once each.

    Hidden files and folders are left out, and so is a subfolder `skip`. Unless `all_videos`, so are the videos in a
    folder of photos, as phones save a clip with each photo.
    """
    found: dict[str, str] = {}
    for given in inputs:
        is_pattern = glob.has_magic(str(given)) and not os.path.lexists(given)
        listed = []
        for name in _matches(given, skip) if is_pattern else [str(given)]:
            is_folder = os.path.isdir(name)  # noqa: PTH112  Path.is_dir raises on a long name.
            listed += _folder(Path(name), on_error, skip, all_videos) if is_folder else [name]
        if not listed:
            on_error(SlidewinError(f"no image matches {given}" if is_pattern else f"there are no images in {given}"))
        for name in listed:
            found.setdefault(os.path.abspath(name), name)  # noqa: PTH100  Links stay as they are.
    return list(found.values())


def files_in(folder: Path, suffixes: Collection[str] = images.SUFFIXES) -> list[Path]:
    """The images in and below a folder, of which there may be none."""

    def refuse(error: SlidewinError) -> None:
        raise error

    return list(map(Path, _walk(folder, suffixes, refuse, None)))


def _matches(pattern: Path, skip: Path | None) -> Iterator[str]:
    skipped = skip and skip.resolve()
    for name in sorted(glob.iglob(str(pattern), recursive=True)):  # noqa: PTH207  Path.glob takes hidden files.
        path = Path(name)
        if (path.suffix.lower() in MEDIA or path.is_dir()) and not (skipped and path.resolve().is_relative_to(skipped)):
            yield str(path)


def _folder(top: Path, on_error: OnError, skip: Path | None, all_videos: bool) -> list[str]:
    every = list(_walk(top, MEDIA, on_error, skip and skip.resolve()))
    photos = every if all_videos else [name for name in every if not videos.is_video(name)] or every
    if left := len(every) - len(photos):
        logging.getLogger(__name__).info(
            "Left out %d video%s in %s; --every 1 takes them.", left, "s" * (left > 1), top
        )
    return photos


def _walk(top: Path, suffixes: Collection[str], on_error: OnError, skip: Path | None) -> Iterator[str]:
    def complain(error: OSError) -> None:
        on_error(SlidewinError(f"cannot read the folder {error.filename}: {error.strerror}"))

    seen = {skip, top.resolve()}  # Links to folders are followed, but not in circles.
    for folder, folders, files in os.walk(top, onerror=complain, followlinks=True):
        real = {Path(folder, name).resolve(): name for name in sorted(folders, reverse=True) if name[0] != "."}
        folders[:] = sorted(name for path, name in real.items() if path not in seen)
        seen.update(real)
        paths = (Path(folder, name) for name in sorted(files) if name[0] != ".")
        yield from (str(path) for path in paths if path.suffix.lower() in suffixes)

"""Finds the image files that labels refer to."""

import functools
import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from slidewin.core.errors import SlidewinError
from slidewin.io.folders import MEDIA, files_in
from slidewin.io.images import SUFFIXES
from slidewin.io.labels.entries import listing

LABEL_FOLDERS = ("annotations", "annotation", "annots", "labels")
IMAGE_FOLDERS = ("jpegimages", "images", "imgs", "img")

Key = tuple[str, ...]


class ImageIndex:
    """The images in and below a folder, which is listed at most once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find(self, name: str, *, whole: bool = False) -> Path | None:
        """The image whose path ends most like `name`, or if `whole` with all of it.

        Letter case and the extension only break ties. A tie that remains is an error.
        """
        key = _key(name)
        endings = (key[start:] for start in range(1 if whole else len(key)))
        ending = next((each for each in endings if each in self._by_ending), None)
        if ending is None:
            return None
        matches, base = self._by_ending[ending], as_posix(name).name
        matches = [path for path in matches if len(path.parts) == len(self.folder.parts) + len(ending)] or matches
        folders = dict.fromkeys(path.parent for path in matches)
        if len(folders) > 1:
            raise SlidewinError(f"{base} could be in {listing(folders)}; name the image folder with images=")
        matches = [path for path in matches if path.name.casefold() == base.casefold()] or matches
        matches = [path for path in matches if path.name == base] or matches
        if len(matches) > 1:
            raise SlidewinError(f"{base} could be {listing(matches)}; keep one, or give its full name in the labels")
        return matches[0]

    @functools.cached_property
    def _by_ending(self) -> dict[Key, list[Path]]:
        index: dict[Key, list[Path]] = {}
        for path in files_in(self.folder, MEDIA):
            key = _key(path.relative_to(self.folder).as_posix())
            for start in range(len(key)):
                index.setdefault(key[start:], []).append(path)
        return index


def locate(names: Sequence[str], file: Path, images: Path | None) -> list[Path]:
    """The image that each name in a label file stands for: in `images` if that is given, else near the file.

    Failing that, the names may start from the working folder, as those do that a report saved.
    """
    paths, folder = look_for(names, file, images)
    if not all(paths) and images is None and all(here := in_working_folder(names)):
        paths = here
    return checked(names, paths, folder)


def look_for(names: Sequence[str], file: Path, images: Path | None) -> tuple[list[Path | None], Path]:
    """The images that are in `images` or near the file, and the folder that was searched."""
    folders = [images] if images else _likely_folders(file)
    home = next((each for each in folders if any(_direct(each, name, images) for name in names)), None)
    index = ImageIndex(home or images or root_of(file.parent))
    paths = []
    for name in names:
        whole = home is not None and not _is_absolute(name)  # train/1.jpg must not become test/1.jpg.
        paths.append(_direct(index.folder, name, images) or index.find(name, whole=whole))
    return paths, index.folder


def in_working_folder(names: Sequence[str]) -> list[Path | None]:
    return [_direct(Path.cwd(), name, None) for name in names]


def checked(names: Sequence[object], paths: Sequence[Path | None], folder: Path) -> list[Path]:
    """`paths`, if each name has an image of its own."""
    if missing := [name for name, path in zip(names, paths, strict=True) if path is None]:
        raise SlidewinError(
            f"{len(missing)} of {len(names)} labelled images cannot be found in {folder}: {listing(missing, 3)}; "
            "add them, or name the image folder with images="
        )
    owners: dict[Path, object] = {}
    for name, path in zip(names, filter(None, paths), strict=True):
        if path in owners:
            raise SlidewinError(f"{owners[path]} and {name} both stand for the image {path}; keep one of them")
        owners[path] = name
    return list(owners)


def root_of(folder: Path) -> Path:
    """The data set that a folder of labels belongs to: itself, or what holds `annotations` or `labels/train`."""
    for each in (folder, folder.parent):
        if each.name.lower() in LABEL_FOLDERS and (each == folder or split_of(folder.name)):
            return each.parent
    return folder


def split_of(name: str) -> str | None:
    """The split that a name such as `valid` or `instances_train2017` speaks of, if any."""
    found = re.search(r"(?<![a-z])(trainval|train|val|test)(ing|id|idation)?(?![a-z])", name.lower())
    return found[1] if found else None


def is_split(name: str, split: str) -> bool:
    """Whether a file's stem or a folder's name stands for `split`, as `valid` and `val2017` do for "val"."""
    if split.isalpha() and split_of(split):
        return split_of(name) == split_of(split)
    return re.search(rf"(^|[\W_]){re.escape(split)}$", name, re.IGNORECASE) is not None


def relative_name(path: Path, *roots: Path | None) -> str:
    """A path relative to the first of `roots` that holds it, or else whole."""
    parts = path.parts
    start = next((len(root.parts) for root in roots if root and parts[: len(root.parts)] == root.parts), None)
    return path.as_posix() if start is None else "/".join(parts[start:]) or "."


def children(folder: Path, wanted: Callable[[os.DirEntry[str]], bool] = bool) -> list[Path]:
    """What a folder holds, sorted, less hidden files."""
    try:
        with os.scandir(folder) as entries:
            names = sorted(each.name for each in entries if each.name[0] != "." and wanted(each))
    except OSError as error:
        raise SlidewinError(f"cannot read the folder {folder}: {error.strerror}") from error
    return [folder / name for name in names if name != "__MACOSX"]


def subfolders(folder: Path, names: Sequence[str] | None = None) -> list[Path]:
    """A folder's subfolders, or those with one of these lower-case names, in the order of the names."""
    listed = children(folder, lambda each: each.is_dir())
    return listed if names is None else [path for name in names for path in listed if path.name.lower() == name]


def files_below(folder: Path, suffix: str) -> Iterator[Path]:
    """The files with this extension in and below a folder, sorted, less hidden ones."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != ".")
        yield from (Path(parent, name) for name in sorted(files) if name[0] != "." and name.lower().endswith(suffix))


def as_posix(name: str) -> PurePosixPath:
    """A path that may have been written on Windows."""
    return PurePosixPath(name.replace("\\", "/"))


def absolute(path: str | os.PathLike[str]) -> Path:
    """A full path with no `..`, in which links stay as they are."""
    return Path(os.path.normpath(Path(path).absolute()))


def _likely_folders(file: Path) -> list[Path]:
    root = root_of(file.parent)
    usual = subfolders(root, IMAGE_FOLDERS)
    parts = [each for top in (root, *usual) for each in subfolders(top)]
    titles = (file.stem, file.parent.name) if root != file.parent else (file.stem,)
    own = [each for each in parts if any(is_split(title, each.name) for title in titles)]
    inner = [each for part in own for each in subfolders(part, IMAGE_FOLDERS)]
    return [file.parent, *own, *inner, *usual, root]


def _direct(folder: Path, name: str, images: Path | None) -> Path | None:
    whole = os.path.abspath(os.path.join(folder, name.replace("\\", "/")))  # noqa: PTH100, PTH118  Path is far slower.
    path = Path(whole) if os.path.isfile(whole) else None  # noqa: PTH113  Path.is_file raises on a long name.
    return path if path and (images is None or path.is_relative_to(images)) else None


def _is_absolute(name: str) -> bool:
    return re.match(r"[/\\]|\w+:", name) is not None


def _key(name: str) -> Key:
    path = as_posix(unicodedata.normalize("NFC", name).casefold())
    return (*path.parts[:-1], path.stem if path.suffix in SUFFIXES else path.name)

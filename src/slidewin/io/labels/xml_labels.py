"""Reads Pascal VOC and dlib XML."""

import functools
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from slidewin.core import limits
from slidewin.core.errors import SlidewinError
from slidewin.io.files import read_at_most, reading
from slidewin.io.images import SUFFIXES
from slidewin.io.labels.entries import Box, Entry, Labels, corners, flag, naming
from slidewin.io.labels.locating import (
    IMAGE_FOLDERS,
    ImageIndex,
    as_posix,
    checked,
    locate,
    relative_name,
    root_of,
    subfolders,
)

_VOC, _DLIB = "Pascal VOC labels", "dlib labels"
_LINE = "at line"  # No attribute in a file can have this name.


def read_voc(files: Sequence[Path], folder: Path, images: Path | None) -> Labels:
    """An image for each of the files in and below `folder`: the one with its stem, or else its `<filename>`."""
    root = root_of(folder)
    indexes = [ImageIndex(each) for each in ([images] if images else _image_folders(folder, root))]
    paths, boxes = [], []
    for file in files:
        tree = _parse(file, _VOC, "annotation")
        with naming(file, _VOC):
            boxes.append([_voc_box(each) for each in tree.findall("object")])
            names = _image_names(file.relative_to(folder), tree)
            paths.append(next(filter(None, (index.find(name) for name in names for index in indexes)), None))
    with naming(folder, _VOC):
        found = checked([relative_name(file, folder) for file in files], paths, indexes[-1].folder)
    return Labels([Entry(relative_name(path, root, images), path, b) for path, b in zip(found, boxes, strict=True)])


def read_dlib(file: Path, images: Path | None) -> Labels:
    """The images of a file that dlib's imglab wrote."""
    tree, boxes = _parse(file, _DLIB, "dataset"), dict[str, list[Box]]()
    with naming(file, _DLIB):
        for image in tree.iter("image"):
            if not (name := image.get("file", "").strip()):
                raise SlidewinError(f"{_where(image)}: <image> has no file attribute")
            boxes.setdefault(name, []).extend(_dlib_box(each) for each in image.findall("box"))
        paths = locate(list(boxes), file, images)
    root = root_of(file.parent)
    pairs = zip(paths, boxes.values(), strict=True)
    return Labels([Entry(relative_name(path, root, images), path, each) for path, each in pairs])


def _image_folders(folder: Path, root: Path) -> list[Path]:
    """Where to look, in turn. A split's labels look only among that split's images, if those stand apart."""
    usual = subfolders(root, IMAGE_FOLDERS)[:1]
    if folder not in (root, *subfolders(root)) and usual and (usual[0] / folder.name).is_dir():
        return [folder, usual[0] / folder.name]
    return [folder] if folder == root and not usual else [folder, *(usual or [root])]


def _image_names(file: Path, tree: Element) -> list[str]:
    """The file's own stem comes first, because `<filename>` goes stale when files are renamed."""
    written = as_posix(_text(tree, "filename") or _text(tree, "path"))
    suffix = written.suffix if written.suffix.lower() in SUFFIXES else ".jpg"
    own = file.with_suffix("")
    names = [own.as_posix() + ("" if own.suffix.lower() in SUFFIXES else suffix)]
    return [*names, str(written)] if written.name else names


def _voc_box(element: Element) -> Box:
    where, box = _where(element), element.find("bndbox")
    if box is None:
        raise SlidewinError(f"{where}: <object> has no <bndbox>")
    values = [_text(box, tag) for tag in ("xmin", "ymin", "xmax", "ymax")]
    difficult = flag(_text(element, "difficult"), f"{where}: difficult")
    return Box(corners(values, _where(box)), _text(element, "name"), difficult)


def _dlib_box(element: Element) -> Box:
    where, values = _where(element), [element.get(key) for key in ("left", "top", "width", "height")]
    ignored = flag(element.get("ignore"), f"{where}: ignore")
    return Box(corners(values, where, sized=True), _text(element, "label"), ignored)


def _text(element: Element, tag: str) -> str:
    return (element.findtext(tag) or "").strip()


def _where(element: Element) -> str:
    return f"line {element.get(_LINE)}"


def _parse(file: Path, what: str, root: str) -> Element:
    """The file's tree, in which tags are lower-case and have no prefix, and each element knows its line."""
    builder, parser = TreeBuilder(), expat.ParserCreate()

    def start(tag: str, attributes: dict[str, str]) -> None:
        builder.start(_plain(tag), attributes | {_LINE: str(parser.CurrentLineNumber)})

    def refuse(*_: object) -> None:
        raise SlidewinError(f"line {parser.CurrentLineNumber} declares or uses an entity; remove the <!DOCTYPE>")

    parser.StartElementHandler, parser.CharacterDataHandler = start, builder.data
    parser.EndElementHandler = lambda tag: builder.end(_plain(tag))
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    with reading(file, what) as opened:
        try:
            parser.Parse(read_at_most(opened, limits.MAX_LABEL_XML_BYTES), True)
        except (expat.ExpatError, LookupError, ValueError) as error:
            raise SlidewinError(f"it is not valid XML ({error})") from error
        tree = builder.close()
        if tree.tag != root:
            raise SlidewinError(f"it starts with <{tree.tag}>; Pascal VOC has <annotation> and dlib has <dataset>")
    return tree


@functools.lru_cache(maxsize=256)
def _plain(tag: str) -> str:
    return tag.rpartition(":")[2].lower()

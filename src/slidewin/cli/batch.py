"""Runs a detector over files and folders, and reports."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from PIL import Image

from slidewin.cli.console import printable, say, with_progress
from slidewin.core import limits
from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError
from slidewin.io.drawing import draw, save_picture
from slidewin.io.folders import find_images
from slidewin.io.images import ImageLike, read_image
from slidewin.io.results import Result, write_csv, write_results

_MAX_LISTED = 20


def run_batch(
    find: Callable[[ImageLike], Detections], inputs: list[Path], output: Path | None, draw_folder: Path | None
) -> bool:
    """Process every image that can be read. Returns whether all could."""
    Image.MAX_IMAGE_PIXELS = limits.MAX_IMAGE_PIXELS  # This process is ours, so Pillow's lower limit can go.
    failures: list[SlidewinError] = []
    totals: Counter[str] = Counter()
    done = 0

    def complain(error: SlidewinError) -> None:
        failures.append(error)
        say(f"error: {error}")

    paths = find_images(inputs, complain, skip=draw_folder)
    pictures = _picture_paths(paths, draw_folder) if draw_folder and paths else {}
    to_stdout = output == Path("-")

    def process(path: Path) -> Result | SlidewinError:
        try:
            image = read_image(path)
            found = find(image)
        except SlidewinError as error:
            return error if str(path) in str(error) else SlidewinError(f"{path}: {error}")
        if path in pictures:
            try:
                save_picture(draw(image, found), pictures[path])
            except SlidewinError as error:
                complain(error)
        return Result(str(path), (image.shape[1], image.shape[0]), found)

    def results() -> Iterator[Result]:
        nonlocal done
        for result in with_progress(map(process, paths), len(paths), "Detecting"):
            if isinstance(result, SlidewinError):
                complain(result)
                continue
            done += 1
            totals.update(result.found.counts())
            if not to_stdout:
                print(printable(f"{result.image}: {_counted(result.found.counts())}"))
            yield result
        if not done:  # An earlier file of results is worth more than an empty one.
            raise _NothingRead

    try:
        if to_stdout:
            write_csv(results(), sys.stdout)
        elif output:
            write_results(results(), output)
        else:
            for result in results():
                if len(paths) == 1:
                    _list_boxes(result.found)
    except _NothingRead:
        return False
    if len(paths) > 1 and not to_stdout:
        print(
            printable(f"In {done} of {len(paths)} images: " if done < len(paths) else f"In {done} images: ")
            + printable(_counted(totals))
        )
    for written in (None if to_stdout else output, pictures[paths[0]] if len(pictures) == 1 else draw_folder):
        if written and written.exists():
            say(f"Wrote {written}")
    return not failures


class _NothingRead(Exception):
    pass


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in Counter(counts).most_common()) or "nothing found"


def _list_boxes(found: Detections) -> None:
    if len(found):
        print(f"  {'score':>5} {'xmin':>6} {'ymin':>6} {'xmax':>6} {'ymax':>6}  label")
    for box, score, label in found[:_MAX_LISTED]:
        print(f"  {score:5.2f} {' '.join(f'{side:6.0f}' for side in box)}  {printable(label)}")
    if len(found) > _MAX_LISTED:
        print(f"  and {len(found) - _MAX_LISTED} more; -o FILE.csv writes them all")


def _picture_paths(paths: list[Path], folder: Path) -> dict[Path, Path]:
    """Where each image is drawn: at its path below the inputs' common folder, and never over an input."""
    if folder.exists() and not folder.is_dir():
        raise SlidewinError(f"--draw needs a folder, but {folder} is a file")
    whole = [Path(os.path.normpath(path.absolute())) for path in paths]
    common = os.path.commonpath([path.parent for path in whole])
    originals = {place.parent.resolve() for path in paths for place in (path, path.resolve())}
    pictures: dict[Path, Path] = {}
    taken: set[str] = set()
    for path, absolute in zip(paths, whole, strict=True):
        picture = folder / absolute.relative_to(common)
        while picture.suffix.lower() not in (".jpg", ".jpeg", ".png") or str(picture).casefold() in taken:
            picture = picture.with_name(picture.name + ".jpg")
        if picture.resolve().parent in originals and picture.exists():
            raise SlidewinError(f"--draw {folder} would overwrite {picture}, among the inputs; choose another folder")
        taken.add(str(picture).casefold())
        pictures[path] = picture
    return pictures

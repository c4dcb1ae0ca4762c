"""Runs a search over files and folders, and reports."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from slidewin.api.detecting import Search
from slidewin.cli.console import printable, say, with_progress
from slidewin.cli.options import allow_large_images
from slidewin.cli.pictures import Pictures
from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError
from slidewin.io.folders import find_images
from slidewin.io.results import Result, Writer, extra_columns, write_csv, write_results

_MAX_LISTED = 20


class _NothingRead(Exception):
    """Stops a run before its empty results replace an earlier file."""


class Batch:
    """One run of a command over its inputs, leaving out the subfolder `skip`."""

    def __init__(self, search: Search, inputs: list[Path], skip: Path | None) -> None:
        allow_large_images()
        self._search, self._failed = search, False
        self.paths = find_images(inputs, self._complain, skip)

    def run(self, output: Path | None, writer: Writer | None, pictures: Pictures | None) -> bool:
        """Process every image that can be read. Returns whether all could."""
        results = self._results(pictures)
        try:
            if output == Path("-"):
                write_csv(results, sys.stdout)
            elif output:
                write_results(self._summarised(results), output, writer)
                say(f"Wrote {output}")
            else:
                for result in self._summarised(results):
                    if len(self.paths) == 1:
                        _list_boxes(result.found)
        except _NothingRead:
            return False
        if pictures and pictures.place.exists():
            say(f"Wrote {pictures.place}")
        return not self._failed

    def _complain(self, error: SlidewinError) -> None:
        self._failed = True
        say(f"error: {error}")

    def _results(self, pictures: Pictures | None) -> Iterator[Result]:
        def process(path: Path) -> tuple[Result | None, SlidewinError | None]:
            result = None
            try:
                image = self._search.read(path)
                result = Result(str(path), (image.shape[1], image.shape[0]), self._search(image))
                if pictures:
                    pictures.write(path, image, result.found)
            except SlidewinError as error:
                return result, error if str(path) in str(error) else SlidewinError(f"{path}: {error}")
            return result, None

        any_read = False
        for result, error in with_progress(self._search.stream(process, self.paths), len(self.paths), "Detecting"):
            if error:
                self._complain(error)
            if result:
                any_read = True
                yield result
        if not any_read:
            raise _NothingRead

    def _summarised(self, results: Iterator[Result]) -> Iterator[Result]:
        totals, done = Counter[str](), 0
        for result in results:
            totals.update(counts := result.found.counts())
            done += 1
            print(printable(f"{result.image}: {_counted(counts)}"))
            yield result
        if len(self.paths) > 1:
            share = str(done) if done == len(self.paths) else f"{done} of {len(self.paths)}"
            print(printable(f"In {share} images: {_counted(totals)}"))


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in Counter(counts).most_common()) or "nothing found"


def _list_boxes(found: Detections) -> None:
    extra = extra_columns(found)
    if len(found):
        print(f"  {'score':>5} {' '.join(f'{name:>6}' for name in ('xmin', 'ymin', 'xmax', 'ymax', *extra))}  label")
    for (box, score, label), *more in zip(found[:_MAX_LISTED], *extra.values(), strict=False):
        cells = [*(f"{side:6.0f}" for side in box), *(f"{value:6.2f}" for value in more)]
        print(f"  {score:5.2f} {' '.join(cells)}  {printable(label)}")
    if len(found) > _MAX_LISTED:
        print(f"  and {len(found) - _MAX_LISTED} more; -o FILE.csv writes them all")

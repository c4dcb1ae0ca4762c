"""`Survey`: a model over many files, with results that survive a kill."""

import array
import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from slidewin.api.detecting import make_search
from slidewin.core.errors import SlidewinError, check_whole
from slidewin.core.progress import Progress, silently
from slidewin.detection.tiling import Tiling
from slidewin.io.files import RunError
from slidewin.io.folders import OnError, find_inputs
from slidewin.io.labels.entries import listing
from slidewin.io.results import Result
from slidewin.survey.collection import Collection, Input, as_result
from slidewin.survey.finding import runner_for
from slidewin.survey.journal import Journal, fingerprint
from slidewin.survey.outputs import Outputs
from slidewin.survey.pictures import Picture, picture_paths

PathLike = str | os.PathLike[str]

_log = logging.getLogger(__name__)


class Survey:
    """A model over photos, videos and rasters, in constant memory. Iterate for a `Result` of each, or `write` files.

    Args:
        model, threshold, options: as for `detect`.
        inputs: a file, a folder or a pattern such as "photos/**/*.jpg", or a list of them.
        every: take every so many frames of a video. With it, the videos in folders of photos are taken too.
        draw: a folder in which to draw each input with its boxes.
        coverage: tint those pictures by the overlap of a network's tiles.
        client: a Dask client, or a scheduler's address. Its workers must see the files at the same paths.
        on_error: is given the error of each file that cannot be read. By default they are raised together at the end.
        progress: wraps `(items, total, description)` to show how far each step is.

    Attributes:
        files: the inputs that were found, in order.
        pictures: where each is drawn.
    """

    def __init__(
        self,
        model: Any,
        inputs: PathLike | Iterable[PathLike],
        threshold: float | None = None,
        *,
        every: int | None = None,
        draw: PathLike | None = None,
        coverage: bool = False,
        client: Any = None,
        on_error: OnError | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> None:
        self._search, self._client, self._progress = (
            make_search(model, threshold, **options),
            client,
            progress or silently,
        )
        self._every, self._on_error = check_whole("every", 1 if every is None else every, 1), on_error
        if coverage and (draw is None or not isinstance(self._search.detector, Tiling)):
            raise SlidewinError("--coverage needs --draw DIR and a neural model, which is run in tiles")
        listed = list(inputs) if isinstance(inputs, Iterable) and not isinstance(inputs, str) else [inputs]
        if not all(isinstance(each, str | os.PathLike) for each in listed):
            raise SlidewinError("a survey's inputs must be paths; for images in memory use detect_all")
        self._draw, self._coverage, self._missing = _path(draw), coverage, list[SlidewinError]()
        self.files = find_inputs(map(Path, listed), on_error or self._missing.append, self._draw, every is not None)
        others = getattr(self._search.detector, "files", ())
        self.pictures = picture_paths(self.files, self._draw, others) if self._draw else []

    def __iter__(self) -> Iterator[Result]:
        return self.run()

    def write(
        self, output: PathLike | None = None, counts: PathLike | None = None, coco_ids: PathLike | None = None
    ) -> dict[str, int]:
        """Do it all, and return the total of each class. After a kill, the same call goes on where it stopped.

        Args:
            output: a file for the boxes: .csv, .json, .coco.json, or for georeferenced rasters .geojson.
            counts: a file with a row for each image: .csv or .geojson.
            coco_ids: COCO labels whose ids a .coco.json should use.
        """
        totals = Counter[str]()
        for result in self.run(output, counts, coco_ids):
            totals.update(result.found.counts())
        return dict(totals.most_common())

    def run(
        self, output: PathLike | None = None, counts: PathLike | None = None, coco_ids: PathLike | None = None
    ) -> Iterator[Result]:
        """`write`, giving each result as it is finished. The files appear after the last, if there was any."""
        search, errors = self._search, list(self._missing)
        outputs = Outputs(
            self.files, search.classes or search.detector.classes, _path(output), _path(counts), _path(coco_ids)
        )
        home = _path(output or counts) or (self._draw and self._draw / "pictures")
        settings = fingerprint(search) if home else None
        with Journal(home.with_name(f".{home.name}.progress") if home and settings else None) as journal:
            _announce(journal, settings or b"")
            rows, seen = array.array("q"), set[str]()
            try:
                with runner_for(search, self._client) as runner:
                    on_error = self._on_error or errors.append
                    work = Collection(search, settings or b"", self._every, runner, journal, on_error, self._progress)
                    for row, result in work.results(self._inputs(), len(self.files)):
                        rows.append(row)
                        seen.update(result.found.counts())
                        yield result
                if rows:
                    outputs.write(lambda: (as_result(journal.record(row)) for row in rows), seen)
            except RunError as error:
                hint = "; what is finished is kept, and the same command goes on from there"
                raise RunError(f"{error}{hint * journal.is_kept}") from error
            journal.is_finished = bool(rows)
        _raise_together(errors)

    def _inputs(self) -> Iterator[Input]:
        def located(name: str) -> Path:
            return Path(name) if self._client is None else Path(name).absolute()

        for index, name in enumerate(self.files):
            yield Input(
                name, located(name), Picture(located(self.pictures[index]), self._coverage) if self._draw else None
            )


def _path(given: PathLike | None) -> Path | None:
    return None if given is None else Path(given)


def _announce(journal: Journal, settings: bytes) -> None:
    if count := journal.count(settings):
        _log.info("Going on from %s, which holds %s finished images or parts.", journal.path, f"{count:,}")
    elif journal.is_kept:
        _log.info("The model or the settings have changed since %s, so the run starts again.", journal.path)


def _raise_together(errors: Sequence[SlidewinError]) -> None:
    if errors:
        raise errors[0] if len(errors) == 1 else SlidewinError(f"{len(errors)} inputs failed: {listing(errors, 3)}")

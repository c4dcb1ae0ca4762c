"""Runs a survey for `detect` and `match`, and prints what it finds."""

import itertools
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from typer import Exit

from slidewin.api.surveying import Survey
from slidewin.cli.console import printable, say, with_progress
from slidewin.cli.options import refuse_overwriting
from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError
from slidewin.io.results import Result, extra_columns, write_csv
from slidewin.io.videos import is_video

_MAX_LISTED = 20


def run_batch(
    model: Any,
    inputs: list[Path],
    sources: Iterable[Path | None],
    output: Path | None = None,
    counts: Path | None = None,
    coco_ids: Path | None = None,
    **options: Any,
) -> None:
    """Process every input that can be read, and write over none of the `sources`. If one fails, the status is 1."""
    for flag, path in (("-o", output), ("--counts", counts)):
        refuse_overwriting(path, (*sources, options.get("region"), options.get("exclude")), flag)
    failures = 0

    def complain(error: SlidewinError) -> None:
        nonlocal failures
        failures += 1
        say(f"error: {error}")

    survey, prints_csv = (
        Survey(model, inputs, on_error=complain, progress=with_progress, **options),
        output == Path("-"),
    )
    results = survey.run(None if prints_csv else output, counts, coco_ids)
    if first := list(itertools.islice(results, 1)):
        if prints_csv:
            write_csv(itertools.chain(first, results), sys.stdout, any(map(is_video, survey.files)))
        else:
            _summarise(itertools.chain(first, results), len(survey.files), lists_boxes=not output)
        drawn = survey.pictures[0] if len(survey.pictures) == 1 else options.get("draw")
        for place in filter(None, (None if prints_csv else output, counts, drawn)):
            say(f"Wrote {place}")
    if failures:
        raise Exit(1)


def _summarise(results: Iterator[Result], files: int, lists_boxes: bool) -> None:
    totals, done, kind = Counter[str](), 0, "images"
    for name, group in itertools.groupby(results, lambda result: result.image):
        first, done = next(group), done + 1
        if first.frame is None:
            totals.update(counts := first.found.counts())
            print(printable(f"{name}: {_counted(counts)}"))
            if lists_boxes and files == 1:
                _list_boxes(first.found)
        else:
            totals.update(_summarise_video(name, itertools.chain([first], group)))
            kind = "files"
    if files > 1:
        print(printable(f"In {done if done == files else f'{done} of {files}'} {kind}: {_counted(totals)}"))


def _summarise_video(name: str, results: Iterable[Result]) -> Counter[str]:
    totals, most, frames = Counter[str](), Counter[str](), 0
    for result in results:
        totals.update(counts := Counter(result.found.counts()))
        most, frames = most | counts, frames + 1
    print(
        printable(f"{name}: {_counted(totals)} in {frames} frames" + f"; at most {_counted(most)} in one" * bool(most))
    )
    return totals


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

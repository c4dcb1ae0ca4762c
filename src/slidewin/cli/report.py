"""`slidewin report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from slidewin.cli import options
from slidewin.cli.console import say, with_progress
from slidewin.cli.options import option
from slidewin.core.errors import SlidewinError


def report(
    results: Annotated[
        Path, Argument(metavar="RESULTS", help="A .json, .csv or .geojson from detect or match.", readable=False)
    ],
    output: Annotated[Path, option("FILE", "The .html page to write.", "--output", "-o")],
    images: Annotated[Path | None, option("DIR", "Where the images are, if not where the results say.")] = None,
    threshold: Annotated[float | None, option("T", "Leave out the detections that score less.", min=-1, max=1)] = None,
    bands: options.Bands = None,
    value_range: options.ValueRange = None,
    threads: options.Threads = None,
) -> None:
    """Make one page on which to check results, reject mistakes, and save corrected counts and labels."""
    import slidewin as sw

    sw.set_threads(threads)
    options.allow_large_images()
    errors: list[SlidewinError] = []
    reading = options.parse_bands(bands), options.parse_range("--value-range", value_range)
    sw.report(
        results,
        output,
        images=images,
        threshold=threshold,
        bands=reading[0],
        value_range=reading[1],
        on_error=errors.append,
        progress=with_progress,
    )
    for error in errors:
        say(f"error: {error}")
    say(f"Wrote {output}")
    if errors:
        raise Exit(1)

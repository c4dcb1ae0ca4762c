"""`slidewin report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from slidewin.cli import groups, options
from slidewin.cli.console import say, with_progress
from slidewin.cli.options import option
from slidewin.core.errors import SlidewinError


@groups.with_groups
def report(
    results: Annotated[
        Path, Argument(metavar="RESULTS", help="A .json, .csv or .geojson from detect or match.", readable=False)
    ],
    output: Annotated[Path, option("FILE", "The .html page to write.", "--output", "-o")],
    *,
    images: options.Images = None,
    threshold: Annotated[
        float | None, option("T", "The lowest score that counts. By default, any.", min=-1, max=1)
    ] = None,
    reading: groups.ReadingOptions,
    threads: options.Threads = None,
) -> None:
    """Make a page on which to check and correct results."""
    import slidewin as sw

    options.prepare(threads)
    errors: list[SlidewinError] = []
    sw.report(
        results, output, images=images, threshold=threshold, on_error=errors.append, progress=with_progress, **reading
    )
    for error in errors:
        say(f"error: {error}")
    say(f"Wrote {output}")
    if errors:
        raise Exit(1)

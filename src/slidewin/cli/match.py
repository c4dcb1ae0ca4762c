"""`slidewin match`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from slidewin.cli import groups, options
from slidewin.cli.options import option


@groups.with_groups
def match(
    template: Annotated[Path, Argument(metavar="TEMPLATE", help="An image, or a folder of them.", readable=False)],
    inputs: options.Inputs,
    *,
    scales: Annotated[str, option("LOW:HIGH", "How many times as large a copy may be, such as 0.5:2.")] = "1",
    angles: Annotated[
        str, option("LOW:HIGH", "The degrees by which it may be turned anticlockwise, such as 0:360.")
    ] = "0",
    threshold: Annotated[
        float | None,
        option("T", "The lowest correlation. By default 0.8, or more for a plain template.", min=-1, max=1),
    ] = None,
    mask: Annotated[Path | None, option("IMAGE", "Light where the template counts. By default, its alpha.")] = None,
    exhaustive: Annotated[bool, Option("--exhaustive", help="Scan at full size, which is much slower.")] = False,
    iou: Annotated[float, option("X", "The most that two matches may overlap.")] = 0.3,
    survey: groups.SurveyOptions,
    reading: groups.ReadingOptions,
    threads: options.Threads = None,
) -> None:
    """Find copies of a picture, with no training."""
    from slidewin import Templates
    from slidewin.cli.batch import run_batch

    options.prepare(threads)
    poses = options.parse_range("--scales", scales) or 1, options.parse_range("--angles", angles) or 0
    model = Templates(template, *poses, mask, exhaustive, iou)
    run_batch(model, inputs, (template, mask), threshold=threshold, **survey, **reading)

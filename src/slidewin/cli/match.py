"""`slidewin match`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from slidewin.cli import options
from slidewin.cli.options import option


def match(
    template: Annotated[Path, Argument(metavar="TEMPLATE", help="An image, or a folder of them.", readable=False)],
    inputs: options.Inputs,
    scales: Annotated[str, option("LOW:HIGH", "How many times as large a copy may be, such as 0.5:2.")] = "1",
    angles: Annotated[
        str, option("LOW:HIGH", "The degrees by which it may be turned anticlockwise, such as 0:360.")
    ] = "0",
    output: options.Output = None,
    counts: options.Counts = None,
    draw: options.Draw = None,
    threshold: Annotated[
        float | None,
        option("T", "The lowest correlation. By default 0.8, or more for a plain template.", min=-1, max=1),
    ] = None,
    mask: Annotated[Path | None, option("IMAGE", "Light where the template counts. By default, its alpha.")] = None,
    exhaustive: Annotated[bool, Option("--exhaustive", help="Scan at full size, which is much slower.")] = False,
    iou: Annotated[float, option("X", "The most that two matches may overlap.")] = 0.3,
    region: options.Region = None,
    exclude: options.Exclude = None,
    every: options.Every = None,
    bands: options.Bands = None,
    value_range: options.ValueRange = None,
    threads: options.Threads = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Find copies of a picture, at any scale and angle, with no training."""
    import slidewin as sw
    from slidewin.cli.batch import run_batch

    sw.set_threads(threads)
    for flag, path in (("-o", output), ("--counts", counts)):
        options.refuse_overwriting(path, (template, mask, region, exclude), flag)
    poses = options.parse_range("--scales", scales) or 1, options.parse_range("--angles", angles) or 0
    run_batch(
        sw.Templates(template, *poses, mask, exhaustive, iou),
        inputs,
        output,
        counts,
        None,
        threshold=threshold,
        draw=draw,
        region=region,
        exclude=exclude,
        every=every,
        bands=options.parse_bands(bands),
        value_range=options.parse_range("--value-range", value_range),
        client=scheduler,
    )

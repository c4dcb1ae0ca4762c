"""`slidewin match`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from slidewin.cli import options
from slidewin.cli.options import option
from slidewin.core.errors import SlidewinError


def match(
    template: Annotated[Path, Argument(metavar="TEMPLATE", help="An image, or a folder of them.", readable=False)],
    inputs: options.Inputs,
    scales: Annotated[str, option("LOW:HIGH", "How many times as large a copy may be, such as 0.5:2.")] = "1",
    angles: Annotated[
        str, option("LOW:HIGH", "The degrees by which it may be turned anticlockwise, such as 0:360.")
    ] = "0",
    output: options.Output = None,
    draw: options.Draw = None,
    threshold: Annotated[
        float | None,
        option("T", "The lowest correlation. By default 0.8, or more for a plain template.", min=-1, max=1),
    ] = None,
    mask: Annotated[Path | None, option("IMAGE", "Light where the template counts. By default, its alpha.")] = None,
    exhaustive: Annotated[bool, Option("--exhaustive", help="Scan at full size, which is much slower.")] = False,
    iou: Annotated[float, option("X", "The most that two matches may overlap.")] = 0.3,
    threads: options.Threads = None,
) -> None:
    """Find copies of a picture, at any scale and angle, with no training."""
    import slidewin as sw
    from slidewin.api.detecting import Search
    from slidewin.cli.batch import Batch
    from slidewin.cli.pictures import Pictures
    from slidewin.io.coco_results import CocoIds

    sw.set_threads(threads)
    options.refuse_overwriting(output, (template, mask))
    model = sw.Templates(
        template, _parse_range("--scales", scales), _parse_range("--angles", angles), mask, exhaustive, iou
    )
    batch = Batch(Search(model, threshold), inputs, skip=draw)
    pictures = Pictures(batch.paths, draw, None, [template, *filter(None, [mask])]) if draw else None
    if not batch.run(output, CocoIds(model.classes, None).write if options.is_coco(output) else None, pictures):
        raise Exit(1)


def _parse_range(flag: str, text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(":") if ":" in text else (text, text))
    except ValueError as error:
        raise SlidewinError(f"{flag} {text} is not usable; write one number, or a range like 0.5:2") from error
    return low, high

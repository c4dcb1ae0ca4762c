"""The options of `slidewin detect`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from slidewin.core.errors import SlidewinError


def detect(
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Images, or folders of them.", readable=False)],
    model: Annotated[
        str | None,
        Option(
            "--model",
            "-m",
            metavar="MODEL",
            help="A cascade's .xml. By default, OpenCV's stock face cascade.",
        ),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write a .csv or .json; '-' prints CSV.")
    ] = None,
    draw: Annotated[Path | None, Option(metavar="DIR", help="Write each image with its boxes to this folder.")] = None,
    threshold: Annotated[
        float | None,
        Option(metavar="T", min=-1, max=1, help="The lowest score to keep. By default, the model's own."),
    ] = None,
    classes: Annotated[str | None, Option(metavar="A,B", help="The classes to keep.")] = None,
    zoom: Annotated[float | None, Option(metavar="Z", help="Enlarge first, to find smaller objects.")] = None,
    min_size: Annotated[
        str | None, Option(metavar="PX", help="The smallest object: its longer side, or WIDTHxHEIGHT.")
    ] = None,
    max_size: Annotated[str | None, Option(metavar="PX", help="The largest object, likewise.")] = None,
    stride: Annotated[int | None, Option(metavar="PX", help="The distance between windows.")] = None,
    scale_step: Annotated[float | None, Option(metavar="R", help="The ratio between window sizes.")] = None,
    padding: Annotated[int | None, Option(metavar="PX", help="How far windows may pass the border.")] = None,
    merge: Annotated[
        str | None,
        Option(metavar="METHOD", help="nms, nms-ios, average, overlap, opencv, mean-shift, vote or none."),
    ] = None,
    threads: Annotated[int | None, Option(metavar="N", help="The threads to use. By default, one a core.")] = None,
) -> None:
    """Find objects in images and folders.

    A file that cannot be read is named, the rest are processed, and the exit status is 1.
    """
    from slidewin import api, set_threads
    from slidewin.cli.batch import run_batch

    set_threads(threads)
    find = api.prepare(
        model or api.DEFAULT_MODEL,
        threshold,
        None if classes is None else [name.strip() for name in classes.split(",") if name.strip()],
        zoom=zoom,
        min_size=_size("--min-size", min_size),
        max_size=_size("--max-size", max_size),
        stride=stride,
        scale_step=scale_step,
        padding=padding,
        merge=merge,
    )
    if not run_batch(find, inputs, output, draw):
        raise Exit(1)


def _size(option: str, text: str | None) -> float | tuple[float, ...] | None:
    if text is None:
        return None
    try:
        sides = tuple(map(float, text.lower().replace("×", "x").split("x")))
    except ValueError as error:
        raise SlidewinError(f"{option} {text} is not a size; write it like 40 or 40x80") from error
    return sides[0] if len(sides) == 1 else sides

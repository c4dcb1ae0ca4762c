"""`slidewin export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from slidewin.cli.console import say
from slidewin.cli.options import option


def export(
    model: Annotated[str, Argument(metavar="MODEL", help="A trained .npz.")],
    output: Annotated[Path, option("FILE", "The .xml or .onnx to write.", "--output", "-o")],
) -> None:
    """Write a trained model for OpenCV or as ONNX.

    A network becomes ONNX. For OpenCV, train a cascade with --structure classic, and --features haar or lbp.
    """
    import slidewin as sw

    for path in sw.export(model, output):
        say(f"Wrote {path}")

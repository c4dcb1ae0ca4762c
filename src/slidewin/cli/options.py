"""The options that several commands share, and what turns their text into values."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from slidewin.core.errors import SlidewinError


def option(metavar: str, text: str, *names: str, **settings: Any) -> Any:
    """An option that takes a value."""
    return Option(*names, metavar=metavar, help=text, **settings)


Model = Annotated[
    str | None,
    option("MODEL", "face, person, a trained .npz, a YOLO .onnx, hf:owner/name or a cascade's .xml.", "--model", "-m"),
]
Inputs = Annotated[
    list[Path],
    Argument(
        metavar="INPUT...", help="Images, videos, GeoTIFFs, folders, or patterns such as 'a/**/*.jpg'.", readable=False
    ),
]
Threshold = Annotated[
    float | None, option("T", "The lowest score that counts. By default, the model's own.", min=-1, max=1)
]
Bands = Annotated[str | None, option("R,G,B", "The image's bands to use, counted from 1.")]
SettingsFile = Annotated[Path | None, option("FILE", "Settings that tune wrote. Other options win over them.")]
Threads = Annotated[int | None, option("N", "The threads to use. By default, one a core.")]
Device = Annotated[str, option("NAME", "Network: cpu, cuda or cuda:N.")]

Labels = Annotated[
    Path,
    Argument(
        metavar="DATASET", help="A file or folder of COCO, VOC, YOLO, dlib, CSV or GeoJSON labels.", readable=False
    ),
]
Images = Annotated[Path | None, option("DIR", "Where the images are, if not where the file says.")]
Split = Annotated[str | None, option("NAME", "The part of the data set to use, such as val or test.")]
Iou = Annotated[float, option("X", "The overlap with a label that a true detection needs.")]


def chosen_settings(file: Path | None, threshold: float | None, **explicit: Any) -> dict[str, Any]:
    """The settings in a file, if there is one, under the options that were given."""
    from slidewin.io.settings import read_settings

    return (read_settings(file) if file else {}) | explicit | ({} if threshold is None else {"threshold": threshold})


def refuse_overwriting(output: Path | None, sources: Iterable[Path | str | None], flag: str = "-o") -> None:
    """Refuse an output that is one of the inputs."""
    if output and any(
        output.resolve() == Path(name).resolve()
        for source in sources
        if source
        for name in (source, str(source).rpartition(":")[2])
    ):
        raise SlidewinError(f"{flag} {output} would overwrite an input; choose another name")


def check_folder(draw: Path | None) -> None:
    if draw and draw.exists() and not draw.is_dir():
        raise SlidewinError(f"--draw needs a folder, but {draw} is a file")


def check_json_name(output: Path | None) -> None:
    """Refuse, before any work is done, an output that cannot be a JSON file."""
    if output and (output.suffix.lower() != ".json" or output.is_dir()):
        raise SlidewinError(f"-o {output} is not usable; give the name of a file that ends in .json")


def parse_bands(text: str | None) -> tuple[int, ...] | None:
    try:
        return None if text is None else tuple(map(int, text.replace(",", " ").split()))
    except ValueError as error:
        raise SlidewinError(f"--bands {text} is not usable; write their numbers, like 3,2,1") from error


def parse_range(flag: str, text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        low, high = map(float, text.split(":") if ":" in text else (text, text))
    except ValueError as error:
        raise SlidewinError(f"{flag} {text} is not usable; write a range like 0.5:2") from error
    return low, high


def parse_zoom(text: str | None) -> float | str | None:
    try:
        return None if text is None else "fit" if text.lower() == "fit" else float(text)
    except ValueError as error:
        raise SlidewinError(f"--zoom {text} is not usable; give a number such as 1.5, or fit") from error


def parse_size(flag: str, text: str | None) -> int | tuple[int, ...] | None:
    if text is None:
        return None
    try:
        sides = tuple(map(int, text.lower().replace("×", "x").split("x")))
    except ValueError as error:
        raise SlidewinError(f"{flag} {text} is not a size; write it like 40 or 40x80") from error
    return sides[0] if len(sides) == 1 else sides


def prepare(threads: int | None) -> None:
    """Set the threads, and lift Pillow's limit to ours, which is safe because this process is ours."""
    from PIL import Image

    from slidewin import set_threads
    from slidewin.core import limits

    set_threads(threads)
    Image.MAX_IMAGE_PIXELS = limits.MAX_IMAGE_PIXELS

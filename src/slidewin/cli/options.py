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
Inputs = Annotated[list[Path], Argument(metavar="INPUT...", help="Images, or folders of them.", readable=False)]
Output = Annotated[Path | None, option("FILE", "Write a .csv, .json or .coco.json; '-' prints CSV.", "--output", "-o")]
Draw = Annotated[Path | None, option("DIR", "Write each image with its boxes to this folder.")]
SettingsFile = Annotated[Path | None, option("FILE", "Settings that tune wrote. Other options win over them.")]
Classes = Annotated[str | None, option("A,B", "The classes to keep.")]
Zoom = Annotated[str | None, option("Z", "Enlarge first, to find smaller objects. 'fit' gives a network one pass.")]
Threads = Annotated[int | None, option("N", "The threads to use. By default, one a core.")]
Names = Annotated[Path | None, option("FILE", "Network: class names, one a line or as YAML.")]
Backend = Annotated[str, option("NAME", "Network: auto, onnxruntime or openvino.")]
Device = Annotated[str, option("NAME", "Network: cpu, cuda or cuda:N.")]

Labels = Annotated[
    Path, Argument(metavar="DATASET", help="A file or folder of COCO, VOC, YOLO, dlib or CSV labels.", readable=False)
]
Images = Annotated[Path | None, option("DIR", "Where the images are, if not where the labels say.")]
Split = Annotated[str | None, option("NAME", "The part of the data set to use, such as val or test.")]
Iou = Annotated[float, option("X", "The overlap with a label that a true detection needs.")]


def chosen_settings(file: Path | None, **explicit: Any) -> dict[str, Any]:
    """The settings in a file, if there is one, under the options that were given."""
    from slidewin.io.settings import read_settings

    return (read_settings(file) if file else {}) | {name: each for name, each in explicit.items() if each is not None}


def refuse_overwriting(output: Path | None, sources: Iterable[Path | str | None], flag: str = "-o") -> None:
    """Refuse an output that is one of the inputs."""
    if output and any(output.resolve() == Path(source).resolve() for source in sources if source):
        raise SlidewinError(f"{flag} {output} would overwrite an input; choose another name")


def is_coco(output: Path | None) -> bool:
    return output is not None and output.name.lower().endswith(".coco.json")


def check_json_name(output: Path | None) -> None:
    """Refuse, before any work is done, an output that cannot be a JSON file."""
    if output and (output.suffix.lower() != ".json" or output.is_dir()):
        raise SlidewinError(f"-o {output} is not usable; give the name of a file that ends in .json")


def parse_classes(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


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


def allow_large_images() -> None:
    """Lift Pillow's limit to ours, which is safe because this process is ours."""
    from PIL import Image

    from slidewin.core import limits

    Image.MAX_IMAGE_PIXELS = limits.MAX_IMAGE_PIXELS

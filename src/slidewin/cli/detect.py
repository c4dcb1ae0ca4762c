"""The options of `slidewin detect`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from slidewin.core.errors import SlidewinError


def _option(metavar: str, text: str, *names: str, **settings: Any) -> Any:
    return Option(*names, metavar=metavar, help=text, **settings)


def detect(
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Images, or folders of them.", readable=False)],
    model: Annotated[
        str | None,
        _option("MODEL", "A YOLO .onnx, hf:owner/name or a cascade's .xml. By default, for faces.", "--model", "-m"),
    ] = None,
    output: Annotated[
        Path | None, _option("FILE", "Write a .csv, .json or .coco.json; '-' prints CSV.", "--output", "-o")
    ] = None,
    draw: Annotated[Path | None, _option("DIR", "Write each image with its boxes to this folder.")] = None,
    threshold: Annotated[
        float | None, _option("T", "The lowest score to keep. By default, the model's own.", min=-1, max=1)
    ] = None,
    classes: Annotated[str | None, _option("A,B", "The classes to keep.")] = None,
    zoom: Annotated[
        str | None, _option("Z", "Enlarge first, to find smaller objects. 'fit' gives a network one pass.")
    ] = None,
    region: Annotated[
        str | None, _option("AREA", "Keep only boxes centred in a mask image, a .json of polygons, or x,y,x,y...")
    ] = None,
    exclude: Annotated[str | None, _option("AREA", "Leave out the boxes centred there.")] = None,
    merge: Annotated[str | None, _option("METHOD", "How boxes are merged, such as nms, nms-ios or none.")] = None,
    threads: Annotated[int | None, _option("N", "The threads to use. By default, one a core.")] = None,
    coco_ids: Annotated[Path | None, _option("FILE", "COCO labels whose ids a .coco.json should use.")] = None,
    names: Annotated[Path | None, _option("FILE", "Network: class names, one a line or as YAML.")] = None,
    backend: Annotated[str, _option("NAME", "Network: auto, onnxruntime or openvino.")] = "auto",
    device: Annotated[str, _option("NAME", "Network: cpu, cuda or cuda:N.")] = "cpu",
    tile: Annotated[str | None, _option("PX", "Network: use tiles of this size, or of WIDTHxHEIGHT.")] = None,
    overlap: Annotated[float | None, _option("SHARE", "Network: how much tiles overlap, such as 0.2.")] = None,
    coarse: Annotated[
        bool | None, Option(help="Network: look for large objects in a shrunken copy too. On by default.")
    ] = None,
    coverage: Annotated[bool, Option("--coverage", help="Network: with --draw, tint by the tiles' overlap.")] = False,
    min_size: Annotated[str | None, _option("PX", "Scan: the smallest object's longer side, or WIDTHxHEIGHT.")] = None,
    max_size: Annotated[str | None, _option("PX", "Scan: the largest object, likewise.")] = None,
    stride: Annotated[int | None, _option("PX", "Scan: the distance between windows.")] = None,
    scale_step: Annotated[float | None, _option("R", "Scan: the ratio between window sizes.")] = None,
    padding: Annotated[int | None, _option("PX", "Scan: how far windows may pass the border.")] = None,
) -> None:
    """Find objects in images and folders.

    A file that cannot be read is named, the rest are processed, and the exit status is 1.
    """
    from slidewin import set_threads
    from slidewin.api.detecting import Search
    from slidewin.api.loading import DEFAULT_MODEL, load
    from slidewin.cli.batch import Batch
    from slidewin.cli.pictures import Pictures
    from slidewin.io.coco_results import CocoIds

    set_threads(threads)
    is_coco = output is not None and output.name.lower().endswith(".coco.json")
    if coco_ids and not is_coco:
        raise SlidewinError("--coco-ids needs an output whose name ends in .coco.json")
    if coverage and not draw:
        raise SlidewinError("--coverage needs --draw DIR")
    for source in filter(None, (coco_ids, names, region, exclude)):
        if output and output.resolve() == Path(str(source)).resolve():
            raise SlidewinError(f"-o {output} would overwrite an input; choose another name")
    search = Search(
        load(model or DEFAULT_MODEL, names=names, backend=backend, device=device),
        threshold,
        None if classes is None else [name.strip() for name in classes.split(",") if name.strip()],
        region,
        exclude,
        zoom=_zoom(zoom),
        merge=merge,
        tile=_size("--tile", tile),
        overlap=overlap,
        coarse=coarse,
        min_size=_size("--min-size", min_size),
        max_size=_size("--max-size", max_size),
        stride=stride,
        scale_step=scale_step,
        padding=padding,
    )
    batch = Batch(search, inputs, skip=draw)
    pictures = Pictures(batch.paths, draw, search.detector if coverage else None) if draw else None
    if not batch.run(output, CocoIds(search.detector.classes, coco_ids).write if is_coco else None, pictures):
        raise Exit(1)


def _zoom(text: str | None) -> float | str | None:
    try:
        return None if text is None else "fit" if text.lower() == "fit" else float(text)
    except ValueError as error:
        raise SlidewinError(f"--zoom {text} is not usable; give a number such as 1.5, or fit") from error


def _size(option: str, text: str | None) -> int | tuple[int, ...] | None:
    if text is None:
        return None
    try:
        sides = tuple(map(int, text.lower().replace("×", "x").split("x")))
    except ValueError as error:
        raise SlidewinError(f"{option} {text} is not a size; write it like 40 or 40x80") from error
    return sides[0] if len(sides) == 1 else sides

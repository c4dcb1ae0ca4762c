"""The options of `slidewin detect`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from slidewin.cli import options
from slidewin.cli.options import option, parse_size
from slidewin.core.errors import SlidewinError


def detect(
    inputs: options.Inputs,
    model: options.Model = None,
    output: options.Output = None,
    draw: options.Draw = None,
    threshold: Annotated[
        float | None, option("T", "The lowest score to keep. By default, the model's own.", min=-1, max=1)
    ] = None,
    settings: options.SettingsFile = None,
    classes: options.Classes = None,
    zoom: options.Zoom = None,
    region: Annotated[
        str | None, option("AREA", "Keep only boxes centred in a mask image, a .json of polygons, or x,y,x,y...")
    ] = None,
    exclude: Annotated[str | None, option("AREA", "Leave out the boxes centred there.")] = None,
    merge: Annotated[str | None, option("METHOD", "How boxes are merged, such as nms, nms-ios or none.")] = None,
    threads: options.Threads = None,
    coco_ids: Annotated[Path | None, option("FILE", "COCO labels whose ids a .coco.json should use.")] = None,
    names: options.Names = None,
    backend: options.Backend = "auto",
    device: options.Device = "cpu",
    tile: Annotated[str | None, option("PX", "Network: use tiles of this size, or of WIDTHxHEIGHT.")] = None,
    overlap: Annotated[float | None, option("SHARE", "Network: how much tiles overlap, such as 0.2.")] = None,
    coarse: Annotated[
        bool | None, Option(help="Network: look for large objects in a shrunken copy too. On by default.")
    ] = None,
    coverage: Annotated[bool, Option("--coverage", help="Network: with --draw, tint by the tiles' overlap.")] = False,
    min_size: Annotated[str | None, option("PX", "Scan: the smallest object's longer side, or WIDTHxHEIGHT.")] = None,
    max_size: Annotated[str | None, option("PX", "Scan: the largest object, likewise.")] = None,
    stride: Annotated[int | None, option("PX", "Scan: the distance between windows.")] = None,
    scale_step: Annotated[float | None, option("R", "Scan: the ratio between window sizes.")] = None,
    padding: Annotated[int | None, option("PX", "Scan: how far windows may pass the border.")] = None,
) -> None:
    """Find objects in images and folders.

    Without -m it finds faces. A file that cannot be read is named, the rest are processed, and the exit status is 1.
    """
    from slidewin import set_threads
    from slidewin.api.detecting import Search
    from slidewin.api.loading import DEFAULT_MODEL, load
    from slidewin.cli.batch import Batch
    from slidewin.cli.pictures import Pictures
    from slidewin.io.coco_results import CocoIds

    set_threads(threads)
    is_coco = options.is_coco(output)
    if coco_ids and not is_coco:
        raise SlidewinError("--coco-ids needs an output whose name ends in .coco.json")
    if coverage and not draw:
        raise SlidewinError("--coverage needs --draw DIR")
    options.refuse_overwriting(output, (coco_ids, names, region, exclude, settings))
    chosen = options.chosen_settings(
        settings,
        threshold=threshold,
        classes=options.parse_classes(classes),
        region=region,
        exclude=exclude,
        zoom=options.parse_zoom(zoom),
        merge=merge,
        tile=parse_size("--tile", tile),
        overlap=overlap,
        coarse=coarse,
        min_size=parse_size("--min-size", min_size),
        max_size=parse_size("--max-size", max_size),
        stride=stride,
        scale_step=scale_step,
        padding=padding,
    )
    search = Search(load(model or DEFAULT_MODEL, names=names, backend=backend, device=device), **chosen)
    batch = Batch(search, inputs, skip=draw)
    pictures = Pictures(batch.paths, draw, search.detector if coverage else None) if draw else None
    if not batch.run(output, CocoIds(search.detector.classes, coco_ids).write if is_coco else None, pictures):
        raise Exit(1)

"""The options of `slidewin detect`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from slidewin.cli import options
from slidewin.cli.options import option, parse_size


def detect(
    inputs: options.Inputs,
    model: options.Model = None,
    output: options.Output = None,
    counts: options.Counts = None,
    draw: options.Draw = None,
    threshold: Annotated[
        float | None, option("T", "The lowest score to keep. By default, the model's own.", min=-1, max=1)
    ] = None,
    settings: options.SettingsFile = None,
    classes: options.Classes = None,
    zoom: options.Zoom = None,
    region: options.Region = None,
    exclude: options.Exclude = None,
    every: options.Every = None,
    bands: options.Bands = None,
    value_range: options.ValueRange = None,
    merge: Annotated[str | None, option("METHOD", "How boxes are merged, such as nms, nms-ios or none.")] = None,
    threads: options.Threads = None,
    scheduler: options.Scheduler = None,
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
    """Find objects in photos, videos and maps.

    Without -m it finds faces. A file that cannot be read is named, the rest are processed, and the exit status is 1.
    If it is stopped, the same command goes on from there.
    """
    from slidewin import set_threads
    from slidewin.api.loading import DEFAULT_MODEL, load
    from slidewin.cli.batch import run_batch

    set_threads(threads)
    for flag, path in (("-o", output), ("--counts", counts)):
        options.refuse_overwriting(path, (coco_ids, names, region, exclude, settings), flag)
    chosen = options.chosen_settings(
        settings,
        threshold=threshold,
        classes=options.parse_classes(classes),
        region=region,
        exclude=exclude,
        bands=options.parse_bands(bands),
        value_range=options.parse_range("--value-range", value_range),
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
    detector = load(model or DEFAULT_MODEL, names=names, backend=backend, device=device)
    run_batch(
        detector,
        inputs,
        output,
        counts,
        coco_ids,
        draw=draw,
        coverage=coverage,
        every=every,
        client=scheduler,
        **chosen,
    )

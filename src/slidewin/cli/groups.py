"""Groups of options that several commands take, so that each means the same in all."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from slidewin.cli.options import Bands, Device, option, parse_bands, parse_range, parse_size, parse_zoom

Given = dict[str, Any]
"""A group's options that the user gave, as arguments for the Python functions."""


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Put a group's options in the place of each parameter that is `Annotated[Given, group]`."""
    groups, parameters = {}, list[inspect.Parameter]()
    for name, parameter in inspect.signature(command).parameters.items():
        if getattr(parameter.annotation, "__origin__", None) == Given:
            group = parameter.annotation.__metadata__[0]
            groups[name] = group, inspect.signature(group).parameters
        parameters += groups[name][1].values() if name in groups else [parameter]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        made = {name: group(**{each: values.pop(each) for each in own}) for name, (group, own) in groups.items()}
        command(**values, **{name: {k: v for k, v in given.items() if v is not None} for name, given in made.items()})

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def _survey(
    output: Annotated[
        Path | None,
        option("FILE", "Write the boxes as .csv, .json, .coco.json or .geojson; '-' prints CSV.", "--output", "-o"),
    ] = None,
    counts: Annotated[
        Path | None, option("FILE", "Write each image's counts, position and time as .csv or .geojson.")
    ] = None,
    draw: Annotated[Path | None, option("DIR", "Write each image or video with its boxes to this folder.")] = None,
    region: Annotated[
        str | None,
        option("AREA", "Keep only boxes centred in a mask, a file of polygons or x,y,x,y..., in pixels or on the map."),
    ] = None,
    exclude: Annotated[str | None, option("AREA", "Leave out the boxes centred there.")] = None,
    every: Annotated[int | None, option("N", "Take every Nth frame of a video.")] = None,
    scheduler: Annotated[str | None, option("ADDRESS", "Share the work among this Dask scheduler's workers.")] = None,
) -> Given:
    places = {"output": output, "counts": counts, "draw": draw}
    return places | {"region": region, "exclude": exclude, "every": every, "client": scheduler}


def _reading(
    bands: Bands = None,
    value_range: Annotated[str | None, option("LOW:HIGH", "The 16-bit or float values that become 0 and 255.")] = None,
) -> Given:
    return {"bands": parse_bands(bands), "value_range": parse_range("--value-range", value_range)}


def _loading(
    names: Annotated[Path | None, option("FILE", "Network: class names, one a line or as YAML.")] = None,
    backend: Annotated[str, option("NAME", "Network: auto, onnxruntime or openvino.")] = "auto",
    device: Device = "cpu",
) -> Given:
    return {
        "names": names,
        "backend": None if backend == "auto" else backend,
        "device": None if device == "cpu" else device,
    }


def _settings(
    classes: Annotated[str | None, option("A,B", "The classes to keep.")] = None,
    zoom: Annotated[
        str | None, option("Z", "Enlarge first, to find smaller objects. 'fit' gives a network one pass.")
    ] = None,
    merge: Annotated[str | None, option("METHOD", "How boxes are merged, such as nms, nms-ios or none.")] = None,
    min_size: Annotated[str | None, option("PX", "Scan: the smallest object's longer side, or WIDTHxHEIGHT.")] = None,
    max_size: Annotated[str | None, option("PX", "Scan: the largest object, likewise.")] = None,
    stride: Annotated[int | None, option("PX", "Scan: the distance between windows.")] = None,
    scale_step: Annotated[float | None, option("R", "Scan: the ratio between window sizes.")] = None,
    padding: Annotated[int | None, option("PX", "Scan: how far windows may pass the border.")] = None,
    tile: Annotated[str | None, option("PX", "Network: use tiles of this size, or of WIDTHxHEIGHT.")] = None,
    overlap: Annotated[float | None, option("SHARE", "Network: how much tiles overlap, such as 0.2.")] = None,
    coarse: Annotated[
        bool | None, Option(help="Network: look for large objects in a shrunken copy too. On by default.")
    ] = None,
) -> Given:
    return {
        "classes": None if classes is None else [name.strip() for name in classes.split(",") if name.strip()],
        "zoom": parse_zoom(zoom),
        "merge": merge,
        "min_size": parse_size("--min-size", min_size),
        "max_size": parse_size("--max-size", max_size),
        "stride": stride,
        "scale_step": scale_step,
        "padding": padding,
        "tile": parse_size("--tile", tile),
        "overlap": overlap,
        "coarse": coarse,
    }


SurveyOptions = Annotated[Given, _survey]
ReadingOptions = Annotated[Given, _reading]
LoadingOptions = Annotated[Given, _loading]
ModelSettings = Annotated[Given, _settings]

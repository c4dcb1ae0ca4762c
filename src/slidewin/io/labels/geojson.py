"""Reads GeoJSON polygons as boxes on the rasters that they lie on."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.core.boxes import share_inside
from slidewin.core.errors import SlidewinError, need
from slidewin.io import maps, tiffs
from slidewin.io.folders import files_in
from slidewin.io.headers import read_header
from slidewin.io.images import SUFFIXES
from slidewin.io.labels.entries import Box, Entry, Labels, flag, listing, naming, read_json, records, shown
from slidewin.io.labels.locating import IMAGE_FOLDERS, as_posix, children, relative_name, root_of, subfolders
from slidewin.io.rasters import read_georeference

_WHAT = "GeoJSON labels"
_CLASS_KEYS = ("label", "class", "classname", "class_name", "category", "species", "classification")
_LEAST_INSIDE = 0.5  # An object with less of its box on a raster counts neither for nor against.


class _Shapes(NamedTuple):
    """A file's objects. The points of each start at its index in `starts`."""

    points: NDArray[np.float64]
    starts: NDArray[np.int64]
    boxes: list[Box]
    """With all but their corners."""
    images: list[str | None]
    units: str


def read_geojson(files: Sequence[Path], images: Path | None) -> Labels:
    """Each file labels the image of its name, or else every georeferenced raster nearby that it lies on."""
    need("rasterio", extra="geo")
    root, labelled = root_of(files[0].parent), dict[Path, tuple[Path, list[Box]]]()
    near = [file for folder in (root, *subfolders(root, IMAGE_FOLDERS)) for file in children(folder)]
    candidates = near if images is None else files_in(images) if images.is_dir() else [images]
    by_stem = {
        path.stem.casefold(): path
        for path in candidates
        if path.suffix.lower() in SUFFIXES and path.suffix.lower() not in tiffs.SUFFIXES
    }
    rasters = [path for path in candidates if path.suffix.lower() in tiffs.SUFFIXES]
    by_stem |= {path.stem.casefold(): path for path in rasters}
    for file in files:
        data = read_json(file, _WHAT)
        with naming(file, _WHAT):
            shapes, own = _shapes(data), by_stem.get(file.stem.casefold())
            found = {
                path: _boxes_on(path, shapes, bool(own) or len(rasters) == 1) for path in ([own] if own else rasters)
            }
            found = {path: boxes for path, boxes in found.items() if boxes or (own and not shapes.boxes)}
            if not found and shapes.boxes:
                tried = (
                    f"they lie on none of {listing(path.name for path in ([own] if own else rasters))}"
                    if own or rasters
                    else "there is no raster beside it"
                )
                raise SlidewinError(f"{tried}; name the raster with images=, and check the file's coordinate system")
        for path, boxes in found.items():
            if (first := labelled.setdefault(path, (file, boxes))[0]) != file:
                raise SlidewinError(f"{first} and {file} both label {path}; name one of them")
    folder = images if images is None or images.is_dir() else images.parent
    return Labels([Entry(relative_name(path, root, folder), path, boxes) for path, (_, boxes) in labelled.items()])


def _shapes(data: Any) -> _Shapes:
    if not isinstance(data, dict) or data.get("type") != "FeatureCollection":
        raise SlidewinError("it is not a FeatureCollection")
    outlines, boxes, images = [], [], []
    for index, feature in enumerate(records(data.get("features"), '"features"'), 1):
        where = f"feature {index}"
        (row,) = records([feature.get("properties") or {}], f"the properties of {where}")
        row = {key.strip().casefold(): value for key, value in row.items() if value not in (None, "")}
        try:
            rings = [
                np.array([point[:2] for point in ring], np.float64)
                for ring in _rings(feature.get("geometry"), where)
                if ring
            ]
            points = np.concatenate([np.empty((0, 2)), *rings])
        except (TypeError, ValueError, LookupError, AttributeError, OverflowError) as error:
            raise SlidewinError(f"the coordinates of {where} are damaged") from error
        if not np.isfinite(points).all():
            raise SlidewinError(f"the coordinates of {where} are not all numbers")
        if len(points):
            label = next((row[key] for key in _CLASS_KEYS if key in row), "")
            ignored = flag(row.get("ignore", row.get("difficult")), f"{where}: the mark to ignore it")
            outlines.append(points)
            boxes.append(
                Box((0, 0, 0, 0), str(label.get("name", "") if isinstance(label, dict) else label).strip(), ignored)
            )
            images.append(
                as_posix(row["image"]).name if data.get("format") and isinstance(row.get("image"), str) else None
            )
    starts = np.cumsum([0, *map(len, outlines)])[:-1]
    return _Shapes(np.concatenate([np.empty((0, 2)), *outlines]), starts, boxes, images, maps.geojson_units(data))


def _rings(geometry: Any, where: str) -> Iterator[Any]:
    kind = geometry and geometry.get("type")
    if kind in ("Polygon", "MultiPolygon"):
        yield from (
            ring
            for rings in (geometry["coordinates"] if kind == "MultiPolygon" else [geometry["coordinates"]])
            for ring in rings
        )
    elif kind == "GeometryCollection":
        yield from (ring for each in geometry["geometries"] for ring in _rings(each, where))
    elif geometry is not None:
        raise SlidewinError(f"{where} is a {shown(kind)}, which has no size; give a polygon around each object")


def _boxes_on(path: Path, shapes: _Shapes, may_be_pixels: bool) -> list[Box]:
    """The box of each object that lies on an image, clipped to it."""
    if not shapes.boxes:
        return []
    header = read_header(path)
    where = read_georeference(path) if header.is_raster else None
    if where is None and not may_be_pixels:
        return []
    units = maps.choose_units(
        [*shapes.points.min(axis=0), *shapes.points.max(axis=0)], shapes.units, header.size, where
    )
    if units == maps.PIXELS and not may_be_pixels:
        return []
    image = where.bounds((0, 0, *header.size), units) if where else np.array((0, 0, *header.size))
    hulls = _hulls(shapes.points, shapes.starts)
    near = ((hulls[:, :2] <= image[2:]) & (hulls[:, 2:] >= image[:2])).all(axis=1)  # Far points may have no projection.
    lengths = np.diff([*shapes.starts, len(shapes.points)])
    points = shapes.points[np.repeat(near, lengths)]
    whole = _hulls(where.to_pixels(points, units) if where else points, np.cumsum([0, *lengths[near]])[:-1])
    clipped = whole.clip(0, header.size * 2)
    return [
        shapes.boxes[index]._replace(corners=tuple(box), ignored=shapes.boxes[index].ignored or share < _LEAST_INSIDE)
        for index, box, share in zip(
            np.flatnonzero(near), clipped.tolist(), share_inside(whole, clipped).tolist(), strict=True
        )
        if share > 0 and shapes.images[index] in (None, path.name)
    ]


def _hulls(points: NDArray[np.float64], starts: NDArray[np.int64]) -> NDArray[np.float64]:
    return np.hstack([np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)])

"""Reads a region: polygons or a mask, from a file, from text or from Python values, and lays it on an image."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from slidewin.core import limits
from slidewin.core.errors import SlidewinError
from slidewin.core.regions import Mask, Polygons, Region
from slidewin.io import maps
from slidewin.io.files import read_text
from slidewin.io.images import read_mask

_FORMS = "give xmin,ymin,xmax,ymax, or three or more x,y points, or a .json of polygons, or a mask image"

_UNITS = re.compile(r"\s*(pixels|map|lonlat|EPSG:\d+):(.*)", re.IGNORECASE | re.DOTALL)

Rings = list[NDArray[np.float64]]


class Area(NamedTuple):
    """A region on one image."""

    region: Region
    size: tuple[int, int]
    where: maps.Georeference | None
    units: str

    @classmethod
    def of(cls, region: Region, size: tuple[int, int], where: maps.Georeference | None) -> "Area":
        if isinstance(region, Mask):
            return cls(region, size, None, maps.PIXELS)
        hull = [*(bounds := region.bounds)[:, :2].min(axis=0), *bounds[:, 2:].max(axis=0)]
        return cls(region, size, where, maps.choose_units(hull, region.units, size, where))

    def contains(self, points: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Which of the image's points lie inside."""
        return self.region.contains(self.where.from_pixels(points, self.units) if self.where else points, self.size)

    def may_touch(self, box: Sequence[float]) -> bool:
        """False only if nothing of a box of the image lies inside."""
        if isinstance(self.region, Mask):
            return True
        ours = self.where.bounds(box, self.units) if self.where else box
        return any(maps.overlap(ours, theirs) for theirs in self.region.bounds.tolist())


def read_region(source: Any) -> Region:
    """A region from any of these, in the pixels of the upright image or on a raster's map:

    - a box, a polygon's points, or a list of boxes and polygons;
    - their numbers as text, with ";" between shapes;
    - a JSON file of them, or LabelMe's or GeoJSON's;
    - a mask: an image that is light inside, or an array that is not zero inside.

    Text, or a file's name, may start with its units: "pixels:", "map:", "lonlat:" or such as "EPSG:32616:".
    """
    if isinstance(source, str) and (said := _UNITS.fullmatch(source)):
        return _read(
            said[2],
            {"pixels": maps.PIXELS, "map": maps.MAP, "lonlat": maps.WGS84}.get(said[1].lower(), said[1].upper()),
        )
    return _read(source, None)


def _read(source: Any, units: str | None) -> Region:
    if isinstance(source, str) and re.fullmatch(r"[-+\d\s.,;()\[\]]+", source):
        shapes = [re.findall(r"[-+\d.]+", shape) for shape in source.split(";") if shape.strip()]
        return _polygons(
            [shape if len(shape) == 4 else [shape[i : i + 2] for i in range(0, len(shape), 2)] for shape in shapes],
            source,
            units,
        )
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in (".json", ".geojson"):
        try:
            return _polygons(json.loads(read_text(Path(source), "a region", limits.MAX_REGION_BYTES)), source, units)
        except (ValueError, RecursionError) as error:
            raise SlidewinError(f"cannot read {source} as a region: {error}") from error
    if isinstance(source, str | os.PathLike | Image.Image):
        return Mask(read_mask(source))
    if isinstance(source, np.ndarray) and source.ndim == 2 and (source.dtype == np.bool_ or source.shape[1] > 4):
        return Mask(source != 0)
    return _polygons(source, "the region", units)


def _polygons(value: Any, name: object, units: str | None) -> Polygons:
    value = getattr(value, "__geo_interface__", value)
    try:
        polygons = _shapes(value)
    except (TypeError, ValueError, LookupError) as error:
        raise SlidewinError(f"{name} is not usable; {_FORMS}") from error
    if not polygons:
        raise SlidewinError(f"{name} has no polygon; {_FORMS}")
    if units is None and isinstance(value, dict) and "type" in value:
        units = maps.geojson_units(value)
    if units in (None, maps.GEOJSON) and all(np.abs(ring).max() <= 1 for rings in polygons for ring in rings):
        raise SlidewinError(f"{name} lies within one pixel; give pixels, not shares of the image")
    return Polygons(polygons, units)


def _shapes(value: Any) -> list[Rings]:
    if isinstance(value, dict):
        return _named_shapes(value)
    if len(value) and _is_number(value[0]):
        xmin, ymin, xmax, ymax = value
        if float(xmax) <= float(xmin) or float(ymax) <= float(ymin):
            raise ValueError("the box ends before it starts")
        return [[_ring([(xmin, ymin), (xmax, ymin), (xmax, ymax), (xmin, ymax)])]]
    if len(value) and not isinstance(value[0], dict) and len(value[0]) == 2 and _is_number(value[0][0]):
        return [[_ring(value)]]
    return [shape for item in value for shape in _shapes(item)]


def _named_shapes(value: dict[str, Any]) -> list[Rings]:
    if value.get("type") in ("Polygon", "MultiPolygon"):
        listed = value["coordinates"] if value["type"] == "MultiPolygon" else [value["coordinates"]]
        return [[_ring([point[:2] for point in ring]) for ring in rings] for rings in listed]
    if value.get("shape_type") == "rectangle":
        return _shapes([*np.min(value["points"], axis=0), *np.max(value["points"], axis=0)])
    return _shapes(
        next(iter([value[key] for key in ("features", "geometry", "shapes", "points") if key in value]), None)
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, str | int | float | np.number)


def _ring(points: Any) -> NDArray[np.float64]:
    ring = np.array(points, np.float64)
    if ring.ndim != 2 or ring.shape[1] != 2 or len(ring) < 3 or not np.isfinite(ring).all():
        raise ValueError("not three or more points")
    return ring

"""Where a raster lies on the Earth, and in which units users' coordinates are."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slidewin.core.errors import SlidewinError, need

Points = NDArray[np.float64]

PIXELS, MAP, WGS84 = "pixels", "map", "EPSG:4326"
"""Units: a raster's pixels, its own map coordinates, or longitude and latitude. Any "EPSG:N" is one too."""
GEOJSON = "geojson"
"""The units of a GeoJSON file that names none: by the standard WGS 84, but often the raster's own, or pixels."""

_LEAST_PIXELS = 8  # A smaller area is not meant as pixels.
_OUTLINE = np.array([(x, y) for x in np.linspace(0, 1, 5) for y in np.linspace(0, 1, 5)])


class Georeference(NamedTuple):
    """Pixel-edge `(x, y)` lies at `(a x + b y + c, d x + e y + f)` in a coordinate system, if one is known."""

    transform: Sequence[float]
    crs: str | None
    """As WKT."""

    def from_pixels(self, points: Points, units: str) -> Points:
        if units == PIXELS:
            return points
        matrix = np.reshape(self.transform, (2, 3))
        own = np.asarray(points @ matrix[:, :2].T + matrix[:, 2])
        return own if units == MAP else _reprojected(own, self.crs, units)

    def to_pixels(self, points: Points, units: str) -> Points:
        if units == PIXELS:
            return points
        matrix, own = (
            np.reshape(self.transform, (2, 3)),
            points if units == MAP else _reprojected(points, units, self.crs),
        )
        return np.asarray((own - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T)

    def bounds(self, box: Sequence[float], units: str) -> NDArray[np.float64]:
        """The box, in these units, around a box of pixels."""
        points = self.from_pixels(box[:2] + _OUTLINE * np.subtract(box[2:], box[:2]), units)
        return np.hstack([points.min(axis=0), points.max(axis=0)])

    def outlines(self, boxes: NDArray[np.float64]) -> NDArray[np.float64]:
        """The `(n, 4, 2)` longitudes and latitudes of the boxes' corners, anticlockwise."""
        corners = self.from_pixels(boxes[:, [0, 1, 0, 3, 2, 3, 2, 1]].reshape(-1, 2), WGS84).reshape(-1, 4, 2)
        # The first corner comes within 180 degrees of Greenwich, and the others stay beside it.
        first = (corners[:, :1, 0] + 180) % 360 - 180
        corners[..., 0] -= 360 * np.rint((corners[..., 0] - first) / 360)
        down, across = corners[:, 1] - corners[:, 0], corners[:, 3] - corners[:, 0]
        clockwise = down[:, 0] * across[:, 1] < down[:, 1] * across[:, 0]
        corners[clockwise] = corners[clockwise][:, [0, 3, 2, 1]]
        return corners


def geojson_units(document: dict[str, Any]) -> str:
    """The units that a GeoJSON document names in the `crs` member that GIS programs write."""
    if not document.get("crs"):
        return GEOJSON
    # Only a code is taken from it: GDAL would open a name that is a path or an address.
    name = str(document["crs"])
    if code := re.search(r"EPSG\W+(?:\d+(?:\.\d+)*[:/]|properties\W+code\W+)?(\d+)", name, re.IGNORECASE):
        return f"EPSG:{code[1]}"
    if "CRS84" in name.upper():
        return WGS84
    raise SlidewinError("its crs is not an EPSG code; save it in WGS 84")


def choose_units(bounds: Sequence[float], said: str | None, size: tuple[int, int], where: Georeference | None) -> str:
    """The units of shapes with these bounds: those that were `said`, or else the ones that put them on the image."""
    if said not in (None, GEOJSON, PIXELS) and where is None:
        raise SlidewinError(f"the coordinates are in {said} units, but the image is not georeferenced")
    if where is None or said not in (None, GEOJSON):
        return said if said not in (None, GEOJSON) else PIXELS
    are_degrees = bool((np.abs(bounds) <= (360, 90, 360, 90)).all())
    candidates = [WGS84] * (are_degrees and where.crs is not None)
    candidates += [MAP] * (are_degrees or not (where.crs or "").startswith("GEOG"))
    fitting = [units for units in candidates if overlap(bounds, where.bounds((0, 0, *size), units))]
    as_pixels = overlap(bounds, (0, 0, *size)) and min(np.subtract(bounds[2:], bounds[:2])) >= _LEAST_PIXELS
    if fitting and as_pixels and said is None:
        raise SlidewinError("the area lies on the raster both as pixels and on the map; start it with pixels: or map:")
    return fitting[0] if fitting else PIXELS if as_pixels else MAP


def overlap(first: Any, second: Any) -> bool:
    """Whether two boxes meet."""
    return bool(first[0] <= second[2] and second[0] <= first[2] and first[1] <= second[3] and second[1] <= first[3])


def _reprojected(points: Points, source: str | None, target: str | None) -> Points:
    if source is None or target is None:
        raise SlidewinError("the raster names no coordinate system, so it has no longitudes and latitudes")
    if not len(points):
        return points
    transform = need("rasterio.warp", extra="geo").transform
    try:
        result = np.column_stack(transform(source, target, *points.T))
    except Exception as error:  # GDAL's exceptions share no narrower class.
        raise SlidewinError(f"cannot convert between the coordinate systems: {error}") from error
    if not np.isfinite(result).all():
        raise SlidewinError("some coordinates lie outside the range of their coordinate system")
    return result

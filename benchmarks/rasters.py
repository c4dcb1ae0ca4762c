"""Time and peak memory on GeoTIFFs of 40,000×30,000 pixels. It needs 4 GB in the temporary folder."""

import math
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from common import DATA, YOLO, chosen, cost, header, measure, row

import slidewin as sw

SIZE = 40_000, 30_000


def write_mosaic(path, size, share, deep=False):
    """Copies of a drone photo over the middle `share` of a raster, and zeros around. A `deep` one is in strips."""
    photo, (width, height) = sw.read_image(DATA / "drone" / "DJI_0022.JPG").transpose(2, 0, 1), size
    photo = photo[[2, 1, 0, 1, 0]].astype(np.uint16) * 40 if deep else photo
    left, top = (round(side * (1 - math.sqrt(share)) / 2) for side in size)
    where = {"crs": "EPSG:32635", "transform": rasterio.Affine(0.03, 0, 537_000, 0, -0.03, 5_975_000)}
    layout = {"tiled": not deep, "compress": "deflate", "zlevel": 1, "bigtiff": "yes", "num_threads": "all_cpus"}
    wide = np.tile(photo, (1, 1, width // photo.shape[2] + 1))[..., : width - 2 * left]
    with rasterio.open(
        path, "w", "GTiff", width, height, len(photo), dtype=photo.dtype, nodata=0, **where, **layout
    ) as file:
        for first in range(0, height, 256):
            rows = np.arange(first, min(first + 256, height))
            block, inside = np.zeros((len(photo), len(rows), width), photo.dtype), (rows >= top) & (rows < height - top)
            block[:, inside, left : width - left] = wide[:, (rows[inside] - top) % photo.shape[1]]
            file.write(block, window=((first, first + len(rows)), (0, width)))
    return path


def size(top):
    header("Raster", "Pixels with data", "`face`", "Peak memory", "YOLO26n", "Peak memory")
    for share, deep in ((1 / 64, False), (1 / 16, False), (1 / 4, False), (1, False), (1 / 16, True)):
        command = (
            "detect",
            write_mosaic(top / "map.tif", SIZE, share, deep),
            "-o",
            top / "r.geojson",
            *["--bands=3,2,1"] * deep,
        )
        cells = [cell for model in ("face", YOLO) for cell in cost(*measure(*command, "-m", model))]
        row(
            "Five 16-bit bands, in strips" if deep else "RGB, in tiles",
            f"{share * math.prod(SIZE) / 1e6:,.0f} MP",
            *cells,
        )


def buildings(_):
    labels = sw.read_dataset(DATA / "geo" / "spacenet")
    result = sw.evaluate(sw.train(labels), labels)
    header("Trained and tested on one 16-bit raster", "Found again", "False")
    row("SpaceNet's buildings", f"{result.true_detections} of {result.objects}", result.false_detections)


def main():
    with tempfile.TemporaryDirectory() as folder:
        for part in chosen(size, buildings):
            part(Path(folder))


if __name__ == "__main__":
    main()

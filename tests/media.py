"""Writes rasters, videos and geotagged photos."""

import csv
import warnings
from pathlib import Path

import av
import numpy as np
import rasterio
from PIL import Image
from rasterio.transform import Affine

UTM = {"crs": "EPSG:32633", "transform": Affine(0.1, 0, 390_000, 0, -0.1, 5_820_000)}
DEGREES = {"crs": "EPSG:4326", "transform": Affine(1e-6, 0, -70.5, 0, -1e-6, -33.4)}
TILED = {"tiled": True, "blockxsize": 64, "blockysize": 64}


def write_raster(path, image, where=UTM, **options):
    planes = np.atleast_3d(image).transpose(2, 0, 1)
    shape = dict(zip(("count", "height", "width"), planes.shape, strict=True))
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.open(path, "w", driver="GTiff", dtype=planes.dtype, **shape, **where, **options) as file,
    ):
        file.write(planes)
    return path


def write_video(path, frames, rate=10, codec="h264", rotation=None, title=""):
    with av.open(str(path), "w") as container:
        container.metadata["title"] = title
        stream = container.add_stream(codec, rate, {"g": "8"} | ({"crf": "10"} if codec == "h264" else {}))
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")))
        container.mux(stream.encode())
    return path


def moving(portrait, count):
    """Frames in which the face moves four pixels to the left each time."""
    return [portrait[20:240, 4 * index : 4 * index + 280] for index in range(count)]


def write_photo(path, image, gps=None, times=None):
    exif = Image.Exif()
    for tag, values in ((0x8825, gps), (0x8769, times)):
        if values:
            exif[tag] = values
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path, exif=exif.tobytes())


def crowd(portrait, size, seed=0):
    """Faces of many sizes, anywhere."""
    rng, picture = np.random.default_rng(seed), Image.fromarray(portrait[200:, 250:]).resize(size)
    face = Image.fromarray(portrait[30:200, 100:270])
    for side in np.geomspace(0.7 * min(size), 45, 14).astype(int).tolist():
        picture.paste(face.resize((side, side)), rng.integers(np.subtract(size, side)).tolist())
    return np.array(picture)


def rows_of(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))

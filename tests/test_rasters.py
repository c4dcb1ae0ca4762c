import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.warp
import tiny_yolo
from hypothesis import given, settings
from hypothesis import strategies as st
from media import DEGREES, TILED, UTM, crowd, rows_of, write_raster
from rasterio.transform import Affine
from scenes import scenes
from test_tiling import painted, perfect

import slidewin as sw
from slidewin.core.pixels import PHOTO
from slidewin.core.scaling import Scaling, to_bytes
from slidewin.detection import dividing
from slidewin.io.rasters import Raster, open_raster

SIZE = 1403, 1009


@pytest.fixture(scope="module")
def faces(portrait):
    return crowd(portrait, SIZE)


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_same(found, expected, pixels=1e-6):
    ours, theirs = (each.boxes[np.lexsort(each.boxes.round().T)] for each in (found, expected))
    assert len(expected) and found.counts() == expected.counts()
    np.testing.assert_allclose(ours, theirs, atol=pixels)


def on_earth(path, boxes):
    """The corners of boxes in WGS 84, by rasterio."""
    with rasterio.open(path) as file:
        corners = [file.xy(y, x, offset="ul") for a, b, c, d in boxes for x, y in ((a, b), (a, d), (c, d), (c, b))]
        return np.column_stack(rasterio.warp.transform(file.crs, "EPSG:4326", *zip(*corners, strict=True))).reshape(
            -1, 4, 2
        )


@pytest.mark.parametrize(
    "layout",
    [
        TILED | {"compress": "deflate", "bigtiff": "yes"},
        {"interleave": "band"},
        {"compress": "lzw", "blockysize": 1009},
    ],
)
@pytest.mark.parametrize("model", ["face", "xml", "zoomed", "crops"])
def test_a_scan_in_parts_equals_one_of_the_whole(small_parts, faces, face_model, layout, model):
    def contrast(crops):
        return crops[:, 8:16, :, 0].mean(axis=(1, 2)) / 255 - crops[:, :8, :, 2].mean(axis=(1, 2)) / 255

    options = {"zoom": 1.3, "padding": 9} if model == "zoomed" else {}
    model = {
        "xml": face_model,
        "zoomed": "face",
        "crops": sw.Scan(sw.Crops(contrast, (12, 16)), stride=8, scale_step=2),
    }.get(model, model)
    expected = sw.detect(model, faces, 0.3, **options)
    assert_same(sw.detect(model, write_raster("a.tif", faces, **layout), 0.3, **options), expected)
    assert np.ptp(expected.boxes[:, 2] - expected.boxes[:, 0]) > 100


def test_many_windows_are_merged_a_core_at_a_time(small_parts, faces, face_model, monkeypatch):
    monkeypatch.setattr(dividing, "_MERGED_AT_ONCE", 0)
    for model in ("face", face_model):
        assert_same(sw.detect(model, write_raster("a.tif", faces, **TILED), 0.1), sw.detect(model, faces, 0.1))


@pytest.mark.parametrize("options", [{}, {"tile": 128}, {"zoom": 0.5}, {"tile": 128, "merge": "nms"}])
def test_a_network_in_parts_equals_one_on_the_whole(small_parts, options):
    tiny_yolo.write(Path("m.onnx"), "26")
    image = np.random.default_rng(0).integers(60, size=(*SIZE[::-1], 3), dtype=np.uint8)
    for x, y, side in np.random.default_rng(1).integers((0, 0, 10), (1350, 950, 50), (30, 3)):
        image[y : y + side, x : x + side] = 255, 0, 0
    model = sw.load("m.onnx", backend="onnxruntime")
    assert_same(sw.detect(model, write_raster("a.tif", image, **TILED), **options), sw.detect(model, image, **options))


@settings(max_examples=25)
@given(
    x=st.integers(0, 1000),
    y=st.integers(0, 700),
    width=st.integers(8, 400),
    height=st.integers(8, 300),
    tiled=st.booleans(),
)
def test_an_object_across_parts_is_counted_once(small_parts, x, y, width, height, tiled):
    box = [x, y, x + width, y + height]
    path = write_raster("a.tif", painted(SIZE, [box]), **TILED if tiled else {})
    assert sw.detect(perfect, path, tile=160).boxes.tolist() == [box]


def test_templates_across_parts(small_parts, faces):
    image, stamp = (
        faces.copy(),
        np.random.default_rng(0).integers(256, size=(6, 6, 3), dtype=np.uint8).repeat(6, 0).repeat(6, 1),
    )
    corners = [(215, 180), (449, 590), (0, 0), (1367, 973), (682, 382)]
    for x, y in corners:
        image[y : y + 36, x : x + 36] = stamp
    found = sw.match(stamp, write_raster("a.tif", image, **TILED))
    assert sorted(found.boxes[:, :2].tolist()) == sorted(map(list, corners))
    np.testing.assert_allclose(found.poses[:, :2], found.centres, atol=0.1)
    assert isinstance(sw.match(stamp, write_raster("b.tif", 0 * image)), sw.Matches)


@pytest.mark.parametrize(
    "deep",
    [
        lambda image: image.astype(np.uint16) * 257,
        lambda image: image.astype(np.uint16) * 16,
        lambda image: (image * (4095 / 255)).round().astype(np.int16),
        lambda image: image.astype(np.float32) / 255,
    ],
)
@pytest.mark.parametrize("dim", [1, 3])
def test_bytes_stored_deep_read_the_same(faces, deep, dim):
    image = np.where(faces == faces.max(), 255, faces // dim).astype(np.uint8)
    assert np.array_equal(sw.read_image(write_raster("a.tif", deep(image))), image)


@pytest.mark.parametrize("nodata", [65535, None])
def test_one_scaling_for_a_faint_raster_with_faults(small_parts, faces, nodata):
    values = (faces * 5.0 + np.random.default_rng(0).integers(5, size=faces.shape)).astype(np.uint16)
    values[:, :700] //= 2
    values[5, 5], values[:200, 900:] = 65000, 65535
    raster = open_raster(Path(write_raster("a.tif", values, nodata=nodata, **TILED)), PHOTO)
    dark, light = raster.read((0, 300, 600, 900)), raster.read((700, 300, 1400, 900))
    assert dark.max() < 150 < 240 < light.max()
    assert np.array_equal(dark, raster.read((0, 0, *SIZE))[300:900, :600])
    assert_same(
        sw.detect("face", "a.tif", value_range=(0, 1275)),
        sw.detect("face", np.minimum(values / 5 + 0.5, 255).astype(np.uint8)),
    )


@given(
    dtype=st.sampled_from(["u2", "i2", ">u2", "f4", "f8", "u4", "f2"]),
    bands=st.integers(1, 4),
    width=st.integers(1, 40),
)
def test_scaling_equals_its_twin(dtype, bands, width):
    rng = np.random.default_rng([bands, width])
    values, lows, gains = (
        rng.uniform(0, 3000, (3, width, bands)).astype(dtype),
        rng.uniform(0, 500, bands),
        rng.uniform(0.05, 0.3, bands),
    )
    if values.dtype.kind == "f":
        values[:, 0, 0] = np.nan, np.inf, -np.inf
    expected = np.nan_to_num((values.astype(float) - lows) * gains + 0.5).clip(0, 255).astype(np.uint8)
    assert np.array_equal(to_bytes(values, Scaling(lows, gains, 0.5)), expected)


def test_choice_of_bands(faces):
    expected, five = sw.detect("face", faces), np.dstack([faces[..., ::-1], faces[::-1, :, :2]]).astype(np.uint16) * 257
    with pytest.raises(sw.SlidewinError, match=r"5 bands; choose .* with --bands"):
        sw.detect("face", write_raster("a.tif", five))
    with pytest.raises(sw.SlidewinError, match="no band 6"):
        sw.detect("face", "a.tif", bands=[6])
    assert sw.detect("face", "a.tif", bands=(3, 2, 1)) == sw.detect("face", five, bands=np.array([3, 2, 1])) == expected
    with rasterio.open("a.tif", "r+") as file:
        file.descriptions = "Blue", "Green", "Red", "Red edge", "NIR"
    assert sw.detect("face", "a.tif") == expected


@pytest.mark.parametrize("kind", ["zeros", "nodata", "alpha", "mask", "nan", "sparse"])
def test_empty_areas_are_skipped(kind, monkeypatch):
    image = np.zeros((1536, 2048, 3), np.uint8)
    image[600:900, 700:1100], image[700:760, 800:850, 0] = 40, 200
    valid, options = image[..., 1] > 0, TILED | {"compress": "deflate"}
    junk = np.where(valid[..., None], image, np.random.default_rng(0).integers(256, size=image.shape, dtype=np.uint8))
    stored, more = {
        "nodata": (np.where(valid[..., None], image, 255).astype(np.uint8), {"nodata": 255}),
        "alpha": (np.dstack([junk, 255 * valid.astype(np.uint8)]), {"alpha": "yes"}),
        "mask": (junk, {}),
        "nan": (np.where(valid[..., None], image / 255, np.nan).astype(np.float32), {"nodata": np.nan}),
        "sparse": (image, {"sparse_ok": True, "compress": None}),
    }.get(kind, (image, {}))
    write_raster("a.tif", stored, **options | more)
    if kind == "mask":
        with rasterio.open("a.tif", "r+") as file:
            file.write_mask(valid)
    tiles, read, decode = [], [], Raster._stored
    open_raster(Path("a.tif"), PHOTO)
    monkeypatch.setattr(Raster, "_stored", lambda *all: (read.append((values := decode(*all)).size), values)[1])
    found = sw.detect(lambda tile: (tiles.append(1), perfect(tile * (tile == 200)))[1], "a.tif", tile=200, coarse=False)
    assert found.boxes.tolist() == [[800, 700, 850, 760]]
    assert len(tiles) <= 16
    assert kind in ("alpha", "mask") or sum(read) < 0.7 * image.size


def test_a_palette_and_an_odd_name(faces):
    grey = faces[..., 1]
    with rasterio.open(write_raster("a.tif", 255 - grey), "r+") as file:
        file.write_colormap(1, {index: (255 - index,) * 3 for index in range(256)})
    assert np.array_equal(sw.read_image(Path("a.tif").rename("zip!é #1?.TIF")), np.dstack([grey] * 3))


@pytest.mark.parametrize(
    "where",
    [
        UTM,
        DEGREES,
        UTM | {"transform": Affine(0.08, 0.06, 390_000, 0.06, -0.08, 5_820_000)},
        UTM | {"transform": Affine(0.1, 0, 390_000, 0, 0.1, 5_820_000)},
    ],
)
def test_geojson_lands_where_rasterio_says(command_line, faces, where):
    write_raster("a.tif", faces, where)
    assert command_line("detect", "a.tif", "-o", "r.geojson", "--counts", "c.csv")[0] == 0
    features = json.loads(Path("r.geojson").read_text())["features"]
    expected = on_earth("a.tif", sw.detect("face", faces).boxes)
    for feature, corners in zip(features, expected, strict=True):
        (ring,) = np.array(feature["geometry"]["coordinates"])
        x, y = (ring - ring[0]).T
        assert (ring[0] == ring[-1]).all() and (x[:-1] * y[1:] - x[1:] * y[:-1]).sum() > 0
        np.testing.assert_allclose(
            ring[[0, 1, 2, 3] if where["transform"].determinant < 0 else [0, 3, 2, 1]], corners, atol=1e-8, rtol=0
        )
    (row,) = rows_of("c.csv")
    assert [float(row["longitude"]), float(row["latitude"])] == pytest.approx(
        on_earth("a.tif", [[701.5, 504.5] * 2])[0, 0], abs=1e-7
    )
    labels = sw.read_dataset("r.geojson")
    assert where["transform"].b or sw.evaluate("r.geojson", labels).ap == sw.evaluate("face", labels).ap50 == 1


@pytest.mark.parametrize(
    "name", ["deepforest/OSBS_029.tif", "spacenet/sample_geotiff.tif", "landsat/LE70220491999322EDC01_stack.tif"]
)
def test_real_rasters_land_where_rasterio_says(shared, name):
    path, box = shared / "data/geo" / name, [10, 20, 110.5, 70]
    sw.Survey(lambda tile: sw.Detections([box]), path, tile=1024, bands=[1]).write("r.geojson")
    (feature,) = json.loads(Path("r.geojson").read_text())["features"]
    np.testing.assert_allclose(feature["geometry"]["coordinates"][0][:4], on_earth(path, [box])[0], atol=1e-8, rtol=0)


def test_regions_on_the_map(small_parts, faces):
    path, expected = write_raster("a.tif", faces, **TILED), sw.detect("face", faces, region="0,0,600,500")
    ring = on_earth(path, [[0, 0, 600, 500]])[0].tolist()
    Path("site.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    metres, degrees = "390000,5819950,390060,5820000", ",".join(map(str, np.ravel(ring)))
    for region in (
        metres,
        degrees,
        "0,0,600,500",
        "site.geojson",
        f"map:{metres}",
        f"epsg:32633:{metres}",
        "lonlat:site.geojson",
    ):
        assert_same(sw.detect("face", path, region=region), expected)
    assert len(sw.detect("face", path, exclude=metres)) == len(sw.detect("face", faces)) - len(expected)
    with pytest.raises(sw.SlidewinError, match="not georeferenced"):
        sw.detect("face", faces, region=f"map:{metres}")
    with pytest.raises(sw.SlidewinError, match="pixels: or map:"):
        sw.detect(
            "face", write_raster("b.tif", faces, {"transform": Affine(0.5, 0, 0, 0, -0.5, 500)}), region="0,0,300,300"
        )


def test_a_tile_that_starts_far_from_a_region_still_serves_it(small_parts):
    box = [930, 100, 950, 120]
    path = write_raster("a.tif", painted((2200, 300), [box]) | 1, **TILED)
    assert sw.detect(perfect, path, tile=1200, overlap=0, region="900,0,960,300").boxes.tolist() == [box]
    assert sw.detect(perfect, path, tile=1200, region=[2000, 0, 2100, 300]).boxes.tolist() == []


def test_a_stopped_raster_goes_on(small_parts, faces, monkeypatch):
    def stop(items, total, description):
        for index, item in enumerate(items):
            if description == "a.tif" and index == 20:
                raise KeyboardInterrupt
            yield item

    sw.Survey("face", write_raster("a.tif", faces, **TILED), draw="out").write("clean.csv")
    assert (
        np.abs(sw.read_image("out/a.tif.jpg").astype(int) - np.asarray(sw.draw(faces, sw.detect("face", faces)))).mean()
        < 2
    )
    with pytest.raises(KeyboardInterrupt):
        sw.Survey("face", "a.tif", progress=stop).write("r.csv")
    views, read = [], Raster.read
    monkeypatch.setattr(Raster, "read", lambda raster, box: (views.append(box), read(raster, box))[1])
    sw.Survey("face", "a.tif").write("r.csv")
    assert Path("r.csv").read_bytes() == Path("clean.csv").read_bytes()
    assert 0 < len(views) < 15


def test_a_damaged_raster_is_named(command_line, faces):
    whole = Path(write_raster("a.tif", faces, compress="deflate")).read_bytes()
    Path("cut.tif").write_bytes(whole[: len(whole) // 2])
    status, out, err = command_line("detect", "cut.tif", "a.tif")
    assert (status, "cut.tif" in err, len(err.splitlines()), "a.tif" in out) == (1, True, 1, True)


def features(boxes, path, crs=None, **properties):
    rings = (
        on_earth(path, boxes)
        if crs is None
        else [[(390_000 + x / 10, 5_820_000 - y / 10) for x, y in ((a, b), (c, b), (c, d))] for a, b, c, d in boxes]
    )
    listed = [
        {
            "type": "Feature",
            "properties": properties,
            "geometry": {"type": "Polygon", "coordinates": [np.array(ring).tolist()]},
        }
        for ring in rings
    ]
    return json.dumps({"type": "FeatureCollection", "features": listed} | ({"crs": crs} if crs else {}))


@pytest.mark.parametrize("crs", [None, {}, {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32633"}}])
def test_geojson_labels(faces, crs):
    write_raster("a.tif", faces)
    write_raster("elsewhere.tif", faces, DEGREES)
    boxes = [[10, 20, 50, 70], [1380, 100, 1410, 130], [1400, 200, 1440, 240], [2000, 0, 2100, 100]]
    Path("labels.geojson").write_text(features(boxes, "a.tif", crs, Species="oak", name="Old Tom"))
    data = sw.read_dataset(".")
    assert (data.names, data.counts(), len(data.ignored[0])) == (("a.tif",), {"oak": 2}, 1)
    np.testing.assert_allclose(data.truths[0].boxes, [boxes[0], [1380, 100, 1403, 130]], atol=1e-3)
    with pytest.raises(sw.SlidewinError, match=r"lie on none of elsewhere\.tif"):
        sw.read_dataset("labels.geojson", images="elsewhere.tif")


def test_training_on_five_bands_of_one_raster(command_line):
    data = scenes(16, 0)
    mosaic = np.block([list(data.images[row * 4 : row * 4 + 4]) for row in range(4)]).astype(np.uint16)
    boxes = np.vstack([truth.moved(index % 4 * 220, index // 4 * 220).boxes for index, truth in enumerate(data.truths)])
    noise = np.random.default_rng(0).integers(1000, 3000, (880, 880, 4), dtype=np.uint16)
    Path("a.geojson").write_text(
        features(boxes, write_raster("a.tif", np.dstack([noise, mosaic * 11 + 300]), nodata=0), label="ring")
    )
    status, _, err = command_line("train", "a.geojson", "-o", "m.npz", "--bands", 5, "--rounds", 1, "--prefer", "speed")
    assert (status, "not calibrated" in err) == (0, False)
    assert sw.evaluate("m.npz", "a.geojson").f1 > 0.9
    assert command_line("eval", "a.geojson", "-m", "m.npz", "--threshold", 1, "--draw", "out")[0] == 0

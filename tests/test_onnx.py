import importlib.util
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import naive
import numpy as np
import pytest
import tiny_yolo
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import slidewin as sw

LAYOUTS = ["v5", "v8", "26", "yolox"]
BACKENDS = [
    "onnxruntime",
    pytest.param(
        "openvino", marks=pytest.mark.skipif(not importlib.util.find_spec("openvino"), reason="needs openvino")
    ),
]
STEPS = [0, 2100, 3264, 2448]
SPOTS = {(0, 0): "red", (120, 64): "blue", (312, 216): "red", (200, 96): "red"}


def scene(size=(320, 224)):
    image = np.zeros((*size[::-1], 3), np.uint8)
    for (x, y), name in SPOTS.items():
        image[y : y + 8, x : x + 8, 0 if name == "red" else 2] = 255
    return image


def assert_spots(found, spots=SPOTS):
    rows = sorted((box, label) for box, _, label in found.with_boxes(found.boxes.round()))
    assert rows == sorted(([x, y, x + 8, y + 8], name) for (x, y), name in spots.items())
    assert found.scores.min() > 0.9


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("options", [{}, {"dtype": np.float16}, {"dynamic": True}, {"tied": True}], ids=str)
def test_each_layout(tmp_path, layout, options, backend):
    if layout == "yolox" and "dynamic" in options:
        options = options | {"metadata": {"imgsz": tiny_yolo.SIDE}}
    path = tiny_yolo.write(tmp_path / "m.onnx", layout, **options)
    model = sw.load(path, names=["red", "blue"] if layout == "yolox" else None, backend=backend)
    assert model.network.engine.name.startswith(backend)
    assert model.shares != ("tied" in options)
    assert_spots(sw.detect(model, scene()))
    assert_spots(sw.detect(model, scene(), tile=128, overlap=0.25))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tiny_yolo.write(tmp_path_factory.mktemp("model") / "m.onnx", "v8")


@pytest.fixture(scope="module")
def model(path):
    return sw.load(path, backend="onnxruntime")


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("size", [(1, 1), (100, 80), (129, 128)])
def test_small_images_are_padded(tmp_path, size, tied):
    model = sw.load(tiny_yolo.write(tmp_path / "m.onnx", "v8", tied=tied))
    image = np.zeros((*size[::-1], 3), np.uint8)
    image[:8, :8, 0] = image[-8:, -8:, 2] = 255
    found = sw.detect(model, image, 0.001)
    assert len(found) >= (size != (1, 1))
    assert ((found.boxes >= 0) & (found.boxes <= size * 2)).all()


def test_a_path_a_pil_image_and_an_array_give_the_same_boxes(tmp_path, model):
    Image.fromarray(scene()).save(tmp_path / "a.png")
    for image in (tmp_path / "a.png", Image.fromarray(scene()), scene()):
        assert_spots(sw.detect(model, image))


def test_zoom_and_classes(model):
    half = scene()[::2, ::2]
    found = sw.detect(model, half.repeat(4, 0).repeat(4, 1), zoom=0.5, classes="Blue")
    assert_spots(found.with_boxes(found.boxes / 2), {(120, 64): "blue"})
    assert [grid.size for grid in sw.Tiling(model.network, zoom="fit").passes((1000, 500))] == [(128, 64)]


def test_regions_of_a_large_image_in_any_number_of_threads(model):
    image = np.tile(scene(), (8, 7, 1))
    assert len(model.passes((2240, 1792))[0].boxes) == 4
    results = []
    for threads in (1, 2, 5):
        sw.set_threads(threads)
        results.append(sw.detect(model, image, 0.001))
    with ThreadPoolExecutor(8) as pool:
        results += pool.map(lambda _: sw.detect(model, image, 0.001), range(8))
    results += sw.detect_all(model, iter([image] * 3), 0.001)
    assert len(results[0]) > 100
    assert all(found == results[0] for found in results)


@given(rows=st.integers(1, 14), columns=st.integers(1, 14), count=st.integers(1, 8))
def test_boxes_computed_at_a_few_cells_equal_the_whole_map(model, rows, columns, count):
    rng = np.random.default_rng([rows, columns])
    branch, features = model.network.heads.levels[0].branch, rng.normal(0, 9, (3, rows, columns)).astype(np.float32)
    cells = rng.integers(rows * columns, size=count)
    whole = branch.engine.run(features[None], 1)[0][0].reshape(64, -1)
    np.testing.assert_allclose(branch.at(features, cells), whole[:, cells], atol=1e-5)


def test_a_rewrite_that_differs_is_not_used(path, monkeypatch):
    monkeypatch.setattr("slidewin.neural.heads._places", lambda cells, _: np.zeros((len(cells), 2)) - 5)
    model = sw.load(path)
    assert not model.shares
    assert_spots(sw.detect(model, scene(), overlap=0.25))


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("layout", ["v8", "26"])
@pytest.mark.parametrize(("task", "extras"), [("segment", 32), ("pose", 51)])
def test_masks_and_key_points_are_not_classes(tmp_path, layout, task, extras, tied):
    options = {"extras": extras, "protos": task == "segment", "tied": tied}
    model = sw.load(
        tiny_yolo.write(tmp_path / "m.onnx", layout, metadata={"names": tiny_yolo.NAMES, "task": task}, **options)
    )
    assert model.classes == ("red", "blue")
    assert_spots(sw.detect(model, scene(), overlap=0.25))


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"task": "obb"}, "rotated-box"),
        ({"task": "classify"}, "classification"),
        ({"description": "Ultralytics rtdetr-l model"}, "RT-DETR"),
        ({}, "1×7×336.*pose or rotated-box"),
    ],
)
def test_other_tasks_are_refused_by_name(tmp_path, metadata, message):
    with pytest.raises(sw.SlidewinError, match=rf"m\.onnx.*{message}"):
        sw.load(tiny_yolo.write(tmp_path / "m.onnx", "v8", extras=1, metadata=metadata))


@pytest.mark.parametrize(("shape", "message"), [([1, 3, 8, 8], "1×3×8×8"), ([1, 64, 64, 3], "1×64×64×3")])
def test_an_unknown_layout_shows_its_shapes(tmp_path, shape, message):
    op = tiny_yolo.Builder(np.float32)
    with pytest.raises(sw.SlidewinError, match=message):
        sw.load(tiny_yolo.save(tmp_path / "m.onnx", op, [op("Relu", "images")], shape, {}))


@pytest.mark.parametrize("share", [0, 0.5])
def test_an_empty_or_truncated_model_is_named(tmp_path, path, share):
    (tmp_path / "cut.onnx").write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(sw.SlidewinError, match=r"cut\.onnx"):
        sw.load(tmp_path / "cut.onnx")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.names", "\ufeffno\r\n\r\n stop sign \r\n"),
        ("data.yaml", "nc: 2\nnames: [no, stop sign]"),
        ("data.YML", "names:\n  1: stop sign\n  0: no"),
        ("a.json", '{"0": "no", "1": "stop sign"}'),
    ],
)
def test_names_from_a_file(tmp_path, path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert sw.load(path, names=tmp_path / name, backend="onnxruntime").classes == ("no", "stop sign")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"names": ["a"]}, "2 classes, but 1 names"),
        ({"backend": "x"}, "backend"),
        ({"device": "gpu"}, "cuda"),
        ({"device": "cuda:99"}, "CUDA"),
    ],
)
def test_bad_options(path, options, message):
    with pytest.raises(sw.SlidewinError, match=message):
        sw.load(path, **options)


def test_pickles_are_not_opened():
    with pytest.raises(sw.SlidewinError, match=r"pickle.*export"):
        sw.load("yolo11n.pt")


def test_no_torch_and_no_telemetry(path):
    code = """if True:
        import os, sys
        events = []
        sys.addaudithook(lambda name, _: events.append(name) if name.startswith(("socket.", "os.fork")) else None)
        import numpy, slidewin as sw
        sw.detect(sys.argv[1], numpy.zeros((50, 50)))
        print(events, os.environ["ORT_DISABLE_TELEMETRY"], {"torch", "openvino_telemetry"} & set(sys.modules))
    """
    env = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True, env=env).strip() == "[] 1 set()"


@pytest.mark.parametrize("name", ["yolo26n", "yolov8n_int8", "yolox_nano"])
def test_real_models_find_the_people_on_the_steps(shared, name):
    model = sw.load(shared / "models" / f"{name}.onnx", backend="onnxruntime")
    assert model.shares
    found = sw.detect(model, shared / "data" / "street" / "berlin_01.jpg", classes="person", region=STEPS)
    assert 8 <= len(found) <= 15


def test_a_large_person_comes_from_the_coarse_pass(shared):
    model = sw.load(shared / "models" / "yolo26n.onnx")
    photo = Image.open(shared / "data" / "dlib-faces" / "2008_002506.jpg")
    small = sw.detect(model, photo, 0.5, classes="person")
    large = sw.detect(model, photo.resize((photo.width * 6, photo.height * 6)), 0.5, classes="person")
    assert len(small) == len(large) == 3
    assert all(max(naive.overlap(box * 6, other) for other in large.boxes) > 0.8 for box in small.boxes)

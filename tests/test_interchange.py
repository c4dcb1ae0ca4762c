"""COCO results, and the libraries that are installed only for `make test-all`."""

import json
import os
import sys
from types import SimpleNamespace

import naive
import numpy as np
import pytest
from pycocotools.coco import COCO

import slidewin as sw
from slidewin.core.coco import COCO_NAMES

os.environ |= {
    "YOLO_OFFLINE": "1",
    "YOLO_AUTOINSTALL": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}

FOUND = sw.Detections([[1, 2, 11, 22], [5, 5, 9, 9]], [0.75, 0.5], ["car", "kite"])


def test_coco_results_take_the_labels_ids(tmp_path):
    images = [{"id": 0, "file_name": "day/a.jpg"}, {"id": 7, "file_name": "night\\a.jpg"}]
    labels = {"info": {}, "images": images, "annotations": [], "categories": [{"id": 5, "name": "Car"}]}
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    rows = sw.to_coco({"/photos/night/a.jpg": FOUND}, tmp_path / "labels.json")
    assert rows == [{"image_id": 7, "category_id": 5, "bbox": [1, 2, 10, 20], "score": 0.75}]
    assert len(COCO(tmp_path / "labels.json").loadRes(rows).anns) == 1
    with pytest.raises(sw.SlidewinError, match=r"b\.jpg is not among"):
        sw.to_coco({"b.jpg": FOUND}, tmp_path / "labels.json")


def test_coco_results_without_labels():
    found = sw.Detections.from_ids([[0, 0, 1, 1]], [1], [COCO_NAMES.index("stop sign")], COCO_NAMES)
    assert [(row["image_id"], row["category_id"]) for row in sw.to_coco({"val/000139.jpg": found})] == [(139, 13)]
    with pytest.raises(sw.SlidewinError, match="share the image id"):
        sw.to_coco({"a/x.jpg": FOUND, "b/x.jpg": FOUND})


def test_a_function_may_return_supervisions_columns():
    theirs = SimpleNamespace(xyxy=FOUND.boxes, confidence=None, class_id=np.array([1, 0]), data={})
    assert sw.detect(lambda _: theirs, np.zeros((30, 30))).labels.tolist() == ["1", "0"]
    assert sw.Detections.from_supervision(theirs, ["a", "b"]).labels.tolist() == ["b", "a"]


def test_to_and_from_supervision():
    supervision = pytest.importorskip("supervision")
    assert isinstance(FOUND.to_supervision(), supervision.Detections)
    assert sw.Detections.from_supervision(FOUND.to_supervision()) == FOUND
    assert len(sw.Detections.from_supervision(supervision.Detections.empty()).to_supervision()) == 0


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(sw.SlidewinError, match="pip install transformers"):
        sw.load("hf:facebook/detr-resnet-50")


def test_detr(shared):
    pytest.importorskip("transformers")
    model = sw.load("hf:facebook/detr-resnet-50")
    steps = sw.read_image(shared / "data" / "street" / "berlin_01.jpg")[-800:]
    assert 8 <= len(sw.detect(model, steps, classes="person")) <= 15


def test_an_ultralytics_object_gives_its_own_boxes(portrait):
    ultralytics, torch = pytest.importorskip("ultralytics"), pytest.importorskip("torch")
    torch.manual_seed(0)
    model, image = ultralytics.YOLO("yolov8n.yaml"), np.ascontiguousarray(portrait[:256, :320])
    for layer in model.model.train().modules():
        layer.momentum = 1.0  # So that one pass scales the random layers to this image.
    model.model(torch.from_numpy(image / np.float32(255)).permute(2, 0, 1)[None])
    theirs = model.predict(image[..., ::-1], imgsz=(256, 320), conf=1e-4, verbose=False)[0].boxes
    ours = sw.detect(model, image, 1e-4)
    assert len(theirs) > 0
    assert ours.scores[0] == pytest.approx(theirs.conf[0].item(), rel=1e-3)
    assert naive.overlap(ours.boxes[0], theirs.xyxy[0].tolist()) > 0.99


def test_an_ultralytics_object_around_an_onnx_file(shared, portrait):
    path = shared / "models" / "yolo26n.onnx"
    model = pytest.importorskip("ultralytics").YOLO(path, task="detect")
    assert sw.detect(model, portrait) == sw.detect(path, portrait) != sw.Detections()

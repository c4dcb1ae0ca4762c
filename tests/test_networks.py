"""Anchor boxes, the trained network, and proposals."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import slidewin as sw
from slidewin.models.anchors import LAYERS, AnchorModel
from slidewin.neural.anchor_network import AnchorNetwork
from slidewin.training import anchoring, network_session


def random_model(anchors, classes=("a", "b"), shrink=2):
    rng, widths = np.random.default_rng(0), [3, *(layer[0] for layer in LAYERS)]
    shapes = [(new, old, 3, 3) for old, new in itertools.pairwise(widths)] + [
        (len(anchors) * (5 + len(classes)), widths[-1], 1, 1)
    ]
    weights = tuple((rng.normal(size=shape) / np.prod(shape[1:]) ** 0.5).astype(np.float32) for shape in shapes)
    return AnchorModel(
        weights, tuple(np.zeros(len(each), np.float32) for each in weights), np.float32(anchors), classes, shrink, 0.4
    )


def test_anchors_follow_the_shapes():
    sides = np.repeat([[10, 40], [40, 10], [100, 100]], [50, 30, 10], axis=0) * np.random.default_rng(0).uniform(
        0.95, 1.05, (90, 2)
    )
    np.testing.assert_allclose(anchoring.choose_anchors(sides), [[10, 40], [40, 10], [100, 100]], rtol=0.05)


@given(x=st.floats(17, 79), y=st.floats(17, 63))
def test_a_tall_and_a_wide_object_in_one_cell_survive_assigning_and_decoding(x, y):
    model = random_model([[10, 30], [30, 10]])
    boxes = np.array([[-4, -16, 4, 16], [-14, -6, 14, 6], [-5, -15, 5, 15]]) + np.array([x, y] * 2).round(2) + 0.001
    targets = anchoring.assign(boxes / 16, np.array([1, 0, 0]), model.anchors / 16, (6, 5))
    assert targets.homeless == 1
    table = np.concatenate(
        [targets.boxes, np.where(targets.nearness == 1, 9, -9)[..., None], 9 * np.eye(2)[targets.classes]], axis=3
    )
    found, _, classes = model.decode(table.transpose(0, 3, 1, 2).reshape(-1, 5, 6), 0.5)
    np.testing.assert_allclose(found, boxes[:2], atol=1e-3)
    assert classes.tolist() == [1, 0]


def test_a_network_is_saved_and_exported_without_pytorch(command_line, portrait):
    model = sw.Tiling(AnchorNetwork(random_model([[20, 30], [50, 40], [9, 9]])), coarse=False)
    sw.save(model, "m.npz")
    image = np.tile(portrait, (3, 2, 1))[:640, :640]
    found = sw.detect(model, image, 0.4)
    assert len(found) > 20
    assert sw.detect("m.npz", image, 0.4) == found
    assert command_line("export", "m.npz", "-o", "m.onnx")[0] == 0
    again = sw.detect(sw.load("m.onnx", backend="onnxruntime"), image)
    assert again.scores.min() >= 0.4
    np.testing.assert_allclose(again.boxes[:10], found.boxes[:10], atol=0.05)
    assert again.labels[:10].tolist() == found.labels[:10].tolist()
    assert "as .onnx" in command_line("export", "m.npz", "-o", "m.xml")[2]


def crossed_bars(count, seed):
    rng, images, truths = np.random.default_rng(seed), [], []
    for _ in range(count):
        image, (x, y) = rng.normal(90, 15, (128, 128)), rng.integers(30, 98, 2)
        boxes = [[x - 6, y - 24, x + 6, y + 24], [x - 24, y - 6, x + 24, y + 6]]
        for left, top, right, bottom in boxes:
            image[top:bottom, left:right] += 60
        images.append(image.clip(0, 255).astype(np.uint8))
        truths.append(sw.Detections(boxes, labels="bar"))
    return sw.Dataset(images, truths)


def test_a_trained_network_finds_a_tall_and_a_wide_object_with_one_centre(monkeypatch, caplog):
    pytest.importorskip("torch")
    monkeypatch.setattr(network_session, "_STEPS", 200)
    with caplog.at_level("INFO", "slidewin"):
        model = sw.train(crossed_bars(10, 0), "cnn")
    assert "0 objects had no free anchor" in caplog.text
    assert sw.evaluate(model, crossed_bars(5, 1)).ap50 > 0.95


def test_a_classifier_judges_only_what_is_proposed():
    image, seen = np.random.default_rng(0).integers(20, size=(300, 400), dtype=np.uint8), []
    image[50:110, 60:120], image[200:230, 300:330] = 250, 120

    def bright(crops):
        seen.append(len(crops))
        return crops.mean(axis=(1, 2)) / 255

    classifier = sw.Crops(bright, (24, 24), "bright")
    found = sw.detect(sw.Proposals(classifier, limit=50, threshold=0.7), image)
    assert 0 < sum(seen) <= 50
    assert sw.evaluate({0: found}, sw.Dataset([image], [sw.Detections([[60, 50, 120, 110]])])).recall == 1
    offered = sw.Proposals(classifier, lambda _: sw.Detections([[60, 50, 120, 110], [300, 200, 330, 230]]))
    assert sw.detect(offered, image).boxes.tolist() == [[60, 50, 120, 110]]

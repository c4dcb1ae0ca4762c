"""What is particular to the cascade trainer, and the models that it made."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from scenes import scenes

import slidewin as sw
from slidewin.api.loading import BUILT_IN
from slidewin.training.report import features_per_window

QUICK = {"rounds": 1, "prefer": "speed"}


def changed(data, change):
    return sw.Dataset([change(image) for image in data.images], data.truths)


def test_boxes_are_refined_between_windows():
    model, test = sw.train(scenes(8, 0, aspects=(0.8, 1, 1.25)), rounds=1), scenes(5, 1, aspects=(0.8, 1, 1.25))
    assert len(model.scorers) == 1
    assert sw.evaluate(model, test).ap_at(0.8) > 0.9
    assert 8 <= features_per_window(model, test.images) < 60


def test_a_fourth_band_is_data_for_a_model_of_four(tmp_path, command_line):
    def hidden(image):
        return np.dstack(
            [*np.random.default_rng(int(image.sum())).integers(256, size=(3, *image.shape), dtype=np.uint8), image]
        )

    sw.save(sw.train(changed(scenes(4, 0), hidden), **QUICK), "m.npz")
    model, test = sw.load("m.npz"), changed(scenes(3, 1), hidden)
    assert sw.evaluate(model, test).ap50 > 0.95
    Image.fromarray(test.images[0]).save("a.png")
    tifffile.imwrite("a.tif", test.images[0].transpose(2, 0, 1), photometric="minisblack", planarconfig="separate")
    assert sw.detect(model, "a.png") == sw.detect(model, "a.tif") == sw.detect(model, test.images[0])
    assert command_line("detect", "a.tif", "-m", "m.npz", "--draw", "out")[1].startswith("a.tif: 4 ring")
    with pytest.raises(sw.SlidewinError, match="3 bands, but 4 bands are needed"):
        sw.detect(model, test.images[0][..., :3])


def test_alpha_is_no_band():
    data = changed(scenes(2, 0), lambda image: np.dstack([image, image, image // 2, np.full_like(image, 255)]))
    assert sw.train(data, rounds=0, prefer="speed").reading.bands == 3
    assert sw.train(data, rounds=0, prefer="speed", grey=True).reading.bands == 1


@pytest.mark.parametrize("bands", [1, 6])
def test_a_narrow_range_of_deep_values_is_kept_with_the_model(tmp_path, bands):
    def deep(image):
        return np.dstack([30_000 + band * 999 + image.astype(np.uint16) for band in range(bands)])

    sw.save(sw.train(changed(scenes(3, 0), deep), **QUICK), tmp_path / "m.npz")
    test = changed(scenes(3, 1), deep)
    for image in test.images:
        image[0, 0] = 65_535  # A hot pixel must not change the scaling.
    assert sw.evaluate(tmp_path / "m.npz", test).ap50 > 0.95
    if bands == 1:
        assert sw.evaluate(tmp_path / "m.npz", scenes(3, 1)).ap50 > 0.95
        assert sw.evaluate(tmp_path / "m.npz", changed(scenes(3, 1), lambda image: image / 255)).ap50 > 0.95


@pytest.mark.parametrize("size", [(7, 7), (150, 6)])
def test_tiny_and_very_long_objects(size):
    def marks(seed):
        rng, images, truths = np.random.default_rng(seed), [], []
        for _ in range(4):
            image, boxes = rng.normal(140, 8, (160, 260)), []
            for top in range(15, 150, 30):
                width, height = np.rint(np.multiply(size, rng.uniform(0.85, 1.2))).astype(int)
                left = rng.integers(10, 250 - width)
                image[top : top + height, left : left + width] -= 40
                boxes.append([left, top, left + width, top + height])
            images.append(image.astype(np.uint8))
            truths.append(sw.Detections(boxes))
        return sw.Dataset(images, truths)

    assert sw.evaluate(sw.train(marks(0), rounds=1), marks(1)).f1 > 0.9


def test_the_built_in_face(portrait_path):
    found = sw.detect("face", portrait_path)
    assert found.counts() == {"face": 1}
    np.testing.assert_allclose(found.boxes[0], [165, 55, 285, 175], atol=20)
    assert all(path.stat().st_size < 1e6 for path in BUILT_IN.values())


@pytest.mark.parametrize(
    ("name", "folder", "iou", "least"), [("face", "faces", 0.3, 0.93), ("person", "people", 0.5, 0.72)]
)
def test_the_built_in_models_on_public_data(shared, name, folder, iou, least):
    assert sw.evaluate(name, shared / "data" / folder / "test").ap_at(iou) >= least

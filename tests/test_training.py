import json
import logging
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from sklearn.svm import SVC

import slidewin as sw
from slidewin.training import svm
from slidewin.training.sampling import VIEWS, Scene
from slidewin.training.shapes import choose_shapes


def scenes(count, seed, aspects=(1,), labels=("ring",)):
    """Four rings or crosses in each image, among strokes."""
    rng, images, truths = np.random.default_rng(seed), [], []
    for _ in range(count):
        picture = Image.fromarray(rng.normal(100, 10, (220, 220)).astype(np.uint8))
        pen, boxes, names = ImageDraw.Draw(picture), [], rng.choice(labels, 4)
        for _ in range(10):
            pen.line(rng.integers(220, size=4).tolist(), fill=int(rng.integers(256)), width=2)
        for place, name in zip([(55, 55), (165, 55), (55, 165), (165, 165)], names, strict=True):
            half = rng.uniform(20, 26) * rng.choice(aspects) ** np.array([0.5, -0.5])
            x0, y0, x1, y1 = box = (np.array([place - half, place + half]) + rng.uniform(-8, 8, 2)).ravel().tolist()
            if name == "ring":
                pen.ellipse(box, outline=230, width=4)
            else:
                pen.line([x0, y0, x1, y1, (x0 + x1) / 2, (y0 + y1) / 2, x1, y0, x0, y1], fill=230, width=4)
            boxes.append(box)
        images.append(np.asarray(picture))
        truths.append(sw.Detections(boxes, labels=names))
    return sw.Dataset(images, truths)


@pytest.fixture(scope="module")
def data():
    return scenes(4, 0)


@pytest.fixture(scope="module")
def model(data):
    return sw.train(data, rounds=2)


def test_it_finds_new_objects_at_its_own_threshold(model):
    figures = sw.evaluate(model, scenes(5, 1))
    assert figures.ap50 > 0.98
    assert figures.f1 > 0.95
    assert 0.2 <= model.threshold <= 0.5


def test_exactly_a_hundred_boxes_of_any_proportions_and_two_classes():
    options = {"aspects": (0.3, 1, 3), "labels": ("ring", "cross")}
    model = sw.train(scenes(25, 0, **options), rounds=1)
    assert len(model.scorers) == 6
    assert sw.evaluate(model, scenes(8, 1, **options)).ap50 > 0.9


@given(aspects=st.lists(st.floats(0.3, 3), min_size=40, max_size=200))
def test_nearly_every_box_has_a_window_of_its_shape(aspects):
    truth = sw.Detections([[0, 0, 50 * aspect, 50] for aspect in aspects])
    shapes, objects = choose_shapes(sw.Dataset([None], [truth]))
    misfit = np.abs(np.log(np.array(aspects) / np.array([shape.aspect for shape in shapes])[objects.shapes]))
    assert np.mean(misfit < np.log(1.85)) > 0.85


def test_the_same_seed_gives_the_same_model_on_any_threads(data, model):
    sw.set_threads(1)
    again = sw.train(data, rounds=2)
    np.testing.assert_array_equal(again.scorers[0].weights, model.scorers[0].weights)
    assert (again.scorers[0].calibration, again.threshold) == (model.scorers[0].calibration, model.threshold)


def test_it_goes_on_from_the_last_round(tmp_path, data, model, caplog):
    def interrupt(items, total, description):
        if description.endswith("round 2"):
            raise KeyboardInterrupt
        return items

    with pytest.raises(KeyboardInterrupt):
        sw.train(data, rounds=2, checkpoint=tmp_path / "c.npz", progress=interrupt)
    caplog.clear()
    with caplog.at_level(logging.INFO, "slidewin"):
        resumed = sw.train(data, rounds=2, checkpoint=tmp_path / "c.npz")
        assert "after round 1" in caplog.text
        assert "Round 1" not in caplog.text
        sw.train(data.subset([0, 1]), rounds=2, checkpoint=tmp_path / "c.npz")
        assert "starts again" in caplog.text
    np.testing.assert_array_equal(resumed.scorers[0].weights, model.scorers[0].weights)


def test_it_stops_and_says_why(data, caplog):
    blank = sw.Dataset(
        [data.images[0][25:85, 25:85], np.full((80, 80), 100, np.uint8)],
        [sw.Detections([[5, 5, 55, 55]]), sw.Detections()],
        crops=True,
    )
    with caplog.at_level(logging.INFO, "slidewin"):
        assert sw.train(blank, rounds=50).scorers[0].weights.any()
        assert "run out of hard negatives" in caplog.text
        assert sw.train(data, minutes=0).scorers[0].weights.any()
        assert "after 0 rounds of mining: the time" in caplog.text


def test_unlabelled_objects_are_reported_and_not_learned_as_background(tmp_path):
    full = scenes(6, 2)
    partial = sw.Dataset(full.images, [truth[:3] for truth in full.truths])
    model = sw.train(partial, rounds=2, unlabelled=tmp_path / "u.csv")
    assert sw.evaluate(model, full).ap50 > 0.98
    assert sw.evaluate(tmp_path / "u.csv", sw.Dataset(full.images, [truth[3] for truth in full.truths])).ap50 > 0.8


@pytest.mark.parametrize("view", range(VIEWS))
def test_boxes_follow_each_view(view):
    image = np.zeros((30, 50), np.uint8)
    image[4:10, 7:20] = 255
    scene = Scene(image, sw.Detections([[7, 4, 20, 10]]), sw.Detections(), 1, view)
    xmin, ymin, xmax, ymax = scene.truth.boxes[0].astype(int)
    assert scene.image[ymin:ymax, xmin:xmax].sum() == image.sum() == 255 * (xmax - xmin) * (ymax - ymin)


def test_ignored_regions_and_own_objects_are_no_background():
    truth, ignored = sw.Detections([[0, 0, 20, 20]], labels="a"), sw.Detections([[50, 0, 150, 100]])
    scene, boxes = (
        Scene(np.zeros((99, 199), np.uint8), truth, ignored, 1),
        np.array([[2, 2, 22, 22], [60, 9, 70, 19], [20, 50, 40, 70.0]]),
    )
    assert scene.is_background(boxes, "a").tolist() == [False, False, True]
    assert scene.is_background(boxes, "b").tolist() == [True, False, True]


@settings(max_examples=15)
@given(seed=st.integers(0, 999), cost=st.sampled_from([0.05, 1]))
def test_the_solver_reaches_libsvms_optimum(seed, cost):
    rng = np.random.default_rng(seed)
    signs = rng.choice(np.float32([-1, 1]), 300)
    rows = (rng.normal(100, 40, (300, 32)) + 9 * signs[:, None]).clip(0, 255).astype(np.uint8)
    theirs = SVC(C=cost, kernel="linear").fit(rows / 255, signs)

    def objective(weights, bias):
        return weights @ weights / 2 + cost * np.maximum(1 - signs * (rows / 255 @ weights + bias), 0).sum()

    ours = svm.fit_linear(rows, np.arange(300), signs, np.full(300, cost, np.float32), 0)
    assert objective(*ours) <= 1.03 * objective(theirs.coef_[0], theirs.intercept_[0])


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_saved_model_finds_the_same(tmp_path, data, kernel):
    model, test = sw.train(data.subset([0, 1]), rounds=1, kernel=kernel), scenes(1, 5)
    sw.save(model, tmp_path / "m.npz")
    assert (model.scorers[0].rbf is not None) == (kernel == "rbf")
    assert sw.detect(tmp_path / "m.npz", test.images[0], 0.01) == sw.detect(model, test.images[0], 0.01)
    assert sw.evaluate(tmp_path / "m.npz", test).ap50 > 0.9


def test_version_1_of_the_model_file_still_opens():
    assert sw.evaluate(Path(__file__).with_name("rings-v1.npz"), scenes(3, 7)).f1 > 0.9


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda meta, arrays: meta.update(version=2), "upgrade"),
        (lambda meta, arrays: meta.update(format="other"), "other file"),
        (lambda meta, arrays: meta["scan"].update(stride=0), "stride"),
        (lambda meta, arrays: meta["scorers"][0]["hog"].update(bins=4), "do not fit"),
        (lambda meta, arrays: arrays.update(weights0=arrays["weights0"] * np.nan), "finite"),
        (lambda meta, arrays: arrays.update(weights0=np.array([None], object)), "pickle"),
    ],
)
def test_damaged_model_files_are_refused(tmp_path, model, change, message):
    sw.save(model, path := tmp_path / "m.npz")
    arrays = dict(np.load(path))
    meta = json.loads(arrays["header"].tobytes())
    change(meta, arrays)
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(meta).encode(), np.uint8)})
    with pytest.raises(sw.SlidewinError, match=rf"m\.npz.*{message}"):
        sw.load(path)


def test_a_truncated_model_file_is_named(tmp_path, model):
    sw.save(model, path := tmp_path / "m.npz")
    assert zipfile.is_zipfile(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(sw.SlidewinError, match=r"m\.npz"):
        sw.load(path)


def test_what_cannot_be_learned_from(data):
    with pytest.raises(sw.SlidewinError, match="no box"):
        sw.train(sw.Dataset(data.images[:1], [sw.Detections()]))
    with pytest.raises(sw.SlidewinError, match="background"):
        sw.train(sw.Dataset(data.images[:1], [sw.Detections([[0, 0, 220, 220]])], crops=True))
    with pytest.raises(sw.SlidewinError, match="method"):
        sw.train(data, method="magic")


def test_the_command_line_trains_and_detection_imports_no_trainer(tmp_path, data):
    lines = ["image,xmin,ymin,xmax,ymax,label"]
    for index, (image, truth) in enumerate(zip(data.images, data.truths, strict=True)):
        Image.fromarray(image).save(tmp_path / f"{index}.png")
        lines += [f"{index}.png,{','.join(map(str, box))},{label}" for box, _, label in truth]
    (tmp_path / "labels.csv").write_text("\n".join(lines))

    def run(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "slidewin", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)

    assert "Stopped after 1 round" in run("train", "labels.csv", "-o", "out/m.npz", "--rounds", "1").stderr
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["m.npz"]
    done = run("detect", "0.png", "-m", "out/m.npz")
    assert done.stdout.startswith("0.png: 4 ring")
    assert "slidewin.training" not in done.stderr

import json
import logging
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scenes import scenes
from sklearn.svm import SVC

import slidewin as sw
from slidewin.training import svm
from slidewin.training.sampling import VIEWS, Scene
from slidewin.training.shapes import choose_shapes


@pytest.fixture(scope="module")
def data():
    return scenes(4, 0)


@pytest.fixture(scope="module", params=["cascade", "hog"])
def method(request):
    return request.param


@pytest.fixture(scope="module")
def model(data, method):
    return sw.train(data, method, rounds=2)


def same(model, other):
    image = scenes(1, 9).images[0]
    return model.threshold == other.threshold and sw.detect(model, image, 0) == sw.detect(other, image, 0)


def test_it_finds_new_objects_at_its_own_threshold(model):
    figures = sw.evaluate(model, scenes(5, 1))
    assert figures.ap50 > 0.98
    assert figures.f1 > 0.95
    assert 0.2 <= model.threshold <= 0.5


def test_exactly_a_hundred_boxes_of_any_proportions_and_two_classes(method):
    options = {"aspects": (0.3, 1, 3), "labels": ("ring", "cross")}
    model = sw.train(scenes(25, 0, **options), method, rounds=1)
    assert len(model.scorers) == 6
    assert sw.evaluate(model, scenes(8, 1, **options)).ap50 > 0.9


@given(aspects=st.lists(st.floats(0.3, 3), min_size=40, max_size=200))
def test_nearly_every_box_has_a_window_of_its_shape(aspects):
    truth = sw.Detections([[0, 0, 50 * aspect, 50] for aspect in aspects])
    shapes, objects = choose_shapes(sw.Dataset([None], [truth]))
    misfit = np.abs(np.log(np.array(aspects) / np.array([shape.aspect for shape in shapes])[objects.shapes]))
    assert np.mean(misfit < np.log(1.85)) > 0.85


def test_the_same_seed_gives_the_same_model_on_any_threads(data, method, model):
    sw.set_threads(1)
    assert same(sw.train(data, method, rounds=2), model)


def test_it_goes_on_from_the_last_round(tmp_path, data, method, model, caplog):
    def interrupt(items, total, description):
        if description == "Calibrating":
            raise KeyboardInterrupt
        return items

    with pytest.raises(KeyboardInterrupt):
        sw.train(data, method, rounds=2, checkpoint=tmp_path / "c.npz", progress=interrupt)
    caplog.clear()
    with caplog.at_level(logging.INFO, "slidewin"):
        resumed = sw.train(data, method, rounds=2, checkpoint=tmp_path / "c.npz")
        assert "Going on from" in caplog.text
        assert "Round 1" not in caplog.text
        sw.train(data.subset([0, 1]), method, rounds=0, checkpoint=tmp_path / "c.npz")
        assert "starts again" in caplog.text
    assert same(resumed, model)


def test_version_1_of_the_checkpoint_still_resumes(tmp_path, caplog):
    path = Path(shutil.copy(Path(__file__).with_name("checkpoint-v1.npz"), tmp_path))
    with caplog.at_level(logging.INFO, "slidewin"):
        assert sw.train(scenes(2, 0), rounds=0, checkpoint=path, window=(16, 16), cell=8).scorers[0].weights.any()
    assert "Going on from" in caplog.text


def test_it_stops_and_says_why(data, method, caplog):
    blank = sw.Dataset(
        [data.images[0][25:85, 25:85], np.full((80, 80), 100, np.uint8)],
        [sw.Detections([[5, 5, 55, 55]]), sw.Detections()],
        crops=True,
    )
    with caplog.at_level(logging.INFO, "slidewin"):
        assert sw.train(blank, method, rounds=50).classes == ("object",)
        assert "run out of hard negatives" in caplog.text
        assert len(sw.detect(sw.train(data, method, minutes=0), data.images[0])) >= 4
        assert "after 0 rounds of mining: the time" in caplog.text


def test_unlabelled_objects_are_reported_and_not_learned_as_background(tmp_path, method):
    full = scenes(6, 2)
    partial = sw.Dataset(full.images, [truth[:3] for truth in full.truths])
    model = sw.train(partial, method, rounds=2, unlabelled=tmp_path / "u.csv")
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


def test_a_saved_model_finds_the_same(tmp_path, model):
    sw.save(model, tmp_path / "m.npz")
    assert same(sw.load(tmp_path / "m.npz"), model)


def test_a_kernel_chooses_hog(tmp_path, data):
    model = sw.train(data.subset([0, 1]), rounds=1, kernel="rbf")
    sw.save(model, tmp_path / "m.npz")
    assert model.scorers[0].rbf is not None
    assert same(sw.load(tmp_path / "m.npz"), model)
    assert sw.evaluate(model, scenes(1, 5)).ap50 > 0.9


def test_version_1_of_the_model_file_still_opens():
    assert sw.evaluate(Path(__file__).with_name("rings-v1.npz"), scenes(3, 7)).f1 > 0.9


HOG, CASCADE = Path(__file__).with_name("rings-v1.npz"), "person"


@pytest.mark.parametrize(
    ("source", "change", "message"),
    [
        (HOG, lambda meta, arrays: meta.update(version=3), "upgrade"),
        (HOG, lambda meta, arrays: meta.update(format="other"), "other file"),
        (HOG, lambda meta, arrays: meta["scan"].update(stride=0), "stride"),
        (HOG, lambda meta, arrays: meta["scorers"][0]["hog"].update(bins=4), "do not fit"),
        (HOG, lambda meta, arrays: arrays.update(weights0=arrays["weights0"] * np.nan), "finite"),
        (HOG, lambda meta, arrays: arrays.update(weights0=np.array([None], object)), "pickle"),
        (CASCADE, lambda meta, arrays: meta["scan"].update(value_ranges=[[5, 5]]), "below its high"),
        (CASCADE, lambda meta, arrays: meta["scorers"][0].update(cells=[3, 3]), "outside the window"),
        (CASCADE, lambda meta, arrays: meta["scorers"][0].update(output=1), "output"),
        (CASCADE, lambda meta, arrays: meta["scorers"][0].update(mover=0), "move boxes"),
        (CASCADE, lambda meta, arrays: meta["scorers"][0]["planes"].update(cell=3), "cell"),
        (CASCADE, lambda meta, arrays: arrays.update(leaves0=arrays["leaves0"][1:]), "do not fit"),
        (CASCADE, lambda meta, arrays: arrays["stages0"].__setitem__((5, 2), 2), "later one"),
        (CASCADE, lambda meta, arrays: arrays["stages0"].__setitem__((-1, 0), 9999), "divide"),
    ],
)
def test_damaged_model_files_are_refused(tmp_path, source, change, message):
    sw.save(sw.load(source), path := tmp_path / "m.npz")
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
    with pytest.raises(sw.SlidewinError, match="kernel and cell"):
        sw.train(data, "cascade", kernel="rbf")


def test_the_command_line_trains_and_detection_imports_no_trainer(tmp_path, data):
    lines = ["image,xmin,ymin,xmax,ymax,label"]
    for index, (image, truth) in enumerate(zip(data.images, data.truths, strict=True)):
        Image.fromarray(image).save(tmp_path / f"{index}.png")
        lines += [f"{index}.png,{','.join(map(str, box))},{label}" for box, _, label in truth]
    (tmp_path / "labels.csv").write_text("\n".join(lines))

    def run(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "slidewin", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)

    said = run("train", "labels.csv", "-o", "out/m.npz", "--rounds", "1", "--prefer", "speed").stderr
    assert all(words in said for words in ("Stopped after 1 round", "by false alarms", "a window evaluates"))
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["m.npz"]
    done = run("detect", "0.png", "-m", "out/m.npz")
    assert done.stdout.startswith("0.png: 4 ring")
    assert "slidewin.training" not in done.stderr

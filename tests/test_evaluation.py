import contextlib
import io
import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import slidewin as sw
from slidewin.api.evaluating import evaluate
from slidewin.core.dataset import Dataset
from slidewin.evaluation.pictures import draw_evaluation
from slidewin.evaluation.summary import summarise

CLASSES = ("a", "b", "c")
FACE = [176, 65, 274, 163]


def squares(*places, scores=None, labels=None, side=10):
    return sw.Detections([[100 * x, 0, 100 * x + side, side] for x in places], scores, labels)


def labelled(*truths, **options):
    return Dataset([np.zeros((50, 900), np.uint8)] * len(truths), truths, **options)


def random_case(seed, images, most, grid):
    """Boxes on a grid and scores in tenths, so that overlaps, areas and scores tie."""
    rng = np.random.default_rng(seed)

    def boxes(count):
        corners = rng.integers(0, 60 + 3 * most, (count, 2)) // grid * grid
        sides = np.maximum(rng.choice([16, 32, 48, 96, 128], (count, 1)) + rng.integers(-8, 9, (count, 2)), grid)
        return np.hstack([corners, corners + sides // grid * grid]).astype(float)

    truths, ignored, found, areas = [], [], [], []
    for _ in range(images):
        count, crowds = most if images == 1 else rng.integers(0, most + 1), rng.integers(0, 3)
        truths.append(sw.Detections(boxes(count), labels=rng.choice(CLASSES, count, p=[0.7, 0.25, 0.05])))
        areas.append(np.prod(truths[-1].boxes[:, 2:] - truths[-1].boxes[:, :2], 1) * rng.choice([1, 0.5], count))
        ignored.append(sw.Detections(boxes(crowds), labels=rng.choice(CLASSES, crowds)))
        copied, extra = rng.integers(0, max(count, 1), 2 * count), rng.integers(1, most + 2)
        near = truths[-1].boxes[copied] + np.tile(rng.integers(-1, 2, (len(copied), 2)) * grid, 2)
        labels = [*truths[-1].labels[copied], *rng.choice(CLASSES, extra)]
        found.append(sw.Detections(np.vstack([near, boxes(extra)]), rng.integers(1, 11, len(labels)) / 10, labels))
    return labelled(*truths, ignored=ignored, areas=areas, classes=CLASSES), found


def coco_precision(dataset, found, ious):
    """pycocotools' precision by IoU, recall, class and size, with NaN where there are no objects."""

    def entry(image, box, label, **more):
        size = [box[2] - box[0], box[3] - box[1]]
        return {"image_id": image, "category_id": CLASSES.index(label), "bbox": [*box[:2], *size], **more}

    notes = []
    for image, (truth, areas, ignored) in enumerate(zip(dataset.truths, dataset.areas, dataset.ignored, strict=True)):
        notes += [entry(image, b, name, area=area, iscrowd=0) for (b, _, name), area in zip(truth, areas, strict=True)]
        notes += [entry(image, box, name, area=1, iscrowd=1) for box, _, name in ignored]
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = {
            "info": {},
            "images": [{"id": index} for index in range(len(dataset))],
            "categories": [{"id": index} for index in range(len(CLASSES))],
            "annotations": [note | {"id": index + 1} for index, note in enumerate(notes)],
        }
        coco.createIndex()
        listed = [entry(image, box, name, score=score) for image, each in enumerate(found) for box, score, name in each]
        twin = COCOeval(coco, coco.loadRes(listed), "bbox")
        twin.params.maxDets, twin.params.iouThrs = [10**6], np.array(ious)
        twin.evaluate()
        twin.accumulate()
    return np.where(twin.eval["precision"] < 0, np.nan, twin.eval["precision"])[..., 0]


def difference_from_coco(dataset, found, ious):
    twin = coco_precision(dataset, found, ious).mean(axis=1)
    result = evaluate(dict(enumerate(found)), dataset)
    parts = [result, *result.by_size.values()]
    ours = np.array([[[part.by_class[name].ap_at(iou) for part in parts] for name in CLASSES] for iou in ious])
    assert (np.isnan(ours) == np.isnan(twin)).all()
    if result.objects and len(ious) >= 10:
        means = [np.nanmean(twin[rows, :, 0]) for rows in (0, 5, slice(10))]
        assert [result.ap50, result.ap75, result.ap] == pytest.approx(means, abs=1e-4)
    return np.nan_to_num(np.abs(ours - twin)).max()


@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(0, 12), st.sampled_from([1, 4, 16]))
def test_ap_agrees_with_pycocotools(seed, images, most, grid):
    ious = [*np.linspace(0.5, 0.95, 10), 0.1, 0.3, 1]
    assert difference_from_coco(*random_case(seed, images, most, grid), ious) < 1e-4


def test_500_objects_in_an_image_are_not_capped():
    dataset, found = random_case(0, 1, 500, 4)
    assert difference_from_coco(dataset, found, [0.5]) < 1e-4
    perfect = evaluate({0: dataset.truths[0]}, dataset)
    assert (perfect.ap, perfect.true_detections) == (1, 500)


def test_no_detections_score_zero():
    result = evaluate({}, labelled(squares(0, 1)))
    assert (result.ap, result.recall, result.f1, result.log_average_miss_rate) == (0, 0, 0, 1)
    assert (result.best_threshold, result.count_bias) == (None, -2)


def test_backgrounds_alone_have_false_detections_and_no_ap():
    result = evaluate({0: squares(0, 1, labels=["a", "b"])}, labelled(sw.Detections()))
    assert math.isnan(result.ap50) and result.false_detections == 2
    assert json.loads(json.dumps(summarise(result), allow_nan=False))["ap50"] is None


@pytest.fixture
def worked():
    """By score: true, false, true, ignored, true, false. One of the four objects is never found."""
    dataset = labelled(squares(0, 1, 2), squares(0), ignored=[sw.Detections(), squares(5, side=40)])
    found = {0: squares(0, 7, 1, scores=[0.9, 0.8, 0.7]), 1: squares(5, 0, 8, scores=[0.6, 0.4, 0.2])}
    return evaluate(found, dataset, threshold=0.5)


def test_figures_of_a_worked_example(worked):
    assert worked.ap50 == pytest.approx((26 + 50 * 0.75) / 101)
    assert (worked.true_detections, worked.false_detections, worked.recall) == (2, 1, 0.5)
    assert (worked.precision, worked.f1) == pytest.approx((2 / 3, 4 / 7))
    assert (worked.best_f1, worked.best_threshold, worked.at(0.3).f1) == (0.75, 0.3, 0.75)
    assert [worked.rate_at(0), worked.rate_at(1), worked.rate_at(0.4, "image")] == [0.25, 0.75, 0.25]
    assert worked.log_average_miss_rate == pytest.approx((0.75**7 * 0.25**2) ** (1 / 9))
    assert (worked.count_errors.tolist(), worked.count_error, worked.count_bias) == ([0, -1], 0.5, -0.5)
    assert worked.misses() == [(0, [200, 0, 210, 10], "object", None), (1, [0, 0, 10, 10], "object", 0.4)]
    assert worked.false_alarms() == [(0, [700, 0, 710, 10], "object", 0.8)]
    assert summarise(worked)["curve"] == {"thresholds": [0.9, 0.7, 0.4], "true": [1, 2, 3], "false": [0, 1, 1]}
    with pytest.raises(sw.SlidewinError, match="only when a Scan"):
        worked.rate_at(1e-4, "window")


def test_equal_scores_are_one_point_of_the_curve():
    result = evaluate({0: squares(0, 5)}, labelled(squares(0)))
    assert (result.rate_at(0), result.rate_at(1)) == (0, 1)


def test_an_ignored_region_with_no_label_serves_every_class():
    dataset = labelled(squares(0, 1, labels=["a", "b"]), ignored=[squares(5, side=40)])
    assert evaluate({0: squares(5, 5, labels=["a", "b"])}, dataset).false_detections == 0


NAMES = ["x/a.jpg", "y/a.jpg", "y/b.jpg", "a.jpg/c.jpg"]


@pytest.mark.parametrize("key", [2, np.int64(2), "y/b.jpg", "b.jpg", "./y/b.jpg", r"C:\d\y\b.jpg", Path("/d/y/b.jpg")])
def test_names_of_an_image(key):
    assert evaluate({key: squares(2)}, labelled(*map(squares, range(4)), names=NAMES)).true_detections == 1


@pytest.mark.parametrize(
    ("results", "options", "message"),
    [
        ({"a.jpg": squares()}, {}, "could be any of the images x/a.jpg, y/a.jpg"),
        ({"z/b.jpg": squares()}, {}, "no image 'z/b.jpg'"),
        ({4: squares()}, {}, "no image 4"),
        ({2: squares(), "b.jpg": squares()}, {}, "both name"),
        ({2: [[0, 0, 1, 1]]}, {}, "is a list"),
        ({2: squares(0, 1, labels=["p", "q"])}, {}, "none in common"),
        ({}, {"iou": 50}, "iou=50"),
        ({}, {"zoom": 2}, "applies to a model"),
        ({}, {"classes": ["cat"]}, "no class 'cat'"),
    ],
)
def test_bad_results(results, options, message):
    with pytest.raises(sw.SlidewinError, match=message):
        evaluate(results, labelled(*map(squares, range(4)), names=NAMES), **options)


def test_class_names():
    dataset = labelled(squares(0, 1, labels=["Cat", "dog"]))
    found = {0: squares(0, 3, labels=["cAT", "bus"])}
    result = evaluate(found, dataset)
    assert {name: part.ap50 for name, part in result.by_class.items()} == {"Cat": 1, "dog": 0}
    assert (result.ap50, result.false_detections) == (0.5, 0)
    assert evaluate(found, dataset, classes="cat").ap50 == 1
    assert evaluate(found, dataset, classes="dog").ap50 == 0
    assert evaluate({0: squares(0, labels="face")}, labelled(squares(0, labels="head"))).ap50 == 1
    assert evaluate(found, labelled(squares(3, labels="coach")), classes="bus").ap50 == 1


def test_a_scan_runs_below_its_threshold_and_counts_windows():
    images = [np.zeros((10, 900), np.uint8) for _ in range(2)]
    images[0][:, :10], images[1][:, 100:110], images[1][:, 300:310] = 255, 51, 102
    scan = sw.Scan(sw.Crops(lambda crops: crops.mean(axis=(1, 2)) / 255, window=(10, 10)), stride=10)
    result = evaluate(scan, Dataset(images, [squares(0), squares(1)]))
    assert (result.threshold, result.recall, result.windows) == (0.5, 0.5, 180)
    assert result.curve.false_per_window.tolist() == [0, 1 / 180, 1 / 180]
    assert (result.rate_at(0.005, "window"), result.rate_at(0.006, "window")) == (0.5, 1)
    assert evaluate(scan, result.dataset, threshold=0.1, stride=20).windows == 90


def test_a_function_is_a_model():
    result = evaluate(lambda tile: squares(1, scores=[0.005], labels="x"), labelled(squares(1)), tile=1000)
    assert (result.ap, result.recall, result.windows) == (1, 1, None)


@pytest.mark.filterwarnings("error")
def test_pictures_take_names_as_text(tmp_path):
    labels = [r"$\bad{$", "_猫\x1b"]
    dataset = labelled(squares(0, 20, labels=labels), names=["$^$.jpg"])
    draw_evaluation(evaluate({0: squares(3, 4, labels=labels)}, dataset), tmp_path)
    assert len([Image.open(path).close() for path in tmp_path.iterdir()]) == 5


@pytest.fixture
def run(command_line, portrait_path):
    """Runs the command line in a folder that has `a.jpg`, and its face and a missed object in `labels.csv`."""
    Path("a.jpg").write_bytes(portrait_path.read_bytes())
    rows = ["image,label,xmin,ymin,xmax,ymax", f"a.jpg,head,{','.join(map(str, FACE))}", "a.jpg,head,0,400,20,420"]
    Path("labels.csv").write_text("\n".join(rows))
    return command_line


def test_eval_of_a_model_and_of_its_saved_results(run, face_xml):
    status, out, _ = run("eval", "labels.csv", "-m", face_xml, "--threshold", 0.7, "-o", "model.json", "--draw", "d")
    assert status == 0
    assert out.splitlines()[1].split()[:3] == ["head", "2", "0.505"]
    assert out.splitlines()[1].split()[-4:] == ["1", "0", "1.000", "0.500"]
    assert Path("d/misses.png").exists()
    run("detect", "a.jpg", "-m", face_xml, "--threshold", 0.01, "-o", "found.csv")
    assert run("eval", "labels.csv", "--results", "found.csv", "--threshold", 0.7, "-o", "saved.json")[0] == 0
    model, saved = (json.loads(Path(name).read_text()) for name in ("model.json", "saved.json"))
    assert (model["format"], model["version"], model["ap50"]) == ("slidewin-evaluation", 1, pytest.approx(51 / 101))
    assert model["windows"] > 0 and saved["windows"] is None
    assert saved["ap50"] == model["ap50"] == evaluate("found.csv", "labels.csv").ap50


def test_coco_labels_with_ids_from_0_and_no_area(run):
    note = {"id": 0, "image_id": 0, "category_id": 0, "bbox": [10, 20, 30, 40]}
    tables = {"images": [{"id": 0, "file_name": "a.jpg"}], "categories": [{"id": 0, "name": "x"}]}
    Path("coco.json").write_text(json.dumps(tables | {"annotations": [note]}))
    Path("found.json").write_text(json.dumps([note | {"score": 0.9}]))
    assert evaluate("found.json", "coco.json").ap == 1
    assert run("eval", "coco.json", "--results", "found.json")[1].splitlines()[1].split()[:5] == [
        "x",
        "1",
        *["1.000"] * 3,
    ]


def test_tune_writes_settings_that_eval_and_detect_take(run, face_xml):
    status, out, _ = run(
        "tune", "labels.csv", "-m", face_xml, "-o", "s.json", "--zoom", 0.5, "--trials", 3, "--draw", "t.png"
    )
    assert status == 0 and "the limit of 3 trials" in out and Path("t.png").exists()
    assert "F1:                      0.667" in run("eval", "labels.csv", "-m", face_xml, "--settings", "s.json")[1]
    assert "a.jpg: 1 face" in run("detect", "a.jpg", "-m", face_xml, "--settings", "s.json")[1]
    assert "nothing" in run("detect", "a.jpg", "-m", face_xml, "--settings", "s.json", "--zoom", 0.1)[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "either -m MODEL or --results"),
        (("--results", "r.json", "-o", "r.json"), "would overwrite"),
        (("--results", "labels.csv", "-o", "r.txt"), "ends in .json"),
        (("--results", "labels.csv", "--draw", "a.jpg"), "needs a folder"),
    ],
)
def test_bad_options(run, arguments, message):
    status, out, err = run("eval", "labels.csv", *arguments)
    assert (status, out) == (1, "") and message in err


def test_the_command_line_starts_without_heavy_imports():
    code = "import sys, slidewin.cli; assert not {'numpy', 'matplotlib'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)

"""The cascade's features, rules and structures together; extending; and export to OpenCV."""

import dataclasses
import itertools
import math

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw
from scenes import scenes

import slidewin as sw
from slidewin import opencv
from slidewin.models.forest import ALL, FAILED, KEEP
from slidewin.training import preferences
from slidewin.training.boosting import RULES, Booster
from slidewin.training.families import FAMILIES
from slidewin.training.pools import Pool
from slidewin.training.soft import Pruning
from slidewin.training.stages import Builder, Targets
from slidewin.training.trees import Grower, Search
from slidewin.training.variants import STRUCTURES


@pytest.fixture(autouse=True)
def _small_budgets(monkeypatch):
    monkeypatch.setattr(preferences, "_TREES", (64, 64))
    monkeypatch.setattr(preferences, "_NEGATIVES", 1500)
    monkeypatch.setattr(preferences, "_POSITIVES", (500, 1000))


def booster_on(values, is_object, rule, outputs=None, depth=1):
    """Over windows of one cell, whose planes all hold `values`."""
    pool = Pool.of(("channels",), 1, 2, (2, 2))
    table = np.zeros((pool.row_bytes, -(-len(is_object) // 32) * 32), np.int8)
    table[:, : len(is_object)] = values
    table[pool.places(np.array([(0, x, y, 0) for x in (0, 1) for y in (0, 1)]))] = 0
    outputs = np.zeros(len(is_object), np.int32) if outputs is None else outputs
    grower = Grower(table, outputs, pool, Search(depth, 4096, 64, 64, 8), np.random.default_rng(0))
    return Booster(grower, np.array(is_object), RULES[rule], rate=1)


# Four objects and four backgrounds. The low side has one object and three backgrounds, and the high side the rest.
VALUES, IS_OBJECT = np.tile([0, 0, 0, 0, 90, 90, 90, 90], 4), np.tile([1, 0, 0, 0, 1, 1, 1, 0], 4) > 0
HALF_LOG_3 = math.log(3) / 2


@pytest.mark.parametrize(
    ("rule", "first", "second"),
    [
        ("discrete", HALF_LOG_3, 0),  # The error is 1/4, and after reweighting 1/2.
        ("real", HALF_LOG_3, 0),  # The odds are 3 to 1, and after reweighting even.
        ("gentle", 0.5, (3 / math.e - 1) / (3 / math.e + 1)),  # (3 - 1) / (3 + 1); then weights of e^-1/2 and e^1/2.
        ("logit", 0.5, (0.75 - 0.731) / (2 * 0.731 * 0.269)),  # Newton's steps from p = 1/2, and from p = 0.731.
    ],
)
def test_each_rule_on_a_case_worked_by_hand(rule, first, second):
    booster = booster_on(VALUES, IS_OBJECT, rule)
    booster.begin(np.ones(32))
    for total in (first, first + second):
        booster.add_tree()
        np.testing.assert_allclose(booster.sums * booster.unit, np.where(VALUES, total, -total), atol=0.012)


def test_vector_boosting_shares_the_split_and_not_the_leaves():
    values, outputs = np.tile(VALUES, 2), np.repeat(np.int32([0, 1]), 32)
    booster = booster_on(values, np.append(IS_OBJECT, VALUES == 0), "vector", outputs)
    booster.begin(np.ones(64))
    assert booster.add_tree().leaves.shape == (2, 2)
    np.testing.assert_allclose(
        booster.sums * booster.unit, np.where(values, 1, -1) * np.array([0.5, -1])[outputs], atol=0.015
    )


@pytest.mark.parametrize("structure", STRUCTURES[1:])
def test_stages_on_overlapping_classes(structure):
    rng, is_object = np.random.default_rng(0), np.arange(24_000) < 8000
    booster = booster_on(rng.normal(50 + 3 * is_object, 10, (44, 24_000)), is_object, "gentle", depth=2)
    builder = Builder(
        booster, np.ones(24_000), ~is_object, is_object & False, Pruning(0.01, 1), Targets(0.98, 0.6), bool
    )
    stages = builder.forest(structure, 400).stages
    assert len(stages) > 3
    assert (
        ((stages[1:, KEEP] > 0) & (stages[1:, KEEP] < ALL)).all()
        if structure == "nested"
        else not stages[:, KEEP].any()
    )
    assert (stages[:, FAILED] > 0).sum() == (2 if structure == "tree" else 0)


# Each family once, with the rules and structures in turn, and then everything together.
RULES_AND_STRUCTURES = [*itertools.product(list(RULES)[:4], STRUCTURES), ("vector", "soft")]
FEATURES = [*FAMILIES, "LBP, haar", ["hog", "gabor"], ",".join(FAMILIES)]


@pytest.mark.parametrize(("features", "others"), list(zip(FEATURES, RULES_AND_STRUCTURES, strict=True)))
def test_the_options_combine(tmp_path, features, others):
    model = sw.train(scenes(2, 0), features=features, boosting=others[0], structure=others[1], rounds=0)
    sw.save(model, tmp_path / "m.npz")
    assert sw.evaluate(tmp_path / "m.npz", scenes(3, 1)).ap50 > 0.8


def test_classes_share_one_forest_when_saved_too(tmp_path):
    sw.save(sw.train(scenes(6, 0, labels=("ring", "cross")), boosting="vector", rounds=1), tmp_path / "m.npz")
    first, second = sw.load(tmp_path / "m.npz").scorers
    assert first.forest is second.forest
    assert sw.evaluate(tmp_path / "m.npz", scenes(4, 1, labels=("ring", "cross"))).f1 > 0.9


def arrows(angles, seed):
    rng, images = np.random.default_rng(seed), []
    for angle in angles:
        picture = Image.new("L", (120, 120))
        ImageDraw.Draw(picture).line([60, 78, 60, 42, 48, 56, 60, 42, 72, 56], fill=120, width=4)
        images.append((np.asarray(picture.rotate(angle)) + rng.normal(70, 12, (120, 120))).astype(np.uint8))
    return sw.Dataset(images, [sw.Detections([[40, 40, 80, 80]])] * len(images))


def test_turned_objects():
    model = sw.train(arrows([0] * 6, 0), turn=60, boosting="vector", rounds=1)
    assert len(model.scorers) == 4
    assert sw.evaluate(model, arrows([-58, -30, 0, 40, 58], 1)).f1 == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": "haar,sift"}, "sift.*not known"),
        ({"features": ""}, "not known"),
        ({"boosting": "vector", "structure": "tree"}, "needs the structure soft"),
        ({"stage_hit": 0.99}, "no stages"),
        ({"method": "hog", "features": "lbp"}, "for cascade"),
        ({"extend": "face", "features": "lbp"}, "keeps its"),
        ({"extend": "haarcascade_eye.xml"}, "only a cascade that slidewin trained"),
    ],
)
def test_what_is_refused_before_training(options, message):
    with pytest.raises(sw.SlidewinError, match=message):
        sw.train(scenes(1, 0), **options)


@pytest.mark.parametrize("structure", ["tree", "soft"])
def test_extending_mends_the_errors_that_it_is_shown(tmp_path, structure):
    model, shown = sw.train(scenes(4, 0), structure=structure, rounds=1), scenes(2, 3, labels=("ring", "ring", "cross"))
    # Now the crosses count too, and one ring in each image does not.
    truths = [
        sw.Detections(np.delete(each.boxes, each.labels.tolist().index("ring"), 0), labels="ring")
        for each in shown.truths
    ]
    shown = sw.Dataset(shown.images, truths)
    before = sw.evaluate(model, shown)
    assert (before.recall < 1, before.false_detections) == (True, 2)
    sw.save(sw.train(shown, extend=model), tmp_path / "m.npz")
    assert sw.evaluate(tmp_path / "m.npz", shown).f1 == 1
    assert sw.evaluate(tmp_path / "m.npz", scenes(6, 5)).ap50 > 0.9


def test_false_alarms_alone_are_enough_to_extend_with(portrait_path, portrait):
    model, suit = dataclasses.replace(sw.load("face"), threshold=0.03), sw.read_image(portrait_path)[220:]
    assert len(sw.detect(model, suit))
    mended = sw.train(sw.Dataset([suit], [sw.Detections()]), extend=model)
    assert not len(sw.detect(mended, suit))
    assert sw.detect(mended, portrait).scores[0] == sw.detect(model, portrait).scores[0]


@pytest.mark.parametrize("features", ["haar", "lbp", "haar-tilted,haar-disjoint,haar-asymmetric,haar-weighted"])
def test_opencv_runs_an_exported_cascade(command_line, features):
    data, image = scenes(3, 0), scenes(1, 1).images[0]
    model = sw.train(
        sw.Dataset([np.dstack([each, each, each // 2]) for each in data.images], data.truths),
        features=features,
        structure="classic",
        rounds=1,
    )
    sw.save(model, "m.npz")
    assert command_line("export", "m.npz", "-o", "c.xml")[0] == 0
    boxes = cv2.CascadeClassifier("c.xml").detectMultiScale(image, 1.1, 1)
    assert len(boxes) >= 4
    np.testing.assert_array_equal(boxes, opencv.CascadeClassifier("c.xml").detectMultiScale(image, 1.1, 1))

    small, level = (
        np.asarray(Image.fromarray(image).resize((116, 116))),
        {"stride": 2, "zoom": 1, "max_size": 24, "padding": 0},
    )
    ours = dataclasses.replace(model, first_scales=None, **level).windows(small, 0).boxes
    theirs = dataclasses.replace(sw.load("c.xml"), **level).windows(small, 0).boxes
    assert len(ours)
    assert len(set(map(tuple, ours)) ^ set(map(tuple, theirs))) <= len(ours) / 20


def test_each_class_gets_a_file(tmp_path):
    model = sw.train(scenes(3, 0, labels=("ring", "../x")), features="lbp", structure="classic", rounds=0)
    assert sorted(path.name for path in sw.export(model, tmp_path / "c.xml")) == ["c-_x.xml", "c-ring.xml"]


def test_what_cannot_be_exported_says_what_can(command_line):
    status, _, said = command_line("export", "face", "-o", "c.xml")
    assert status == 1
    assert "cannot express its features or its stages; train it with --structure classic" in said

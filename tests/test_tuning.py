import json

import numpy as np
import pytest

import slidewin as sw
from slidewin.api.evaluating import evaluate
from slidewin.api.tuning import tune
from slidewin.core.dataset import Dataset
from slidewin.io.settings import read_settings, write_settings


def spots(side):
    """Bright squares, and a dimmer one that is not an object."""
    image = np.zeros((96, 128), np.uint8)
    corners = [(11, 13), (62, 21), (37, 59)]
    for x, y in corners:
        image[y : y + side, x : x + side] = 255
    image[60 : 60 + side, 90 : 90 + side] = 150
    return Dataset([image], [sw.Detections([[x, y, x + side, y + side] for x, y in corners])])


def contrast(crops):
    """How much brighter the middle 16 pixels of 24 are than the rest, at most 0.4."""
    middle = crops[:, 4:20, 4:20].sum(axis=(1, 2), dtype=float)
    return 0.4 * (middle / 256 - (crops.sum(axis=(1, 2)) - middle) / 320).clip(0) / 255


SCAN = sw.Scan(sw.Crops(contrast, window=(24, 24)), margin=4, stride=2)


def test_it_finds_the_zoom_and_the_threshold(tmp_path):
    dataset = spots(8)
    tuned = tune(SCAN, dataset)
    assert (tuned.trials[0].ap, tuned.best.ap, tuned.evaluation.f1) == (0, 1, 1)
    assert tuned.settings["zoom"] >= 1.4 and tuned.settings["threshold"] < 0.4
    write_settings(tuned.settings, tmp_path / "s.json")
    settings = read_settings(tmp_path / "s.json")
    assert settings == tuned.settings
    assert len(sw.detect(SCAN, dataset.images[0], **settings)) == 3
    sw.set_threads(1)
    assert tune(SCAN, dataset).settings == settings


def test_every_trial_has_the_ap_that_evaluate_gives():
    dataset = spots(20)
    tuned = tune(SCAN, dataset, iou=0.8)
    assert {"nms-ios", "average"} <= {trial.settings.get("merge") for trial in tuned.trials}
    for trial in tuned.trials:
        assert trial.ap == evaluate(SCAN, dataset, **trial.settings).ap_at(0.8)


def test_of_equally_accurate_settings_it_takes_the_cheaper():
    tuned = tune(SCAN, spots(24))
    assert tuned.best.ap == tuned.trials[0].ap == 1
    assert tuned.best.work < tuned.trials[0].work / 2


def test_merges_share_one_scan():
    scored = []
    scan = sw.Scan(sw.Crops(lambda crops: scored.append(len(crops)) or contrast(crops), window=(24, 24)), margin=4)
    tuned = tune(scan, spots(16), zoom=1, stride=2, scale_step=1.2)
    assert len(tuned.trials) == 3 and tuned.settings["stride"] == 2
    assert sum(scored) == 3 * tuned.best.work  # To warm up, for the first trial, and for both other merges.


def test_a_model_with_a_least_size_has_that_searched():
    tuned = tune(sw.Scan(SCAN.scorer, margin=4, stride=2, min_size=16), spots(8))
    assert tuned.best.ap == 1 and tuned.settings["min_size"] < 16


def test_a_tiled_function():
    def large_blobs(tile):
        from scipy import ndimage

        parts = ndimage.find_objects(ndimage.label(tile[..., 0] > 200)[0])
        return sw.Detections([[x.start, y.start, x.stop, y.stop] for y, x in parts if x.stop - x.start >= 12])

    tuned = tune(large_blobs, spots(8))
    assert (tuned.trials[0].ap, tuned.best.ap) == (0, 1)
    assert tuned.settings == {"zoom": 2}


def test_limits():
    assert len(tune(SCAN, spots(8), trials=2).trials) == 2
    hurried = tune(SCAN, spots(8), minutes=0)
    assert (len(hurried.trials), hurried.stopped) == (1, "the time ran out")
    with pytest.raises(sw.SlidewinError, match="no labelled objects"):
        tune(SCAN, Dataset(spots(8).images, [sw.Detections()]))


def document(**changes):
    return json.dumps({"format": "slidewin-settings", "version": 1, "settings": {}} | changes)


def test_version_1_of_the_file(tmp_path):
    (tmp_path / "s.json").write_text(document(settings={"tile": [320, 200], "classes": ["a"], "zoom": None}))
    assert read_settings(tmp_path / "s.json") == {"tile": (320, 200), "classes": ["a"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (document()[:-5], "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("[]", "lacks"),
        (document(version=2), "upgrade slidewin"),
        (document(version="1"), "damaged"),
        (document(settings=[]), "damaged"),
        (document(zoom=2), "'zoom' is not known"),
        (document(settings={"zom": 2}), "'zom' is not known"),
        (document(settings={"stride": True}), "stride=True"),
        (document(settings={"zoom": 10**400}), "zoom="),
        (document(settings={"classes": 3}), "list of names"),
    ],
    ids=range(12),
)
def test_bad_files(tmp_path, text, message):
    (tmp_path / "s.json").write_text(text)
    with pytest.raises(sw.SlidewinError, match=f"s.json as settings: .*{message}"):
        read_settings(tmp_path / "s.json")

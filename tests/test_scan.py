import dataclasses
import multiprocessing
import threading
import time

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from random_cascades import windows_of

import slidewin as sw
from slidewin.core.threads import parallel_map


def bright_square(crops):
    """High where the middle 12×12 of a 20×20 crop is white and the rest is black."""
    wanted = np.pad(np.full((12, 12), 255), 4)
    return 1 - np.abs(crops - wanted).mean(axis=(1, 2)) / 255


def scene(*boxes):
    image = np.zeros((200, 260), np.uint8)
    for xmin, ymin, xmax, ymax in boxes:
        image[ymin:ymax, xmin:xmax] = 255
    return image


SQUARES = sw.Scan(sw.Crops(bright_square, (20, 20)), stride=1, scale_step=1.15, margin=4, threshold=0.9)


def test_window_counts_are_known_beforehand():
    seen = []
    scorer = sw.Crops(lambda crops: seen.append(len(crops)) or np.zeros(len(crops)), (20, 40))
    scan = sw.Scan(scorer, stride=2, scale_step=1.25)
    counts = [level.windows for level in scan.levels((384, 256))]
    assert counts == [19947, 11952, 7182, 4094, 2277, 1242, 574, 248, 46]
    assert len(sw.detect(scan, np.zeros((256, 384), np.uint8))) == 0
    assert sum(seen) == sum(counts)


@given(
    size=st.tuples(st.integers(1, 60), st.integers(1, 330)),
    window=st.tuples(st.integers(1, 12), st.integers(1, 12)),
    stride=st.integers(2, 9),
    padding=st.tuples(st.integers(0, 5), st.integers(0, 5)),
    zoom=st.sampled_from([0.6, 1, 1.7]),
    colour=st.booleans(),
    threads=st.integers(1, 5),
)
def test_each_window_is_the_crop_at_its_box(size, window, stride, padding, zoom, colour, threads):
    sw.set_threads(threads)
    rng = np.random.default_rng(size)
    image = rng.integers(0, 256, (*size[::-1], 3 if colour else 1), dtype=np.uint8)
    weights = rng.integers(0, 99, (*window[::-1], image.shape[2]))
    scorer = sw.Crops(lambda crops: crops.reshape(len(crops), -1) @ weights.ravel(), window)
    raw = []
    scan = sw.Scan(
        scorer, stride=stride, padding=padding, zoom=zoom, scale_step=1000, merge=lambda d: raw.append(d) or d
    )
    sw.detect(scan, image, 0)

    expected = []
    for level in scan.levels(size):
        planes = [
            np.pad(naive.resize(plane, level.size), [[p] for p in padding[::-1]], "edge")
            for plane in image.transpose(2, 0, 1)
        ]
        scores = sum(
            (windows_of(plane, window, stride) * weights[..., i]).sum((2, 3)) for i, plane in enumerate(planes)
        )
        for (row, column), score in np.ndenumerate(scores):
            corner = np.array([column, row]) * stride - padding
            expected.append([-score, *(np.array([corner, corner + window]) * size / level.size).ravel()])
    expected = np.reshape(sorted(expected, key=lambda row: row[0]), (-1, 5))
    np.testing.assert_allclose(np.column_stack([-raw[0].scores, raw[0].boxes]), expected)


def test_finds_objects_of_any_size_without_their_margin():
    boxes = [[20, 30, 32, 42], [60, 20, 92, 52], [140, 80, 204, 144]]
    np.testing.assert_allclose(sorted(sw.detect(SQUARES, scene(*boxes)).boxes.tolist()), boxes, atol=3)


def test_smallest_and_largest_object():
    image = scene([20, 30, 26, 36], [60, 20, 92, 52], [140, 80, 204, 144])

    def sides(**settings):
        return sorted(box[2] - box[0] for box, _, _ in sw.detect(SQUARES, image, **settings))

    assert sides() == pytest.approx([32, 64], rel=0.1)
    assert sides(min_size=6) == sides(zoom=2) == pytest.approx([6, 32, 64], rel=0.1)
    assert sides(min_size=50) == pytest.approx([64], rel=0.1)
    assert sides(min_size=(32, 32), max_size=32) == pytest.approx([32], rel=0.1)


def test_padding_finds_an_object_at_the_border():
    image = scene([1, 50, 13, 62])
    assert len(sw.detect(SQUARES, image, 0.95)) == 0
    assert sw.detect(SQUARES, image, 0.95, padding=4).boxes.tolist() == [[1, 50, 13, 62]]


def test_several_shapes_share_a_pyramid():
    def bar(crops):
        return 1 - np.abs(crops - np.pad(np.full(np.subtract(crops.shape[1:], 8), 255), 4)).mean(axis=(1, 2)) / 255

    scan = sw.Scan(
        [sw.Crops(bar, (40, 14), "wide"), sw.Crops(bar, (14, 40), "tall")], stride=2, margin=4, threshold=0.99
    )
    image = scene([20, 190, 52, 196], [250, 20, 256, 52])
    assert list(sw.detect(scan, image)) == [([20, 190, 52, 196], 1, "wide"), ([250, 20, 256, 52], 1, "tall")]
    assert sw.detect(scan, image, classes=["TALL"]).labels.tolist() == ["tall"]


@pytest.mark.parametrize("size", [(77, 101), (16, 193), (1, 1), (64, 128)])
def test_images_that_barely_hold_a_window_or_do_not(size, face_model):
    scan = sw.Scan(sw.Crops(lambda crops: np.ones(len(crops)), (64, 128)))
    image = np.zeros((*size[::-1], 3), np.uint8)
    assert len(sw.detect(scan, image)) == (size == (64, 128))
    assert sw.detect(face_model, image).boxes.shape == (0, 4)


def test_a_function_is_never_entered_twice_at_once():
    sw.set_threads(4)
    inside = threading.Lock()

    def score(crops):
        assert inside.acquire(blocking=False)
        time.sleep(0.001)
        inside.release()
        return np.zeros(len(crops))

    assert len(sw.detect(sw.Scan(sw.Crops(score, (8, 8)), stride=8), np.zeros((600, 600), np.uint8))) == 0


def test_a_scorer_may_itself_detect(face_model, portrait):
    def score(crops):
        sw.detect(face_model, portrait, min_size=24, max_size=24)
        return bright_square(crops)

    image = scene([20, 30, 32, 42], [140, 80, 204, 144])
    assert sw.detect(dataclasses.replace(SQUARES, scorer=sw.Crops(score, (20, 20))), image) == sw.detect(SQUARES, image)


@pytest.mark.parametrize(
    "settings",
    [
        {"stride": 0},
        {"stride": 1.5},
        {"scale_step": 1},
        {"margin": 10},
        {"padding": -1},
        {"merge": "best"},
        {"min_size": 50, "max_size": 20},
        {"zoom": 1000},
        {"threshold": float("nan")},
        {"colour": 1},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(sw.SlidewinError, match=next(iter(settings))):
        sw.detect(SQUARES, scene(), **settings)


def test_a_true_face_outranks_false_alarms(face_model, portrait_path):
    found = sw.detect(face_model, portrait_path, 0.01)
    assert naive.overlap(found.boxes[0], [175, 70, 270, 165]) > 0.7
    assert 1 > found.scores[0] > face_model.threshold > found.scores[-1] > 0
    assert found.labels[0] == "face"


def test_the_result_does_not_depend_on_the_threads(face_model, portrait_path):
    results = []
    for threads in (1, 2, 7):
        sw.set_threads(threads)
        results.append(sw.detect(face_model, portrait_path, 0.01, merge="none"))
    assert len(results[0]) > 10
    assert results[0] == results[1] == results[2]


def test_the_pool_nests_and_passes_errors_on():
    sw.set_threads(3)
    assert parallel_map(lambda n: sum(parallel_map(abs, range(n))), range(20)) == [n * (n - 1) // 2 for n in range(20)]
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda n: 1 / (n - 7), range(20))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_models_and_results_cross_to_a_forked_process(face_model, portrait):
    expected = sw.detect(face_model, portrait)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(sw.detect, (face_model, portrait)).get(timeout=120) == expected

import sys

import cv2
import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import slidewin as sw
from slidewin import opencv
from slidewin.features.hog import Hog
from slidewin.models.hog_svm import GATE, HogSvm, Rbf

pairs = st.tuples(st.integers(1, 3), st.integers(1, 3))


@st.composite
def shapes(draw):
    cell, cells, stride, blocks = (np.array(draw(pairs)) for _ in range(4))
    block = (cell + 1) * cells
    sizes = (tuple(each.tolist()) for each in (block + 2 * stride * (blocks - 1), block, 2 * stride, cell + 1))
    return Hog(*sizes, draw(st.sampled_from([4, 9, 18])), draw(st.booleans()), draw(st.booleans()))


@given(hog=shapes(), bands=st.sampled_from([1, 3]))
def test_descriptor_equals_its_twin(hog, bands):
    crop = np.random.default_rng(0).integers(0, 256, (bands, hog.window[1] + 2, hog.window[0] + 2), dtype=np.uint8)
    np.testing.assert_allclose(hog.describe(crop), naive.hog(crop, hog), atol=2e-3)


@given(
    hog=shapes(), stride=st.integers(1, 7), rbf=st.booleans(), size=st.tuples(st.integers(30, 90), st.integers(30, 50))
)
def test_a_scanned_score_is_that_of_the_crop(hog, stride, rbf, size):
    rng = np.random.default_rng(size)
    image, weights = rng.integers(0, 256, size[::-1], dtype=np.uint8), rng.normal(0, 1, hog.length).astype(np.float32)
    machine = Rbf(rng.random((3, hog.length)).astype(np.float16) / 4, np.float32([1, -2, 3]), 0.5, 0.3) if rbf else None
    scorer = HogSvm(hog, weights, 0.25, rbf=machine)
    found = sw.detect(sw.Scan(scorer, stride=stride, scale_step=1000, merge="none"), image, -1e9)
    scores = {tuple(box[:2]): score for box, score, _ in found}
    windows = np.lib.stride_tricks.sliding_window_view(image, scorer.window[::-1])[::stride, ::stride]
    for row, column in rng.integers(windows.shape[:2], size=(20, 2)):
        descriptor = hog.describe(windows[row, column][None])
        expected = descriptor @ weights + 0.25
        if rbf:
            kernel = np.exp(-0.3 * ((machine.vectors.astype(float) - descriptor) ** 2).sum(axis=1))
            expected = kernel @ machine.weights + 0.5 if expected >= GATE else None
        assert scores.get((column * stride, row * stride)) == pytest.approx(expected, abs=1e-4)


def assert_close(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        assert type(a) is type(b)
        assert (np.shape(a), np.asarray(a).dtype) == (np.shape(b), np.asarray(b).dtype)
        np.testing.assert_allclose(a, b, atol=2e-3)


@pytest.fixture(scope="module")
def pair():
    both = opencv.HOGDescriptor(), cv2.HOGDescriptor()
    for hog in both:
        hog.setSVMDetector(opencv.HOGDescriptor_getDefaultPeopleDetector())
    return both


@pytest.mark.parametrize(
    "arguments",
    [
        (),
        ((32, 24), (8, 8), (4, 4), (4, 4), 9),
        ((36, 36), (18, 12), (6, 12), (6, 12), 12, 1, 3.0, 0, 0.3, True, 64, True),
    ],
)
@pytest.mark.parametrize(
    "options",
    [{}, {"winStride": (16, 12), "padding": (6, 0)}, {"padding": (8, 8), "locations": [(3, 5), (-8, 0), (900, 0)]}],
)
@pytest.mark.parametrize("bands", [1, [2, 1, 0]])
def test_compute_equals_opencvs(portrait, arguments, options, bands):
    image = np.ascontiguousarray(portrait[:150, 100:200, bands])
    assert_close(*([kind(*arguments).compute(image, **options)] for kind in (opencv.HOGDescriptor, cv2.HOGDescriptor)))


@pytest.mark.parametrize("stride", [None, (4, 4), (16, 8)])
@pytest.mark.parametrize("padding", [None, (13, 32)])
@pytest.mark.parametrize("grouping", [(0, False), (2, False), (0.1, True)])
def test_detection_equals_opencvs(pair, portrait, stride, padding, grouping):
    image, threshold = np.ascontiguousarray(portrait[::-1, :, ::-1]), 0 if grouping[1] else -1
    assert_close(*(hog.detect(image, -1.5, stride, padding) for hog in pair))
    assert_close(*(hog.detectMultiScale(image, threshold, stride, padding, 1.1, *grouping) for hog in pair))


def test_mean_shift_and_search_locations_on_people(pair, shared):
    image = cv2.imread(str(shared / "data" / "people" / "test" / "images" / "FudanPed00001.jpg"))
    ours, theirs = (
        hog.detectMultiScale(image, padding=(32, 32), groupThreshold=0, useMeanshiftGrouping=True) for hog in pair
    )
    assert len(theirs[0])
    assert_close(ours, theirs)
    assert_close(*(hog.detect(image, -9, searchLocations=[(5, 7), (100, 30), (5000, 0)]) for hog in pair))


@pytest.mark.parametrize("size", [(77, 101), (16, 193), (1, 1), (0, 0)])
def test_images_smaller_than_the_window(pair, size):
    image = np.zeros(size[::-1], np.uint8)
    assert pair[0].detectMultiScale(image, padding=(8, 8)) == pair[0].detect(image) == ((), ())


def test_opencvs_weights_are_never_faked(monkeypatch):
    theirs, ours = opencv.HOGDescriptor_getDefaultPeopleDetector(), opencv.people_detector()
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert 0.3 < np.corrcoef(ours[:-1], theirs[:-1])[0, 1] < 0.99
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(sw.SlidewinError, match=r"people_detector\(\)"):
        opencv.HOGDescriptor_getDefaultPeopleDetector()


def test_bad_arguments(portrait):
    with pytest.raises(sw.SlidewinError, match="3780"):
        opencv.HOGDescriptor().setSVMDetector(np.zeros(5))
    with pytest.raises(sw.SlidewinError, match="setSVMDetector"):
        opencv.HOGDescriptor().detectMultiScale(portrait)
    with pytest.raises(sw.SlidewinError, match="fill"):
        opencv.HOGDescriptor((60, 128), (16, 16), (8, 8), (8, 8), 9)

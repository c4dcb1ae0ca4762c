import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from random_cascades import make_stages, texture, to_xml

import slidewin as sw
from slidewin import opencv

STOCK = sorted(path.name for path in Path(cv2.data.haarcascades).glob("*.xml"))


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, tuple):
        for a, b in zip(ours, theirs, strict=True):
            assert_same(a, b)
    else:
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5)


def assert_parity(path, images):
    ours, theirs = opencv.CascadeClassifier(path), cv2.CascadeClassifier(str(path))
    assert ours.getOriginalWindowSize() == theirs.getOriginalWindowSize()
    assert ours.getFeatureType() == theirs.getFeatureType()
    for image in images:
        options = {"minNeighbors": 0, "outputRejectLevels": True}
        assert_same(ours.detectMultiScale3(image, **options), theirs.detectMultiScale3(image, **options))
        assert_same(ours.detectMultiScale2(image, 1.2, 1), theirs.detectMultiScale2(image, 1.2, 1))


@pytest.fixture(scope="module")
def pair(face_xml):
    return opencv.CascadeClassifier(str(face_xml)), cv2.CascadeClassifier(str(face_xml))


@pytest.mark.parametrize("name", STOCK)
def test_stock_cascades(stock, name, portrait):
    assert_parity(stock / name, [portrait[..., ::-1]])


def test_lbp_old_format_and_trees_with_nan_leaves(shared):
    folder = shared / "data" / "opencv-regression" / "cascadeandhog"
    images = [cv2.imread(str(folder / "images" / name), 0) for name in ("audrybt1.png", "karen-and-rob.png")]
    paths = [*(shared / "data" / "cascades").glob("*/*.xml"), *(folder / "cascades").iterdir()]
    assert len(paths) == 15
    for path in paths:
        assert_parity(path, images)


@pytest.mark.parametrize("kind", ["haar", "tilted", "lbp"])
@pytest.mark.parametrize("window", [(14, 20), (66, 58)])
def test_random_cascades(tmp_path, kind, window):
    rng = np.random.default_rng(3)
    image = texture(rng, 150, 110)
    (tmp_path / "c.xml").write_text(to_xml(window, make_stages(rng, image, window, kind, 3, [4, 5, 6, 7])))
    assert_parity(tmp_path / "c.xml", [image])


@given(
    size=st.tuples(st.integers(1, 150), st.integers(1, 150)),
    step=st.sampled_from([1.05, 1.1, 1.26, 2, 3.5, 1e6]),
    neighbours=st.integers(-1, 4),
    smallest=st.tuples(st.integers(0, 130), st.integers(0, 130)),
    largest=st.sampled_from([(0, 0), (0, 30), (50, 50), (64, 200), (5, 5)]),
    bands=st.sampled_from([[1], [2, 1, 0], [2, 1, 0, 0]]),
)
def test_any_arguments(pair, portrait, size, step, neighbours, smallest, largest, bands):
    image = portrait[10::2, 60::2][: size[1], : size[0], bands]
    arguments = image, step, neighbours, opencv.CASCADE_SCALE_IMAGE, smallest, largest
    assert_same(*(classifier.detectMultiScale(*arguments) for classifier in pair))
    assert_same(*(classifier.detectMultiScale3(*arguments, True) for classifier in pair))


def test_sums_that_overflow_32_bits(pair, portrait):
    image = np.full((3000, 3000), 255, np.uint8)
    image[-300:, -380:] = portrait[..., 1]
    ours, theirs = (classifier.detectMultiScale(image, 1.3, 0) for classifier in pair)
    assert len(ours) > 3
    assert_same(ours, theirs)


@given(
    rects=st.lists(st.tuples(*[st.integers(-10, 40)] * 2, *[st.integers(0, 60)] * 2), max_size=120),
    threshold=st.integers(-1, 3),
    eps=st.sampled_from([0, 0.1, 0.2, 0.5, 2]),
)
def test_group_rectangles(rects, threshold, eps):
    assert_same(opencv.groupRectangles(rects, threshold, eps), cv2.groupRectangles(rects, threshold, eps))


def test_one_classifier_in_eight_threads(pair, portrait):
    images = [portrait[: 150 + 9 * index, : 380 - 7 * index] for index in range(16)]
    with ThreadPoolExecutor(8) as pool:
        assert_same(tuple(pool.map(pair[0].detectMultiScale, images)), tuple(map(pair[1].detectMultiScale, images)))


def test_a_missing_file_gives_an_empty_classifier_that_says_why(portrait, face_xml):
    classifier = opencv.CascadeClassifier("nowhere.xml")
    assert classifier.empty()
    with pytest.raises(opencv.error, match=r"nowhere\.xml"):
        classifier.detectMultiScale(portrait)
    assert classifier.load(face_xml)
    assert not classifier.empty()
    assert classifier.detectMultiScale(portrait[:0]) == ()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": None}, "imread"),
        ({"image": np.zeros((40, 40))}, "uint8"),
        ({"image": np.zeros((40, 40, 2), np.uint8)}, "BGR"),
        ({"scaleFactor": 1}, "above 1"),
        ({"scaleFactor": 1 + 1e-9}, "levels"),
        ({"minSize": (1, 2, 3)}, "minSize"),
        ({"minNeighbors": 2.5}, "minNeighbors"),
    ],
)
def test_bad_arguments(pair, portrait, change, message):
    with pytest.raises(sw.SlidewinError, match=message):
        pair[0].detectMultiScale(**{"image": portrait} | change)


def test_flags_and_stock_folder_without_importing_cv2():
    code = "import sys, slidewin.opencv as cv; print(cv.data.haarcascades, 'cv2' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == f"{cv2.data.haarcascades} False"
    assert all(getattr(opencv, name) == getattr(cv2, name) for name in dir(cv2) if name.startswith("CASCADE_"))


def test_says_where_to_get_the_stock_cascades(monkeypatch):
    monkeypatch.setattr("slidewin.io.stock._candidates", list)
    with pytest.raises(sw.SlidewinError, match="pip install"):
        _ = opencv.data.haarcascades

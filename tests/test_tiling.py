import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import slidewin as sw
from slidewin.detection.tiles import region_grid


def painted(size, boxes):
    """Up to three rectangles, each in a band of its own, so that none hides another."""
    image = np.zeros((*size[::-1], 3), np.uint8)
    for band, (xmin, ymin, xmax, ymax) in enumerate(boxes):
        image[ymin:ymax, xmin:xmax, band] = 255
    return image


def perfect(tile):
    """The visible part of each painted rectangle."""
    masks = (tile[..., band] > 127 for band in range(3))
    spans = [(np.flatnonzero(mask.any(axis=0)), np.flatnonzero(mask.any(axis=1))) for mask in masks]
    return sw.Detections([[xs[0], ys[0], xs[-1] + 1, ys[-1] + 1] for xs, ys in spans if len(xs)])


def assert_exact(size, boxes, **options):
    found = sw.detect(perfect, painted(size, boxes), **{"tile": 640} | options)
    assert sorted(found.boxes.tolist()) == sorted(boxes)


def test_the_articles_layout():
    grid = sw.tile_grid((3232, 2424), 640, 0.2)
    assert grid.xs == (0, 432, 864, 1296, 1728, 2160, 2592)
    assert grid.ys == (0, 446, 892, 1338, 1784)
    assert len(grid.boxes) == 35


@given(size=st.tuples(st.integers(1, 9000), st.integers(1, 900)), tile=st.integers(50, 700), overlap=st.floats(0, 0.8))
def test_tiles_are_even_and_fewest_and_overlap_enough(size, tile, overlap):
    grid = sw.tile_grid(size, tile, overlap)
    steps = np.diff(grid.xs)
    assert (grid.xs[0], grid.xs[-1] + grid.tile[0]) == (0, size[0])
    if len(steps):
        assert np.ptp(steps) <= 1
        assert tile - steps.max() >= overlap * tile - 1e-6
        assert len(steps) == 1 or (size[0] - tile) / (len(steps) - 1) > tile - overlap * tile - 1


@given(size=st.tuples(st.integers(1, 30_000), st.integers(1, 30_000)), shared=st.integers(0, 500))
def test_regions_are_bounded_and_cover_the_image(size, shared):
    grid = region_grid(size, 2_500_000, (shared, shared), 32)
    assert grid.tile[0] * grid.tile[1] <= 2_500_000
    assert grid.least_overlap >= shared
    assert grid.boxes[-1, 2:].tolist() == list(size)


def test_an_object_moved_across_a_seam():
    for x in range(285, 720):
        assert_exact((1700, 640), [[x, 100, x + 60, 160]], coarse=x % 8 == 0)


@pytest.mark.parametrize(
    ("size", "boxes"),
    [
        ((1700, 640), [[100, 100, 1500, 200]]),
        ((1700, 1100), [[330, 430, 680, 670]]),
        ((1700, 640), [[100, 100, 200, 200], [140, 100, 240, 200]]),
        ((1700, 640), [[300, 100, 900, 500], [600, 200, 660, 260]]),
        ((1700, 640), [[0, 0, 50, 50], [1650, 300, 1700, 640]]),
        ((1700, 1500), [[0, 0, 1700, 1500], [100, 100, 1380, 1380], [600, 600, 620, 620]]),
        ((1, 1), [[0, 0, 1, 1]]),
        ((100, 80), [[60, 50, 100, 80]]),
        ((641, 640), [[600, 10, 641, 50], [0, 100, 641, 140]]),
    ],
    ids=["long", "corner", "neighbours", "nested", "border", "huge", "1x1", "100x80", "641x640"],
)
@pytest.mark.parametrize("overlap", [None, 0, 0.5])
def test_ordinary_cases(size, boxes, overlap):
    assert_exact(size, boxes, overlap=overlap)


def test_abutting_tiles_are_stitched():
    assert_exact((1280, 1280), [[600, 600, 700, 700], [100, 620, 1200, 660]], overlap=0)


@pytest.mark.parametrize("size", [(1, 1), (100, 80), (641, 640)])
def test_a_function_gets_whole_tiles_and_its_boxes_stay_inside(size):
    def whole_tile(tile):
        assert (tile.shape, tile.dtype, tile.flags.writeable) == ((640, 640, 3), np.uint8, True)
        return sw.Detections([[-5, -5, 650, 650]])

    assert sw.detect(whole_tile, np.zeros(size[::-1], np.uint8), tile=640).boxes.tolist() == [[0, 0, *size]]


class Places:
    """Stands in for the pixels."""

    def __init__(self, planes):
        self.size = planes.shape[:0:-1]

    def read(self, level_size, box, blend):
        return np.divide(level_size, self.size), box


class Seer:
    """A perfect network for any number of boxes, to the pixel of each level."""

    threshold, classes, alignment, iou, batch, concurrent, blends = 0, (), None, None, 3, True, True

    def __init__(self, truth, tile):
        self.truth, self.input_size = truth, (tile, tile)

    def run(self, pictures, threshold, threads):
        return [
            self.truth.with_boxes(np.rint(self.truth.boxes * np.tile(zoom, 2)) - box[:2] * 2).clipped(
                (box[2] - box[0], box[3] - box[1])
            )
            for zoom, box in pictures
        ]


@settings(max_examples=400)
@given(
    seed=st.integers(0, 10**6),
    tile=st.sampled_from([200, 640]),
    count=st.integers(1, 30),
    overlap=st.sampled_from([0.1, 0.2, 0.5]),
    equal_scores=st.booleans(),
)
def test_random_scenes_come_out_exactly(monkeypatch, seed, tile, count, overlap, equal_scores):
    monkeypatch.setattr("slidewin.detection.tiling.ArraySource", Places)
    rng = np.random.default_rng(seed)
    size = rng.integers(2 * tile + 10, 4 * tile, 2)
    sides = np.exp(rng.uniform(np.log(20), np.log(2 * tile), (count, 2))).astype(int)
    corners = rng.integers(size - sides)
    for inner in range(1, count, 3):
        sides[inner] = rng.integers(20, sides[inner - 1] + 1)
        corners[inner] = corners[inner - 1] + rng.integers(sides[inner - 1] - sides[inner] + 1)
    boxes = np.hstack([corners, corners + sides])
    truth = sw.Detections(
        boxes, None if equal_scores else rng.uniform(0.3, 1, count), rng.choice(["a", "a", "b"], count)
    )
    found = sw.detect(sw.Tiling(Seer(truth, tile), overlap=overlap), np.zeros(size[::-1], np.uint8))
    assert sorted(found) == sorted(truth)


@settings(max_examples=40)
@given(seed=st.integers(0, 10**6))
def test_random_painted_scenes_come_out_exactly(seed):
    rng = np.random.default_rng(seed)
    sides = np.exp(rng.uniform(np.log(20), np.log(400), (3, 2))).astype(int)
    corners = rng.integers((700, 500) - sides)
    assert_exact((700, 500), np.hstack([corners, corners + sides]).tolist(), tile=200)


def test_a_function_sees_only_colours_that_the_image_has():
    def by_value(tile):
        assert set(np.unique(tile)) <= {0, 255}
        return perfect(tile)

    assert len(sw.detect(by_value, painted((1701, 903), [[101, 103, 1500, 207]]))) == 1


def test_the_parts_of_an_irregular_shape_are_joined():
    image = painted((1700, 640), [[100, 100, 1500, 140]]) | painted((1700, 640), [[100, 100, 200, 600]])
    assert sw.detect(perfect, image, coarse=False).boxes.tolist() == [[100, 100, 1500, 600]]


def test_a_coarse_pass_adds_only_what_tiles_cannot_see():
    def sees_only_shrunken(tile):
        return perfect(tile) if not tile[-1].any() else sw.Detections()

    boxes = [[100, 100, 160, 160], [300, 300, 1300, 500], [310, 30, 700, 90]]
    image = painted((1700, 640), boxes) | 1
    found = sw.detect(sees_only_shrunken, image, tile=640)
    np.testing.assert_allclose(sorted(found.boxes.tolist()), boxes[1:], atol=3)


def test_plain_nms_with_the_edge_filter():
    boxes = [[600, 100, 660, 160], [100, 300, 300, 500], [150, 350, 200, 400]]
    assert_exact((1700, 640), boxes, merge="nms", coarse=False)
    counts = [len(sw.detect(perfect, painted((1700, 640), boxes), merge=m, coarse=False)) for m in ("nms-ios", "none")]
    assert counts == [2, 4]


def test_a_colour_sensitive_function_gets_rgb_from_every_form(tmp_path):
    def red(tile):
        return perfect(tile * np.uint8([1, 0, 0]))

    image = painted((900, 700), [[10, 10, 90, 90], [100, 100, 150, 150], [600, 600, 690, 690]])
    Image.fromarray(image).save(tmp_path / "a.png")
    for form in (tmp_path / "a.png", Image.fromarray(image), image):
        assert sw.detect(red, form, tile=(640, 320)).boxes.tolist() == [[10, 10, 90, 90]]


def test_a_function_is_never_entered_from_two_threads():
    inside, calls = threading.Lock(), itertools.count()

    def function(tile):
        assert inside.acquire(blocking=False)
        time.sleep(0.001)
        next(calls)
        inside.release()
        return sw.Detections()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: sw.detect(function, np.zeros((100, 100)), tile=64), range(8)))
    assert next(calls) == 8 * 5


def test_coverage_picture():
    model = sw.load(perfect)
    picture = np.asarray(sw.draw_coverage(np.zeros((1100, 1100), np.uint8), model.tiles((1100, 1100))))
    once, twice, four = (tuple(picture[y, x]) for x, y in ((10, 10), (550, 10), (550, 550)))
    assert len({once, twice, four}) == 3
    assert tuple(picture[550, 1000]) == twice


@pytest.mark.parametrize(
    "options",
    [{"tile": 0}, {"tile": 10**6}, {"overlap": 128}, {"zoom": "big"}, {"zoom": -1}, {"merge": "vote"}, {"stride": 2}],
)
def test_bad_settings_are_named(options):
    with pytest.raises(sw.SlidewinError, match=next(iter(options))):
        sw.detect(perfect, np.zeros((9, 9)), **options)


def test_a_function_must_return_detections():
    with pytest.raises(sw.SlidewinError, match="gave list"):
        sw.detect(lambda _: [], np.zeros((9, 9)))

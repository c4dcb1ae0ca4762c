import cv2
import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import slidewin as sw
from slidewin.detection.box_tree import build_tree
from slidewin.detection.merging import METHODS


@st.composite
def detections(draw):
    """Boxes of very different sizes, with ties, repeats and empty ones, near or far from the origin."""
    rng, count = (
        np.random.default_rng(draw(st.integers(0, 999))),
        draw(st.sampled_from([0, 1, 2, 16, 17, 90, 280])),
    )
    corners = rng.integers(0, draw(st.sampled_from([5, 60, 400])), (count, 2)) + draw(st.sampled_from([0, -30, 10**9]))
    sizes = np.exp(rng.uniform(-0.3, 5, (count, 1)) + rng.normal(0, 0.3, (count, 2))).astype(int)
    return sw.Detections(
        np.hstack([corners, corners + sizes]), rng.integers(1, 40, count) / 40, rng.choice(["a", "b"], count)
    )


def assert_groups(merged, found, groups, weights=None):
    weights = np.ones(len(found)) if weights is None else weights
    expected = [np.average(found.boxes[group], axis=0, weights=weights[group]) for group in groups]
    np.testing.assert_allclose(merged.boxes, np.reshape(expected, (-1, 4)), rtol=1e-12, atol=1e-9)
    assert [row[1:] for row in merged] == [row[1:] for row in found[[group[0] for group in groups]]]


@given(found=detections(), limit=st.sampled_from([0, 0.3, 0.5, 1]), ios=st.booleans(), per_class=st.booleans())
def test_nms_and_averaging(found, limit, ios, per_class):
    groups = naive.greedy_groups(found.boxes.tolist(), found.labels if per_class else [0] * len(found), limit, ios)
    options = {"ios" if ios else "iou": limit, "per_class": per_class}
    assert sw.nms(found, **options) == found[[group[0] for group in groups]]
    assert_groups(sw.average(found, **options), found, groups, found.scores)


@given(found=detections(), min_count=st.integers(1, 3))
def test_overlap_grouping(found, min_count):
    boxes, labels = found.boxes.tolist(), found.labels
    groups = naive.chains(len(found), lambda i, j: labels[i] == labels[j] and naive.overlap(boxes[i], boxes[j]) > 0)
    assert_groups(sw.group_overlapping(found, min_count), found, [g for g in groups if len(g) >= min_count])


def clustered(rng, objects):
    boxes = []
    for x, y, side, count in objects:
        centres, sides = (
            rng.normal((x, y), side / 25, (count, 2)),
            side * np.exp(rng.normal(0, 0.05, (count, 1))),
        )
        boxes.append(np.hstack([centres - sides / 2, centres + sides / 2]))
    return sw.Detections(np.vstack(boxes), rng.uniform(0.3, 1, sum(map(len, boxes))))


def test_similar_grouping_is_opencvs_unrounded():
    found = clustered(
        np.random.default_rng(0), [(100, 100, 120, 9), (90, 90, 30, 4), (300, 80, 50, 5), (300, 300, 50, 1)]
    )
    found = found.with_boxes(found.boxes.round())
    rects, _ = cv2.groupRectangles(
        np.hstack([found.boxes[:, :2], found.boxes[:, 2:] - found.boxes[:, :2]]).astype(int), 1
    )
    assert len(rects) == 2
    np.testing.assert_allclose(
        sw.group_similar(found).boxes, np.hstack([rects[:, :2], rects[:, :2] + rects[:, 2:]]), atol=1
    )


@given(seed=st.integers(0, 999))
def test_mean_shift_keeps_a_nested_object_apart(seed):
    found = clustered(np.random.default_rng(seed), [(100, 100, 120, 9), (100, 100, 30, 6), (300, 80, 50, 1)])
    modes = sw.mean_shift(found)
    assert len(modes) == 3
    for (xmin, ymin, xmax, ymax), score, _ in modes:
        expected = naive.mode(found.boxes, found.scores, found.scores.tolist().index(score))
        assert ((xmin + xmax) / 2, (ymin + ymax) / 2, xmax - xmin) == pytest.approx(expected, abs=0.05)


def test_votes_add_odds():
    boxes = [[0, 0, 30, 30], [3, 0, 33, 30], [0, 3, 30, 33], [5, 5, 15, 15], [50, 0, 80, 30]]
    voted = sw.vote(sw.Detections(boxes, [0.5] * 5))
    np.testing.assert_allclose(voted.boxes, [[1, 1, 31, 31], boxes[-1]])
    np.testing.assert_allclose(voted.scores, [0.75, 0.5])


@pytest.mark.parametrize("name", METHODS)
@given(found=detections())
def test_merging_adds_nothing(name, found):
    merged = METHODS[name](found)
    assert all(count <= found.counts()[label] for label, count in merged.counts().items())


@pytest.mark.parametrize("outlier", [0, 1e9])
def test_leaves_stay_small_among_a_few_huge_boxes(outlier):
    """A search visits the leaves that it touches, so their total area bounds its cost."""
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 10_000, (50_000, 2))
    boxes = np.hstack([corners, corners + 20])
    boxes[::1000, 2:] += 5000
    boxes[1] += outlier
    tree = build_tree(boxes)
    leaves = tree.bounds[: tree.leaf_count].clip(0, 10_000)
    sides = np.nanmax(leaves[:, 2:], axis=2) - np.nanmin(leaves[:, :2], axis=2)
    assert sides.prod(axis=1).sum() < 12 * 10_000**2


def test_bad_arguments():
    with pytest.raises(sw.SlidewinError, match="iou=50"):
        sw.nms(sw.Detections(), iou=50)
    with pytest.raises(sw.SlidewinError, match="choose one"):
        sw.nms(sw.Detections(), iou=0.5, ios=0.5)
    with pytest.raises(sw.SlidewinError, match="Detections"):
        sw.nms(np.zeros((3, 4)))

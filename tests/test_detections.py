import numpy as np
import pytest

import slidewin as sw

BOXES = [[0, 0, 1, 1], [0, 0, 2, 2], [0, 0, 3, 3]]


def test_sorted_by_falling_score_with_ties_in_order():
    found = sw.Detections(BOXES, [0.2, 0.9, 0.2], ["a", "b", "c"])
    assert list(found) == [(BOXES[1], 0.9, "b"), (BOXES[0], 0.2, "a"), (BOXES[2], 0.2, "c")]
    assert found[::-1].scores.tolist() == [0.9, 0.2, 0.2]
    assert found[0] == found[found.labels == "b"] == found.of_classes({"b"})


def test_immutable_and_independent_of_its_input():
    boxes = np.array(BOXES, float)
    found = sw.Detections(boxes)
    boxes += 1
    assert found.boxes.tolist() == BOXES
    for column in (found.boxes, found.scores, found.labels):
        with pytest.raises(ValueError, match="read-only"):
            column[0] = 0
    with pytest.raises(AttributeError):
        found.boxes = boxes


def test_valid_when_empty():
    for empty in (
        sw.Detections(),
        sw.Detections([], [], []),
        sw.Detections(BOXES)[[]],
        sw.Detections.concatenate([]),
    ):
        assert (empty.boxes.shape, empty.scores.shape, empty.labels.shape) == ((0, 4), (0,), (0,))
        assert empty.counts() == {}
        assert empty.clipped((5, 5)) == empty.of_classes({"a"}) == empty


def test_concatenating_joins_equal_labels():
    found = sw.Detections.concatenate([sw.Detections(BOXES, labels=["a", "b", "b"]), sw.Detections(BOXES, labels="a")])
    assert found.counts() == {"a": 4, "b": 2}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2, 3],), "shape"),
        (([[5, 5, 2, 2]],), "width and height"),
        (([[0, 0, np.nan, 1]],), "NaN"),
        ((BOXES, [1]), "one score"),
        ((BOXES, [1, 1, np.inf]), "infinity"),
        ((BOXES, None, ["a"]), "one label"),
        (("boxes",), "numbers"),
    ],
)
def test_bad_columns(arguments, message):
    with pytest.raises(sw.SlidewinError, match=message):
        sw.Detections(*arguments)

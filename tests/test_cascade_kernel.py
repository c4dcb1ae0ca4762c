import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_cascades import make_stages, texture, to_xml, windows_of

import slidewin as sw
from slidewin.io.cascade_xml import read_cascade
from slidewin.models.cascade_scorer import StageSums


def check_against_twin(folder, seed, size, window, kind, depth, lengths, stride, skip):
    rng = np.random.default_rng(seed)
    image = texture(rng, *size)
    stages = make_stages(rng, image, window, kind, depth, lengths)
    (folder / "c.xml").write_text(to_xml(window, stages))
    scorer = StageSums(read_cascade(folder / "c.xml"), "x", min_contrast=10.0, skip=skip)
    found = sw.detect(sw.Scan(scorer, stride=stride, max_size=window, merge="none"), image, -1e9)

    passed, sums = naive.cascade(windows_of(image, window, stride), stages, None if kind == "lbp" else 10, skip)
    expected = {(x * stride, y * stride): sums[y, x] for y, x in np.argwhere(passed).tolist()}
    assert len(found) == len(expected)
    assert {tuple(box[:2]): score for box, score, _ in found} == pytest.approx(expected, abs=1e-5)
    return len(found)


@settings(max_examples=40)
@given(
    seed=st.integers(0, 999),
    extra=st.tuples(st.integers(30, 300), st.integers(12, 25)),
    window=st.tuples(st.integers(9, 30), st.integers(9, 30)),
    kind=st.sampled_from(["haar", "tilted", "lbp"]),
    depth=st.integers(1, 4),
    lengths=st.lists(st.integers(1, 5), min_size=1, max_size=4),
    stride=st.sampled_from([1, 2, 3, 7]),
    skip=st.booleans(),
)
def test_equals_sums_over_pixels(tmp_path, seed, extra, window, kind, depth, lengths, stride, skip):
    size = window[0] + extra[0], window[1] + extra[1]
    check_against_twin(tmp_path, seed, size, window, kind, depth, lengths, stride, skip)


@pytest.mark.parametrize("kind", ["haar", "tilted", "lbp"])
@pytest.mark.parametrize("stride", [1, 2])
def test_long_stages_whose_survivors_are_packed(tmp_path, kind, stride):
    assert check_against_twin(tmp_path, 1, (300, 50), (12, 14), kind, 2, [2, 3, 20, 25, 30, 30], stride, True) > 0


@pytest.mark.parametrize(("kind", "window"), [("haar", (70, 240)), ("tilted", (130, 130)), ("lbp", (90, 230))])
def test_windows_too_large_for_16_bit_sums_and_offsets(tmp_path, kind, window):
    assert check_against_twin(tmp_path, 2, (window[0] + 40, window[1] + 14), window, kind, 2, [6, 6], 2, False) > 0

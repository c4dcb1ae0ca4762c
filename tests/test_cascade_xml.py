import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_cascades import make_stages, texture, to_xml

import slidewin as sw
from slidewin.core import limits

IMAGE = texture(np.random.default_rng(0), 60, 50)
VALID = {
    kind: to_xml((12, 12), make_stages(np.random.default_rng(1), IMAGE, (12, 12), kind, 3, [2, 2]))
    for kind in ("tilted", "lbp")
}
VALID["old"] = """<?xml version="1.0"?><!------ not well-formed ------>
<opencv_storage><x type_id="opencv-haar-classifier"><size>12 10</size><stages><_><trees><_>
<_><feature><rects><_>0 0 8 8 -1.</_><_>0 0 4 8 2.</_></rects><tilted>0</tilted></feature>
<threshold>0.01</threshold><left_val>-1</left_val><right_node>1</right_node></_>
<_><feature><rects><_>5 0 4 4 -1.</_><_>5 0 2 4 2.</_></rects><tilted>1</tilted></feature>
<threshold>0</threshold><left_val>1</left_val><right_val>-0.5</right_val></_>
</_></trees><stage_threshold>0</stage_threshold></_></stages></x></opencv_storage>"""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (VALID["lbp"][:700], "not complete XML"),
        ("<!DOCTYPE html><html></html>", "web page"),
        ('<!DOCTYPE x [<!ENTITY a "aaaa">]><opencv_storage>&a;</opencv_storage>', "document"),
        ("<annotation><object/></annotation>", "opencv_storage"),
        (VALID["lbp"].replace("LBP", "HOG"), "HOG"),
        (VALID["lbp"].replace("<width>12", "<width>4"), "outside the window"),
        (VALID["lbp"].replace("<width>12", "<width>100000"), "window is 100000"),
        (VALID["old"].replace("5 0 4 4", "3 0 4 4"), "outside the window"),
        (VALID["old"].replace("<right_node>1", "<right_node>2"), "outside its tree"),
        (VALID["old"].replace("<right_val>-0.5</right_val>", "<right_node>1</right_node>"), "later node"),
        (VALID["old"].replace("0.01", "1e99"), "finite"),
        (VALID["old"].replace("0.01", "abc"), "number"),
        ("<!--" * 100_000, "not complete XML"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files_are_refused_by_name(tmp_path, text, message):
    (tmp_path / "bad.xml").write_text(text)
    with pytest.raises(sw.SlidewinError, match=rf"bad\.xml.*{message}"):
        sw.load(tmp_path / "bad.xml")


def test_an_oversized_file_is_refused(tmp_path):
    with (tmp_path / "big.xml").open("wb") as file:
        file.truncate(limits.MAX_CASCADE_BYTES + 1)
    with pytest.raises(sw.SlidewinError, match="limit"):
        sw.load(tmp_path / "big.xml")


@pytest.mark.parametrize("kind", VALID)
def test_files_as_editors_save_them(tmp_path, kind):
    (tmp_path / "c.xml").write_text(VALID[kind])
    expected = sw.detect(tmp_path / "c.xml", IMAGE, 0)
    assert len(expected)
    for saved in (VALID[kind].replace("\n", "\r\n").encode("utf-8-sig"), b"\n" + VALID[kind].encode()):
        (tmp_path / "c.XML").write_bytes(saved)
        assert sw.detect(tmp_path / "c.XML", IMAGE, 0) == expected


@pytest.mark.filterwarnings("error")
@settings(max_examples=600)
@given(
    kind=st.sampled_from(sorted(VALID)),
    place=st.integers(0, 10**6),
    word=st.sampled_from(
        [
            "",
            "0",
            "1",
            "-1",
            "2",
            "13",
            "-9",
            "1.5",
            "4294967296",
            "3e38",
            "nan",
            ".Nan",
            "-inf",
            "1 1",
            "<_/>",
        ]
    ),
    pattern=st.sampled_from(
        [r"(?<=[> ])-?[\d.][\d.e-]*", r"<(\w+)>[^<]*</\1>", r"(?s)<(\w\w+)>.*?</\1>", r"(?<=s>)<_>.*?</_>"]
    ),
)
def test_a_damaged_file_is_refused_or_runs(tmp_path, kind, place, word, pattern):
    text = VALID[kind]
    spans = [match.span() for match in re.finditer(pattern, text)]
    start, stop = spans[place % len(spans)]
    (tmp_path / "c.xml").write_text(text[:start] + word + text[stop:])
    try:
        model = sw.load(tmp_path / "c.xml")
    except sw.SlidewinError as error:
        assert "c.xml" in str(error)
    else:
        assert sw.detect(model, IMAGE).boxes.max(initial=0) <= 60

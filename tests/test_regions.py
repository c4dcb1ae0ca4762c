import json

import numpy as np
import pytest
from PIL import Image

import slidewin as sw

FOUND = sw.Detections([[10, 10, 30, 30], [60, 10, 80, 30], [10, 60, 30, 80]], labels=["top left", "right", "below"])
IMAGE = np.zeros((100, 120), np.uint8)
CORNER = [[0, 0], [70, 0], [0, 70]]


def labels(**options):
    return sw.detect(lambda _: FOUND, IMAGE, **options).labels.tolist()


def mask(size, on, dtype=np.uint8):
    array = np.zeros(size[::-1], dtype)
    array[: size[1] // 2, : size[0] // 3] = on
    return array


@pytest.mark.parametrize(
    "region",
    [
        [0, 0, 40, 40],
        CORNER,
        np.array(CORNER),
        [CORNER, [100, 90, 110, 99]],
        "0,0,40,40",
        "(0, 0) (70, 0) (0, 70); 100,90,110,99",
        mask((120, 100), True, bool),
        mask((60, 50), 1),
        Image.fromarray(mask((240, 200), 255)),
    ],
    ids=lambda region: type(region).__name__,
)
def test_keep_and_leave_out(region):
    assert labels(region=region) == ["top left"]
    assert labels(exclude=region) == ["right", "below"]


@pytest.mark.parametrize(
    "content",
    [
        [CORNER],
        {"shapes": [{"label": "x", "shape_type": "polygon", "points": CORNER}]},
        {"shapes": [{"shape_type": "rectangle", "points": [[40, 40], [0, 0]]}]},
        {
            "features": [
                {
                    "geometry": {
                        "type": "Polygon",
                        "coordinates": [[[0, 0], [99, 0], [99, 40], [0, 40]], [[50, 5], [90, 5], [70, 35]]],
                    }
                }
            ]
        },
    ],
)
def test_json_files(tmp_path, content):
    (tmp_path / "r.JSON").write_text(json.dumps(content), "utf-8-sig")
    assert labels(region=tmp_path / "r.JSON") == ["top left"]


@pytest.mark.parametrize("form", ["white", "ones", "red", "black on clear"])
def test_mask_files(tmp_path, form):
    on, off = mask((120, 100), 1 if form == "ones" else 255), np.zeros((100, 120), np.uint8)
    Image.fromarray(
        {"red": np.dstack([on, off, off]), "black on clear": np.dstack([off, off, off, on])}.get(form, on)
    ).save(tmp_path / "m.png")
    assert labels(region=str(tmp_path / "m.png")) == ["top left"]


@pytest.mark.parametrize(
    ("region", "message"),
    [
        ("1,2,3", "three or more"),
        ([40, 40, 10, 10], "xmin"),
        ([], "no polygon"),
        ("0,0,0.5,0.5", "pixels"),
        ("gone.png", "gone"),
        (np.ones((50, 200), bool), "shape"),
    ],
)
def test_bad_regions(region, message):
    with pytest.raises(sw.SlidewinError, match=message):
        labels(region=region)

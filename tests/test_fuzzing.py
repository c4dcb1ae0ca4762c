"""Whatever is done to a file, reading it gives a result or a clear error: no crash, and no hang."""

import contextlib
import io
import json
import os
import re
import resource
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from media import UTM, write_photo, write_raster
from PIL import Image

import slidewin as sw
from slidewin.core import limits
from slidewin.io.labels import read_results
from slidewin.io.regions import read_region

EXAMPLES = int(os.environ.get("SLIDEWIN_FUZZ", 40))
ODD = [
    "",
    "-1",
    "0",
    "1e999",
    "NaN",
    "99999999999999999999",
    "2147483648",
    "65536",
    "0.5",
    "null",
    "[]",
    "{}",
    "true",
    '"',
    "\0",
    "é",
    "[[[[]]]]",
    '"a"',
    "<a>",
    "&x;",
    "*a",
    "-0.0",
]
RING = [[390001, 5819999], [390003, 5819999], [390003, 5819997]]
BOX = {"label": "a", "score": 0.5, "box": [1, 2, 30, 40]}
TEXTS = {
    "coco.json": {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "categories": [{"id": 1, "name": "a"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 2, 30, 40], "area": 9, "iscrowd": 0}],
    },
    "b.geojson": {
        "type": "FeatureCollection",
        "crs": {"properties": {"name": "EPSG:32633"}},
        "features": [{"properties": {"label": "a"}, "geometry": {"type": "Polygon", "coordinates": [RING]}}],
    },
    "a.xml": "<annotation><filename>a.jpg</filename><object><name>a</name><difficult>0</difficult><bndbox>"
    "<xmin>1</xmin><ymin>2</ymin><xmax>30</xmax><ymax>40</ymax></bndbox></object></annotation>",
    "dlib.xml": "<dataset><images><image file='a.jpg'><box top='1' left='2' width='30' height='40'/>"
    "</image></images></dataset>",
    "a.txt": "0 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.3 0.1 0.3 0.4\n",
    "data.yaml": "path: .\ntrain: [.]\nval: .\nnames: {0: a, 1: b}\n",
    "table.csv": 'image,label,xmin,ymin,xmax,ymax,frame\n"a.jpg",a,1,2,30,40,\n',
    "results.json": {"format": "slidewin-results", "version": 1, "images": [{"image": "a.jpg", "detections": [BOX]}]},
    "settings.json": {
        "format": "slidewin-settings",
        "version": 1,
        "settings": {"stride": 2, "min_size": [30, 30], "zoom": 1, "merge": "nms", "classes": ["face"]},
    },
}
TEXTS["region.geojson"] = TEXTS["b.geojson"]
READERS = {
    "results.json": read_results,
    "settings.json": lambda path: sw.detect("face", np.zeros((40, 40), np.uint8), **sw.read_settings(path)),
    "region.geojson": lambda path: sw.detect("face", path.with_name("b.tif"), region=path) or read_region(path),
}
edits = st.lists(
    st.tuples(st.floats(0, 1, exclude_max=True), st.integers(0, 3), st.sampled_from(ODD)), min_size=1, max_size=3
)


def mutated(text, changes, pattern=r'"[^"]*"|\[[^][]*\]|[\w.+-]+|\W'):
    """Tokens are replaced, dropped or doubled."""
    tokens = re.findall(pattern, text)
    values = [index for index, token in enumerate(tokens) if len(token) > 1 or token.isalnum()]
    for place, kind, odd in changes:
        index = values[int(place * len(values))] if kind else int(place * len(tokens))
        tokens[index] = tokens[index] * 2 if kind == 3 else odd
    return "".join(tokens)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    top = tmp_path_factory.mktemp("fuzz")
    write_photo(top / "a.jpg", np.zeros((50, 50), np.uint8))
    write_raster(top / "b.tif", np.ones((50, 50), np.uint8), UTM)
    (top / "a.txt").write_text(TEXTS["a.txt"])
    return top


@pytest.mark.parametrize("name", TEXTS)
@settings(max_examples=EXAMPLES)
@given(changes=edits)
def test_text_files(folder, name, changes):
    text, read = (
        TEXTS[name] if isinstance(TEXTS[name], str) else json.dumps(TEXTS[name]),
        READERS.get(name, sw.read_dataset),
    )
    (folder / name).write_text(text)
    assert read(folder / name) is not None
    (folder / name).write_text(mutated(text, changes))
    with contextlib.suppress(sw.SlidewinError):
        read(folder / name)
    (folder / name).write_text(text)


@pytest.mark.parametrize("name", ["haarcascade_license_plate_rus_16stages", "haarcascade_lefteye_2splits"])
@settings(max_examples=EXAMPLES // 2)
@given(changes=edits, reach=st.sampled_from([0.002, 1]))
def test_cascades(folder, stock, portrait, name, changes, reach):
    text = re.sub("<!--.*?-->", "", (stock / f"{name}.xml").read_text(), flags=re.DOTALL).partition("?>")[2]
    (folder / "c.xml").write_text(
        mutated(text, [(place * reach, 1, odd) for place, _, odd in changes], r"[^-\d]|-?[\d.e+-]*|.")
    )
    with contextlib.suppress(sw.SlidewinError):
        assert np.isfinite(sw.detect(folder / "c.xml", portrait[:90, :90], 0).boxes).all()


@pytest.mark.parametrize(
    "source",
    [Path(sw.__file__).with_name("built_in") / "person.npz", Path(__file__).with_name("rings-v1.npz")],
    ids=["boosted", "hog"],
)
@settings(max_examples=EXAMPLES)
@given(changes=edits, in_header=st.booleans())
def test_models(folder, portrait, source, changes, in_header):
    arrays = dict(np.load(source))
    if in_header:
        arrays["header"] = np.frombuffer(
            mutated(arrays["header"].tobytes().decode(), changes, r'"[^"]*"|[\w.+-]+|\W').encode(), np.uint8
        )
    for place, kind, odd in () if in_header else changes:
        array = arrays[name := sorted(arrays.keys() - {"header"})[int(place * 997) % (len(arrays) - 1)]]
        if kind == 0 or not array.size:
            arrays[name] = (
                array.ravel(),
                array.T,
                array.astype(np.float64),
                np.atleast_1d(array)[:-1],
                array.astype("S2"),
            )[len(odd) % 5]
        else:
            array.reshape(-1)[int(place * array.size)] = np.array([-1, 2**15 - 1, 2**31 - 1, 200][len(odd) % 4]).astype(
                array.dtype
            )
    np.savez(folder / "m.npz", **arrays)
    with contextlib.suppress(sw.SlidewinError):
        assert np.isfinite(sw.detect(folder / "m.npz", portrait[:140, :100], 0).scores).all()


@pytest.mark.parametrize("name", ["a.jpg", "b.tif"])
@settings(max_examples=EXAMPLES)
@given(changes=st.lists(st.tuples(st.integers(2, 400), st.sampled_from([0, 1, 3, 128, 255])), min_size=1, max_size=3))
def test_the_headers_of_images(folder, name, changes):
    content = bytearray((folder / name).read_bytes())
    for place, value in changes:
        content[place % len(content)] = value
    (path := folder / f"odd-{name}").write_bytes(content)
    with contextlib.suppress(sw.SlidewinError):
        assert len(list(sw.Survey(lambda tile: sw.Detections(), path, zoom="fit"))) == 1


def test_input_past_the_limits_is_refused_at_once(tmp_path, portrait_path):
    """In a process that may not have 2 GB of data, or half a minute of processor time."""
    for name, size in (
        ("big.xml", limits.MAX_LABEL_XML_BYTES),
        ("big.csv", limits.MAX_LABEL_BYTES),
        ("big.json", limits.MAX_LABEL_BYTES),
    ):
        with (tmp_path / name).open("w") as file:
            file.truncate(size + 1)
    with zipfile.ZipFile(tmp_path / "bomb.npz", "w") as archive:
        archive.writestr("header.npy", b"x")
        archive.filelist[0].file_size = 2**31 - 2
    Image.new("L", (8, 8)).save(photo := io.BytesIO(), "JPEG")
    (tmp_path / "vast.jpg").write_bytes(photo.getvalue().replace(b"\x08\x00\x08\x00\x08", b"\x08\xfd\xe8\xfd\xe8"))
    (tmp_path / "laughs.yaml").write_text(
        "a0: &a0 [x, x]\n"
        + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
        + "train: *a60\nnames: *a60"
    )
    script = f"""
import rasterio, slidewin as sw
layout = dict(tiled=True, sparse_ok=True, blockxsize=4096, blockysize=4096)
rasterio.open("vast.tif", "w", width=500_000, height=500_000, count=1, dtype="uint8", **layout).close()
photo = {str(portrait_path)!r}
for job in (
    *(lambda name=name: sw.read_dataset(name) for name in ("big.xml", "big.csv", "big.json", "laughs.yaml")),
    *(lambda name=name: sw.load(name) for name in ("big.xml", "bomb.npz")),
    *(lambda name=name: sw.detect("face", name) for name in ("vast.jpg", "vast.tif")),
    lambda: sw.detect("face", photo, zoom=900),
    lambda: sw.detect("face", photo, stride=10**6),
    lambda: sw.detect("face", photo, region="big.json"),
    lambda: sw.detect(len, photo, tile=16, zoom=100),
    lambda: sw.read_settings("big.json"),
    lambda: sw.report("big.json", "r.html"),
):
    try:
        print("accepted", job())
    except sw.SlidewinError as error:
        print("refused")
"""

    def capped():
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, preexec_fn=capped, env=env
    )
    assert done.stdout.split() == ["refused"] * 14, done.stderr

import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFile

from slidewin import Detections, SlidewinError, read_image
from slidewin.core import limits
from slidewin.io.coco_results import CocoIds
from slidewin.io.headers import read_header
from slidewin.io.labels import read_dataset, read_results
from slidewin.io.results import Result, write_results

BOX = [10, 20, 50, 60]
YOLO = "0 0.15 0.4 0.2 0.4\n"
CSV = "image,label,xmin,ymin,xmax,ymax\na.png,cat,10,20,50,60\n"
PIXELS = Image.new("L", (200, 100))


def make(folder, files):
    """Write text, JSON, or for None an image of 200×100."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            PIXELS.save(path)
        else:
            path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return folder


def voc(*objects, filename="a.png", extra=""):
    listed = "".join(
        f"<object><name>{name}</name><difficult>{hard}</difficult><bndbox><xmin>{box[0]}</xmin><ymin>{box[1]}</ymin>"
        f"<xmax>{box[2]}</xmax><ymax>{box[3]}</ymax></bndbox></object>\n"
        for name, box, hard in objects
    )
    return f"<annotation><filename>{filename}</filename>{extra}\n{listed}</annotation>"


def coco(name="a.png", **fields):
    annotation = {"image_id": 0, "category_id": 0, "bbox": [10, 20, 40, 40]} | fields
    images, categories = [{"id": 0, "file_name": name}], [{"id": 0, "name": "cat"}]
    return {"images": images, "annotations": [annotation], "categories": categories}


def contents(dataset):
    pairs = zip(dataset.names, dataset.truths, strict=True)
    return {name: [(label, np.round(box, 4).tolist()) for box, _, label in truth] for name, truth in pairs}


CAT = voc(("cat", BOX, 0))
DLIB = "<dataset><images><image file='a.png'><box left='10' top='20' width='40' height='40'>{}</box></image></images></dataset>"  # noqa: E501
SPLITS = {
    "images/train/a.png": None,
    "labels/train/a.txt": YOLO,
    "images/val/a.png": None,
    "labels/val/a.txt": "0 0.5 0.5 1 1",
    "classes.txt": "cat",
}
ROBOFLOW = {
    "train/images/a.png": None,
    "train/labels/a.txt": YOLO,
    "valid/images/b.png": None,
    "valid/labels/b.txt": "",
}
COCO_2017 = {
    "annotations/instances_train2017.json": coco(bbox=[0, 0, 1, 1]),
    "annotations/instances_val2017.json": coco(),
    "train2017/a.png": None,
    "val2017/a.png": None,
}
DEVKIT = {
    "Annotations/a.xml": CAT,
    "Annotations/b.xml": voc(filename="b.png"),
    "JPEGImages/a.png": None,
    "JPEGImages/b.png": None,
    "SegmentationClass/a.png": None,
    "ImageSets/Main/train.txt": "a\n",
    "ImageSets/Main/val.txt": "b\n",
}
PAIRS = {"Annotations/a.xml": CAT, "visible/a.png": None, "infrared/a.png": None}
CATS = {"classes.txt": "cat"}


@pytest.mark.parametrize(
    ("files", "given_path", "options", "image"),
    [
        ({"l.json": coco(), "a.png": None, "package.json": {"name": "x"}}, "", {}, "a.png"),
        ({"l.json": coco(), "images/a.png": None}, "l.json", {}, "images/a.png"),
        ({"l.json": coco("C:\\me\\a.PNG"), "pictures/a.png": None}, "", {}, "pictures/a.png"),
        (COCO_2017, "annotations/instances_val2017.json", {}, "val2017/a.png"),
        (COCO_2017, "", {"split": "val"}, "val2017/a.png"),
        ({"a.xml": CAT, "a.png": None, "unlabelled.png": None}, "", {}, "a.png"),
        ({"b.xml": CAT, "a.png": None, "b.png": None}, "b.xml", {}, "b.png"),
        ({"other.xml": CAT, "a.png": None}, "", {}, "a.png"),
        (DEVKIT, "", {"split": "train"}, "JPEGImages/a.png"),
        (PAIRS, "", {"images": "visible"}, "visible/a.png"),
        ({"l.xml": DLIB.format("<label>cat</label>"), "a.png": None}, "", {}, "a.png"),
        ({"l.xml": DLIB.format(""), "a.png": None}, "l.xml", {"label": "cat"}, "a.png"),
        ({"a.txt": YOLO, "a.png": None, "obj.names": "cat", "README.txt": "Hello"}, "", {}, "a.png"),
        ({"a.txt": YOLO, "a.png": None}, "a.txt", {"label": "cat"}, "a.png"),
        ({"labels/a.txt": YOLO, "images/a.png": None} | CATS, "", {}, "images/a.png"),
        ({"labels/a.txt": YOLO, "images/a.png": None} | CATS, "images", {}, "images/a.png"),
        ({"labels/a.txt": YOLO, "images/a.png": None} | CATS, "classes.txt", {}, "images/a.png"),
        ({"obj/a.txt": YOLO, "obj/a.png": None, "train.txt": "data/obj/a.png"} | CATS, "train.txt", {}, "obj/a.png"),
        (SPLITS, "", {"split": "train"}, "images/train/a.png"),
        (SPLITS, "images/train", {}, "images/train/a.png"),
        (
            SPLITS | {"data.yaml": "path: /elsewhere\ntrain: images/train\nval: images/val\nnames: {0: cat}"},
            *("", {}, "images/train/a.png"),
        ),
        (
            ROBOFLOW | {"data.yaml": "train: ../train/images\nval: ../valid/images\nnames: [cat]"},
            *("data.yaml", {}, "train/images/a.png"),
        ),
        (ROBOFLOW | {"data.yaml": "train: x\nnames: [cat]"}, "train", {}, "train/images/a.png"),
        ({"test.csv": CSV, "train/a.png": None, "test/a.png": None}, "test.csv", {}, "test/a.png"),
        ({"l.csv": CSV, "a.xml": CAT, "l.json": coco(), "a.png": None}, "", {}, "a.png"),
        ({"l.csv": CSV, "out.csv": "image,score,x,y,w,h\na.png,0.5,1,1,1,1", "a.png": None}, "", {}, "a.png"),
    ],
)
def test_layouts(tmp_path, files, given_path, options, image):
    dataset = read_dataset(make(tmp_path, files) / given_path, **options)
    assert list(contents(dataset).values()) == [[("cat", BOX)]]
    assert dataset.images == (tmp_path / image,)
    assert not dataset.crops


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (COCO_2017, r"instances_train2017.json.*instances_val2017.json.*split="),
        (SPLITS, r"labels/train.*labels/val.*split="),
        (ROBOFLOW, "train, valid.*split="),
        (DEVKIT, "train, val; choose one with split="),
        ({"test/l.csv": CSV, "test/a.png": None}, "subfolders: test"),
        (PAIRS, "infrared, .*visible.*images="),
        ({"l.csv": CSV, "l.json": coco(bbox=[1, 1, 5, 5]), "a.png": None}, r"disagree: .*l.json.*l.csv"),
        ({"a.png": None}, "no labels in .* crops"),
        ({"l.csv": CSV}, r"l.csv.*1 of 1 labelled images cannot be found.*a.png"),
        ({"l.csv": "image,x,y,w,h\nx/a.png,,,,\nx/b.png,,,,", "x/a.png": None, "y/b.png": None}, "found.*x/b.png"),
        ({"a.xml": CAT, "copy.xml": CAT, "a.png": None}, "a.xml and copy.xml both stand for"),
        ({"a.xml": CAT, "b.xml": "", "a.png": None}, "b.xml.*empty"),
        ({"a.xml": CAT[:-5], "a.png": None}, "a.xml.*not valid XML.*line 3"),
        ({"a.xml": voc(("cat", [9, 0, "x", 5], 0)), "a.png": None}, "a.xml.*line 2: xmax is 'x'"),
        ({"a.xml": '<!DOCTYPE annotation [<!ENTITY e "cat">]>' + CAT, "a.png": None}, "a.xml.*entity"),
        ({"a.txt": YOLO + "0 30 40 40 40", "a.png": None}, r"a.txt.*line 2: 30 .*pixels.*200×100"),
        ({"a.txt": YOLO + "0 0.5 0.5", "a.png": None}, "a.txt.*line 2 has 3 values"),
        ({"a.txt": YOLO + "1 .5 .5 .1 .1", "a.png": None} | CATS, "line 2: class 1 has no name"),
        ({"a.txt": YOLO, "b.txt": YOLO, "a.png": None}, "b.txt have no image"),
        ({"a.txt": YOLO, "a.png": None, "obj.names": "dog"} | CATS, "different class names"),
        ({"data.yaml": "train: nowhere\nnames: [cat]"}, "'nowhere' is not in"),
        ({"data.yaml": "train: images", "images/a.png": None}, "none of the images .* has a label file"),
        ({"l.json": coco(image_id=5), "a.png": None}, "annotation 1: image_id is 5"),
        ({"l.json": coco(category_id=5), "a.png": None}, "annotation 1: category_id is 5"),
        ({"l.json": coco(bbox=[1, 2, 3]), "a.png": None}, r"annotation 1: the box is \[1, 2, 3\]"),
        ({"l.json": coco(bbox=[1, 2, -3, 4]), "a.png": None}, "ends before it starts"),
        ({"l.json": '{"images": [', "a.png": None}, "l.json.*not valid JSON"),
        ({"l.csv": CSV + "a.png,cat,1,,3,4", "a.png": None}, "l.csv.*line 3: top is missing"),
        ({"l.csv": CSV + "a.png,cat,1,5,2,3,4", "a.png": None}, "line 3 has 7 cells"),
        ({"l.csv": CSV + 'a.png,cat,1,2,"1,234",4', "a.png": None}, "line 3: right is '1,234'.*two ways"),
        ({"l.csv": CSV + 'a.png,"cat,1,2,3,4\na.png,cat,1,2,3,4', "a.png": None}, "line 3.*quotation mark"),
        ({"l.csv": "image,x,y,w,h\na.png,.1,.1,.5,.5", "a.png": None}, "fractions"),
    ],
)
def test_ambiguous_and_bad_labels(tmp_path, files, message):
    with pytest.raises(SlidewinError, match=message):
        read_dataset(make(tmp_path, files))


def test_coco_fields(tmp_path):
    data = coco(bbox=[-5, 90, 40, 40], area=7)
    data["annotations"] += [coco(**extra)["annotations"][0] for extra in ({}, {"iscrowd": 1}, {"ignore": True})]
    data["images"].append({"id": 1, "file_name": "b.png"})
    data["categories"].insert(0, {"id": 9, "name": "dog"})
    dataset = read_dataset(make(tmp_path, {"l.json": data, "images/a.png": None, "images/b.png": None}))
    assert contents(dataset) == {"a.png": [("cat", [-5, 90, 35, 130]), ("cat", BOX)], "b.png": []}
    assert dataset.areas[0].tolist() == [7, 1600]
    assert dataset.ignored[0] == Detections([BOX, BOX], labels="cat")
    assert dataset.classes == ("dog", "cat")


def test_voc_fields(tmp_path):
    text = voc(
        ("cat", [0, 0.5, 9.25, 8], 0), ("dog", BOX, 1), ("", BOX, 0), filename="", extra=r"<path>C:\a.png</path>"
    )
    dataset = read_dataset(make(tmp_path, {"Annotations/x.xml": text, "JPEGImages/a.png": None}))
    assert contents(dataset) == {"JPEGImages/a.png": [("cat", [0, 0.5, 9.25, 8]), ("object", BOX)]}
    assert dataset.ignored[0] == Detections([BOX], labels="dog")


def test_dlib_ignore(tmp_path):
    dataset = read_dataset(make(tmp_path, {"l.xml": DLIB.replace("<box", "<box ignore='1'"), "a.png": None}))
    assert (dataset.truths[0], dataset.ignored[0]) == (Detections(), Detections([BOX]))


def test_yolo_fields(tmp_path):
    lines = "0 0.15 0.4 0.2 0.4 0.93\n\n2 0.5 0.5 1.002 1\r\n0 0.05 0.2 0.25 0.3 0.1 0.6"
    dataset = read_dataset(make(tmp_path, {"a.txt": lines, "b.txt": "", "a.png": None, "b.png": None, "c.png": None}))
    assert contents(dataset) == {"a.png": [("0", BOX), ("2", [0, 0, 200, 100]), ("0", BOX)], "b.png": [], "c.png": []}


def test_data_yaml_splits(tmp_path):
    make(tmp_path, SPLITS | {"data.yaml": "train: images/train\nval: [images/val]\ntest:\nnames: [cat]"})
    assert contents(read_dataset(tmp_path, split="valid")) == {"images/val/a.png": [("cat", [0, 0, 200, 100])]}
    with pytest.raises(SlidewinError, match="choose from train, val with"):
        read_dataset(tmp_path, split="test")


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_sizes_are_upright_and_need_no_decoding(tmp_path, monkeypatch, suffix, orientation):
    exif, path = Image.Exif(), tmp_path / f"a{suffix}"
    exif[274] = orientation
    PIXELS.save(path, exif=exif)
    expected = read_image(path).shape[1::-1]
    monkeypatch.setattr(ImageFile.ImageFile, "load", None)
    assert read_header(path).size == expected == ((100, 200) if orientation == 6 else (200, 100))


@pytest.mark.parametrize(
    "text",
    [
        "image,label,xmin,ymin,xmax,ymax\na.png,cat,10.5,20,50,60\nb.png,,,,,\n",
        "\ufeffImage;Label;XMin;YMin;XMax;YMax\r\n;;;;;\r\na.png;cat;10,5;20;50;60\r\n\r\nb.png\r\n",
        'My labels, May\n\nfile name\tclass\tx\ty\twidth\theight\na.png\t cat \t"10,5"\t20\t39,5\t40\nb.png',
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.png,200,100,cat,10.5,20,50,60\nb.png,200,100,,,,,",
        'name, label, cx, cy, w, h\n"a.png", "cat", 30.25, 40, 39.5, 40\nname, label, cx, cy, w, h\nb.png',
        "path,x0,y0,x1,y1,class\na.png,10.5,20,50,60,cat\nb.png,NA,NA,NA,NA,NA",
    ],
)
def test_csv_forms(tmp_path, text):
    dataset = read_dataset(make(tmp_path, {"l.csv": text, "a.png": None, "b.png": None}))
    assert contents(dataset) == {"a.png": [("cat", [10.5, 20, 50, 60])], "b.png": []}


@pytest.mark.parametrize(
    ("margin", "box"),
    [(0, [0, 0, 200, 100]), (5, [5, 5, 195, 95]), ((5, 8), [5, 8, 195, 92]), ((10, 20, 150, 40), BOX)],
)
def test_crops_and_backgrounds(tmp_path, margin, box):
    make(tmp_path, dict.fromkeys(["crops/cat/a.png", "crops/dog/a.png", "crops/none/a.png", "more/b.png"]))
    dataset = read_dataset(
        crops=tmp_path / "crops", backgrounds=[tmp_path / "crops/none", tmp_path / "more/b.png"], margin=margin
    )
    expected = {"cat/a.png": [("cat", box)], "dog/a.png": [("dog", box)], "none/a.png": [], "more/b.png": []}
    assert dataset.crops
    assert contents(dataset) == expected
    assert read_dataset(crops=tmp_path / "more").classes == ("object",)
    assert read_dataset(crops=tmp_path / "more", label="cat").classes == ("cat",)


def test_arguments(tmp_path, monkeypatch):
    monkeypatch.chdir(make(tmp_path, {"set/l.csv": CSV, "set/a.png": None, "empty/a.png": None}))
    assert contents(read_dataset("set", backgrounds="empty")) == {"a.png": [("cat", BOX)], "empty/a.png": []}
    for options, message in [
        ({}, "either"),
        ({"path": "set", "crops": "empty"}, "either"),
        ({"path": "nowhere"}, "no file or folder"),
        ({"path": 3}, "path is int"),
        ({"path": "set", "margin": 3}, "only to crops"),
        ({"path": "set", "split": "val"}, "no split 'val'"),
        ({"path": "set", "images": "nowhere"}, "no folder nowhere"),
        ({"path": "set", "backgrounds": "set"}, "cannot be a background"),
        ({"crops": "empty", "margin": 50}, "leaves nothing"),
        ({"crops": "empty", "margin": (1, 2, 3)}, "not usable"),
    ]:
        with pytest.raises(SlidewinError, match=message):
            read_dataset(**options)


@pytest.mark.parametrize(("name", "text"), [("l.csv", CSV), ("a.xml", CAT), ("a.txt", YOLO), ("l.json", coco())])
def test_size_limits(tmp_path, monkeypatch, name, text):
    for limit in ("MAX_LABEL_BYTES", "MAX_LABEL_XML_BYTES", "MAX_LABEL_TEXT_BYTES"):
        monkeypatch.setattr(limits, limit, 10)
    with pytest.raises(SlidewinError, match="larger than the limit"):
        read_dataset(make(tmp_path, {name: text, "a.png": None}))


def test_folders_are_not_listed_for_each_image(tmp_path, monkeypatch):
    make(tmp_path, {f"Annotations/{i}.xml": CAT for i in range(200)} | {f"photos/{i}.jpg": "x" for i in range(200)})
    calls = []
    for name in ("scandir", "listdir"):
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda path, real=real: calls.append(path) or real(path))
    assert len(read_dataset(tmp_path)) == 200
    assert len(calls) < 30


sides = st.integers(1, 49)
objects = st.tuples(st.sampled_from(["cat", "traffic light", "é"]), st.tuples(sides, sides, sides, sides))


@settings(max_examples=15)
@given(st.lists(st.lists(objects, max_size=4), min_size=1, max_size=3))
def test_every_format_gives_the_same(scenes):
    names = ["cat", "traffic light", "é"]
    truth = {f"{i}.png": [(n, [x, y, x + w, y + h]) for n, (x, y, w, h) in each] for i, each in enumerate(scenes)}
    rows = [(i, name, box) for i, each in enumerate(scenes) for name, box in each]
    as_coco = {
        "images": [{"id": i, "file_name": name} for i, name in enumerate(truth)],
        "annotations": [{"image_id": i, "category_id": names.index(name), "bbox": box} for i, name, box in rows],
        "categories": [{"id": i, "name": name} for i, name in enumerate(names)],
    }
    as_csv = ["image,label,x,y,w,h", *truth, *(f"{i}.png,{name},{str(box)[1:-1]}" for i, name, box in rows)]
    as_yolo, as_dlib = {"obj.names": "\n".join(names)}, ""
    for i, each in enumerate(scenes):
        lines = (
            f"{names.index(n)} {(x + w / 2) / 200} {(y + h / 2) / 100} {w / 200} {h / 100}" for n, (x, y, w, h) in each
        )
        as_yolo[f"{i}.txt"] = "\n".join(lines)
        tags = (
            f"<box left='{x}' top='{y}' width='{w}' height='{h}'><label>{n}</label></box>" for n, (x, y, w, h) in each
        )
        as_dlib += f"<image file='{i}.png'>{''.join(tags)}</image>"
    as_voc = {f"{image[:-4]}.xml": voc(*((name, box, 0) for name, box in each)) for image, each in truth.items()}
    forms = [
        {"l.json": as_coco},
        {"l.csv": "\n".join(as_csv)},
        {"l.xml": f"<dataset>{as_dlib}</dataset>"},
        as_voc,
        as_yolo,
    ]
    for files in forms:
        with tempfile.TemporaryDirectory() as folder:
            assert contents(read_dataset(make(Path(folder), files | dict.fromkeys(truth)))) == truth


@pytest.mark.parametrize("name", ["out.csv", "out.json"])
def test_own_results_come_back(tmp_path, name):
    dataset = read_dataset(make(tmp_path, {"l.csv": CSV, "a.png": None}))
    found = Detections([BOX, [-1.5, 0, 1234.25, 4], BOX], [0.25, 0.125, -0.5], ["=cat", "'dog", 'a;"b",c'])
    expected = {"-a.png": found, "some/b.png": found[:1]}
    write_results([Result(image, (200, 100), each) for image, each in expected.items()], tmp_path / name)
    assert read_results(tmp_path / name, dataset) == expected
    write_results([], tmp_path / name)
    assert read_results(tmp_path / name, dataset) == {}


def test_coco_results(tmp_path):
    labels = make(tmp_path / "set", {"l.json": coco("images/a.png"), "images/a.png": None})
    dataset, found, out = read_dataset(labels), Detections([BOX], [0.5], "cat"), tmp_path / "out.coco.json"
    with out.open("w") as file:
        CocoIds(["cat"], labels / "l.json").write([Result("x/a.png", (200, 100), found)], file)
    assert (
        read_results(out, dataset, labels) == read_results(out, dataset, labels / "l.json") == {"images/a.png": found}
    )
    with pytest.raises(SlidewinError, match="need a COCO label file"):
        read_results(out, dataset)
    with out.open("w") as file:
        CocoIds(["cat"]).write([Result("x/a.png", (200, 100), found)], file)
    assert read_results(out, dataset) == {"images/a.png": found}
    with pytest.raises(SlidewinError, match=r"result 1: image_id is 'a'.*--coco-ids"):
        read_results(out, dataset, labels)
    assert read_results(make(tmp_path, {"none.json": []}) / "none.json", dataset, labels) == {}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"format": "slidewin-results", "version": 2}, "version 2.*upgrade"),
        (coco(), "neither"),
        ([1], "list of objects"),
    ],
)
def test_bad_results(tmp_path, data, message):
    make(tmp_path, {"l.csv": CSV, "a.png": None, "out.json": data})
    with pytest.raises(SlidewinError, match=message):
        read_results(tmp_path / "out.json", read_dataset(tmp_path / "l.csv"))


@pytest.mark.parametrize(
    ("path", "options", "images", "boxes"),
    [
        ("bccd/train", {}, 31, 436),
        ("bccd", {"split": "test"}, 91, 1258),
        ("cars/test", {}, 170, 200),
        ("faces/test", {}, 130, 511),
        ("people/test", {}, 74, 160),
        ("visdrone", {}, 58, 3246),
        ("drone", {}, 1, 30),
        ("stick-figures", {}, 5, 25),
        ("dlib-faces/training.xml", {}, 4, 18),
        ("geo/deepforest/OSBS_029.csv", {}, 1, 61),
        ("geo/deepforest", {}, 1, 61),
        ("llvip", {"images": "infrared"}, 34, 151),
    ],
)
def test_published_sets(shared, path, options, images, boxes):
    dataset = read_dataset(shared / "data" / path, **options)
    assert (len(dataset), sum(dataset.counts().values())) == (images, boxes)


def test_published_crops(shared):
    dataset = read_dataset(crops=shared / "data/cars/crops", backgrounds=shared / "data/cars/negative-crops")
    assert (len(dataset), dataset.counts()) == (1050, {"object": 550})
    assert dataset.truths[0].boxes.tolist() == [[0, 0, 100, 40]]


def test_accents_make_one_class_however_they_are_stored(tmp_path):
    text = CSV.replace("cat", "caf\u00e9") + "a.png,cafe\u0301,1,2,3,4"
    assert read_dataset(make(tmp_path, {"l.csv": text, "a.png": None})).counts() == {"caf\u00e9": 2}


def test_a_row_of_totals_is_no_result(tmp_path):
    make(tmp_path, {"l.csv": CSV, "a.png": None, "out.csv": CSV + "Total,,10,20,50,60"})
    with pytest.raises(SlidewinError, match="line 3 has a box but no label"):
        read_results(tmp_path / "out.csv", read_dataset(tmp_path / "l.csv"))


def test_a_label_in_another_case_is_the_same_class(tmp_path):
    rows = "".join(f"a.png,{label},1,2,30,40\n" for label in ("TREE", "Tree", "Tree", "tree.", "a", "A"))
    folder = make(tmp_path / "set", {"l.csv": f"image,label,xmin,ymin,xmax,ymax\n{rows}", "a.png": None})
    assert read_dataset(folder).counts() == {"Tree": 4, "a": 1, "A": 1}

"""Each feature on a small, a usual and a ten times larger input, beside the peer where there is one.

A cell has the time, the ratio to the peer, and the memory that the call adds at its peak. It needs Linux.
"""

import contextlib
import ctypes
import functools
import io
import json
import os
import re
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from common import DATA, YOLO, chosen, header, in_turns, measure, row
from PIL import Image

import slidewin as sw
from slidewin import opencv
from slidewin.detection.merging import METHODS
from slidewin.io.images import register_heif
from slidewin.io.labels import read_results
from slidewin.io.maps import Georeference
from slidewin.io.results import Result, write_results

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from media import UTM, write_raster
from scenes import scenes

ALT2 = cv2.data.haarcascades + "haarcascade_frontalface_alt2.xml"
SIZES = {"0.2 MP": (520, 390), "2 MP": (1640, 1230), "20 MP": (5160, 3870)}
IMAGES = {"100 images": 100, "1,000": 1000, "10,000": 10_000}


def added_megabytes(job):
    def status(name):
        return int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = status("VmRSS")
    job()
    return max(status("VmHWM") - before, 0)


def timed(name, peer, inputs, make):
    """`make(input)` gives our job, or ours and the peer's. A long job alone is run once."""
    cells = []
    for index, each in enumerate(inputs.values()):
        jobs = made if isinstance(made := make(each), tuple) else (made,)
        if index == 0:
            jobs[0]()  # It may compile or import.
        start = time.perf_counter()
        memory, ours, theirs = added_megabytes(jobs[0]), time.perf_counter() - start, ()
        if ours < 2 or len(jobs) > 1:
            ours, *theirs = in_turns(*jobs, seconds=0.3, least=1)
        taken = f"{ours:.1f} s" if ours >= 1 else f"{ours * 1000:.{ours < 0.01:d}f} ms"
        cells.append(", ".join([taken, *(f"**{each / ours:.1f}×**" for each in theirs), f"{memory:.0f} MB"]))
    row(name, peer, *cells)


@functools.cache
def photo(size):
    """A street scene that nothing was tuned on, mirrored until it fills the size."""
    scene = sw.read_image(DATA / "llvip" / "visible" / sorted((DATA / "llvip" / "visible").iterdir())[0].name)
    scene = np.vstack([scene, sw.read_image(DATA / "formats/exif-orientation/Landscape_1.jpg")[:, : scene.shape[1]]])[
        ::2, ::2
    ]
    return np.pad(scene, [(0, size[1]), (0, size[0]), (0, 0)], "symmetric")[: size[1], : size[0]].copy()


def boxes(count, side=2000, seed=0):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, side - 60, (count, 2))
    return sw.Detections(
        np.hstack([corners, corners + rng.uniform(15, 60, (count, 2))]),
        rng.random(count),
        rng.choice(list("abc"), count),
    )


def loading():
    import onnxruntime

    header("Loading", "Peer", "")
    built_in = Path(sw.__file__).with_name("built_in") / "face.npz"
    timed("A trained `.npz`", "", {"": built_in}, lambda path: lambda: sw.load(path))
    timed(
        "`frontalface_alt2.xml`",
        "OpenCV",
        {"": ALT2},
        lambda path: (lambda: sw.load(path), lambda: cv2.CascadeClassifier(path)),
    )
    for backend in ("onnxruntime", "openvino"):
        jobs = functools.partial(sw.load, YOLO, backend=backend), lambda: onnxruntime.InferenceSession(YOLO)
        timed(f"YOLO26n, for `{backend}`", "A bare session", {"": jobs}, tuple)


def reading():
    register_heif()

    def make(name, size):
        if name == "16.png":
            cv2.imwrite(name, photo(size) * np.uint16(16))
        elif name == "map.tif":
            write_raster(name, photo(size), tiled=True, compress="deflate")
        else:
            Image.fromarray(photo(size)).save(
                name, compress_level=1, method=0, speed=10, enc_params={"preset": "ultrafast"}
            )
        ours = functools.partial(sw.read_image, name)
        return ours if name in ("a.heic", "a.avif") else (ours, lambda: cv2.imread(name))

    header("Reading", "Peer", *SIZES)
    names = {
        "JPEG": "a.jpg",
        "PNG": "a.png",
        "16-bit PNG": "16.png",
        "TIFF": "a.tif",
        "GeoTIFF": "map.tif",
        "WebP": "a.webp",
    }
    for title, name in (names | {"BMP": "a.bmp", "HEIC": "a.heic", "AVIF": "a.avif"}).items():
        timed(title, "" if name in ("a.heic", "a.avif") else "OpenCV", SIZES, functools.partial(make, name))


def scanning():
    rings, icon = sw.train(scenes(8, 0), "hog", rounds=0), photo((520, 390))[100:148, 200:248]
    models = {
        "`face`": "face",
        "`person`": "person",
        "`frontalface_alt2.xml`": sw.load(ALT2),
        "A trained HOG": rings,
        "A template at any scale from 0.5 to 2": sw.Templates(icon, scales=(0.5, 2)),
        "`Crops`, with a function that costs nothing": sw.Scan(
            sw.Crops(lambda crops: crops[:, 0, 0, 0] * 0, (32, 32)), stride=8
        ),
        "A function that costs nothing": lambda tile: sw.Detections(),
        "YOLO26n": sw.load(YOLO),
    }
    header("`sw.detect` on an array", "Peer", *SIZES)
    for name, model in models.items():
        timed(name, "", SIZES, lambda size, model=model: functools.partial(sw.detect, model, photo(size)))
    hogs = opencv.HOGDescriptor(), cv2.HOGDescriptor()
    for hog in hogs:
        hog.setSVMDetector(cv2.HOGDescriptor_getDefaultPeopleDetector())
    for name, calls in {
        "`CascadeClassifier`": [each.CascadeClassifier(ALT2).detectMultiScale for each in (opencv, cv2)],
        "`HOGDescriptor.detectMultiScale`": [hog.detectMultiScale for hog in hogs],
        "`HOGDescriptor.compute`, at stride 32": [lambda image, hog=hog: hog.compute(image, (32, 32)) for hog in hogs],
    }.items():
        timed(
            name,
            "OpenCV",
            SIZES,
            lambda size, calls=calls: tuple(functools.partial(call, photo(size)) for call in calls),
        )


def merging():
    counts = {"1,000 boxes": 1000, "10,000": 10_000, "100,000": 100_000}

    def windows(count):
        """Twenty on each object."""
        found = boxes(count // 20, 40 * count**0.5)
        return sw.Detections(
            np.repeat(found.boxes, 20, axis=0) + np.random.default_rng(0).uniform(-3, 3, (count, 4)),
            boxes(count).scores,
        )

    def grouping(count):
        rects = np.hstack([(corners := windows(count).boxes)[:, :2], corners[:, 2:] - corners[:, :2]]).astype(np.int32)
        return tuple(
            functools.partial(each.groupRectangles, rects, 3) for each in (opencv, cv2)[: 1 + (count <= 10_000)]
        )

    header("Merging", "Peer", *counts)
    for name, merge in list(METHODS.items())[:-1]:
        timed(f"`{name}`", "", counts, lambda count, merge=merge: functools.partial(merge, windows(count)))
    timed("`groupRectangles`", "OpenCV", counts, grouping)


def write_labels(kind, count):
    """Ten boxes in each of so many images."""
    folder, truths = Path(f"{kind}{count}"), [boxes(10, 500, seed) for seed in range(count)]
    folder.mkdir()
    Image.new("L", (500, 500)).save(folder / "0.jpg")
    for index in range(1, count if kind != "GeoJSON" else 0):
        os.link(folder / "0.jpg", folder / f"{index}.jpg")
    rows = [(index, label, *np.round(box, 1).tolist()) for index, truth in enumerate(truths) for box, _, label in truth]
    if kind == "COCO":
        notes = [
            {"id": n + 1, "image_id": i, "category_id": ord(c), "bbox": [x, y, r - x, b - y], "area": 9, "iscrowd": 0}
            for n, (i, c, x, y, r, b) in enumerate(rows)
        ]
        images = [{"id": index, "file_name": f"{index}.jpg"} for index in range(count)]
        categories = [{"id": ord(name), "name": name} for name in "abc"]
        (folder / "l.json").write_text(
            json.dumps({"info": {}, "images": images, "categories": categories, "annotations": notes})
        )
    elif kind == "CSV":
        (folder / "l.csv").write_text(
            "image,label,xmin,ymin,xmax,ymax\n" + "".join("{}.jpg,{},{},{},{},{}\n".format(*each) for each in rows)
        )
    elif kind == "GeoJSON":
        write_raster(folder / "0.tif", np.ones((500, 500), np.uint8))
        write_results(
            [Result("0.tif", (500, 500), sw.Detections.concatenate(truths), georeference=georeference())],
            folder / "l.geojson",
        )
        return folder / "l.geojson"
    elif kind == "dlib":
        images = (
            f"<image file='{index}.jpg'>"
            + "".join(f"<box top='{y:.0f}' left='{x:.0f}' width='20' height='20'/>" for x, y, _, _ in truth.boxes)
            + "</image>"
            for index, truth in enumerate(truths)
        )
        (folder / "l.xml").write_text(f"<dataset><images>{''.join(images)}</images></dataset>")
    for index, truth in enumerate(truths if kind in ("YOLO", "VOC") else ()):
        sides = "".join(f"<{side}>{{}}</{side}>" for side in ("xmin", "ymin", "xmax", "ymax"))
        line = f"<object><name>a</name><bndbox>{sides}</bndbox></object>"
        if kind == "VOC":
            (folder / f"{index}.xml").write_text(
                f"<annotation>{''.join(line.format(*box) for box in truth.boxes.round())}</annotation>"
            )
        else:
            (folder / f"{index}.txt").write_text(
                "".join(f"0 {x:.5f} {y:.5f} 0.05 0.05\n" for x, y in truth.centres / 500)
            )
    return folder


def georeference():
    import rasterio

    return Georeference(tuple(UTM["transform"])[:6], rasterio.CRS.from_string(UTM["crs"]).to_wkt())


def labels():
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def quietly(job):
        with contextlib.redirect_stdout(io.StringIO()):
            return job()

    def read(kind, count):
        ours = functools.partial(sw.read_dataset, path := write_labels(kind, count))
        return (ours, lambda: quietly(lambda: COCO(path / "l.json"))) if kind == "COCO" else ours

    def evaluate(count):
        data, truth = sw.read_dataset(f"COCO{count}"), quietly(lambda: COCO(f"COCO{count}/l.json"))
        found = {
            index: sw.Detections.concatenate([each.moved(2, 1), boxes(10, 500, count + index)])
            for index, each in enumerate(data.truths)
        }
        listed = sw.to_coco({f"{index}.jpg": each for index, each in found.items()}, f"COCO{count}/l.json")

        def theirs():
            judge = COCOeval(truth, truth.loadRes(listed), "bbox")
            judge.evaluate()
            judge.accumulate()

        return (lambda: sw.evaluate(found, data).ap, lambda: quietly(theirs))[: 1 + (count <= 1000)]

    def results(count):
        return [
            Result(f"{index}.jpg", (500, 500), boxes(10, 500, index), georeference=where)
            for where in [georeference()]
            for index in range(count)
        ]

    header("Ten boxes in each of", "Peer", *IMAGES)
    for kind in ("COCO", "VOC", "YOLO", "dlib", "CSV", "GeoJSON"):
        timed(f"Reading {kind} labels", "pycocotools" * (kind == "COCO"), IMAGES, functools.partial(read, kind))
    timed("Evaluating", "pycocotools", IMAGES, evaluate)
    for ending in ("csv", "json", "geojson"):
        timed(
            f"Writing `.{ending}` results",
            "",
            IMAGES,
            lambda n, e=ending: functools.partial(write_results, results(n), Path(f"{n}.{e}")),
        )
        timed("Reading them", "", IMAGES, lambda n, e=ending: functools.partial(read_results, f"{n}.{e}"))


def showing():
    counts = {"10": 10, "100": 100, "1,000": 1000}

    def drawing(count):
        image, found = photo(SIZES["2 MP"]), boxes(count, 1200)

        def theirs():
            canvas = image.copy()
            for box, score, _ in found:
                x, y, right, bottom = map(int, box)
                cv2.rectangle(canvas, (x, y), (right, bottom), (0, 255, 0), 2)
                cv2.putText(canvas, f"{score:.2f}", (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 255, 0), 1, cv2.LINE_AA)

        return lambda: sw.draw(image, found), theirs

    def reporting(count):
        Image.fromarray(photo(SIZES["2 MP"])).save(f"{count}-0.jpg")
        for index in range(1, count):
            os.link(f"{count}-0.jpg", f"{count}-{index}.jpg")
        write_results(
            [Result(f"{count}-{index}.jpg", SIZES["2 MP"], boxes(10, 1200)) for index in range(count)], Path("r.json")
        )
        return lambda: sw.report("r.json", "r.html")

    def inside(count):
        turns = np.linspace(0, 6.28, 10 * count)
        ring, found = 1000 + 900 * np.column_stack([np.cos(turns), np.sin(turns)]), boxes(100 * count)
        detector = type("Fixed", (), {"threshold": 0, "classes": (), "detect": lambda *_: found})()
        return lambda: sw.detect(detector, np.zeros((1, 1), np.uint8), region=ring.tolist())

    header("With n of", "Peer", *counts)
    timed("Drawing n boxes on 2 MP", "OpenCV", counts, drawing)
    timed("A report of n photos of 2 MP", "", counts, reporting)
    timed("100 n boxes in a region of 10 n corners", "", counts, inside)


def training():
    counts = {"5 images": 5, "50": 50, "500": 500}
    header("Training on four rings in each of", "Peer", *counts)
    for method in ("cascade", "hog"):
        timed(
            f"`{method}`",
            "",
            counts,
            lambda count, method=method: functools.partial(sw.train, scenes(count, 1), method),
        )


def commands():
    for name, size in SIZES.items():
        Image.fromarray(photo(size)).save(f"{name}.jpg")
    Image.fromarray(photo((520, 390))[100:148, 200:248]).save("icon.png")
    header("A whole command", *SIZES)
    for title, *command in (
        ("`detect`", "detect"),
        ("`detect --draw`", "detect", "--draw", "out"),
        ("`detect -m frontalface_alt2.xml`", "detect", "-m", ALT2),
        ("`detect -m yolo26n.onnx`", "detect", "-m", YOLO),
        ("`match --scales 0.5:2`", "match", "icon.png", "--scales", "0.5:2"),
    ):
        row(title, *("{:.2f} s, {:.0f} MB".format(*measure(*command, f"{name}.jpg", repeats=2)) for name in SIZES))
    print("\n`slidewin --help` takes {:.2f} s and {:.0f} MB.".format(*measure("--help", repeats=3)), end=" ")
    print(
        "The first `detect`, which compiles, takes {:.0f} s and {:.0f} MB.".format(
            *measure("detect", "0.2 MP.jpg", env=os.environ | {"NUMBA_CACHE_DIR": "cache"})
        )
    )


def main():
    cv2.utils.logging.setLogLevel(0)
    cv2.setNumThreads(sw.get_threads())
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for part in chosen(loading, reading, scanning, merging, labels, showing, training, commands):
            part()


if __name__ == "__main__":
    main()

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tiny_yolo
from PIL import Image

import slidewin as sw
from slidewin.io.results import Result, write_results


@pytest.fixture
def run(command_line, portrait_path):
    """Runs the command line in a folder that has `photos/a.jpg`, `photos/sub/B.JPG` and a blank image."""
    Path("photos/sub").mkdir(parents=True)
    for name in ("a.jpg", "sub/B.JPG"):
        shutil.copy(portrait_path, f"photos/{name}")
    Image.new("L", (50, 40)).save("photos/blank.tif")
    Path("photos/notes.txt").write_text("not an image")
    Path("photos/._a.jpg").write_text("a resource fork")
    return command_line


def test_summary_of_a_folder(run, face_xml):
    status, out, _ = run("detect", "photos", "-m", face_xml, "--threshold", 0.7)
    assert status == 0
    assert out.splitlines() == [
        "photos/a.jpg: 1 face",
        "photos/blank.tif: nothing found",
        "photos/sub/B.JPG: 1 face",
        "In 3 images: 2 face",
    ]


def test_csv_and_json_hold_what_python_finds(run, face_xml, face_model):
    expected = sw.detect(face_model, "photos/a.jpg", 0.1, min_size=30)
    options = "detect", "photos", "-m", face_xml, "--threshold", 0.1, "--min-size", "30x30", "-o"
    assert run(*options, "out/r.CSV")[0] == run(*options, "r.json")[0] == 0
    header, *rows = csv.reader(Path("out/r.CSV").read_text().splitlines())
    assert header == ["image", "label", "score", "xmin", "ymin", "xmax", "ymax"]
    numbers = np.array([row[2:] for row in rows if row[:2] == ["photos/a.jpg", "face"]], float)
    np.testing.assert_allclose(numbers, np.column_stack([expected.scores, expected.boxes]), atol=0.01)
    assert run(*options, "-")[1].splitlines() == Path("out/r.CSV").read_text().splitlines()

    saved = json.loads(Path("r.json").read_text())
    assert (saved["format"], saved["version"]) == ("slidewin-results", 1)
    assert saved["images"][1] == {"image": "photos/blank.tif", "width": 50, "height": 40, "detections": []}
    np.testing.assert_allclose([item["box"] for item in saved["images"][0]["detections"]], expected.boxes, atol=0.01)


def test_unreadable_files_are_named_and_the_rest_processed(run):
    Path("photos/0 cut.jpg").write_bytes(Path("photos/a.jpg").read_bytes()[:9000])
    Path("photos/empty.png").touch()
    status, _, err = run("detect", "photos", "gone.jpg", "-o", "r.json")
    assert status == 1
    assert all(name in err for name in ("0 cut.jpg", "empty.png", "gone.jpg"))
    assert len(json.loads(Path("r.json").read_text())["images"]) == 3


def test_drawing_mirrors_the_folder_and_is_not_read_back(run):
    for _ in range(2):
        assert run("detect", "photos", "--draw", "photos/drawn")[0] == 0
    drawn = sorted(str(path.relative_to("photos/drawn")) for path in Path("photos/drawn").rglob("*.*"))
    assert drawn == ["a.jpg", "blank.tif.jpg", "sub/B.JPG"]
    changed = np.abs(sw.read_image("photos/drawn/a.jpg").astype(int) - sw.read_image("photos/a.jpg")).max(axis=2) > 60
    assert changed[40:200, 140:310].sum() > 500


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["photos", "--draw", "photos"], "overwrite"),
        (["photos/a.jpg", "--draw", "photos/sub/.."], "overwrite"),
        (["photos", "--draw", "photos/a.jpg"], "is a file"),
        (["photos", "-o", "photos/a.jpg"], ".csv"),
        (["photos", "-o", "photos/a.jpg/r.csv"], "cannot write"),
        (["photos", "-m", "gone.xml"], "gone.xml"),
        (["photos", "--classes", "fase"], "try face"),
        (["photos", "--min-size", "big"], "--min-size"),
        (["photos", "--threads", "0"], "threads"),
        (["gone.jpg", "-o", "old.csv"], "gone.jpg"),
    ],
)
def test_bad_input_is_one_message_and_loses_nothing(run, arguments, message):
    Path("old.csv").write_text("earlier results")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    status, _, err = run("detect", *arguments)
    assert status == 1
    assert message in err
    assert len(err.splitlines()) == 1
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_names_stay_text(run):
    shutil.copy("photos/a.jpg", "=1+1\x1b[2J.jpg")
    _, out, _ = run("detect", "=1+1\x1b[2J.jpg", "-o", "r.csv")
    assert "\x1b" not in out
    assert Path("r.csv").read_text().splitlines()[1].startswith("'=1+1")


def test_an_interrupted_run_leaves_the_earlier_file(tmp_path):
    def results():
        yield Result("a.jpg", (9, 9), sw.Detections([[0, 0, 1, 1]]))
        raise KeyboardInterrupt

    (tmp_path / "r.csv").write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        write_results(results(), tmp_path / "r.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "slidewin", "--help"], capture_output=True, text=True
    )
    assert "detect" in done.stdout
    assert "numpy" not in done.stderr


def test_says_that_it_compiles_the_first_time_only(tmp_path, portrait_path):
    command = [sys.executable, "-m", "slidewin", "detect", portrait_path]
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (subprocess.run(command, capture_output=True, text=True, env=env) for _ in range(2))
    assert first.stderr.count("Compiling") == 1
    assert second.stderr == ""
    assert " face" in first.stdout
    assert first.stdout == second.stdout


def test_a_network_with_regions_coverage_and_coco_results(run):
    image = np.zeros((224, 320, 3), np.uint8)
    image[8:16, 8:16, 0] = image[96:104, 200:208, 0] = image[160:168, 40:48, 2] = 255
    Image.fromarray(image).save("42.png")
    tiny_yolo.write(Path("m.onnx"), "26")
    options = (
        "--tile",
        128,
        "--overlap",
        0.25,
        "--classes",
        "red",
        "--exclude",
        "0,0,50,50",
        "--draw",
        "out",
        "--coverage",
    )
    status, out, _ = run("detect", "42.png", "-m", "m.onnx", "-o", "r.coco.json", *options)
    assert (status, out) == (0, "42.png: 1 red\n")
    (row,) = json.loads(Path("r.coco.json").read_text())
    assert (row["image_id"], row["category_id"], row["bbox"]) == (42, 1, pytest.approx([200, 96, 8, 8], abs=0.5))
    assert sw.read_image("out/42.png")[50, 110].tolist() != sw.read_image("out/42.png")[50, 60].tolist()

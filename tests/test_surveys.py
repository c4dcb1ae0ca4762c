import json
import os
import resource
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import tiny_yolo
from hypothesis import given
from hypothesis import strategies as st
from media import rows_of, write_photo
from PIL import Image
from PIL.TiffImagePlugin import IFDRational

import slidewin as sw
from slidewin.io.headers import read_header
from slidewin.survey import finding
from slidewin.survey.journal import Journal, Record

SANTIAGO = {1: "S", 2: (33.0, 27.0, 0.0), 3: "W", 4: (70.0, 39.0, 36.0), 5: b"\0", 6: 520.5}
COMMAND = sys.executable, "-m", "slidewin", "detect", "photos", "-o", "r.csv", "--counts", "c.csv"


@pytest.fixture
def photos(tmp_path, monkeypatch, portrait):
    """Twelve photos, in which the face lies ever further left."""
    monkeypatch.chdir(tmp_path)
    for index in range(12):
        write_photo(f"photos/{index // 6}/{index:02}.jpg", portrait[:, 5 * index :])
    return sorted(map(str, Path("photos").rglob("*.jpg")))


@pytest.fixture
def reads(monkeypatch):
    """The names of the photos that are decoded."""
    names, read = [], finding.read_image
    monkeypatch.setattr(finding, "read_image", lambda path, reading: (names.append(str(path)), read(path, reading))[1])
    return names


def stop_after(count, *arguments, **options):
    results = sw.Survey(*arguments, **options).run("r.csv")
    for _ in range(count):
        next(results)
    results.close()


def test_folders_and_patterns(photos):
    def files(*inputs):
        return sw.Survey("face", inputs).files

    shutil.copy(photos[0], "photos/[x].jpg")
    Path("photos/0/notes.txt").touch()
    assert files("photos/*/*") == files("photos/**/??.jpg") == files("photos/?") == photos
    assert files("photos/[x].jpg", "photos/1", "photos/**") == ["photos/[x].jpg", *photos[6:], *photos[:6]]
    with pytest.raises(sw.SlidewinError, match=r"no image matches photos/\*.png"):
        list(sw.Survey("face", ["photos/*.png", photos[0]]))


def test_results_equal_single_calls_and_errors_come_last(photos):
    Path(photos[3]).write_bytes(b"not a photo")
    results = []
    with pytest.raises(sw.SlidewinError, match=r"03\.jpg"):
        results.extend(sw.Survey("face", "photos"))
    assert [(each.image, each.found) for each in results] == [
        (n, sw.detect("face", n)) for n in photos if n != photos[3]
    ]


def test_a_stream_may_reuse_its_array(portrait):
    def frames(buffer):
        for value in range(1, 9):
            buffer[:] = value
            yield buffer

    found = sw.detect_all(lambda tile: sw.Detections([[0, 0, tile[0, 0, 0], 1]]), frames(np.zeros((9, 9, 3), np.uint8)))
    assert [each.boxes[0, 2] for each in found] == list(range(1, 9))


def test_counts_have_each_image_with_its_place(command_line, portrait):
    write_photo("=1+1.jpg", portrait, SANTIAGO, {36867: "2024:02:29 13:05:09", 36881: "-03:00"})
    write_photo("blank.png", np.zeros((40, 40), np.uint8))
    for name in ("c.csv", "c.geojson"):
        assert command_line("detect", "=1+1.jpg", "blank.png", "--counts", name)[0] == 0
    assert Path("c.csv").read_text().splitlines() == [
        "image,latitude,longitude,altitude,datetime,total,face",
        "'=1+1.jpg,-33.45,-70.66,520.5,2024-02-29T13:05:09-03:00,1,1",
        "blank.png,,,,,0,0",
    ]
    first, second = json.loads(Path("c.geojson").read_text())["features"]
    assert (first["geometry"], first["properties"]["face"]) == ({"type": "Point", "coordinates": [-70.66, -33.45]}, 1)
    assert (second["geometry"], second["properties"]["total"]) == (None, 0)


@pytest.mark.parametrize(
    ("gps", "times", "place"),
    [
        (
            SANTIAGO | {1: "n", 3: "E", 5: b"\1"},
            {36867: "2020-01-02 03:04:05"},
            (33.45, 70.66, -520.5, "2020-01-02T03:04:05"),
        ),
        ({1: "N", 2: (0.0, 0.0, 0.0), 3: "E", 4: (0.0, 0.0, 0.0)}, {36867: "0000:00:00 00:00:00"}, (None,) * 4),
        (SANTIAGO | {2: (IFDRational(0, 0),) * 3}, {36867: "    :  :     :  :  "}, (None,) * 4),
        ({7: (7.0, 8.0, 9.0), 29: "2021:03:04"}, None, (None, None, None, "2021-03-04T07:08:09+00:00")),
    ],
)
@pytest.mark.parametrize("name", ["a.jpg", "a.tif", "a.webp"])
def test_places_as_cameras_write_them(tmp_path, name, gps, times, place):
    write_photo(tmp_path / name, np.zeros((8, 8), np.uint8), gps, times)
    assert read_header(tmp_path / name, with_place=True).place == place


def test_real_places(shared):
    places = [
        read_header(shared / "data" / name, True).place for name in ("drone/DJI_0022.JPG", "formats/IMG_5195.HEIC")
    ]
    assert places[0] == (pytest.approx(53.919633), pytest.approx(27.575436), 362.57, "2018-03-26T17:52:47")
    assert (round(places[1].longitude, 3), places[1].datetime) == (-94.289, "2021-04-11T15:47:53-05:00")


def test_classes_that_are_formulas_or_column_names(photos):
    def find(tile):
        return sw.Detections([[4, 4, 9, 9], [20, 20, 40, 40]], labels=["total", "=1+1"])

    assert sw.Survey(find, photos[0]).write(counts="c.csv") == {"total": 1, "=1+1": 1}
    assert list(rows_of("c.csv")[0].items())[-3:] == [("total", "2"), ("'=1+1", "1"), ("total count", "1")]


def test_a_stopped_run_goes_on(photos, reads):
    sw.Survey("face", "photos").write("clean.csv")
    stop_after(7, "face", "photos")
    assert not Path("r.csv").exists()
    reads.clear()
    sw.Survey("face", "photos").write("r.csv")
    assert sorted(reads) == photos[7:]
    assert Path("r.csv").read_bytes() == Path("clean.csv").read_bytes()
    assert sorted(path.name for path in Path().iterdir()) == ["clean.csv", "photos", "r.csv"]


@pytest.mark.parametrize("change", [{"threshold": 0.1}, {"stride": 6}, {"region": "0,0,150,300"}, {"model": "person"}])
def test_changed_settings_are_not_mixed_in(photos, reads, change):
    stop_after(7, "face", "photos")
    reads.clear()
    sw.Survey(**{"model": "face", "inputs": "photos"} | change).write("r.csv")
    assert set(reads) == set(photos)


def test_changed_inputs_are_done_again(photos):
    stop_after(7, "face", "photos")
    status = Path(photos[1]).stat()
    Image.new("RGB", (50, 50)).save(photos[1])
    os.truncate(photos[1], status.st_size)
    os.utime(photos[1], ns=(status.st_atime_ns, status.st_mtime_ns))
    Path(photos[2]).unlink()
    sw.Survey("face", "photos").write("r.csv")
    assert [row["image"] for row in rows_of("r.csv")] == [photos[0], *photos[3:]]


def test_a_function_starts_again_as_it_may_have_changed(photos):
    threads = set()

    def find(tile):
        threads.add(threading.current_thread())
        return sw.Detections([[4, 4, 9, 9]], labels=label)

    label = "old"
    stop_after(5, find, "photos")
    label = "new"
    assert sw.Survey(find, "photos").write("r.csv") == {"new": 12}
    assert threads == {threading.current_thread()}


def test_a_stopped_run_leaves_no_work_under_way(photos, monkeypatch):
    sw.set_threads(2)
    begun, overlapping, read = [], threading.Barrier(2, timeout=60), finding.read_image

    def slow_after_the_first(path, reading):
        begun.append(path.name)
        if path.stem in ("00", "01"):
            overlapping.wait()
        time.sleep(0.3 * (path.stem != "00"))
        return read(path, reading)

    monkeypatch.setattr(finding, "read_image", slow_after_the_first)
    stop_after(1, "face", "photos", draw="out")
    assert sorted(path.name for path in Path("out").rglob("*.jpg")) == sorted(begun)


def test_pictures_of_other_settings_are_drawn_again(photos):
    stop_after(6, "face", "photos", draw="out")
    stop_after(2, "person", "photos", draw="out")
    Path("out/0/05.jpg").unlink()
    sw.Survey("face", "photos", draw="out").write("r.csv")
    sw.Survey("face", "photos", draw="clean").write()
    assert all(path.read_bytes() == Path("out", *path.parts[1:]).read_bytes() for path in Path("clean").rglob("*.jpg"))


def test_two_runs_do_not_share_an_output(photos):
    first = sw.Survey("face", "photos").run("r.csv")
    next(first)
    with pytest.raises(sw.SlidewinError, match="another run is using"):
        sw.Survey("face", "photos").write("r.csv")
    assert len(list(first)) == 11


def test_each_kind_of_model_has_a_steady_fingerprint(tmp_path, face_xml, portrait_path):
    tiny_yolo.write(tmp_path / "m.onnx", "26")
    script = (
        "import sys, slidewin as sw\n"
        "from slidewin.api.detecting import make_search\n"
        "from slidewin.survey.journal import fingerprint\n"
        "onnx, photo, *others = sys.argv[1:]\n"
        "engines = [sw.load(onnx, backend=each) for each in ('onnxruntime', 'openvino')]\n"
        "for model in (*engines, sw.Templates(photo), 'face', *others):\n"
        "    print(fingerprint(make_search(model, region='0,0,9,9')).hex())"
    )
    command = (
        sys.executable,
        "-c",
        script,
        tmp_path / "m.onnx",
        portrait_path,
        face_xml,
        Path(__file__).with_name("rings-v1.npz"),
    )
    first, second = (subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12")
    assert first == second
    assert len(set(first.split())) == 6


def test_a_kill_and_a_full_disk_lose_nothing(photos):
    for index in range(12, 150):
        shutil.copy(photos[index % 12], f"photos/{index}.jpg")
    subprocess.run(COMMAND, check=True, capture_output=True)
    clean = {name: Path(name).read_bytes() for name in ("r.csv", "c.csv")}
    Path("r.csv").write_text("earlier")
    Path("c.csv").unlink()

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    full = subprocess.run(COMMAND, capture_output=True, text=True, preexec_fn=small_disk)
    assert (full.returncode, full.stderr.count("\n")) == (1, 1)
    assert "what is finished is kept" in full.stderr
    with subprocess.Popen(
        COMMAND, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=os.environ | {"PYTHONUNBUFFERED": "1"}
    ) as killed:
        assert f"holds {len(full.stdout.splitlines())} finished" in killed.stderr.readline()
        for _ in range(40):
            killed.stdout.readline()
        killed.kill()
    assert (Path("r.csv").read_text(), Path("c.csv").exists()) == ("earlier", False)
    last = subprocess.run(COMMAND, check=True, capture_output=True, text=True)
    assert int(last.stderr.split("holds ")[1].split()[0]) >= 40
    assert {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()} == clean


@given(counts=st.lists(st.integers(0, 5), max_size=4), poses=st.booleans())
def test_records_survive_the_journal(counts, poses):
    rng = np.random.default_rng(counts)
    found = [
        sw.Detections(np.sort(rng.random((n, 4))), rng.random(n).round(1), rng.choice(["a", "\udcff"], n))
        for n in counts
    ]
    found = [sw.Matches.of(each, rng.random((len(each), 6))) if poses else each for each in found]
    planes = rng.integers(256, size=(3, 2, 5), dtype=np.uint8)[:, :, ::2]
    with Journal(None) as journal:
        row = journal.put((b"file", 3), Record({"a": 1}, found, planes))
        assert journal.find((b"file", 3)) == row
        assert journal.record(row) == ({"a": 1}, found, None)
        assert np.array_equal(journal.planes(row), planes)
        assert not poses or all(
            np.array_equal(a.poses, b.poses) for a, b in zip(found, journal.record(row).found, strict=True)
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--counts", "c.xlsx"], ".geojson"),
        (["--counts", "r.csv", "-o", "r.csv"], "two names"),
        (["-o", "r.geojson"], "--counts FILE.geojson"),
        (["--every", "0"], "every"),
        (["--bands", "1,2"], "1 or 3"),
    ],
)
def test_bad_options_are_refused_before_the_work(command_line, photos, arguments, message):
    status, out, err = command_line("detect", "photos", *arguments)
    assert (status, out) == (1, "")
    assert message in err
    assert list(Path().iterdir()) == [Path("photos")]

import json
from pathlib import Path

import numpy as np
import pytest
from media import moving, rows_of, write_photo, write_video

import slidewin as sw
from slidewin.io import videos


@pytest.fixture
def clip(tmp_path, monkeypatch, portrait):
    monkeypatch.chdir(tmp_path)
    return write_video("clip.mp4", moving(portrait, 20))


def test_frames_have_numbers_and_times(command_line, clip, portrait):
    write_photo("a.jpg", portrait)
    status, out, _ = command_line("detect", clip, "a.jpg", "--every", 3, "-o", "r.csv", "--counts", "c.csv")
    assert (status, out.splitlines()[0]) == (0, "clip.mp4: 7 face in 7 frames; at most 1 face in one")
    expected = [(str(number), str(number / 10)) for number in range(0, 20, 3)] + [("", "")]
    for name in ("r.csv", "c.csv"):
        assert [(row["frame"], row["time"]) for row in rows_of(name)] == expected
    middles = [(float(row["xmin"]) + float(row["xmax"])) / 2 for row in rows_of("r.csv")[:-1]]
    np.testing.assert_allclose(np.diff(middles), -12, atol=5)
    command_line("detect", clip, "--every", 10, "-o", "r.json")
    assert [(each["frame"], each["time"]) for each in json.loads(Path("r.json").read_text())["images"]] == [
        (0, 0),
        (10, 1),
    ]


def test_the_annotated_video_keeps_the_times(clip):
    results = list(sw.Survey("face", clip, every=2, draw="out"))
    drawn = [(frame.time, frame.pixels()) for frame in videos.read_frames(Path("out/clip.mp4"))]
    assert [time for time, _ in drawn] == [each.time for each in results]
    plain = [frame.pixels() for frame in videos.read_frames(Path(clip))][::2]
    for (_, picture), before, result in zip(drawn, plain, results, strict=True):
        assert np.abs(picture.astype(int) - np.asarray(sw.draw(before, result.found))).mean() < 4
        assert (np.abs(picture.astype(int) - before).max(axis=2) > 60).sum() > 300


def test_a_phone_held_upright(tmp_path, portrait):
    frames = moving(portrait, 2)
    write_video(tmp_path / "a.mov", [np.rot90(frame) for frame in frames], rotation=-90)
    first, _ = sw.Survey("face", tmp_path / "a.mov")
    assert first.size == (280, 220)
    np.testing.assert_allclose(first.found.centres, sw.detect("face", frames[0]).centres, atol=4)


def test_a_title_that_is_not_utf8(tmp_path, portrait):
    path = write_video(tmp_path / "a.avi", moving(portrait, 2), title="Caf? Central")
    path.write_bytes(path.read_bytes().replace(b"Caf? Central", "Café Central".encode("latin-1")))
    assert sw.Survey("face", path).write() == {"face": 2}


def test_a_stopped_video_goes_on(clip, monkeypatch):
    sw.Survey("face", clip).write("clean.csv")
    results = sw.Survey("face", clip).run("r.csv")
    assert [next(results).frame for _ in range(12)] == list(range(12))
    results.close()
    converted, upright = [], videos._upright
    monkeypatch.setattr(videos, "_upright", lambda *both: (converted.append(1), upright(*both))[1])
    sw.Survey("face", clip).write("r.csv")
    assert (len(converted), Path("r.csv").read_bytes()) == (8, Path("clean.csv").read_bytes())


def test_a_folder_of_photos_leaves_its_clips_out(clip, portrait):
    assert sw.Survey("face", ".").files == [clip]
    write_photo("a.jpg", portrait)
    assert (sw.Survey("face", ".").files, sw.Survey("face", ".", every=1).files) == (["a.jpg"], ["a.jpg", clip])


def test_damaged_videos_are_named(command_line, portrait):
    whole = Path(write_video("cut.avi", moving(portrait, 20), rate=2, codec="mpeg4")).read_bytes()
    Path("cut.avi").write_bytes(whole[: 2 * len(whole) // 3])
    Path("junk.mp4").write_bytes(bytes(range(256)) * 50)
    Path("list.mp4").write_text("ffconcat version 1.0\nfile cut.avi\n")
    status, _, err = command_line("detect", "cut.avi", "junk.mp4", "list.mp4", "-o", "r.json")
    assert status == 1
    assert [
        name in line for name, line in zip(("cut.avi", "junk.mp4", "list.mp4"), err.splitlines(), strict=False)
    ] == [True] * 3
    images = json.loads(Path("r.json").read_text())["images"]
    assert {each["image"] for each in images} == {"cut.avi"}
    assert 0 < len(images) < 20


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "h264"), ("a.avi", "h264"), ("a.ts", "h264"), ("a.mkv", "mpeg4")]
)
def test_labels_name_frames(tmp_path, portrait, name, codec):
    path = write_video(tmp_path / name, moving(portrait, 20), codec=codec)
    (tmp_path / "l.csv").write_text(
        f"image,label,xmin,ymin,xmax,ymax,frame\n{name},a,1,2,30,40,13\n{name},,,,,,0\n{name},,,,,,19\n"
    )
    data, every = sw.read_dataset(tmp_path / "l.csv"), [frame.pixels() for frame in videos.read_frames(path)]
    assert (data.names, data.counts()) == ((f"{name}#13", f"{name}#0", f"{name}#19"), {"a": 1})
    assert all(
        np.array_equal(sw.read_image(image), every[n]) for image, n in zip(data.images, (13, 0, 19), strict=True)
    )


def test_people_in_a_real_video(shared):
    results = list(sw.Survey("person", shared / "data/formats/768x576.avi", every=10))
    assert [each.time for each in results] == pytest.approx(np.arange(10) * 0.4)
    assert all(2 <= len(each.found) <= 9 for each in results)

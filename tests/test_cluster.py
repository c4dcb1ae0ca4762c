import socket
import subprocess
import sys
import time
from pathlib import Path

import distributed
import numpy as np
import pytest
import tiny_yolo
from media import TILED, crowd, moving, write_photo, write_raster, write_video

import slidewin as sw
from slidewin.survey import cluster

DASK = sys.executable, "-m", "dask"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    """A client of a real scheduler on loopback, and the processes of its two workers, which run in another folder."""
    folder = tmp_path_factory.mktemp("dask")
    shared = "--scheduler-file", folder / "s.json", "--host", "127.0.0.1", "--no-dashboard"
    commands = [
        ("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0"),
        *[("worker", "--nthreads", "1", "--no-nanny")] * 2,
    ]
    processes = [subprocess.Popen([*DASK, *command, *shared], cwd=folder, **QUIET) for command in commands]
    try:
        with distributed.Client(scheduler_file=folder / "s.json", timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture
def inputs(tmp_path, monkeypatch, portrait, small_parts):
    monkeypatch.chdir(tmp_path)
    for index in range(40):
        write_photo(f"in/{index:02}.jpg", portrait[:, 2 * index :])
    write_raster("in/map.tif", crowd(portrait, (900, 700)), **TILED)
    write_video("in/video.mp4", moving(portrait, 10))


def test_each_kind_of_model_runs_there(workers, inputs, face_model, portrait):
    def brightest(tile):
        y, x = np.unravel_index(tile[..., 0].argmax(), tile.shape[:2])
        return sw.Detections([[x, y, x + 1, y + 1]])

    tiny_yolo.write(Path("m.onnx"), "26")
    crops = sw.Scan(sw.Crops(lambda crops: crops.mean(axis=(1, 2, 3)) / 255, (40, 40)), stride=16)
    images = ["in/00.jpg", np.full((16, 16, 3), (255, 0, 0), np.uint8), "in/map.tif"]
    for model in (face_model, sw.load("m.onnx"), sw.Templates(portrait[80:130, 150:210]), brightest, crops):
        expected = list(sw.detect_all(model, images))
        assert any(map(len, expected))
        assert list(sw.detect_all(model, images, client=workers[0])) == expected


def test_the_model_is_loaded_once_on_each_worker(workers, inputs):
    class Counter:
        def __setstate__(self, state):
            import os

            with open(state["log"], "a") as file:  # noqa: PTH123
                print(os.getpid(), file=file)

        def __call__(self, tile):
            return sw.Detections()

    model = Counter()
    model.log = str(Path("loads").absolute())
    assert len(list(sw.Survey(model, "in", client=workers[0]))) == 41
    assert sorted(map(int, Path("loads").read_text().split())) == sorted(process.pid for process in workers[1])
    assert not any(
        name.startswith("slidewin")
        for names in workers[0].run(lambda dask_worker: list(dask_worker.plugins)).values()
        for name in names
    )


def test_the_command_line(workers, inputs, command_line):
    Path("in/05.jpg").write_bytes(Path("in/05.jpg").read_bytes()[:3000])
    here = command_line("detect", "in", "-o", "here.csv", "--draw", "here")
    there = command_line(
        "detect", "in", "-o", "there.csv", "--draw", "there", "--scheduler", workers[0].scheduler.address
    )
    assert here[:2] == there[:2]
    assert "05.jpg" in there[2]
    for name in (".csv", "/07.jpg", "/map.tif.jpg"):
        assert Path(f"here{name}").read_bytes() == Path(f"there{name}").read_bytes()


def test_a_killed_worker_changes_nothing(workers, inputs):
    sw.Survey("face", "in", every=2).write("here.json")
    for index, _ in enumerate(sw.Survey("face", "in", every=2, client=workers[0]).run("there.json")):
        if index == 3:
            workers[1][0].kill()
    assert Path("here.json").read_bytes() == Path("there.json").read_bytes()
    deadline = time.monotonic() + 10
    while len(workers[0].nthreads()) > 1 and time.monotonic() < deadline:
        time.sleep(0.1)
    assert len(workers[0].nthreads()) == 1


def test_no_scheduler_is_one_message(command_line, portrait_path, monkeypatch):
    monkeypatch.setattr(cluster, "_SECONDS_TO_CONNECT", 0.3)
    with socket.socket() as ours:  # It is bound, so nothing else is there, and it does not listen.
        ours.bind(("127.0.0.1", 0))
        status, _, err = command_line(
            "detect", portrait_path, "--scheduler", f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        )
    assert (status, len(err.splitlines()), "dask scheduler" in err) == (1, 1, True)


def test_without_a_scheduler_dask_is_not_imported(portrait_path):
    script = "import sys, slidewin as sw; list(sw.Survey('face', sys.argv[1]))"
    script += "; print({'dask', 'av', 'rasterio'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script, portrait_path], text=True) == "set()\n"

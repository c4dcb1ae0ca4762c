"""Folders of photos, a video, the report, and what a Dask cluster costs."""

import contextlib
import functools
import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from common import DATA, YOLO, chosen, cost, header, in_turns, measure, row

import slidewin as sw

PEOPLE, DRONES = (sorted((DATA / name).rglob("*.jpg")) for name in ("people/test", "visdrone"))


def copies(folder, photos, count):
    for index, photo in zip(range(count), itertools.cycle(photos), strict=False):
        (folder / str(index // 250)).mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, folder / str(index // 250) / f"{index:05}.jpg")
    return folder


def photos(top):
    """Beside decoding and detecting alone, on as many threads and with nothing stored."""
    header("`person`, with `-o` and `--counts`", "Time", "Peak memory")
    for count in (500, 5000):
        folder = copies(top / str(count), PEOPLE, count)
        row(
            f"{count:,} photos",
            *cost(*measure("detect", folder, "-m", "person", "-o", top / "r.csv", "--counts", top / "c.csv")),
        )
    header("Model", "Photos", "Threads", "Decoding and detecting alone", "A survey", "Extra")
    for name, model, paths in (
        ("`person`", sw.load("person"), sorted((top / "500").rglob("*.jpg"))[:222]),
        ("`face`", sw.load("face"), sorted((top / "500").rglob("*.jpg"))[:222]),
        ("YOLO26n", sw.load(YOLO), DRONES[::10]),
    ):
        for threads in (1, 2):
            sw.set_threads(threads)
            jobs = (
                functools.partial(bare, model, paths, threads),
                functools.partial(surveyed, model, paths, top),
            )
            # A difference of a tenth drowns in the noise, unless each pair is timed close together.
            alone, ours = np.transpose([in_turns(*jobs, seconds=0, least=1) for _ in range(15)])
            times = (f"{1000 * np.median(each) / len(paths):.1f} ms" for each in (alone, ours))
            row(name, "1.4 MP" if "YOLO" in name else "0.2 MP", threads, *times, f"{np.median(ours / alone) - 1:+.0%}")


def surveyed(model, paths, top):
    sw.Survey(model, paths).write(top / "r.csv", top / "c.csv")


def bare(model, paths, threads):
    from slidewin.core.threads import alone

    def job(path):
        with alone():
            return model.detect(sw.read_image(path), model.threshold)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(job, paths))


def video(top):
    header("`person` on 4 seconds of 768×576 video, with start-up", "Time", "Peak memory")
    command = "detect", DATA / "formats" / "768x576.avi", "-m", "person", "-o", top / "r.csv"
    row("Every frame", *cost(*measure(*command, repeats=3)))
    row("With `--draw`", *cost(*measure(*command, "--draw", top / "drawn", repeats=3)))


def report(top):
    from slidewin.io.results import write_results

    known = dict(zip(DRONES, sw.Survey(YOLO, DRONES), strict=True))
    names = sorted(copies(top / "drones", DRONES, 500).rglob("*.jpg"), key=lambda path: path.name)
    results = [
        known[photo]._replace(image=str(name)) for name, photo in zip(names, itertools.cycle(DRONES), strict=False)
    ]
    write_results(results, top / "r.json")
    making = cost(*measure("report", top / "r.json", "-o", top / "r.html"))
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from chromium import launch

    with launch() as browser:
        start = time.perf_counter()
        browser.get((top / "r.html").as_uri())
        opening, slowest = time.perf_counter() - start, 0
        for view, value in itertools.product(("images", "crops", "counts"), (0.4, 0.3)):
            script = f"""const done = arguments[0], start = performance.now();
                byId("show-{view}").click();
                byId("threshold").value = {value};
                byId("threshold").dispatchEvent(new Event("input"));
                requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));"""
            slowest = max(slowest, browser.execute_async_script(script))
    header("A report of", "Making it", "Peak memory", "Size", "Opening it", "The slowest change of view and threshold")
    boxes, size = sum(len(each.found) for each in results), (top / "r.html").stat().st_size / 1e6
    row(f"500 drone photos, {boxes:,} boxes", *making, f"{size:.0f} MB", f"{opening:.1f} s", f"{slowest:.0f} ms")


@contextlib.contextmanager
def two_workers(top):
    import distributed

    shared = "--scheduler-file", top / "s.json", "--host", "127.0.0.1", "--no-dashboard"
    commands = [
        ("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0"),
        *[("worker", "--nthreads", "1", "--no-nanny")] * 2,
    ]
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *each, *shared], stderr=subprocess.DEVNULL) for each in commands
    ]
    try:
        with distributed.Client(scheduler_file=top / "s.json", set_as_default=False) as client:
            client.wait_for_workers(2)
            yield client
    finally:
        for process in processes:
            process.kill()


def cluster(top):
    """The scheduler, the two workers and the client share the two cores that the local run has."""
    from rasters import write_mosaic

    sw.set_threads(2)
    header("Job", "Local", "Dask", "Extra")
    jobs = (
        ("`person`, 500 photos of 0.2 MP", "person", copies(top / "small", PEOPLE, 500)),
        ("YOLO26n, 58 photos of 1.4 MP", sw.load(YOLO), DRONES),
        ("`face`, a raster of 192 MP", "face", write_mosaic(top / "map.tif", (16_000, 12_000), 1)),
    )
    with two_workers(top) as client:
        for name, model, inputs in jobs:
            here, there = in_turns(
                *(
                    lambda c=each, m=model, i=inputs: sw.Survey(m, i, client=c).write(top / "r.csv")
                    for each in (None, client)
                )
            )
            row(name, f"{here:.1f} s", f"{there:.1f} s", f"{there / here - 1:+.0%}")


def main():
    with tempfile.TemporaryDirectory() as folder:
        for part in chosen(photos, video, report, cluster):
            part(Path(folder))


if __name__ == "__main__":
    main()

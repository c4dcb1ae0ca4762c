"""What the benchmarks share: the data's folder, timing in turns, and tables."""

import contextlib
import io
import json
import os
import subprocess
import sys
import time
from pathlib import Path

SHARED = Path(os.environ.get("SLIDEWIN_DATA", Path(__file__).resolve().parents[2] / "shared")).resolve()
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
DATA = SHARED / "data"
PEERS = Path(os.environ.get("SLIDEWIN_PEERS", Path(__file__).resolve().parents[1] / ".venv-torch/bin/python"))
"""The Python that has PyTorch and SAHI."""
YOLO = SHARED / "models" / "yolo26n.onnx"


def chosen(*parts):
    """The functions that the command line names, or all."""
    return [part for part in parts if part.__name__ in sys.argv[1:] or len(sys.argv) == 1]


def decoded(data):
    """A data set, or the one in a folder, with its images in memory."""
    import slidewin as sw

    data = data if isinstance(data, sw.Dataset) else sw.read_dataset(data)
    return sw.Dataset(map(sw.read_image, data.images), data.truths, ignored=data.ignored, crops=data.crops)


def face_crops():
    import slidewin as sw

    return sw.read_dataset(crops=DATA / "faces/crops", backgrounds=DATA / "faces/backgrounds", label="face")


def car_crops():
    import slidewin as sw

    return sw.read_dataset(crops=DATA / "cars/crops", backgrounds=DATA / "cars/negative-crops", label="car")


def people_crops(margin):
    import slidewin as sw

    with_people = set((DATA / "people" / "backgrounds-with-people.txt").read_text().split())
    backgrounds = [path for path in sorted((DATA / "faces" / "backgrounds").iterdir()) if path.name not in with_people]
    return sw.read_dataset(crops=DATA / "people" / "crops", backgrounds=backgrounds, margin=margin, label="person")


def in_turns(*jobs, seconds=1.0, least=2):
    """The best time of each job. They run in turns, so that a noisy neighbour slows them alike."""
    times = [[] for _ in jobs]
    start = time.perf_counter()
    while len(times[0]) < least or time.perf_counter() - start < seconds:
        for job, taken in zip(jobs, times, strict=True):
            begun = time.perf_counter()
            job()
            taken.append(time.perf_counter() - begun)
    return [min(taken) for taken in times]


# A child's peak memory starts at its parent's, so a small process starts the command.
_MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
process = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(process.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(status > 0)
"""


def measure(*arguments, repeats=1, env=None):
    """The best seconds and the most megabytes of a `slidewin` command."""
    command = sys.executable, "-c", _MEASURE, Path(sys.executable).with_name("slidewin"), *map(str, arguments)
    runs = [subprocess.run(command, capture_output=True, text=True, env=env) for _ in range(repeats)]
    if runs[-1].returncode:
        sys.exit(runs[-1].stderr)
    times, peaks = zip(*(map(float, run.stdout.split()) for run in runs), strict=True)
    return min(times), max(peaks)


def cost(seconds, megabytes):
    """`measure`'s figures as two cells."""
    return f"{seconds:.{2 if seconds < 10 else 0}f} s", f"{megabytes:.0f} MB"


def spelled(options):
    return ", ".join(f"`{name}={value!r}`" for name, value in options.items()) or "default"


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def coco_ap(labels, found, iou=0.5, rename=None):
    """pycocotools' AP for `{file_name: Detections}` against a COCO dictionary, at up to 1,000 boxes an image."""
    import numpy as np
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    ids = {category["name"]: category["id"] for category in labels["categories"]}
    ids |= {old: ids[new] for old, new in (rename or {}).items()}
    results = [
        {"image_id": image["id"], "category_id": ids[label], "score": score, "bbox": [x, y, right - x, bottom - y]}
        for image in labels["images"]
        if image["file_name"] in found
        for (x, y, right, bottom), score, label in found[image["file_name"]]
        if label in ids
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {"info": {}} | labels
        truth.createIndex()
        judge = COCOeval(truth, truth.loadRes(results), "bbox")
        judge.params.imgIds = [image["id"] for image in labels["images"] if image["file_name"] in found]
        judge.params.iouThrs, judge.params.maxDets = np.array([iou]), [1000]
        judge.params.areaRng, judge.params.areaRngLbl = [[0, 1e12]], ["all"]
        judge.evaluate()
        judge.accumulate()
    precision = judge.eval["precision"]
    return precision[precision > -1].mean()


def read_labels(folder):
    return json.loads((folder / "labels.json").read_text())

"""`yolo26n.onnx` beside SAHI, from the files to the boxes, at threshold 0.25.

SAHI needs an environment of its own, which `make bench` sets up.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

from common import DATA, PEERS, YOLO, header, row
from PIL import Image

import slidewin as sw

PHOTOS = [*sorted((DATA / "street").iterdir()), DATA / "drone" / "DJI_0022.JPG"]
FOLDER = sorted((DATA / "visdrone" / "images").glob("*.jpg"))


def ours(model, paths):
    start = time.perf_counter()
    found = [sw.detect(model, paths[0])] if len(paths) == 1 else list(sw.detect_all(model, paths))
    assert all(map(len, found[:1]))
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dynamic", help="the same model with dynamic shapes, for Ultralytics' run at full size")
    options = parser.parse_args()
    command = [PEERS, Path(__file__).with_name("peer_tiling.py"), YOLO, *filter(None, [options.dynamic])]
    peers = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def theirs(peer, paths):
        print(json.dumps([peer, list(map(str, paths))]), file=peers.stdin, flush=True)
        return float(peers.stdout.readline())

    models = [sw.load(YOLO, backend=backend) for backend in ("onnxruntime", "openvino")]
    runs = {"SAHI": lambda paths: theirs("sahi", paths)}
    if options.dynamic:
        runs["Ultralytics, full size"] = lambda paths: theirs("ultralytics", paths)
    runs |= {f"`{model.network.engine.name}`": lambda paths, model=model: ours(model, paths) for model in models}
    header("Input", *runs)
    for name, paths in [
        *(("{}×{}".format(*Image.open(path).size), [path]) for path in PHOTOS),
        (f"VisDrone, each of {len(FOLDER)}", FOLDER),
    ]:
        rounds = []
        for _ in range(4 if len(paths) == 1 else 1):
            rounds.append([time.sleep(0.3) or run(paths) / len(paths) for run in runs.values()])  # Lets spinning end.
        sahi, *others = map(min, zip(*rounds, strict=True))
        row(name, f"{sahi * 1e3:.0f} ms", *(f"**{sahi / other:.1f}×** {other * 1e3:.0f} ms" for other in others))
    peers.stdin.close()
    peers.wait()


if __name__ == "__main__":
    main()

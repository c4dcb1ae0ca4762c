"""Runs the peers of `tiling_speed.py` in their own environment. Reads a job a line, and answers in seconds."""

import json
import os
import sys
import time

os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_VERBOSE": "0", "ORT_DISABLE_TELEMETRY": "1"}


def main():
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # The libraries print.
    from PIL import Image
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction
    from ultralytics import YOLO

    sliced = AutoDetectionModel.from_pretrained("ultralytics", sys.argv[1], confidence_threshold=0.25, device="cpu")
    whole = YOLO(sys.argv[2], task="detect") if len(sys.argv) > 2 else None

    def sahi(path):
        sizes = {"slice_height": 640, "slice_width": 640, "overlap_height_ratio": 0.2, "overlap_width_ratio": 0.2}
        get_sliced_prediction(path, sliced, verbose=0, **sizes)

    def ultralytics(path):
        whole.predict(path, imgsz=Image.open(path).size[::-1], conf=0.25, device="cpu", verbose=False)

    for line in sys.stdin:
        peer, paths = json.loads(line)
        start = time.perf_counter()
        for path in paths:
            {"sahi": sahi, "ultralytics": ultralytics}[peer](path)
        print(time.perf_counter() - start, file=answers, flush=True)


if __name__ == "__main__":
    main()

"""Each kind of neural model on the CPU and on CUDA: time for a decoded 8-megapixel photo, and agreement."""

import argparse
import os

import numpy as np
from common import DATA, SHARED, header, in_turns, row

import slidewin as sw

os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0"}


def compare(make, image):
    models = [sw.load(make(), device=device) for device in ("cpu", "cuda")]
    cpu, gpu = (sw.detect(model, image) for model in models)
    gaps = np.abs(cpu.boxes[:, None] - gpu.boxes).max(axis=2).min(axis=1, initial=np.inf)
    times = [in_turns(lambda model=model: sw.detect(model, image))[0] for model in models]
    return *(f"{taken * 1e3:.0f} ms" for taken in times), f"{len(cpu)}, {len(gpu)}", (gaps <= 1).sum()


def main():
    from ultralytics import YOLO

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--detr", default="facebook/detr-resnet-50")
    name = parser.parse_args().detr
    image = sw.read_image(DATA / "street" / "berlin_01.jpg")
    header("Model", "CPU", "CUDA", "Boxes on each", "Within a pixel")
    row("DETR", *compare(lambda: f"hf:{name}", image))
    row("Ultralytics object, YOLO11n with random weights", *compare(lambda: YOLO("yolo11n.yaml"), image))
    row("`yolo26n.onnx`", *compare(lambda: SHARED / "models" / "yolo26n.onnx", image))


if __name__ == "__main__":
    main()

"""AP50 of `yolo26n.onnx` at threshold 0.01, on small objects and on large ones, and other models' counts."""

import argparse

from common import DATA, SHARED, coco_ap, header, read_labels, row, spelled
from PIL import Image

import slidewin as sw

SETTINGS = [{}, {"zoom": 1.5}, {"tile": 640}, {"tile": 640, "merge": "nms"}, {"zoom": "fit"}]
STEPS = [0, 2100, 3264, 2448]


def ap50(model, folder, enlarge=1, **settings):
    labels = read_labels(folder)
    names = [image["file_name"] for image in labels["images"]]
    pictures = (Image.open(folder / name) for name in names)
    images = (each.resize((each.width * enlarge, each.height * enlarge), Image.BICUBIC) for each in pictures)
    results = zip(names, sw.detect_all(model, images, 0.01, **settings), strict=True)
    return f"{coco_ap(labels, {name: found.with_boxes(found.boxes / enlarge) for name, found in results}):.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="onnxruntime")
    backend = parser.parse_args().backend
    model = sw.load(SHARED / "models" / "yolo26n.onnx", backend=backend)
    header("Data and settings", "AP50")
    for settings in SETTINGS:
        row(f"VisDrone, {spelled(settings)}", ap50(model, DATA / "visdrone", **settings))
    row("Penn-Fudan, `zoom='fit'`", ap50(model, DATA / "people" / "test", zoom="fit"))
    row("Penn-Fudan enlarged four times, default", ap50(model, DATA / "people" / "test", enlarge=4))
    header("Model", "People found on the steps in a street photo")
    for path in sorted((SHARED / "models").glob("*.onnx")):
        other = sw.load(path, backend=backend)
        row(f"`{path.name}`", len(sw.detect(other, DATA / "street" / "berlin_01.jpg", classes="person", region=STEPS)))


if __name__ == "__main__":
    main()

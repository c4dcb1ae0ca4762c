"""Trains HOG on the public sets and tests it: `hog_training.py [faces cars dlib compare large]`."""

import resource
import time

from common import DATA, car_crops, chosen, face_crops, header, row, spelled
from PIL import Image

import slidewin as sw


def timed(dataset, **options):
    start = time.perf_counter()
    return sw.train(dataset, "hog", **options), f"{time.perf_counter() - start:.0f} s"


def faces(**options):
    model, taken = timed(face_crops(), **options)
    start = time.perf_counter()
    ap = sw.evaluate(model, sw.read_dataset(DATA / "faces/test"), iou=0.3).ap_at(0.3)
    row(f"Faces, {spelled(options)}", taken, f"AP {ap:.3f} at IoU 0.3, in {time.perf_counter() - start:.0f} s")


def compare():
    for options in ({"rounds": 0}, {"rounds": 1}, {"kernel": "rbf"}):
        faces(**options)


def cars():
    model, taken = timed(car_crops())
    test, figures = sw.read_dataset(DATA / "cars/test"), []
    for factor in (1, 0.75, 1.5, 2.5):
        images = [
            (each := Image.open(path)).resize([round(side * factor) for side in each.size]) for path in test.images
        ]
        resized = sw.Dataset(images, [truth.with_boxes(truth.boxes * factor) for truth in test.truths])
        figures.append(f"{sw.evaluate(model, resized).ap50:.3f} at {factor}×")
    row("UIUC cars", taken, "AP50 " + ", ".join(figures))


def dlib():
    model, taken = timed(sw.read_dataset(DATA / "dlib-faces/training.xml"))
    test = sw.read_dataset(DATA / "dlib-faces/testing.xml")
    found = dict(zip(test.names, sw.detect_all(model, test.images), strict=True))
    recall = sw.evaluate(found, test, threshold=0).recall
    row(
        "dlib's faces",
        taken,
        f"{round(recall * 25)} of 25, with {sum(map(len, found.values())) - round(recall * 25)} false",
    )


def large():
    """A thousand 9-megapixel images with small objects. It runs first, for its peak memory."""
    one = sw.read_dataset(DATA / "drone")
    _, taken = timed(sw.Dataset(one.images * 1000, [one.truths[0].of_classes({"car"})] * 1000), rounds=1)
    row("1,000 drone photos", taken, f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")


if __name__ == "__main__":
    header("Data", "Training", "Result")
    for part in chosen(large, faces, compare, cars, dlib):
        part()

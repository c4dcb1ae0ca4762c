"""Compares the cascade's options: `variants.py [faces cars turned extend export]`."""

import functools
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from common import DATA, car_crops, chosen, decoded, face_crops, header, in_turns, row
from PIL import Image

import slidewin as sw
from slidewin import opencv
from slidewin.training.boosting import RULES
from slidewin.training.families import FAMILIES
from slidewin.training.report import features_per_window
from slidewin.training.variants import STRUCTURES

OPTIONS = [
    *(("features", name) for name in FAMILIES),
    *(("boosting", name) for name in RULES if name != "gentle"),
    *(("structure", name) for name in STRUCTURES[1:]),
]


@functools.cache
def some_faces():
    """Every fourth crop, and all backgrounds."""
    data = face_crops()
    return decoded(data.subset([i for i, truth in enumerate(data.truths) if i % 4 == 0 or not len(truth)]))


@functools.cache
def face_test():
    return decoded(DATA / "faces/test")


def timed(job, *arguments, **options):
    start = time.perf_counter()
    return job(*arguments, **options), time.perf_counter() - start


def face_ap(model, test):
    return sw.evaluate(model, test, iou=0.3).ap_at(0.3)


def faces():
    header("Option", "AP", "Features a window", "Scan", "Training")
    for name, value in OPTIONS:
        model, training = timed(sw.train, some_faces(), rounds=2, **{name: value})
        (ap, scan), work = timed(face_ap, model, face_test()), features_per_window(model, face_test().images[::10])
        row(f"`--{name} {value}`", f"{ap:.3f}", f"{work:.0f}", f"{scan:.1f} s", f"{training:.0f} s")


def cars():
    data, test = car_crops(), decoded(DATA / "cars/test")
    header("Option", "AP50 on cars", "Training")
    for name, value in OPTIONS:
        model, training = timed(sw.train, data, **{name: value})
        row(f"`--{name} {value}`", f"{sw.evaluate(model, test).ap50:.3f}", f"{training:.0f} s")


def turned_copies(test):
    """Each image turned by an angle from -45 to 45 degrees. A box keeps its size."""
    images, truths = [], []
    for image, truth, angle in zip(test.images, test.truths, np.linspace(-45, 45, len(test)), strict=True):
        picture = Image.fromarray(image).rotate(angle, Image.Resampling.BILINEAR, expand=True)
        low, high = (truth.boxes[:, :2] @ [1, 1j], truth.boxes[:, 2:] @ [1, 1j])
        centres = ((low + high) / 2 - complex(*image.shape[1::-1]) / 2) * np.exp(-1j * np.radians(angle))
        corners = (centres + complex(*picture.size) / 2)[:, None] + (high - low)[:, None] * [-0.5, 0.5]
        images.append(np.asarray(picture))
        truths.append(truth.with_boxes(corners.view(np.float64)))
    return sw.Dataset(images, truths)


def turned(test=None):
    test = turned_copies(test or face_test())
    trained = [timed(sw.train, some_faces(), turn=45, boosting=rule, rounds=3) for rule in ("vector", "gentle")]
    scans = in_turns(*(lambda model=model: list(sw.detect_all(model, test.images)) for model, _ in trained))
    header("`--turn 45`", "AP", "Scan", "Training")
    for name, (model, training), scan in zip(("Vector boosting", "Separate cascades"), trained, scans, strict=True):
        row(name, f"{face_ap(model, test):.3f}", f"{scan:.2f} s", f"{training:.0f} s")


def extend(test=None):
    """A tree model is shown its errors in every fifth test image, and judged on the others."""
    test = test or face_test()
    shown, others = test.subset(range(0, len(test), 5)), test.subset([i for i in range(len(test)) if i % 5])
    first = timed(sw.train, some_faces(), structure="tree")
    header("Model", "Misses", "False alarms", "AP elsewhere", "Training")
    for name, (model, taken) in (("Trained", first), ("Extended", timed(sw.train, shown, extend=first[0]))):
        result = sw.evaluate(model, shown, iou=0.4)
        misses = result.objects - result.true_detections
        row(name, misses, result.false_detections, f"{face_ap(model, others):.3f}", f"{taken:.1f} s")


def export(test=None):
    """OpenCV scans at step 1.1, and a box's score is its count of neighbours."""
    test = test or face_test()
    cv2.setNumThreads(1)
    header("Classic cascade", "Training, CPU", "AP in OpenCV", "Images with the same boxes in `slidewin.opencv`")
    for features in ("lbp", "haar"):
        start = time.process_time()
        model, found, same = sw.train(face_crops(), features=features, structure="classic"), {}, 0
        taken = time.process_time() - start
        with tempfile.TemporaryDirectory() as folder:
            (path,) = sw.export(model, Path(folder) / "cascade.xml")
            theirs, ours = cv2.CascadeClassifier(str(path)), opencv.CascadeClassifier(str(path))
        for index, image in enumerate(test.images):
            rects, counts = theirs.detectMultiScale2(image, 1.1, 1)
            same += np.array_equal(rects, ours.detectMultiScale2(image, 1.1, 1)[0])
            found[index] = sw.Detections(np.reshape(rects, (-1, 2, 2)).cumsum(axis=1).reshape(-1, 4), np.ravel(counts))
        row(features, f"{taken:.0f} s", f"{face_ap(found, test):.3f}", f"{same} of {len(test)}")


if __name__ == "__main__":
    sw.train(some_faces().subset([0, 1, len(some_faces()) - 1]), features=",".join(FAMILIES), rounds=1)  # Compiles.
    for part in chosen(faces, cars, turned, extend, export):
        part()

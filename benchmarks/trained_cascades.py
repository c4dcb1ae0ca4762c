"""The built-in models beside OpenCV, and training on the public sets.

`trained_cascades.py [face person training preferences bands]`
"""

import resource
import time

import cv2
import numpy as np
from common import DATA, car_crops, chosen, decoded, face_crops, header, in_turns, row

import slidewin as sw
from slidewin.training.report import features_per_window

FALSE = (10, 31, 50, 95, 167)


def speed(model, peer, images):
    """How many times as fast we are, at the threshold that the AP needs, on one thread and on two."""
    for threads in (1, 2):
        sw.set_threads(threads)
        cv2.setNumThreads(threads)
        jobs = lambda: [sw.detect(model, image, 0.01) for image in images], lambda: list(map(peer, images))
        ours, theirs = in_turns(*jobs)
        yield f"**{theirs / ours:.1f}×** {ours:.2f} s"


def face():
    model, test = sw.load("face"), decoded(DATA / "faces/test")
    result, peer = sw.evaluate(model, test, iou=0.3), cv2.data.haarcascades + "haarcascade_frontalface_alt2.xml"
    peer = cv2.CascadeClassifier(peer)
    header("AP", f"Found at {' / '.join(map(str, FALSE))} false, %", "Features a window", "1 thread", "2 threads")
    rates = " / ".join(f"{100 * result.rate_at(false):.1f}" for false in FALSE)
    ratios = speed(model, lambda image: peer.detectMultiScale(image, 1.1, 1), test.images)
    row(f"{result.ap_at(0.3):.3f}", rates, f"{features_per_window(model, test.images):.0f}", *ratios)
    parts = [sw.evaluate(model, DATA / "dlib-faces" / name, iou=0.3) for name in ("training.xml", "testing.xml")]
    found, false = sum(part.true_detections for part in parts), sum(part.false_detections for part in parts)
    print(f"\nAt its default threshold it finds {found} of dlib's 43 faces, with {false} false alarms.")


def person():
    model, test, hog = sw.load("person"), decoded(DATA / "people/test"), cv2.HOGDescriptor()
    hog.setSVMDetector(cv2.HOGDescriptor_getDefaultPeopleDetector())
    ratios = speed(model, lambda image: hog.detectMultiScale(image, -0.5, (8, 8), (32, 32), 1.05, 0), test.images)
    header("AP50", "1 thread", "2 threads")
    row(f"{sw.evaluate(model, test).ap50:.3f}", *ratios)


def trained(name, dataset, test, iou=0.5, **options):
    start = time.perf_counter()
    model = sw.train(dataset, **options)
    taken, start = time.perf_counter() - start, time.perf_counter()
    result = sw.evaluate(model, test, iou=iou)
    scanned = f"{time.perf_counter() - start:.2f} s"
    parts = ", ".join(f"{label} {part.ap50:.3f}" for label, part in result.by_class.items())
    row(name, f"{taken:.0f} s", f"{result.ap_at(iou):.3f}" + f" ({parts})" * (len(model.classes) > 1), scanned)


def training():
    sw.train(car_crops().subset([0, 1, 1000]), rounds=1)  # Compiles.
    header("Data", "Training", "AP", "Testing")
    trained("6,713 face crops", face_crops(), decoded(DATA / "faces/test"), iou=0.3)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    trained("BCCD, 31 images", sw.read_dataset(DATA / "bccd/train"), decoded(DATA / "bccd/test"))
    trained("UIUC cars", car_crops(), decoded(DATA / "cars/test"))
    dlib = (sw.read_dataset(DATA / "dlib-faces" / name) for name in ("training.xml", "testing.xml"))
    trained("dlib's 18 faces", *dlib)
    print(f"\nThe faces take {peak:.2f} GB.")


def preferences():
    header("Faces, with `--prefer`", "Training", "AP", "Testing")
    for prefer in ("speed", "accuracy"):
        trained(prefer, face_crops(), decoded(DATA / "faces/test"), iou=0.3, prefer=prefer)


def bands():
    """The first 22 frames train, the next two are skipped, and the last ten test."""
    labels = sw.read_dataset(DATA / "llvip/Annotations", images=DATA / "llvip/visible")
    visible = [sw.read_image(path) for path in labels.images]
    thermal = [sw.read_image(DATA / "llvip/infrared" / path.name)[..., 0] for path in labels.images]
    both = list(map(np.dstack, zip(visible, thermal, strict=True)))
    header("LLVIP", "Training", "AP50", "Testing")
    for name, images in (("Visible", visible), ("Thermal", thermal), ("All four bands", both)):
        frames = sw.Dataset(images, labels.truths)
        trained(name, frames.subset(range(22)), frames.subset(range(24, 34)))


if __name__ == "__main__":
    for part in chosen(training, face, person, preferences, bands):
        part()

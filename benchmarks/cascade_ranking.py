"""How well `sw.detect` ranks a stock cascade's faces, beside OpenCV's neighbour count: AP at IoU 0.3."""

import cv2
import numpy as np
from common import DATA, coco_ap, header, in_turns, read_labels, row

import slidewin as sw

FOLDER = DATA / "faces" / "test"


def compare(path, labels, images):
    classifier, model, found = cv2.CascadeClassifier(str(path)), sw.load(path), [{}, {}]

    def theirs():
        for name, image in images.items():
            rects, counts = classifier.detectMultiScale2(image, 1.1, 1)
            rects = np.reshape(rects, (-1, 4))
            found[0][name] = sw.Detections(np.hstack([rects[:, :2], rects[:, :2] + rects[:, 2:]]), counts, "face")

    def ours():
        found[1] = {name: sw.detect(model, image, 0.01) for name, image in images.items()}

    slow, fast = in_turns(theirs, ours)
    return *(f"{coco_ap(labels, each, 0.3):.3f}" for each in found), f"{slow / fast:.1f}×"


def main():
    labels = read_labels(FOLDER)
    images = {image["file_name"]: cv2.imread(str(FOLDER / image["file_name"]), 0) for image in labels["images"]}
    header("Cascade", "OpenCV's AP", "Our AP", "Our speed")
    for name in ("frontalface_alt2", "frontalface_default"):
        row(f"`{name}`", *compare(f"{cv2.data.haarcascades}haarcascade_{name}.xml", labels, images))
    row("`lbpcascade_frontalface`", *compare(DATA / "cascades/lbp/lbpcascade_frontalface.xml", labels, images))


if __name__ == "__main__":
    main()

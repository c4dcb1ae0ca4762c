"""Counts the boxes that equal OpenCV's, for every cascade on `faces/test` and OpenCV's regression images."""

from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from common import DATA, header, row

from slidewin import opencv

REGRESSION = DATA / "opencv-regression" / "cascadeandhog"


def main():
    photos = [*(DATA / "faces" / "test" / "images").iterdir(), *(REGRESSION / "images").iterdir()]
    images = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in photos]
    paths = [*Path(cv2.data.haarcascades).glob("*.xml"), *DATA.glob("cascades/*/*.xml"), *REGRESSION.glob("cascades/*")]
    header("Cascades", "Raw: equal", "of", "Grouped: equal", "of")
    totals = np.zeros(4, int)
    for path in paths:
        classifiers = cv2.CascadeClassifier(str(path)), opencv.CascadeClassifier(path)
        counts = []
        for neighbours in (0, 3):
            theirs, ours = (
                Counter(
                    (i, *box) for i, image in enumerate(images) for box in each.detectMultiScale(image, 1.1, neighbours)
                )
                for each in classifiers
            )
            counts += [(theirs & ours).total(), (theirs | ours).total()]
        if counts[::2] != counts[1::2]:
            row(f"{path.parent.name}/{path.stem}", *counts)
        totals += counts
    row(f"{len(paths)} files, {len(images)} images", *(f"{each:,}" for each in totals))


if __name__ == "__main__":
    main()

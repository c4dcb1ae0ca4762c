"""`HOGDescriptor.detectMultiScale` beside OpenCV's, with OpenCV's people weights: equal windows, and speed."""

from collections import Counter

import cv2
from common import DATA, header, in_turns, row

import slidewin as sw
from slidewin import opencv

SIZES = [(320, 240), (640, 480), (1920, 1080)]


def main():
    pair = cv2.HOGDescriptor(), opencv.HOGDescriptor()
    for hog in pair:
        hog.setSVMDetector(opencv.HOGDescriptor_getDefaultPeopleDetector())
    images = [cv2.imread(str(path)) for path in sorted((DATA / "people" / "test" / "images").iterdir())]
    theirs, ours = (
        Counter(
            (i, *box)
            for i, each in enumerate(images)
            for box in hog.detectMultiScale(each, -0.5, (8, 8), (32, 32), 1.05, 0)[0]
        )
        for hog in pair
    )
    print(f"On Penn-Fudan, {(theirs & ours).total():,} of {(theirs | ours).total():,} raw windows equal OpenCV's.")

    photo = cv2.imread(str(DATA / "street" / "DSC00001.JPG"))
    header("Image", "Threads", *(f"{width}×{height}" for width, height in SIZES))
    for kind, source in (("Colour", photo), ("Grey", photo[..., 1])):
        for threads in (1, 2):
            cv2.setNumThreads(threads)
            sw.set_threads(threads)
            scaled = [cv2.resize(source, size, interpolation=cv2.INTER_AREA) for size in SIZES]
            times = [
                in_turns(*(lambda h=h, i=image: h.detectMultiScale(i) for h in pair), seconds=0.5) for image in scaled
            ]
            row(kind, threads, *(f"**{slow / fast:.1f}×** {fast * 1e3:.3g} ms" for slow, fast in times))


if __name__ == "__main__":
    main()

"""`detectMultiScale` beside OpenCV's, with default arguments, on a grey street photo at several sizes.

python benchmarks/cascade_speed.py [--all] [--avx2]
"""

import argparse
import os
from pathlib import Path

from common import DATA, header, in_turns, row

SIZES = [(320, 240), (640, 480), (1920, 1080), (3264, 2448)]
USUAL = [
    "frontalface_default",
    "frontalface_alt2",
    "fullbody",
    "eye_tree",
    "2splits",
    "16stages",
    "lbpcascade_frontalface.",
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="every stock and LBP file, without the largest size")
    parser.add_argument("--avx2", action="store_true", help="compile for a processor without AVX-512")
    options = parser.parse_args()
    if options.avx2:
        os.environ |= {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "", "OPENCV_CPU_DISABLE": "AVX512-SKX"}
    import cv2

    import slidewin as sw
    from slidewin import opencv

    paths = sorted(Path(cv2.data.haarcascades).glob("*.xml")) + sorted((DATA / "cascades" / "lbp").glob("*.xml"))
    paths = paths if options.all else [next(path for path in paths if part in path.name) for part in USUAL]
    sizes = SIZES[:-1] if options.all else SIZES
    photo = cv2.imread(str(DATA / "street" / "DSC00001.JPG"), cv2.IMREAD_GRAYSCALE)
    images = [cv2.resize(photo, size, interpolation=cv2.INTER_AREA) for size in sizes]
    header("Cascade", "Threads", *(f"{width}×{height}" for width, height in sizes))
    for path in paths:
        theirs, ours = cv2.CascadeClassifier(str(path)), opencv.CascadeClassifier(path)
        for threads in (1, 2):
            cv2.setNumThreads(threads)
            sw.set_threads(threads)
            times = [
                in_turns(*(lambda c=c, image=image: c.detectMultiScale(image) for c in (theirs, ours)), seconds=0.5)
                for image in images
            ]
            name = path.stem.removeprefix("haarcascade_")
            row(f"`{name}`", threads, *(f"**{slow / fast:.1f}×** {fast * 1e3:.3g} ms" for slow, fast in times))


if __name__ == "__main__":
    main()

"""Trains the weights of `slidewin.opencv.people_detector()` with `--write`, and measures them beside OpenCV's."""

import argparse
import logging

import cv2
import numpy as np
from common import DATA, coco_ap, header, people_crops, read_labels, row

import slidewin as sw
from slidewin import opencv
from slidewin.opencv.people import WEIGHTS

TEST = DATA / "people" / "test"


def train():
    model = sw.train(people_crops(margin=16), "hog", window=(64, 128), cell=8, rounds=5, seed=0)
    (scorer,) = model.scorers
    # As with OpenCV's weights, a margin of 0 suits everyday use, and -0.5 gives a whole curve.
    slope, offset = scorer.calibration
    usual, least = ((np.log(score / (1 - score)) - offset) / slope for score in (model.threshold, 0.01))
    np.save(WEIGHTS, (np.append(scorer.weights, scorer.bias - usual) * 0.5 / (usual - least)).astype(np.float32))


def ap50(weights):
    """Threshold -0.5, stride 8, padding 32, step 1.05; boxes trimmed to 62% by 75%; NMS at IoU 0.3."""
    hog, labels, found = opencv.HOGDescriptor(), read_labels(TEST), {}
    hog.setSVMDetector(weights)
    for name in (image["file_name"] for image in labels["images"]):
        rects, margins = hog.detectMultiScale(cv2.imread(str(TEST / name)), -0.5, (8, 8), (32, 32), 1.05, 0)
        corners, sides = np.reshape(rects, (-1, 2, 2)).swapaxes(0, 1)
        boxes = np.hstack([corners + sides * (0.19, 0.125), corners + sides * (0.81, 0.875)])
        found[name] = sw.nms(sw.Detections(boxes, margins, "person"), iou=0.3)
    return f"{coco_ap(labels, found):.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true")
    if parser.parse_args().write:
        logging.basicConfig(level=logging.INFO, format="%(message)s")
        train()
    header("Weights", "AP50 on Penn-Fudan")
    row("OpenCV's", ap50(opencv.HOGDescriptor_getDefaultPeopleDetector()))
    row("`people_detector()`", ap50(opencv.people_detector()))


if __name__ == "__main__":
    main()

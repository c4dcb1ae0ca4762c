"""Trains the built-in models again: `built_in_recipe.py [face person]`. On one machine it gives the same files."""

import dataclasses
import logging
import sys

from common import DATA, face_crops, people_crops

import slidewin as sw
from slidewin.api.loading import BUILT_IN


def face():
    # Most photos are larger than the backgrounds that calibration saw, and so have more chances of a false alarm.
    return dataclasses.replace(sw.train(face_crops(), seed=0), threshold=0.7)


def person():
    # The margin is the median box that yolo26n gives the people in the training crops.
    return sw.train(people_crops(margin=(29, 31, 29, 34)), prefer="accuracy", grey=True, seed=0)


if __name__ == "__main__":
    logging.basicConfig(format="%(relativeCreated)6d %(message)s")
    logging.getLogger("slidewin").setLevel(logging.INFO)
    for name in sys.argv[1:] or BUILT_IN:
        sw.save(globals()[name](), BUILT_IN[name])
        print(f"{name}, from {DATA}: {BUILT_IN[name].stat().st_size:,} bytes")

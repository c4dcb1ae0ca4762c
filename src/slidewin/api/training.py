"""`train`."""

import logging
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from slidewin.core.dataset import Dataset
from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError, check_choice, check_number, check_whole
from slidewin.detection.scan import Scan
from slidewin.io.images import read_image
from slidewin.io.results import Result, write_results
from slidewin.training.checkpoint import fingerprint
from slidewin.training.hog_learner import hog_learners
from slidewin.training.loop import Loop, Progress
from slidewin.training.session import Session
from slidewin.training.shapes import Objects, choose_shapes

_LOOKED_AT = 12  # Labelled images, to tell whether they are in colour and show the objects' surroundings.


def train(
    dataset: Dataset,
    method: str = "hog",
    *,
    seed: int = 0,
    minutes: float | None = None,
    rounds: int = 3,
    mirror: bool = True,
    kernel: str = "linear",
    window: tuple[int, int] | None = None,
    cell: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    unlabelled: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Scan:
    """Learn a detector from labelled boxes. The same data and seed give the same model, unless `minutes` bites.

    What it does and why it stops is logged at level INFO, to the logger "slidewin".

    Args:
        method: "hog", for HOG descriptors and a support vector machine.
        minutes: stop mining early enough to end in about this time.
        rounds: the most rounds of mining hard negatives.
        mirror: whether an object's mirror image is one too. It is not for text or arrows.
        kernel: "linear", or "rbf" to rescore what the linear machine lets through: slower, and often better.
        window: one window for each class, which the object fills, in place of those chosen from the boxes.
        cell: the side of a HOG cell in the window's pixels.
        checkpoint: a file in which to keep each round, and from which to go on. The caller deletes it.
        unlabelled: a .csv or .json file in which to list the probable unlabelled objects, if there are any.
        progress: wraps `(items, total, description)` to show how far each step is.
    """
    start = time.monotonic()
    if not isinstance(dataset, Dataset):
        raise SlidewinError(f"a {type(dataset).__name__} is not a data set; use read_dataset(path) or Dataset(...)")
    check_choice("method", method, ["hog"])
    check_choice("kernel", kernel, ["linear", "rbf"])
    seed, rounds = check_whole("seed", seed, 0), check_whole("rounds", rounds, 0, 100)
    seconds = None if minutes is None else 60 * check_number("minutes", minutes, 0)
    shapes, objects = choose_shapes(dataset, one_each=window is not None)
    bands, context = _look(dataset, objects)
    learners = hog_learners(shapes, bands, context, window, cell, kernel == "rbf", seed)
    session = Session(dataset, shapes, objects, learners, bands, bool(mirror), seed)
    path = None if checkpoint is None else Path(checkpoint)
    key = fingerprint(dataset, {"learners": learners, "mirror": mirror, "rounds": rounds}) if path else ""
    model, suspects = Loop(session, rounds, seconds, path, key, progress or _silently, start).run()
    if unlabelled is not None and suspects:
        write_results(
            (Result(name, (0, 0), Detections([box], labels=label)) for name, label, box in suspects), Path(unlabelled)
        )
        logging.getLogger(__name__).info("The probable unlabelled objects are listed in %s.", unlabelled)
    return model


def _look(dataset: Dataset, objects: Objects) -> tuple[int, bool]:
    """The bands to learn from, and whether most objects have room around them."""
    in_colour, room = [], []
    for row in np.unique(np.linspace(0, len(objects.boxes) - 1, _LOOKED_AT).astype(int)):
        image, box = read_image(dataset.images[objects.images[row]]), objects.boxes[row]
        in_colour.append(image.ndim == 3 and bool(np.ptp(image[::4, ::4], axis=2).max() > 8))
        room.append(min(*box[:2], *(image.shape[1::-1] - box[2:])) / np.sqrt(np.prod(box[2:] - box[:2])))
    return 3 if np.mean(in_colour) > 0.5 else 1, bool(np.median(room) > 0.06)


def _silently(items: Iterable[Any], total: int, description: str) -> Iterable[Any]:
    return items

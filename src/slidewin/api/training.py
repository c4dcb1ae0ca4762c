"""`train`."""

import logging
import math
import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from slidewin.api.loading import gpu_number, load
from slidewin.core.dataset import Dataset
from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError, check_choice, check_number, check_whole, need
from slidewin.core.pixels import Reading
from slidewin.core.progress import Progress, silently
from slidewin.core.protocols import Detector
from slidewin.io.results import write_results
from slidewin.training.appearance import look_at
from slidewin.training.checkpoint import fingerprint
from slidewin.training.chips import in_chips, on_whole
from slidewin.training.extending import extended
from slidewin.training.hog_learner import hog_learners
from slidewin.training.learner import Learner
from slidewin.training.loop import Loop
from slidewin.training.preferences import cascade_learners
from slidewin.training.session import Session
from slidewin.training.shapes import SPREAD, SPREAD_IF_MOVED, choose_shapes, turned
from slidewin.training.variants import Variant, checked_variant

_SPREADS = {"cascade": SPREAD_IF_MOVED, "hog": SPREAD}


def train(
    dataset: Dataset,
    method: str | None = None,
    *,
    seed: int = 0,
    minutes: float | None = None,
    prefer: str = "balance",
    features: str | Iterable[str] = "channels",
    boosting: str = "gentle",
    structure: str = "soft",
    stage_hit: float | None = None,
    stage_false: float | None = None,
    turn: float = 0,
    extend: Any = None,
    rounds: int | None = None,
    mirror: bool = True,
    grey: bool = False,
    bands: Sequence[int] | None = None,
    kernel: str = "linear",
    window: tuple[int, int] | None = None,
    cell: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    unlabelled: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    device: str = "cpu",
) -> Detector:
    """Learn a detector from labelled boxes. The same data and seed give the same model, unless `minutes` bites.

    What it does and why it stops is logged at level INFO, to the logger "slidewin".

    Args:
        method: "cascade", for boosted trees on channel features; "hog", for HOG descriptors and a support vector
            machine; or "cnn", for a small convolutional network, which needs PyTorch and may use a `device`.
            By default "cascade", unless `kernel` or `cell` is given, which only "hog" has.
        prefer: "speed", "balance" or "accuracy", for a cascade.
        features, boosting, structure: a cascade's variant; `docs/variants.md` lists and compares them.
        stage_hit, stage_false: the share of objects and of backgrounds that each stage should pass, in place of the
            search for them. Not for a soft cascade.
        turn: also find the objects turned by up to this many degrees either way. Boxes keep their size, so it suits
            objects that are about as wide as tall.
        extend: a trained cascade, or its file, whose errors on this data set are to be mended. It has no other option.
        grey: ignore the colour of RGB images. The model is then faster, and works as well on grey images.
        bands: the bands of the images to use, counted from 1. The model remembers them. By default, all.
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
    check_choice("kernel", kernel, ["linear", "rbf"])
    wants_hog = kernel != "linear" or cell is not None
    check_choice("method", method := method or ("hog" if wants_hog else "cascade"), ["cascade", "hog", "cnn"])
    variant = checked_variant(features, boosting, structure, stage_hit, stage_false)
    wants_cascade = prefer != "balance" or variant != Variant()
    gpu = gpu_number(device)
    for owner, wanted, names in (
        ("hog", wants_hog, "kernel and cell"),
        ("cascade", wants_cascade or extend is not None, "prefer, features, boosting, structure and extend"),
        ("cnn", gpu is not None, "devices"),
    ):
        if wanted and method != owner:
            raise SlidewinError(f"the method is {method}, but {names} are for {owner}")
    if method == "cnn" and (turn or grey or window is not None):
        raise SlidewinError("the method is cnn, but turn, grey and window are for cascade and hog")
    seed, rounds = check_whole("seed", seed, 0), None if rounds is None else check_whole("rounds", rounds, 0, 100)
    seconds = None if minutes is None else 60 * check_number("minutes", minutes, 0)
    if bands is not None:
        Reading(len(bands := tuple(bands)) if method == "cascade" and bands else 3, chosen=bands).check()
    dataset = in_chips(dataset)
    if extend is not None:
        if wants_cascade or bands or turn or grey or window is not None:
            raise SlidewinError("a model that is extended keeps its method, features and windows; leave those out")
        return extended(load(extend), dataset, bool(mirror), seed, progress or silently)
    if method == "cnn":
        from slidewin.training.network_session import network_session

        need("torch", extra="torch")
        session: Session = network_session(dataset, choose_shapes(dataset)[1], bands, bool(mirror), rounds, gpu, seed)
    else:
        spread = math.inf if window is not None or variant.needs_one_window else _SPREADS[method]
        shapes, objects = choose_shapes(dataset, spread)
        reading, room = look_at(dataset, objects, bool(grey) or variant.reads_pixels_only, bands)
        if check_number("turn", turn, 0, 180):
            shapes, objects = turned(shapes, objects, turn)
        reading = reading if reading.is_photo or method == "cascade" else Reading(3)
        learners: Sequence[Learner] = (
            cascade_learners(shapes, reading.bands or 1, room, window, variant, prefer, rounds, seed)
            if method == "cascade"
            else hog_learners(shapes, reading.bands or 1, room, window, cell, kernel == "rbf", rounds, seed)
        )
        session = Session(dataset, shapes, objects, learners, reading, bool(mirror), seed)
    path = None if checkpoint is None else Path(checkpoint)
    options: dict[str, Any] = {"learners": session.learners, "mirror": mirror, "rounds": session.plan.rounds}
    options |= {
        name: value for name, value in (("ranges", session.reading.ranges), ("turn", turn), ("bands", bands)) if value
    }
    key = fingerprint(dataset, options) if path else ""
    model, suspects = Loop(session, seconds, path, key, progress or silently, start).run()
    if unlabelled is not None and suspects:
        rows = (on_whole(dataset, name, Detections([box], labels=label)) for name, label, box in suspects)
        write_results(rows, Path(unlabelled))
        logging.getLogger(__name__).info("The probable unlabelled objects are listed in %s.", unlabelled)
    return model

"""Cuts rasters into chips, so that training needs little memory and has images to hold apart."""

import logging
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from slidewin.core.dataset import Dataset
from slidewin.core.detections import Detections
from slidewin.io import tiffs
from slidewin.io.headers import read_header
from slidewin.io.rasters import Chip
from slidewin.io.results import Result

_SIDE = 1024  # Of a chip's core, unless the objects are large or the raster is small.
_SMALL = 2048  # A raster up to this side is taken to be labelled all over.
_FEW = 5  # With fewer labelled images than this, even small rasters are cut.
_BACKGROUNDS = 64  # The most chips of a raster that has no labels.

_log = logging.getLogger(__name__)


def in_chips(dataset: Dataset) -> Dataset:
    """The data set with its rasters cut up. Each object is learned in the chip whose core holds its centre."""
    are_few, rows = sum(len(truth) > 0 for truth in dataset.truths) < _FEW, list[tuple[Any, ...]]()
    for row in zip(dataset.images, dataset.truths, dataset.ignored, dataset.names, strict=True):
        is_tiff = isinstance(row[0], str | os.PathLike) and Path(row[0]).suffix.lower() in tiffs.SUFFIXES
        header = read_header(Path(row[0])) if is_tiff and not (dataset.crops and len(row[1])) else None
        is_cut = header and header.is_raster and (max(header.size) > _SMALL or (are_few and len(row[1])))
        rows += _chips(Path(row[0]), header.size, *row[1:]) if header and is_cut else [row]
    if not any(isinstance(row[0], Chip) for row in rows):
        return dataset
    images, truths, ignored, names = zip(*rows, strict=True)
    return Dataset(images, truths, ignored=ignored, names=names, classes=dataset.classes, crops=dataset.crops)


def on_whole(dataset: Dataset, name: str, found: Detections) -> Result:
    """What was found in one of `in_chips`'s images, as a result for its file."""
    image = dataset.images[dataset.names.index(name)]
    if isinstance(image, Chip):
        return Result(name.rpartition(" (from ")[0], (0, 0), found.moved(*image.box[:2]))
    return Result(name, (0, 0), found)


def _chips(
    path: Path, size: tuple[int, int], truth: Detections, ignored: Detections, name: str
) -> Iterator[tuple[Any, ...]]:
    longest = float((truth.boxes[:, 2:] - truth.boxes[:, :2]).max(initial=0))
    side = max(_SIDE if max(size) > _SMALL else math.sqrt(math.prod(size)) / 3, 2 * longest)
    counts = np.maximum(np.rint(np.divide(size, side)).astype(int), 1)
    cells = (truth.centres * counts // size).astype(int).clip(0, counts - 1) @ (1, counts[0])
    wanted = np.arange(counts.prod())
    if not len(truth):
        wanted = np.random.default_rng(0).permutation(wanted)[:_BACKGROUNDS]
    elif max(size) > _SMALL and len(labelled := np.unique(cells)) < len(wanted):  # Few label all of a large raster.
        _log.info(
            "Of %s, only the %d of %d squares that hold labels are learned from.", name, len(labelled), len(wanted)
        )
        wanted = labelled
    for cell in wanted.tolist():
        place, own = np.array(divmod(cell, counts[0])[::-1]), truth[cells == cell]
        core = np.hstack([place, place + 1]) * np.tile(size / counts, 2)
        # Windows show some of an object's surroundings.
        room = (own.boxes[:, 2:] - own.boxes[:, :2]).max(axis=1, keepdims=True) / 2 * (-1, -1, 1, 1)
        shown = np.vstack([core, own.boxes + room]).clip(0, size * 2)
        left, top, right, bottom = np.rint([*shown[:, :2].min(axis=0), *shown[:, 2:].max(axis=0)]).astype(int).tolist()
        chip = Chip(path, (left, top, right, bottom))
        others = Detections.concatenate([truth[cells != cell], ignored]).moved(-left, -top).clipped(chip.size)
        yield chip, own.moved(-left, -top), others, f"{name} (from {left},{top})"

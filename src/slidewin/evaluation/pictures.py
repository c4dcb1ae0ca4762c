"""Draws an evaluation's curves and worst mistakes, and a search's trials."""

import itertools
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.evaluation.figures import Evaluation, Mistake
from slidewin.evaluation.search import Trial
from slidewin.io.headers import read_header
from slidewin.io.images import read_picture
from slidewin.io.plots import Cutout, Series, cut_out, save_chart, save_sheet
from slidewin.io.rasters import Chip

_MAX_CLASSES, _MAX_MISTAKES = 9, 24
_LABELLED, _DETECTED, _MISTAKE = "#00e676", "#00b0ff", "#ff1744"
_POINT = {"marker": "o", "color": "black", "linestyle": "", "clip_on": False}


def draw_evaluation(result: Evaluation, folder: Path) -> None:
    """Write three charts and two sheets of mistakes into a folder."""
    parts = _parts(result)
    _draw_precision(result, parts, folder / "precision-recall.png")
    _draw_rate(result, parts, folder / "detection-rate.png")
    _draw_miss_rate(result, parts, folder / "miss-rate.png")
    missed = result.objects - result.true_detections
    for name, mistakes, total in (
        ("misses", result.misses(_MAX_MISTAKES), missed),
        ("false alarms", result.false_alarms(_MAX_MISTAKES), result.false_detections),
    ):
        title = f"Worst {name}: {len(mistakes)} of {total} (red), among labels (green) and detections (blue)"
        path = folder / f"{name.replace(' ', '-')}.png"
        save_sheet(path, title if total else f"No {name}", _cutouts(result, mistakes))


def draw_trials(trials: Sequence[Trial], best: Trial, iou: float, path: Path) -> None:
    """Write a chart of accuracy against time. The first trial is the start."""
    front: list[Trial] = []
    for trial in sorted(trials, key=lambda each: each.seconds):
        if not front or trial.ap > front[-1].ap:
            front.append(trial)
    dots = {"linestyle": "", "marker": "o"}
    series = [
        Series(name, [1000 * each.seconds for each in group], [each.ap for each in group], style)
        for name, group, style in (
            ("trials", trials, dots | {"color": "grey"}),
            ("the best in that time", front, {"drawstyle": "steps-post", "color": "C0"}),
            ("start", trials[:1], dots | {"marker": "s", "markersize": 9, "color": "C1"}),
            ("chosen", [best], dots | {"marker": "*", "markersize": 16, "color": "C2"}),
        )
    ]
    times = [1000 * trial.seconds for trial in trials]
    labels = {"xlabel": "Milliseconds an image", "ylabel": f"AP at IoU {iou:g}"}
    save_chart(path, f"Chosen: {best}", series, xscale="log", xlim=(min(times) / 1.6, max(times) * 1.6), **labels)


def _parts(result: Evaluation) -> list[tuple[str, Evaluation]]:
    """What gets a line: the commonest classes, after all of them together if there are several."""
    parts = sorted((item for item in result.by_class.items() if item[1].objects), key=lambda item: -item[1].objects)
    return ([("all classes", result)] if parts and len(result.classes) > 1 else []) + parts[:_MAX_CLASSES]


def _point(result: Evaluation, x: float, y: float) -> Series:
    name = f"threshold {result.threshold:g}" if math.isfinite(result.threshold) else "all detections"
    return Series(name, [x], [y], _POINT)


def _draw_precision(result: Evaluation, parts: list[tuple[str, Evaluation]], path: Path) -> None:
    series = [
        Series(
            f"{name}: AP {part.ap_at(result.iou):.3f}",
            np.append(0, part.curve.recall) if len(part.curve.true) else [],
            np.append(part.curve.precision[:1], part.curve.precision),
            {},
        )
        for name, part in parts
    ]
    series.append(_point(result, result.recall, result.precision))
    title = f"Precision and recall at IoU {result.iou:g}"
    save_chart(path, title, series, xlabel="Recall", ylabel="Precision", xlim=(0, 1.02), ylim=(0, 1.02))


def _draw_rate(result: Evaluation, parts: list[tuple[str, Evaluation]], path: Path) -> None:
    most = max(int(result.curve.false.max(initial=0)), 10)
    series = [
        Series(
            name,
            np.concatenate([[0], part.curve.false, [most]]),
            np.concatenate([[0], part.curve.recall, [part.rate_at(most)]]),
            {},
        )
        for name, part in parts
    ]
    series.append(_point(result, result.false_detections, result.recall))
    windows = f" and {result.windows:,} windows" if result.windows else ""
    labels = {"xlabel": f"False detections in {len(result.dataset):,} images{windows}", "ylabel": "Detection rate"}
    scale = "symlog" if most > 200 else "linear"
    limits = {"xlim": (-0.2 if most > 200 else -0.02 * most, most), "ylim": (0, 1.02)}
    save_chart(path, f"Detection rate at IoU {result.iou:g}", series, xscale=scale, **limits, **labels)


def _draw_miss_rate(result: Evaluation, parts: list[tuple[str, Evaluation]], path: Path) -> None:
    """Logarithmic axes cannot show zero, so it lies on their borders."""
    left, right = min(0.5 / len(result.dataset), 0.005), max(result.curve.false_per_image.max(initial=0), 2)
    bottom = min(max(min((1 - part.curve.recall.max(initial=0) for _, part in parts), default=0) / 2, 0.005), 0.1)
    series = [
        Series(
            f"{name}: log-average {part.log_average_miss_rate:.3f}",
            np.concatenate([[left], part.curve.false_per_image.clip(left), [right]]),
            (1 - np.concatenate([[0], part.curve.recall, [part.rate_at(right, "image")]])).clip(bottom),
            {"drawstyle": "steps-post", "clip_on": False},
        )
        for name, part in parts
    ]
    if parts:
        false = result.false_detections / len(result.dataset)
        series.append(_point(result, max(false, left), max(1 - result.recall, bottom)))
    labels = {"xlabel": "False detections an image", "ylabel": "Miss rate"}
    limits = {"xlim": (left, right), "ylim": (bottom, 1.05)}
    save_chart(path, f"Miss rate at IoU {result.iou:g}", series, xscale="log", yscale="log", **limits, **labels)


def _cutouts(result: Evaluation, mistakes: list[Mistake]) -> list[Cutout]:
    """A cut-out for each mistake. Each image is read once, and only one is in memory."""
    dataset, cutouts = result.dataset, {}
    ranks = sorted(range(len(mistakes)), key=lambda rank: mistakes[rank].image)
    for index, group in itertools.groupby(ranks, lambda rank: mistakes[rank].image):
        (read, size), found = _reader(dataset.images[index]), result.detections(index)
        others = {_LABELLED: dataset.truths[index].boxes, _DETECTED: found.boxes}
        for rank in group:
            _, box, label, score = mistakes[rank]
            caption = f"{label}: {'never found' if score is None else f'{score:.3f}'}", dataset.names[index]
            cutouts[rank] = cut_out(read, size, box, {**others, _MISTAKE: box}, caption)
    return [cutouts[rank] for rank in range(len(mistakes))]


def _reader(image: Any) -> tuple[Callable[[Any], NDArray[np.uint8]], tuple[int, int]]:
    """What gives the pixels under a box, and the image's size. A raster is never read whole."""
    if isinstance(image, str | os.PathLike) and (header := read_header(Path(image))).is_raster:
        return lambda box: read_picture(Chip(Path(image), box)), header.size
    pixels = read_picture(image)
    return lambda box: pixels[box[1] : box[3], box[0] : box[2]], (pixels.shape[1], pixels.shape[0])

"""`slidewin eval`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from slidewin.cli import groups, options
from slidewin.cli.console import printable, say, with_progress
from slidewin.cli.options import option
from slidewin.core.errors import SlidewinError

if TYPE_CHECKING:
    from slidewin.evaluation.figures import Evaluation

_PER = {"set": "in all", "image": "an image", "window": "a window"}


@groups.with_groups
def evaluate(
    dataset: options.Labels,
    *,
    model: options.Model = None,
    results: Annotated[Path | None, option("FILE", "What detect wrote, in place of a model.")] = None,
    iou: options.Iou = 0.5,
    threshold: options.Threshold = None,
    settings: options.SettingsFile = None,
    output: Annotated[Path | None, option("FILE", "Write every figure to a .json.", "--output", "-o")] = None,
    draw: Annotated[Path | None, option("DIR", "Write the curves and the worst mistakes to this folder.")] = None,
    images: options.Images = None,
    split: options.Split = None,
    reading: groups.ReadingOptions,
    given: groups.ModelSettings,
    loading: groups.LoadingOptions,
    threads: options.Threads = None,
) -> None:
    """Measure a model, or saved results, against labels."""
    from slidewin import load
    from slidewin.api import evaluating
    from slidewin.io.labels import read_dataset

    if (model is None) == (results is None):
        raise SlidewinError("give either -m MODEL or --results FILE")
    if results and loading:
        raise SlidewinError("--names, --backend and --device apply to a model, not to --results")
    options.check_folder(draw)
    options.check_json_name(output)
    options.refuse_overwriting(output, (dataset, results, settings, loading.get("names")))
    options.prepare(threads)
    chosen = options.chosen_settings(settings, threshold, **given, **reading)
    labelled = read_dataset(dataset, images=images, split=split)
    judged: Any = evaluating.saved_results(results, labelled, dataset) if results else load(model, **loading)
    result = evaluating.evaluate(judged, labelled, iou=iou, progress=with_progress, **chosen)
    print(*map(printable, [*_table(result), "", *_notes(result)]), sep="\n")
    _write(result, output, draw)


def _write(result: "Evaluation", output: Path | None, folder: Path | None) -> None:
    from slidewin.evaluation.pictures import draw_evaluation
    from slidewin.evaluation.summary import summarise
    from slidewin.io.settings import write_document

    if output:
        write_document(summarise(result), output)
        say(f"Wrote {output}")
    if folder:
        draw_evaluation(result, folder)
        say(f"Wrote {folder}")


def _table(result: "Evaluation") -> list[str]:
    """A row for each class, for all of them, and for each size. Those with nothing to count are left out."""
    classes = [(printable(name), part) for name, part in result.by_class.items() if _has_counts(part)]
    parts = classes if len(classes) == 1 else [*classes, ("all", result)]
    parts += [(f"({size})", part) for size, part in result.by_size.items() if _has_counts(part)]
    ious = sorted({result.iou, 0.5, 0.75})
    rows = [["", "objects", *(f"AP{100 * iou:g}" for iou in ious), "AP", "found", "false", "precision", "recall"]]
    for name, part in parts:
        aps = [*map(part.ap_at, ious), part.ap]
        counts = str(part.true_detections), str(part.false_detections)
        rows.append([name, str(part.objects), *map(_share, aps), *counts, _share(part.precision), _share(part.recall)])
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows]


def _has_counts(result: "Evaluation") -> bool:
    return result.objects > 0 or result.false_detections > 0


def _notes(result: "Evaluation") -> list[str]:
    from slidewin.evaluation.summary import rates

    kept = f"threshold {result.threshold:g}" if math.isfinite(result.threshold) else "any score"
    best = "" if result.best_threshold is None else f" (best {result.best_f1:.3f}, at {result.best_threshold})"
    notes = {
        "Counted at": f"IoU {result.iou:g} and {kept}, in {len(result.dataset)} image{'s' * (len(result.dataset) > 1)}",
        "F1": f"{result.f1:.3f}{best}",
        "Count error": f"{result.count_error:.2f} an image, bias {result.count_bias:+.2f}",
        "Log-average miss rate": _share(result.log_average_miss_rate),
    }
    listed = rates(result)
    for per, words in _PER.items():
        if cells := [f"{_share(rate)} at {false:g}" for each, false, rate in listed if each == per]:
            notes[f"Rate, by false {words}"] = ", ".join(cells)
    return [f"{name + ':':25}{text}" for name, text in notes.items()]


def _share(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.3f}"

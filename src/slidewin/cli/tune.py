"""`slidewin tune`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from slidewin.cli import groups, options
from slidewin.cli.console import printable, say, with_progress
from slidewin.cli.options import option

if TYPE_CHECKING:
    from slidewin.api.tuning import Tuning


@groups.with_groups
def tune(
    dataset: options.Labels,
    *,
    model: options.Model,
    output: Annotated[Path, option("FILE", "The .json to write, for --settings.", "--output", "-o")],
    minutes: Annotated[float | None, option("M", "Stop after this long. The first trial always finishes.")] = None,
    trials: Annotated[int, option("N", "The most settings to try.")] = 30,
    iou: options.Iou = 0.5,
    draw: Annotated[
        Path | None, option("DIR", "Write a chart of accuracy against time to this folder, or file.")
    ] = None,
    images: options.Images = None,
    split: options.Split = None,
    reading: groups.ReadingOptions,
    held: groups.ModelSettings,
    loading: groups.LoadingOptions,
    threads: options.Threads = None,
) -> None:
    """Find the settings that suit labelled images.

    It searches zoom, tile, overlap, stride, scale step and merging for the best AP, and then the threshold for the
    best F1. A setting that is given is not searched.
    """
    from slidewin import load
    from slidewin.api import tuning
    from slidewin.evaluation.pictures import draw_trials
    from slidewin.io.labels import read_dataset
    from slidewin.io.plots import check_chart_name
    from slidewin.io.settings import write_settings

    options.check_json_name(output)
    options.refuse_overwriting(output, (dataset, loading.get("names")))
    options.prepare(threads)
    labelled = read_dataset(dataset, images=images, split=split)
    if draw:
        check_chart_name(draw := draw if draw.suffix else draw / "trials.png")
        options.refuse_overwriting(draw, (each for each in labelled.images if isinstance(each, str | Path)), "--draw")
    detector = load(model, **loading)
    tuned = tuning.tune(
        detector, labelled, iou=iou, trials=trials, minutes=minutes, progress=with_progress, **held, **reading
    )
    write_settings(tuned.settings, output)
    print(*map(printable, _report(tuned)), sep="\n")
    say(f"Wrote {output}; use it with --settings")
    if draw:
        draw_trials(tuned.trials, tuned.best, iou, draw)
        say(f"Wrote {draw}")


def _report(tuned: "Tuning") -> list[str]:
    """The trials from the fastest to the slowest, and the choice."""
    result = tuned.evaluation
    lines = [f"  {f'AP{100 * result.iou:g}':>5}  ms an image  settings"]
    for trial in sorted(tuned.trials, key=lambda each: each.seconds):
        lines.append(f"{'*' if trial is tuned.best else ' '} {trial.ap:5.3f}  {1000 * trial.seconds:11.1f}  {trial}")
    threshold = f"At threshold {tuned.settings['threshold']}" if "threshold" in tuned.settings else "At any score"
    return [
        *lines,
        "",
        f"Stopped because {tuned.stopped}.",
        f"Best: {tuned.best}. AP {tuned.best.ap:.3f}, from {tuned.trials[0].ap:.3f}.",
        f"{threshold}: precision {result.precision:.3f}, recall {result.recall:.3f}, F1 {result.f1:.3f}.",
    ]

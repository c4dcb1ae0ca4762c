"""`slidewin detect`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from slidewin.cli import groups, options
from slidewin.cli.options import option


@groups.with_groups
def detect(
    inputs: options.Inputs,
    *,
    model: options.Model = None,
    threshold: options.Threshold = None,
    survey: groups.SurveyOptions,
    settings: options.SettingsFile = None,
    reading: groups.ReadingOptions,
    given: groups.ModelSettings,
    loading: groups.LoadingOptions,
    coverage: Annotated[bool, Option("--coverage", help="Network: with --draw, tint by the tiles' overlap.")] = False,
    coco_ids: Annotated[Path | None, option("FILE", "COCO labels whose ids a .coco.json should use.")] = None,
    threads: options.Threads = None,
) -> None:
    """Find objects in photos, videos and maps.

    Without -m it finds faces. A file that cannot be read is named, the rest are processed, and the exit status is 1.
    If it is stopped, the same command goes on from there.
    """
    from slidewin.api.loading import DEFAULT_MODEL, load
    from slidewin.cli.batch import run_batch

    options.prepare(threads)
    chosen = options.chosen_settings(settings, threshold, **given, **reading)
    sources = coco_ids, loading.get("names"), settings
    run_batch(
        load(model or DEFAULT_MODEL, **loading),
        inputs,
        sources,
        coco_ids=coco_ids,
        coverage=coverage,
        **survey,
        **chosen,
    )

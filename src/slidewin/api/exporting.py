"""`export`."""

import os
import re
from pathlib import Path
from typing import Any

from slidewin.api.loading import load
from slidewin.core.errors import SlidewinError
from slidewin.io.cascade_export import check_exportable, write_cascade
from slidewin.io.files import replacing


def export(model: Any, path: str | os.PathLike[str]) -> list[Path]:
    """Write a classic Haar or LBP cascade as an `.xml` for OpenCV, or a trained network as `.onnx`. Returns the files.

    OpenCV's file holds one window, so a model of several gets a file for each, named `STEM-CLASS.xml`.
    """
    path, detector = Path(path), load(model)
    exported = getattr(getattr(detector, "network", None), "exported", None)
    if path.suffix.lower() != (".onnx" if exported else ".xml"):
        raise SlidewinError(f"{path} is not usable; a trained cnn is exported as .onnx, and a cascade as .xml")
    if exported:
        with replacing(path) as partial:
            partial.write_bytes(exported().SerializeToString())
        return [path]
    try:
        scorers = [check_exportable(scorer) for scorer in getattr(detector, "scorers", [detector])]
    except SlidewinError as error:
        name = model if isinstance(model, str | os.PathLike) else "the model"
        raise SlidewinError(f"cannot export {name}: {error}") from error
    stems = [f"{path.stem}-" + re.sub(r"\W+", "_", scorer.label)[:80] for scorer in scorers]
    if len({stem.casefold() for stem in stems}) < len(stems):
        stems = [f"{stem}-{number}" for number, stem in enumerate(stems, 1)]
    paths = [path] if len(scorers) == 1 else [path.with_stem(stem) for stem in stems]
    for scorer, own in zip(scorers, paths, strict=True):
        write_cascade(scorer, own)
    return paths

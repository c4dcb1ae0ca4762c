"""Trained models as files: a scan's settings, and its scorers' arrays."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from slidewin.core import limits
from slidewin.core.errors import SlidewinError, check_choice, check_number
from slidewin.core.protocols import Scorer
from slidewin.features.hog import Hog
from slidewin.features.planes import Planes
from slidewin.io.archives import Arrays, read_archive, write_archive
from slidewin.models.anchors import LAYERS, AnchorModel
from slidewin.models.boosted import Boosted
from slidewin.models.forest import Forest
from slidewin.models.hog_svm import HogSvm, Rbf

_FORMAT, _VERSION = "slidewin-model", 2


def write_model(path: Path, scorers: Sequence[Scorer] | AnchorModel, settings: dict[str, Any]) -> None:
    if isinstance(scorers, AnchorModel):
        network = {name: getattr(scorers, name) for name in ("classes", "shrink", "threshold")}
        layers = {
            f"{name}{index}": each
            for name in ("weights", "biases")
            for index, each in enumerate(getattr(scorers, name))
        }
        write_archive(
            path, _FORMAT, _VERSION, {"tiling": settings, "network": network}, layers | {"anchors": scorers.anchors}
        )
        return
    arrays: Arrays = {}
    forests: dict[Forest, int] = {}
    entries = []
    for index, scorer in enumerate(scorers):
        if isinstance(scorer, HogSvm):
            entry = _hog_entry(scorer, arrays, index)
        elif isinstance(scorer, Boosted):
            entry = _boosted_entry(scorer, forests)
        else:
            raise SlidewinError(f"a {type(scorer).__name__} cannot be saved; only models that slidewin trained can")
        entries.append({**entry, "label": scorer.label, "calibration": scorer.calibration})
    for forest, index in forests.items():
        arrays |= {f"{field.name}{index}": getattr(forest, field.name) for field in dataclasses.fields(forest)}
    write_archive(path, _FORMAT, _VERSION, {"scan": settings, "scorers": entries}, arrays)


def read_model(path: Path) -> tuple[tuple[Scorer, ...] | AnchorModel, dict[str, Any]]:
    """The scorers and the scan's settings, or the network and the tiling's."""
    meta, arrays = read_archive(path, _FORMAT, _VERSION, "a model", limits.MAX_MODEL_BYTES)

    @functools.cache  # Scorers that share a forest share its work.
    def forest(index: int) -> Forest:
        return Forest(*(arrays[f"{field.name}{index}"] for field in dataclasses.fields(Forest)))

    def scorer(index: int, entry: dict[str, Any]) -> Scorer:
        check_choice("kind", entry["kind"], ["hog-svm", "boosted"])
        bare = _boosted(entry, forest) if entry["kind"] == "boosted" else _hog_svm(entry, arrays, index)
        line = (
            None if entry["calibration"] is None else (float(entry["calibration"][0]), float(entry["calibration"][1]))
        )
        return dataclasses.replace(bare, label=str(entry["label"]), calibration=line)

    try:
        if own := meta.get("network"):
            weights, biases = (
                tuple(arrays[f"{name}{index}"] for index in range(len(LAYERS) + 1)) for name in ("weights", "biases")
            )
            classes = tuple(map(str, own["classes"]))
            return AnchorModel(weights, biases, arrays["anchors"], classes, own["shrink"], own["threshold"]), dict(
                meta["tiling"]
            )
        return tuple(itertools.starmap(scorer, enumerate(meta["scorers"]))), dict(meta["scan"])
    except (LookupError, TypeError, ValueError, SlidewinError) as error:
        raise SlidewinError(f"cannot read {path} as a model: it is damaged ({error})") from error


def _boosted_entry(scorer: Boosted, forests: dict[Forest, int]) -> dict[str, Any]:
    forest, mover = (each and forests.setdefault(each, len(forests)) for each in (scorer.forest, scorer.mover))
    entry = {name: getattr(scorer, name) for name in ("cells", "unit", "output")}
    return {"kind": "boosted", "planes": dataclasses.asdict(scorer.planes), "forest": forest, "mover": mover, **entry}


def _boosted(entry: dict[str, Any], forest: Callable[[int], Forest]) -> Boosted:
    mover, cells = None if entry["mover"] is None else forest(entry["mover"]), tuple(entry["cells"])
    return Boosted(Planes(**entry["planes"]), cells, forest(entry["forest"]), entry["unit"], mover, entry["output"])


def _hog_entry(scorer: HogSvm, arrays: Arrays, index: int) -> dict[str, Any]:
    entry = {"kind": "hog-svm", "hog": dataclasses.asdict(scorer.hog), "bands": scorer.bands, "bias": scorer.bias}
    arrays[f"weights{index}"] = scorer.weights
    if rbf := scorer.rbf:
        entry["rbf"] = {"bias": rbf.bias, "gamma": rbf.gamma}
        arrays |= {f"rbf_vectors{index}": rbf.vectors, f"rbf_weights{index}": rbf.weights}
    return entry


def _hog_svm(entry: dict[str, Any], arrays: Arrays, index: int) -> HogSvm:
    rbf = None
    if "rbf" in entry:
        vectors, weights = arrays[f"rbf_vectors{index}"].astype(np.float16), arrays[f"rbf_weights{index}"]
        gamma = check_number("gamma", entry["rbf"]["gamma"], 0)
        rbf = Rbf(vectors, weights.astype(np.float32).ravel(), float(entry["rbf"]["bias"]), gamma)
    weights = arrays[f"weights{index}"].astype(np.float32)
    return HogSvm(Hog(**entry["hog"]), weights, float(entry["bias"]), bands=entry["bands"], rbf=rbf)

"""Trained models as files: a scan's settings, and its scorers' arrays."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from slidewin.core import limits
from slidewin.core.errors import SlidewinError, check_number
from slidewin.core.protocols import Scorer
from slidewin.features.hog import Hog
from slidewin.io.archives import Arrays, read_archive, write_archive
from slidewin.models.hog_svm import HogSvm, Rbf

_FORMAT, _VERSION = "slidewin-model", 1


def write_model(path: Path, scorers: Sequence[Scorer], settings: dict[str, Any]) -> None:
    arrays: Arrays = {}
    entries = []
    for index, scorer in enumerate(scorers):
        if not isinstance(scorer, HogSvm):
            raise SlidewinError(f"a {type(scorer).__name__} cannot be saved; only models that slidewin trained can")
        entry = {name: getattr(scorer, name) for name in ("label", "bands", "bias", "calibration")}
        entries.append({"kind": "hog-svm", "hog": dataclasses.asdict(scorer.hog), **entry})
        arrays[f"weights{index}"] = scorer.weights
        if rbf := scorer.rbf:
            entries[-1]["rbf"] = {"bias": rbf.bias, "gamma": rbf.gamma}
            arrays |= {f"rbf_vectors{index}": rbf.vectors, f"rbf_weights{index}": rbf.weights}
    write_archive(path, _FORMAT, _VERSION, {"scan": settings, "scorers": entries}, arrays)


def read_model(path: Path) -> tuple[tuple[Scorer, ...], dict[str, Any]]:
    """The scorers and the scan's settings."""
    meta, arrays = read_archive(path, _FORMAT, _VERSION, "a model", limits.MAX_MODEL_BYTES)
    try:
        return tuple(_scorer(entry, arrays, index) for index, entry in enumerate(meta["scorers"])), dict(meta["scan"])
    except (LookupError, TypeError, ValueError, SlidewinError) as error:
        raise SlidewinError(f"cannot read {path} as a model: it is damaged ({error})") from error


def _scorer(entry: dict[str, Any], arrays: Arrays, index: int) -> HogSvm:
    if entry["kind"] != "hog-svm":
        raise ValueError(f"unknown kind {entry['kind']!r}")
    rbf, line = None, entry["calibration"]
    if "rbf" in entry:
        vectors, weights = arrays[f"rbf_vectors{index}"].astype(np.float16), arrays[f"rbf_weights{index}"]
        gamma = check_number("gamma", entry["rbf"]["gamma"], 0)
        rbf = Rbf(vectors, weights.astype(np.float32).ravel(), float(entry["rbf"]["bias"]), gamma)
    calibration = None if line is None else (float(line[0]), float(line[1]))
    weights = arrays[f"weights{index}"].astype(np.float32)
    return HogSvm(
        Hog(**entry["hog"]), weights, float(entry["bias"]), str(entry["label"]), entry["bands"], rbf, calibration
    )

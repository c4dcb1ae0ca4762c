"""What a training run keeps after each round, so that the same command can go on after a kill."""

import hashlib
import json
import logging
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from slidewin.core.dataset import Dataset
from slidewin.core.errors import SlidewinError
from slidewin.core.protocols import Extract
from slidewin.io.archives import read_archive, write_archive
from slidewin.training.learner import Samples

_FORMAT, _VERSION = "slidewin-checkpoint", 2


@dataclass
class State:
    """All that the rounds so far have gathered. The scorers follow from it."""

    samples: list[Samples]
    rounds: int = 0
    scanned: int = 0
    """How many views of images have been mined."""
    suspects: list[list[Any]] = field(default_factory=list)
    """Probable unlabelled objects, as image name, label and box."""
    stopped: str = ""
    """Why mining is over, if it is."""


def fingerprint(dataset: Dataset, options: dict[str, Any]) -> str:
    """Changes if the images, the labels or the options do."""
    digest = hashlib.sha256(json.dumps([options, dataset.crops], sort_keys=True, default=str).encode())
    for image, truth, ignored in zip(dataset.images, dataset.truths, dataset.ignored, strict=True):
        if isinstance(image, str | os.PathLike | Extract):
            status = (path := image.path if isinstance(image, Extract) else Path(image)).stat()
            digest.update(
                repr(
                    (repr(image) if isinstance(image, Extract) else path.name, status.st_size, status.st_mtime_ns)
                ).encode()
            )
        else:
            digest.update(np.ascontiguousarray(image).data)
        digest.update(repr((list(truth), list(ignored))).encode())
    return digest.hexdigest()


def save_state(path: Path, key: str, state: State) -> None:
    arrays = {
        f"{name}{index}": array for index, each in enumerate(state.samples) for name, array in each._asdict().items()
    }
    notes = {name: value for name, value in vars(state).items() if name != "samples"}
    write_archive(path, _FORMAT, _VERSION, {"key": key, "shapes": len(state.samples), "state": notes}, arrays)


def load_state(path: Path, key: str) -> State | None:
    """The state in a checkpoint, if there is one and it belongs to this run."""
    if not path.exists():
        return None
    meta, arrays = read_archive(path, _FORMAT, _VERSION, "a checkpoint", limit=2**36)
    if meta.get("key") != key:
        logging.getLogger(__name__).info("The data or options have changed since %s, so training starts again.", path)
        return None
    try:
        for index in range(meta["shapes"] if meta["version"] == 1 else 0):  # Only HOG wrote it, which needs neither.
            count = len(arrays[f"rows{index}"])
            arrays |= {f"moves{index}": np.zeros((count, 4), np.float32), f"rounds{index}": np.zeros(count, np.int8)}
        samples = [
            Samples._make(arrays[f"{name}{index}"] for name in Samples._fields) for index in range(meta["shapes"])
        ]
        return State(samples, **meta["state"])
    except (KeyError, TypeError) as error:
        raise SlidewinError(f"the checkpoint {path} is damaged; delete it to start again") from error

"""Turns whatever a user calls a model into a `Detector`."""

import dataclasses
import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from slidewin.core.errors import SlidewinError
from slidewin.core.protocols import Detector, Network
from slidewin.detection.scan import Scan
from slidewin.detection.tiling import Tiling
from slidewin.io.cascade_xml import label_for, read_cascade
from slidewin.io.files import reading
from slidewin.io.model_files import read_model, write_model
from slidewin.io.stock import stock_folder
from slidewin.models.anchors import AnchorModel
from slidewin.models.cascade_scorer import Votes
from slidewin.models.function import FunctionNetwork

DEFAULT_MODEL = "face"
BUILT_IN = {name: Path(__file__).parents[1] / "built_in" / f"{name}.npz" for name in ("face", "person")}

_PICKLED = (".pt", ".pth", ".pkl", ".ckpt")


def load(
    model: Any,
    *,
    names: str | os.PathLike[str] | Sequence[str] | None = None,
    backend: str = "auto",
    device: str = "cpu",
) -> Detector:
    """Load a model. It is immutable and may be shared between threads.

    Args:
        model: "face" or "person"; a trained `.npz`; a YOLO `.onnx`; "hf:owner/name"; an Ultralytics model object; a
            function from an RGB array to `Detections`; an OpenCV cascade's `.xml`, or an installed stock one's name.
        names: an ONNX model's class names, or a file of them. By default those in its metadata.
        backend: what runs an ONNX model: "onnxruntime", "openvino", or "auto" for OpenVINO where it pays.
        device: "cpu", or for a neural model "cuda" or "cuda:N".
    """
    gpu = gpu_number(device)
    if _is_ultralytics(model) and str(model.model)[-5:].lower() == ".onnx" and isinstance(model.model, str | Path):
        model = model.model
    if isinstance(model, str | os.PathLike) and Path(model).suffix.lower() == ".onnx" and not _is_hub_name(model):
        return Tiling(_load_onnx(Path(model), names, backend, gpu))
    if names is not None or backend != "auto":
        raise SlidewinError("names and backend apply only to .onnx models")
    if _is_hub_name(model) or _is_ultralytics(model):
        from slidewin.neural.torch_networks import HuggingFaceNetwork, UltralyticsNetwork

        return Tiling(HuggingFaceNetwork(model[3:], gpu) if isinstance(model, str) else UltralyticsNetwork(model, gpu))
    if isinstance(model, str | os.PathLike) and Path(model).suffix.lower() == ".npz":
        model = _load_trained(Path(model), gpu)
        gpu = None if isinstance(model, Tiling) else gpu
    if gpu is not None:
        raise SlidewinError(f"device={device!r} applies only to neural models")
    if isinstance(model, Detector):
        return model
    if callable(model):
        return Tiling(FunctionNetwork(model))
    if not isinstance(model, str | os.PathLike):
        raise SlidewinError(f"a {type(model).__name__} is not a model; give a model's path, or a function")
    if isinstance(model, str) and model.lower() in BUILT_IN:
        return _load_built_in(model.lower())
    return _load_cascade(model)


def save(model: Detector, path: str | os.PathLike[str]) -> None:
    """Write a trained model, with its scan's settings, as a `.npz` that `load` reads."""
    if Path(path).suffix.lower() != ".npz":
        raise SlidewinError(f"a model's file must end in .npz, which {path} does not")
    network = getattr(getattr(model, "network", None), "model", None)
    if (
        not isinstance(model, Scan | Tiling)
        or callable(model.merge)
        or not (isinstance(model, Scan) or isinstance(network, AnchorModel))
    ):
        raise SlidewinError("only models that slidewin trained, with a merge that has a name, can be saved")
    settings = {field.name: np.array(getattr(model, field.name)).tolist() for field in dataclasses.fields(model)[1:]}
    settings = {name: value for name, value in settings.items() if name != "bands" or value}
    write_model(Path(path), model.scorers if isinstance(model, Scan) else cast(AnchorModel, network), settings)


@functools.cache
def _load_built_in(name: str) -> Detector:
    return _load_trained(BUILT_IN[name])


def _load_trained(path: Path, gpu: int | None = None) -> Detector:
    parts, settings = read_model(path)
    settings = {name: tuple(value) if isinstance(value, list) else value for name, value in settings.items()}
    try:
        if not isinstance(parts, AnchorModel):
            return Scan(parts, **settings)
        from slidewin.neural.anchor_network import AnchorNetwork

        return Tiling(AnchorNetwork(parts, gpu), **settings)
    except (TypeError, ValueError, SlidewinError) as error:
        raise SlidewinError(f"cannot read {path} as a model: its settings are damaged ({error})") from error


def _load_onnx(path: Path, names: Any, backend: str, gpu: int | None) -> Network:
    from slidewin.io.names import read_names
    from slidewin.neural.onnx_loading import load_onnx

    if names is not None:
        names = read_names(Path(names)) if isinstance(names, str | os.PathLike) else [str(name) for name in names]
    with reading(path, "an ONNX model"):
        return load_onnx(path, names, backend, gpu)


def _load_cascade(model: str | os.PathLike[str]) -> Scan:
    path = Path(model)
    if not path.exists() and path.name == str(model) and path.name.startswith("haarcascade_"):
        path = stock_folder() / path.with_suffix(".xml")
    if path.suffix.lower() in _PICKLED:
        raise SlidewinError(
            f"{model} is a pickle, which can run code, so slidewin does not open it; "
            f"export it first, as with `yolo export model={path.name} format=onnx`"
        )
    if path.suffix.lower() != ".xml":
        raise SlidewinError(
            f"{model} is not a known kind of model; "
            "give face, person, a .npz, an .onnx, a cascade's .xml or hf:owner/name"
        )
    return Scan(Votes(read_cascade(path), label_for(path)), stride=1, scale_step=1.2, merge="vote")


def gpu_number(device: str) -> int | None:
    match = re.fullmatch(r"cpu|(cuda)(?::(\d{1,3}))?", str(device).lower())
    if not match:
        raise SlidewinError(f"device={device!r} is not known; choose cpu, cuda or cuda:N")
    return int(match[2] or 0) if match[1] else None


def _is_hub_name(model: Any) -> bool:
    return isinstance(model, str) and model.startswith("hf:")


def _is_ultralytics(model: Any) -> bool:
    return any(kind.__module__ == "ultralytics.engine.model" for kind in type(model).__mro__)

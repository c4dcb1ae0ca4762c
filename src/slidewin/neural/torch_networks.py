"""PyTorch detectors as `Network`s: Hugging Face models, and Ultralytics' model objects."""

import copy
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidewin.core.detections import Detections
from slidewin.core.errors import SlidewinError, need
from slidewin.core.threads import lock_for
from slidewin.neural.torch_runtime import device_name

_GPU_BATCH = 8
_MAX_DETECTIONS = 30_000  # As many as Ultralytics' NMS looks at. Its default of 300 would hide a crowd.


class HuggingFaceNetwork:
    """An object-detection model of the `transformers` library. Only safetensors weights are read, and no
    code from the model's repository is run."""

    alignment = None  # A transformer's fixed number of queries would cap a region's objects.
    iou = None
    blends = True
    concurrent = False

    def __init__(self, name: str, gpu: int | None) -> None:
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"  # Else a missing file opens a request on the hub.
        self._torch, library = need("torch", extra="hf"), need("transformers", extra="hf")
        self._device = device_name(gpu)
        try:
            self._processor = library.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
            model = library.AutoModelForObjectDetection.from_pretrained(
                name, use_safetensors=True, trust_remote_code=False
            )
        except Exception as error:  # The hub's and the library's exceptions share no narrower class.
            raise SlidewinError(f"cannot load hf:{name}: {' '.join(str(error).split())[:400]}") from error
        self._model = model.eval().to(self._device)
        labels, size = model.config.id2label, self._processor.size
        self._names = [str(labels.get(index, index)) for index in range(max(labels) + 1)]
        self.classes = tuple(dict.fromkeys(self._names))
        width, height = (
            int(size.get(side) or size.get(f"max_{side}") or size.get("shortest_edge") or 640)
            for side in ("width", "height")
        )
        self.input_size = width, height
        # These end in a softmax, which makes them much surer of themselves than those with a sigmoid.
        self.threshold = 0.8 if model.config.model_type in ("detr", "yolos", "table-transformer") else 0.4
        self.batch = 1 if gpu is None else _GPU_BATCH
        self._recipe = name, gpu
        files = Path(name).iterdir() if Path(name).is_dir() else ()
        self._version = getattr(model.config, "_commit_hash", None), sorted(file.stat().st_mtime_ns for file in files)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._recipe, {"_version": self._version}

    def run(self, pictures: Sequence[NDArray[np.uint8]], threshold: float, threads: int) -> list[Detections]:
        torch, (width, height) = self._torch, self.input_size
        tiles = np.full((len(pictures), 3, height, width), 114, np.uint8)
        for tile, planes in zip(tiles, pictures, strict=True):
            tile[:, : planes.shape[1], : planes.shape[2]] = planes
        with lock_for(self._model), torch.inference_mode(), _torch_threads(threads):
            images = list(torch.from_numpy(tiles).to(self._device))
            inputs = self._processor(images=images, do_resize=False, return_tensors="pt").to(self._device)
            results = self._processor.post_process_object_detection(
                self._model(**inputs), threshold=threshold, target_sizes=[(height, width)] * len(pictures)
            )
        arrays = ({key: value.cpu().numpy() for key, value in result.items()} for result in results)
        return [Detections.from_ids(each["boxes"], each["scores"], each["labels"], self._names) for each in arrays]


class UltralyticsNetwork:
    """An `ultralytics.YOLO` or `RTDETR` object, run through its own `predict`."""

    iou = 0.7  # For end-to-end heads, which repeat very small objects. The others have had it.
    blends = True
    concurrent = False
    threshold = 0.25

    def __init__(self, model: Any, gpu: int | None) -> None:
        if model.task not in ("detect", "segment", "pose"):
            raise SlidewinError(f"the model's task is {model.task}; give a detect, segment or pose model")
        self._model, self._device = model, device_name(gpu)
        self.classes = tuple(str(model.names[index]) for index in sorted(model.names))
        sides = np.broadcast_to(model.overrides.get("imgsz") or 640, 2).tolist()
        self.input_size = sides[1], sides[0]
        is_convolutional = hasattr(model.model, "stride") and "RTDETR" not in type(model.model).__name__
        self.alignment = max(int(max(model.model.stride)), 32) if is_convolutional else None
        self.batch = 1 if gpu is None else _GPU_BATCH

    def __getstate__(self) -> dict[str, Any]:
        model = copy.copy(self._model)
        model.predictor = None  # It holds a lock, and is made again on first use.
        return vars(self) | {"_model": model}

    def run(self, pictures: Sequence[NDArray[np.uint8]], threshold: float, threads: int) -> list[Detections]:
        (width, height), step = self.input_size, self.alignment
        if step:
            width, height = -(-pictures[0].shape[2] // step) * step, -(-pictures[0].shape[1] // step) * step
        tiles = np.full((len(pictures), height, width, 3), 114, np.uint8)
        for tile, planes in zip(tiles, pictures, strict=True):
            for band, plane in enumerate(planes[::-1]):  # It takes BGR.
                tile[: plane.shape[0], : plane.shape[1], band] = plane
        options = {"imgsz": (height, width), "conf": min(max(threshold, 0.0), 1.0), "max_det": _MAX_DETECTIONS}
        with lock_for(self._model), _torch_threads(threads):
            _stop_ultralytics_events()
            results = self._model.predict(list(tiles), device=self._device, verbose=False, **options)
        boxes = (result.boxes.cpu().numpy() for result in results)
        return [Detections.from_ids(each.xyxy, each.conf, each.cls, self.classes) for each in boxes]


def _stop_ultralytics_events() -> None:
    """Ultralytics reports each prediction, unless it was imported with YOLO_OFFLINE=1."""
    need("ultralytics.utils.events").events.enabled = False


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    torch = need("torch")
    before = torch.get_num_threads()
    torch.set_num_threads(min(count, before))
    try:
        yield
    finally:
        torch.set_num_threads(before)

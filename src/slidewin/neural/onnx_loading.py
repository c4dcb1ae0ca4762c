"""Loads a YOLO export: reads what it is, rewrites it for shared computation, and checks the result."""

import ast
import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from slidewin.core import limits
from slidewin.core.coco import COCO_NAMES
from slidewin.core.errors import SlidewinError, check_choice, check_number, check_pair, need
from slidewin.neural import engines, layouts
from slidewin.neural.engines import Engine, OnnxRuntime, OpenVino
from slidewin.neural.graph import Graph
from slidewin.neural.onnx_network import Feed, OnnxNetwork
from slidewin.neural.sharing import rewrite

BACKENDS = ("auto", "onnxruntime", "openvino")

_GPU_BATCH = 8
# How far OpenVINO's maps may be from ONNX Runtime's, as a share of their spread. In bfloat16 YOLO26's are 0.1 off,
# which moves its AP by 0.001.
_MAX_NOISE = 0.15

_log = logging.getLogger(__name__)


def load_onnx(path: Path, names: Sequence[str] | None, backend: str, gpu: int | None) -> OnnxNetwork:
    """Load a model for the CPU, or for the CUDA device numbered `gpu`."""
    check_choice("backend", backend, BACKENDS)
    if backend == "openvino" and gpu is not None:
        raise SlidewinError("backend='openvino' runs on the CPU only")
    if backend == "openvino" and not engines.has_openvino():
        need("openvino", extra="openvino")
    try:
        network, graph = _inspect(onnx.load(path, format="protobuf"), names, gpu is None)
        batch = network.feed.batch or (1 if gpu is None else _GPU_BATCH)
        return dataclasses.replace(network, engine=_fastest(network, graph, backend, gpu), batch=batch)
    except SlidewinError:
        raise
    except Exception as error:  # Protobuf's, ONNX's and the engines' exceptions share no narrower class.
        raise SlidewinError(" ".join(str(error).split())[:400] or type(error).__name__) from error


def _inspect(model: onnx.ModelProto, names: Sequence[str] | None, on_cpu: bool) -> tuple[OnnxNetwork, bytes]:
    """The network on ONNX Runtime's CPU engine, and the graph that it runs."""
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    layouts.check_task(metadata)
    own_names = _own_names(metadata)
    input_name, feed = _feed(model, metadata)
    whole = model.SerializeToString()
    engine = OnnxRuntime(whole)
    outputs = engine.run(feed.probe(), 1)
    layout = layouts.recognise(outputs, feed.size, len(own_names) or None, metadata, len(names or ()) or None)
    try:
        heads, body, body_engine = rewrite(Graph(model, input_name), feed, layout, outputs[layout.output][0], on_cpu)
        network = OnnxNetwork(body_engine, dataclasses.replace(feed, batch=None), layout, heads, (), 1)
    except Exception as error:  # Whatever goes wrong with the rewritten graph, the original still works.
        _log.info("This graph cannot share computation between tiles, so it will be slower.")
        _log.debug("because %s", error)
        network, body = OnnxNetwork(engine, feed, layout, None, (), 1), whole
    count = network.heads.class_count if network.heads else layout.class_count
    if names is not None and count not in (None, len(names)):
        raise SlidewinError(f"it has {count} classes, but {len(names)} names were given")
    classes = names or own_names or (COCO_NAMES if count == len(COCO_NAMES) else map(str, range(count or 0)))
    feed = dataclasses.replace(network.feed, is_yolox=layout.is_yolox)
    threshold = check_number("its threshold", float(metadata.get("slidewin_threshold", network.threshold)), 0, 1)
    return dataclasses.replace(network, classes=tuple(classes), feed=feed, threshold=threshold), body


def _own_names(metadata: dict[str, str]) -> list[str]:
    names = ast.literal_eval(metadata.get("names", "[]"))
    return [
        str(name) for name in ([names[key] for key in sorted(names, key=int)] if isinstance(names, dict) else names)
    ]


def _feed(model: onnx.ModelProto, metadata: dict[str, str]) -> tuple[str, Feed]:
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = {value.name: value.type.tensor_type for value in model.graph.input if value.name not in constants}
    shapes = [[max(dim.dim_value, 0) for dim in each.shape.dim] for each in inputs.values()]
    dtypes = [np.dtype(onnx.helper.tensor_dtype_to_np_dtype(each.elem_type)) for each in inputs.values()]
    if len(shapes) != 1 or len(shapes[0]) != 4 or shapes[0][1] not in (0, 1, 3) or dtypes[0].kind != "f":
        listed = " and ".join(f"{d} {'×'.join(str(n or '?') for n in s)}" for d, s in zip(dtypes, shapes, strict=True))
        raise SlidewinError(f"it takes {listed or 'no input'}; a known layout takes floats, batch×3×height×width")
    batch, bands, height, width = shapes[0]
    trained = check_pair("imgsz", ast.literal_eval(metadata.get("imgsz", "640")), 1)
    size = check_pair("its input size", (width or trained[1], height or trained[0]), 1, limits.MAX_TILE_SIDE)
    if batch * size[0] * size[1] > limits.MAX_TILE_SIDE**2:
        raise SlidewinError(f"it takes batches of {batch} pictures; export it with a smaller batch")
    return next(iter(inputs)), Feed(size, bands or 3, dtypes[0], batch or None)


def _fastest(network: OnnxNetwork, graph: bytes, backend: str, gpu: int | None) -> Engine:
    """The engine to use: OpenVINO at the lowest precision that keeps the maps, where it is wanted."""
    pays = engines.has_openvino() and engines.has_bf16()  # Without, it is no faster, and slow to start.
    if gpu is None and backend != "openvino" and (backend == "onnxruntime" or not pays):
        return network.engine
    probe = network.feed.probe()
    if gpu is not None:
        engine: Engine = OnnxRuntime(graph, gpu)
        engine.run(probe, 1)
        return engine
    expected = network.engine.run(probe, 1)
    # A whole graph computes pixel coordinates, for which bfloat16 has too few digits.
    for precision in ("bf16", "f32") if network.heads and engines.has_bf16() else ("f32",):
        try:
            engine = OpenVino(graph, precision)
            outputs = engine.run(probe, 1)
        except RuntimeError:
            if backend == "openvino" and precision == "f32":
                raise
            continue
        close = not network.heads or all(
            np.sqrt(np.mean((a - b) ** 2)) <= _MAX_NOISE * b.std() for a, b in zip(outputs, expected, strict=True)
        )
        if close or (backend == "openvino" and precision == "f32"):
            return engine
    return network.engine

"""Loads a YOLO export: reads what it is, rewrites it for shared computation, and checks the result."""

import ast
import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from slidewin.core import limits
from slidewin.core.coco import COCO_NAMES
from slidewin.core.errors import SlidewinError, check_choice, check_pair
from slidewin.neural import engines, layouts
from slidewin.neural.engines import Engine, OnnxRuntime, OpenVino, Tensor
from slidewin.neural.graph import Graph
from slidewin.neural.heads import Heads, arrange
from slidewin.neural.layouts import Candidates, Layout
from slidewin.neural.onnx_network import Feed, OnnxNetwork

BACKENDS = ("auto", "onnxruntime", "openvino")

_GPU_BATCH = 8
_COMPARED = 20  # The best candidates, on which the rewritten graph must agree with the original.
_SATURATED = 0.999  # Above this score, classes can tie.
_MAX_NOISE = 0.05  # How far OpenVINO's maps may be from ONNX Runtime's, as a share of their spread.

_log = logging.getLogger(__name__)


def load_onnx(path: Path, names: Sequence[str] | None, backend: str, gpu: int | None) -> OnnxNetwork:
    """Load a model for the CPU, or for the CUDA device numbered `gpu`."""
    check_choice("backend", backend, BACKENDS)
    if backend == "openvino" and gpu is not None:
        raise SlidewinError("backend='openvino' runs on the CPU only")
    if backend == "openvino" and not engines.has_openvino():
        raise SlidewinError("OpenVINO is not installed; install slidewin's `openvino` extra, or `pip install openvino`")
    try:
        network, graph = _inspect(onnx.load(path, format="protobuf"), names)
        batch = network.feed.batch or (1 if gpu is None else _GPU_BATCH)
        return dataclasses.replace(network, engine=_fastest(network, graph, backend, gpu), batch=batch)
    except SlidewinError:
        raise
    except Exception as error:  # Protobuf's, ONNX's and the engines' exceptions share no narrower class.
        raise SlidewinError(" ".join(str(error).split())[:400] or type(error).__name__) from error


def _inspect(model: onnx.ModelProto, names: Sequence[str] | None) -> tuple[OnnxNetwork, bytes]:
    """The network on ONNX Runtime's CPU engine, and the graph that it runs."""
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    layouts.check_task(metadata)
    own_names = _own_names(metadata)
    input_name, feed = _feed(model, metadata)
    whole = model.SerializeToString()
    engine, probe = OnnxRuntime(whole), feed.tensor([_probe(feed.size)], feed.size).copy()
    outputs = engine.run(probe, 1)
    layout = layouts.recognise(outputs, feed.size, len(own_names) or None, metadata, len(names or ()) or None)
    graph = Graph(model, input_name)
    try:
        heads, body, body_engine = _rewrite(graph, feed, layout, probe, outputs[layout.output][0])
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
    return dataclasses.replace(network, classes=tuple(classes), feed=feed), body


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


def _probe(size: tuple[int, int]) -> NDArray[np.uint8]:
    """A picture with patches of many sizes and colours."""
    rng = np.random.default_rng(0)
    picture = np.full((3, size[1], size[0]), 128, np.uint8)
    for share in np.geomspace(0.7, 0.02, 200):
        (x, y), (width, height) = rng.integers(size), (rng.uniform(0.3, 1, 2) * share * size).astype(int)
        picture[:, y : y + height, x : x + width] = rng.integers(256, size=(3, 1, 1))
    return picture


def _rewrite(graph: Graph, feed: Feed, layout: Layout, probe: Tensor, output: Tensor) -> tuple[Heads, bytes, Engine]:
    """The body, if it gives the original's `output` for the probe and also runs at another size."""
    names = graph.heads(graph.model.graph.output[layout.output].name)
    body = graph.body(names, feed.size)
    engine = OnnxRuntime(body)
    maps = [each[0] for each in engine.run(probe, 1)]
    heads = arrange(layout, maps, output, feed.size)
    expected = layout.decode(output, feed.size, 0)
    best = Candidates._make(column[np.argsort(-expected.scores)[:_COMPARED]] for column in expected)
    if not _agree(best, heads.decode(maps, best.scores.min() * 0.9 - 1e-6, runner_up=0)):
        raise ValueError("its heads decode to other boxes than the graph gives")
    if len(heads.used) < len(names):  # Leave out the layers that only masks or key points need.
        body = graph.body([names[index] for index in heads.used], feed.size)
        engine, heads = OnnxRuntime(body), heads.renumbered()

    step = max(32, *(level.stride for level in heads.levels))
    small = dataclasses.replace(feed, batch=None).tensor([_probe((5 * step, 3 * step))] * 2, (5 * step, 3 * step))
    outputs = engine.run(small, 1)
    for level in heads.levels:
        for one, two in (outputs[index] for index in level.maps):
            if one.shape[1:] != (3 * step // level.stride, 5 * step // level.stride) or not np.allclose(
                one, two, atol=0.01
            ):
                raise ValueError("its maps do not follow the input's shape")
    return heads, body, engine


def _agree(best: Candidates, ours: Candidates) -> bool:
    """Whether we have each of the original's best candidates, and none better. Float16 sets the tolerance."""
    for box, score, class_id in zip(*best, strict=True):
        near = np.abs(ours.boxes - box).max(axis=1) <= 1 + 0.02 * np.abs(box[2:] - box[:2]).max()
        if not (
            near
            & ((ours.class_ids == class_id) | (score > _SATURATED))
            & np.isclose(ours.scores, score, rtol=0.02, atol=1e-6)
        ).any():
            return False
    return bool(ours.scores.max() <= best.scores.max() * 1.02 + 1e-6)


def _fastest(network: OnnxNetwork, graph: bytes, backend: str, gpu: int | None) -> Engine:
    """The engine to use: OpenVINO at the lowest precision that keeps the maps, where it is wanted."""
    if gpu is None and (backend == "onnxruntime" or not engines.has_openvino()):
        return network.engine
    probe = network.feed.tensor([_probe(network.feed.size)], network.feed.size)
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

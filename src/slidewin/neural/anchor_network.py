"""A trained `AnchorModel` as an ONNX graph, and as a `Network`."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from slidewin.core.detections import Detections
from slidewin.models.anchors import LAYERS, MOST_GROWTH, AnchorModel
from slidewin.neural.engines import OnnxRuntime
from slidewin.neural.onnx_network import Feed

_CELLS = 32  # Along each side of the usual input.


@dataclass(frozen=True, eq=False)
class AnchorNetwork:
    """It takes any size, so the tiling driver runs it once over large regions."""

    model: AnchorModel
    gpu: int | None = None
    batch = 1
    concurrent = blends = True
    iou = 0.45

    @property
    def threshold(self) -> float:
        return self.model.threshold

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.classes

    @property
    def input_size(self) -> tuple[int, int]:
        return (max(_CELLS, 640 // self.model.cell) * self.model.cell,) * 2

    @property
    def alignment(self) -> int:
        return self.model.cell

    @functools.cached_property
    def _engine(self) -> OnnxRuntime:
        graph = _Builder()
        return OnnxRuntime(
            graph.finish(
                _body(graph, self.model), [1, 3, "height", "width"], [1, "outputs", "rows", "columns"]
            ).SerializeToString(),
            self.gpu,
        )

    def run(self, pictures: Sequence[NDArray[np.uint8]], threshold: float, threads: int) -> list[Detections]:
        found, feed = [], Feed(self.input_size, 3, np.dtype(np.float32), None)
        for picture in pictures:
            height, width = (-(-side // self.alignment) * self.alignment for side in picture.shape[1:])
            (output,) = self._engine.run(feed.tensor([picture], (width, height)), threads)
            found.append(Detections.from_ids(*self.model.decode(output[0], threshold), self.classes))
        return found

    def exported(self) -> onnx.ModelProto:
        """The whole detector for one input size, in YOLOv5's layout: rows of centre, size, objectness and classes."""
        model, graph, (side, _) = self.model, _Builder(), self.input_size
        count, cells, outputs = len(model.anchors), side // model.cell, 5 + len(model.classes)
        table = graph.add("Reshape", _body(graph, model), np.array([1, count, outputs, cells * cells]))
        table = graph.add("Transpose", table, perm=[0, 1, 3, 2])
        place, size, objectness, classes = (
            graph.add("Slice", table, *np.array([[first], [stop], [3]]))
            for first, stop in ((0, 2), (2, 4), (4, 5), (5, outputs))
        )
        middles = (np.indices((cells, cells))[::-1].reshape(2, -1).T + 0.5).astype(np.float32)
        columns = [
            graph.add("Mul", graph.add("Add", place, middles), np.float32(model.cell)),
            graph.add("Mul", graph.add("Exp", graph.add("Min", size, np.float32(MOST_GROWTH))), model.anchors[:, None]),
            graph.add("Sigmoid", objectness),
            graph.add("Softmax", classes, axis=3),
        ]
        rows = graph.add("Reshape", graph.add("Concat", *columns, axis=3), np.array([1, -1, outputs]))
        whole = graph.finish(rows, [1, 3, side, side], [1, count * cells * cells, outputs])
        names = repr(dict(enumerate(model.classes)))
        helper.set_model_props(whole, {"task": "detect", "names": names, "slidewin_threshold": str(model.threshold)})
        return whole


class _Builder:
    def __init__(self) -> None:
        self._nodes, self._constants = list[onnx.NodeProto](), list[onnx.TensorProto]()

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, whose inputs are earlier results or arrays, and return its result's name."""
        name, names = f"{operator}_{len(self._nodes)}", []
        for index, each in enumerate(inputs):
            names.append(each if isinstance(each, str) else f"{name}_{index}")
            if not isinstance(each, str):
                self._constants.append(numpy_helper.from_array(np.asarray(each), names[-1]))
        self._nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def finish(self, result: str, input_shape: list[Any], output_shape: list[Any]) -> onnx.ModelProto:
        ends = [
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
            for name, shape in (("images", input_shape), (result, output_shape))
        ]
        graph = helper.make_graph(self._nodes, "slidewin", ends[0], ends[1], self._constants)
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8, producer_name="slidewin"
        )


def _body(graph: _Builder, model: AnchorModel) -> str:
    last, block = "images", [model.shrink] * 2
    if model.shrink > 1:
        last = graph.add("AveragePool", last, kernel_shape=block, strides=block)
    for weights, biases, (_, stride, dilation) in zip(model.weights, model.biases, LAYERS, strict=False):
        layer = graph.add(
            "Conv", last, weights, biases, strides=[stride] * 2, dilations=[dilation] * 2, pads=[dilation] * 4
        )
        layer = graph.add("Relu", layer)
        last = graph.add("Add", last, layer) if stride == 1 and weights.shape[0] == weights.shape[1] else layer
    return graph.add("Conv", last, model.weights[-1], model.biases[-1])

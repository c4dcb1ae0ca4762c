"""Cuts a YOLO graph at its heads and frees its input size, so that one run serves many tiles.

The "body" is convolutional and gives maps with a cell for every few pixels. The "tail" flattens those and
adds constants for each cell, which ties it to one size. `heads.py` does the tail's work instead.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

_CONVOLUTIONS = {"Conv": 1, "ConvInteger": 1, "QLinearConv": 3}  # And which input holds the weights.
_BRANCH_OPERATIONS = ("Conv", "Sigmoid", "Mul", "Relu", "LeakyRelu", "Constant")
_STRIDES = (4, 8, 16, 32, 64, 128)


class Graph:
    """Look-ups in a model whose one input is `(batch, bands, height, width)`."""

    def __init__(self, model: ModelProto, input_name: str) -> None:
        self.model, self.input_name = model, input_name
        self.nodes = list(model.graph.node)
        self.producers = {name: node for node in self.nodes for name in node.output}
        self.constants = {tensor.name: tensor for tensor in model.graph.initializer}
        self.constants |= {
            node.output[0]: node.attribute[0].t
            for node in self.nodes
            if node.op_type == "Constant" and node.attribute[0].name == "value"
        }

    def heads(self, output: str) -> list[str]:
        """The maps that the tail flattens on the way to an output, in the order in which it joins them."""
        body = self._sources(node.output[0] for node in self.nodes if self._is_layer(node))
        data, flat = {self.input_name}, set[str]()
        heads = {}
        for node in self.nodes:
            if node.op_type != "Shape" and data.intersection(node.input):
                data.update(node.output)
                if flat.intersection(node.input):
                    flat.update(node.output)
                elif node.op_type in ("Reshape", "Flatten") and node.output[0] not in body:
                    flat.update(node.output)
                    heads[node.output[0]] = node.input[0]
        return [heads[name] for name in self._sources([output], within=flat) if name in heads]

    def body(self, outputs: Sequence[str], size: tuple[int, int]) -> bytes:
        """The part that makes `outputs`, for any size and batch. It was exported at `size`."""
        needed, extra = self._sources(outputs), list[TensorProto]()
        nodes = [new for node in self.nodes if needed.keys() & node.output for new in self._freed(node, size, extra)]
        source = next(value for value in self.model.graph.input if value.name == self.input_name).type.tensor_type
        shape = ["n", source.shape.dim[1].dim_value or 3, "h", "w"]
        return self._serialise(
            nodes, helper.make_tensor_value_info(self.input_name, source.elem_type, shape), outputs, extra
        )

    def branch(self, head: str, others: Sequence[str]) -> tuple[str, int, bytes] | None:
        """If only float32 layers of stride 1 lead to `head` from one map that the `others` need too: that map,
        how many cells to each side those layers see, and their graph."""
        shared = self._sources(others)
        own = self._sources([head]).keys() - shared.keys()
        nodes = [node for node in self.nodes if own.intersection(node.output)]
        inputs = {name for node in nodes for name in node.input} - own - self.constants.keys()
        if len(inputs) != 1 or any(node.op_type not in _BRANCH_OPERATIONS for node in nodes):
            return None
        reach = 0
        for node in (node for node in nodes if node.op_type == "Conv"):
            weights = self.constants.get(node.input[1])
            steps = [step for each in node.attribute if each.name in ("strides", "dilations") for step in each.ints]
            if weights is None or weights.data_type != TensorProto.FLOAT or max(steps, default=1) > 1:
                return None
            reach += max(weights.dims[2:]) // 2
        source = helper.make_tensor_value_info(inputs.pop(), TensorProto.FLOAT, ["n", None, "h", "w"])
        return source.name, reach, self._serialise(nodes, source, [head], [])

    def _serialise(
        self, nodes: list[NodeProto], source: ValueInfoProto, outputs: Sequence[str], extra: list[TensorProto]
    ) -> bytes:
        used = {name for node in nodes for name in node.input}
        graph = helper.make_graph(
            nodes,
            "body",
            [source],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            [tensor for tensor in (*self.model.graph.initializer, *extra) if tensor.name in used],
        )
        model = helper.make_model(
            graph,
            opset_imports=self.model.opset_import,
            ir_version=max(self.model.ir_version, onnx.IR_VERSION_2019_1_22),
            functions=self.model.functions,
        )
        return bytes(model.SerializeToString())

    def _sources(self, names: Iterable[str], within: set[str] | None = None) -> dict[str, None]:
        """These values and all that they are made from, depth first and first input first."""
        seen: dict[str, None] = {}
        waiting = list(names)[::-1]
        while waiting:
            name = waiting.pop()
            if name and name not in seen and (within is None or name in within):
                seen[name] = None
                waiting += reversed(self.producers[name].input) if name in self.producers else ()
        return seen

    def _is_layer(self, node: NodeProto) -> bool:
        """A convolution with several filters. The tail has one with a single filter, to weigh distance bins."""
        if node.op_type not in _CONVOLUTIONS:
            return False
        weights = node.input[_CONVOLUTIONS[node.op_type]]
        while weights not in self.constants and weights in self.producers and self.producers[weights].input:
            weights = self.producers[weights].input[0]  # Through casts and dequantisation.
        return weights not in self.constants or self.constants[weights].dims[0] > 1

    def _freed(self, node: NodeProto, size: tuple[int, int], extra: list[TensorProto]) -> list[NodeProto]:
        """The node, or nodes that work out from the input's shape what it has as a constant."""
        place = {"Reshape": 1, "Resize": 3}.get(node.op_type)
        if place is None or len(node.input) <= place or node.input[place] not in self.constants:
            return [node]
        shape = numpy_helper.to_array(self.constants[node.input[place]]).tolist()
        maps = {(size[1] // stride, size[0] // stride): stride for stride in _STRIDES if min(size) >= 2 * stride}
        cells = [axis for axis, side in enumerate(shape) if axis and any(side == h * w for h, w in maps)]
        prefix = f"slidewin/{node.output[0]}/"
        steps: list[NodeProto] = []

        def constant(values: Sequence[int]) -> str:
            extra.append(numpy_helper.from_array(np.array(values, np.int64), f"{prefix}{len(extra)}"))
            return extra[-1].name

        def step(kind: str, *inputs: str, **attributes: int) -> str:
            steps.append(helper.make_node(kind, inputs, [f"{prefix}{kind}{len(steps)}"], **attributes))  # type: ignore[arg-type]
            return str(steps[-1].output[0])

        if len(shape) >= 4 and tuple(shape[-2:]) in maps:
            stride = maps[tuple(shape[-2:])]
            end = [step("Div", step("Gather", step("Shape", self.input_name), constant([2, 3])), constant([stride]))]
            middle = shape[1:-2]
        elif cells and -1 not in shape:
            end, middle = [], [*shape[1 : cells[-1]], -1, *shape[cells[-1] + 1 :]]
        else:
            return [node]
        batch = step("Gather", step("Shape", node.input[0]), constant([0]))
        changed = NodeProto()
        changed.CopyFrom(node)
        changed.input[place] = step("Concat", batch, constant(middle), *end, axis=0)
        return [*steps, changed]

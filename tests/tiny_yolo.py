"""Small ONNX graphs in each YOLO layout, with the tails that real exports have.

Each finds the cells of 8×8 pixels that are wholly red (class 0) or blue (class 1), and gives each a box of
its own size. The boxes' branch has 3×3 layers, and the coarsest level has constant shapes as attention does.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SIDE = 128
STRIDES = (8, 16, 32)
NAMES = {0: "red", 1: "blue"}


class Builder:
    def __init__(self, dtype):
        self.nodes, self.constants, self.dtype = [], [], dtype

    def constant(self, value):
        value = np.asarray(value)
        value = value.astype(self.dtype if value.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __call__(self, kind, *inputs, outputs=1, **attributes):
        names = [f"v{len(self.nodes)}_{index}" for index in range(outputs)]
        inputs = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(kind, inputs, names, **attributes))
        return names[0] if outputs == 1 else names

    def linear(self, source, weights, bias):
        return self("Conv", source, np.array(weights, float)[..., None, None], np.array(bias, float))


def _features(op, stride, yolox, tied):
    """The mean red, green and blue of each cell, from 0 to 1."""
    mix = np.eye(3)[::-1] / 255 if yolox else np.eye(3)
    pooled = op("AveragePool", "images", kernel_shape=[stride] * 2, strides=[stride] * 2)
    means, side = op.linear(pooled, mix, [0] * 3), SIDE // stride
    if stride == 32:
        flat = op("Reshape", means, [1, 3, side * side])
        means = op("Reshape", op("Mul", flat, np.ones(side * side if tied else 1)), [1, 3, side, side])
    return op.linear(means, np.eye(3), [0] * 3)


def _class_logits(stride):
    gain = 30 if stride == 8 else 1
    return [[gain, -gain, -gain], [-gain, -gain, gain]], [-27, -27]


def _grid(stride):
    return np.indices((SIDE // stride,) * 2)[::-1].reshape(2, -1).astype(float)


def _distance_tail(op, features, bins, extras, end_to_end):
    rng, sides, scores, others = np.random.default_rng(0), [], [], []
    for stride, source in zip(STRIDES, features, strict=True):
        hidden = op("Conv", source, rng.normal(0, 0.1, (4, 3, 3, 3)), pads=[1] * 4)
        bias = np.tile([9.0, 9.0, *[0.0] * 14] if bins > 1 else [0.5], 4)
        box = op("Conv", op("Sigmoid", hidden), rng.normal(0, 0.002, (4 * bins, 4, 3, 3)), bias, pads=[1] * 4)
        sides.append(op("Reshape", box, [1, 4 * bins, -1]))
        scores.append(op("Reshape", op.linear(source, *_class_logits(stride)), [1, 2, -1]))
        if extras:
            others.append(op("Reshape", op.linear(source, np.ones((extras, 3)), [50] * extras), [1, extras, -1]))
    distances = op("Concat", *sides, axis=2)
    if bins > 1:
        chances = op("Softmax", op("Transpose", op("Reshape", distances, [1, 4, bins, -1]), perm=[0, 2, 1, 3]), axis=1)
        distances = op("Reshape", op.linear(chances, [np.arange(bins)], [0]), [1, 4, -1])
    centres = np.hstack([_grid(stride) + 0.5 for stride in STRIDES])[None]
    strides = np.hstack([_grid(stride)[0] * 0 + stride for stride in STRIDES])
    before, after = op("Split", distances, [2, 2], axis=1, outputs=2)
    low, high = op("Sub", centres, before), op("Add", centres, after)
    box = (low, high) if end_to_end else (op("Mul", op("Add", low, high), 0.5), op("Sub", high, low))
    box, chances = op("Mul", op("Concat", *box, axis=1), strides), op("Sigmoid", op("Concat", *scores, axis=2))
    rest = [op("Concat", *others, axis=2)] if extras else []
    if not end_to_end:
        return op("Concat", box, chances, *rest, axis=1)
    best = op("ReduceMax", chances, axes=[1])
    ids = op("Cast", op("ArgMax", chances, axis=1), to=helper.np_dtype_to_tensor_dtype(np.dtype(op.dtype)))
    _, top = op("TopK", op("Reshape", best, [-1]), [40], outputs=2)
    return op("Gather", op("Transpose", op("Concat", box, best, ids, *rest, axis=1), perm=[0, 2, 1]), top, axis=1)


def _anchor_tail(op, features):
    parts = []
    for stride, source in zip(STRIDES, features, strict=True):
        weights, bias = _class_logits(stride)
        rows = [[0] * 3] * 4 + [[0] * 3, *weights]
        maps = op.linear(source, rows * 3, [value for sure in (-9, 9, -9) for value in (0, 0, 0, 0, sure, *bias)])
        cells = op("Sigmoid", op("Transpose", op("Reshape", maps, [1, 3, 7, -1]), perm=[0, 1, 3, 2]))
        place, size, rest = op("Split", cells, [2, 2, 3], axis=3, outputs=3)
        place = op("Mul", op("Add", op("Mul", place, 2.0), _grid(stride).T - 0.5), float(stride))
        size = op("Mul", op("Mul", size, size), 4.0 * stride * np.array([[0.5, 0.7], [1, 1], [2, 3]])[:, None])
        parts.append(op("Reshape", op("Concat", place, size, rest, axis=3), [1, -1, 7]))
    return op("Concat", *parts, axis=1)


def _yolox_tail(op, features):
    parts = []
    for stride, source in zip(STRIDES, features, strict=True):
        box = op.linear(source, np.zeros((4, 3)), [0.5, 0.5, 0, 0])
        sure, chances = op.linear(source, np.zeros((1, 3)), [9]), op.linear(source, *_class_logits(stride))
        parts.append(op("Reshape", op("Concat", box, op("Sigmoid", sure), op("Sigmoid", chances), axis=1), [1, 7, -1]))
    return op("Transpose", op("Concat", *parts, axis=2), perm=[0, 2, 1])


def write(path, layout, *, dtype=np.float32, extras=0, metadata=None, tied=False, dynamic=False, protos=False):
    """`layout` is "v5", "v8", "26" or "yolox". A `tied` graph has a constant for each cell in its body."""
    op = Builder(dtype)
    features = [_features(op, stride, layout == "yolox", tied) for stride in STRIDES]
    if layout in ("v8", "26"):
        outputs = [_distance_tail(op, features, 16 if layout == "v8" else 1, extras, layout == "26")]
    else:
        outputs = [(_anchor_tail if layout == "v5" else _yolox_tail)(op, features)]
    if protos:
        outputs.append(op.linear(features[0], np.ones((extras, 3)), [0] * extras))
    if metadata is None:
        metadata = {} if layout == "yolox" else {"names": NAMES, "task": "detect", "imgsz": [SIDE, SIDE]}
    return save(path, op, outputs, ["n", 3, "h", "w"] if dynamic else [1, 3, SIDE, SIDE], metadata)


def save(path, op, outputs, shape, metadata):
    kind = TensorProto.FLOAT16 if op.dtype == np.float16 else TensorProto.FLOAT
    inputs = [helper.make_tensor_value_info("images", kind, shape)]
    graph = helper.make_graph(
        op.nodes, "tiny", inputs, [helper.make_tensor_value_info(n, kind, None) for n in outputs], op.constants
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)
    return path

"""Runs a crop classifier's graph over a whole image, so that overlapping windows share their work.

A fully connected layer becomes a convolution as large as its input. Where a layer's stride would skip windows that are
wanted, it keeps them, and later layers are dilated to step over them. That equals OverFeat's shifted pooling (Sermanet
and others, 2014), with the shifts interleaved.
"""

import math
import operator
from typing import Any, NamedTuple

Pair = tuple[int, int]

_RESHAPES = {
    "view",
    "_unsafe_view",
    "reshape",
    "flatten",
    "squeeze",
    "unsqueeze",
    "clone",
    "detach",
    "alias",
    "as_strided",
}


class Dense(NamedTuple):
    """One of the classifier's tensors, for all windows. Pairs are down and across."""

    values: Any
    """`(1, channels, rows, columns)`."""
    extent: Pair
    """The cells that one window has."""
    gap: Pair
    """Between a window's own cells."""
    pitch: Pair
    """Between windows."""


class DenseGraph:
    """Made from a trace of the classifier on one crop. Any exception means that it cannot be converted."""

    def __init__(self, torch: Any, classifier: Any, crop: Any) -> None:
        from torch.fx.experimental.proxy_tensor import make_fx

        self._torch, self._traced = torch, make_fx(lambda crops: classifier(crops))(crop)
        self._window = tuple(crop.shape[2:])
        names = [_name(node) for node in self._traced.graph.nodes if node.op == "call_function"]
        self.ends_in_sigmoid = [name for name in names if name not in _RESHAPES][-1:] == ["sigmoid"]

    def run(self, image: Any, stride: int) -> Any:
        """The `(outputs, rows, columns)` of the windows in a `(1, bands, h, w)` image."""
        from torch.fx.node import map_arg

        results: dict[Any, Any] = {}
        last_use = {source: node for node in self._traced.graph.nodes for source in node.all_input_nodes}
        for node in self._traced.graph.nodes:
            arguments, keywords = map_arg((node.args, node.kwargs), results.__getitem__)
            if node.op == "placeholder":
                results[node] = Dense(image, self._window, (1, 1), (stride, stride))
            elif node.op == "get_attr":
                results[node] = operator.attrgetter(node.target)(self._traced)
            elif node.op == "call_function":
                results[node] = self._apply(node, arguments, keywords)
            for source in node.all_input_nodes:
                if last_use[source] is node:
                    del results[source]
        (last,) = arguments
        rows, columns = ((side - own) // stride + 1 for side, own in zip(image.shape[2:], self._window, strict=True))
        return last.values[0, :, :: last.pitch[0], :: last.pitch[1]][:, :rows, :columns]

    def _apply(self, node: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        name, functional = _name(node), self._torch.nn.functional
        first: Any = arguments[0] if arguments else None
        if name == "getitem":
            return first if isinstance(first, Dense) else first[arguments[1]]
        listed = [each for argument in arguments for each in (argument if isinstance(argument, list) else [argument])]
        if not any(isinstance(each, Dense) for each in listed):
            return node.target(*arguments, **keywords)
        if name in _RESHAPES:
            return first
        if name == "convolution":
            _, weights, bias, stride, padding, dilation, _, _, groups = arguments
            return _slide(
                first,
                weights.shape[2:],
                stride,
                padding,
                dilation,
                lambda *rest: functional.conv2d(first.values, weights, bias, *rest, groups),
            )
        if name in ("addmm", "mm"):
            bias, (source, matrix) = first if name == "addmm" else None, arguments[-2:]
            weights = matrix.T.reshape(matrix.shape[1], -1, *source.extent)
            return _slide(
                source, source.extent, None, 0, 1, lambda *rest: functional.conv2d(source.values, weights, bias, *rest)
            )
        if name in ("max_pool2d_with_indices", "max_pool2d", "avg_pool2d"):
            size, stride, padding = (*arguments[1:], 0, 0)[:3]
            return self._pooled(first, size, stride or size, padding, name == "avg_pool2d")
        if name in ("mean", "amax", "_adaptive_avg_pool2d", "adaptive_max_pool2d"):
            cells = (1, 1) if name in ("mean", "amax") else arguments[1]
            size = [own // count for own, count in zip(first.extent, cells, strict=True)]
            return self._pooled(first, size, size, 0, "max" not in name)
        return self._cell_by_cell(node, name, arguments, keywords, [each for each in listed if isinstance(each, Dense)])

    def _pooled(self, source: Dense, size: Any, stride: Any, padding: Any, mean: bool) -> Dense:
        functional, size, channels = self._torch.nn.functional, _pair(size), source.values.shape[1]

        def pool(step: Pair, border: Pair, dilation: Pair) -> Any:
            if mean:
                weights = source.values.new_full((channels, 1, *size), 1 / math.prod(size))
                return functional.conv2d(source.values, weights, None, step, border, dilation, channels)
            padded = (
                functional.pad(source.values, (border[1], border[1], border[0], border[0]), value=-math.inf)
                if any(border)
                else source.values
            )
            return functional.max_pool2d(padded, size, step, 0, dilation)

        return _slide(source, size, stride, padding, 1, pool)

    def _cell_by_cell(
        self, node: Any, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any], sources: list[Dense]
    ) -> Dense:
        """Activations, normalisation, sums of branches, and whatever else treats each cell alike."""
        if len({each[1:] for each in sources}) > 1:
            raise NotImplementedError(f"{name} of unlike branches")
        rows, columns = (min(each.values.shape[axis] for each in sources) for axis in (2, 3))

        def plain(value: Any) -> Any:
            if isinstance(value, Dense):
                return value.values[:, :, :rows, :columns]
            if isinstance(value, list):
                return list(map(plain, value))
            is_by_channel = (
                self._torch.is_tensor(value) and value.ndim in (1, 2) and name in ("add", "sub", "mul", "div")
            )
            return value.reshape(1, -1, 1, 1) if is_by_channel else value

        values = list(map(plain, arguments))
        if name in ("_softmax", "_log_softmax", "cat"):
            values[1] = 1
        result = node.target(*values, **keywords)
        return sources[0]._replace(values=result[0] if isinstance(result, tuple) else result)


def _name(node: Any) -> str:
    return str(node.target.__name__).split(".")[0].rstrip("_")


def _pair(value: Any) -> Pair:
    values = [value] if isinstance(value, int) else list(value)
    return values[0], values[-1]


def _slide(source: Dense, size: Any, stride: Any, padding: Any, dilation: Any, layer: Any) -> Dense:
    """Apply `layer(step, padding, dilation)` at the largest step that keeps every cell that some window needs."""
    axes = []
    for extent, gap, pitch, side, own, border, spread in zip(
        *source[1:], *map(_pair, (size, stride or 1, padding, dilation)), strict=True
    ):
        cells = (extent + 2 * border - spread * (side - 1) - 1) // own + 1
        step = pitch if cells == 1 else math.gcd(own * gap, pitch)
        axes.append((step, border * gap, spread * gap, cells, 1 if cells == 1 else own * gap // step, pitch // step))
    step, borders, dilations, extents, gaps, pitches = zip(*axes, strict=True)
    return Dense(layer(step, borders, dilations), extents, gaps, pitches)

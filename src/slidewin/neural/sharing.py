"""Rewrites a YOLO graph for shared computation, and checks the result against the original."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slidewin.neural.branches import Branch
from slidewin.neural.engines import Engine, OnnxRuntime, Tensor
from slidewin.neural.graph import Graph
from slidewin.neural.heads import Heads, arrange
from slidewin.neural.layouts import Candidates, Kind, Layout
from slidewin.neural.onnx_network import Feed

_COMPARED = 20  # The best candidates, on which the rewritten graph must agree with the original.
_SATURATED = 1e-4  # This near to a score of 0 or 1, classes can tie.


class Rewritten(NamedTuple):
    heads: Heads
    body: bytes
    engine: Engine


def rewrite(graph: Graph, feed: Feed, layout: Layout, output: Tensor, sparse: bool) -> Rewritten:
    """The body and its heads, or any exception if they do not give the original's `output` for the probe.

    With `sparse`, the layers that only boxes need are taken out of the body too.
    """
    feed = replace(feed, batch=None)
    names = graph.heads(graph.model.graph.output[layout.output].name)
    rewritten = _cut(graph, feed, names, Heads(layout, 0, ()))
    maps = [each[0] for each in rewritten.engine.run(feed.probe(), 1)]
    heads, kept = _trim(graph, arrange(layout, maps, output, feed.size), names, sparse)
    if kept == names:
        rewritten = rewritten._replace(heads=heads)
    else:
        rewritten = _cut(graph, feed, kept, heads)
        maps = [each[0] for each in rewritten.engine.run(feed.probe(), 1)]

    expected = layout.decode(output, feed.size, 0)
    best = Candidates._make(column[np.argsort(-expected.scores)[:_COMPARED]] for column in expected)
    if not _agree(best, heads.decode(maps, best.scores.min() * 0.9 - 1e-6, runner_up=0)):
        raise ValueError("its heads decode to other boxes than the graph gives")
    _check_other_shape(rewritten, feed)
    if any(node.op_type == "NonMaxSuppression" for node in graph.nodes):  # Such a tail gives a cell one class.
        return rewritten._replace(heads=replace(heads, layout=replace(layout, kind=Kind.CELLS)))
    return rewritten


def _cut(graph: Graph, feed: Feed, names: list[str], heads: Heads) -> Rewritten:
    body = graph.body(names, feed.size)
    return Rewritten(heads, body, OnnxRuntime(body))


def _trim(graph: Graph, heads: Heads, names: list[str], sparse: bool) -> tuple[Heads, list[str]]:
    """The maps that decoding reads, without those of masks or key points, and the heads for just those."""
    used = [names[index] for level in heads.levels for index in level.maps]
    kept, levels = list[str](), []
    for level in heads.levels:
        own = [names[index] for index in level.maps]
        found = graph.branch(own[0], [name for name in used if name != own[0]]) if sparse and len(own) == 2 else None
        if found:
            own[0], reach, layers = found
            level = replace(level, branch=Branch(OnnxRuntime(layers), reach))
        levels.append(replace(level, maps=tuple(range(len(kept), len(kept) + len(own)))))
        kept += own
    return replace(heads, levels=tuple(levels)), kept


def _agree(best: Candidates, ours: Candidates) -> bool:
    """Whether we have each of the original's best candidates, and none better. Float16 sets the tolerance."""
    for box, score, class_id in zip(*best, strict=True):
        near = np.abs(ours.boxes - box).max(axis=1) <= 1 + 0.02 * np.abs(box[2:] - box[:2]).max()
        alike = ((ours.class_ids == class_id) | (min(score, 1 - score) < _SATURATED)) & np.isclose(
            ours.scores, score, 0.02, 1e-6
        )
        if not (near & alike).any():
            return False
    return bool(ours.scores.max() <= best.scores.max() * 1.02 + 1e-6)


def _check_other_shape(rewritten: Rewritten, feed: Feed) -> None:
    step = rewritten.heads.alignment
    outputs = rewritten.engine.run(np.concatenate([replace(feed, size=(5 * step, 3 * step)).probe()] * 2), 1)
    for level in rewritten.heads.levels:
        cells = 3 * step // level.stride, 5 * step // level.stride
        for one, two in (outputs[index] for index in level.maps):
            if one.shape[1:] != cells or not np.allclose(one, two, rtol=0.01, atol=0.01):
                raise ValueError("its maps do not follow the input's shape")

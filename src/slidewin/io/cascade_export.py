"""Writes a trained cascade in opencv_traincascade's XML."""

from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np
from numpy.typing import NDArray

from slidewin.core.errors import SlidewinError
from slidewin.io.files import replacing
from slidewin.models.boosted import Boosted
from slidewin.models.forest import END, chain
from slidewin.models.nodes import SUM_TAPS, is_pattern

_LEAF_UNIT = 1 / 128  # A power of two keeps OpenCV's float sums exact.
_RECTS = 3
_REMEDY = (
    "train it with --structure classic and --features lbp, or with any of haar, haar-tilted, haar-disjoint, "
    "haar-asymmetric and haar-weighted"
)


def check_exportable(scorer: Any) -> Boosted:
    """Refuse a scorer that OpenCV cannot express, and say which options would make one that it can."""
    if not isinstance(scorer, Boosted):
        raise SlidewinError(f"it is not a cascade that slidewin trained; {_REMEDY}")
    forest, planes, patterns = scorer.forest, scorer.planes, is_pattern(scorer.forest.taps)
    reasons = {
        "features": not set(planes.kinds) <= {"upright", "contrast", "tilted"}
        or patterns.any() != patterns.all()
        or forest.taps[..., 4 * _RECTS : SUM_TAPS, 3].any(),
        "stages": forest.outputs > 1 or (forest.stages != chain(forest.stages[:, END], 0)).any(),
        f"{planes.bands} bands": planes.bands > 1,
    }
    if lacking := [reason for reason, applies in reasons.items() if applies]:
        raise SlidewinError(f"OpenCV cannot express its {' or its '.join(lacking)}; {_REMEDY}, on grey or RGB images")
    return scorer


def write_cascade(scorer: Boosted, path: Path) -> None:
    """Write a scorer that `check_exportable` passes. Each oblivious tree becomes a full one."""
    forest, is_lbp, ends = scorer.forest, bool(is_pattern(scorer.forest.taps).all()), scorer.forest.stages[:, END]
    storage, counts = Element("opencv_storage"), np.diff(ends, prepend=0)
    root = SubElement(storage, "cascade", type_id="opencv-cascade-classifier")
    width, height = scorer.window
    _fields(root, stageType="BOOST", featureType="LBP" if is_lbp else "HAAR", height=height, width=width)
    _fields(SubElement(root, "stageParams"), maxWeakCount=counts.max())
    _fields(SubElement(root, "featureParams"), maxCatCount=256 * is_lbp)
    _fields(root, stageNum=len(ends))
    stages, features = SubElement(root, "stages"), SubElement(root, "features")
    for end, count, (mark,) in zip(ends, counts, forest.marks, strict=True):
        stage = _fields(SubElement(stages, "_"), maxWeakCount=count, stageThreshold=(mark - 0.5) * _LEAF_UNIT)
        trees = SubElement(stage, "weakClassifiers")
        for tree in range(end - count, end):
            nodes, leaves = _nodes(scorer, tree, is_lbp), forest.leaves[tree, 0] * _LEAF_UNIT
            _fields(SubElement(trees, "_"), internalNodes=nodes, leafValues=leaves.tolist())
    for taps in forest.taps.reshape(-1, *forest.taps.shape[2:]).astype(np.int64):
        _feature(SubElement(features, "_"), taps * (1, scorer.planes.cell, scorer.planes.cell, 1), scorer)
    indent(storage)
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(b'<?xml version="1.0"?>\n')
        ElementTree(storage).write(file)


def _nodes(scorer: Boosted, tree: int, is_lbp: bool) -> list[Any]:
    """Left, right, feature and test of each node. A link that is not positive is minus a leaf's index.

    OpenCV goes left inside a subset, and ignores the links of stumps, so subsets are inverted.
    """
    forest, words = scorer.forest, list[Any]()
    inner = 2**forest.depth - 1
    for node in range(inner):
        level = (node + 1).bit_length() - 1
        links = [child if child < inner else inner - child for child in (2 * node + 1, 2 * node + 2)]
        test = (
            (~forest.subsets[tree, level]).view("<i4").tolist() if is_lbp else [float(forest.thresholds[tree, level])]
        )
        words += [*links, tree * forest.depth + level, *test]
    return words


def _feature(element: Element, taps: NDArray[np.int64], scorer: Boosted) -> None:
    if not taps[0, 3]:
        _fields(element, rect=[*taps[0, 1:3], *(taps[5, 1:3] - taps[0, 1:3])])
        return
    rects = SubElement(element, "rects")
    for first, along, down, _ in taps[: 4 * _RECTS].reshape(-1, 4, 4):  # As `rectangles.corners` lists them.
        if first[3]:
            _fields(rects, _=[*first[1:3], along[1] - first[1], down[2] - first[2], float(first[3])])
    _fields(element, tilted=int(taps[0, 0] in scorer.planes.places["tilted"]))


def _fields(parent: Element, **values: Any) -> Element:
    for tag, value in values.items():
        SubElement(parent, tag).text = " ".join(map(str, value)) if isinstance(value, list) else str(value)
    return parent

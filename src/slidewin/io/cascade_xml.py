"""Reads OpenCV's cascade files: opencv_traincascade's XML, and the older haartraining XML."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np
from numpy.typing import NDArray

from slidewin.core import limits
from slidewin.core.errors import SlidewinError
from slidewin.io.files import read_at_most, reading
from slidewin.models.cascade import LEAF, Cascade, HaarSplits, LbpSplits

_STAGE_SLACK = np.float32(1e-5)  # Part of the format: OpenCV lowers each stage's threshold by this.
_COMMENT = re.compile(rb"<!--.*?(?:-->|\Z)", re.DOTALL)
_SPECIAL = {".nan": "inf", ".inf": "inf", "-.inf": "-inf"}  # No sum with NaN is below a threshold.
_LABELS = {
    "(frontal|profile)face": "face",
    "frontalcatface": "cat face",
    "(left|right)?eye(_|$)": "eye",
    "fullbody": "person",
    "licen[cs]e_plate|russian_plate": "number plate",
}
_RECTS = 3
_SUBSET_WORDS = 8

Numbers = NDArray[np.float64]


def read_cascade(path: Path) -> Cascade:
    """Read and check a Haar or LBP cascade."""
    with reading(path, "a cascade") as file, np.errstate(over="ignore"):
        root = _parse(read_at_most(file, limits.MAX_CASCADE_BYTES))
        return _new_format(root) if root.find("size") is None else _old_format(root)


def label_for(path: Path) -> str:
    """What a cascade finds. Its file does not say, so this goes by the name."""
    name = re.sub(r"^(haar|lbp)cascade_", "", path.stem, flags=re.IGNORECASE)
    return next((label for pattern, label in _LABELS.items() if re.match(pattern, name.lower())), name)


def _parse(text: bytes) -> Element:
    # Stock files have "--" inside comments, which XML forbids. Line breaks stay, for the line in an error.
    text = _COMMENT.sub(lambda comment: b"\n" * comment[0].count(b"\n"), text).lstrip(b" \t\r\n")
    if b"<!DOCTYPE" in text:
        raise SlidewinError("it is a web page or other document; download the raw XML file instead")
    try:
        storage = fromstring(text)
    except (ParseError, LookupError, ValueError) as error:
        raise SlidewinError(f"it is not complete XML ({error})") from error
    if storage.tag != "opencv_storage" or len(storage) == 0:
        raise SlidewinError("it has no <opencv_storage> with a cascade inside")
    return storage[0]


def _new_format(root: Element) -> Cascade:
    kind = _text(root, "featureType").strip().strip('"')
    if kind not in ("HAAR", "LBP"):
        raise SlidewinError(f"its features are {kind[:20]}; like OpenCV 4, slidewin runs only HAAR and LBP")
    stages, features = _child(root, "stages"), _child(root, "features")
    trees = [tree for stage in stages for tree in _child(stage, "weakClassifiers")]
    width = 3 + (1 if kind == "HAAR" else _SUBSET_WORDS)
    node_words = [_text(tree, "internalNodes").split() for tree in trees]
    leaf_words = [_text(tree, "leafValues").split() for tree in trees]
    sizes = np.array([len(words) - 1 for words in leaf_words], np.int64)
    if not trees or sizes.min() < 1 or (sizes * width != [len(words) for words in node_words]).any():
        raise SlidewinError(f"it needs trees of {width} numbers a node, each with one more leaf than nodes")
    nodes = _numbers([word for words in node_words for word in words]).reshape(-1, width)
    leaves = _numbers([_SPECIAL.get(word.lower(), word) for words in leaf_words for word in words])

    # A positive link is a node of the same tree; any other is minus the index of one of its leaves.
    links, used = _whole(nodes[:, :2]), _whole(nodes[:, 2])
    tree_bounds = np.concatenate([[0], np.cumsum(sizes)])
    tree = np.repeat(np.arange(len(trees)), sizes)[:, None]
    if ((links >= sizes[tree]) | (-links > sizes[tree])).any():
        raise SlidewinError("a node points outside its tree")
    if ((used < 0) | (used >= len(features))).any():
        raise SlidewinError(f"a node uses a feature that is not among the {len(features)} listed")
    splits: HaarSplits | LbpSplits
    if kind == "HAAR":
        splits = _haar_splits(list(features), used, nodes[:, 3])
    else:
        cells = _whole(_rows([_text(feature, "rect") for feature in features], 4, "rect"))
        splits = LbpSplits(cells[used], _whole(nodes[:, 3:], 2**32).astype(np.int32))
    window = _whole(_rows([_text(root, "width"), _text(root, "height")], 1, "width or height"))[:, 0]
    return _cascade(
        window,
        tree_bounds[np.cumsum([0] + [len(_child(stage, "weakClassifiers")) for stage in stages])],
        _rows([_text(stage, "stageThreshold") for stage in stages], 1, "stageThreshold")[:, 0],
        np.where(links > 0, tree_bounds[tree] + links, LEAF),
        np.where(links > 0, 0, leaves[tree_bounds[tree] + tree - np.minimum(links, 0)]),
        splits,
    )


def _old_format(root: Element) -> Cascade:
    """As OpenCV 4 does, this takes the stages in order and ignores their `parent` and `next` links."""
    stages = _child(root, "stages")
    trees = [tree for stage in stages for tree in _child(stage, "trees")]
    nodes = [node for tree in trees for node in tree]
    sizes = np.array([len(tree) for tree in trees], np.int64)
    if not trees or sizes.min() < 1:
        raise SlidewinError("it needs trees of at least one node")
    sides = [(node, side, node.findtext(f"{side}_val")) for node in nodes for side in ("left", "right")]
    is_leaf = np.array([value is not None for _, _, value in sides]).reshape(-1, 2)
    values = _rows([value or _text(node, f"{side}_node") for node, side, value in sides], 1, "left or right")
    links = _whole(np.where(is_leaf, 0, values.reshape(-1, 2)))
    if (~is_leaf & ((links < 1) | (links >= np.repeat(sizes, sizes)[:, None]))).any():
        raise SlidewinError("a node points outside its tree")
    thresholds = _rows([_text(node, "threshold") for node in nodes], 1, "threshold")[:, 0]
    return _cascade(
        _whole(_rows([_text(root, "size")], 2, "size"))[0],
        np.cumsum([0] + [sum(map(len, _child(stage, "trees"))) for stage in stages]),
        _rows([_text(stage, "stage_threshold") for stage in stages], 1, "stage_threshold")[:, 0],
        np.where(is_leaf, LEAF, np.repeat(np.cumsum(sizes) - sizes, sizes)[:, None] + links),
        np.where(is_leaf, values.reshape(-1, 2), 0),
        _haar_splits([_child(node, "feature") for node in nodes], np.arange(len(nodes)), thresholds),
    )


def _cascade(
    window: NDArray[np.int64],
    stage_bounds: NDArray[np.int64],
    stage_thresholds: Numbers,
    children: NDArray[np.int64],
    leaves: Numbers,
    splits: HaarSplits | LbpSplits,
) -> Cascade:
    size = int(window[0]), int(window[1])
    lowered = stage_thresholds.astype(np.float32) - _STAGE_SLACK
    # opencv_traincascade can write leaves that are not finite. A large one decides its stage just as surely.
    stages = np.repeat(np.arange(len(lowered)), np.diff(stage_bounds))
    finite = np.isfinite(leaves)
    large = np.bincount(stages, np.where(finite, np.abs(leaves), 0).max(axis=1), len(lowered)) + abs(lowered) + 1
    leaves = np.where(finite, leaves, np.sign(leaves) * large[stages, None])
    return Cascade(size, stage_bounds, lowered, children, leaves.astype(np.float32), splits)


def _haar_splits(features: list[Element], used: NDArray[np.int64], thresholds: Numbers) -> HaarSplits:
    listed = [_child(feature, "rects") for feature in features]
    counts = np.array([len(rects) for rects in listed])
    if not 1 <= counts.min() <= counts.max() <= _RECTS:
        raise SlidewinError(f"a feature must have 1 to {_RECTS} rectangles")
    table = np.zeros((len(features), _RECTS, 5))
    table[np.arange(_RECTS) < counts[:, None]] = _rows([r.text or "" for rs in listed for r in rs], 5, "rects")
    tilted = _rows([feature.findtext("tilted") or "0" for feature in features], 1, "tilted")[:, 0] != 0
    table = table[used]
    weights = table[..., 4].astype(np.float32)
    rects = _whole(table[..., :4]) * (weights != 0)[..., None]
    return HaarSplits(rects, weights, tilted[used], thresholds.astype(np.float32))


def _child(parent: Element, tag: str) -> Element:
    child = parent.find(tag)
    if child is None:
        raise SlidewinError(f"a <{tag}> is missing")
    return child


def _text(parent: Element, tag: str) -> str:
    return _child(parent, tag).text or ""


def _numbers(words: list[str]) -> Numbers:
    try:
        return np.array(words, np.float64)
    except ValueError as error:
        raise SlidewinError(f"it has text in place of a number ({str(error)[:80]})") from error


def _rows(texts: list[str], width: int, tag: str) -> Numbers:
    rows = [text.split() for text in texts]
    if any(len(row) != width for row in rows):
        raise SlidewinError(f"each {tag} must hold {width} number{'s' * (width > 1)}")
    return _numbers([word for row in rows for word in row]).reshape(-1, width)


def _whole(values: Numbers, bound: int = 2**24) -> NDArray[np.int64]:
    if not ((np.abs(values) < bound) & (values == np.rint(values))).all():
        raise SlidewinError("a size, a position or an index is not a whole number of a likely size")
    return values.astype(np.int64)

"""Random cascades with every kind of node, in the form that `naive.cascade` takes and as XML."""

import naive
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def texture(rng, width, height):
    """Blotches, noise, a flat patch and saturated areas, which strain 16-bit sums."""
    image = np.kron(rng.normal(128, 150, (height // 13 + 1, width // 13 + 1)), np.ones((13, 13)))[:height, :width]
    image += rng.normal(0, 15, image.shape)
    image[: height // 2, : width // 5] = 90
    return image.clip(0, 255).astype(np.uint8)


def windows_of(image, window, stride):
    return sliding_window_view(image, window[::-1])[::stride, ::stride]


def _rect(rng, window, tilted, parts=(1, 1)):
    while True:
        x, y = (int(rng.integers(side)) for side in window)
        width, height = (
            int(rng.integers(1, side // part + 1)) * part for side, part in zip(window, parts, strict=True)
        )
        if x + width <= window[0] and (
            x >= height and y + width + height <= window[1] if tilted else y + height <= window[1]
        ):
            return x, y, width, height


def _haar_rects(rng, window, tilted):
    if rng.random() < 0.15:
        return [
            (*_rect(rng, window, tilted), float(rng.choice([-1, 2, 0.37, -4.5]))) for _ in range(rng.integers(1, 4))
        ]
    parts = [(2, 1), (1, 2), (3, 1), (1, 3), (2, 2), (3, 3)][rng.integers(6)]
    x, y, width, height = _rect(rng, window, tilted, parts)
    w, h = width // parts[0], height // parts[1]
    cells = [(0, 0), (1, 1)] if parts == (2, 2) else [tuple(int(rng.integers(part)) for part in parts)]
    weight = parts[0] * parts[1] / len(cells)
    inner = [(x + i * w - tilted * j * h, y + j * h + tilted * i * w, w, h, weight) for i, j in cells]
    return [(x, y, width, height, -1.0), *inner]


def _tree(rng, sample, window, kind, depth):
    if depth == 0:
        return float(rng.normal())
    node = {side: _tree(rng, sample, window, kind, int(rng.integers(depth))) for side in ("left", "right")}
    if kind == "lbp":
        x, y, width, height = _rect(rng, window, False, (3, 3))
        return node | {"cell": (x, y, width // 3, height // 3), "subset": rng.random(256) < 0.5}
    tilted = kind == "tilted" and rng.random() < 0.5
    rects = _haar_rects(rng, window, tilted)
    values = naive.haar(sample, rects, tilted)
    return node | {
        "rects": rects,
        "tilted": tilted,
        "threshold": float(rng.choice(values[np.isfinite(values)])),
    }


def make_stages(rng, image, window, kind, depth, lengths):
    """Stages that each pass about half of the image's windows."""
    sample, stages = windows_of(image, window, 5), []
    for length in lengths:
        trees = [_tree(rng, sample, window, kind, depth) for _ in range(length)]
        stages.append((float(np.median(sum(naive.tree_value(sample, tree) for tree in trees))), trees))
    return stages


def to_xml(window, stages):
    features = []

    def flatten(tree, nodes, leaves):
        if not isinstance(tree, dict):
            leaves.append(repr(tree))
            return 1 - len(leaves)
        index, feature = len(nodes), len(features)
        nodes.append(None)
        if "cell" in tree:
            features.append(f"<_><rect>{_words(tree['cell'])}</rect></_>")
            split = _words(np.packbits(tree["subset"], bitorder="little").view("<i4").tolist())
        else:
            rects = "".join(f"<_>{_words(rect)}</_>" for rect in tree["rects"])
            features.append(f"<_><rects>{rects}</rects><tilted>{int(tree['tilted'])}</tilted></_>")
            split = repr(tree["threshold"])
        nodes[index] = (
            f"{flatten(tree['left'], nodes, leaves)} {flatten(tree['right'], nodes, leaves)} {feature} {split}"
        )
        return index

    text = ""
    for threshold, trees in stages:
        text += f"<_><stageThreshold>{threshold!r}</stageThreshold><weakClassifiers>\n"
        for tree in trees:
            flatten(tree, nodes := [], leaves := [])
            text += f"<_><internalNodes>{_words(nodes)}</internalNodes><leafValues>{_words(leaves)}</leafValues></_>\n"
        text += "</weakClassifiers></_>\n"
    is_lbp = "<rect>" in features[0]
    return (
        '<?xml version="1.0"?>\n<opencv_storage><cascade><stageType>BOOST</stageType>'
        f"<featureType>{'LBP' if is_lbp else 'HAAR'}</featureType><width>{window[0]}</width>"
        f"<height>{window[1]}</height>"
        f"<featureParams><maxCatCount>{256 * is_lbp}</maxCatCount></featureParams>\n"
        f"<stages>{text}</stages><features>{chr(10).join(features)}</features></cascade></opencv_storage>\n"
    )


def _words(values):
    return " ".join(map(str, values))
